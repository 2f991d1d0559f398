"""From images to a network's inputs: resizing, padding and normalising. A `Letterbox` records the inverse."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval._opencv import import_opencv
from detectval.errors import InputError
from detectval.inference._runtimes import Port, Tensors
from detectval.inference._spec import ResolvedSpec
from detectval.yolo import Letterbox, letterbox
from detectval.yolo._preprocess import DIVISORS, GREY, fill_planes, resized

Size = tuple[int, int]
_LONG_TO_SHORT = 5 / 3  # DETR's 1333 to 800
_ROUNDING_ERROR = 1e-9
_LEVELS = 256
_FEWEST_LEVELS = 100  # an input's scale fits its preprocessing if it keeps this many of the 256 apart
_MOST_CLIPPED = 1 / 3  # and if no more than this share of them lies outside its range
_CHANNEL_COUNTS = (3, 1)
_INPUT_TYPES = ("float32", "float16", "uint8", "int8", "int16")
_GIGABYTE = 1e9
_PIXELS_PER_THREAD = 400_000  # fewer are done before a thread has started


def letterbox_convention(spec: ResolvedSpec) -> str:
    if spec.preprocessing == "transformers":
        return "yolox"  # both round down, and pad below and to the right
    rounds_up = (spec.preprocessing, spec.purpose) == ("ultralytics", "validation")
    return "ultralytics-val" if rounds_up else spec.preprocessing


def place(image_size: Size, spec: ResolvedSpec, stride: int, canvas: Size | None = None) -> Letterbox:
    """Return where an image lies on the input. A letterbox is padded to `canvas`, if there is one."""
    size = spec.input_size
    if spec.resize == "letterbox":
        frame = letterbox(image_size, size, convention=letterbox_convention(spec))
        if canvas is None:
            return frame
        width, height = frame.resized_size
        return replace(frame, input_size=canvas, offset=((canvas[0] - width) // 2, (canvas[1] - height) // 2))
    if spec.resize == "crop":
        ratio = max(side / own for side, own in zip(size, image_size, strict=True))
        width, height = (max(round(own * ratio), side) for side, own in zip(size, image_size, strict=True))
        return _centred(image_size, (width, height), size)
    if spec.resize == "short-side":
        size = _by_short_side(image_size, size, stride, as_transformers=spec.preprocessing == "transformers")
    return stretched(image_size, size)


def rect_canvas(image_sizes: Sequence[Size], side: int, stride: int) -> Size:
    """Return the least input that holds each image with its long side at `side`, and half a stride more."""
    shares = (np.array(image_sizes) / np.max(image_sizes, axis=1, keepdims=True)).max(axis=0)
    width, height = (math.ceil(share * side / stride + 0.5) * stride for share in shares)
    return width, height


def stretched(image_size: Size, size: Size) -> Letterbox:
    return _centred(image_size, size, size)


def _centred(image_size: Size, resized_size: Size, size: Size) -> Letterbox:
    offset = -((resized_size[0] - size[0]) // 2), -((resized_size[1] - size[1]) // 2)
    scale = resized_size[0] / image_size[0], resized_size[1] / image_size[1]
    return Letterbox(image_size, size, resized_size, offset, scale)


def _by_short_side(image_size: Size, size: Size, stride: int, *, as_transformers: bool) -> Size:
    """Return the size that an image is resized to.

    The smaller side of `size` is for the image's short side, and the larger bounds its long side.
    """
    short, longest = sorted(size)
    longest = int(short * _LONG_TO_SHORT) if longest == short and not as_transformers else longest
    ratio = min(short / min(image_size), longest / max(image_size))
    sides = [side * ratio for side in image_size]
    if as_transformers:  # it rounds the long side down, and then both to the stride
        whole = [round(side) if side == min(sides) else int(side + _ROUNDING_ERROR) for side in sides]
        sides = [side - side % stride for side in whole]
    width, height = (max(round(side / stride), 1) * stride for side in sides)
    return width, height


def placed_pixels(image: Array, frame: Letterbox, interpolation: str | None) -> tuple[Array, Size]:
    """Return the part of the resized image that lies on the input, and where its corner lies."""
    if interpolation == "area" and max(frame.scale) < 1:
        cv2 = import_opencv()
        pixels = cv2.resize(image, frame.resized_size, interpolation=cv2.INTER_AREA)
    elif interpolation == "antialias":
        from PIL import Image

        pixels = np.array(Image.fromarray(image).resize(frame.resized_size, Image.Resampling.BILINEAR))
    else:
        pixels = resized(image, frame.resized_size)
    part, corner = shown_part(frame)
    return pixels[part], corner


def shown_part(frame: Letterbox) -> tuple[tuple[slice, slice], Size]:
    """Return the rows and columns of the resized image that lie on the input, and where their corner lies."""
    (left, top), (width, height) = frame.offset, frame.input_size
    return (slice(max(-top, 0), height - top), slice(max(-left, 0), width - left)), (
        max(left, 0),
        max(top, 0),
    )


def pixel_table(spec: ResolvedSpec, port: Port) -> Array:
    """Return what each level of red, of green and of blue becomes: (3, 256), in the input's own type."""
    levels = np.arange(_LEVELS, dtype=np.float32)
    mean, std = (np.array(each, np.float32)[:, None] for each in (spec.mean, spec.std))
    real = (levels / np.float32(spec.divisor) - mean) / std
    if np.dtype(port.dtype).kind == "f":
        return real.astype(port.dtype)
    limits = np.iinfo(port.dtype)
    if port.step:
        wanted = np.rint(real / np.float32(port.step) + port.zero)
        steps = wanted.clip(limits.min, limits.max)
        fits = len(np.unique(steps[0])) >= _FEWEST_LEVELS and np.mean(steps != wanted) <= _MOST_CLIPPED
        if fits and not _holds_pixels(steps - limits.min):
            return steps.astype(port.dtype)
    # The input was calibrated to the range of its images, so their pixels are its own steps.
    return np.tile(levels + limits.min, (3, 1)).astype(port.dtype)


