"""COCO results, with the truth's ids for their images and classes."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import (
    ABSENT,
    FileImages,
    Numbering,
    Origin,
    is_text,
    normalise_name,
    positions,
    to_xywh,
)
from detectval.errors import InputError
from detectval.formats._coco.annotations import Annotations
from detectval.formats._coco.catalogues import to_classes, to_images
from detectval.formats._coco.from_text import Document
from detectval.formats._coco.results import to_detections
from detectval.formats._coco.shapes import with_visibility
from detectval.formats._format import Request
from detectval.formats._json import naming
from detectval.reading import _ultralytics as ultralytics
from detectval.reading._classes import ClassJoin
from detectval.reading._images import are_all_known, join_images, require_real_sizes


def joined_detections(path: PathLike, document: Document, truth: GroundTruth, request: Request) -> Detections:
    records = with_visibility(document.annotations.located(path), _keypoint_count(truth))
    first, header = document.first_record, document.header or {}
    with naming(path):
        found = to_detections(records, request.iou_type)
        images = to_images(header["images"]) if header.get("images") else None
        classes = to_classes(header["categories"]) if header.get("categories") else None
        classes = classes or _named_in_records(records, truth.classes)
        if request.box_format not in (None, "xywh"):
            found = found.replace_unchecked(boxes=to_xywh(found.boxes, request.box_format))

    def place(row: int) -> str:
        return f"{path}: {records.name(row)}"

    image_ids, labels, numbering = found.image_ids, found.class_ids, request.class_ids
    from_ultralytics = images is None and ultralytics.has_stems_for_ids(first)
    if images is not None or from_ultralytics or not are_all_known(image_ids, truth.images):
        ids, firsts, image_rows = _distinct(image_ids)
        own = _listed_images(ids, images, from_ultralytics)
        image_ids = join_images(path, own, truth.images, lambda row: place(firsts[row]))[1][image_rows]
    require_real_sizes(path, truth.images, image_ids)
    # Against COCO truth a list of results means what it means to pycocotools.
    if from_ultralytics and numbering is None and (request.names or isinstance(truth.images, FileImages)):
        indices = ultralytics.class_positions(path, labels, request.names or truth.classes)
        labels, numbering = (labels, None) if indices is None else (indices, "index")
    labels = ClassJoin(path, truth, place).ids_of(labels, classes, request.names, numbering, "id")

    has_poses = "keypoints" in first and (from_ultralytics or "bbox" not in records)
    origin = Origin(
        request.box_format or "xywh",
        "assumed" if request.box_format in (None, "xywh") else "given",
        Numbering(found.class_ids, labels, classes, request.names, "id"),
        shapes=("obb",) if first.keys() & {"poly", "rbox"} else ("keypoints",) if has_poses else (),
    )
    return found.replace_unchecked(image_ids=image_ids, class_ids=labels).replace_unchecked(origin=origin)


def _keypoint_count(truth: GroundTruth) -> int:
    if truth.keypoints is not None:
        return truth.keypoints.shape[1]
    return truth.origin.keypoint_count


def _distinct(ids: Array) -> tuple[Array, Array, Array]:
    """`np.unique` with first rows and inverse. An image's records come together, so only runs are sorted."""
    starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]])[: len(ids)])
    distinct, first_runs, run_rows = np.unique(ids[starts], return_index=True, return_inverse=True)
    return distinct, starts[first_runs], np.repeat(run_rows, np.diff(starts, append=len(ids)))


def _listed_images(ids: Array, listed: Images | None, ids_are_stems: bool) -> Images:
    if listed is None or not listed.file_names:
        return Images(ids, file_names=list(map(str, ids.tolist())) if ids_are_stems else None)
    rows = positions(ids, listed.ids)
    return Images(ids) if (rows == ABSENT).any() else listed.take(rows)


def _named_in_records(records: Annotations, known: Classes) -> Classes | None:
    """The classes that `category_name` spells out, unless none of those names is among the `known`."""
    if "category_name" not in records or "category_id" not in records or not known.named:
        return None
    all_ids, names = (records.columns[key].values for key in ("category_id", "category_name"))
    named = np.flatnonzero(records.has("category_name"))
    ids = all_ids[named]
    distinct, firsts, rows = np.unique(ids, return_index=True, return_inverse=True)
    if (positions(all_ids, distinct) == ABSENT).any():
        return None
    own_names = list(map(str, names[firsts].tolist()))
    only_repeat_ids = not is_text(ids) and own_names == list(map(str, distinct.tolist()))
    if only_repeat_ids or set(map(normalise_name, own_names)).isdisjoint(map(normalise_name, known.names)):
        return None
    if (clash := names != names[firsts][rows]).any():
        row = int(clash.argmax())
        raise InputError(
            f"{records.name(named[row])}: the class {ids[row]} is called {str(names[row])!r} here, but "
            f"{own_names[rows[row]]!r} in {records.name(named[firsts[rows[row]]])}"
        )
    return Classes(distinct, names=own_names).replace_unchecked(declared=False)
