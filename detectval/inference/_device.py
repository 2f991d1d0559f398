"""Keeping tensors on a network's device: 8-bit frames go up, and only the boxes that pass come back.

All of it runs on torch's CPU device too, which is where the tests hold it against the host's path.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, as_array
from detectval._jit import run_parallel
from detectval.errors import InputError
from detectval.inference._families import Family, YoloTable
from detectval.inference._preprocessing import ImageInput, Size, TensorFeeder, placed_pixels, shown_part
from detectval.inference._runtimes import ModuleRunner, Network, Tensors, failures_named
from detectval.inference._sample import BOX
from detectval.inference._spec import ResolvedSpec
from detectval.yolo import Candidates, Letterbox
from detectval.yolo._scan import Filter, pick

_PINNING = ("cuda", "xpu")  # the devices that can fetch from pinned memory while the host goes on
_WEIGHT_BITS = 11
_DROPPED_BITS = (4, 16, 2)  # of the 22 that two weights add: between the passes, from each row, and rounded
_SIDES_KEPT = 256
_IMAGE, _ROW, _CLASS, _SCORE, _VALUES = range(5)  # the columns of what comes back


def preprocessing_place(asked: str | None, network: Network) -> str:
    if network.module_runner is None and asked == "device":
        raise InputError(
            f"only torch can preprocess on its device, not {network.backend}; use --preprocess-on host"
        )
    return asked or (
        "device" if network.module_runner and network.module_runner.device.type != "cpu" else "host"
    )


class DeviceFeeder(TensorFeeder):
    def __init__(
        self, spec: ResolvedSpec, image_input: ImageInput, stride: int, module: ModuleRunner
    ) -> None:
        super().__init__(spec, image_input, stride)
        self._module, self._resized = module, Resizer(self._sent)
        order = slice(None) if spec.channel_order == "rgb" else slice(None, None, -1)
        terms = np.array([spec.mean, spec.std], np.float32)[:, order, None, None].copy()
        is_neutral = not terms[0].any() and (terms[1] == 1).all()
        self._mean_and_std = None if is_neutral else module.torch.from_numpy(terms).to(module.device)

    def allocate(self, size: Any = None) -> Any:
        """Allocate nothing.

        Torch keeps freed memory for the next call, and knows when a copy from it has ended.
        """

    def feed(
        self, images: Sequence[Array], memory: Any, canvas: Size | None = None
    ) -> tuple[Tensors, list[Letterbox]]:
        module, torch, spec = self._module, self._module.torch, self.spec
        frames = [self.place(image, canvas) for image in images]
        width, height = frames[0].input_size
        pixels, corners = self._least_to_send(images, frames)
        with (
            failures_named(f"{module.device} cannot prepare the images; try --preprocess-on host"),
            module.working(),
        ):
            shape = len(images), 3, height, width
            batch = torch.full(shape, spec.pad_value, dtype=torch.uint8, device=module.device)
            for slot, (each, corner, frame) in enumerate(zip(pixels, corners, frames, strict=True)):
                sent = self._sent(each)
                if corner is None:
                    part, corner = shown_part(frame)
                    sent = self._resized(sent, frame.resized_size)[part]
                (left, top), (rows, columns, _) = corner, sent.shape
                batch[slot, :, top : top + rows, left : left + columns] = sent.permute(2, 0, 1)
            return {self.input.port.name: self._normalised(batch)}, frames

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
        """Return the pixels to send to the device.

        A frame with more pixels than the input is shrunk first, and comes with the corner where it lies.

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
            or self.spec.interpolation == "antialias"
        ]
        run_parallel(shrink, large, self.spec.threads)
        return pixels, corners

    def _sent(self, array: Array) -> Any:
        device = self._module.device
        tensor = self._module.torch.from_numpy(np.require(array, requirements=("C", "W")))
        if device.type in _PINNING:
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)


