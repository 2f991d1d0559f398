"""The demo's scenes: their shapes, where those lie, and their JPEG files.

A scene depends on its seed and its number alone. An outline is a (points, 2) array of x and y, upright and
of about unit size.
"""

from __future__ import annotations

import colorsys
import functools
import io
import math
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

Outline: TypeAlias = NDArray[np.float64]

_CURVE_POINTS = 64

Colour: TypeAlias = tuple[int, int, int]  # red, green, blue

WIDTH, HEIGHT = 640, 480
DEMO_SEED = 0

# Unequal, as in real data: the last classes are the rare ones.
_FREQUENCIES = {"circle": 6, "square": 5, "triangle": 5, "star": 4, "hexagon": 3, "heart": 2}

_OVERSAMPLING = 4  # Pillow's polygons have hard edges; drawn larger and shrunk, they get smooth ones
_SHADOW_BLUR = 2
_SHADOW_OFFSET = (1, 3)
_SHADOW_OPACITY = 0.25
_MARGIN = 3 * _SHADOW_BLUR
_JPEG_QUALITY = 90


def _polygon(corners: int, radii: tuple[float, ...] = (1.0,)) -> Outline:
    """Corners at equal angles, the first on top; their distances from the centre cycle through `radii`."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.column_stack([np.sin(angles), -np.cos(angles)]) * np.resize(radii, (corners, 1))


def _heart() -> Outline:
    t = np.linspace(0, 2 * np.pi, _CURVE_POINTS, endpoint=False)
    height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return np.column_stack([np.sin(t) ** 3, -height / 16])


def turned(outline: Outline, angle: float) -> Outline:
    cos, sin = np.cos(angle), np.sin(angle)
    return outline @ np.array([[cos, sin], [-sin, cos]])


CLASSES = {
    "circle": _polygon(_CURVE_POINTS),
    "square": turned(_polygon(4), np.pi / 4),
    "triangle": _polygon(3),
    "star": _polygon(10, (1.0, 0.48)),
    "hexagon": _polygon(6),
    "heart": _heart(),
}

# Drawn like objects but never labelled, so that the network has something to raise false alarms on.
LOOK_ALIKES = {
    "oval": _polygon(_CURVE_POINTS) * (1.0, 0.78),
    "pentagon": _polygon(5),
    "sparkle": _polygon(8, (1.0, 0.42)),
    "trapezoid": np.array([[-0.62, -0.85], [0.62, -0.85], [1.0, 0.85], [-1.0, 0.85]]),
}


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


def paint(scene: Scene) -> bytes:
    corners = np.array(scene.backdrop, np.uint8).reshape(2, 2, 3)
    canvas = Image.fromarray(corners).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
    for speck in scene.specks:
        _fill(canvas, *_stencil(speck), speck.colour, speck.opacity)
    for shape in scene.shapes:
        stencil, corner = _stencil(shape)
        shadow = stencil.filter(ImageFilter.GaussianBlur(_SHADOW_BLUR))
        _fill(canvas, shadow, corner + _SHADOW_OFFSET, (0, 0, 0), _SHADOW_OPACITY * shape.opacity)
        _fill(canvas, stencil, corner, shape.colour, shape.opacity)
    pixels = (np.asarray(canvas) + _grain(scene.grain)).clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def _stencil(shape: PaintedShape) -> tuple[Image.Image, NDArray[np.int64]]:
    """Return how much of each pixel around the shape it covers, and where those pixels begin in the image."""
    corner = np.floor(shape.outline.min(axis=0)).astype(np.int64) - _MARGIN
    width, height = np.ceil(shape.outline.max(axis=0)).astype(np.int64) + _MARGIN - corner
    stencil = Image.new("L", (width * _OVERSAMPLING, height * _OVERSAMPLING))
    ImageDraw.Draw(stencil).polygon(((shape.outline - corner) * _OVERSAMPLING).ravel().tolist(), fill=255)
    return stencil.reduce(_OVERSAMPLING), corner


def _fill(
    canvas: Image.Image, stencil: Image.Image, corner: NDArray[np.int64], colour: Colour, opacity: float
) -> None:
    mask = Image.fromarray((np.asarray(stencil) * np.float32(opacity)).astype(np.uint8))
    canvas.paste(colour, (int(corner[0]), int(corner[1])), mask)


@functools.cache
def _grain(strength: float) -> NDArray[np.int16]:
    """Return a camera's noise.

    NumPy promises that RandomState, unlike its newer generators, never changes.
    """
    noise = np.random.RandomState(0).normal(0, strength, (HEIGHT, WIDTH, 1))
    return noise.round().astype(np.int16).repeat(3, axis=2)
