"""One stream's frames through the encoder, with no more passes than they need."""

import dataclasses
import functools
from collections.abc import Generator, Iterator

from budwood.core.pipeline import BATCH, batched
from budwood.core.taps import Look, Taps
from budwood.core.values import Unreadable
from budwood.core.variants import PLAIN, Variant
from budwood.encoders.encoder import Encoder, Sighting
from budwood.images.frames import Frame, weight
from budwood.routing.panel import Panel, Verdict
from budwood.sources import LiveFrames, work_on
from budwood.stream.episode import Glimpse
from budwood.stream.stillness import Stillness, Turn, share

SETTLED = 300  # frames


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Foreseen(Sighting):
    """With the verdict of the expert that was expected to answer. Judging a few frames at once is quicker."""

    version: int
    verdict: Verdict


class Seer:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.reads_maps = False  # whether any expert does
        self._ahead: tuple[Variant, Panel | None] = PLAIN, None  # for the frames to come
        self._stillness = Stillness()
        self._before, self._settled = PLAIN.identity, SETTLED  # the variant that was last read ahead, and for how long

    def expect(self, panel: Panel, name: str) -> None:
        """Read ahead for this expert, or with no name, for the router."""
        if not name:
            self._ahead = PLAIN, None
        else:
            expert = panel.experts[name]  # by itself, so that other threads never load it again
            self._ahead = expert.variant, None if panel.reads_maps else Panel(panel.version, {name: expert}, None)

    def see_in_order(self, frames: list[Frame]) -> list[Sighting | Unreadable]:
        """Embed the stream's next frames, with maps while any expert reads them."""
        return self._see(list(self._stillness.turns(frames)))

    def see_all(self, frames: Iterator[Frame]) -> Generator[Sighting | Unreadable]:
        """The same for a whole stream."""
        if isinstance(frames, LiveFrames):
            return work_on(frames, self.see_in_order)
        return batched(self._see, self._stillness.turns(frames), self._weigh)

    def _weigh(self, turn: Turn) -> int:
        """What was read ahead for the wrong variant is read again, so little is while the variant keeps changing."""
        identity = self._ahead[0].identity
        self._settled, self._before = self._settled + 1 if identity == self._before else 0, identity
        return max(weight(turn.frame), BATCH // 2 if self._settled < SETTLED else 1)

    def _see(self, turns: list[Turn]) -> list[Sighting | Unreadable]:
        variant, expected = self._ahead
        try:
            encoder = self.encoder.with_maps(self.reads_maps)
            results = encoder.see_many([turn.frame for turn in turns], variant, functools.partial(share, turns))
        finally:
            if not turns[-1].after.done():  # the frames that follow must never wait in vain
                turns[-1].after.set_result(None)
        return _foresee(expected, results) if expected else results

    def complete(self, seen: Sighting) -> Sighting:
        """A frame as the router and every expert need it: it may have been read for a variant, or without maps."""
        if seen.variant:
            (look,) = seen.taps.looks
            seen = dataclasses.replace(seen, taps=dataclasses.replace(look(PLAIN), looks=(look,)), variant=PLAIN)
        if self.reads_maps and not seen.taps.maps:
            return dataclasses.replace(seen, taps=self.encoder.recall(seen.keep()))
        return seen

    def glimpse(self, frame: int, seen: Sighting, appearance: int) -> Glimpse:
        """The little that is needed of a frame to ask about it or adapt to it."""
        encoder, seen, kept = self.encoder, self.complete(seen), seen.keep()
        looks = tuple(Look(functools.partial(encoder.embed_kept, kept), look.seen) for look in seen.taps.looks)
        taps = dataclasses.replace(seen.taps, looks=looks)
        return Glimpse(frame, seen.frame.source, taps, kept, seen.pixels, appearance)


def _foresee(alone: Panel, results: list[Sighting | Unreadable]) -> list[Sighting | Unreadable]:
    taps = [seen.taps for seen in results if isinstance(seen, Sighting)]
    verdicts = iter(alone.verdicts(Taps.join(taps), *alone.experts) if taps else ())
    return [
        Foreseen(s.frame, s.taps, s.keep, s.pixels, s.variant, version=alone.version, verdict=next(verdicts))
        if isinstance(s, Sighting)
        else s
        for s in results
    ]
