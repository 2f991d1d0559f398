"""From a scene to its JPEG file."""

from __future__ import annotations

import functools
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from detectval.demo._scenes import HEIGHT, WIDTH, Colour, PaintedShape, Scene

_OVERSAMPLING = 4  # Pillow's polygons have hard edges; drawn larger and shrunk, they get smooth ones
_SHADOW_BLUR = 2
_SHADOW_OFFSET = (1, 3)
_SHADOW_OPACITY = 0.25
_MARGIN = 3 * _SHADOW_BLUR
_JPEG_QUALITY = 90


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
