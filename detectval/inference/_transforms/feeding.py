"""Images to all the named inputs of a network."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.errors import InputError
from detectval.inference._runtimes import Port, Tensors
from detectval.inference._spec import ModelSpec
from detectval.inference._transforms.pixels import PixelWriter
from detectval.inference._transforms.placing import place, placed_pixels, stretched
from detectval.yolo import Letterbox

_CHANNEL_COUNTS = (3, 1)
_INPUT_TYPES = ("float32", "float16", "uint8", "int8", "int16")
_GIGABYTE = 1e9
_PIXELS_PER_THREAD = 400_000  # fewer are done before a thread has started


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
    if not images or any(_companion(port, 1, (1, 1)) is None for port in others):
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


def _companion(port: Port, count: int, size: tuple[int, int]) -> Array | None:
    """An input beside the images. It says that they are as large as the input, so boxes come back on that."""
    name, (width, height) = port.name.lower(), size
    if "mask" in name and len(port.shape) == 3:
        return np.ones((count, port.shape[1] or height, port.shape[2] or width), port.dtype)
    if len(port.shape) not in (1, 2) or port.shape[-1] not in (2, None):
        return None
    # RT-DETR's orig_target_sizes is a width and a height; Paddle's im_shape is the other way round.
    pair = (1, 1) if "scale" in name else (height, width) if "shape" in name else size
    return np.tile(np.array(pair, port.dtype), (count, 1) if len(port.shape) == 2 else 1)


class Feeder:
    """Hands on the images as they are, for a function that prepares them itself."""

    def allocate(self) -> Any:
        """Memory for one batch, which `feed` fills again and again."""

    def feed(self, images: Sequence[Array], memory: Any) -> tuple[Tensors, list[Letterbox]]:
        sizes = [(image.shape[1], image.shape[0]) for image in images]
        whole: Any = list(map(np.ascontiguousarray, images))
        return {"images": whole}, [stretched(size, size) for size in sizes]


class TensorFeeder(Feeder):
    def __init__(self, spec: ModelSpec, image_input: ImageInput, stride: int) -> None:
        self.spec, self.input, self._stride = spec, image_input, stride
        self.writer = PixelWriter(spec, image_input.port, image_input.channels)

    def place(self, image: Array) -> Letterbox:
        return place((image.shape[1], image.shape[0]), self.spec, self._stride)

    def allocate(self, size: Any = None) -> Array:
        size = size or self.spec.input_size
        (width, height), channels = size, self.input.channels
        planes = (height, width, channels) if self.spec.channels_last else (channels, height, width)
        shape, dtype = (self.spec.batch_size or 1, *planes), np.dtype(self.input.port.dtype)
        needed = math.prod(shape) * dtype.itemsize
        with suppress(MemoryError, ValueError):
            if needed < _physical_memory():
                return np.zeros(shape, dtype)
        raise InputError(
            f"an input of shape {shape} takes {needed / _GIGABYTE:,.1f} GB, and there is not that much "
            "memory; lower --batch or --input-size"
        )

    def feed(self, images: Sequence[Array], memory: Array) -> tuple[Tensors, list[Letterbox]]:
        frames = list(map(self.place, images))
        size = frames[0].input_size
        tensor = memory if size == self.spec.input_size else self.allocate(size)

        def write(slot: int) -> None:
            self.writer.write(
                *placed_pixels(images[slot], frames[slot], self.spec.interpolation), tensor[slot]
            )

        worthwhile = 1 + len(images) * size[0] * size[1] // _PIXELS_PER_THREAD
        run_parallel(write, range(len(images)), min(self.spec.threads or 1, worthwhile))
        if self.input.batch_size is None:
            tensor = tensor[: len(images)]
        else:
            tensor[len(images) :] = 0
        others: Any = {port.name: _companion(port, len(tensor), size) for port in self.input.others}
        return {self.input.port.name: tensor, **others}, frames


def _physical_memory() -> float:
    """A system that promises more than it has would grant the tensor, and end the process on filling it."""
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf
