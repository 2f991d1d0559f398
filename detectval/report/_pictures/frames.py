"""Detections drawn into the pixels of a frame, fast enough for a video."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from detectval._opencv import import_opencv
from detectval._text import printable
from detectval.data._rows import outline_of
from detectval.report._fonts import font_file_for
from detectval.report._pictures.picture import anchor_of, is_region
from detectval.report._style import PALETTE

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval.data import Detections
    from detectval.data._ids import Id

_FRACTION_BITS = 4  # OpenCV takes points in fixed point
_FARTHEST = 1 << 20  # pixels; a point beyond would overflow it
_PIXELS_A_STROKE = 450  # lines get thicker with the frame's longer side
_TEXT_HEIGHT = 6  # in strokes
_LEAST_TEXT_HEIGHT = 11
_FILL_OPACITY = 0.3
_LIGHT = 140  # above this brightness, a label needs black text

Colour = tuple[int, ...]  # blue, green, red


def draw_detections(
    frame: Array, detections: Detections, names: Mapping[Id, str] | Sequence[str] = ()
) -> Array:
    """Return a copy of a BGR frame with each detection's shape, class and score. `names` go by class id."""
    names = names if isinstance(names, Mapping) else dict(enumerate(names))
    cv2, canvas = import_opencv(), frame.copy()
    stroke = max(round(max(frame.shape[:2]) / _PIXELS_A_STROKE), 2)
    rows = np.argsort(detections.scores, kind="stable").tolist()  # the best ends up on top
    class_ids = detections.class_ids.tolist()
    shapes = [(row, outline_of(detections, row), _colour_of(class_ids[row])) for row in rows]

    for _, lines, colour in shapes:
        if is_region(lines):
            cv2.fillPoly(canvas, _fixed_point(lines), colour, shift=_FRACTION_BITS)
    cv2.addWeighted(canvas, _FILL_OPACITY, frame, 1 - _FILL_OPACITY, 0, dst=canvas)
    for _, lines, colour in shapes:
        for points in _fixed_point(lines):
            is_dot = len(points) == 1
            width = 3 * stroke if is_dot else stroke
            cv2.polylines(canvas, [points], is_dot, colour, width, cv2.LINE_AA, _FRACTION_BITS)
    for row, lines, colour in shapes:
        text = f"{printable(names.get(class_ids[row], class_ids[row]))} {detections.scores[row]:.2f}"
        label = _label(text, colour, max(_TEXT_HEIGHT * stroke, _LEAST_TEXT_HEIGHT))
        _paste_above(canvas, label, *anchor_of(lines, detections.boxes[row].tolist()))
    return canvas


def _colour_of(class_id: Id) -> Colour:
    """Return a class's colour, which is the same in every frame and every run."""
    number = class_id if isinstance(class_id, int) else zlib.crc32(printable(class_id).encode())
    return ImageColor.getrgb(PALETTE[number % len(PALETTE)])[::-1]


def _fixed_point(lines: Sequence[Array]) -> list[Array]:
    # A coordinate counts from a pixel's corner here, and from its centre in OpenCV.
    centred = (np.clip(line - 0.5, -_FARTHEST, _FARTHEST) for line in lines)
    return [np.rint(line * (1 << _FRACTION_BITS)).astype(np.int32) for line in centred]


@functools.lru_cache(maxsize=4096)
def _label(text: str, colour: Colour, size: int) -> Array:
    """Draw a label with Pillow, since OpenCV 4 can write only ASCII."""
    font, margin = _font(font_file_for(text), size), size // 4
    label = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, size + 2 * margin), colour)
    ink = "black" if np.dot(colour, (0.114, 0.587, 0.299)) > _LIGHT else "white"
    ImageDraw.Draw(label).text((margin, label.height / 2), text, ink, font, anchor="lm")
    return np.asarray(label)


@functools.cache
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def _paste_above(canvas: Array, label: Array, x: float, y: float) -> None:
    """Paste the label above a point, moved as far as it takes to stay inside."""
    label = label[: canvas.shape[0], : canvas.shape[1]]
    height, width = label.shape[:2]
    top = int(np.clip(y - height, 0, canvas.shape[0] - height))
    left = int(np.clip(x, 0, canvas.shape[1] - width))
    canvas[top : top + height, left : left + width] = label