def _holds_pixels(steps: Array) -> bool:
    """Return whether the steps are the pixel values, but for rounding, as where 127.5 is taken for 128."""
    return bool(np.abs(steps - np.arange(_LEVELS)).max() <= 1)


class PixelWriter:
    """Writes an image, padded, into its slot of an input tensor. A table maps the 256 levels."""

    def __init__(self, spec: ResolvedSpec, port: Port, channels: int) -> None:
        self._spec = spec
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
            fill_planes(pixels, corner, spec.channel_order, spec.divisor, out)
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


class ImageInput(NamedTuple):
    """The input that takes the images, and the others. A size of None is dynamic."""

    port: Port
    channels_last: bool
    batch_size: int | None
    channels: int
    width: int | None
    height: int | None
    others: tuple[Port, ...]

    @property
    def takes_size(self) -> bool:
        return any(len(port.shape) < 3 for port in self.others)


def find_image_input(ports: Sequence[Port], channels_last: bool | None) -> ImageInput:
    shapes = " and ".join(f"{port.name} {port.shape}".replace("None", "any") for port in ports) or "nothing"
    images = [port for port in ports if len(port.shape) == 4]
    others = tuple(port for port in ports if port not in images[:1])
    if not images or any(_auxiliary_input(port, 1, (1, 1)) is None for port in others):
        raise InputError(
            f"takes {shapes}, where a detector takes images of (batch, 3, height, width) or (batch, height, "
            "width, 3), and perhaps their size; for more than that, wrap it in a Python function"
        )
    port = images[0]
    if channels_last is None:
        channels_last = port.shape[1] not in _CHANNEL_COUNTS and port.shape[3] in _CHANNEL_COUNTS
    batch_size, channels, height, width = (
        port.shape[axis] for axis in ((0, 3, 1, 2) if channels_last else range(4))
    )
    if channels not in (*_CHANNEL_COUNTS, None):
        raise InputError(f"takes {shapes}, with {channels} channels where an image has 3 or 1")
    if port.dtype not in _INPUT_TYPES:
        raise InputError(f"takes {port.dtype}, which is none of {', '.join(_INPUT_TYPES)}")
    return ImageInput(port, channels_last, batch_size, channels or 3, width, height, others)


