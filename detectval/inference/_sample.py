"""A network's output for one synthetic image, by which its family, task and quantisation are recognised."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError, warn
from detectval.inference._runtimes import Header, Tensors

BOX = 4  # numbers
LARGEST_FRACTION = 1.5  # a coordinate in 0..1 may lie somewhat outside the image
_ROUNDING = 0.02  # how far quantisation may push a probability out of 0..1
_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_COARSE_STEP = 0.05
_LEVELS = range(16, 257)  # enough to show a step, and no more than a byte holds
_FIX = (
    "Quantise it again with the nodes after its last convolutions excluded (nodes_to_exclude of ONNX "
    "Runtime's quantize_static), or with boxes and scores as separate outputs"
)


@dataclass(frozen=True, kw_only=True)
class SampleOutput:
    outputs: Tensors
    batch_size: int
    input_size: tuple[int, int]
    metadata: Mapping[str, Any]
    name_count: int | None = None  # of the class names
    task: str | None = None
    anchors: tuple[float, ...] | None = None
    layout: str | None = None
    first_class: int | None = None
    takes_size: bool = False  # a second input tells the network the size of the image

    @cached_property
    def is_batched(self) -> bool:
        return all(len(output) == self.batch_size for output in self.outputs.values() if output.ndim)

    @cached_property
    def first(self) -> dict[str, Array]:
        """Return the first image's part of each output, in float32."""
        parts = of_image(self.outputs, 0) if self.is_batched else self.outputs
        return {name: np.asarray(part, np.float32) for name, part in parts.items()}

    def named_with(self, *, axes: int) -> list[str]:
        """Return the outputs that have this many axes for one image."""
        return [name for name, part in self.first.items() if part.ndim == axes]

    @cached_property
    def table(self) -> str | None:
        """Return the one output with a row or a column for each box.

        Raw grids or prototypes may stand beside it.
        """
        names = self.named_with(axes=2)
        return names[0] if len(names) == 1 and max(self.first[names[0]].shape) > BOX else None

    @cached_property
    def strides_by_cells(self) -> dict[int, tuple[int, ...]]:
        """Return the usual sets of strides, by how many cells their grids have on this input."""
        return {
            sum(cell_count(self.input_size, each) for each in strides): strides
            for strides in _STRIDE_SETS[::-1]
        }

    @property
    def has_nms_inside(self) -> bool:
        arguments = self.metadata.get("args")
        return isinstance(arguments, dict) and arguments.get("nms") is True

    @property
    def is_said_to_be_rt_detr(self) -> bool:
        """Return whether the metadata names RT-DETR, other than as the data set that it was trained on."""
        model = str(self.metadata.get("description")).partition(" trained on ")[0]
        return bool(re.search(r"rt-?detr", f"{self.metadata.get('head')} {model}", re.IGNORECASE))

    @property
    def without_layout(self) -> SampleOutput:
        return replace(self, layout=None) if self.layout else self

    @property
    def listing(self) -> str:
        return ", ".join(str(output.shape) for output in self.outputs.values()) or "no tensor"


def of_image(outputs: Tensors, slot: int) -> Tensors:
    return {name: output[slot] for name, output in outputs.items() if getattr(output, "ndim", 1)}


def cell_count(size: tuple[int, int], stride: int) -> int:
    return math.ceil(size[0] / stride) * math.ceil(size[1] / stride)


def probability_columns(values: Array) -> Array:
    return (values.min(axis=0, initial=0) >= -_ROUNDING) & (values.max(axis=0, initial=0) <= 1 + _ROUNDING)


def are_probabilities(values: Array) -> bool:
    return bool(probability_columns(values.ravel()))


def are_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def are_fractions(coordinates: Array) -> bool:
    """Return whether they are in 0..1. In pixels, no model has all of its boxes in the first one."""
    return bool(0 < np.abs(coordinates).max(initial=0) <= LARGEST_FRACTION)


def check_score_steps(sample: SampleOutput, header: Header, model: str) -> None:
    if sample.table is None or BOX in sample.first[sample.table].shape:  # boxes alone may have any step
        return
    stated = next((port.step for port in header.outputs if port.name == sample.table), 0.0)
    step = stated or _step_of(sample.first[sample.table])
    cause = f"is quantised (int8) with one step of {step:.3g} for its boxes and its scores together"
    if step > 1:
        raise InputError(f"{cause}, so every score rounds to 0 and it finds nothing. {_FIX}")
    if step > _COARSE_STEP:
        warn("coarse-scores", f"{model} {cause}, so low scores round to 0, which lowers AP. {_FIX}")


def _step_of(table: Array) -> float:
    """Return the distance between its values, if they are few and evenly spaced; else 0."""
    levels = np.unique(table).astype(np.float64)
    if len(levels) not in _LEVELS or not np.isfinite(levels).all():
        return 0.0
    step = float(np.diff(levels).min())
    steps = levels / step
    return step if np.ptp(steps) < _LEVELS[-1] and np.abs(steps - np.rint(steps)).max() < 0.01 else 0.0
