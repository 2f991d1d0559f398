"""Other ways to read the boxes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval.data.internal import from_xywh, to_xywh
from detectval.detection._diagnosis.probe import PairProbe
from detectval.detection._diagnosis.scales import Resizing, resizings

_LARGEST_FRACTION = 2  # unclipped boxes stick out past 1
_FORMAT_NAMES = {
    "xyxy": "corners (xyxy)",
    "xywh": "a corner and a size (xywh)",
    "cxcywh": "centres and sizes (cxcywh)",
}


class BoxReading(NamedTuple):
    code: str
    looks_like: str
    fix: str
    apply: Callable[[Array, Array], Array]  # xywh boxes and their images' sizes, to xywh boxes


def box_readings(boxes: Array, sizes: Array, read_as: str, flags: str | None) -> Iterator[BoxReading]:
    """What a sample of boxes leaves open, the likelier first. `flags` set their format, given for {}."""
    others = [name for name in BOX_FORMATS if name != read_as]
    for name in others:
        fix = f"with {flags.format(name)}" if flags else f"read as {name}"
        yield BoxReading("box-format", _FORMAT_NAMES[name], fix, functools.partial(_reread, read_as, name))
    for name in BOX_FORMATS:
        swapped = functools.partial(_swap_axes, read_as, name)
        yield BoxReading("box-format", f"{name} with y before x", "with the axes swapped back", swapped)
    if sizes.all() and looks_normalised(boxes):
        for name, also in _formats(read_as):
            scaled = functools.partial(_from_fractions, read_as, name)
            looks_like = f"normalised {name}, in fractions of the image"
            yield BoxReading("normalised-boxes", looks_like, f"scaled to pixels{also}", scaled)


def network_readings(probe: PairProbe) -> Iterator[BoxReading]:
    """The detections as boxes on the image that the network saw."""
    found, sizes = probe.detections, probe.detection_sizes
    if not sizes.all() or looks_normalised(found.boxes):
        return
    objects, pairs = probe.objects.boxes[probe.pair_objects], probe.pair_detections
    for name, also in _formats(found.origin.box_format):
        for resizing in resizings(
            _reread(found.origin.box_format, name, found.boxes, sizes)[pairs], objects, sizes[pairs]
        ):
            mapped = functools.partial(_from_network, found.origin.box_format, name, resizing)
            looks_like = f"they were left at the network's scale ({resizing.description})"
            yield BoxReading("network-scale", looks_like, f"mapped back to the image{also}", mapped)


def _formats(read_as: str) -> list[tuple[str, str]]:
    return [(read_as, ""), *((name, f" and read as {name}") for name in BOX_FORMATS if name != read_as)]


def looks_normalised(boxes: Array) -> bool:
    return bool(len(boxes)) and bool(np.abs(boxes).max() <= _LARGEST_FRACTION)


def _reread(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return boxes if box_format == read_as else to_xywh(from_xywh(boxes, read_as), box_format)


def _swap_axes(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return _reread(read_as, box_format, boxes, sizes)[:, [1, 0, 3, 2]]


def _from_fractions(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return _reread(read_as, box_format, boxes, sizes) * np.tile(sizes, 2)


def _from_network(read_as: str, box_format: str, resizing: Resizing, boxes: Array, sizes: Array) -> Array:
    boxes = _reread(read_as, box_format, boxes, sizes)
    scale, offset = resizing.scale_and_offset(np.maximum(sizes, 1))
    return np.hstack([(boxes[:, :2] - offset) / scale, boxes[:, 2:] / scale])