def _auxiliary_input(port: Port, count: int, size: tuple[int, int]) -> Array | None:
    """Return the value of an input beside the images.

    It gives the input's size as theirs, so that boxes come back in the input's pixels.
    """
    name, (width, height) = port.name.lower(), size
    if "mask" in name and len(port.shape) == 3:
        return np.ones((count, port.shape[1] or height, port.shape[2] or width), port.dtype)
    if len(port.shape) not in (1, 2) or port.shape[-1] not in (2, None):
        return None
    # RT-DETR's orig_target_sizes is a width and a height; Paddle's im_shape is the other way round.
    pair = (1, 1) if "scale" in name else (height, width) if "shape" in name else size
    return np.tile(np.array(pair, port.dtype), (count, 1) if len(port.shape) == 2 else 1)


class Feeder:
    """Hands on the images as they are, for a function that prepares them itself, or through `prepare`."""

    def __init__(self, prepare: Callable[[Sequence[Array]], Tensors] | None = None) -> None:
        self._prepare = prepare

    def allocate(self) -> Any:
        """Return memory for one batch, which `feed` fills again and again."""

    def feed(
        self, images: Sequence[Array], memory: Any, canvas: Size | None = None
    ) -> tuple[Tensors, list[Letterbox]]:
        sizes = [(image.shape[1], image.shape[0]) for image in images]
        whole: Any = list(map(np.ascontiguousarray, images))
        inputs = self._prepare(whole) if self._prepare else {"images": whole}
        return inputs, [stretched(size, size) for size in sizes]


class TensorFeeder(Feeder):
    def __init__(self, spec: ResolvedSpec, image_input: ImageInput, stride: int) -> None:
        self.spec, self.input, self._stride = spec, image_input, stride
        self.writer = PixelWriter(spec, image_input.port, image_input.channels)

    def place(self, image: Array, canvas: Size | None = None) -> Letterbox:
        return place((image.shape[1], image.shape[0]), self.spec, self._stride, canvas)

    def allocate(self, size: Any = None) -> Array:
        size = size or self.spec.input_size
        (width, height), channels = size, self.input.channels
        planes = (height, width, channels) if self.spec.channels_last else (channels, height, width)
        shape, dtype = (self.spec.batch_size, *planes), np.dtype(self.input.port.dtype)
        needed = math.prod(shape) * dtype.itemsize
        with suppress(MemoryError, ValueError):
            if needed < _physical_memory():
                return np.zeros(shape, dtype)
        raise InputError(
            f"an input of shape {shape} takes {needed / _GIGABYTE:,.1f} GB, and there is not that much "
            "memory; lower --batch or --input-size"
        )

    def feed(
        self, images: Sequence[Array], memory: Array, canvas: Size | None = None
    ) -> tuple[Tensors, list[Letterbox]]:
        frames = [self.place(image, canvas) for image in images]
        size = frames[0].input_size
        tensor = memory if size == self.spec.input_size else self.allocate(size)

        def write(slot: int) -> None:
            self.writer.write(
                *placed_pixels(images[slot], frames[slot], self.spec.interpolation), tensor[slot]
            )

        worthwhile = 1 + len(images) * size[0] * size[1] // _PIXELS_PER_THREAD
        run_parallel(write, range(len(images)), min(self.spec.threads, worthwhile))
        if self.input.batch_size is None:
            tensor = tensor[: len(images)]
        else:
            tensor[len(images) :] = 0
        others: Any = {port.name: _auxiliary_input(port, len(tensor), size) for port in self.input.others}
        return {self.input.port.name: tensor, **others}, frames


def _physical_memory() -> float:
    """Return the bytes of memory.

    A system that promises more than it has would grant the tensor, and end the process on filling it.
    """
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf
