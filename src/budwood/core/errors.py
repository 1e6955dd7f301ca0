"""Errors whose message is one line, meant for the user."""


class BudwoodError(Exception):
    """Something a user can put right. The message names the cause and the way out."""


class InputError(BudwoodError, ValueError):
    """A path, table, name or setting cannot be used."""


class ImageError(InputError):
    """One image cannot be read."""


class ModelError(BudwoodError):
    """A model folder cannot be opened or changed, or does not know enough to answer."""


class BusyError(ModelError):
    """Another writer has the model just now."""


class UntaughtError(ModelError):
    """The model has no expert yet."""


class EncoderError(BudwoodError):
    """An encoder is unknown, or its weights cannot be had."""
