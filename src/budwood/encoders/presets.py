"""The encoders that a new model can choose."""

from dataclasses import dataclass, replace
from pathlib import Path

GRAPHS = Path(__file__).with_name("graphs")


@dataclass(frozen=True, slots=True)
class EncoderSpec:
    """Weights and preprocessing. A model stores this with its graph, and never reads the presets again."""

    name: str
    repository: str  # on the Hugging Face hub
    revision: str
    sha256: str  # of its model.safetensors; empty for an imported classifier, whose graph holds its weights
    size: int  # the whole frame is resized to this square
    resample: str = "BILINEAR"
    decode_side: int = 320  # a larger image is first reduced cheaply, to no less than this
    int8: bool = False  # dynamic quantisation of the matrix products and the wide pointwise convolutions

    def same_network(self, other: "EncoderSpec") -> bool:
        """By any name, and in integers or not: they move the taps no more than a sensor's noise does."""
        return replace(other, name=self.name, int8=self.int8) == self

    @property
    def preset(self) -> str | None:
        """What its network is called now. A stored spec keeps the name that it had."""
        return next((name for name, spec in PRESETS.items() if self.same_network(spec)), None)


DEFAULT = "fast"
IMPORTED = "imported"  # the name of any encoder that came with a user's classifier
_FAST = EncoderSpec(
    "fast",
    "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    size=160,
    int8=True,
)
PRESETS = {
    "fast": _FAST,
    "fast-192": replace(_FAST, name="fast-192", size=192),
    "fastest": EncoderSpec(
        "fastest",
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        size=160,
        int8=True,
    ),
    "accurate": EncoderSpec(
        "accurate",
        "timm/vit_small_patch14_dinov2.lvd142m",
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
        size=168,
        int8=True,
    ),
    "efficientnetv2": EncoderSpec(
        "efficientnetv2",
        "timm/tf_efficientnetv2_b0.in1k",
        "30b1df5883752d711e047538d9b01db797782818",
        "e134f5fc07f28cff44a0601a13d79d2eff6304fa7ed7d64332984e227c2785b3",
        size=224,
    ),
    "efficientnetv2-s": EncoderSpec(
        "efficientnetv2-s",
        "timm/tf_efficientnetv2_s.in21k_ft_in1k",
        "ea9abc143ea2b9d8e1ec1de277bce02149b9cf0e",
        "6f1933fb6c0d760eae03863ad0110570393e16c0610f8fe94dc9f978e52ec59c",
        size=224,
    ),
}
