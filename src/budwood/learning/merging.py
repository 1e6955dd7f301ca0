"""Merging: other devices' examples and experts in, one new version out."""

import contextlib
import functools
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from budwood.core.errors import InputError, ModelError
from budwood.core.names import Spellings, count, fold, listing
from budwood.encoders.encoder import Encoder
from budwood.encoders.presets import IMPORTED
from budwood.learning.answers import MOST_UNLABELLED
from budwood.learning.conditions import expert_of
from budwood.learning.fitting import refit
from budwood.learning.packing import opened, travels_whole
from budwood.learning.panels import PanelLoader, expert_parts
from budwood.learning.placing import fresh_name, place
from budwood.learning.reconciling import Conflict, Holder, reconcile, renames_for
from budwood.learning.teaching import PLACING_SAMPLE, known_classes
from budwood.store.database import Session, Store
from budwood.store.examples import Example
from budwood.store.lineage import Past, past
from budwood.store.packs import Pack, PackedExpert
from budwood.store.parts import Part


@dataclass(frozen=True, slots=True)
class Merged:
    """What came of a merge."""

    version: int
    changed: bool
    summary: str
    images: int  # labelled examples that were new here
    joined: tuple[str, ...]  # experts that took in more
    added: tuple[str, ...]
    corrected: int  # images here that took another device's newer label
    forgotten: int  # images that were left out because they, their class or their expert were forgotten here
    conflicts: tuple[Conflict, ...]
    notes: tuple[str, ...]  # about experts that were left out, and pictures that were filled in


@dataclass(eq=False)
class _Arrival:
    """One expert of one pack."""

    pack: Pack
    packed: PackedExpert
    examples: list[Example]
    target: str | None = None  # its name here
    taken: list[Example] = field(default_factory=list)


def merge(store: Store, loader: PanelLoader, others: Sequence[Path], *, revive: bool) -> Merged:
    if not others:
        raise InputError("Say what to merge: a pack, or another model's folder.")
    with contextlib.ExitStack() as stack:
        packs = [stack.enter_context(opened(other, store)) for other in dict.fromkeys(others)]
        with store.writing() as session:
            _share_encoder(session, packs)
            return _Merge(session, loader, packs, revive).run()


def _share_encoder(session: Session, packs: Sequence[Pack]) -> None:
    """Taps mean something to one encoder alone. An untaught model takes on a fine-tuned, resized or imported one."""
    record, graph = session.encoder()
    ours, free = Encoder.from_record(record, graph).spec, session.history.head() == 0
    for pack in packs:
        try:
            theirs = Encoder.from_record(json.dumps(pack.contents.encoder), pack.read("encoder.onnx"))
        except TypeError:
            raise ModelError(f"{pack.name} has an encoder that this budwood does not know. Upgrade budwood.") from None
        same = ours.same_network(theirs.spec)
        resized = not same and theirs.spec.preset and theirs.spec.sha256 == ours.sha256
        if free and (resized or ((same or theirs.spec.name == IMPORTED) and pack.contents.experts)):
            session.replace_encoder(theirs.record, theirs.graph)
            ours, graph, free = theirs.spec, theirs.graph, False
            same = True
        if not same or (theirs.graph != graph and pack.contents.experts):
            their_name, our_name = (spec.preset or spec.name for spec in (theirs.spec, ours))
            form = "a fine-tuned or otherwise different form of " if their_name == our_name else ""
            raise ModelError(
                f"{pack.name} was made with {form}encoder {their_name!r} and this model with {our_name!r}, so "
                "their features cannot be mixed. Move one to the other's encoder with `budwood rebuild`."
            )


