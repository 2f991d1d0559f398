"""What is where in a scene. A scene depends on its seed and its number alone."""

from __future__ import annotations

import colorsys
import math
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np

from detectval.demo._outlines import CLASSES, LOOK_ALIKES, Outline, turned

Colour: TypeAlias = tuple[int, int, int]  # red, green, blue

WIDTH, HEIGHT = 640, 480
DEMO_SEED = 0

# Unequal, as in real data: the last classes are the rare ones.
_FREQUENCIES = {"circle": 6, "square": 5, "triangle": 5, "star": 4, "hexagon": 3, "heart": 2}
_FREQUENCIES |= dict.fromkeys(LOOK_ALIKES, 1)
_SHAPES_PER_SCENE = (5, 14)
_SIDES = (17, 190)  # pixels; COCO's small objects end at 32 and its large ones begin at 96
_MAX_TILT = math.radians(35)
_MAX_COVERED = 0.45  # of either box, where two overlap
_PLACEMENT_TRIES = 20
_SPECKS_PER_SCENE = (15, 45)
_SPECK_SIDES = (3, 9)
_HUES = (0.98, 0.05, 0.12, 0.30, 0.46, 0.56, 0.63, 0.76, 0.90)


class _Lighting(NamedTuple):
    frequency: int
    hues: tuple[float, float]  # of the backdrop, like the next two
    saturation: float
    brightness: float
    opacity: tuple[float, float]  # of the shapes
    grain: float  # grey levels


_LIGHTINGS = {
    "day": _Lighting(3, hues=(0.5, 1.15), saturation=0.08, brightness=0.99, opacity=(0.85, 1.0), grain=2),
    "night": _Lighting(2, hues=(0.55, 0.75), saturation=0.55, brightness=0.24, opacity=(0.55, 1.0), grain=4),
    "fog": _Lighting(1, hues=(0.55, 0.7), saturation=0.08, brightness=0.86, opacity=(0.15, 0.55), grain=6),
}


class PaintedShape(NamedTuple):
    name: str
    outline: Outline  # in pixels, from the top left corner of the image
    colour: Colour
    opacity: float

    @property
    def box(self) -> list[float]:
        """x, y, width and height of the whole shape, hidden parts included."""
        corner = self.outline.min(axis=0)
        return [*corner.tolist(), *(self.outline.max(axis=0) - corner).tolist()]


class Scene(NamedTuple):
    lighting: str
    backdrop: list[Colour]  # at the four corners, row by row
    specks: list[PaintedShape]
    shapes: list[PaintedShape]  # back to front
    grain: float

    @property
    def objects(self) -> list[PaintedShape]:
        """The shapes that a detector should find."""
        return [shape for shape in self.shapes if shape.name in CLASSES]


def compose(seed: int, number: int) -> Scene:
    random = Random(f"{seed}/{number}")
    (name,) = random.choices(list(_LIGHTINGS), [each.frequency for each in _LIGHTINGS.values()])
    lighting = _LIGHTINGS[name]
    hue = random.uniform(*lighting.hues)
    backdrop = [
        _colour(hue + random.uniform(-0.12, 0.12), lighting.saturation, lighting.brightness) for _ in range(4)
    ]
    specks = [
        _shape(random, "circle", random.uniform(*_SPECK_SIDES), lighting.opacity[0] / 2)
        for _ in range(random.randint(*_SPECKS_PER_SCENE))
    ]
    return Scene(name, backdrop, specks, _scatter(random, lighting), lighting.grain)


def _scatter(random: Random, lighting: _Lighting) -> list[PaintedShape]:
    """Lay out the shapes, large ones first, so that small ones lie on top.

    A shape that finds no room is left out.
    """
    count = random.randint(*_SHAPES_PER_SCENE)
    smallest, largest = _SIDES
    sides = [smallest * (largest / smallest) ** random.random() for _ in range(count)]
    names = random.choices(list(_FREQUENCIES), list(_FREQUENCIES.values()), k=count)
    placed: list[PaintedShape] = []
    for name, side in zip(names, sorted(sides, reverse=True), strict=True):
        for _ in range(_PLACEMENT_TRIES):
            shape = _shape(random, name, side, random.uniform(*lighting.opacity))
            if all(_covered(shape, other) <= _MAX_COVERED for other in placed):
                placed.append(shape)
                break
    return placed


def _shape(random: Random, name: str, side: float, opacity: float) -> PaintedShape:
    """Return a shape whose box has `side` for its longer side and lies anywhere inside the image."""
    outline = turned((CLASSES | LOOK_ALIKES)[name], random.uniform(-_MAX_TILT, _MAX_TILT))
    outline -= outline.min(axis=0)
    outline *= side / outline.max()
    room = np.array([WIDTH, HEIGHT]) - outline.max(axis=0)
    outline += room * (random.random(), random.random())
    colour = _colour(random.choice(_HUES), random.uniform(0.5, 0.75), random.uniform(0.82, 0.98))
    return PaintedShape(name, outline, colour, opacity)


def _covered(shape: PaintedShape, other: PaintedShape) -> float:
    """Return the share of the smaller box that lies within the larger."""
    (x, y, width, height), (other_x, other_y, other_width, other_height) = shape.box, other.box
    across = min(x + width, other_x + other_width) - max(x, other_x)
    down = min(y + height, other_y + other_height) - max(y, other_y)
    return max(across, 0) * max(down, 0) / min(width * height, other_width * other_height)


def _colour(hue: float, saturation: float, brightness: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, brightness)
    return round(255 * red), round(255 * green), round(255 * blue)
