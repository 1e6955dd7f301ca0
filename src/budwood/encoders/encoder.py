"""A frozen encoder, run once for each frame."""

import copy
import dataclasses
import functools
import hashlib
import json
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from budwood.core.errors import EncoderError, ImageError
from budwood.core.names import listing, printable
from budwood.core.pipeline import batched
from budwood.core.runtime import has_cuda, return_memory, start_session
from budwood.core.taps import Look, Pixels, Taps
from budwood.core.values import Unreadable
from budwood.core.variants import PLAIN, Variant
from budwood.encoders.cache import is_whole
from budwood.encoders.filter import Filter
from budwood.encoders.presets import GRAPHS, PRESETS, EncoderSpec
from budwood.encoders.weights import WEIGHTS_FILE, cache_folder, checksum, find_weights, weights_at_hand
from budwood.images.decode import Decoded, Kept, decode
from budwood.images.frames import Frame, PathLike, weight

if TYPE_CHECKING:
    import onnx

BLANK_SPREAD = 1.5  # grey levels; below this a picture shows nothing
LOADED_VARIANTS = 100_000_000  # bytes of weights in all; the two last used stay loaded in any case


class UnknownSpecError(EncoderError, TypeError):
    """A stored spec has other fields than this budwood's."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """One frame after the encoder."""

    frame: Frame
    taps: Taps
    keep: Callable[[], Kept]
    pixels: Pixels | None = None
    variant: Variant = PLAIN  # of the encoder that gave the taps

    @property
    def blank(self) -> bool:
        return self.pixels is not None and bool(self.pixels[0, ::8, ::8].std(axis=(0, 1)).max() < BLANK_SPREAD)


@dataclass(frozen=True, slots=True)
class _Ready:
    """One frame before it."""

    frame: Frame
    keep: Callable[[], Kept]
    pixels: Pixels

    def seen(self, look: Look, variant: Variant) -> Sighting:
        taps = dataclasses.replace(look(variant), looks=(look,))
        return Sighting(self.frame, taps, self.keep, self.pixels, variant)


Share = Callable[[list[tuple[Pixels, Look]]], list[Look]]
"""From each frame's pixels and its own look, to the look that it is to use."""


