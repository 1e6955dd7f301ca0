"""Renders what a camera above a conveyor belt sees: metal flanges, some of them faulty."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from budwood.core.taps import Floats

SIDE = 224
FINE = 2 * SIDE  # shapes are drawn at this size and reduced, which smooths their edges
USUAL = {"good": 0.4, "cracked": 0.2, "chipped": 0.2, "rusty": 0.2}
WITH_GEARS = {label: 0.6 * share for label, share in USUAL.items()} | {"gear": 0.4}


@dataclass(frozen=True, slots=True)
class Phase:
    title: str
    condition: str  # daylight, dusk or smear
    frames: int
    shares: dict[str, float]
    shown: tuple[str, str]  # the classes that the chart has a picture of


PHASES = (
    Phase("Daylight", "daylight", 200, USUAL, ("good", "cracked")),
    Phase("Dusk", "dusk", 350, USUAL, ("good", "chipped")),
    Phase("Smeared lens", "smear", 350, USUAL, ("cracked", "rusty")),
    Phase("A new part", "smear", 350, WITH_GEARS, ("good", "gear")),
    Phase("Daylight again", "daylight", 200, USUAL, ("chipped", "rusty")),
)


def render(label: str, condition: str, random: np.random.Generator) -> Image.Image:
    """One part on the belt, at a random place and angle."""
    centre, radius = FINE / 2 + random.uniform(-24, 24, 2), random.uniform(148, 166)
    turn = random.uniform(0, 2 * math.pi)

    def at(reach: float, angle: float) -> tuple[float, float]:
        x, y = centre + radius * reach * np.array([math.cos(turn + angle), math.sin(turn + angle)])
        return float(x), float(y)

    shape, marks = Image.new("L", (FINE, FINE)), Image.new("L", (FINE, FINE))
    outline, pen = ImageDraw.Draw(shape), ImageDraw.Draw(marks)
    if label == "gear":
        outline.polygon([at(1.02 if n % 4 < 2 else 0.8, n * math.pi / 24) for n in range(48)], fill=255)
    else:
        outline.circle(at(0, 0), radius, fill=255)
        for hole in range(4):
            outline.circle(at(0.72, hole * math.pi / 2), 0.1 * radius, fill=0)
    outline.circle(at(0, 0), 0.27 * radius, fill=0)
    pen.circle(at(0, 0), 0.45 * radius, outline=80, width=5)
    fault = math.pi / 4 + random.uniform(-0.25, 0.25)
    if label == "chipped":
        bite = [
            at(1.1, fault - 0.42),
            at(0.8, fault - 0.2),
            at(random.uniform(0.55, 0.68), fault),
            at(0.84, fault + 0.17),
        ]
        outline.polygon([*bite, at(1.1, fault + 0.4), at(1.3, fault)], fill=0)
    if label == "cracked":
        for side in (0, math.pi):
            path = [at(reach, fault + side + random.uniform(-0.11, 0.11) / reach) for reach in np.linspace(0.25, 1, 7)]
            pen.line(path, fill=200, width=4, joint="curve")

    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    belt = (52 + 7 * np.sin((x + random.uniform(0, 28)) * math.pi / 14))[..., None] * [0.72, 1.15, 1.05]
    dx, dy = x - centre[0] / 2, y - centre[1] / 2
    sheen = random.uniform(170, 200) + 22 * np.cos(2 * np.arctan2(dy, dx) + 1) + 3 * np.sin(np.hypot(dx, dy) * 1.6)
    metal = (sheen * (1 - _values(marks.reduce(2))))[..., None] * [1, 1, 1.04]
    if label == "rusty":
        spot = np.array(at(0.62, fault)) / 2
        grain = _values(Image.fromarray(random.integers(0, 256, (36, 36), np.uint8)).resize((SIDE, SIDE)))
        stain = np.clip(2.2 * (grain + 0.75 - np.hypot(x - spot[0], y - spot[1]) / 27), 0, 0.8)[..., None]
        metal = metal * (1 - stain) + stain * (0.6 + grain[..., None] / 2) * [165, 82, 34]
    shape = shape.reduce(2)
    shadow, cover = _values(ImageChops.offset(shape, 4, 5).filter(ImageFilter.GaussianBlur(3))), _values(shape)
    scene = belt * ((1 - 0.55 * shadow) * (1 - cover))[..., None] + metal * cover[..., None]
    return _photograph(scene * random.uniform(0.93, 1.07), condition, random)


def _photograph(scene: Floats, condition: str, random: np.random.Generator) -> Image.Image:
    across, noise = np.linspace(0, 1, SIDE)[None, :, None], 2.0
    if condition == "dusk":  # low, orange sun from one side, and the sensor's gain turned up
        scene, noise = scene * [0.5, 0.3, 0.22] * (1.2 - 0.8 * across) + 6, 13.0
    if condition == "smear":  # a wiped drop of oil streaks, veils and stains the picture
        streaked = np.mean([np.roll(scene, (shift // 2, shift), axis=(0, 1)) for shift in range(-7, 8, 2)], axis=0)
        down = across.transpose(1, 0, 2)
        wipe = (1 + np.sin(75 * np.hypot(across - 1.3, down + 0.2))) / 2
        oil = np.exp(-np.square(np.hypot(across - 0.62, (down - 0.4) / 1.4) / 0.2)) * (0.35 + 0.45 * wipe)
        scene = (0.6 * streaked + 0.15 * scene + 50) * (1 - oil) + oil * [150, 105, 50]
    noisy = scene + noise * random.standard_normal(scene.shape, np.float32)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def _values(layer: Image.Image) -> Floats:
    return np.asarray(layer, np.float32) / 255
