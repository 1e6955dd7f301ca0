"""What a reader hands to its feed, and what a feed says about itself."""

import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal, Protocol

from budwood.images.frames import Frame, Still

State = Literal["connecting", "live", "lost", "black", "frozen", "ended"]
TROUBLE = ("lost", "black", "frozen")
TICK = 0.2  # seconds that a reader waits before it says that it has nothing


@dataclass(frozen=True, slots=True)
class Notice:
    """A source's new state, or the "gap" that ends a part or burst."""

    state: State | Literal["gap"]
    message: str = ""
    time: float = field(default_factory=time.time)

    @property
    def trouble(self) -> bool:
        return self.state in TROUBLE


@dataclass(frozen=True, slots=True)
class Shot:
    """A whole picture, not yet masked. It never leaves this package."""

    source: str
    still: Still
    time: float  # of capture, in seconds since the epoch
    video_frame: int | None = None
    repeated: float = 0  # for how many seconds a camera's key frames have been identical


class Reader(Protocol):
    """One kind of source."""

    @property
    def latest(self) -> Shot | None: ...

    def read(self) -> Generator[Shot | Notice | Frame | None]:
        """Pictures and notices until it is closed. A Frame is an unreadable file, and None means that all is quiet."""

    def close(self) -> None: ...