class Encoder:
    """Turns frames into taps. The network is loaded on first use, and threads may share it."""

    def __init__(self, spec: EncoderSpec, graph: bytes, weights: Path | None = None) -> None:
        self.spec, self.graph = spec, graph
        self._weights = weights
        self._session: Any = None
        self._maps = False
        self._twin: Self | None = None
        self._loading = threading.RLock()
        self._variants: OrderedDict[str, tuple[Filter | None, Any, int]] = OrderedDict()  # with session and size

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
        try:
            return cls(EncoderSpec(**json.loads(record)), graph)
        except TypeError as error:
            raise UnknownSpecError(f"This model's encoder is damaged, or is from a newer budwood: {error}.") from error

    @property
    def record(self) -> str:
        """The spec, as a model stores it."""
        return json.dumps(dataclasses.asdict(self.spec), sort_keys=True)

    @property
    def identity(self) -> str:
        """Equal for encoders that give equal taps."""
        return hashlib.sha256(self.record.encode() + self.graph).hexdigest()[:16]

    def for_stored(self, stored: "Encoder") -> "Encoder | None":
        """What a model with a `stored` encoder runs when it is opened with this one; None if the two disagree."""
        if self.identity == stored.identity:
            return self
        if self._weights and self.spec.sha256 == stored.spec.sha256:  # a folder names weights, and no size
            return Encoder(stored.spec, stored.graph, self._weights)
        return stored if self.spec.name in (stored.spec.name, stored.spec.preset) else None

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

    def network(self) -> "onnx.ModelProto":
        """The graph with all its weights, as they were trained."""
        from safetensors.numpy import load_file

        from budwood.encoders.binding import fill

        return fill(self.graph, load_file(self.weights()) if self.spec.sha256 else {})

    def load(self) -> None:
        """Fetch and bind the weights if this machine never has, and start the runtime."""
        with self._loading:
            if self._session is None:
                file = self.bound(maps=self._maps)
                if has_cuda():  # in float: the runtime has no dynamic integer products for a GPU
                    self._session = start_session(self._in_float().SerializeToString(), cuda=True)
                    return
                try:
                    self._session = start_session(file)
                except Exception:  # the runtime's errors share no base; this file has lost its checksum with its end
                    self._bind()
                    self._session = start_session(file)

    def _in_float(self) -> "onnx.ModelProto":
        from budwood.encoders.binding import pruned

        return self.network() if self._maps else pruned(self.network(), ["early", "late"])

    def _cached(self, *, maps: bool) -> Path:
        return cache_folder() / f"encoder-{self.identity}{'-maps' * maps}.onnx"

    def bound(self, *, maps: bool) -> Path:
        """The file of the graph that runs, which is made on first use and again if it is damaged."""
        file = self._cached(maps=maps)
        with ThreadPoolExecutor(1) as pool:
            usable = pool.submit(lambda: file.is_file() and is_whole(file) is not False)
            import onnxruntime  # noqa: F401  # the caller needs it next, and importing it takes longer than the check
        if not usable.result():
            self._bind()
        return file

    def _bind(self) -> None:
        from budwood.encoders.binding import bind

        try:
            bind(self.network(), self._cached(maps=False), self._cached(maps=True), int8=self.spec.int8)
        except EncoderError:
            raise
        except Exception as error:  # the runtime reports a full disk with an error of its own
            raise EncoderError(
                f"Cannot prepare the encoder: {printable(str(error))}. Set BUDWOOD_CACHE to a writable folder with "
                "room; if it is one, try `budwood check`."
            ) from error

    def damaged_files(self) -> list[Path]:
        """Among its cached graphs and its pretrained weights."""

        def sound(file: Path) -> bool:
            try:
                return bool(start_session(file)) if (whole := is_whole(file)) is None else whole
            except Exception:
                return False

        cached = (self._cached(maps=maps) for maps in (False, True))
        weights = weights_at_hand(self.spec) if self.spec.sha256 else None
        damaged = [file for file in cached if file.is_file() and not sound(file)]
        return [*damaged, weights] if weights and checksum(weights) != self.spec.sha256 else damaged

    def heal(self) -> None:
        """Make its files again."""
        with self._loading:
            self._bind()
            self._session = self._twin = None

    def varied(self, variant: Variant) -> "onnx.ModelProto":
        """The graph to run behind a variant's filter. It gives no maps, and a transformer's stays in float."""
        from budwood.encoders.binding import overwrite, pruned
        from budwood.encoders.integers import in_integers

        network = pruned(overwrite(self.network(), variant.weights), ["early", "late"])
        return in_integers(network) if self.spec.int8 else network

    def _loaded(self, variant: Variant) -> tuple[Filter | None, Any]:
        """A variant's filter and session; the session is None if it changes no weights."""
        with self._loading:
            if variant.identity not in self._variants:
                graph = self.varied(variant).SerializeToString() if variant.weights else b""
                front = Filter.restore(self.spec.size, variant.filter) if variant.filter else None
                self._variants[variant.identity] = (
                    front,
                    start_session(graph, arena=False) if graph else None,
                    2 * len(graph) + 10**6,
                )
                return_memory()
            self._variants.move_to_end(variant.identity)
            while len(self._variants) > 2 and sum(size for _, _, size in self._variants.values()) > LOADED_VARIANTS:
                self._variants.popitem(last=False)
            return self._variants[variant.identity][:2]

    def unload(self, *, besides: Iterable[Variant]) -> None:
        """Let go of the variants that are no longer wanted."""
        with self._loading:
            for identity in self._variants.keys() - {variant.identity for variant in besides}:
                del self._variants[identity]

    def pixels(self, picture: Image.Image) -> Pixels:
        """The network's input, (1, size, size, 3): the whole frame, never a crop."""
        size = self.spec.size
        return np.asarray(picture.resize((size, size), Image.Resampling[self.spec.resample]))[None]

    def embed(self, pixels: Pixels, variant: Variant = PLAIN) -> Taps:
        front, session = self._loaded(variant) if variant else (None, None)
        if session is None and self._session is None:
            self.load()
        early, late, *maps = (session or self._session).run(None, {"pixels": front(pixels) if front else pixels})
        return Taps(early, late, tuple(maps))

    def kept_pixels(self, kept: Kept) -> Pixels:
        return self.pixels(decode(Frame(kept.digest, kept.data), self.spec.decode_side).picture)

    def embed_kept(self, kept: Kept, variant: Variant = PLAIN) -> Taps:
        return self.embed(self.kept_pixels(kept), variant)

    def recall(self, kept: Kept) -> Taps:
        """The taps of a stored image, with the maps that the store does not keep."""
        return self.with_maps().embed_kept(kept).looking(functools.partial(self.embed_kept, kept))

    def see(self, frame: Frame) -> Sighting | Unreadable:
        return self.see_many([frame])[0]

    def see_many(
        self, frames: Sequence[Frame], variant: Variant = PLAIN, share: Share | None = None
    ) -> list[Sighting | Unreadable]:
        """Decode a few frames, and then embed each by itself."""
        ready = [self._prepare(frame) for frame in frames]
        inputs = (item.pixels for item in ready if isinstance(item, _Ready))
        shown = [(pixels, Look(functools.partial(self.embed, pixels))) for pixels in inputs]
        looks = iter(share(shown) if share else [look for _, look in shown])
        return [item.seen(next(looks), variant) if isinstance(item, _Ready) else item for item in ready]

    def _prepare(self, frame: Frame) -> _Ready | Unreadable:
        try:
            decoded: Decoded = decode(frame, self.spec.decode_side)
        except ImageError as error:
            return Unreadable(frame.source, str(error))
        pixels = self.pixels(decoded.picture)
        if not isinstance(frame.image, str):  # let go of the full-size image
            frame = dataclasses.replace(frame, image=b"")
        return _Ready(frame, decoded.keep, pixels)

    def see_all(self, frames: Iterable[Frame]) -> Generator[Sighting | Unreadable, None, None]:
        """`see` for each frame in order, on all cores, in flat memory."""
        return batched(self.see_many, frames, weight)
