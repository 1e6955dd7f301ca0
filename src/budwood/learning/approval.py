"""Approval mode: new versions are held until someone accepts them."""

from budwood.core.errors import InputError
from budwood.core.values import Version
from budwood.learning.forgetting import undo
from budwood.store.database import Session


def require(session: Session, required: bool) -> None:
    serving = session.history.serving()
    if not required and serving != session.history.head():
        raise InputError("Some versions are held; accept or reject them before turning approval off.")
    session.history.approve(serving if required else None)


def accept(session: Session) -> None:
    _require_held(session)
    session.history.approve(session.history.head())


def reject(session: Session) -> Version:
    _require_held(session)
    return undo(session, session.history.serving())


def _require_held(session: Session) -> None:
    if session.history.serving() == session.history.head():
        raise InputError("No version is held for approval.")