class _Merge:
    def __init__(self, session: Session, loader: PanelLoader, packs: Sequence[Pack], revive: bool) -> None:
        self.session, self.loader, self.encoder = session, loader, loader.encoder_of(session)
        self.parts, self.past = expert_parts(session), past(session, session.history.head())
        self.forgotten = Past() if revive else self.past
        self.spelled = Spellings([*sorted(set[str]().union(*self.past.labels.values())), *known_classes(session)])
        self.ours = session.examples.where()
        arrivals = [
            _Arrival(pack, packed, [Example(d, "", label, source) for d, label, source in packed.examples])
            for pack in packs
            for packed in pack.contents.experts
        ]
        # An order of their own, so that the order in which they were named makes no difference.
        self.arrivals = sorted(
            arrivals, key=lambda a: (-len(a.examples), [e.digest for e in a.examples], a.packed.name)
        )
        self.packs = packs
        self.left_out: set[str] = set()
        self.notes: list[str] = []
        self._fitted: list[_Arrival] = []  # those that are taken whole

    def run(self) -> Merged:
        session, head = self.session, self.session.history.head()
        corrections, conflicts = self._agree()
        for arrival in self.arrivals:
            self._leave_out_forgotten(arrival)
        with session.rehearsing():  # placing needs the experts fitted as they come; only the last fit is kept
            session.history.begin("merge")
            session.examples.add(corrections.values())
            for arrival in self.arrivals:
                if arrival.packed.blob is None:
                    self._place(arrival)
        for arrival in self.arrivals:
            if arrival.packed.blob is not None:
                self._place_whole(arrival)
        coming = [a for a in self.arrivals if a.taken or a in self._fitted]
        if not coming and not corrections:
            self._fill_in_pictures()
            summary = "Nothing changed: there was nothing new to take in."
            return Merged(head, False, summary, 0, (), (), 0, len(self.left_out), conflicts, tuple(self.notes))

        known = known_classes(session)
        session.history.begin("merge")
        session.examples.add(corrections.values())
        for arrival in coming:
            self._take(arrival)
        touched = {str(a.target) for a in coming if a.packed.blob is None} | {e.expert for e in corrections}
        refit(session, self.encoder, dict.fromkeys(touched), withdrawn=corrections)
        self._fill_in_pictures()

        targets = {str(arrival.target) for arrival in coming}
        joined, added = sorted(targets & self.parts.keys()), sorted(targets - self.parts.keys())
        images = {e.digest for a in coming for e in a.taken if e.label} - {e.digest for e in self.ours if e.label}
        corrected, new = len({example.digest for example in corrections}), known_classes(session) - known
        sentences = [f"Took in {count(len(images), 'image')} from {listing(pack.name for pack in self.packs)}."]
        sentences += [f"Extended {listing(joined)}."] * bool(joined) + [f"Added {listing(added)}."] * bool(added)
        sentences += [f"New classes: {listing(new)}."] * bool(new and known)
        sentences += [f"Changed the label of {count(corrected, 'image')}."] * bool(corrected)
        version = session.history.describe(" ".join(sentences))
        outcome = len(images), tuple(joined), tuple(added), corrected, len(self.left_out)
        return Merged(version.number, True, version.summary, *outcome, conflicts, tuple(self.notes))

    def _agree(self) -> tuple[dict[Example, Example], tuple[Conflict, ...]]:
        """Bring the arrivals to the agreed labels. The result has our own examples that change, from old to new."""
        spelled, fixed = self.spelled, {name for name, part in self.parts.items() if travels_whole(part)}
        for arrival in self.arrivals:
            arrival.examples = [e if e.label is None else e._replace(label=spelled(e.label)) for e in arrival.examples]

        def holder(pack: Pack) -> Holder:
            examples = [example for a in self.arrivals if a.pack is pack for example in a.examples]
            corrected = {digest: set(map(spelled, labels)) for digest, labels in pack.contents.corrected.items()}
            renamed = {spelled(old): spelled(new) for old, new in pack.contents.renamed.items()}
            return Holder(pack.name, examples, corrected, renamed)

        def renamed(examples: list[Example], names: dict[str, str]) -> list[Example]:
            return [e._replace(label=names[e.label]) if e.label in names else e for e in examples]

        everyone = [Holder("this model", self.ours, self.past.labels, self.past.renamed), *map(holder, self.packs)]
        renames = [renames_for(one, everyone) for one in everyone]
        for one, names in zip(everyone, renames, strict=True):
            one.examples = renamed(one.examples, names)
        standing, conflicts = reconcile(everyone[0], everyone[1:])

        for arrival in self.arrivals:
            if arrival.packed.blob is None:
                examples = renamed(arrival.examples, renames[1 + self.packs.index(arrival.pack)])
                arrival.examples = [e for e in examples if e.label is None or e.label in standing.get(e.digest, ())]
        corrections, stuck = {}, set()
        for old, new in zip(self.ours, everyone[0].examples, strict=True):
            if new.label is not None and new.label not in (labels := standing.get(new.digest, {new.label})):
                new = new._replace(label=min(labels))
            if new != old and old.expert in fixed:
                stuck.add(old.expert)
            elif new != old:
                corrections[old] = new
        if stuck:
            self.notes.append(f"Labels that were corrected elsewhere were not changed in {listing(stuck)}.")
        return corrections, tuple(conflicts)

    def _leave_out_forgotten(self, arrival: _Arrival) -> None:
        gone, digests = self.forgotten, {example.digest for example in arrival.examples}
        barred = [e for e in arrival.examples if e.digest in gone.images or (None, e.label) in gone.classes]
        whole = len(digests & gone.experts) > len(digests.intersection(example.digest for example in self.ours))
        if whole or (barred and arrival.packed.blob is not None):
            barred = arrival.examples
        self._bar(arrival, barred)

    def _bar(self, arrival: _Arrival, examples: list[Example]) -> None:
        barred = set(examples)
        self.left_out |= {e.digest for e in barred if e.label} - {e.digest for e in self.ours if e.label}
        arrival.examples = [example for example in arrival.examples if example not in barred]

    def _kin(self, examples: Sequence[Example], candidates: Collection[str]) -> str | None:
        """The expert that has most of these examples, or most of whose own are among them."""
        theirs = {(e.digest, e.label) for e in [e for e in examples if e.label] or examples}
        held = [e for e in self.session.examples.where() if e.expert in candidates]
        sizes = Counter(example.expert for example in held if example.label)
        shared = Counter(example.expert for example in held if (example.digest, example.label) in theirs)
        for name, number in shared.most_common(1):
            if 2 * number > min(len(theirs), sizes[name] or len(theirs)):
                return name
        return None

    def _place(self, arrival: _Arrival) -> None:
        """Decide which expert takes an arrival's new examples: its kin, one of the same situation, or a new one."""
        session, parts = self.session, expert_parts(self.session)
        # What one device keeps apart stays apart, even if its experts share images.
        siblings = {a.target for a in self.arrivals if a.pack is arrival.pack} - self.parts.keys()
        candidates = [name for name, part in parts.items() if not travels_whole(part) and name not in siblings]
        held = {(e.digest, e.label) for e in session.examples.where() if e.expert not in siblings}
        seen = {digest for digest, _ in held}
        fresh = [e for e in arrival.examples if e.label and (e.digest, e.label) not in held]
        name = self._kin(arrival.examples, candidates)
        if name is None and not fresh:
            return
        self._store_taps(arrival.pack, fresh)
        if name is None:
            sample, panel = fresh[:PLACING_SAMPLE], self.loader.at(session, session.history.head())
            taps, labels = session.pictures.taps([e.digest for e in sample]), [str(e.label) for e in sample]
            name = place(panel, taps, labels, candidates) or _free_name(arrival.packed.name, parts)
        arrival.target, own = name, session.examples.where(expert=name)
        self._bar(arrival, [example for example in fresh if (name, example.label) in self.forgotten.classes])
        labelled = {example.digest for example in own if example.label}
        room = max(MOST_UNLABELLED - len(own) + len(labelled), 0)
        taken = [
            e for e in arrival.examples if e.label and (e.digest, e.label) not in held and e.digest not in labelled
        ]
        taken += [example for example in arrival.examples if not example.label and example.digest not in seen][:room]
        arrival.taken = [example._replace(expert=name) for example in taken]
        self._take(arrival)
        if name not in parts:
            refit(session, self.encoder, {name: None})

    def _place_whole(self, arrival: _Arrival) -> None:
        """An expert that cannot be fitted again is added as it is, or replaces an earlier fit of itself."""
        packed, what = arrival.packed, f"Expert {arrival.packed.name!r} of {arrival.pack.name}"
        blobs = {part.blob: name for name, part in self.parts.items() if travels_whole(part)}
        blobs |= {str(other.packed.blob): str(other.target) for other in self._fitted}
        superseded = any(packed.blob in a.packed.earlier and packed.blob != a.packed.blob for a in self.arrivals)
        earlier = next((name for blob, name in blobs.items() if blob in packed.earlier), None)
        had = [name for name, fits in self.past.blobs.items() if packed.blob in fits]
        kin = self._kin(arrival.examples, [name for name in blobs.values() if self._method(name) == packed.method])
        if packed.blob in blobs or superseded or (had and kin):
            arrival.target = blobs.get(str(packed.blob), kin)
        elif len(arrival.examples) < len(packed.examples) or (had and self.forgotten is self.past):
            self.notes.append(f"{what} was left out: it holds what was forgotten here, and can only be taken whole.")
        elif (kin and not earlier) or any(other.target == earlier for other in self._fitted):
            self.notes.append(
                f"{what} was left out: it and {kin or earlier!r} have each learned more, and method "
                f"{packed.method!r} cannot be joined. Teach its new images here."
            )
        else:
            taken = {*self.parts, *(str(other.target) for other in self.arrivals if other.target)}
            arrival.target = name = earlier or _free_name(packed.name, taken)
            arrival.taken = [example._replace(expert=name) for example in arrival.examples]
            self._fitted.append(arrival)

    def _method(self, name: str) -> str:
        return next((a.packed.method for a in self._fitted if a.target == name), None) or self.parts[name].method

    def _take(self, arrival: _Arrival) -> None:
        self._store_taps(arrival.pack, arrival.taken)
        if arrival.packed.blob is not None:
            self.session.examples.remove(self.session.examples.where(expert=str(arrival.target)))
            self.session.parts.set(self._whole_part(arrival))
        self.session.examples.add(arrival.taken)

    def _whole_part(self, arrival: _Arrival) -> Part:
        pack, packed, keep = arrival.pack, arrival.packed, self.session.parts.keep
        facts = dict(packed.facts)
        try:
            facts["state"] = state = dict(facts["state"])
            for key in {"classes", "names"}.intersection(state):
                state[key] = [name and self.spelled(name) for name in state[key]]
            if "attachments" in facts:
                facts["attachments"] = {k: keep(pack.arrays(f"blobs/{b}")) for k, b in facts["attachments"].items()}
            if "source" in facts:  # None if that expert is not here; the change was the other device's
                names = {other.packed.name: other.target for other in self.arrivals if other.pack is pack}
                facts |= {"source": names.get(facts["source"]), "change": None}
            part = Part(str(arrival.target), packed.method, facts, keep(pack.arrays(f"blobs/{packed.blob}")))
            expert_of(part, functools.partial(self.session.parts.arrays, part))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise pack.damaged(f"expert {packed.name!r} cannot be loaded") from error
        return part

    def _store_taps(self, pack: Pack, examples: Sequence[Example]) -> None:
        widths = self.session.pictures.widths()
        for example in examples:
            taps = pack.taps(example.digest)
            widths = widths or (taps.early.size, taps.late.size)
            if (taps.early.size, taps.late.size) != widths:
                raise pack.damaged("its features do not fit its encoder")
            self.session.pictures.put(example.digest, taps)

    def _fill_in_pictures(self) -> None:
        """Also for examples that came earlier, in a pack without them."""
        pictures, before = self.session.pictures, {example.digest for example in self.ours if example.label}
        filled = 0
        for digest in {e.digest for e in self.session.examples.where() if e.label} - pictures.digests():
            if data := next(filter(None, (pack.image(digest) for pack in self.packs)), None):
                pictures.put(digest, pictures.taps([digest]), data)
                filled += digest in before
        if filled:
            self.notes.append(f"Kept {count(filled, 'picture')} of examples that had none.")


def _free_name(name: str, taken: Collection[str]) -> str:
    """An added expert keeps its name if it can.

    >>> _free_name("night", ["day"]), _free_name("night", ["Night"]), _free_name("scene-1", ["scene-1"])
    ('night', 'night-2', 'scene-2')
    """
    name, folded = Spellings()(name), set(map(fold, taken))
    if fold(name) in folded and re.fullmatch(r"scene-\d+", name):
        return fresh_name(taken)
    names = itertools.chain([name], (f"{name[:190]}-{number}" for number in itertools.count(2)))
    return next(free for free in names if fold(free) not in folded)
