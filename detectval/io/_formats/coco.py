"""COCO JSON: ground truth, and results."""

from __future__ import annotations

import json
import re
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, Id, is_text, positions, to_xywh
from detectval.data.joining import (
    ClassJoin,
    FileImages,
    Numbering,
    Origin,
    are_all_known,
    join_images,
    require_real_sizes,
    suffix_of,
    with_origin,
)
from detectval.io import _ultralytics
from detectval.io._coco_json import naming, read_bytes
from detectval.io._coco_results import CocoResults, read_coco_results
from detectval.io._coco_truth import read_coco_truth
from detectval.io._disk.image_files import folder_beside
from detectval.io._disk.source import Source
from detectval.io._format import Format, Request, Written
from detectval.io._losses import difficult_lost, sizes_unknown
from detectval.io._write_coco import write_json

_EXTRAS = {
    "segm": re.compile(rb'"segmentation"\s*:\s*(\{|\[\s*[^\]\s])'),
    "keypoints": re.compile(rb'"keypoints"\s*:\s*\[\s*[-0-9]'),
    "attributes": re.compile(rb'"attributes"\s*:\s*\{\s*"'),
}
_FIRST_KEY = re.compile(r'\{\s*"(info|licenses|images|annotations|categories)"')


class Coco(Format):
    title = "COCO JSON"
    holds_detections = True
    iou_types = ("bbox", "segm", "keypoints")

    def recognises(self, source: Source) -> bool:
        return bool(_FIRST_KEY.match(source.head)) or {"image_id", "category_id", "bbox"} <= source.json_keys

    def may_be(self, source: Source) -> bool:
        is_pipe = not source.is_folder and not source.path.is_file() and source.suffix in ("", ".txt")
        is_json = source.suffix in (".json", ".jsonl", ".ndjson") or source.head.startswith(("[", "{"))
        return is_pipe or is_json or (not source.suffix and suffix_of(source.path) == ".gz")

    def read_truth(self, source: Source, request: Request) -> GroundTruth:
        truth = read_coco_truth(source.path, iou_type=request.iou_type)
        located = truth.images._with(folder=request.images or folder_beside(source.path, truth.images))
        truth = truth._with(images=located, classes=_named(truth.classes, request.names))
        return _truth_as(truth, request.box_format)

    def read_detections(self, source: Source, request: Request, truth: GroundTruth) -> Detections:
        results = read_coco_results(source.path, iou_type=request.iou_type)
        found, numbering = _join_results(source.path, results, truth, request.class_ids, request.names)
        if request.box_format is None or request.box_format == "xywh":
            return with_origin(found, Origin("xywh", "assumed", numbering))
        with naming(source.path):
            boxes = to_xywh(found.boxes, request.box_format)
        return with_origin(found._with(boxes=boxes), Origin(request.box_format, "given", numbering))

    def extras(self, source: Source, truth: GroundTruth) -> tuple[tuple[str, ...], tuple[str, ...]]:
        content = read_bytes(source.path)
        held = [name for name, pattern in _EXTRAS.items() if pattern.search(content)]
        shapes = tuple(name for name in held if name in self.iou_types)
        return shapes, tuple(name for name in held if name not in shapes)

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        return _write(target, truth)


FORMAT = Coco()


def _truth_as(truth: GroundTruth, box_format: str | None) -> GroundTruth:
    if box_format is not None and box_format != "xywh":
        boxes = to_xywh(truth.boxes, box_format)
        followed_from_box = truth.areas == truth.boxes[:, 2] * truth.boxes[:, 3]
        truth = truth._with(
            boxes=boxes, areas=np.where(followed_from_box, boxes[:, 2] * boxes[:, 3], truth.areas)
        )
    return with_origin(truth, Origin(box_format or "xywh", "assumed"))


