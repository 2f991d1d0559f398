"""What a box's four numbers mean: their layout, their unit, and the image that they refer to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from detectval._arrays import BOX_FORMATS, Array
from detectval._decisions import StopCode, decide, is_accepted, settle
from detectval.data import Detections, GroundTruth
from detectval.data._origin import Origin
from detectval.data._rows import from_xywh, to_xywh
from detectval.errors import InputError
from detectval.formats._raw_boxes import RawBoxes, must_be_pixels, only_fitting_format
from detectval.reading._overlaps import OverlapSample
from detectval.reading._scales import Resizing, resizings

_SOUND_FIT = 0.6  # for each sampled detection
_OVERHANG = 0.02  # of its own size, that a label may stick out of the image
_LEAST_GAIN_TO_PREFER = 1.02  # among readings that fit about equally, the likelier one is named
LAYOUTS = {
    "xyxy": "corners (xyxy)",
    "xywh": "a corner and a size (xywh)",
    "cxcywh": "centres and sizes (cxcywh)",
}


def settle_layout(
    raw: RawBoxes, sizes: Array, chosen: str | None, sample: Callable[[], OverlapSample] | None
) -> str:
    """Decide the layout of a file's boxes. `sizes` has a row for each of its images.

    Where the file leaves it open, the geometry may rule layouts out, and then the overlaps with the truth.
    """
    question = "truth-box-format" if raw.scores is None else "box-format"

    def evidence() -> str | None:
        boxes = raw.in_pixels(sizes)
        found = only_fitting_format(boxes, sizes[raw.image_rows])
        if found is None and sample is not None and len(boxes):
            pairs = sample()
            fits = {name: pairs.fit(pairs.overlaps(to_xywh(boxes[pairs.rows], name))) for name in BOX_FORMATS}
            found = pairs.winner(fits, raw.usual_format)
        if found is None and raw.usual_format is None and len(boxes):
            numbers = " ".join(f"{number:g}" for number in raw.boxes[0])
            raise InputError(
                f"{raw.place(0)}: the box {numbers} could be two corners, a corner and a size, or a centre "
                f"and a size; say which with --{question} xyxy, xywh or cxcywh"
            )
        return found

    default = raw.usual_format or "xywh"
    return settle(question, user=chosen, file=raw.box_format, evidence=evidence, default=default)


def looks_normalised(boxes: Array) -> bool:
    """Return whether the boxes are fractions of their images."""
    return bool(len(boxes)) and not must_be_pixels(boxes).any() and bool((boxes % 1).any())


class BoxReading(NamedTuple):
    """Another way to read boxes than the one that was taken."""

    code: StopCode
    looks_like: str
    fix: str
    apply: Callable[[Array, Array], Array]  # from xywh boxes and their images' sizes, to xywh boxes
    of_truth: bool = False


def better_box_reading(sample: OverlapSample, found: Detections) -> tuple[BoxReading | None, Array]:
    """Return a reading of either side that fits clearly better than the one taken, and its overlaps."""
    boxes, objects = found.boxes[sample.rows], sample.objects
    as_given = sample.overlaps(boxes)
    if not len(as_given) or sample.fit(as_given) >= _SOUND_FIT * len(boxes):
        return None, as_given
    # --box-format also holds for a truth whose rows leave the layout open, so that must be pinned.
    pinned = f" --truth-box-format {objects.origin.box_format}" * (objects.origin.layout == "given")
    readings = [
        *_other_layouts(boxes, sample.detection_sizes, found.origin, "--box-format {}" + pinned),
        *_network_scales(sample, boxes, found.origin.box_format),
    ]
    overlaps = [sample.overlaps(each.apply(boxes, sample.detection_sizes)) for each in readings]
    # Moving the detections by half their size fits as well as moving the objects back, but for the edges.
    inside = [_share_inside(objects.boxes, sample.object_sizes)] * len(readings)
    for each in _other_layouts(objects.boxes, sample.object_sizes, objects.origin, "--truth-box-format {}"):
        code: StopCode = "truth-box-format" if each.code == "box-format" else "truth-normalised-boxes"
        readings.append(each._replace(code=code, of_truth=True))
        moved = each.apply(objects.boxes, sample.object_sizes)
        overlaps.append(sample.overlaps(boxes, moved))
        inside.append(_share_inside(moved, sample.object_sizes))
    fits = np.array([sample.fit(each) for each in overlaps])
    merits = fits * inside
    best = int(np.argmax(merits * _LEAST_GAIN_TO_PREFER >= merits.max()))
    # A bias is fitted to these very boxes, so it must win by more than one of them.
    if not sample.beats(fits[best], sample.fit(as_given)) or (
        _fit_without_bias(sample, boxes, overlaps[best]) > fits[best] + 1
    ):
        return None, as_given
    return readings[best], overlaps[best]


def _other_layouts(boxes: Array, sizes: Array, origin: Origin, flag: str) -> Iterator[BoxReading]:
    """Yield the readings that the boxes allow, the likelier first. `flag` sets the layout given for {}."""
    read_as = origin.box_format
    for name in BOX_FORMATS:
        if name != read_as:
            fix = f"with {flag.format(name)}" if origin.layout else f"converted to {read_as}"
            yield BoxReading("box-format", LAYOUTS[name], fix, partial(_as, read_as, name))
    for name in BOX_FORMATS:
        swapped = partial(_with_axes_swapped, read_as, name)
        yield BoxReading("box-format", f"{name} with y before x", "with the axes swapped back", swapped)
    for name in ("xyxy", "cxcywh") if read_as != "xywh" else ():
        looks_like = f"{LAYOUTS[name]} that were converted to {read_as} as if they were xywh"
        yield BoxReading("box-format", looks_like, "converted properly", partial(_as, "xywh", name))
    yield BoxReading("box-format", "corners in any order", "with the corners in order", _in_order)
    if sizes.all() and looks_normalised(boxes):
        for name, also in _layouts_from(read_as):
            looks_like = f"normalised {name}, in fractions of the image"
            scaled = partial(_from_fractions, read_as, name)
            yield BoxReading("normalised-boxes", looks_like, f"scaled to pixels{also}", scaled)


def _network_scales(sample: OverlapSample, boxes: Array, read_as: str) -> Iterator[BoxReading]:
    """Yield readings of the detections as boxes on the image that the network saw."""
    sizes, pairs = sample.detection_sizes, sample.pair_detections
    if not sizes.all() or looks_normalised(boxes):
        return
    objects = sample.objects.boxes[sample.pair_objects]
    for name, also in _layouts_from(read_as):
        for resizing in resizings(_as(read_as, name, boxes, sizes)[pairs], objects, sizes[pairs]):
            looks_like = f"they were left at the network's scale ({resizing.description})"
            mapped = partial(_from_network, read_as, name, resizing)
            yield BoxReading("network-scale", looks_like, f"mapped back to the image{also}", mapped)


def _layouts_from(read_as: str) -> list[tuple[str, str]]:
    return [(read_as, ""), *((name, f" and read as {name}") for name in BOX_FORMATS if name != read_as)]


def _as(read_as: str, layout: str, boxes: Array, sizes: Array) -> Array:
    return boxes if layout == read_as else to_xywh(from_xywh(boxes, read_as), layout)


def _with_axes_swapped(read_as: str, layout: str, boxes: Array, sizes: Array) -> Array:
    return _as(read_as, layout, boxes, sizes)[:, [1, 0, 3, 2]]


def _in_order(boxes: Array, sizes: Array) -> Array:
    return np.hstack([boxes[:, :2] + np.minimum(boxes[:, 2:], 0), np.abs(boxes[:, 2:])])


def _from_fractions(read_as: str, layout: str, boxes: Array, sizes: Array) -> Array:
    return _as(read_as, layout, boxes, sizes) * np.tile(sizes, 2)


def _from_network(read_as: str, layout: str, resizing: Resizing, boxes: Array, sizes: Array) -> Array:
    boxes = _as(read_as, layout, boxes, sizes)
    scale, offset = resizing.scale_and_offset(np.maximum(sizes, 1))
    return np.hstack([(boxes[:, :2] - offset) / scale, boxes[:, 2:] / scale])


def _share_inside(boxes: Array, sizes: Array) -> float:
    """Return the share of boxes inside their images. It is never 0, so that fits can still be compared."""
    margin = boxes[:, 2:] * _OVERHANG
    outside = (boxes[:, :2] + margin < 0) | (boxes[:, :2] + boxes[:, 2:] - margin > sizes)
    return 1 - np.count_nonzero(outside.any(axis=1) & sizes.all(axis=1)) / (len(boxes) + 1)


def _fit_without_bias(sample: OverlapSample, boxes: Array, overlaps: Array) -> float:
    """Return the fit once one shift and one factor are undone: a merely biased model gains most by that."""
    hits = np.flatnonzero(overlaps)
    rows, objects = sample.pair_detections[hits], sample.objects.boxes[sample.pair_objects[hits]]
    fits = []
    with np.errstate(all="ignore"):
        sizes = boxes[:, 2:] * np.median(objects[:, 2:] / boxes[rows, 2:], axis=0)
        for anchor in (0, 0.5):  # the corner or the centre stays
            starts = boxes[:, :2] + anchor * (boxes[:, 2:] - sizes)
            starts += np.median(objects[:, :2] - starts[rows], axis=0)
            fits.append(sample.fit(sample.overlaps(np.hstack([starts, sizes]))))
    return max(fits)


def with_real_areas(truth: GroundTruth) -> GroundTruth:
    """Replace the -1 or 0 that some exporters write for every area. A few real masks do have no area."""
    if truth.areas.min(initial=1) > 0 or is_accepted("placeholder-areas"):
        return truth
    has_extent = (truth.boxes[:, 2:] > 0).all(axis=1)
    is_zero = has_extent & (truth.areas == 0)
    unknown = (has_extent & (truth.areas < 0)) | (is_zero if 2 * is_zero.sum() > len(truth) else False)
    if not unknown.any():
        return truth
    note = f"{unknown.sum():,} objects have an `area` of 0 or less, so width times height stands in."
    decide("areas", "box", "evidence", note)
    return truth.replace_unchecked(
        areas=np.where(unknown, truth.boxes[:, 2] * truth.boxes[:, 3], truth.areas)
    )
