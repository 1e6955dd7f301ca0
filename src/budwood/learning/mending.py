"""Damage to what a sound file holds: the encoder, pictures, taps and fitted experts."""

import contextlib
import functools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from budwood.core.errors import EncoderError, ImageError, ModelError
from budwood.core.names import count, listing
from budwood.core.pipeline import overlapped
from budwood.core.settings import Method, Plan
from budwood.encoders.encoder import Encoder
from budwood.encoders.presets import PRESETS
from budwood.encoders.weights import cache_folder
from budwood.experts import DEFAULT_METHOD, METHODS
from budwood.images.decode import Kept, decode
from budwood.images.frames import Frame
from budwood.learning.conditions import expert_of, kind_of
from budwood.learning.fitting import IMPORTED
from budwood.learning.panels import ROUTER, expert_parts
from budwood.learning.renewing import carry_changes_over, renew
from budwood.learning.soundness import Soundness, Stored, examine
from budwood.store.database import Session, Store
from budwood.store.failures import DamagedError
from budwood.store.parts import Fit, Part


class Mending:
    """`survey` adds to `damage`, and changes only the cache. `mend` adds to `rebuilt`."""

    encoder: Encoder

    def __init__(self, store: Store, damage: list[str], rebuilt: list[str]) -> None:
        self.store, self.damage, self.rebuilt = store, damage, rebuilt
        self.encoder_damaged = False
        self.pictures: set[str] = set()  # these three hold the digests of what is damaged or missing
        self.taps: set[str] = set()
        self.blobs: set[str] = set()
        self.unloadable: set[int] = set()  # fits
        self.missing: set[str] = set()  # experts that have examples and no fit
        self.plans: list[int] = []  # changes

    def survey(self, *, repair: bool) -> bool:
        """Whether the model's file needs mending. It reads a little at a time, so that writers are not held up."""
        self._survey_encoder()
        cache = self.encoder.damaged_files()
        self.damage += [f"{file} is damaged. It is part of the encoder, outside the model." for file in cache]
        if cache and not repair:  # loading would heal it
            return False
        if cache:
            self.encoder.heal()
            self.rebuilt.append("Made the encoder's files again.")
        found = len(self.damage)
        self._survey_images()
        self._survey_fits()
        with self.store.reading() as session:
            for change in (c for status in ("open", "settled", "dismissed") for c in session.inbox.changes(status)):
                try:
                    session.inbox.plan_of(change)
                except DamagedError as error:
                    self.plans.append(change)
                    self.damage.append(error.finding)
        return self.encoder_damaged or len(self.damage) > found

    def _survey_encoder(self) -> None:
        presets = [Encoder.named(name) for name in PRESETS]
        presets += [Encoder(replace(p.spec, name="fast"), p.graph) for p in presets if p.spec.name == "fast-192"]
        presets += [Encoder(replace(p.spec, int8=False), p.graph) for p in presets if p.spec.int8]
        same: list[Encoder] = []
        try:
            with self.store.reading() as session:
                same = [preset for preset in presets if session.was_made_with(preset.record, preset.graph)]
                self.encoder = stored = Encoder.from_record(*session.encoder())
            # An earlier budwood kept no checksum, but a graph that is as long as its preset's should run.
            same = [p for p in presets if p.spec == stored.spec and len(p.graph) == len(stored.graph)]
            if same and same[0].graph != stored.graph:
                stored.load()
        except (DamagedError, EncoderError):
            self.damage.append("The stored encoder is damaged.")
            if not same:
                raise ModelError("its encoder is not known to be one of budwood's own. Restore a backup.") from None
            self.encoder, self.encoder_damaged = same[0], True

    def _survey_images(self) -> None:
        with self.store.reading() as session:
            digests, pictured = session.pictures.needed(), session.pictures.needed_pictures()
        blank = self.encoder.embed(np.zeros((1, self.encoder.spec.size, self.encoder.spec.size, 3), np.uint8))

        def judge(digest: str) -> Soundness:
            with self.store.reading() as session:
                stored = Stored(digest, *session.pictures.raw(digest), digest in pictured)
            return examine(self.encoder, blank, stored)

        verdicts = dict(zip(digests, overlapped(judge, digests), strict=True))
        agreeing = [verdict.taps for verdict in verdicts.values() if verdict.compared]
        if agreeing.count(False) > max(len(agreeing) // 2, 1):  # mending would spread the damage
            self.damage.append("The encoder no longer gives the features that are stored.")
            raise ModelError(f"delete the encoder files in {cache_folder()} and check again, or restore a backup.")
        with self.store.reading() as session:
            still = set(session.pictures.needed())  # a stream lets go of frames all the time
            self.pictures = {digest for digest, sound in verdicts.items() if not sound.picture} & still
            self.taps = {digest for digest, sound in verdicts.items() if not sound.taps} & still
            for what, damaged in (("picture", self.pictures), ("features", self.taps)):
                if damaged:
                    self.damage.append(f"Damaged or missing: the {what} of {_named(session, damaged)}.")

    def _survey_fits(self) -> None:
        with self.store.reading() as session:
            fits, head = session.parts.fits(), session.history.head()
            self.missing = {e.expert for e in session.examples.where()} - {
                f.part.name for f in fits if head in f.versions
            }
        for blob in {blob for fit in fits for blob in fit.part.blobs.values()}:
            with self.store.reading() as session:
                self.blobs |= set() if session.parts.is_whole(blob) else {blob}
        for fit in fits:
            if not fit.readable or (head in fit.versions and not self._hit(fit) and not self._loads(fit.part)):
                self.unloadable.add(fit.row)
            if self._hit(fit) and fit.versions:
                when = "" if head in fit.versions else f" of version {fit.versions.start}"
                self.damage.append(f"The stored {fit.part.title}{when} is damaged.")
        self.damage += [f"The stored expert {name!r} is missing." for name in sorted(self.missing)]

    def _hit(self, fit: Fit) -> bool:
        return fit.row in self.unloadable or not self.blobs.isdisjoint(fit.part.blobs.values())

    def _loads(self, part: Part) -> bool:
        if part.name != ROUTER:
            with self.store.reading() as session:
                try:
                    expert_of(part, functools.partial(session.parts.arrays, part))
                except (AttributeError, LookupError, TypeError, ValueError):
                    return False
        return True

    def mend(self) -> list[str]:
        """All or nothing. The result says what could not be had again."""
        rebuilt: list[str] = []
        lost: list[str] = []
        with self.store.writing() as session:
            if self.encoder_damaged:
                session.replace_encoder(self.encoder.record, self.encoder.graph)
                rebuilt.append(f"Stored encoder {self.encoder.spec.name!r} again.")
            for change in self.plans:
                session.inbox.replace_plan(change, Plan())
            holders = {example.expert for digest in self.taps for example in session.examples.where(digest=digest)}
            self._mend_images(session, rebuilt, lost)
            self._mend_fits(session, holders, rebuilt, lost)
        self.rebuilt += rebuilt
        return lost

    def _mend_images(self, session: Session, rebuilt: list[str], lost: list[str]) -> None:
        pictures, side = session.pictures, self.encoder.spec.decode_side
        found: dict[str, Kept] = {}
        for digest in self.pictures | self.taps:
            if digest not in self.pictures and pictures.has_image(digest):
                found[digest] = Kept(digest, pictures.image(digest))
            for source in pictures.sources(digest) if digest not in found else ():
                with contextlib.suppress(ImageError, ValueError):  # the file that it was taught from may be there still
                    if (kept := decode(Frame(source, source), side).keep()).digest == digest:
                        found[digest] = kept
        for words, digests, notes in (
            ("Read again from its file: the picture of {}.", self.pictures & found.keys(), rebuilt),
            ("Computed again: the features of {}.", self.taps & found.keys(), rebuilt),
            ("The picture of {}. What was learned from it stays.", self.pictures - found.keys() - self.taps, lost),
            ("All of {}.", self.taps - found.keys(), lost),
        ):
            notes += [words.format(_named(session, digests))] if digests else []
        for digest in self.pictures - found.keys():
            session.eraser.erase_picture(digest)
        for digest, kept in found.items():
            pictures.overwrite(digest, self.encoder.embed_kept(kept) if digest in self.taps else None, kept.data)
        session.eraser.erase_images(self.taps - found.keys())

    def _mend_fits(self, session: Session, holders: set[str], rebuilt: list[str], lost: list[str]) -> None:
        """`holders` had examples whose taps were damaged, perhaps before they were last fitted."""
        fits, head, erased = session.parts.fits(), session.history.head(), session.history.erased()
        held = session.history.serving() != head
        present = [fit for fit in fits if head in fit.versions]
        names = {fit.part.name for fit in present if self._hit(fit)}
        names |= {fit.part.name for fit in present if fit.part.method == DEFAULT_METHOD} & holders
        names |= {name for name in holders if not session.examples.where(expert=name)}
        session.history.begin("repair")
        summary = "Mended damage."
        if names or self.missing:
            afresh: dict[str, Method | None] = dict.fromkeys(self.missing)
            unusable = set(self.blobs)
            for fit in present:
                part = fit.part
                if fit.row in self.unloadable:
                    session.parts.drop(part.name)
                if part.name != ROUTER and (fit.row in self.unloadable or not self._has_its_head(session, part, fits)):
                    afresh[part.name] = part.method if part.method in METHODS else None
                    lost += [f"The {part.method} head of expert {part.name!r}."] * (part.method not in METHODS)
                elif part.attachments.get("seen") in self.blobs:  # its frames cannot be seen through the variant again
                    unusable.add(part.attachments["variant"])
            lost += renew(session, self.encoder, sorted(names - {ROUTER}), unusable, afresh)
            refitted = (names | self.missing) & expert_parts(session).keys()
            what = f"{listing(refitted)} again from the stored examples" if refitted else "the router again"
            summary = f"Fitted {what}, after damage."
            rebuilt.append(summary)
        session.history.describe(summary)
        self.blobs = {blob for blob in self.blobs if not session.parts.is_whole(blob)}  # a fit may have healed it
        session.parts.erase([fit for fit in session.parts.fits() if self._hit(fit)])
        if gone := session.history.erased() - erased:
            lost.append(f"The way back to {count(len(gone), 'earlier version')}.")
            carry_changes_over(session)
        if session.history.approved() is not None and (session.history.serving() in gone or not held):
            session.history.approve(session.history.head())
            lost += ["The version that was answering, so the held ones answer now."] * held

    def _has_its_head(self, session: Session, part: Part, fits: list[Fit]) -> bool:
        """An imported head cannot be fitted from examples, but every fit of it has a copy."""
        blobs = {part.blob, part.attachments.get("source")}
        if kind_of(part) != IMPORTED or part.facts.get("source") or self.blobs.isdisjoint(blobs):
            return True
        for other in (fit.part for fit in reversed(fits) if fit.part.method == IMPORTED and fit.readable):
            if other.blob not in self.blobs and len(other.facts["state"]["names"]) == len(part.facts["state"]["names"]):
                state = part.facts["state"] | {"sampled": other.facts["state"]["sampled"]}
                attachments = {key: blob for key, blob in part.attachments.items() if key != "source"}
                facts = part.facts | {"state": state, "attachments": attachments}
                session.parts.set(replace(part, blob=other.blob, facts=facts))
                return True
        return False


def _named(session: Session, digests: Collection[str]) -> str:
    names = {source for digest in digests for source in session.pictures.sources(digest)}
    return count(len(digests), "image") + f" ({listing(names)})" * bool(names)
