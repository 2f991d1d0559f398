"""What pycocotools' loadRes adds to the dicts of results. The first of them decides how, for all."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from detectval._shapes import Masks
from detectval.compat._records import Unusual, faults_as_unusual

Results: TypeAlias = list[dict[str, Any]]


def has_box(result: dict[str, Any]) -> bool:
    box = result.get("bbox", [])
    if not isinstance(box, list | tuple):
        raise Unusual
    return box != []


def complete_boxes(results: Results) -> None:
    """Their outlines, which take longest and are seldom used, are left to `add_outlines`."""
    for number, result in enumerate(results, 1):
        box = result["bbox"]
        result["area"], result["id"], result["iscrowd"] = box[2] * box[3], number, 0


def add_outlines(results: Results) -> None:
    for result in results:
        if "segmentation" not in result:
            left, top, width, height = result["bbox"][:4]
            right, bottom = left + width, top + height
            result["segmentation"] = [[left, top, left, bottom, right, bottom, right, top]]


def complete_shapes(results: Results) -> None:
    """Of results that have no boxes."""
    if "segmentation" in results[0]:
        _complete_masks(results)
    elif "keypoints" in results[0]:
        _complete_poses(results)
    else:
        raise Unusual


def _complete_masks(results: Results) -> None:
    given = list(map(itemgetter("segmentation"), results))
    if not all(type(mask) is dict and type(mask.get("counts")) in (str, bytes) for mask in given):
        raise Unusual
    with faults_as_unusual():
        masks = Masks.of(given).drawn()
    rows = zip(results, masks.areas().astype(np.uint32), masks.bounds(), strict=True)
    for number, (result, area, box) in enumerate(rows, 1):
        result["area"] = area
        result.setdefault("bbox", box)
        result["id"], result["iscrowd"] = number, 0


def _complete_poses(results: Results) -> None:
    try:
        poses = np.array(list(map(itemgetter("keypoints"), results))).reshape(len(results), -1, 3)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises the last
        raise Unusual from error
    if poses.dtype.kind not in "if" or not poses.size:
        raise Unusual
    left, top = poses[:, :, 0].min(axis=1), poses[:, :, 1].min(axis=1)
    width, height = poses[:, :, 0].max(axis=1) - left, poses[:, :, 1].max(axis=1) - top
    rows = zip(results, width * height, left, top, width, height, strict=True)
    for number, (result, area, *box) in enumerate(rows, 1):
        result["area"], result["id"], result["bbox"] = area, number, box
