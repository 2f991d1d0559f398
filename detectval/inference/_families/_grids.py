"""Outputs of a network that was cut after its last convolutions, as NPU tool chains want it."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from detectval._arrays import Array
from detectval.inference._probe import Probe
from detectval.inference._runtimes import Tensors

_STRIDES = (8, 16, 32, 64, 4, 128)


class GridOutput(NamedTuple):
    name: str
    axes: tuple[int, ...]  # the order that puts its rows and columns last
    channels: int

    def planes(self, outputs: Tensors) -> Array:
        """One image's (channels, rows, columns), with the anchors' channels one after the other."""
        tensor = outputs[self.name].transpose(self.axes)
        return tensor.reshape(-1, *tensor.shape[-2:])


# Channels first or last; then the same with the anchors on an axis of their own.
_LAYOUTS = {3: ((0, 1, 2), (2, 0, 1)), 4: ((0, 3, 1, 2), (0, 1, 2, 3), (2, 3, 0, 1))}


def find_grids(probe: Probe) -> dict[int, list[GridOutput]] | None:
    """By stride, finest first, if all outputs are grids over the input that lie the same way round."""
    width, height = probe.input_size
    strides = {(math.ceil(height / each), math.ceil(width / each)): each for each in _STRIDES[::-1]}
    axis_counts = {part.ndim for part in probe.first.values()}
    readings = []
    for axes in _LAYOUTS.get(axis_counts.pop(), ()) if len(axis_counts) == 1 else ():
        shapes = {name: part.transpose(axes).shape for name, part in probe.first.items()}
        if all(shape[-2:] in strides for shape in shapes.values()):
            grids = defaultdict(list)
            for name, shape in shapes.items():
                grids[strides[shape[-2:]]].append(GridOutput(name, axes, math.prod(shape[:-2])))
            readings.append(dict(sorted(grids.items())))
    return max(readings, key=len, default=None)
