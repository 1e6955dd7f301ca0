"""One stream's frames through the encoder, with no more passes than they need."""

import dataclasses
import functools
from collections.abc import Generator, Iterator

from budwood.core.pipeline import BATCH, batched
from budwood.core.taps import Look
from budwood.core.values import Unreadable
from budwood.core.variants import PLAIN, Variant
from budwood.encoders.encoder import Encoder, Sighting
from budwood.images.frames import Frame, weight
from budwood.sources import LiveFrames, work_on
from budwood.stream.episode import Glimpse
from budwood.stream.stillness import Stillness, Turn, share

SETTLED = 300  # frames


class Seer:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.reads_maps = False  # whether any expert does
        self.ahead: Variant = PLAIN  # of the encoder, for the frames to come
        self._stillness = Stillness()
        self._before, self._settled = PLAIN.identity, SETTLED  # the variant that was last read ahead, and for how long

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
        self._settled = self._settled + 1 if self.ahead.identity == self._before else 0
        self._before = self.ahead.identity
        return max(weight(turn.frame), BATCH // 2 if self._settled < SETTLED else 1)

    def _see(self, turns: list[Turn]) -> list[Sighting | Unreadable]:
        try:
            encoder = self.encoder.with_maps(self.reads_maps)
            return encoder.see_many([turn.frame for turn in turns], self.ahead, functools.partial(share, turns))
        finally:
            if not turns[-1].after.done():  # the frames that follow must never wait in vain
                turns[-1].after.set_result(None)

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
