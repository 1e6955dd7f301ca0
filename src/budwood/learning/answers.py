"""Questions and answers: recording them, and learning from them if a check allows it."""

import math
from collections.abc import Mapping, Sequence

from budwood.core.errors import InputError
from budwood.core.names import Spellings, count
from budwood.core.settings import ASIDES, Plan, method_name
from budwood.core.values import Learned, Question
from budwood.experts import DEFAULT_METHOD
from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.learning.conditions import kind_of
from budwood.learning.ear import taps_with_maps
from budwood.learning.fitting import IMPORTED, refit
from budwood.learning.panels import PanelLoader, expert_parts
from budwood.learning.placing import fresh_name, place
from budwood.learning.teaching import describe, known_classes
from budwood.store.database import Session, Store
from budwood.store.examples import Example
from budwood.store.inbox import Asked

MOST_UNLABELLED = 768  # an expert
MOST_DISMISSED = 8  # changes that are remembered as harmless
UNDOABLE_ASIDES = 8  # the latest, whose skips can still be taken back


class _FailedCheckError(Exception):
    """Rolls a candidate version back."""


def as_question(session: Session, asked: Asked) -> Question:
    picture = decode(Frame(asked.source, session.pictures.image(asked.digest))).picture
    reason = session.inbox.plan_of(asked.change).reason
    return Question(asked.id, asked.change, asked.frame, asked.source, picture, asked.suggestion, reason)


def record_answers(store: Store, answers: Mapping[int, object]) -> None:
    """Save labels by question number; None skips a question. They are safe on disk when this returns."""
    with store.writing() as session:
        waiting = session.inbox.unlearned()
        spelled = Spellings([*known_classes(session), *(str(asked.label) for asked in waiting)])
        for number, label in answers.items():
            found = session.inbox.questions(id=number)
            if not found or found[0].status not in ("open", "answered", "refused"):
                raise InputError(f"Question {number} is not open; `budwood review` lists those that are.")
            if label is None:
                session.inbox.mark_question(number, "skipped", None)
                session.pictures.release([found[0].digest])
            else:
                session.inbox.mark_question(number, "answered", spelled(label))


def dismiss(session: Session, change: int) -> None:
    """Nothing changed: close its open questions, learn nothing more, and keep quiet about frames like these."""
    if session.inbox.plan_of(change).reason not in ASIDES:
        session.inbox.mark_change(change, "dismissed")
    for asked in session.inbox.questions(change=change, status="open"):
        session.inbox.mark_question(asked.id, "skipped", None)
    for old in session.inbox.changes("dismissed")[:-MOST_DISMISSED]:
        settle(session, old)


def settle(session: Session, change: int) -> None:
    """Ask no more about a change."""
    session.inbox.mark_change(change, "settled")
    skipped = [asked.digest for asked in session.inbox.questions(change=change, status="skipped")]
    session.pictures.release(session.inbox.take_glimpses(change) + skipped)


def open_aside(session: Session, version: int, camera: str, plan: Plan) -> int:
    """Make a place for questions that follow no alarm."""
    for old in session.inbox.changes("open", aside=True)[:-UNDOABLE_ASIDES]:
        settle(session, old)
    return session.inbox.open_change(version, camera, None, plan)


def learn_frames(session: Session, loader: PanelLoader, change: int, name: str) -> Learned | None:
    """Give a change's latest unlabelled frames to the expert that its answers made."""
    if name not in expert_parts(session):
        return None
    session.history.begin("learn")
    frames = count(_add_glimpses(session, change, name), "unlabelled frame")
    refit(session, loader.encoder_of(session), {name: None})
    version = session.history.describe(f"Refined expert {name!r} with {frames}.")
    return Learned(version.number, name, "extended", version.summary)


def _add_glimpses(session: Session, change: int, name: str) -> int:
    digests = session.inbox.take_glimpses(change)
    session.examples.add(Example(digest, name, None, "", change) for digest in digests)
    session.pictures.release(session.examples.trim_unlabelled(name, MOST_UNLABELLED))
    return len(digests)


