"""Ground truth in any format, and detections joined to it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import BOX_FORMATS, require_choice, require_kind, require_moderate, require_path
from detectval._decisions import Accept, accepted_codes, accepting, settle
from detectval._files import PathLike, decoding_as, reading
from detectval._jit import collector_paused
from detectval._shapes import IOU_TYPES
from detectval.data import Detections, GroundTruth
from detectval.data._ids import is_text
from detectval.errors import InputError, Log, collecting
from detectval.formats import is_path, name_of, recognise, what_is_read
from detectval.formats._folders import (
    OTHER_SPLITS,
    is_split,
    is_training_split,
    listing_once,
    record_training_images,
)
from detectval.formats._format import BoxSource, Format, ReadOptions, UnknownFormatError
from detectval.formats._names import Names, as_classes
from detectval.formats._raw_boxes import RawBoxes, Results
from detectval.reading import _detections, _truth
from detectval.reading._classes import NUMBERINGS
from detectval.reading._images import UnknownImagesError
from detectval.reading._iou_type import BOXES
from detectval.reading._merging import ClassMerges, warn_of_unknown_names, with_merged_classes

_CHOICES: dict[str, Collection[str]] = {
    "iou_type": IOU_TYPES,
    "box_format": BOX_FORMATS,
    "default_box_format": BOX_FORMATS,
    "class_ids": NUMBERINGS,
    "score_column": ("second", "last"),
}


def read_ground_truth(
    path: PathLike | Any,
    *,
    format: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    first_frame: int | None = None,
    names: Names | None = None,
    map: ClassMerges | None = None,
    box_format: str | None = None,
    default_box_format: str | None = None,
    iou_type: str | None = None,
    skip_unreadable: bool = False,
    encoding: str | None = None,
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
    marks: PathLike | None = None,
    tracks: bool = False,
    accept: Accept = (),
) -> GroundTruth:
    """Read ground truth in any known format.

    Parameters
    ----------
    path
        A file or folder, a COCO dict or object, or a data frame with a row for each box.
    format
        The format's name, such as "coco" or "yolo". By default the content shows it.
    split
        The part of a data set. By default, its validation set.
    images
        The folder of the images, or a video if the labels are numbered by frame.
    first_frame
        What the labels call the first frame of that video: 0 or 1.
    names
        Names for numbered classes: a file, a list or a map.
    map
        Classes to merge or rename, as "car,bus=vehicle", a list of such texts, or a dict from old names to
        new. Detections and models that are joined to this truth are mapped alike.
    box_format
        What a box's four numbers are, whatever the file says: "xywh", "xyxy" or "cxcywh".
    default_box_format
        The same, but only where neither the file nor its boxes say.
    iou_type
        The shape to read beside the boxes. `evaluate` reads any other that it needs.
    skip_unreadable
        Whether an image whose size cannot be read is let pass.
    encoding
        That of the text, if it is not UTF-8.
    hierarchy, image_labels
        Open Images' files of those names.
    marks
        A file of the explorer's marks, which correct the truth.
    tracks
        Whether it is for `tracking.evaluate`. Then all of MOT's rows are kept, and a table needs no class.
    accept
        The codes of stops to go past.

    Examples
    --------
    >>> import detectval as dv
    >>> truth = dv.io.read_ground_truth("assets/sample/instances.json")
    >>> truth.reading[0][:3]
    ('truth-format', 'coco', 'file')
    """
    require_kind(split, "split", str | None, "a name")
    if images is not None:
        require_path(images, "images")
        if not os.path.exists(images):
            raise InputError(f"{images}: is not a folder of images, or a video")
    require_choice(first_frame, "first_frame", (None, 0, 1))
    video = Path(images) if images is not None and not os.path.isdir(images) else None
    with _reading(path, encoding, accept, scored=False) as log:
        member, source, split = recognise(path, scored=False, split=split, chosen=format, tracks=tracks)
        options = ReadOptions(
            iou_type=BOXES if iou_type is None else iou_type,
            box_format=box_format,
            names=None if names is None else as_classes(names),
            split=split,
            images=None if images is None or video else Path(images),
            video=video,
            first_frame=first_frame,
            skip_unreadable=skip_unreadable,
            default_box_format=default_box_format,
            has_image_labels=hierarchy is not None or image_labels is not None,
        )
        truth = _read(member, source, options, format, encoding)
        if is_path(path) and all(each.question != "split" for each in log.reading):
            _check_for_training_name(Path(path))
        truth = with_open_images_files(truth, hierarchy=hierarchy, image_labels=image_labels)
        if options.names is not None and is_text(options.names.ids):
            from detectval.formats.open_images import with_descriptions

            truth = with_descriptions(truth, options.names)
        truth = with_merged_classes(truth, map)
        truth = corrected(truth, marks, options.iou_type)
    return truth.replace_unchecked(warnings=log.warnings, reading=log.reading)


def read_detections(
    path: PathLike | Any,
    truth: GroundTruth,
    *,
    format: str | None = None,
    box_format: str | None = None,
    class_ids: str | None = None,
    names: Names | None = None,
    score_column: str | None = None,
    iou_type: str | None = None,
    encoding: str | None = None,
    tracks: bool = False,
    frame_offset: int | None = None,
    accept: Accept = (),
) -> Detections:
    """Read detections in any known format, and put them under the truth's image and class ids.

    Parameters
    ----------
    path
        A file or folder, a list of COCO results, or a data frame with a row for each box.
    truth
        What `read_ground_truth` returns.
    format, box_format, iou_type, encoding, accept
        As for `read_ground_truth`.
    class_ids
        What class numbers are: the truth's ids ("id"), positions from 0 or 1 ("index", "index+1"), COCO's
        ids for a list of 80 classes ("coco"), or names ("name").
    names
        The detector's class names, so that classes join by name: a file, a list or a map.
    score_column
        Where text rows hold the score: "second" or "last".
    tracks
        Whether they are a tracker's. Then they need no score or class, and join by sequence and frame.
    frame_offset
        With `tracks`, what to add to their frame numbers.

    Examples
    --------
    >>> import detectval as dv
    >>> truth = dv.io.read_ground_truth("assets/sample/instances.json")
    >>> dv.io.read_detections("assets/sample/results.json", truth).boxes.shape[1]
    4
    """
    require_kind(truth, "truth", GroundTruth, "a GroundTruth, as read_ground_truth gives")
    require_kind(frame_offset, "frame_offset", int | None, "a whole number")
    with _reading(path, encoding, accept, scored=True) as log:
        member, source, _ = recognise(path, scored=True, chosen=format, tracks=tracks)
        options = ReadOptions(
            iou_type=BOXES if iou_type is None else iou_type,
            box_format=box_format,
            names=None if names is None else as_classes(names),
            class_ids=class_ids,
            score_column=score_column,
            truth=truth,
            frame_offset=frame_offset,
        )
        try:
            found: Detections = _read(member, source, options, format, encoding)
        except UnknownImagesError as error:
            raise InputError(f"{error}{_advice_on_splits(truth)}") from None
        warn_of_unknown_names(truth, _class_names(found) if truth.origin.renames else ())
    return found.replace_unchecked(warnings=log.warnings, reading=log.reading)


def _class_names(found: Detections) -> Collection[str]:
    """Return the names that the detections' own side has for their classes."""
    if (numbering := found.origin.numbering) is None:
        return ()
    own = numbering.names or numbering.listed
    return own.names if own else np.unique(numbering.written).tolist() if is_text(numbering.written) else ()