class Resizer:
    """OpenCV's bilinear resize of 8-bit pixels, in torch.

    Torch's own `interpolate` takes the same samples, but OpenCV weighs them in fixed point, so an eighth of
    the pixels would differ by a level. On a small data set that alone can move AP by 0.005.
    """

    def __init__(self, send: Callable[[Array], Any]) -> None:
        """`send` puts an array on the device."""
        self._taps = functools.lru_cache(_SIDES_KEPT)(lambda *sides: send(_taps(*sides)))

    def __call__(self, pixels: Any, size: tuple[int, int]) -> Any:
        """Resize (height, width, 3) pixels. The result is int32, unless they had that size already."""
        (height, width, channels), (between, each_row, rounded) = pixels.shape, _DROPPED_BITS
        if (width, height) == size:
            return pixels
        columns, weights = self._taps(width, size[0], True)
        pairs = (pixels.index_select(1, columns) * weights[:, None]).view(height, 2, size[0], channels)
        wide = (pairs[:, 0] + pairs[:, 1]).bitwise_right_shift_(between)
        rows, weights = self._taps(height, size[1], False)
        pairs = wide.index_select(0, rows).mul_(weights[:, None, None]).bitwise_right_shift_(each_row)
        return (pairs[: size[1]] + pairs[size[1] :]).add_(1 << rounded - 1).bitwise_right_shift_(rounded)


def _taps(source_side: int, side: int, is_across: bool) -> Array:
    """Return each new pixel's two neighbours, with their weights beneath: (2, 2 * side)."""
    positions = ((np.arange(side) + 0.5) * (1 / (side / source_side)) - 0.5).astype(np.float32)
    if is_across:  # at the top and the bottom it weighs the one row twice instead, which rounds differently
        positions = positions.clip(0, source_side - 1)
    before = np.floor(positions)
    share = positions - before
    neighbours = np.hstack([before, before + 1]).clip(0, source_side - 1)
    return np.array([neighbours, np.rint(np.hstack([1 - share, share]) * (1 << _WEIGHT_BITS))], np.int32)


class FilteredRows(NamedTuple):
    table: Array  # a row for each score that passes, image after image
    starts: list[int]  # where each image's rows begin, and the last one's end
    others: Tensors  # the outputs that the task needs whole, such as the prototypes of masks


class DeviceScoreFilter:
    def __init__(self, module: ModuleRunner, head: YoloTable) -> None:
        self._module, self._head = module, head

    def run(self, inputs: Tensors, wanted: Filter) -> FilteredRows:
        head = self._head
        with self._module.running(inputs) as outputs:
            whole = self._module.torch.as_tensor(outputs[head.output])
            table = as_array(
                self._passing(whole.transpose(1, 2) if head.has_boxes_last else whole, wanted), "boxes"
            )
            others = {name: as_array(outputs[name], name) for name in head.task.outputs}
        return FilteredRows(
            table, np.searchsorted(table[:, _IMAGE], np.arange(len(whole) + 1)).tolist(), others
        )

    def decode(self, filtered: FilteredRows, slot: int, size: tuple[int, int], wanted: Filter) -> Candidates:
        table = filtered.table[filtered.starts[slot] : filtered.starts[slot + 1]]
        picked = pick(table[:, _SCORE], table[:, _CLASS].astype(np.int64), wanted)
        table = table[picked.rows]
        picked = picked._replace(rows=table[:, _ROW].astype(np.int64))
        others = self._head.of_image(filtered.others, slot)
        return self._head.decode_picked(picked, table[:, _VALUES:], others, size)

    def _passing(self, table: Any, wanted: Filter) -> Any:
        """Return the rows whose scores pass.

        `table` is (images, boxes, numbers). NaN passes every test here, to be refused by name later.
        """
        torch, threshold = self._module.torch, wanted.score_threshold
        first, end = self._head.scores_start, self._head.scores_end
        best = table[..., first:end].amax(2).float()
        if first > BOX:
            best *= table[..., BOX]
        places = (~(best <= threshold)).nonzero()
        rows = table[places[:, 0], places[:, 1]].float()
        scores = rows[:, first:end] * rows[:, BOX:first] if first > BOX else rows[:, first:end]
        values = torch.cat([rows[:, :BOX], rows[:, end:]], 1) if end < rows.shape[1] else rows[:, :BOX]
        if wanted.multi_label:
            which, classes = (~(scores <= threshold)).nonzero(as_tuple=True)
            places, values, scores = places[which], values[which], scores[which, classes]
        else:
            scores, classes = scores.max(1)
        # Float32 holds whole numbers up to 16 million, and one tensor takes one copy.
        return torch.cat([places.float(), classes[:, None].float(), scores[:, None], values], 1)


def score_filter_for(network: Network, head: Family, preprocess_on: str | None) -> DeviceScoreFilter | None:
    """Return a filter on the device, if there can be one.

    It changes no detection, so an accelerator has one wherever its pixels are prepared.
    """
    module = network.module_runner
    if module is None or (module.device.type == "cpu" and preprocess_on == "host"):
        return None
    if not isinstance(head, YoloTable) or not head.is_batched or head.ignores_class_score:
        return None
    return DeviceScoreFilter(module, head)
