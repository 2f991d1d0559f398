"""From 8-bit pixels to the numbers that a network takes. There are only 256, so a table does it all."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._opencv import import_opencv
from detectval.inference._runtimes import Port
from detectval.inference._spec import ModelSpec
from detectval.yolo.internal import DIVISORS, GREY, spread

_LEVELS = 256
_FEWEST_LEVELS = 100  # an input's scale fits its preprocessing if it keeps this many of the 256 apart


def pixel_table(spec: ModelSpec, port: Port) -> Array:
    """What each level of red, of green and of blue becomes: (3, 256), in the input's own type."""
    levels = np.arange(_LEVELS, dtype=np.float32)
    mean, std = (np.array(each, np.float32)[:, None] for each in (spec.mean, spec.std))
    real = (levels / np.float32(spec.divisor) - mean) / std
    if np.dtype(port.dtype).kind == "f":
        return real.astype(port.dtype)
    limits = np.iinfo(port.dtype)
    if port.step:
        steps = np.rint(real / np.float32(port.step) + port.zero).clip(limits.min, limits.max)
        if len(np.unique(steps[0])) >= _FEWEST_LEVELS and not _holds_pixels(steps - limits.min):
            return steps.astype(port.dtype)
    # The input was calibrated to the range of its images, so their pixels are its own steps.
    return np.tile(levels + limits.min, (3, 1)).astype(port.dtype)


def _holds_pixels(steps: Array) -> bool:
    """But for rounding, as where 127.5 is taken for 128."""
    return bool(np.abs(steps - np.arange(_LEVELS)).max() <= 1)


class PixelWriter:
    """Writes an image, padded, into its slot of an input tensor."""

    def __init__(self, spec: ModelSpec, port: Port, channels: int) -> None:
        self._spec: Any = spec
        self._channels, self.table = channels, pixel_table(spec, port)
        divisor: Any = 1 if port.dtype == "uint8" else self._spec.divisor
        divided = (np.arange(_LEVELS, dtype=np.float32) / np.float32(divisor)).astype(port.dtype)
        # YOLO's usual input has a kernel of its own, which pads, divides and transposes in one pass.
        self._is_usual = (
            (channels, spec.channels_last, spec.pad_value) == (3, False, GREY)
            and port.dtype in ("float32", "float16", "uint8")
            and DIVISORS[0] <= divisor <= DIVISORS[1]
            and bool((self.table == divided).all())
        )

    def write(self, pixels: Array, corner: tuple[int, int], out: Array) -> None:
        spec = self._spec
        if self._is_usual:
            spread(pixels, corner, spec.channel_order, spec.divisor, out)
            return
        cv2, (left, top) = import_opencv(), corner
        height, width = out.shape[:2] if spec.channels_last else out.shape[1:]
        margins = top, height - top - pixels.shape[0], left, width - left - pixels.shape[1]
        canvas = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=(spec.pad_value,) * 3)
        # OpenCV looks up whole numbers of every width, and the bits are all that matter.
        bits = f"i{out.itemsize}"
        table, out = self.table.view(bits), out.view(bits)
        if self._channels == 1:
            canvas, table = cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY), table[:1]
        elif spec.channel_order == "rgb":
            canvas = cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB)
        else:
            table = table[::-1]
        if spec.channels_last:
            out[:] = cv2.LUT(canvas, np.ascontiguousarray(table.T[None])).reshape(out.shape)
        else:
            for plane, levels, target in zip(cv2.split(canvas), table, out, strict=True):
                target[:] = cv2.LUT(plane, levels)
