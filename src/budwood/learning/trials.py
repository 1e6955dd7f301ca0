"""Trying adaptations on a copy of what is known. Nothing here changes the model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from budwood.adaptation.candidates import Candidate, Reference, candidates, split, through_on_all_cores
from budwood.adaptation.evidence import FEWEST, Evidence, best, objections
from budwood.adaptation.moments import Matcher
from budwood.core.errors import InputError, ModelError
from budwood.core.pipeline import overlapped
from budwood.core.settings import Dira
from budwood.core.taps import Arrays, Indices, Pixels, Taps, take_turns
from budwood.core.values import Attempt
from budwood.encoders.encoder import Encoder
from budwood.experts.contract import Adaptable
from budwood.experts.imported import ImportedExpert
from budwood.images.decode import Kept
from budwood.learning.conditions import measure_of
from budwood.learning.panels import expert_parts
from budwood.store.database import Store
from budwood.store.parts import Part

REFERENCE_SAMPLE = 96  # of the source's examples
FISHER_SAMPLE = 200
CHECKED_EVERY = 4  # with DIRA, this share of the images is held out for the check


@dataclass(frozen=True, slots=True)
class Outcome:
    tried: tuple[Attempt, ...]
    kept: Candidate | None = None
    evidence: Evidence | None = None  # for what was kept


@dataclass
class Source:
    """An expert to adapt. What is measured on it is read from the model if it is there, and else made once."""

    store: Store
    encoder: Encoder
    part: Part
    head: Adaptable
    measured: dict[str, Arrays] = field(default_factory=dict)

    def examples(self, most: int) -> tuple[Pixels, Indices]:
        """Some of its pictures, from each class in turn, and their places in its classes."""
        with self.store.reading() as session:
            examples = session.examples.where(expert=self.part.name)
            examples = [e for e in examples if e.label in self.head.classes and session.pictures.has_image(e.digest)]
            labels = np.array([self.head.classes.index(str(example.label)) for example in examples], np.intp)
            rows = take_turns(labels, most)
            kept = [Kept(examples[row].digest, session.pictures.image(examples[row].digest)) for row in rows]
        if not kept:
            raise ModelError(f"Adapting needs pictures of expert {self.part.name!r}. Merge a pack made with --images.")
        return np.concatenate(list(overlapped(self.encoder.kept_pixels, kept))), labels[rows]

    def stored(self, key: str) -> Arrays | None:
        if key not in self.measured:
            with self.store.reading() as session:
                if found := measure_of(session, expert_parts(session), self.part, key):
                    self.measured[key] = found
        return self.measured.get(key)

    def try_default(self, pixels: Pixels, plain: Taps, labels: Indices | None) -> Outcome:
        matcher = Matcher(self.encoder.network())
        if self.stored("reference") is None:
            self.measured["reference"] = Reference.of(matcher, self.examples(REFERENCE_SAMPLE)[0]).arrays()
        reference = Reference.restore(self.measured["reference"])
        found, (_, rows) = list(candidates(matcher, reference, self.head, pixels, plain)), split(len(pixels))
        return self._weigh(found, plain[rows], None if labels is None else labels[rows])

    def try_dira(self, pixels: Pixels, plain: Taps, labels: Indices | None, settings: Dira) -> Outcome:
        from budwood.training.dira import Diverged
        from budwood.training.retraining import Retraining

        name = f"DIRA{'-SS' * (labels is None)} with {settings.penalty.upper()}"
        checked = np.arange(len(pixels)) % min(CHECKED_EVERY, len(pixels) // FEWEST) == 0
        if checked.all():
            return Outcome(
                (Attempt(name, objection=f"needs {2 * FEWEST} images, to learn from some and check on others"),)
            )
        examples = functools.cache(lambda: self.examples(FISHER_SAMPLE))
        retraining = Retraining(
            self.encoder, self.head, None if isinstance(self.head, ImportedExpert) else examples()[0]
        )
        if settings.penalty == "ewc" and self.stored("fisher") is None:
            self.measured["fisher"] = retraining.fisher(*examples())
        if labels is None and self.stored("rotation") is None:
            self.measured["rotation"] = retraining.rotation_head(examples()[0])
        if settings.penalty == "si" and self.stored("si") is None:
            raise InputError(
                "Penalty 'si' needs importances from the network's own training: give them to `budwood import`."
            )
        importance = None if settings.penalty == "lwf" else self.stored("si" if settings.penalty == "si" else "fisher")
        task = self.measured["rotation"] if labels is None else labels[~checked]
        try:
            variant = retraining.adapt(pixels[~checked], task, importance, settings)
        except Diverged as error:
            return Outcome((Attempt(name, objection=str(error)),))
        candidate = Candidate((name,), variant, through_on_all_cores(plain[checked], variant))
        return self._weigh([candidate], plain[checked], None if labels is None else labels[checked])

    def _weigh(self, found: Sequence[Candidate], plain: Taps, labels: Indices | None) -> Outcome:
        before, views = Evidence.of(self.head, plain), [Evidence.of(self.head, c.taps) for c in found]
        neutral = next((view for view, candidate in zip(views, found, strict=True) if candidate.neutral), before)
        imported = isinstance(self.head, ImportedExpert)
        objected = objections(before, views, neutral, labels, sparse=imported)
        place = best(views, objected, sparse=imported)

        def attempt(name: str, view: Evidence, objection: str | None) -> Attempt:
            accuracy = None if labels is None else float(np.mean(view.answers == labels))
            return Attempt(name, view.distance, view.confidence, accuracy, objection)

        tried = [attempt(c.name, view, why) for c, view, why in zip(found, views, objected, strict=True)]
        if place is not None:
            tried[place] = replace(tried[place], kept=True)
        tried.insert(0, attempt("as they came", before, None))
        return Outcome(tuple(tried)) if place is None else Outcome(tuple(tried), found[place], views[place])
