"""An encoder that embeds each data file once, maps included."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.data import Images
from benchmarks.harness import RESULTS
from budwood import Unreadable
from budwood.core.taps import Taps
from budwood.core.variants import PLAIN, Variant
from budwood.encoders.encoder import Encoder, Sighting
from budwood.images.decode import Kept, decode
from budwood.images.frames import Frame


class MapRememberingEncoder(Encoder):
    """The shipped encoder, with the taps of whole image sets kept on disk. Never used for timing."""

    def __init__(self, original: Encoder) -> None:
        super().__init__(original.spec, original.graph)
        self._original = original.with_maps()
        self._known: dict[str, tuple[Taps, int]] = {}  # by path, and by digest

    def remember(self, images: Images) -> None:
        if images.paths[0] in self._known:
            return
        digests = [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in images.paths]
        folder = RESULTS / f"maps-{self.identity}-{hashlib.sha256(''.join(digests).encode()).hexdigest()[:8]}"
        index = folder / "arrays.json"  # written last, so an interrupted folder is made again
        if not index.exists():
            taps = Taps.join(self._original.see(Frame(path, path)).taps for path in images.paths)
            arrays = {f"{n}.npy": array for n, array in enumerate((taps.early, taps.late, *taps.maps))}
            folder.mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(folder / name, array)
            index.write_text(json.dumps(list(arrays)))
        early, late, *maps = (np.asarray(np.load(folder / n, mmap_mode="r")) for n in json.loads(index.read_text()))
        taps = Taps(early, late, tuple(maps))
        for row, keys in enumerate(zip(images.paths, digests, strict=True)):
            self._known |= dict.fromkeys(keys, (taps, row))

    def _taps(self, key: str) -> Taps:
        taps, row = self._known[key]
        return taps[row : row + 1]

    def taps(self, images: Images) -> Taps:
        return Taps.join(map(self._taps, images.paths))

    def see_many(
        self, frames: Sequence[Frame], variant: Variant = PLAIN, share: object = None
    ) -> list[Sighting | Unreadable]:
        return list(map(self._remembered, frames))

    def _remembered(self, frame: Frame) -> Sighting:
        return Sighting(frame, self._taps(frame.image), lambda: decode(frame).keep())

    def recall(self, kept: Kept) -> Taps:
        return self._taps(kept.digest)
