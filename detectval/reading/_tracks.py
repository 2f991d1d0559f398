"""A tracker's rows, put on the truth's frames: which sequence each is of, and how its frames are counted."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._decisions import decide, stop
from detectval._shapes import Boxes
from detectval._text import listing
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._file_names import IMAGE_SUFFIXES, parts_of, stem_of, suffix_of
from detectval.data._ids import ABSENT, is_text, join_ids, positions
from detectval.data._lists import normalise_name
from detectval.data._origin import Origin
from detectval.errors import InputError
from detectval.formats._format import ReadOptions
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._tracks import NO_CLASS
from detectval.reading._detections import from_raw_boxes
from detectval.reading._frames import Frames, frame_name, frames_of, required_frames

_COUNT_FROM_ONE = ("mot", "yolo", "ultralytics-results")
_NAME_FILES = ("yolo", "ultralytics-results")  # each file is called as its image is
_SAMPLE = 2000
_CHANCE_DEVIATIONS = 3
_FEWEST_BOXES = 30
_LARGEST_GAIN = 0.1  # in IoU; more comes from an object that enters or leaves


class NoTrackIdsError(InputError):
    """One side holds boxes, but no tracks."""

    @classmethod
    def of(cls, *, truth: bool) -> NoTrackIdsError:
        if truth:
            return cls("the ground truth's objects have no track ids, so it cannot judge a tracker")
        return cls(
            "the rows have no track ids, so they are a detector's, not a tracker's; score them with eval"
        )


def tracks_from_raw_boxes(raw: RawBoxes, options: ReadOptions, truth: GroundTruth, format: str) -> Detections:
    """Join a tracker's rows to the truth by sequence and frame, unless they name the truth's image files."""
    for table, size in ((truth, len(truth)), (raw, len(raw.boxes))):
        if size and "track_id" not in table.fields:
            raise NoTrackIdsError.of(truth=table is truth)
    own = frames_of(raw.images)
    if own is None or (options.frame_offset is None and _names_images(raw.images, truth.images, format)):
        return _with_classes(raw, options, truth)
    join = _FrameJoin(raw, own, truth)
    offset, *rivals = join.offsets(format) if options.frame_offset is None else [options.frame_offset]
    images, rows = join.images(offset)
    placed = replace(raw, images=images, image_rows=np.maximum(rows, 0)[raw.image_rows], alternatives={})
    found = _with_classes(placed, options, truth.replace_unchecked(images=images))
    join.stop_if_shifted(found.boxes, offset, rivals)
    if options.frame_offset is None:
        note = f"The tracker counts frames from {int(offset < 0)}, and the truth from {int(offset > 0)}."
        decide("frame-offset", offset, "evidence" if offset else "default", note if offset else "")
    else:
        decide("frame-offset", offset, "user")
    join.check_unlabelled(rows, offset)
    if not (is_kept := (rows != ABSENT)[raw.image_rows]).all():
        found = found[is_kept]
    return found.replace_unchecked(origin=replace(found.origin, images=images, sequences=join.covered))


class _FrameJoin:
    """The tracker's frames beside the truth's. An offset is what is added to the tracker's numbers."""

    def __init__(self, raw: RawBoxes, own: Frames, truth: GroundTruth) -> None:
        if not len(truth.images):
            raise InputError("the ground truth has no frames")
        self._raw, self._own, self._truth = raw, own, truth
        self._frames = frames = required_frames(truth.images)
        joined = _join_sequences(raw, own, frames, truth.images)
        self.covered = tuple(frames.names[place] for place in joined.tolist() if place != ABSENT)
        # For each of the tracker's images: the truth's sequence, and its first and last frame.
        has_rows = np.bincount(raw.image_rows, minlength=len(raw.images)) > 0
        self._sequences = np.where(has_rows, joined[own.sequences], ABSENT)
        self._is_used = self._sequences != ABSENT
        self._first, self._last = (ends[self._sequences] for ends in frames.spans())

    def offsets(self, format: str) -> list[int]:
        """Return the likeliest offset if each side counts from 0 or 1, and then the others that could be."""
        lowest, declared = self._frames.numbers.min(), self._truth.images.declared
        is_known = lowest == 0 or is_mot(self._truth) or (lowest == 1 and declared)
        of_truth = [min(int(lowest), 1)] if is_known else [1, 0]
        usual = 1 if format in _COUNT_FROM_ONE else 0 if format == "cvat-tracks" else of_truth[0]
        of_tracker = [0] if 0 in self._own.numbers[self._is_used] else [usual, 1 - usual]
        expected = of_truth[0] - of_tracker[0] if is_known or lowest == 1 else 0
        usual_ones = dict.fromkeys([expected, *(one - other for one in of_truth for other in of_tracker)])
        if not declared:
            return list(usual_ones)
        if inside := [each for each in usual_ones if not self._is_beyond(each).any()]:
            return list(dict.fromkeys([*inside, expected]))
        return [expected, *(each for each in (expected - 1, expected + 1) if not self._is_beyond(each).any())]

    def _is_beyond(self, offset: int, margin: int = 0) -> Array:
        numbers = self._own.numbers + offset
        return self._is_used & ((numbers < self._first - margin) | (numbers > self._last + margin))

    def images(self, offset: int) -> tuple[Images, Array]:
        """Return the truth's images with any frames that only the tracker names, and each frame's row."""
        images, frames, numbers = self._truth.images, self._frames, self._own.numbers + offset
        rows = frames.find(self._sequences, numbers)
        new = np.flatnonzero(self._is_used & (rows == ABSENT))
        if not len(new) or images.declared or frames.stride > 1:
            return images, rows
        rows[new] = len(images) + np.arange(len(new))
        videos = [frames.names[place] for place in [*frames.sequences, *self._sequences[new]]]
        names = [f"{video}/{each}" for video, each in zip(videos[len(images) :], numbers[new], strict=True)]
        ids = np.array(names) if is_text(images.ids) else images.ids.max() + 1 + np.arange(len(new))
        like = np.unique(frames.sequences, return_index=True)[1][self._sequences[new]]
        more = images.replace_unchecked(
            ids=join_ids([images.ids, ids]),
            sizes=np.vstack([images.sizes, images.sizes[like]]),
            file_names=images.file_names and (*images.file_names, *names),
            fields={"sequence": tuple(videos), "frame": (*frames.numbers.tolist(), *numbers[new].tolist())},
        )
        return more, rows

    def stop_if_shifted(self, boxes: Array, offset: int, rivals: list[int]) -> None:
        """Stop if a sample of the tracked boxes fits the objects better under a rival offset."""
        for rival in rivals:
            ious = np.array([self._best_ious(boxes, each) for each in (offset, rival)])
            as_given, shifted = ious[:, ~np.isnan(ious).any(axis=0)]
            gains = (shifted - as_given).clip(-_LARGEST_GAIN, _LARGEST_GAIN)
            # Trackers lag, which hides numbers that are too low. But those also end one frame early.
            ends = np.unique(self._sequences[self._is_used & (self._own.numbers + rival == self._last)])
            ends_early = rival > offset and len(ends) == len(self.covered) and len(gains) >= _FEWEST_BOXES
            if gains.sum() > (0 if ends_early else _CHANCE_DEVIATIONS) * np.sqrt(np.square(gains).sum()):
                stop(
                    "frame-numbering",
                    f"{self._raw.path}: its boxes fit the objects one frame "
                    f"{'later' if rival > offset else 'earlier'} better (a mean IoU of {shifted.mean():.3f}, "
                    f"not {as_given.mean():.3f}), as if one side counted frames from 0 and the other from 1. "
                    f"Pass --frame-offset {rival}, or else --frame-offset {offset}.",
                )
                return

    def _best_ious(self, boxes: Array, offset: int) -> Array:
        """Return each sampled box's best IoU with the objects of its frame, or NaN if that is not listed."""
        sample, truth = np.arange(0, len(boxes), len(boxes) // _SAMPLE + 1), self._truth
        own = self._raw.image_rows[sample]
        images = self._frames.find(self._sequences[own], self._own.numbers[own] + offset)
        object_images = positions(truth.image_ids, truth.images.ids)
        order = np.argsort(object_images, kind="stable")
        firsts, ends = (object_images.searchsorted(images, side, order) for side in ("left", "right"))
        rows, best = np.repeat(np.arange(len(sample)), ends - firsts), np.zeros(len(sample))
        objects = order[concat_ranges(firsts, ends - firsts)]
        np.maximum.at(best, rows, Boxes(boxes).iou(Boxes(truth.boxes), sample[rows], objects))
        return np.where(images == ABSENT, np.nan, best)

    def check_unlabelled(self, rows: Array, offset: int) -> None:
        """Record that frames between those that the truth lists are left out, and stop at any others."""
        if not (is_unlisted := self._is_used & (rows == ABSENT)).any():
            return
        declared, stride, count = self._truth.images.declared, self._frames.stride, is_unlisted.sum()
        is_doubtful = self._is_beyond(offset, stride - 1) if declared else is_unlisted
        if not is_doubtful.any():
            note = f"The ground truth skips {count:,} of the tracker's frames, which are left out."
            decide("unlabelled-frames", "left-out", "file", note)
            return
        image = int(is_doubtful.argmax())
        span = f"frames {self._first[image]} to {self._last[image]}"
        stop(
            "unlabelled-frames",
            f"{self._raw.place(int((self._raw.image_rows == image).argmax()))}: is on "
            f"{frame_name(self._own, image)}, but the ground truth has "
            f"{span if declared else f'objects only every {stride} frames'}. If the two count frames "
            f"differently, pass --frame-offset; accepting this leaves out {count:,} unlabelled frames.",
        )


def is_mot(truth: GroundTruth) -> bool:
    """Return whether the truth was read from MOT's rows."""
    return any(each[:2] == ("truth-format", "mot") for each in truth.reading)


def _names_images(own: Images, truth: Images, format: str) -> bool:
    """Return whether the rows name image files, all of which the truth has."""
    if format == "mot" or not own.file_names or not truth.file_names:
        return False
    if format not in _NAME_FILES and suffix_of(own.file_names[0]) not in IMAGE_SUFFIXES:
        return False
    stems = set(map(stem_of, truth.file_names))
    return (len(stems) == len(truth) or format not in _NAME_FILES) and stems.issuperset(
        map(stem_of, own.file_names)
    )


def _join_sequences(raw: RawBoxes, own: Frames, frames: Frames, images: Images) -> Array:
    """Return the truth's sequence for each of the tracker's, or ABSENT."""
    are_named_files = (
        "sequence" in raw.images.fields and not raw.images.file_names and os.path.isdir(raw.path)
    )
    if len(own.names) == len(frames.names) == 1 and not (are_named_files and frames.names[0]):
        if all(names := own.names + frames.names) and _keys(names[0]).isdisjoint(_keys(names[1])):
            decide("sequences", "one", "evidence", "The tracks of {!r} are scored on {!r}.".format(*names))
        return np.zeros(1, np.int64)
    keys = list(map(_keys, frames.names))
    if images.file_names:  # COCO's videos have numbers, and their names are the images' folders
        for place, row in enumerate(np.unique(frames.sequences, return_index=True)[1].tolist()):
            keys[place] |= _keys(os.path.dirname(images.file_names[row]))
    joined = np.full(len(own.names), ABSENT)
    for index, (name, wanted) in enumerate(zip(own.names, map(_keys, own.names), strict=True)):
        shared = [
            len(wanted & each) + (name == other) for each, other in zip(keys, frames.names, strict=True)
        ]
        if any(shared) and shared.count(max(shared)) == 1:
            joined[index] = np.argmax(shared)
    taken = joined[joined != ABSENT]
    if own.names and not len(taken):
        raise InputError(
            f"{raw.path}: its sequences ({listing(own.names, repr)}) are not the ground truth's "
            f"({listing(frames.names, repr)}). Name each file after its sequence, or give each row "
            "a `sequence`"
        )
    if (twice := np.flatnonzero(np.bincount(taken) > 1)).size:
        first, second, *_ = (own.names[index] for index in np.flatnonzero(joined == twice[0]))
        raise InputError(f"{raw.path}: both {first!r} and {second!r} could be {frames.names[twice[0]]!r}")
    if others := [name for name, place in zip(own.names, joined, strict=True) if place == ABSENT]:
        note = f"The ground truth has no sequence called {listing(others, repr)}, so those are left out."
        decide("unknown-sequences", "left-out", "file", note)
    return joined


def _keys(name: str) -> set[str]:
    """Return the steps of a sequence's path, each also without an extension such as .mp4."""
    steps = {step.casefold() for step in parts_of(name)} - {"", "labels", "images", "img1"}
    return steps | {stem for stem, suffix in map(os.path.splitext, steps) if suffix[1:2].isalpha()}


def _with_classes(raw: RawBoxes, options: ReadOptions, truth: GroundTruth) -> Detections:
    """Join the rows as any detections, but for what trackers do with classes: give none, or only one."""
    is_own = _of_the_only_class(raw, options, truth)
    if is_own is None:
        return from_raw_boxes(raw, options, truth)
    plain = replace(
        raw, labels=np.zeros(len(is_own), np.int64), classes=None, numbering="index", alternatives={}
    )
    bare = truth.replace_unchecked(
        classes=Classes([0]), class_ids=np.zeros(len(truth), np.int64), origin=Origin()
    )
    found = from_raw_boxes(plain, replace(options, names=None, class_ids=None), bare)
    ids = np.append(truth.classes.ids[:1], "" if is_text(truth.classes.ids) else NO_CLASS)
    class_ids = np.where(is_own, ids[0], ids[-1])
    return found.replace_unchecked(class_ids=class_ids, origin=replace(found.origin, numbering=None))


def _of_the_only_class(raw: RawBoxes, options: ReadOptions, truth: GroundTruth) -> Array | None:
    """Return a mask of the rows that are of the truth's only class, or None if the usual join can tell."""
    labels, classes = raw.labels, truth.classes
    is_one = bool((labels == labels[:1]).all())
    if is_one and not is_text(labels) and (labels[:1] == NO_CLASS).all():
        return np.full(len(labels), len(classes) == 1)
    if len(classes) != 1 or options.class_ids is not None or truth.origin.renames:
        return None
    if is_one:
        return np.ones(len(labels), bool)
    listed = options.names or raw.classes
    if is_text(labels) and listed is None:
        listed = Classes(ids := np.unique(labels), names=ids.tolist())
    if listed is None or not listed.named:
        return labels == 0 if raw.numbering == "index" else None
    names = list(map(normalise_name, listed.names))
    if classes.names == ("pedestrian",) and "pedestrian" not in names and "person" in names:
        return labels == listed.ids[names.index("person")]
    return None
