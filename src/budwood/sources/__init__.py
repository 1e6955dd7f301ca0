"""Cameras, streams, videos and watched folders, as frames that keep coming."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from budwood.core.addresses import kind_of, name_of
from budwood.core.pipeline import Result, batched
from budwood.images.frames import Frame, weight
from budwood.images.sources import Inputs, read_frames

if TYPE_CHECKING:
    from budwood.sources.feed import Feed


class LiveFrames(Iterator[Frame]):
    """A feed as frames alone: trouble is a frame with `error`. Unlike a generator, any thread may close it."""

    def __init__(self, feed: "Feed") -> None:
        self._feed, self._items = feed, feed.items()

    def __next__(self) -> Frame:
        for item in self._items:
            if isinstance(item, Frame):
                return item
            if item.trouble:
                return Frame(self._feed.address, error=item.message, time=item.time)
        raise StopIteration

    def close(self) -> None:
        self._feed.close()


def live_frames(source: str | int) -> LiveFrames | None:
    """The frames of a camera number or a URL; None for any other source."""
    address = str(source)
    if kind_of(address) == "path":
        return None
    from budwood.core.config import source_at  # pydantic and PyAV are slow to import
    from budwood.sources.feed import Feed

    return LiveFrames(Feed(name_of(address), source_at(address)))


def frames_of(inputs: Inputs | int, *, labelled: bool = False) -> Iterator[Frame]:
    """Of any source, live or not."""
    live = live_frames(inputs) if isinstance(inputs, str | int) else None
    return live or read_frames(cast(Inputs, inputs), labelled=labelled)


def work_on(frames: Iterator[Frame], work: Callable[[list[Frame]], Sequence[Result]]) -> Generator[Result]:
    """On all cores, except for a camera, whose frames would grow old if they were read ahead."""
    if isinstance(frames, LiveFrames):
        with contextlib.closing(frames):
            yield from (work([frame])[0] for frame in frames)
    else:
        yield from batched(work, frames, weight)
