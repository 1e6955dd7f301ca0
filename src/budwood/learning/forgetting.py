"""Taking things back: forgetting, and returning to an earlier version."""

from budwood.core.errors import InputError, ModelError
from budwood.core.names import count, existing
from budwood.core.values import Version
from budwood.encoders.encoder import Encoder
from budwood.learning.answers import settle
from budwood.learning.conditions import rename_in_heads
from budwood.learning.fitting import refit
from budwood.learning.panels import expert_parts
from budwood.learning.teaching import known_classes
from budwood.store.database import Session


def forget(
    session: Session, encoder: Encoder, expert: str | None, label: str | None, image: tuple[str, str | None] | None
) -> Version:
    """Drop the examples that match everything given. `image` is a source, and its digest if it could be read."""
    match = {} if expert is None else {"expert": existing("expert", expert, expert_parts(session))}
    match |= {} if label is None else {"label": existing("class", label, known_classes(session))}
    words = [f"class {match['label']!r}"] if "label" in match else []
    words += [f"expert {match['expert']!r}"] if "expert" in match else []
    if image:
        source, digest = image
        words.insert(0, source)
        examples = (digest and session.examples.where(digest=digest, **match)) or session.examples.where(
            source=source, **match
        )
    elif match:
        examples = session.examples.where(**match)
    else:
        raise InputError("Say what to forget: an expert, a class or an image.")
    session.history.begin("forget")
    parts = [part for part in expert_parts(session).values() if part.name == match.get("expert", part.name)]
    heads = rename_in_heads(session, parts, match["label"], None) if "label" in match and not image else []
    if not examples and not heads:
        raise InputError(f"This model has no example of {' in '.join(words)}.")
    session.examples.remove(examples)
    refit(session, encoder, dict.fromkeys([*heads, *(example.expert for example in examples)]), withdrawn=examples)
    labelled = sum(example.label is not None for example in examples)
    return session.history.describe(f"Forgot {' in '.join(words)} ({count(labelled, 'image')}).")


def undo(session: Session, to: int | None) -> Version:
    """A new version with the content of version `to`, or of the one before the latest change."""
    head = session.history.head()
    target = session.history.parent(head) if to is None else to
    if to is None and target < 0:
        raise ModelError("There is nothing to undo.")
    if not 0 <= target <= head:
        raise InputError(f"There is no version {target}; the newest is {head}.")
    if target in (erased := session.history.erased()):
        earlier = max(set(range(target)) - erased)
        way = f"The nearest earlier one that can is version {earlier}" if earlier else "No earlier one can either"
        raise ModelError(
            f"Version {target} can no longer be restored: part of it was purged, pruned or damaged. {way}."
        )
    session.history.restore(target)
    if (approved := session.history.approved()) is not None and target <= approved:
        session.history.approve(head + 1)  # going back needs no approval
    for change in session.inbox.changes("open"):  # those judged against a model that is no longer there
        if session.inbox.version_of(change) > target:
            settle(session, change)
    return session.history.describe(f"Went back to version {target}{'' if target else ', which knows nothing'}.")
