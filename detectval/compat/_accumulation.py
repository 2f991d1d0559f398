"""The arrays of `eval`, from the match table or from `evalImgs` that a user has gathered or changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any, cast

import numpy as np

from detectval._arrays import Array
from detectval.compat._records import Unusual, numbers
from detectval.compat._translate import caps_of
from detectval.data import Classes
from detectval.detection.internal import (
    ENTRY,
    LANES_PER_PAGE,
    AreaRange,
    MatchTable,
    Rules,
    precision_and_scores,
    recall_by_cap,
)

_UNDEFINED = -1
_ONE_AREA = (AreaRange("all", -np.inf, np.inf),)


def accumulate(table: MatchTable, params: Any) -> dict[str, Any]:
    points = numbers(params.recThrs, "recThrs")
    if not len(points) or (np.diff(points) < 0).any():
        raise Unusual
    table = replace(table, rules=replace(table.rules, recall_points=tuple(points.tolist())))
    counts = [len(params.iouThrs), len(points), len(params.catIds), len(params.areaRng), len(params.maxDets)]
    precision, scores = precision_and_scores(table).reshape(2, *counts)
    recall = np.nan_to_num(recall_by_cap(table), nan=_UNDEFINED).transpose(2, 0, 1, 3)
    recall = np.ascontiguousarray(recall).reshape(counts[:1] + counts[2:])
    return {"counts": counts, "precision": precision, "recall": recall, "scores": scores}


def table_of(eval_images: Sequence[Any], params: Any) -> MatchTable:
    """Each pair of class and area range is a class here, since users may give each its own detections."""
    images, thresholds, caps = len(params.imgIds), len(params.iouThrs), caps_of(params)
    groups = len(params.catIds) * len(params.areaRng)
    if not 0 < thresholds <= LANES_PER_PAGE or not 0 < len(eval_images) == groups * images:
        raise Unusual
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
            raise Unusual
        entries[name] = (flags * bits[:, None]).sum(axis=0)
    entries = entries[entries["rank"] < cap]
    return entries[np.argsort(-entries["score"], kind="stable")]