def learn_answers(store: Store, loader: PanelLoader, only: int | None = None) -> list[Learned]:
    """Make one version for each change that has answers waiting."""
    with store.reading() as session:
        changes = {asked.change for asked in session.inbox.unlearned()}
    results = []
    for change in sorted(changes if only is None else changes & {only}):
        try:
            with store.writing() as session:
                head = session.history.head()
                if learned := _learn(session, loader, change):
                    results.append(learned)
        except _FailedCheckError as failure:
            with store.writing() as session:  # they are tried again with the next round's
                for asked in session.inbox.questions(change=change, status="answered"):
                    session.inbox.mark_question(asked.id, "refused", asked.label)
            results.append(Learned(head, "", "unchanged", str(failure)))
    return results


def _learn(session: Session, loader: PanelLoader, change: int) -> Learned | None:
    waiting = session.inbox.unlearned(change=change)
    if not waiting:  # another process got there first
        return None
    parts, known = expert_parts(session), known_classes(session)
    earlier = session.examples.where(change=change)
    answers = {e.digest: e for e in earlier if e.label}
    answers |= {asked.digest: Example(asked.digest, "", asked.label, asked.source, change) for asked in waiting}
    labels, plan = [str(e.label) for e in answers.values()], session.inbox.plan_of(change)

    # Each round judges all of the change's answers against the model that raised the alarm. So an
    # extension moves to an expert of its own once later answers show that it is a new situation.
    before = loader.at(session, session.inbox.version_of(change))
    encoder, kind = loader.encoder_of(session), method_name(plan.method) or DEFAULT_METHOD
    taps = taps_with_maps(session, encoder, list(answers), before.reads_maps)
    grown = next((e.expert for e in earlier if e.expert not in before.experts), None)
    kinds = {kind, IMPORTED} if kind == DEFAULT_METHOD else {kind}
    candidates = [n for n in before.experts if n in parts and kind_of(parts[n]) in kinds and not plan.buffer]
    name = _intended(plan, session.inbox.questions(change=change), candidates) or grown
    name = name or place(before, taps, labels, candidates, in_a_row=True) or fresh_name({*parts, *before.experts})

    session.history.begin("learn")
    moved = [example for example in earlier if example.expert != name]
    replaced = [old for asked in waiting for old in session.examples.where(digest=asked.digest) if old.label]
    replaced = [old for old in replaced if old.label != answers[old.digest].label]
    session.examples.remove(moved + replaced)
    joining = [*moved, *(answers[asked.digest] for asked in waiting)]
    session.examples.add(example._replace(expert=name) for example in joining)
    _add_glimpses(session, change, name)
    methods = {example.expert: None for example in moved + replaced} | {name: plan.method}
    try:
        held_out = refit(session, encoder, methods, withdrawn=replaced)
    except InputError as error:  # later answers may bring what the method lacks
        raise _FailedCheckError(f"Kept the answers but cannot learn them yet. {error}") from error

    # An aside has too few answers to check by, and the old model has learned those of a second look.
    verdicts = [] if plan.reason in ASIDES else before.verdicts(taps)
    tried = [
        (held_out[digest] == label, verdict.label == label)
        for digest, label, verdict in zip(answers, labels, verdicts, strict=False)
        if digest in held_out
    ]
    score = _check(tried) if tried else ""
    for asked in waiting:
        session.inbox.mark_question(asked.id, "learned", asked.label)
    what = describe(name, name not in parts, count(len(waiting), "answer"), {str(a.label) for a in waiting}, known)
    version = session.history.describe(f"{what} {score}".strip())
    return Learned(version.number, name, "extended" if name in parts else "grown", version.summary, len(waiting))


def _intended(plan: Plan, questions: Sequence[Asked], candidates: Sequence[str]) -> str | None:
    confirmed = not any(asked.corrected for asked in questions)
    return plan.expert if plan.expert in candidates and (confirmed or plan.reason != "drift") else None


def _check(tried: list[tuple[bool, bool]]) -> str:
    """Each pair says if an answer was got right by the candidate, fitted without it, and by the old model.

    A candidate that is behind by more than chance allows (a sign test at two deviations) is refused.
    """
    now, before = sum(new for new, _ in tried), sum(old for _, old in tried)
    score = f"Right on {now} of {count(len(tried), 'held-out answer')}, against {before} before."
    if before - now > 2 * math.sqrt(sum(new != old for new, old in tried)):
        raise _FailedCheckError(f"Kept the answers but not the update, which was worse. {score}")
    return score
