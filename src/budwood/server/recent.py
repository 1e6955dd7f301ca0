"""A sample of the latest frames, in memory only, so that a person can correct them."""

import itertools
import time
from collections import deque
from dataclasses import dataclass

from budwood.core.errors import InputError
from budwood.core.taps import Taps
from budwood.encoders.encoder import Sighting
from budwood.outputs.rows import Row

KEPT = 240
EVERY = 1.0  # seconds, while the answer stays the same
AT_MOST_EVERY = 0.2


@dataclass(frozen=True, slots=True)
class Moment:
    id: int
    row: Row
    taps: Taps
    image: bytes


class Recent:
    def __init__(self) -> None:
        self._moments: deque[Moment] = deque(maxlen=KEPT)
        # A page left open over a restart must not correct another picture under the same number.
        self._ids = itertools.count(int(time.time() * 1000))
        self._last: dict[str, tuple[float, tuple[object, ...]]] = {}

    def offer(self, row: Row, seen: Sighting) -> None:
        """Keep a frame if its answer differs from its camera's last, or a second has passed. Keep every photo."""
        answer, now = (row["label"], row["unfamiliar"], row["source"]), time.monotonic()
        then, before = self._last.get(row["camera"], (0.0, ()))
        if answer[2:] != before[2:] or now - then >= (EVERY if answer == before else AT_MOST_EVERY):
            self._last[row["camera"]] = now, answer
            taps = Taps(seen.taps.early, seen.taps.late)
            self._moments.append(Moment(next(self._ids), row, taps, seen.keep().data))

    def newest_first(self) -> list[Moment]:
        return list(self._moments.copy())[::-1]

    def get(self, number: int) -> Moment:
        for moment in self._moments.copy():
            if moment.id == number:
                return moment
        raise InputError("That picture is no longer among the recent ones.")