def _advice_on_splits(truth: GroundTruth) -> str:
    answers = {decision.question: decision.answer for decision in truth.reading}
    if OTHER_SPLITS not in answers:
        return ""
    flags = " or ".join(f"--split {name}" for name in answers[OTHER_SPLITS].split(","))
    return f" Only its split {answers['split']} is read; if the detections are for another, pass {flags}."


def _read(
    member: Format, source: BoxSource, options: ReadOptions, chosen: str | None, encoding: str | None
) -> Any:
    """Parse the source and decide what it means. Shapes that are not read now can be read later."""
    _check(options, member, source)
    name = name_of(member)
    settle("format" if source.scored else "truth-format", user=chosen, file=name, default=name)
    with np.errstate(over="ignore"):  # refused next
        parsed: Any = member.read(source, options)
    _refuse_huge_numbers(parsed, source)
    if options.video is not None:
        from detectval.reading._video import on_video

        images = on_video(parsed.images, options.video, name, options.first_frame)
        is_table = isinstance(parsed, GroundTruth)
        parsed = parsed.replace_unchecked(images=images) if is_table else replace(parsed, images=images)
    table: GroundTruth | Detections
    if options.truth is None:
        table = parsed if isinstance(parsed, GroundTruth) else _truth.from_raw_boxes(parsed, options)
    elif source.tracks and not isinstance(parsed, Results):
        from detectval.reading._tracks import tracks_from_raw_boxes

        table = tracks_from_raw_boxes(parsed, options, options.truth, name)
    else:
        join = _detections.from_results if isinstance(parsed, Results) else _detections.from_raw_boxes
        table = join(parsed, options, options.truth)
    is_pipe = source.frame is None and not (source.is_folder or source.path.is_file())
    if is_pipe or set(table.origin.shapes) <= {options.iou_type}:
        return table
    accepted = accepted_codes()

    @cache
    def reread(iou_type: str) -> Any:
        with _reading(source.path, encoding, accepted, scored=source.scored):
            return _read(member, source, replace(options, iou_type=iou_type), chosen, encoding)

    return table.replace_unchecked(reread=reread)


