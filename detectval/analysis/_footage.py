"""A detector on video: how often it raises false alarms, and how soon and how steadily it finds objects."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._matching import Matching, matching_of, score_threshold_of
from detectval.data import Images
from detectval.detection import Evaluation
from detectval.errors import InputError
from detectval.reading._frames import Frames, frames_of, names_frames
from detectval.tracking._overlaps import Side, find_overlaps

EVENT_IOU = 0.3
EVENT_FRAMES = 5  # how far back a false alarm looks for one that it continues
_HOUR = 3600


@dataclass(frozen=True)
class Footage(Tabulated):
    """A detector's figures on video. Those that need a frame rate or track ids are NaN without them."""

    score_threshold: float
    iou_threshold: float
    frames: int
    seconds: float
    false_alarms: int
    false_events: int
    objects: int  # each once, however many frames it is on
    found: int
    delay_frames: float  # the mean over the objects that are found
    delay_seconds: float
    flickers: int

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "false_alarms_per_frame": self.false_alarms / self.frames,
            "false_events": self.false_events,
            "false_events_per_hour": self.false_events / self.seconds * _HOUR,
            "objects_found": self.found / self.objects if self.objects else math.nan,
            "delay_frames": self.delay_frames,
            "delay_seconds": self.delay_seconds,
            "flickers_per_object": self.flickers / self.found if self.found else math.nan,
        }

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self) | self.metrics)


def footage(
    result: Evaluation,
    *,
    frame_rate: float | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
) -> Footage:
    """Count false alarms by frame and by event, and how soon and how steadily each object is detected.

    Parameters
    ----------
    result : Evaluation
        Its truth's images must have sequences or frames. Its objects may have a `track_id`.
    frame_rate : float, optional
        Frames a second. By default, what the video or `seqinfo.ini` says.
    score_threshold, iou_threshold : float, optional
        By default the evaluation's score threshold, and 0.5.

    Examples
    --------
    An object is found on its third frame, and a false box stays for two frames.

    >>> import detectval as dv
    >>> images = dv.Images(range(4), fields={"frame": range(4)})
    >>> truth = dv.GroundTruth([[0, 0, 9, 9]] * 4, 0, range(4), images=images, fields={"track_id": [1] * 4})
    >>> boxes = [[50, 50, 60, 60]] * 2 + [[0, 0, 9, 9]] * 2
    >>> found = dv.Detections(boxes, [0.9, 0.8, 0.7, 0.6], 0, range(4))
    >>> seen = footage(dv.evaluate(truth, found), frame_rate=2)
    >>> seen.false_alarms, seen.false_events, seen.delay_seconds
    (2, 1, 1.0)
    """
    if frame_rate is not None and not (isinstance(frame_rate, Real) and 0 < frame_rate < math.inf):
        raise InputError(f"frame_rate must be a number above 0, not {frame_rate!r}")
    matching, threshold = matching_of(result, iou_threshold), score_threshold_of(result, score_threshold)
    if (frames := frames_scored(result, iou_threshold)) is None:
        raise InputError("the ground truth's images are not known to be frames; give each a `frame`")
    images, stride = matching.table.scope.images, frames.stride
    rates = _rates(images, frames, frame_rate)
    counts = np.bincount(frames.sequences)
    if not images.declared and stride == 1:  # the truth omits the frames without objects
        first, last = frames.spans()
        counts = last - first + 1
    false_alarms = np.flatnonzero(matching.false_alarm & (matching.scores >= threshold))
    objects, delays, sequences, flickers = _follow_objects(matching, frames, threshold)
    return Footage(
        score_threshold=threshold,
        iou_threshold=matching.iou_threshold,
        frames=int(counts.sum()),
        seconds=float((counts * stride / rates).sum()),
        false_alarms=len(false_alarms),
        false_events=_count_events(matching, frames, false_alarms),
        objects=objects,
        found=len(delays),
        delay_frames=float(delays.mean()) if len(delays) else math.nan,
        delay_seconds=float((delays / rates[sequences]).mean()) if len(delays) else math.nan,
        flickers=flickers,
    )


