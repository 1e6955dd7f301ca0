"""Why: the nearest examples, which questions are alike, and what a version changed."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from budwood.core.taps import Taps
from budwood.learning.panels import expert_parts
from budwood.store.database import Session
from budwood.store.examples import Example
from budwood.store.inbox import Asked

NEAREST = 6
SEARCHED = 10_000  # the newest examples
ALIKE = 0.9  # of the root-mean-square distance between a change's open questions


@dataclass(frozen=True, slots=True)
class ExpertChange:
    """With its held-out accuracy in the version before, and in this one."""

    name: str
    change: Literal["new", "refitted", "dropped"]
    before: float | None
    after: float | None


def nearest(session: Session, taps: Taps, besides: str = "") -> list[tuple[float, Example]]:
    """The taught examples that the encoder finds most like one image, with their distances."""
    examples = [e for e in session.examples.page(None, None, 0, SEARCHED)[1] if e.digest != besides]
    chunks = (examples[start : start + 512] for start in range(0, len(examples), 512))
    distances = itertools.chain.from_iterable(
        np.linalg.norm(session.pictures.taps([e.digest for e in chunk]).late - taps.late, axis=1).tolist()
        for chunk in chunks
    )
    return heapq.nsmallest(NEAREST, zip(distances, examples, strict=True), key=lambda pair: pair[0])


def group_alike(session: Session, questions: Sequence[Asked]) -> dict[int, int]:
    """For each question, the first that it resembles: one of its change, with its suggestion, that looks like it."""
    groups: dict[int, int] = {}
    for change in {asked.change for asked in questions}:
        members = [asked for asked in questions if asked.change == change]
        late = session.pictures.taps([asked.digest for asked in members]).late
        reach = ALIKE * np.sqrt(2 * late.var(axis=0).sum())
        for row, leader in enumerate(members):
            if leader.id not in groups:
                for asked, distance in zip(members, np.linalg.norm(late - late[row], axis=1), strict=True):
                    if distance <= reach and asked.suggestion == leader.suggestion:
                        groups.setdefault(asked.id, leader.id)
    return groups


def expert_changes(session: Session, version: int) -> list[ExpertChange]:
    before, after = expert_parts(session, version - 1), expert_parts(session, version)
    changes = []
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old != new:
            scores = (part.facts["held_out_accuracy"] if part else None for part in (old, new))
            changes.append(ExpertChange(name, "new" if not old else "refitted" if new else "dropped", *scores))
    return changes
