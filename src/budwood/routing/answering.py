"""Answers for frames, each by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from budwood.core.names import existing
from budwood.core.taps import Taps
from budwood.core.values import Prediction, Unreadable
from budwood.core.variants import PLAIN
from budwood.encoders.encoder import Encoder, Sighting
from budwood.images.frames import Frame
from budwood.routing.panel import Panel


@dataclass(frozen=True, slots=True)
class Answerer:
    """One version of a model, or one `expert` of it. Threads may share it."""

    panel: Panel
    encoder: Encoder
    expert: str | None = None

    def with_sightings(self, frames: Sequence[Frame]) -> list[tuple[Sighting, Prediction] | Unreadable]:
        panel = self.panel
        name = None if self.expert is None else existing("expert", self.expert, panel.experts)
        variant = PLAIN if name is None else panel.experts[name].variant
        results = self.encoder.with_maps(panel.reads_maps).see_many(frames, variant)
        taps = [seen.taps for seen in results if isinstance(seen, Sighting)]
        verdicts = iter(panel.verdicts(Taps.join(taps), name) if taps else ())
        return [s if isinstance(s, Unreadable) else (s, next(verdicts).prediction(s.frame)) for s in results]

    def __call__(self, frames: Sequence[Frame]) -> list[Prediction | Unreadable]:
        return [result if isinstance(result, Unreadable) else result[1] for result in self.with_sightings(frames)]
