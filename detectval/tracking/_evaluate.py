"""From ground truth and tracks to a TrackingResult."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import require_choice
from detectval._decisions import Accept, accepting, settle
from detectval._files import PathLike
from detectval.data import Detections, GroundTruth, Images
from detectval.data._ids import Id, join_ids
from detectval.errors import InputError, collecting
from detectval.formats._tracks import MOT_CLASS, NO_TRACK, track_numbers
from detectval.reading._files import read_detections, read_ground_truth
from detectval.reading._iou_type import BOXES, both_have, implied_iou_type, iou_types_of, with_shapes_for
from detectval.reading._tracks import NoTrackIdsError, is_mot
from detectval.tracking._cleaning import PROTOCOLS
from detectval.tracking._result import TrackingResult
from detectval.tracking._scoring import Scoring

Table = TypeVar("Table", GroundTruth, Detections)

_IOU_TYPES = (BOXES, "obb", "segm")


def evaluate(
    truth: GroundTruth | PathLike | Any,
    tracks: Detections | PathLike | Any,
    *,
    protocol: str | None = None,
    iou_type: str | None = None,
    sequences: Iterable[str] | None = None,
    classes: Iterable[Id] | None = None,
    class_agnostic: bool = False,
    frame_offset: int | None = None,
    format: str | None = None,
    truth_format: str | None = None,
    accept: Accept = (),
    threads: int | None = None,
) -> TrackingResult:
    """Score a tracker by HOTA, CLEAR and Identity, for each sequence, for each class and combined.

    Parameters
    ----------
    truth, tracks
        A file or folder, or a data frame with `frame` and `track_id`. Or a GroundTruth and a Detections with
        the field `track_id`, such as the readers in `io` give with `tracks=True`; they have more options.
    protocol
        Whose cleaning applies to MOT's rows: mot15 (none), mot17 or mot20. By default the truth shows it.
    iou_type
        What to match by: bbox, obb (oriented boxes) or segm (masks). By default boxes, unless both sides are
        oriented or the tracks are only masks.
    sequences, classes
        Subsets to score: names of sequences, and names or ids of classes.
    class_agnostic
        Whether a track may match an object of any class.
    frame_offset
        What to add to the tracker's frame numbers. By default the formats and the first frames show it.
    format, truth_format
        The formats' names, such as "mot". By default the content shows them.
    accept
        The codes of stops to go past, so that the input is scored as it is.
    threads
        How many to use. The result is the same with any number.

    Raises
    ------
    InputError
        If the input cannot be used. Its subclass `Stop` says that the numbers would probably be wrong.

    Examples
    --------
    One object stands still for four frames, and the tracker renames it halfway.

    >>> import detectval as dv
    >>> boxes, frames = [[0, 0, 10, 10]] * 4, [1, 2, 3, 4]
    >>> truth = dv.GroundTruth(boxes, 0, frames, fields={"track_id": [1, 1, 1, 1]})
    >>> tracks = dv.Detections(boxes, [1] * 4, 0, frames, fields={"track_id": [7, 7, 8, 8]})
    >>> result = dv.tracking.evaluate(truth, tracks)
    >>> result.metrics["MOTA"], result.metrics["IDF1"], result.switches[0].frame
    (0.75, 0.5, 3)
    """
    for value, name, choices in ((protocol, "protocol", PROTOCOLS), (iou_type, "iou_type", _IOU_TYPES)):
        if value is not None:
            require_choice(value, name, choices)
    if isinstance(truth, Detections) or isinstance(tracks, GroundTruth):
        raise InputError("the truth comes first, as a GroundTruth, and the tracks second, as Detections")
    with collecting() as log, accepting(accept):
        if not isinstance(truth, GroundTruth):
            truth = read_ground_truth(truth, format=truth_format, iou_type=iou_type, tracks=True)
        elif is_mot(truth) and MOT_CLASS not in truth.fields:
            raise InputError("the truth lacks rows that MOT's cleaning needs; read it with tracks=True")
        truth = _with_id_column(truth)
        _require_marks_to_fit(truth)
        if not isinstance(tracks, Detections):
            tracks = read_detections(
                tracks, truth, format=format, iou_type=iou_type, tracks=True, frame_offset=frame_offset
            )
        elif frame_offset is not None:
            raise InputError("frame_offset is for files; these tracks are on the truth's images already")
        if len(tracks) and "track_id" not in tracks.fields:
            raise NoTrackIdsError.of(truth=False)
        tracks = _with_id_column(tracks)
        shapes = [
            name for name in iou_types_of(tracks) if name in _IOU_TYPES and both_have(truth, tracks, name)
        ]
        implied = implied_iou_type(truth, shapes, has_boxes=tracks.origin.has_boxes)
        iou_type = settle("iou-type", user=iou_type, file=implied, default=BOXES)
        truth, tracks = with_shapes_for(truth, iou_type), with_shapes_for(tracks, iou_type)
        scoring = Scoring(
            _with_all_frames(truth, tracks), tracks, protocol, iou_type, class_agnostic, threads
        )
        result = scoring.result(sequences, classes)
    return replace(
        result,
        warnings=tuple(dict.fromkeys([*truth.warnings, *tracks.warnings, *log.warnings])),
        reading=tuple(dict.fromkeys([*truth.reading, *tracks.reading, *log.reading])),
    )


def _require_marks_to_fit(truth: GroundTruth) -> None:
    """Fail if marks have added objects, which have no track id, or have left out frames."""
    if truth.uncorrected is None:
        return
    before, after = (
        np.count_nonzero(_with_id_column(each).fields["track_id"] == NO_TRACK)
        for each in (truth.uncorrected, truth)
    )
    if after > before or truth.unscored_images is not None:
        raise InputError("a mark cannot add an object to a track, nor leave out a frame; drop --marks")


def _with_id_column(table: Table) -> Table:
    """Return the table with `track_id` as whole numbers, which are NO_TRACK where it has none."""
    ids = table.fields["track_id"] if "track_id" in table.fields else np.full(len(table), NO_TRACK)
    if ids.dtype.kind not in "iu":
        ids = track_numbers(ids.tolist())
    return table.replace_unchecked(fields={**table.fields, "track_id": ids.astype(np.int64, copy=False)})


def _with_all_frames(truth: GroundTruth, tracks: Detections) -> GroundTruth:
    """Return the truth with the frames that only the tracker names, unless it lists all its frames."""
    images = truth.images
    if images.declared:
        return truth
    if (read_with := tracks.origin.images) is not None:
        return truth.replace_unchecked(images=read_with)
    if images.fields or images.file_names:
        return truth
    ids = np.unique(join_ids([images.ids, tracks.image_ids]))
    return truth.replace_unchecked(images=Images(ids).replace_unchecked(declared=False))
