"""Fitting experts and the router from the stored examples."""

from collections.abc import Iterable, Mapping

import numpy as np

from budwood.core.settings import Ear, Method, method_name
from budwood.core.taps import Indices, Taps
from budwood.encoders.encoder import Encoder
from budwood.experts import DEFAULT_METHOD, expert_kind
from budwood.experts.contract import Lesson
from budwood.learning.borrowing import Counts, borrow
from budwood.learning.ear import taps_with_maps, trainer
from budwood.learning.panels import ROUTER, expert_parts
from budwood.routing.router import Router
from budwood.store.database import Session
from budwood.store.examples import Example

ROUTER_SAMPLE = 1536  # in all
LEAST_ROUTER_SAMPLE = 48  # an expert


def refit(
    session: Session, encoder: Encoder, methods: Mapping[str, Method | None], *, withdrawn: Iterable[Example] = ()
) -> dict[str, str]:
    """Fit these experts afresh, with any that had borrowed a withdrawn example, and then the router.

    An expert with no examples left is dropped; all others stay bit for bit as they were. An expert
    keeps its method and settings unless it is given new settings. The result is the class predicted
    for each example (by digest) without it.
    """
    parts, counts = expert_parts(session), session.examples.counts()
    gone = {example.digest for example in withdrawn}
    borrowers = {name for name, part in parts.items() if gone.intersection(part.facts["borrowed"])}
    held_out: dict[str, str] = {}
    for name in [*sorted(borrowers.difference(methods)), *sorted(methods)]:
        if name in counts:
            method = methods.get(name)
            if name in parts and not isinstance(method, Ear):
                settings = parts[name].facts["state"].get("recipe")
                method = Ear(**settings) if settings else parts[name].method
            held_out |= _fit(session, encoder, name, method, counts)
        else:
            session.examples.remove(session.examples.where(expert=name))
            session.parts.drop(name)
    _fit_router(session)
    return held_out


def _fit(session: Session, encoder: Encoder, name: str, method: Method | None, counts: Counts) -> dict[str, str]:
    kind = expert_kind(method_name(method) or DEFAULT_METHOD)
    held = session.examples.where(expert=name)
    own = [example for example in held if example.label is not None]
    scenery = [example.digest for example in held if example.label is None]
    borrowed, offsets = ([], {}) if kind.stands_alone else borrow(session, own, counts)
    examples = own + borrowed
    classes = tuple(sorted({str(example.label) for example in examples}))
    places = {label: place for place, label in enumerate(classes)}
    labels = np.array([places[str(example.label)] for example in examples])

    def read(rows: Indices) -> Taps:
        taps = taps_with_maps(session, encoder, [examples[row].digest for row in rows], kind.reads_maps)
        for place in np.flatnonzero(rows >= len(own)):
            taps.late[place] += offsets[examples[rows[place]].expert]
        return taps

    lesson = Lesson(
        classes,
        labels,
        len(own),
        read,
        session.pictures.taps(scenery) if scenery else None,
        method if isinstance(method, Ear) else Ear(),
        trainer() if kind.reads_maps else None,
    )
    expert, answers = kind.fit(lesson)
    tried = answers >= 0
    arrays, state = expert.state()
    facts = {
        "state": state,
        "borrowed": [example.digest for example in borrowed],
        "held_out_accuracy": float((answers == labels[: len(own)])[tried].mean()) if tried.sum() > 1 else None,
    }
    session.parts.put(name, kind.method, arrays, facts)
    return {own[row].digest: classes[answers[row]] for row in np.flatnonzero(tried)}


def _fit_router(session: Session) -> None:
    parts = expert_parts(session)
    names = list(parts)
    if len(names) < 2 or all(expert_kind(part.method).stands_alone for part in parts.values()):
        session.parts.drop(ROUTER)
        return
    share = max(LEAST_ROUTER_SAMPLE, ROUTER_SAMPLE // len(names))
    samples = [[example.digest for example in session.examples.where(expert=name)[:share]] for name in names]
    router = Router.fit([session.pictures.taps(sample) for sample in samples])
    session.parts.put(ROUTER, "linear", {"weights": router.weights, "offsets": router.offsets}, {})
