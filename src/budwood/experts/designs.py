"""What a set of EAR adaptors looks like: the fixed forms, the search space, and sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from budwood.core.errors import InputError
from budwood.core.names import count
from budwood.core.settings import Ear
from budwood.core.taps import Floats
from budwood.experts.hypervectors import code_length

CHOICES = {
    "convolutions": (0, 1, 2),
    "channels": (16, 32, 48, 64),
    "grid": (1, 2, 4),
    "layers": (1, 2),
    "width": (32, 64, 96, 128, 192, 256),  # the spectral score would favour narrower ones, whatever they hold
}
HEAD_CHOICES = ("layers", "width")
SEARCH_CAP = 1_000_000  # parameters; the size penalty alone lets designs for many classes grow past it
OFF_SHARE = 1 / 6  # of a tap's switch, so that a random design has about six adaptors, as in the paper


@dataclass(frozen=True, slots=True)
class Adaptor:
    """3x3 convolutions, average pooling, dense layers, and a projection to the code. The defaults are the least."""

    tap: int
    convolutions: int = 0
    channels: int = 16
    grid: int = 1
    layers: int = 1
    width: int = 32


@dataclass(frozen=True, slots=True)
class Design:
    """The adaptors of one expert, for taps of these shapes: (channels, side, side), and last the head's (width,)."""

    adaptors: tuple[Adaptor, ...]
    shapes: tuple[tuple[int, ...], ...]
    classes: int

    @property
    def bits(self) -> int:
        return code_length(len(self.adaptors), self.classes)

    @property
    def parameters(self) -> int:
        return sum(map(self.size, self.adaptors))

    def sizes(self, adaptor: Adaptor) -> tuple[list[int], list[int]]:
        """The channels before and after each convolution, and the widths before and after each dense layer."""
        channels = [self.shapes[adaptor.tap][0]] + [adaptor.channels] * adaptor.convolutions
        return channels, [channels[-1] * adaptor.grid**2] + [adaptor.width] * adaptor.layers

    def size(self, adaptor: Adaptor) -> int:
        channels, widths = self.sizes(adaptor)
        convolutions = sum((9 * before + 1) * adaptor.channels for before in channels[:-1])
        dense = sum((before + 1) * adaptor.width for before in widths[:-1])
        return convolutions + dense + (adaptor.width + 1) * self.bits

    def describe(self) -> str:
        """One line for the whole, then one for each adaptor."""
        lines = [f"{count(len(self.adaptors), 'adaptor')}, {self.bits} bits, {self.parameters:,} parameters"]
        for adaptor in self.adaptors:
            head = adaptor.tap == len(self.shapes) - 1
            steps = [f"conv {adaptor.channels}"] * adaptor.convolutions
            steps += [] if head else [f"pool {adaptor.grid}x{adaptor.grid}"]
            steps += [f"dense {adaptor.width}"] * adaptor.layers
            lines.append(f"{'head' if head else f'stage {adaptor.tap + 1}'}: {', '.join(steps)}")
        return "\n".join(lines)


@dataclass(frozen=True, slots=True)
class Space:
    """Every design for these taps and this many classes, up to `cap` parameters."""

    shapes: tuple[tuple[int, ...], ...]
    classes: int
    cap: int | None = None

    @classmethod
    def of(cls, maps: Sequence[Floats], classes: int, recipe: Ear) -> "Space":
        """The space for a recipe, if any design in it will do."""
        if classes < 2:
            raise InputError("An 'ear' expert needs at least two classes, and this one would have only one.")
        cap = recipe.max_parameters or (SEARCH_CAP if recipe.form == "searched" else None)
        space = cls(tuple(tap.shape[1:] for tap in maps), classes, cap)
        forms = space._singles() if recipe.form == "searched" else [space.fixed(recipe.form)]
        if not any(map(space._fits, forms)):
            raise InputError(
                f"No design of the form {recipe.form!r} fits in {count(space.cap or 0, 'parameter')}; "
                f"the smallest has {min(design.parameters for design in forms):,}."
            )
        return space

    @property
    def variables(self) -> list[tuple[int, str]]:
        """The tap and the name of each coordinate of a point."""
        head = len(self.shapes) - 1
        return [(tap, name) for tap in range(head + 1) for name in ("on", *(HEAD_CHOICES if tap == head else CHOICES))]

    def fixed(self, form: str) -> Design:
        """The paper's two-layer perceptrons: on the head for "final", on every tap for "all".

        >>> Space(((1536,),), classes=7).fixed("final").parameters
        100863
        """
        taps = range(len(self.shapes))[-1 if form == "final" else 0 :]
        bits = code_length(len(taps), self.classes)
        return self._design([Adaptor(tap, grid=(*self.shapes[tap], 1)[1], width=bits) for tap in taps])

    def decode(self, point: Sequence[float]) -> Design:
        """The design at a point of the unit cube, cut down if it is over the cap."""
        chosen: dict[int, dict[str, int]] = {}
        for (tap, name), value in zip(self.variables, point, strict=True):
            if name == "on":
                chosen |= {tap: {}} if value >= OFF_SHARE else {}
            elif tap in chosen:
                options = CHOICES[name]
                chosen[tap][name] = options[min(int(value * len(options)), len(options) - 1)]
        adaptors = [Adaptor(tap, **fields) for tap, fields in chosen.items()]
        design = self._design(adaptors or [Adaptor(len(self.shapes) - 1)])
        while not self._fits(design):
            design = self._smaller(design)
        return design

    def _smaller(self, design: Design) -> Design:
        """One step down for the largest adaptor that has one; failing that, early taps go first."""
        for adaptor in sorted(design.adaptors, key=design.size, reverse=True):
            steps = [
                replace(adaptor, **{name: options[place - 1]})
                for name, options in CHOICES.items()
                if (place := options.index(getattr(adaptor, name)))
            ]
            if steps:
                least = min(steps, key=design.size)
                return self._design([least if other is adaptor else other for other in design.adaptors])
        if len(design.adaptors) > 1:
            return self._design(design.adaptors[1:])
        return [single for single in self._singles() if self._fits(single)][-1]

    def _singles(self) -> list[Design]:
        return [self._design([Adaptor(tap)]) for tap in range(len(self.shapes))]

    def _fits(self, design: Design) -> bool:
        return self.cap is None or design.parameters <= self.cap

    def _design(self, adaptors: Sequence[Adaptor]) -> Design:
        return Design(tuple(adaptors), self.shapes, self.classes)
