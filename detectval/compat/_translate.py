"""Translating COCO objects and their Params for the matcher, and its table into the arrays of `eval`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from detectval._arrays import Array
from detectval.compat._dataset import untouched_source
from detectval.compat._records import (
    COMPARED_KEYS,
    Columns,
    Unsupported,
    detection_columns,
    detection_keys,
    errors_as_unsupported,
    inherits,
    numbers,
    object_columns,
    object_keys,
)
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._ids import ABSENT, is_text, positions
from detectval.detection._matching.table import ENTRY, LANES_PER_PAGE, MatchTable
from detectval.detection._metrics import precision_and_scores, recall_by_cap
from detectval.detection._protocols.rules import NO_CAP, AreaRange, Rules
from detectval.detection._scope import Scope
from detectval.formats.coco.records import annotations_of

_UNDEFINED = -1
_ONE_AREA = (AreaRange("all", -np.inf, np.inf),)


class Problem(NamedTuple):
    """What the matcher needs for one COCOeval.

    Images and classes are numbered by their places in `params.imgIds` and `params.catIds`.
    """

    scope: Scope
    rules: Rules
    object_ids: Array
    detection_ids: Array


def problem_of(coco_truth: Any, coco_results: Any, params: Any) -> Problem:
    rules = _rules(params)
    objects = _columns(coco_truth, params, is_truth=True)
    found = _columns(coco_results, params, is_truth=False)
    object_ids, detection_ids = objects.pop("ids"), found.pop("ids")
    has_masks = "segmentation" in object_keys(params.iouType)
    sizes = _image_sizes(coco_truth, coco_results, params.imgIds) if has_masks else None
    images, classes = (
        Images(np.arange(len(params.imgIds)), sizes=sizes),
        _numbered_classes(len(params.catIds)),
    )
    difficult = np.zeros(len(object_ids), bool)
    scope = Scope(
        GroundTruth.make_unchecked(**objects, difficult=difficult, images=images, classes=classes),
        Detections.make_unchecked(**found),
        images,
        classes,
        *_locate(objects, params),
        *_locate(found, params),
    )
    return Problem(scope, rules, object_ids, detection_ids)


@lru_cache(maxsize=4)
def _numbered_classes(count: int) -> Classes:
    return Classes(range(count))


def _rules(params: Any) -> Rules:
    has_keypoints = params.iouType == "keypoints"
    if (
        params.iouType not in COMPARED_KEYS
        or params.useCats not in (0, 1)
        or (has_keypoints and not params.useCats)  # pycocotools then compares nothing
        or 0 in map(len, (params.imgIds, params.catIds, params.areaRng, params.iouThrs))
        or any(len(set(ids)) < len(ids) for ids in (params.imgIds, params.catIds))
    ):
        raise Unsupported
    sigmas = numbers(params.kpt_oks_sigmas, "kpt_oks_sigmas") if has_keypoints else np.empty(0)
    return Rules(
        iou_type=params.iouType,
        iou_thresholds=tuple(numbers(params.iouThrs, "iouThrs").tolist()),
        area_ranges=tuple(AreaRange("", low, high) for low, high in params.areaRng),
        max_detections=caps_of(params),
        class_agnostic=not params.useCats,
        keypoint_sigmas=tuple(sigmas.tolist()),
    )


def caps_of(params: Any) -> tuple[int, ...]:
    caps = list(params.maxDets)
    are_counts = all(isinstance(cap, int | np.integer) and cap > 0 for cap in caps)
    if not caps or not are_counts or caps != sorted(caps):
        raise Unsupported
    return tuple(min(int(cap), NO_CAP) for cap in caps)


def _columns(coco: Any, params: Any, *, is_truth: bool) -> Columns:
    """Return the annotations as columns.

    Dicts are read anew each time, as there is no telling whether they have been changed.
    """
    is_plain = inherits(coco, "getAnnIds", "loadAnns", "annToRLE")
    source = untouched_source(coco)
    if is_plain and source is not None and source.holds_truth == is_truth:
        return source.columns(params.iouType, params.imgIds)
    # pycocotools searches the list of classes for every annotation, which a set makes quick.
    classes = {"catIds": set(params.catIds) if is_plain else params.catIds} if params.useCats else {}
    records = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, **classes))
    keys = (object_keys if is_truth else detection_keys)(params.iouType)
    if "segmentation" in keys and not inherits(coco, "annToRLE"):
        records = [record | {"segmentation": coco.annToRLE(record)} for record in records]
    with errors_as_unsupported():
        annotations = annotations_of(records, keys, "{}")
        return (object_columns if is_truth else detection_columns)(annotations, params.iouType)


def _locate(columns: Columns, params: Any) -> tuple[Array, Array]:
    images = _places(columns["image_ids"], params.imgIds)
    classes = _places(columns["class_ids"], params.catIds)
    images[classes == ABSENT] = ABSENT
    return images, classes


def _places(ids: Array, wanted: Sequence[Any]) -> Array:
    """Return each id's position in `wanted`. Ids agree as the keys of a dict do, so "7" is not 7."""
    known = np.asarray(wanted)
    if ids.dtype == known.dtype == np.int64:
        return positions(ids, known)
    if is_text(ids) and not all(isinstance(key, str) for key in wanted):
        raise Unsupported  # any numbers among the text have become text too
    places = {key: place for place, key in enumerate(known.tolist() if known.dtype.kind == "i" else wanted)}
    return np.fromiter(map(places.get, ids.tolist(), repeat(ABSENT)), np.int32, len(ids))


