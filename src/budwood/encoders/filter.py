"""A filter in front of the encoder, which undoes what a condition does to the picture."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from budwood.core.runtime import start_session
from budwood.core.taps import Arrays, Floats, Pixels
from budwood.core.variants import FILTER

if TYPE_CHECKING:
    import onnx

OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)
"""From RGB to brightness, red against blue, and green against both. Its transpose goes back."""

BANDS = 24
SPECK = 24.0  # grey levels from the median of the nine round it

_DESPECKLE = """
    wide = Pad<mode = "edge">(given, margin)
    above = Slice(wide, zero, less_two, rows)  level = Slice(wide, one, less_one, rows)
    below = Slice(wide, two, end, rows)
    lower = Min(above, level)  upper = Max(above, level)  capped = Min(upper, below)
    low = Min(lower, below)  middle = Max(lower, capped)  high = Max(upper, below)
    low0 = Slice(low, zero, less_two, columns)  low1 = Slice(low, one, less_one, columns)
    low2 = Slice(low, two, end, columns)  a = Max(low0, low1, low2)
    high0 = Slice(high, zero, less_two, columns)  high1 = Slice(high, one, less_one, columns)
    high2 = Slice(high, two, end, columns)  c = Min(high0, high1, high2)
    m0 = Slice(middle, zero, less_two, columns)  m1 = Slice(middle, one, less_one, columns)
    m2 = Slice(middle, two, end, columns)
    m_low = Min(m0, m1)  m_high = Max(m0, m1)  m_capped = Min(m_high, m2)  b = Max(m_low, m_capped)
    ab_low = Min(a, b)  ab_high = Max(a, b)  ab_capped = Min(ab_high, c)  median = Max(ab_low, ab_capped)
    gap = Sub(given, median)  distance = Abs(gap)  odd = Greater(distance, speck)
    share = Cast<to = 1>(odd)  taken = Mul(share, gap)  planes = Sub(given, taken)
"""
_GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
filter (uint8[1, {size}, {size}, 3] raw) => (uint8[1, {size}, {size}, 3] pixels)
<int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] less_one = {{-1}},
 int64[1] less_two = {{-2}}, int64[1] end = {{{size}00}}, int64[1] rows = {{2}}, int64[1] columns = {{3}},
 int64[8] margin = {{0, 0, 1, 1, 0, 0, 1, 1}}, float speck = {{{speck}}}, float black = {{0}}, float white = {{255}},
 int64[2] flat = {{3, -1}}, int64[4] square = {{1, 3, {size}, {size}}}>
{{
    turned = Transpose<perm = [0, 3, 1, 2]>(raw)
    given = Cast<to = 1>(turned)
    {despeckle}
    listed = Reshape(planes, flat)  mixed = MatMul(to_opponent, listed)  opponent = Reshape(mixed, square)
    half = MatMul(cosines, opponent)  spectrum = MatMul(half, cosines_back)
    scaled = Mul(spectrum, gains)
    half_back = MatMul(cosines_back, scaled)  filtered = MatMul(half_back, cosines)
    relisted = Reshape(filtered, flat)  unmixed = MatMul(to_colours, relisted)  shifted = Add(unmixed, shift)
    colours = Reshape(shifted, square)
    clipped = Clip(colours, black, white)
    whole = Cast<to = 2>(clipped)
    pixels = Transpose<perm = [0, 2, 3, 1]>(whole)
}}
"""


def cosines(size: int) -> Floats:
    """The orthonormal cosine transform, (size, size). Unlike Fourier's, it does not wrap one edge on to the other."""
    matrix = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    unit: Floats = (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)
    return unit


def band_places(size: int) -> Floats:
    """Where each frequency lies among the bands, (size, size), from 0 to `BANDS` - 1. Low bands are narrower."""
    radius = np.hypot(*np.indices((size, size))) / size
    places: Floats = np.sqrt(np.minimum(radius / 1.2, 1)) * (BANDS - 1)
    return places


@dataclass(frozen=True, eq=False)
class Filter:
    """It may first replace specks by the median round them. Then it scales each band of detail, and shifts colour."""

    size: int
    gains: Floats  # (3, BANDS), for each opponent colour; the first band is the picture's mean
    shift: Floats  # (3,), in RGB
    despeckle: bool = False

    @classmethod
    def neutral(cls, size: int, *, despeckle: bool = False) -> "Filter":
        return cls(size, np.ones((3, BANDS), np.float32), np.zeros(3, np.float32), despeckle)

    def arrays(self) -> Arrays:
        """As a variant holds it."""
        own: Arrays = {"gains": self.gains, "shift": self.shift, "despeckle": np.array([self.despeckle])}
        return {FILTER + name: array for name, array in own.items()}

    @classmethod
    def restore(cls, size: int, arrays: Arrays) -> "Filter":
        return cls(size, arrays["gains"], arrays["shift"], bool(arrays["despeckle"][0]))

    def graph(self) -> "onnx.ModelProto":
        """From `raw` to `pixels`, both uint8 (1, size, size, 3)."""
        import onnx.parser

        first = _DESPECKLE if self.despeckle else "planes = Identity(given)"
        model = onnx.parser.parse_model(_GRAPH.format(size=self.size, speck=SPECK, despeckle=first))
        places, transform = band_places(self.size), cosines(self.size)
        tensors = {
            "to_opponent": OPPONENT,
            "to_colours": OPPONENT.T,
            "cosines": transform,
            "cosines_back": transform.T,
            "gains": np.exp([np.interp(places, np.arange(BANDS), np.log(gains)) for gains in self.gains]),
            "shift": self.shift[:, None] + 0.5,  # the cast rounds down
        }
        for name, tensor in tensors.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.astype(np.float32), name))
        return model

    @functools.cached_property
    def _session(self) -> Any:
        return start_session(self.graph().SerializeToString(), arena=False)  # many may be loaded at once

    def __call__(self, pixels: Pixels) -> Pixels:
        """(n, size, size, 3) -> the same."""
        return np.concatenate([self._session.run(None, {"raw": image[None]})[0] for image in pixels])
