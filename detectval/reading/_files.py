"""Ground truth in any format, and detections joined to it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from detectval._arrays import BOX_FORMATS, require_choice, require_kind, require_path
from detectval._files import PathLike, decoding_as, reading
from detectval._jit import collector_paused
from detectval._shapes import IOU_TYPES
from detectval.data import Detections, GroundTruth
from detectval.data.internal import is_text
from detectval.errors import InputError, Log, collecting
from detectval.formats import is_path, recognise, what_is_read
from detectval.formats._coco.from_text import Document
from detectval.formats._disk.names import Names, as_classes
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request, UnknownContent
from detectval.formats._sheets.sheet import Sheet
from detectval.reading._classes import NUMBERINGS
from detectval.reading._coco_results import joined_detections
from detectval.reading._detections import to_detections
from detectval.reading._truth import to_truth

_CHOICES: dict[str, Collection[str]] = {
    "iou_type": IOU_TYPES,
    "box_format": BOX_FORMATS,
    "class_ids": NUMBERINGS,
    "score_column": ("second", "last"),
}


def read_ground_truth(
    path: PathLike | Any,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    box_format: str | None = None,
    iou_type: str = "bbox",
    skip_unreadable: bool = False,
    encoding: str | None = None,
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
) -> GroundTruth:
    """Read ground truth from a file or folder in any known format, or from a data frame with a row a box.

    `split` picks a part of a data set, and `images` is the images' folder. `names` (a file, a list or a
    map) is for numbered classes that have none. `box_format` is for text rows, tables whose headers leave
    it open, and COCO files that break COCO's convention. `iou_type` says which shape to read beside the
    boxes. With `skip_unreadable`, an image whose size cannot be read is no error. `encoding` is that of
    the text, if not UTF-8. `hierarchy` and `image_labels` are Open Images' files of those names.
    """
    return read_truth(
        path,
        split=split,
        images=images,
        names=names,
        box_format=box_format,
        iou_type=iou_type,
        skip_unreadable=skip_unreadable,
        encoding=encoding,
        hierarchy=hierarchy,
        image_labels=image_labels,
    )


def read_truth(
    path: PathLike | Any,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    encoding: str | None = None,
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
    **options: Any,
) -> GroundTruth:
    """`options` are any other fields of a Request, such as `open_format`, which is not public."""
    require_kind(split, "split", str | None, "a name")
    if images is not None:
        require_path(images, "images")
        if not os.path.isdir(images):
            raise InputError(f"{images}: is not a folder of images")
    with _reading(path, encoding, scored=False) as log:
        member, source, split = recognise(path, scored=False, split=split)
        request = Request(
            names=None if names is None else as_classes(names),
            split=split,
            images=None if images is None else Path(images),
            has_image_labels=hierarchy is not None or image_labels is not None,
            **options,
        )
        _check(request, member, source)
        parsed = member.read(source, request)
        truth = to_truth(parsed, request) if isinstance(parsed, Sheet) else cast(GroundTruth, parsed)
        truth = with_open_images_files(truth, hierarchy=hierarchy, image_labels=image_labels)
        if request.names is not None and is_text(request.names.ids):
            from detectval.formats.open_images import with_descriptions

            truth = with_descriptions(truth, request.names)
    return truth.replace_unchecked(warnings=log.warnings, reading=log.reading)


def read_detections(
    path: PathLike | Any,
    truth: GroundTruth,
    *,
    box_format: str | None = None,
    class_ids: str | None = None,
    names: Names | None = None,
    score_column: str | None = None,
    iou_type: str = "bbox",
    encoding: str | None = None,
) -> Detections:
    """Read detections in any known format, or from a data frame, with the truth's image and class ids.

    `box_format` is "xywh", "xyxy" or "cxcywh". `class_ids` says whether class numbers are the truth's ids
    ("id") or positions from 0 or 1 ("index", "index+1"). `names` (a file, a list or a map) names them, so
    that they join by name. `score_column` is "second" or "last", for text rows.
    """
    require_kind(truth, "truth", GroundTruth, "a GroundTruth, as read_ground_truth gives")
    with _reading(path, encoding, scored=True) as log:
        member, source, _ = recognise(path, scored=True)
        classes = None if names is None else as_classes(names)
        request = Request(
            iou_type, box_format, classes, class_ids=class_ids, score_column=score_column, truth=truth
        )
        _check(request, member, source)
        parsed = member.read(source, request)
        found = (
            to_detections(parsed, request, truth)
            if isinstance(parsed, Sheet)
            else joined_detections(source.path, cast(Document, parsed), truth, request)
        )
    return found.replace_unchecked(warnings=log.warnings, reading=log.reading)


def with_open_images_files(
    truth: GroundTruth, *, hierarchy: PathLike | None = None, image_labels: PathLike | None = None
) -> GroundTruth:
    """The truth with the classes of Open Images' hierarchy, and the images of its image labels."""
    if hierarchy is None and image_labels is None:
        return truth
    for name, file in (("hierarchy", hierarchy), ("image_labels", image_labels)):
        if file is not None:
            require_path(file, name)
    from detectval.formats.open_images import with_hierarchy, with_image_labels

    truth = truth if image_labels is None else with_image_labels(truth, image_labels)
    return truth if hierarchy is None else with_hierarchy(truth, hierarchy)


@contextmanager
def _reading(path: Any, encoding: str | None, *, scored: bool) -> Iterator[Log]:
    try:
        with (
            collecting() as log,
            collector_paused(),
            decoding_as(encoding),
            reading(path if is_path(path) else ""),
        ):
            yield log
    except UnknownContent as error:
        raise InputError(f"{str(error).rstrip('.')}. {what_is_read(scored=scored)}") from None


def _check(request: Request, member: Format, source: Source) -> None:
    for name, choices in _CHOICES.items():
        if (value := getattr(request, name)) is not None or name == "iou_type":
            require_choice(value, name, choices)
    if not (member.holds_detections if source.scored else member.holds_truth):
        holds = "ground truth, which comes first" if source.scored else "detections, which come second"
        raise InputError(f"{source.path}: is {member.title}, a format of {holds}")