def frames_scored(result: Evaluation, iou_threshold: float | None) -> Frames | None:
    """Return the frames of the scored images, or None unless the truth says that they are of videos."""
    images = (
        matching_of(result, iou_threshold).table.scope.images if names_frames(result.truth.images) else None
    )
    frames = frames_of(images) if images else None
    is_each_once = (
        frames and (frames.find(frames.sequences, frames.numbers) == np.arange(len(frames.numbers))).all()
    )
    return frames if is_each_once else None


def _rates(images: Images, frames: Frames, given: float | None) -> Array:
    """Return each sequence's frame rate, or NaN."""
    stated = images.fields.get("frame_rate", ()) if given is None else ()
    rates = np.full(len(frames.names), given or math.nan)
    for sequence, rate in zip(frames.sequences.tolist(), stated, strict=False):
        if isinstance(rate, int | float) and rate > 0:
            rates[sequence] = rate
    return rates


def _count_events(matching: Matching, frames: Frames, entries: Array) -> int:
    """Return how many of these false alarms continue no earlier one of their class."""
    order, steps = frames.order, np.empty(len(frames.numbers), np.int32)
    gaps = np.diff(frames.numbers[order], prepend=0) // frames.stride
    is_start = np.diff(frames.sequences[order], prepend=-1) != 0
    steps[order] = np.where(is_start, EVENT_FRAMES + 1, gaps.clip(1, EVENT_FRAMES + 1)).cumsum()
    entries = entries[np.argsort(steps[matching.images[entries]], kind="stable")]
    boxes = matching.table.scope.detections.boxes[matching.rows[entries]]
    alarms = Side(
        np.arange(len(entries), dtype=np.int32),
        steps[matching.images[entries]],
        matching.labels[entries].astype(np.int32),
    )
    continues = np.zeros(len(entries), bool)
    for back in range(EVENT_FRAMES + 1):
        overlaps = find_overlaps(alarms, alarms._replace(frames=alarms.frames + back), boxes, boxes)
        later, earlier = overlaps.for_each_pair(alarms.rows), overlaps.graph.columns
        is_same = (
            (earlier < later) & (alarms.ids[earlier] == alarms.ids[later]) & (overlaps.ious >= EVENT_IOU)
        )
        continues[later[is_same]] = True
    return int(np.count_nonzero(~continues))


def _follow_objects(matching: Matching, frames: Frames, threshold: float) -> tuple[int, Array, Array, int]:
    """Return the number of objects, the delay and the sequence of each that is found, and their flickers."""
    ids = matching.table.scope.truth.fields.get("track_id", np.full(len(matching.counted), -1))
    ids = ids if ids.dtype.kind in "iuf" else np.unique(ids, return_inverse=True)[1]
    rows = np.flatnonzero(matching.counted & (ids >= 0))
    images = matching.object_images[rows]
    keys = np.array(
        [frames.numbers[images], ids[rows], matching.object_labels[rows], frames.sequences[images]], np.int64
    )
    order = np.lexsort(keys)
    (numbers, *_, sequences), is_hit = keys[:, order], matching.found_at[rows[order]] >= threshold
    is_first = np.diff(keys[1:, order], prepend=-1).any(axis=0)
    owners, hits = is_first.cumsum() - 1, np.flatnonzero(is_hit)
    is_new = np.diff(owners[hits], prepend=-1) != 0
    first_hits = hits[is_new]
    delays = numbers[first_hits] - numbers[is_first][owners[first_hits]]
    flickers = np.count_nonzero(~is_new & (np.diff(hits, prepend=-1) > 1))
    return int(is_first.sum()), delays, sequences[first_hits], int(flickers)
