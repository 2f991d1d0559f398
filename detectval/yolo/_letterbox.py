"""Where an image lies on a network's input, by each family's convention."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array, ArrayLike, as_boxes, require_choice
from detectval.ops.internal import as_size

_ROUNDING: dict[str, Callable[[float], int]] = {
    "ultralytics": round,
    "ultralytics-val": math.ceil,
    "yolox": math.floor,
    "centred": round,
}
CONVENTIONS = tuple(_ROUNDING)


@dataclass(frozen=True)
class Letterbox:
    """A point of the image lies at point * scale + offset on the input. Every pair is (x, y)."""

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    resized_size: tuple[int, int]
    offset: tuple[int, int]
    scale: tuple[float, float]

    def to_input(self, boxes: ArrayLike) -> Array:
        """xyxy boxes on the image, as float64 xyxy on the network's input."""
        return as_boxes(boxes, "boxes") * (self.scale * 2) + self.offset * 2

    def to_image(self, boxes: ArrayLike, *, clip: bool = False) -> Array:
        """The inverse of `to_input`."""
        mapped = (as_boxes(boxes, "boxes") - self.offset * 2) / (self.scale * 2)
        return np.clip(mapped, 0, self.image_size * 2) if clip else mapped


def letterbox(image_size: ArrayLike, input_size: ArrayLike, *, convention: str = "ultralytics") -> Letterbox:
    """Fit an image into a network's input, keeping its shape. Sizes are (width, height).

    "ultralytics" rounds the resized sides to nearest, as its `predict` does, and "ultralytics-val" rounds
    them up; both centre the image. "yolox" rounds them down and puts the image at the top left.
    "centred" is the first again, for models that have nothing to do with Ultralytics.
    """
    require_choice(convention, "convention", CONVENTIONS)
    width, height = as_size(image_size, "image_size")
    input_width, input_height = as_size(input_size, "input_size")
    ratio = min(input_width / width, input_height / height)
    to_pixels = _ROUNDING[convention]
    new_width = min(max(to_pixels(width * ratio), 1), input_width)
    new_height = min(max(to_pixels(height * ratio), 1), input_height)
    if convention == "yolox":
        # YOLOX scales its labels and its detections by the ratio from before rounding.
        offset, scale = (0, 0), (ratio, ratio)
    else:
        offset = (input_width - new_width) // 2, (input_height - new_height) // 2
        scale = new_width / width, new_height / height
    return Letterbox((width, height), (input_width, input_height), (new_width, new_height), offset, scale)