def _refuse_huge_numbers(parsed: RawBoxes | GroundTruth | Results, source: BoxSource) -> None:
    rows = parsed.detections if isinstance(parsed, Results) else parsed
    place = getattr(parsed, "place", lambda row: f"{source.path}: annotation {row}")
    require_moderate(rows.boxes, "boxes", place)
    if not isinstance(rows, GroundTruth) and rows.scores is not None:
        require_moderate(rows.scores, "scores", place)


def _check_for_training_name(path: Path) -> None:
    """Record that a path such as instances_train2017.json or train/labels holds the training split."""
    names = (path.name.partition(".")[0].rpartition("_")[2], path.parent.name)
    if is_training_split(name := next(filter(is_split, names), "")):
        record_training_images(name, f"their path says {name}")


def with_open_images_files(
    truth: GroundTruth, *, hierarchy: PathLike | None = None, image_labels: PathLike | None = None
) -> GroundTruth:
    """Return the truth with the classes of Open Images' hierarchy, and the images of its image labels."""
    if hierarchy is None and image_labels is None:
        return truth
    for name, file in (("hierarchy", hierarchy), ("image_labels", image_labels)):
        if file is not None:
            require_path(file, name)
    from detectval.formats.open_images import with_hierarchy, with_image_labels

    truth = truth if image_labels is None else with_image_labels(truth, image_labels)
    return truth if hierarchy is None else with_hierarchy(truth, hierarchy)


def corrected(truth: GroundTruth, marks: PathLike | None, iou_type: str | None) -> GroundTruth:
    """Return the truth as a file of marks corrects it, to be scored by `iou_type` or, for None, written."""
    if marks is None:
        return truth
    require_path(marks, "marks")
    from detectval.reading._corrections import with_marks

    return with_marks(truth, marks, iou_type)


@contextmanager
def _reading(path: Any, encoding: str | None, accept: Accept, *, scored: bool) -> Iterator[Log]:
    try:
        with (
            collecting() as log,
            accepting(accept),
            collector_paused(),
            listing_once(),
            decoding_as(encoding, "--encoding" if scored else "--truth-encoding or --encoding"),
            reading(path if is_path(path) else ""),
        ):
            yield log
    except UnknownFormatError as error:
        raise InputError(f"{str(error).rstrip('.')}. {what_is_read(scored=scored)}") from None


def _check(options: ReadOptions, member: Format, source: BoxSource) -> None:
    for name, choices in _CHOICES.items():
        if (value := getattr(options, name)) is not None:
            require_choice(value, name, choices)
    if not (member.holds_detections if source.scored else member.holds_truth):
        holds = "ground truth, which comes first" if source.scored else "detections, which come second"
        raise InputError(f"{source.path}: is {member.title}, a format of {holds}")
