"""Which video each image is a frame of, and where it stands in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.data import Images
from detectval.data._ids import ABSENT, positions
from detectval.errors import InputError
from detectval.formats._tracks import with_frames_from_names

SEQUENCE_FIELDS = ("sequence", "video_id", "video", "video_name", "sequence_id", "seq_id", "clip_id")
_FRAME_FIELDS = ("frame", "frame_id", "frame_index", "frame_number")
_FEWEST_STEPS = 8  # that show a video to be labelled on every nth frame


class Frames(NamedTuple):
    """The sequence and the frame number of each of a list of images."""

    names: tuple[str, ...]  # of the sequences, in order of first use
    sequences: Array  # positions in `names`
    numbers: Array

    @property
    def order(self) -> Array:
        """The images by sequence and frame."""
        return np.lexsort((self.numbers, self.sequences))

    @property
    def stride(self) -> int:
        """By how much the number usually grows from one image to the next."""
        order = self.order
        steps = np.diff(self.numbers[order])[np.diff(self.sequences[order]) == 0]
        return max(int(np.median(steps)), 1) if len(steps) >= _FEWEST_STEPS else 1

    def spans(self) -> tuple[Array, Array]:
        """Return the first and the last number of each sequence."""
        order = self.order
        starts = self.sequences[order].searchsorted(np.arange(len(self.names) + 1))
        return self.numbers[order[starts[:-1]]], self.numbers[order[starts[1:] - 1]]

    def find(self, sequences: Array, numbers: Array) -> Array:
        """Return the image that each of these frames is, or ABSENT. A sequence may be ABSENT too."""
        count = len(self.names)
        rows = positions(numbers * count + sequences, self.numbers * count + self.sequences)
        return np.where(sequences == ABSENT, ABSENT, rows)


def names_frames(images: Images) -> bool:
    """Return whether the images' own fields say that they are frames of videos."""
    return not images.fields.keys().isdisjoint(SEQUENCE_FIELDS + _FRAME_FIELDS)


def frames_of(images: Images) -> Frames | None:
    """Return the frames by the images' fields, or else by names such as clip_12.jpg, or else None."""
    videos, numbers = _field(images, SEQUENCE_FIELDS), _field(images, _FRAME_FIELDS)
    if numbers is not None and not set(map(type, numbers)) <= {int}:
        numbers = [int(each) for each in numbers] if all(str(each).isdecimal() for each in numbers) else None
    if videos is None or numbers is None:
        by_name = with_frames_from_names(images.replace_unchecked(fields={})).fields
        numbers = by_name.get("frame") if numbers is None else numbers
        # Where only some images state their frame, the names of those must agree.
        stated = zip(images.fields.get("frame", ()), by_name.get("frame", ()), strict=False)
        is_contradicted = numbers is by_name.get("frame") and any(
            own not in (None, named) for own, named in stated
        )
        if numbers is None or is_contradicted:
            return None
        if videos is None:
            videos = by_name.get("sequence", ())
            if len(set(videos)) in (0, len(images)):  # a name of its own for each image is no video's
                videos = [""] * len(images)
    places = {video: place for place, video in enumerate(dict.fromkeys(videos))}
    sequences = np.fromiter(map(places.__getitem__, videos), np.int64, len(images))
    return Frames(tuple(map(str, places)), sequences, np.array(numbers, np.int64))


def required_frames(images: Images) -> Frames:
    """Return the frames of the truth's images, or fail if they are unknown or one is there twice."""
    if (frames := frames_of(images)) is None:
        raise InputError(
            "the ground truth does not say in which order its images come. Give each a `frame` and, if there "
            "are several videos, a `sequence`; or name them as in clip_12.jpg"
        )
    twins = frames.find(frames.sequences, frames.numbers)
    if (repeated := np.flatnonzero(twins != np.arange(len(images)))).size:
        row = repeated[0]
        raise InputError(
            f"the ground truth's images {images.ids.item(row)!r} and {images.ids.item(twins[row])!r} are "
            f"both {frame_name(frames, row)}. If they are of two videos, give each image a `sequence`"
        )
    return frames


def frame_name(frames: Frames, image: int) -> str:
    """Return what a message calls an image, such as "frame 12 of 'clip'"."""
    sequence = frames.names[frames.sequences[image]]
    return f"frame {frames.numbers[image]}" + f" of {sequence!r}" * bool(sequence)


def _field(images: Images, names: Sequence[str]) -> Sequence[Any] | None:
    """Return the first of these fields in which every image has a text or a number."""
    found = (images.fields[name] for name in names if name in images.fields)
    return next((values for values in found if set(map(type, values)) <= {str, int}), None)
