"""Keeping a model within its budgets. No answer is ever dropped to make room."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from budwood.core.names import count
from budwood.core.taps import Floats
from budwood.encoders.encoder import Encoder
from budwood.experts import DEFAULT_METHOD
from budwood.learning.answers import MOST_UNLABELLED
from budwood.learning.conditions import ADAPTED, kind_of
from budwood.learning.editing import hand_over
from budwood.learning.fitting import refit
from budwood.learning.panels import expert_parts
from budwood.novelty.scene import LEAST_SPREAD
from budwood.store.database import Session

FULL = 0.85  # of the disk budget: pruning starts here, so that the next version still fits
PRUNED = 0.7  # and goes down to here, so that it is rare
LIKENESS_SAMPLE = 64  # frames of each expert
FEW_UNLABELLED = 64  # that an expert keeps when room is short


@dataclass(frozen=True, slots=True)
class Tidied:
    """What came of tidying."""

    merged: tuple[tuple[str, str], ...]  # each expert that went, and the one that took it in
    pruned: int  # versions that can no longer be restored
    experts: int
    used: int  # bytes

    @property
    def summary(self) -> str:
        merges = (f"Merged expert {name!r} into {to!r}." for name, to in self.merged)
        pruned = [f"Pruned {count(self.pruned, 'old version')}."] * bool(self.pruned)
        return " ".join([*merges, *pruned, f"It has {count(self.experts, 'expert')} in {self.used / 1e6:,.1f} MB."])


def is_over(session: Session, max_experts: int, disk_mb: float) -> bool:
    return session.used() > FULL * disk_mb * 1e6 or len(expert_parts(session)) > max_experts


def tidy(session: Session, encoder: Encoder, max_experts: int, disk_mb: float) -> Tidied:
    merged, erased = [], len(session.history.erased())
    while len(expert_parts(session)) > max_experts and (pair := _most_alike(session)):
        _merge(session, encoder, *pair)
        merged.append(pair)
    if session.used() > FULL * disk_mb * 1e6:
        with session.leaving_traces():
            _prune(session, disk_mb * 1e6)
    return Tidied(tuple(merged), len(session.history.erased()) - erased, len(expert_parts(session)), session.used())


def _most_alike(session: Session) -> tuple[str, str] | None:
    """An expert that a watch made, and another to take it in. Those that a person taught or named always stay."""
    parts = {name: part for name, part in expert_parts(session).items() if kind_of(part) == DEFAULT_METHOD}
    held = {name: examples for name in parts if (examples := session.examples.where(expert=name))}
    answers = {name: sum(example.label is not None for example in examples) for name, examples in held.items()}
    newest = max(held, key=lambda name: max(example.change or 0 for example in held[name]), default="")

    def may_go(name: str, to: str) -> bool:
        stem, _, number = name.rpartition("-")
        made = stem in ("scene", "condition") and number.isdecimal() and all(e.change for e in held[name])
        return made and name != newest and parts[to].facts.get("source") != name

    pairs = [pair for pair in itertools.permutations(held, 2) if may_go(*pair)]
    if not pairs:
        return None
    places = _places(session, {name: [e.digest for e in held[name][:LIKENESS_SAMPLE]] for name in held})

    def cost(pair: tuple[str, str]) -> tuple[float, bool, int]:
        """Of the two ways round, a plain expert takes in an adapted one, and else the better taught does."""
        name, to = pair
        return float(np.square(places[name] - places[to]).sum()), parts[to].method == ADAPTED, -answers[to]

    return min(pairs, key=cost)


def _places(session: Session, samples: dict[str, list[str]]) -> dict[str, Floats]:
    """Each expert's mean taps, with both kinds of tap in units of their spread within an expert."""
    taps = {name: session.pictures.taps(digests) for name, digests in samples.items()}
    early = np.mean([sample.early.var(axis=0) for sample in taps.values()], axis=0) + LEAST_SPREAD**2
    late = np.mean([sample.late.var(axis=0).sum() for sample in taps.values()]) + LEAST_SPREAD**2
    return {
        name: np.concatenate([t.early.mean(axis=0) / np.sqrt(early * len(early)), t.late.mean(axis=0) / np.sqrt(late)])
        for name, t in taps.items()
    }


def _merge(session: Session, encoder: Encoder, name: str, to: str) -> None:
    session.history.begin("tidy")
    hand_over(session, name, to)
    unlabelled = [example for example in session.examples.where(expert=to) if example.label is None]
    session.examples.remove(unlabelled[MOST_UNLABELLED:])  # in the order of their digests, which favours neither
    refit(session, encoder, dict.fromkeys([name, to]))
    session.history.describe(f"Merged expert {name!r} into {to!r}, the most alike, to stay within the budget.")


def _prune(session: Session, budget: float) -> None:
    """The oldest versions first, and then the experts' unlabelled frames."""
    history, inbox = session.history, session.inbox
    kept = {*range(history.serving(), history.head() + 1), history.parent(history.head())}
    kept |= {inbox.version_of(change) for change in inbox.changes("open", aside=False)}
    spare = sorted(
        (fit for fit in session.parts.fits() if not _any_in(kept, fit.versions)), key=lambda fit: fit.versions.stop
    )
    while spare and session.used() > PRUNED * budget:
        going, spare = spare[: (len(spare) + 3) // 4], spare[(len(spare) + 3) // 4 :]
        session.parts.erase(going)
        session.pictures.release(session.eraser.erase_unlabelled_of_lost_versions())
    if session.used() > budget:
        for name in expert_parts(session):
            session.pictures.release(session.examples.trim_unlabelled(name, FEW_UNLABELLED))


def _any_in(numbers: Collection[int], versions: range) -> bool:
    return any(number in versions for number in numbers)
