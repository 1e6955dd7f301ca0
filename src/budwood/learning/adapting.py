"""Adapting: images of a new condition in; a new expert out, if the evidence supports one."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from budwood.adaptation.candidates import through_on_all_cores
from budwood.adaptation.evidence import FEWEST, LEANING, LOPSIDED, Evidence
from budwood.core.errors import BusyError, InputError, ModelError
from budwood.core.names import Spellings, count, existing, listing
from budwood.core.settings import Dira
from budwood.core.taps import Taps
from budwood.core.values import Learned, Progress
from budwood.experts.contract import Adaptable
from budwood.images.frames import Frame
from budwood.learning.conditions import ADAPTED, seen_arrays, unfitted
from budwood.learning.ear import require_torch
from budwood.learning.fitting import refit
from budwood.learning.panels import PanelLoader, expert_parts
from budwood.learning.placing import USUAL_SURPRISE, fresh_name
from budwood.learning.sampling import Sample, read_sample
from budwood.learning.teaching import known_classes
from budwood.learning.trials import Outcome, Source
from budwood.routing.panel import Panel
from budwood.store.database import PATIENCE, Store

SAME_CLASSES = 0.65  # of the source's usual confidence above chance; a new class or task gets about half
CURED = 0.9  # likewise
USUAL_CONFIDENCE = 0.9  # at least: a head that is always unsure is no surer of its own classes than of others
AT_HOME = 1.25  # times the usual distance to the nearest example


def adapt(
    store: Store,
    loader: PanelLoader,
    frames: Iterable[Frame],
    *,
    labelled: bool,
    method: Dira | None,
    expert: str | None,
    source: str | None,
    progress: Progress | None,
) -> Learned:
    """Nothing is written, and no lock is held, until something has passed its check."""
    with store.reading() as session:
        panel, parts, known = loader.newest(session), expert_parts(session), known_classes(session)
    panel.require_experts()
    name = None if expert is None else Spellings(parts)(expert)
    if name in parts and parts[name].method != ADAPTED:
        raise InputError(f"Expert {name!r} is not an adaptation, and stays as it is. Give the condition a new name.")
    if method:
        require_torch("Adapting with DIRA")
    encoder = loader.encoder.with_maps(panel.reads_maps)
    sample, skipped = read_sample(encoder, frames, Spellings(known) if labelled else None, progress)
    labels = {str(example.label) for example in sample.examples} if labelled else set()
    origin = _source(store, loader, panel, sample.taps, labels, source)

    def unchanged(reason: str, outcome: Outcome | None = None) -> Learned:
        tried = outcome.tried if outcome else ()
        return Learned(panel.version, origin.part.name, "unchanged", f"Nothing changed: {reason}.", 0, skipped, tried)

    if len(sample.taps) < FEWEST:
        return unchanged(f"it takes {FEWEST} distinct images to tell whether an adaptation helps")
    if name is None and (home := _home(panel, sample.taps)):
        return replace(unchanged(f"these images are already familiar to expert {home!r}"), expert=home)
    places = np.array([origin.head.classes.index(str(e.label)) for e in sample.examples]) if labelled else None
    attempt = functools.partial(origin.try_dira, settings=method) if method else origin.try_default
    with _trying(loader):
        outcome = attempt(sample.pixels, sample.taps, places)
    if outcome.kept is None:
        return unchanged("no adaptation passed its check. Labelled images can still be given to `teach`", outcome)
    if labelled and max(Counter(e.label for e in sample.examples).values()) > LOPSIDED * len(sample.examples):
        # Such labels would bend the head toward their class.
        sample = replace(sample, examples=[example._replace(label=None) for example in sample.examples])
    return replace(_commit(origin, sample, outcome, name, None, PATIENCE), skipped=skipped)


def cure(
    store: Store, loader: PanelLoader, sample: Sample, change: int, sources: dict[str, Source], patience: float
) -> tuple[Learned, bool] | None:
    """Adapt to a stream's change if it is only worse pictures, and say whether that seems to be enough.

    `sources` remembers what was measured on an expert from one call to the next.
    """
    with store.reading() as session:
        panel, parts = loader.newest(session), expert_parts(session)
    try:
        origin = _source(store, loader, panel, sample.taps, set(), None)
        origin = sources.get(origin.part.blob, origin)
        sources.clear()
        sources[origin.part.blob] = origin
        with _trying(loader):
            outcome = origin.try_default(sample.pixels, sample.taps, None)
    except ModelError:  # it has no expert that can be adapted, so the change is left to the questions
        return None
    if outcome.evidence is None:
        return None
    sureness = _sureness(origin, outcome.evidence)
    many_classes = len(origin.head.classes) > 100 and outcome.evidence.lean < LEANING  # then it is never very sure
    if sureness < SAME_CLASSES and not many_classes:
        return None
    if outcome.evidence.lean > LOPSIDED and outcome.evidence.distance > AT_HOME * origin.head.grain:
        return None  # a batch of parts with a new stain looks much like a colour cast
    name = next((name for name, part in parts.items() if part.facts.get("change") == change), None)
    return _commit(origin, sample, outcome, name, change, patience), sureness >= CURED


@contextlib.contextmanager
def _trying(loader: PanelLoader) -> Iterator[None]:
    """Nothing takes more memory than this, so the loaded variants make room for it."""
    loader.encoder.unload(besides=())
    try:
        yield
    finally:
        loader.tidy()


def _sureness(origin: Source, evidence: Evidence) -> float:
    chance = 1 / len(origin.head.classes)
    usual = max(origin.part.facts["held_out_accuracy"] or 0, USUAL_CONFIDENCE)
    return float((evidence.confidence - chance) / max(usual - chance, 0.1)) if chance < 1 else 0.0


def _home(panel: Panel, taps: Taps) -> str | None:
    """The expert to which these images are familiar already."""
    verdicts = panel.verdicts(taps[:: -(-len(taps) // 100)])
    name = Counter(verdict.expert for verdict in verdicts).most_common(1)[0][0]
    return name if np.median([verdict.surprise for verdict in verdicts]) < USUAL_SURPRISE else None


def _source(store: Store, loader: PanelLoader, panel: Panel, taps: Taps, labels: set[str], name: str | None) -> Source:
    """Of the experts that know these labels, the one whose examples are nearest. It is never an adapted one."""
    heads = {other: expert for other, expert in panel.experts.items() if isinstance(expert, Adaptable)}
    if name is not None:
        if (name := existing("expert", name, panel.experts)) not in heads:
            raise InputError(f"Expert {name!r} cannot be adapted; those that can are {listing(heads)}.")
        heads = {name: heads[name]}
    if not heads:
        raise ModelError("An expert of method 'ear' cannot be adapted. Give labelled images to `budwood teach`.")
    unknown = min((labels.difference(head.classes) for head in heads.values()), key=len)
    if unknown:
        raise InputError(
            f"Adapting keeps the classes as they are, and no expert knows {listing(unknown)} along with the rest. "
            "Use `budwood teach` to add a class."
        )
    able = [other for other, head in heads.items() if labels.issubset(head.classes)]
    name = able[0] if len(able) == 1 else min(able, key=lambda other: Evidence.of(heads[other], taps[:32]).distance)
    with store.reading() as session:
        return Source(store, loader.encoder, expert_parts(session, panel.version)[name], heads[name])


def _commit(
    origin: Source, sample: Sample, outcome: Outcome, name: str | None, change: int | None, patience: float
) -> Learned:
    assert outcome.kept is not None
    kept, encoder = outcome.kept, origin.encoder
    kept = replace(kept, variant=kept.whole()) if kept.whole else kept
    seen = through_on_all_cores(sample.taps, kept.variant) if kept.variant else sample.taps
    with origin.store.session(patience) as session, session.writing():
        parts = expert_parts(session)
        source = parts.get(origin.part.name)
        if source is None or (name in parts and parts[name].method != ADAPTED):
            raise BusyError("The model was changed while these images were tried; adapt again.")
        name = name or fresh_name(parts, "condition")
        fresh = origin.measured.keys() - source.attachments.keys() if source.blob == origin.part.blob else ()
        attached = {key: origin.measured[key] for key in fresh}
        if kept.variant:
            rows = {example.digest: seen[row : row + 1] for row, example in enumerate(sample.examples)}
            attached |= {"variant": kept.variant.arrays, "seen": seen_arrays(rows)}
        session.history.begin("adapt")
        earlier = [example for example in session.examples.where(expert=name) if example.label is None]
        session.examples.remove(earlier)
        for row, (example, picture) in enumerate(zip(sample.examples, sample.kept, strict=True)):
            session.pictures.put(example.digest, sample.taps[row : row + 1], picture.data if example.label else None)
        session.examples.add(example._replace(expert=name, change=change) for example in sample.examples)
        attachments = {key: session.parts.keep(arrays) for key, arrays in attached.items()}
        facts = {"steps": kept.name, "recentred": kept.recentred, "change": change, "attachments": attachments}
        session.parts.set(unfitted(name, source, **facts))
        refit(session, encoder, {name: None})
        labelled = any(example.label for example in sample.examples)
        images = count(len(sample.examples), "labelled image" if labelled else "unlabelled image")
        version = session.history.describe(f"Adapted {source.name!r} as expert {name!r} from {images}: {kept.name}.")
    return Learned(version.number, name, "adapted", version.summary, len(sample.examples), (), outcome.tried)