def _image_sizes(coco_truth: Any, coco_results: Any, image_ids: Sequence[Any]) -> list[list[float]]:
    images = [coco_truth.imgs.get(id_, {}) for id_ in image_ids]
    if not all("width" in image and "height" in image for image in images):
        images = [
            coco_results.imgs.get(id_, {}) | image for id_, image in zip(image_ids, images, strict=True)
        ]
    return [[max(image.get(side) or 0, 0) for side in ("width", "height")] for image in images]


def accumulate(table: MatchTable, params: Any) -> dict[str, Any]:
    points = numbers(params.recThrs, "recThrs")
    if not len(points) or (np.diff(points) < 0).any():
        raise Unsupported
    table = replace(table, rules=replace(table.rules, recall_points=tuple(points.tolist())))
    counts = [len(params.iouThrs), len(points), len(params.catIds), len(params.areaRng), len(params.maxDets)]
    precision, scores = precision_and_scores(table).reshape(2, *counts)
    recall = np.nan_to_num(recall_by_cap(table), nan=_UNDEFINED).transpose(2, 0, 1, 3)
    recall = np.ascontiguousarray(recall).reshape(counts[:1] + counts[2:])
    return {"counts": counts, "precision": precision, "recall": recall, "scores": scores}


def table_of(eval_images: Sequence[Any], params: Any) -> MatchTable:
    """Return a match table made of `evalImgs` that a user has gathered or changed.

    Each pair of class and area range is a class here, since users may give each its own detections.
    """
    images, thresholds, caps = len(params.imgIds), len(params.iouThrs), caps_of(params)
    groups = len(params.catIds) * len(params.areaRng)
    if not 0 < thresholds <= LANES_PER_PAGE or not 0 < len(eval_images) == groups * images:
        raise Unsupported
    parts, counts = [], np.zeros((groups, 1), np.int64)
    for group in range(groups):
        records = [each for each in eval_images[group * images : (group + 1) * images] if each is not None]
        parts.append(_entries(records, thresholds, caps[-1]) if records else np.empty(0, ENTRY))
        counts[group] = np.count_nonzero(np.concatenate([[], *map(itemgetter("gtIgnore"), records)]) == 0)
    unknown = cast(Any, None)  # curves need only the entries and the counts
    return MatchTable(
        rules=Rules(iou_thresholds=tuple(params.iouThrs), area_ranges=_ONE_AREA, max_detections=caps),
        scope=unknown,
        classes=Classes(range(groups)),
        starts=np.cumsum([0, *map(len, parts)]),
        pages=(np.concatenate(parts),),
        object_rows=unknown,
        object_classes=unknown,
        object_counted=unknown,
        object_counts=counts,
    )


def _entries(records: list[dict[str, Any]], thresholds: int, cap: int) -> Array:
    scores = list(map(itemgetter("dtScores"), records))
    lengths = np.fromiter(map(len, scores), np.int64, len(scores))
    entries = np.zeros(lengths.sum(), ENTRY)
    entries["score"] = numbers(list(chain.from_iterable(scores)), "dtScores")
    entries["rank"] = np.arange(len(entries)) - np.repeat(lengths.cumsum() - lengths, lengths)
    bits = np.uint64(1) << np.arange(thresholds, dtype=np.uint64)
    for name, key in (("matched", "dtMatches"), ("ignored", "dtIgnore")):
        flags = np.concatenate(list(map(itemgetter(key), records)), axis=1) != 0
        if flags.shape != (thresholds, len(entries)):
            raise Unsupported
        entries[name] = (flags * bits[:, None]).sum(axis=0)
    entries = entries[entries["rank"] < cap]
    return entries[np.argsort(-entries["score"], kind="stable")]
