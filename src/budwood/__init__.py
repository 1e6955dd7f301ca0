"""An image classifier for small devices that notices change, asks for a few labels and keeps what it knew."""

import os
from typing import TYPE_CHECKING, Any

from budwood.core.errors import BudwoodError, EncoderError, ImageError, InputError, ModelError
from budwood.core.settings import Dira, Ear
from budwood.core.values import (
    Attempt,
    Change,
    Estimate,
    Event,
    Learned,
    Prediction,
    Question,
    Status,
    Unreadable,
    Version,
)

# onnxruntime reports to its maker unless this is set before it loads; its own switch comes too late.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from budwood.encoders.encoder import Encoder
    from budwood.model import Model, import_classifier

__all__ = [
    "Attempt",
    "BudwoodError",
    "Change",
    "Dira",
    "Ear",
    "EncoderError",
    "Estimate",
    "Event",
    "ImageError",
    "InputError",
    "Learned",
    "Model",
    "ModelError",
    "Prediction",
    "Question",
    "Status",
    "Unreadable",
    "Version",
    "import_classifier",
    "open",
]


def open(
    folder: str | os.PathLike[str],
    encoder: "str | os.PathLike[str] | Encoder | None" = None,
    *,
    create: bool = True,
) -> "Model":
    """Open the model in `folder`, making it if it is missing. A new one uses `encoder`, by default "fast"."""
    from budwood.model import Model

    return Model(folder, encoder, create=create)


def __getattr__(name: str) -> Any:
    """Import NumPy and the rest only when a model is needed, so that `--help` is quick."""
    if name not in ("Model", "import_classifier"):
        raise AttributeError(f"module 'budwood' has no attribute {name!r}")
    from budwood import model

    return getattr(model, name)
