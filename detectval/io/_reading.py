"""Ground truth in any format, and detections joined to it."""

from __future__ import annotations

import os
from pathlib import Path

from detectval._arrays import BOX_FORMATS, require_choice
from detectval._files import PathLike, reading
from detectval.data import Detections, GroundTruth
from detectval.data.joining import (
    NUMBERINGS,
)
from detectval.errors import InputError, collecting
from detectval.io._disk.names import (
    Names,
    as_classes,
)
from detectval.io._disk.source import Source
from detectval.io._format import Format, Request
from detectval.io._formats import recognise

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
    request = truth_request(split, images, names, box_format, iou_type, skip_unreadable)
    return read_truth(path, request)


def truth_request(
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    box_format: str | None = None,
    iou_type: str = "bbox",
    skip_unreadable: bool = False,
    open_format: str | None = None,
) -> Request:
    _require_choices(box_format=(box_format, BOX_FORMATS))
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{images}: is not a folder of images")
    classes = None if names is None else as_classes(names)
    folder = None if images is None else Path(images)
    return Request(iou_type, box_format, classes, split, folder, skip_unreadable, open_format)


def read_truth(path: PathLike, request: Request) -> GroundTruth:
    with collecting() as notices, reading(path):
        member, source = _recognise(path, request, scored=False)
        if request.split is not None and not member.has_splits and not os.path.isdir(path):
            raise InputError(f"{path}: has no splits; --split is for a data.yaml or a data set's folder")
        truth = member.read_truth(source, request)
    return truth._with(warnings=tuple(notices))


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
    classes = None if names is None else as_classes(names)
    request = Request(
        iou_type, box_format, classes, class_ids=class_ids, score_column=score_column, truth=truth
    )
    with collecting() as notices, reading(path):
        member, source = _recognise(path, request, scored=True)
        found = member.read_detections(source, request, truth)
    return found._with(warnings=tuple(notices))


def _require_choices(**options: tuple[str | None, tuple[str, ...]]) -> None:
    for name, (value, choices) in options.items():
        if value is not None:
            require_choice(value, name, choices)


def _recognise(path: PathLike, request: Request, *, scored: bool) -> tuple[Format, Source]:
    require_choice(request.iou_type, "iou_type", _IOU_TYPES)
    member, source = recognise(Path(path), scored=scored)
    if not (member.holds_detections if scored else member.holds_truth):
        holds = "ground truth, which comes first" if scored else "detections, which come second"
        raise InputError(f"{path}: is {member.title}, a format of {holds}")
    if request.iou_type not in member.iou_types:
        raise InputError(f"{path}: only boxes are read from this format; {request.iou_type} needs COCO JSON")
    return member, source
