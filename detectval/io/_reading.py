"""Ground truth in any format, and detections joined to it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detectval._arrays import BOX_FORMATS, Array, require_choice
from detectval._files import PathLike, reading
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, positions, to_xywh
from detectval.errors import InputError, Notice, warn
from detectval.io import _ultralytics
from detectval.io._coco_json import naming
from detectval.io._coco_results import CocoResults, read_coco_results
from detectval.io._coco_truth import read_coco_truth
from detectval.io._image_files import FileImages, folder_beside, sizes_of
from detectval.io._join_classes import NUMBERINGS, ClassJoin, in_order
from detectval.io._join_images import are_all_known, join_images
from detectval.io._names import Names, as_classes, names_file_in, read_names
from detectval.io._origin import Numbering, Origin, read_as
from detectval.io._recognise import Kind, read_detection_sheet, read_truth_sheet, recognise

if TYPE_CHECKING:
    from detectval.io._sheet import Sheet

_IOU_TYPES = ("bbox", "segm", "keypoints")
_SCORE_COLUMNS = ("second", "last")


def read_ground_truth(
    path: PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    box_format: str | None = None,
    iou_type: str = "bbox",
    skip_unreadable: bool = False,
) -> GroundTruth:
    """Read COCO JSON, a YOLO data set, VOC or CVAT XML, a folder of text rows, or a table.

    `split` picks a part of a YOLO or VOC data set, and `images` is the images' folder. `names` (a file, a
    list or a map) is for numbered classes that have none. `box_format` is for text rows, tables
    whose headers leave it open, and COCO files that break COCO's convention.
    With `skip_unreadable`, an image whose size cannot be read is no error.
    """
    return read_source(path, split, images, names, box_format, iou_type, skip_unreadable)[0]


def read_source(
    path: PathLike,
    split: str | None,
    images: PathLike | None,
    names: Names | None,
    box_format: str | None,
    iou_type: str = "bbox",
    skip_unreadable: bool = False,
    open_format: str | None = None,
) -> tuple[GroundTruth, Sheet | Path]:
    """The truth, and the sheet or the COCO file that it was made from.

    `open_format` is weaker than `box_format`: it holds only where neither the file nor its boxes say.
    """
    _require_choices(box_format=(box_format, BOX_FORMATS))
    kind, source = _recognise(path, iou_type, scored=False)
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{images}: is not a folder of images")
    if split is not None and kind != "yaml" and not source.is_dir():
        raise InputError(f"{path}: has no splits; --split is for a data.yaml or a data set's folder")
    folder = None if images is None else Path(images)
    classes = None if names is None else as_classes(names)
    if kind == "coco":
        truth = read_coco_truth(source, iou_type=iou_type)
        located = truth.images._with(folder=folder or folder_beside(source, truth.images))
        truth = truth._with(images=located, classes=_named(truth.classes, classes))
        return _coco_truth_as(truth, box_format), source
    from detectval.io._sheet import to_truth

    with reading(path):
        sheet = read_truth_sheet(kind, source, split, folder, box_format)
    if open_format and not (sheet.box_format or sheet.usual_format):
        sheet = replace(sheet, usual_format=open_format, layout="given")
    return to_truth(sheet, classes, skip_unreadable=skip_unreadable), sheet


def read_detections(
    path: PathLike,
    truth: GroundTruth,
    *,
    box_format: str | None = None,
    class_ids: str | None = None,
    names: Names | None = None,
    score_column: str | None = None,
    iou_type: str = "bbox",
) -> Detections:
    """Read COCO results, a folder of text rows, XML or a table, with the truth's image and class ids.

    `box_format` is "xywh", "xyxy" or "cxcywh". `class_ids` says whether class numbers are the truth's ids
    ("id") or positions from 0 or 1 ("index", "index+1"). `names` (a file, a list or a map) names them, so
    that they join by name. `score_column` is "second" or "last", for text rows.
    """
    _require_choices(
        box_format=(box_format, BOX_FORMATS),
        class_ids=(class_ids, NUMBERINGS),
        score_column=(score_column, _SCORE_COLUMNS),
    )
    if not isinstance(truth, GroundTruth):
        raise InputError(
            f"truth must be a GroundTruth, as read_ground_truth gives, not {type(truth).__name__}"
        )
    kind, source = _recognise(path, iou_type, scored=True)
    classes = None if names is None else as_classes(names)
    if kind != "coco":
        keypoint_values = truth.images.keypoint_values if isinstance(truth.images, FileImages) else 0
        with reading(path):
            sheet = read_detection_sheet(kind, source, box_format, score_column, keypoint_values)
        return _join_sheet(sheet, truth, class_ids, classes)
    results = read_coco_results(source, iou_type=iou_type)
    found, numbering = _join_results(source, results, truth, class_ids, classes)
    if box_format is None or box_format == "xywh":
        return read_as(found, "xywh", Origin("assumed", numbering))
    with naming(source):
        boxes = to_xywh(found.boxes, box_format)
    return read_as(found._with(boxes=boxes), box_format, Origin("given", numbering))


def _coco_truth_as(truth: GroundTruth, box_format: str | None) -> GroundTruth:
    if box_format is not None and box_format != "xywh":
        boxes = to_xywh(truth.boxes, box_format)
        followed_from_box = truth.areas == truth.boxes[:, 2] * truth.boxes[:, 3]
        truth = truth._with(
            boxes=boxes, areas=np.where(followed_from_box, boxes[:, 2] * boxes[:, 3], truth.areas)
        )
    return read_as(truth, box_format or "xywh", Origin("assumed"))


def _require_choices(**options: tuple[str | None, tuple[str, ...]]) -> None:
    for name, (value, choices) in options.items():
        if value is not None:
            require_choice(value, name, choices)


def _recognise(path: PathLike, iou_type: str, *, scored: bool) -> tuple[Kind, Path]:
    require_choice(iou_type, "iou_type", _IOU_TYPES)
    with reading(path):
        kind, source = recognise(Path(path), scored=scored)
    if kind != "coco" and iou_type != "bbox":
        raise InputError(f"{path}: only boxes are read from this format; {iou_type} needs COCO JSON")
    return kind, source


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

    notices: list[Notice] = []
    image_ids, labels = found.image_ids, found.class_ids
    from_ultralytics = listed is None and _ultralytics.has_stems_for_ids(results.first_record)
    if listed is not None or from_ultralytics or not are_all_known(image_ids, truth.images):
        ids, firsts, image_rows = np.unique(image_ids, return_index=True, return_inverse=True)
        own = _listed_images(ids, listed, from_ultralytics)
        _, ids, notices = join_images(path, own, truth.images, lambda row: place(firsts[row]))
        image_ids = ids[image_rows]
    _require_real_sizes(path, truth.images, image_ids)
    # Against COCO truth a list of results means what it means to pycocotools.
    if from_ultralytics and class_ids is None and (names or isinstance(truth.images, FileImages)):
        indices, inferred = _ultralytics.class_positions(path, labels, names or truth.classes)
        if indices is not None:
            labels, class_ids, notices = indices, "index", notices + inferred
    classes = ClassJoin(path, truth, place)
    labels = classes.ids_of(labels, results.classes, names, class_ids, "id")
    notices += [warn(*notice) for notice in classes.notices]
    joined = found._with(image_ids=image_ids, class_ids=labels, warnings=(*found.warnings, *notices))
    return joined, Numbering(found.class_ids, labels, results.classes, names, "id")


def _listed_images(ids: Array, listed: Images | None, ids_are_stems: bool) -> Images:
    if listed is None or not listed.file_names:
        return Images(ids, file_names=list(map(str, ids.tolist())) if ids_are_stems else None)
    rows = positions(ids, listed.ids)
    return Images(ids) if (rows == ABSENT).any() else listed._take(rows)


def _join_sheet(sheet: Sheet, truth: GroundTruth, class_ids: str | None, names: Classes | None) -> Detections:
    used, firsts = np.unique(sheet.image_rows, return_index=True)
    own = sheet.images._take(used)
    rows, ids, notices = join_images(sheet.path, own, truth.images, lambda row: sheet.place(firsts[row]))
    sizes = sheet.images.sizes.copy()
    sizes[used] = _sizes(own, rows, truth.images, read=sheet.normalised and not _is_nominal(truth.images))
    if not sheet.normalised:
        _require_real_sizes(sheet.path, truth.images, ids)
    elif not _is_nominal(truth.images) and (unsized := ~sizes[used].all(axis=1) & (rows != ABSENT)).any():
        raise InputError(
            f"{sheet.place(firsts[unsized.argmax()])}: the box is in fractions of the image's size, which "
            "the ground truth does not give; name the images' folder with --images"
        )
    boxes, box_format, inferred = sheet.pixel_boxes(sizes)
    classes = ClassJoin(sheet.path, truth, sheet.place)
    labels = classes.ids_of(sheet.labels, sheet.classes, names, class_ids, sheet.numbering)
    notices += inferred + [warn(*notice) for notice in classes.notices]
    if sheet.classes is None and names is None and class_ids is None:
        notices += _unused_names(sheet, truth.classes)
    found = Detections._trusted(
        boxes=boxes,
        scores=sheet.scores,
        class_ids=labels,
        image_ids=ids[np.searchsorted(used, sheet.image_rows)],
        warnings=(*sheet.warnings, *notices),
    )
    numbering = Numbering(sheet.labels, labels, sheet.classes, names, sheet.numbering)
    return read_as(found, box_format, Origin(sheet.layout, numbering))


def _is_nominal(images: Images) -> bool:
    return isinstance(images, FileImages) and images.nominal


def _sizes(own: Images, rows: Array, truth: Images, *, read: bool) -> Array:
    """The size of each of `own`: the truth's, where it has one. With `read`, image files may supply it."""
    sizes, known = own.sizes.copy(), rows != ABSENT
    stated = (sizes_of(truth, rows[known]) if read else truth.sizes)[rows[known]]
    sizes[known] = stated if _is_nominal(truth) else np.where(stated > 0, stated, sizes[known])
    return sizes


def _require_real_sizes(path: PathLike, images: Images, image_ids: Array) -> None:
    """Boxes in pixels cannot be compared with labels that were scaled to a stand-in size."""
    if _is_nominal(images) and (positions(image_ids, images.ids[~images.sizes.all(axis=1)]) != ABSENT).any():
        raise InputError(
            f"{path}: its boxes are in pixels, but the labels are fractions of images whose sizes are "
            "unknown; name the images' folder with --images"
        )


def _unused_names(sheet: Sheet, truth: Classes) -> list[Notice]:
    """A list of names beside a folder of numbered rows may be the detector's, or may not."""
    if sheet.labels.dtype.kind == "U" or not truth.named or not os.path.isdir(sheet.path):
        return []
    try:
        file = names_file_in(Path(os.path.abspath(sheet.path)).parent)
        if file is None or not len(sheet.labels) or read_names(file).names == in_order(truth).names:
            return []
    except InputError:
        return []  # nobody asked for this file
    message = (
        f"{sheet.path}: its class numbers were taken in the ground truth's order, but {file} lists the "
        f"classes in another. If that is the detector's list, pass --names {file}."
    )
    return [warn("names-file-unused", message)]
