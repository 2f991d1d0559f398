"""Resizing, padding and normalising on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.errors import InputError
from detectval.inference._device.resizing import Resizer
from detectval.inference._runtimes import Network, ResidentModule, Tensors, failures_named
from detectval.inference._spec import ModelSpec
from detectval.inference._transforms import ImageInput, TensorFeeder, placed_pixels, shown_part
from detectval.yolo import Letterbox

_PINNING = ("cuda", "xpu")  # the devices that can fetch from pinned memory while the host goes on


def preprocessing_place(asked: str | None, network: Network) -> str:
    if network.resident is None and asked == "device":
        raise InputError(
            f"only torch can preprocess on its device, not {network.backend}; use --preprocess-on host"
        )
    return asked or ("device" if network.resident and network.resident.device.type != "cpu" else "host")


class DeviceFeeder(TensorFeeder):
    def __init__(self, spec: ModelSpec, image_input: ImageInput, stride: int, module: ResidentModule) -> None:
        super().__init__(spec, image_input, stride)
        self._module, self._resized = module, Resizer(self._sent)
        order = slice(None) if spec.channel_order == "rgb" else slice(None, None, -1)
        terms = np.array([spec.mean, spec.std], np.float32)[:, order, None, None].copy()
        is_neutral = not terms[0].any() and (terms[1] == 1).all()
        self._mean_and_std = None if is_neutral else module.torch.from_numpy(terms).to(module.device)

    def allocate(self, size: Any = None) -> Any:
        """Torch keeps freed memory for the next call, and knows when a copy from it has ended."""

    def feed(self, images: Sequence[Array], memory: Any) -> tuple[Tensors, list[Letterbox]]:
        module, torch, spec = self._module, self._module.torch, self.spec
        frames = list(map(self.place, images))
        width, height = frames[0].input_size
        pixels, corners = self._least_to_send(images, frames)
        with (
            failures_named(f"{module.device} cannot prepare the images; try --preprocess-on host"),
            module.working(),
        ):
            shape = len(images), 3, height, width
            canvas = torch.full(shape, spec.pad_value, dtype=torch.uint8, device=module.device)
            for slot, (each, corner, frame) in enumerate(zip(pixels, corners, frames, strict=True)):
                sent = self._sent(each)
                if corner is None:
                    part, corner = shown_part(frame)
                    sent = self._resized(sent, frame.resized_size)[part]
                (left, top), (rows, columns, _) = corner, sent.shape
                canvas[slot, :, top : top + rows, left : left + columns] = sent.permute(2, 0, 1)
            return {self.input.port.name: self._normalised(canvas)}, frames

    def _normalised(self, canvas: Any) -> Any:
        spec = self.spec
        tensor = (canvas.flip(1) if spec.channel_order == "rgb" else canvas).float().div_(spec.divisor)
        if self._mean_and_std is not None:
            mean, std = self._mean_and_std.to(tensor.device)
            tensor.sub_(mean).div_(std)
        tensor = tensor.to(self._module.dtype)
        return tensor.permute(0, 2, 3, 1).contiguous() if spec.channels_last else tensor

    def _least_to_send(
        self, images: Sequence[Array], frames: list[Letterbox]
    ) -> tuple[list[Array], list[Any]]:
        """A frame with more pixels than the input is shrunk first, and comes with the corner where it lies.

        Copying 1080p into pinned memory alone would read all that shrinking it does. And no other resize
        averages areas as OpenCV's does.
        """
        pixels, corners = list(images), list[Any]([None] * len(images))

        def shrink(slot: int) -> None:
            pixels[slot], corners[slot] = placed_pixels(images[slot], frames[slot], self.spec.interpolation)

        large = [
            slot
            for slot, frame in enumerate(frames)
            if frame.image_size[0] * frame.image_size[1] > frame.input_size[0] * frame.input_size[1]
            or (self.spec.interpolation == "area" and max(frame.scale) < 1)
        ]
        run_parallel(shrink, large, self.spec.threads)
        return pixels, corners

    def _sent(self, array: Array) -> Any:
        device = self._module.device
        tensor = self._module.torch.from_numpy(np.require(array, requirements=("C", "W")))
        if device.type in _PINNING:
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)
