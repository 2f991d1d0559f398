"""Other ways to read the boxes and the class ids."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval.data import Classes
from detectval.data._boxes import from_xywh, to_xywh
from detectval.data._ids import ABSENT, COCO_IDS, is_text, positions

_NETWORK_SIDES = (224, 256, 300, 320, 384, 416, 448, 480, 512, 608, 640, 768, 800, 896, 960, 1024, 1280, 1536)
_STRIDE = 32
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


class ClassReading(NamedTuple):
    looks_like: str
    fix: str
    apply: Callable[[Array], Array]


def box_readings(boxes: Array, sizes: Array, read_as: str, flag: str | None) -> Iterator[BoxReading]:
    """What a sample of boxes leaves open, the likelier first. `flag` is the one that sets their format."""
    others = [name for name in BOX_FORMATS if name != read_as]
    for name in others:
        fix = f"with {flag} {name}" if flag else f"read as {name}"
        yield BoxReading("box-format", _FORMAT_NAMES[name], fix, functools.partial(_reread, read_as, name))
    for name in BOX_FORMATS:
        swapped = functools.partial(_swap_axes, read_as, name)
        yield BoxReading("box-format", f"{name} with y before x", "with the axes swapped back", swapped)
    if not sizes.all():
        return
    are_fractions = looks_normalised(boxes)
    for name in (read_as, *others):
        also = "" if name == read_as else f" and read as {name}"
        if are_fractions:
            scaled = functools.partial(_from_fractions, read_as, name)
            looks_like = f"normalised {name}, in fractions of the image"
            yield BoxReading("normalised-boxes", looks_like, f"scaled to pixels{also}", scaled)
            continue
        for placement, scale_and_offset in _PLACEMENTS.items():
            for side in _NETWORK_SIDES:
                mapped = functools.partial(_from_network, read_as, name, scale_and_offset, side)
                looks_like = f"they were left at the network's scale ({placement.format(side)})"
                yield BoxReading("network-scale", looks_like, f"mapped back to the image{also}", mapped)


def looks_normalised(boxes: Array) -> bool:
    return bool(len(boxes)) and bool(np.abs(boxes).max() <= _LARGEST_FRACTION)


def _reread(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return boxes if box_format == read_as else to_xywh(from_xywh(boxes, read_as), box_format)


def _swap_axes(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return _reread(read_as, box_format, boxes, sizes)[:, [1, 0, 3, 2]]


def _from_fractions(read_as: str, box_format: str, boxes: Array, sizes: Array) -> Array:
    return _reread(read_as, box_format, boxes, sizes) * np.tile(sizes, 2)


def _from_network(
    read_as: str,
    box_format: str,
    scale_and_offset: Callable[[Array, int], tuple[Array, Array | float]],
    side: int,
    boxes: Array,
    sizes: Array,
) -> Array:
    boxes = _reread(read_as, box_format, boxes, sizes)
    scale, offset = scale_and_offset(np.maximum(sizes, 1), side)
    return np.hstack([(boxes[:, :2] - offset) / scale, boxes[:, 2:] / scale])


def _fitted(sizes: Array, side: int) -> tuple[Array, Array | float]:
    return side / np.maximum(sizes[:, :1], sizes[:, 1:]), 0


def _stretched(sizes: Array, side: int) -> tuple[Array, Array | float]:
    return side / sizes, 0


def _centred(sizes: Array, side: int) -> tuple[Array, Array | float]:
    scale, _ = _fitted(sizes, side)
    return scale, (side - sizes * scale) / 2


def _centred_in_strides(sizes: Array, side: int) -> tuple[Array, Array | float]:
    scale, _ = _fitted(sizes, side)
    return scale, -np.round(sizes * scale) % _STRIDE / 2


_PLACEMENTS = {
    "resized to a long side of {}": _fitted,
    "letterboxed to {0} x {0}": _centred,
    "stretched to {0} x {0}": _stretched,
    "letterboxed to a long side of {}": _centred_in_strides,
}


def class_readings(found_ids: Array, classes: Classes) -> Iterator[ClassReading]:
    """Other numberings. One that the command line can undo comes before an equal one that it cannot."""
    if is_text(found_ids) or not len(classes):
        return
    in_order = np.sort(classes.ids)
    count = len(in_order)
    for first, flag in ((0, "index"), (1, "index+1")):
        yield ClassReading(
            _describe_positions(first, in_order),
            f"with --class-ids {flag}",
            functools.partial(_translate, np.arange(count) + first, in_order),
        )
    if is_text(in_order):
        return
    for step in (1, -1):
        fix = "with 1 added to each" if step == 1 else "with 1 taken from each"
        yield ClassReading("they are off by one", fix, functools.partial(np.add, step))
    if count == len(COCO_IDS):
        yield ClassReading(
            "COCO's own ids, 1 to 90 with gaps, while the ground truth numbers its 80 classes by position",
            "with --names and a COCO file that lists the ids",
            functools.partial(_translate, COCO_IDS, in_order),
        )


def _describe_positions(first: int, ids: Array) -> str:
    described = f"positions in the list of classes, counted from {first}"
    if np.array_equal(ids, COCO_IDS):
        return f"{described} (the 80-class index, where COCO's ids run to 90 with gaps)"
    is_off_by_one = not is_text(ids) and (np.abs(ids - np.arange(first, first + len(ids))) == 1).all()
    return f"{described}, which puts them off by one" if is_off_by_one else described


def relabelling(found_ids: Array, true_ids: Array) -> ClassReading:
    """The reading in which each of `found_ids` stands for the matching one of `true_ids`."""
    example = np.flatnonzero(found_ids.astype(str) != true_ids.astype(str))[:1]
    pair = "".join(
        f" (its {found_ids[i].item()!r} lies on the truth's {true_ids[i].item()!r})" for i in example
    )
    return ClassReading(
        f"they follow another list of classes{pair}",
        "with --names and the detector's own list",
        functools.partial(_translate, found_ids, true_ids),
    )


def _translate(sources: Array, targets: Array, ids: Array) -> Array:
    rows = positions(ids, sources)
    nowhere = "" if is_text(targets) else targets.min() - 1
    return np.where(rows == ABSENT, nowhere, targets[rows])