def _named(classes: Classes, names: Classes | None) -> Classes:
    if classes.named or names is None or ((rows := positions(classes.ids, names.ids)) == ABSENT).any():
        return classes
    return classes._with(names=names._take(rows).names, named=True)


def _join_results(
    path: Path, results: CocoResults, truth: GroundTruth, class_ids: str | None, names: Classes | None
) -> tuple[Detections, Numbering]:
    found, listed = results.detections, results.images
    record = "record {}" if listed is None and results.classes is None else "annotations[{}]"

    def place(row: int) -> str:
        return f"{path}: {record.format(row)}"

    image_ids, labels = found.image_ids, found.class_ids
    from_ultralytics = listed is None and _ultralytics.has_stems_for_ids(results.first_record)
    if listed is not None or from_ultralytics or not are_all_known(image_ids, truth.images):
        ids, firsts, image_rows = np.unique(image_ids, return_index=True, return_inverse=True)
        own = _listed_images(ids, listed, from_ultralytics)
        _, ids = join_images(path, own, truth.images, lambda row: place(firsts[row]))
        image_ids = ids[image_rows]
    require_real_sizes(path, truth.images, image_ids)
    # Against COCO truth a list of results means what it means to pycocotools.
    if from_ultralytics and class_ids is None and (names or isinstance(truth.images, FileImages)):
        indices = _ultralytics.class_positions(path, labels, names or truth.classes)[0]
        if indices is not None:
            labels, class_ids = indices, "index"
    classes = ClassJoin(path, truth, place)
    labels = classes.ids_of(labels, results.classes, names, class_ids, "id")
    joined = found._with(image_ids=image_ids, class_ids=labels)
    return joined, Numbering(found.class_ids, labels, results.classes, names, "id")


def _listed_images(ids: Array, listed: Images | None, ids_are_stems: bool) -> Images:
    if listed is None or not listed.file_names:
        return Images(ids, file_names=list(map(str, ids.tolist())) if ids_are_stems else None)
    rows = positions(ids, listed.ids)
    return Images(ids) if (rows == ABSENT).any() else listed._take(rows)


def _write(target: Path, truth: GroundTruth) -> Written:
    images, classes = truth.images, truth.classes
    image_ids = _coco_ids(images.ids, are_names=isinstance(images, FileImages))
    class_ids = _coco_ids(classes.ids, are_names=tuple(classes.ids.tolist()) == classes.names)
    sizes = [list(map(_whole, size)) for size in images.sizes.tolist()]
    records = [
        {name: values[row] for name, values in images.fields.items()}
        | {"id": image_ids[row], "file_name": name, "width": sizes[row][0], "height": sizes[row][1]}
        for row, name in enumerate(images.file_names or map(str, images.ids.tolist()))
    ]
    image_rows, class_rows = positions(truth.image_ids, images.ids), positions(truth.class_ids, classes.ids)
    annotations = [
        {
            "id": row + 1,  # pycocotools takes the id 0 for "no match"
            "image_id": image_ids[image_rows[row]],
            "category_id": class_ids[class_rows[row]],
            "bbox": box,
            "area": float(truth.areas[row]),
            "iscrowd": int(truth.crowd[row]),
        }
        for row, box in enumerate(truth.boxes.tolist())
    ]
    categories = [{"id": id_, "name": name} for id_, name in zip(class_ids, classes.names, strict=True)]
    content = {"info": {}, "images": plain(records), "annotations": annotations, "categories": categories}
    path = target / "instances.json" if target.is_dir() else target
    write_json(path, json.dumps(content))
    difficult_lost(target, truth, "COCO")
    sizes_unknown(target, truth)
    return Written(path, len(truth))


def _coco_ids(ids: Array, *, are_names: bool) -> list[Id]:
    """Most tools want numbers, so ids that only repeat a name are replaced."""
    return list(range(1, len(ids) + 1)) if are_names and is_text(ids) else ids.tolist()


def _whole(number: float) -> int | float:
    return int(number) if number.is_integer() else number
