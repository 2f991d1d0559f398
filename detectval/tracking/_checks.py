"""The faults of a tracker's input that would make its figures wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from detectval._arrays import Array
from detectval._decisions import ANSWERED_BY, StopCode, decide, stop
from detectval._jit import kernel
from detectval._text import listing
from detectval.data import Detections, GroundTruth
from detectval.errors import warn
from detectval.ops._geometry import box_in_row
from detectval.reading._boxes import better_box_reading, looks_normalised
from detectval.reading._numbering import better_class_reading
from detectval.reading._overlaps import OverlapSample
from detectval.reading._tracks import NoTrackIdsError
from detectval.tracking._assignment import NONE, Graph
from detectval.tracking._overlaps import Overlaps

_SOUND_RECALL = 0.5  # of each class; misread boxes stay far below it
_SOUND_IOU = 0.7


def rows_with_ids(table: GroundTruth | Detections, wanted: Array) -> Array:
    """Return a mask of the wanted rows that have a track id, and stop if too many have none."""
    is_truth = isinstance(table, GroundTruth)
    has_id = table.fields["track_id"] >= 0
    lacking, total = np.count_nonzero(wanted & ~has_id), np.count_nonzero(wanted)
    if lacking and lacking == total:
        raise NoTrackIdsError.of(truth=is_truth)
    text = f"{lacking:,} of the {total:,} {'objects' if is_truth else 'tracked boxes'} have no track id"
    if lacking and (is_truth or 2 * lacking > total):
        stop("missing-track-ids", f"{text}. Give each one; accepting this leaves them out.")
    elif lacking:  # trackers pass on detections that they have not confirmed yet
        decide("rows-without-ids", "left-out", "default", f"{text}, and are left out.")
    return wanted & has_id


def stop_if_sequences_missing(missing: Sequence[str], total: int) -> None:
    if missing:
        stop(
            "partial-results",
            f"The tracker has nothing for {len(missing):,} of the {total:,} sequences: "
            f"{listing(missing, repr)}. All their objects would count as missed. Add their files, which may "
            "be empty, or choose the others with --only-sequences.",
        )


def has_repeated_boxes(overlaps: Overlaps, pairs: Array, boxes: Array) -> bool:
    """Return whether an object's partner has an exact copy in its frame. `pairs` are the matched ones."""
    return bool(_finds_copy(overlaps.graph, overlaps.ious, pairs, overlaps.tracked.rows, boxes))


@kernel
def _finds_copy(graph: Graph, ious: Array, pairs: Array, rows: Array, boxes: Array) -> bool:
    for row in range(len(pairs)):
        own = pairs[row]
        for other in range(graph.starts[row], graph.starts[row + 1] if own != NONE else 0):
            is_tie = other != own and ious[other] == ious[own]
            if is_tie and box_in_row(boxes, rows[graph.columns[own]]) == box_in_row(
                boxes, rows[graph.columns[other]]
            ):
                return True
    return False


def warn_of_repeated_boxes(sequences: Sequence[str]) -> None:
    if sequences:
        warn(
            "repeated-boxes",
            f"The tracker gives the same box under two ids in one frame, in {listing(sequences, repr)}. "
            "Which of them is matched depends on the order of the rows, so TrackEval's figures may differ.",
        )


def stop_if_misread(
    truth: GroundTruth, tracks: Detections, per_class: Sequence[dict[str, float]], by_class: bool
) -> None:
    """Stop if the figures are poor, and the boxes or the classes fit much better when read another way."""
    labelled = [each for each in per_class if each["GT_Dets"]]
    if not len(tracks) or all(
        each["CLR_Re"] >= _SOUND_RECALL and each["MOTP"] >= _SOUND_IOU for each in labelled
    ):
        return
    answered = {each.question for each in (*truth.reading, *tracks.reading) if each.by == "user"}

    def report(code: StopCode, message: str) -> None:
        (warn if ANSWERED_BY.get(code) in answered else stop)(code, message)

    sample = OverlapSample(truth, tracks.image_ids, np.random.default_rng(0).random(len(tracks)))
    boxes, overlaps = better_box_reading(sample, tracks)
    if boxes:
        owner = "ground truth's" if boxes.of_truth else "tracker's"
        report(boxes.code, f"The {owner} boxes look like {boxes.looks_like}; they fit {boxes.fix}.")
    elif looks_normalised(tracks.boxes) != looks_normalised(truth.boxes) and not overlaps.any():
        stop(
            "normalised-boxes", "One side's boxes look normalised, and the other's are in pixels. Scale them."
        )
    if by_class and (classes := better_class_reading(sample, overlaps, tracks, truth)):
        message = f"The tracker's class ids look like {classes.looks_like}; they fit {classes.fix}."
        report("class-numbering", message)
