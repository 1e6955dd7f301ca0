"""A frozen encoder, run once for each frame."""

import copy
import dataclasses
import hashlib
import json
import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from budwood.core.errors import EncoderError, ImageError
from budwood.core.names import listing
from budwood.core.pipeline import batched
from budwood.core.runtime import start_session
from budwood.core.taps import Taps
from budwood.core.values import Unreadable
from budwood.encoders.presets import GRAPHS, PRESETS, EncoderSpec
from budwood.encoders.weights import WEIGHTS_FILE, cache_folder, checksum, find_weights
from budwood.images.decode import Decoded, Kept, decode
from budwood.images.frames import Frame, PathLike, weight

BLANK_SPREAD = 1.5  # grey levels; below this a picture shows nothing


@dataclass(frozen=True, slots=True)
class Sighting:
    """One frame after the encoder."""

    frame: Frame
    taps: Taps
    blank: bool
    keep: Callable[[], Kept]


class Encoder:
    """Turns frames into taps. The network is loaded on first use, and threads may share it."""

    def __init__(self, spec: EncoderSpec, graph: bytes, weights: Path | None = None) -> None:
        self.spec, self.graph = spec, graph
        self._weights = weights
        self._session: Any = None
        self._maps = False
        self._twin: Self | None = None
        self._loading = threading.Lock()

    @classmethod
    def named(cls, name: PathLike) -> Self:
        """A preset, by its name or by a folder that holds its `model.safetensors`."""
        name, weights = os.fspath(name), None
        if name not in PRESETS:
            weights = Path(name, WEIGHTS_FILE)
            if not weights.is_file():
                raise EncoderError(f"{name!r} is not an encoder ({listing(PRESETS)}) or a folder with {WEIGHTS_FILE}.")
            found = checksum(weights)
            name = next((preset for preset, spec in PRESETS.items() if spec.sha256 == found), "")
            if not name:
                raise EncoderError(f"{weights} is not the weights of any encoder ({listing(PRESETS)}).")
        return cls(PRESETS[name], (GRAPHS / f"{name}.onnx").read_bytes(), weights)

    @classmethod
    def from_record(cls, record: str, graph: bytes) -> Self:
        return cls(EncoderSpec(**json.loads(record)), graph)

    @property
    def record(self) -> str:
        """The spec, as a model stores it."""
        return json.dumps(dataclasses.asdict(self.spec), sort_keys=True)

    @property
    def identity(self) -> str:
        """Equal for encoders that give equal taps."""
        return hashlib.sha256(self.record.encode() + self.graph).hexdigest()[:16]

    def weights(self) -> Path:
        """The pretrained weights, fetched if this machine never has."""
        return self._weights or find_weights(self.spec)

    def with_maps(self, wanted: bool = True) -> Self:
        """This encoder, or if they are wanted, its twin whose taps have maps too."""
        with self._loading:
            if not wanted or self._maps:
                return self
            if self._twin is None:
                self._twin = copy.copy(self)
                self._twin._maps, self._twin._session = True, None
            return self._twin

    def load(self) -> None:
        """Fetch and bind the weights if this machine never has, and start the runtime."""
        with self._loading:
            if self._session is not None:
                return
            lean, full = (cache_folder() / f"encoder-{self.identity}{kind}.onnx" for kind in ("", "-maps"))
            bound = full if self._maps else lean
            if not bound.is_file():
                from budwood.encoders.binding import bind

                try:
                    bind(self.graph, self.weights(), lean, full, int8=self.spec.int8)
                except OSError as error:
                    raise EncoderError(
                        f"Cannot prepare the encoder: {error}. Set BUDWOOD_CACHE to a writable folder."
                    ) from error
            self._session = start_session(bound)

    def pixels(self, picture: Image.Image) -> np.ndarray[Any, np.dtype[np.uint8]]:
        """The network's input, (1, size, size, 3): the whole frame, never a crop."""
        size = self.spec.size
        return np.asarray(picture.resize((size, size), Image.Resampling[self.spec.resample]))[None]

    def embed(self, pixels: np.ndarray[Any, np.dtype[np.uint8]]) -> Taps:
        if self._session is None:
            self.load()
        early, late, *maps = self._session.run(None, {"pixels": pixels})
        return Taps(early, late, tuple(maps))

    def kept_pixels(self, kept: Kept) -> np.ndarray[Any, np.dtype[np.uint8]]:
        return self.pixels(decode(Frame(kept.digest, kept.data), self.spec.decode_side).picture)

    def recall(self, kept: Kept) -> Taps:
        """The taps of a stored image, with the maps that the store does not keep."""
        return self.with_maps().embed(self.kept_pixels(kept))

    def see(self, frame: Frame) -> Sighting | Unreadable:
        return self.see_many([frame])[0]

    def see_many(self, frames: Sequence[Frame]) -> list[Sighting | Unreadable]:
        """Decode a few frames, and then embed each by itself."""
        ready = [self._prepare(frame) for frame in frames]
        return [item if isinstance(item, Unreadable) else item() for item in ready]

    def _prepare(self, frame: Frame) -> Callable[[], Sighting] | Unreadable:
        try:
            decoded: Decoded = decode(frame, self.spec.decode_side)
        except ImageError as error:
            return Unreadable(frame.source, str(error))
        pixels = self.pixels(decoded.picture)
        blank = bool(pixels[0, ::8, ::8].reshape(-1, 3).std(axis=0).max() < BLANK_SPREAD)
        if not isinstance(frame.image, str):  # let go of the full-size image
            frame = dataclasses.replace(frame, image=b"")
        return lambda: Sighting(frame, self.embed(pixels), blank, decoded.keep)

    def see_all(self, frames: Iterable[Frame]) -> Generator[Sighting | Unreadable, None, None]:
        """`see` for each frame in order, on all cores, in flat memory."""
        return batched(self.see_many, frames, weight)
