"""Which frame of a video file each of the truth's images is."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval._decisions import settle, stop
from detectval._text import listing
from detectval.data import Images
from detectval.data._file_names import without_image_suffix
from detectval.data._ids import is_text, join_ids
from detectval.errors import InputError
from detectval.formats._video import POSITION, FrameReader
from detectval.reading._frames import Frames, required_frames

_FIRST_FRAMES = {"mot": 1, "cvat-tracks": 0}
_LEAST_LABELLED = 0.5  # of a video, from the first object to the last


def on_video(images: Images, video: Path, format: str = "", first_frame: int | None = None) -> Images:
    """Return the images as frames of the video, with its size and rate, and with its empty frames."""
    frames, reader = required_frames(images), FrameReader(video)
    if len(frames.names) != 1:
        raise InputError(
            f"{video}: is one video, but the ground truth has {len(frames.names):,} "
            f"({listing(frames.names, repr)}); give the labels of that one"
        )
    numbers, is_open = frames.numbers, not images.declared and frames.stride == 1
    lowest, highest = int(numbers.min()), int(numbers.max())
    length = reader.stated_length if highest < reader.stated_length - 1 and not is_open else reader.count()

    def evidence() -> int:
        if lowest == 0 or highest == length or (lowest == 1 and images.declared):
            return min(lowest, 1)
        raise InputError(
            f"{video}: has {length:,} frames, and the labels are on frames {lowest} to {highest}. Say "
            "whether they count from 0 or from 1, with --first-frame"
        )

    stated = None if lowest == 0 else _FIRST_FRAMES.get(format)
    first = settle("first-frame", user=first_frame, file=stated, evidence=evidence, default=0)
    if lowest < first or highest >= first + length:
        raise InputError(
            f"{video}: has frames {first} to {first + length - 1}, but the labels are on frames {lowest} to "
            f"{highest}. Check the video, or pass --first-frame"
        )
    if is_open:  # the labels list only the frames that have objects
        if highest - lowest + 1 < _LEAST_LABELLED * length:
            stop(
                "unlabelled-frames",
                f"{video}: has {length:,} frames, but the labels are only on frames {lowest} to {highest}, "
                "and all others would count as empty. If they are not, cut the video.",
            )
        empty = np.setdiff1d(np.arange(first, first + length), numbers)
        images, numbers = _with_frames(images, frames, empty), np.concatenate([numbers, empty])
    fields = {"sequence": frames.names * len(numbers), "frame": tuple(numbers.tolist())}
    fields[POSITION] = tuple((numbers - first).tolist())
    if reader.rate:
        fields["frame_rate"] = (reader.rate,) * len(numbers)
    sizes = np.where(images.sizes.all(axis=1, keepdims=True), images.sizes, reader.size)
    return images.replace_unchecked(folder=video, sizes=sizes, fields={**images.fields, **fields})


def _with_frames(images: Images, frames: Frames, numbers: Array) -> Images:
    """Return the images and these further frames, which are named as the first image is."""

    def like(name: str) -> list[str]:
        stem = without_image_suffix(name)
        start, digits = re.fullmatch(r"(.*?)([0-9]*)", stem, re.DOTALL).groups()  # type: ignore[union-attr]
        width = len(digits) if digits.startswith("0") else 0
        return [f"{start}{str(number).zfill(width)}{name[len(stem) :]}" for number in numbers.tolist()]

    if is_text(images.ids):
        ids = np.array(like(images.ids.item(0)))
    else:
        are_numbers = np.array_equal(images.ids, frames.numbers)
        ids = numbers if are_numbers else images.ids.max() + 1 + np.arange(len(numbers))
    return images.replace_unchecked(
        ids=join_ids([images.ids, ids]),
        sizes=np.vstack([images.sizes, images.sizes[:1].repeat(len(numbers), axis=0)]),
        file_names=images.file_names and (*images.file_names, *like(images.file_names[0])),
        fields={name: (*values, *[None] * len(numbers)) for name, values in images.fields.items()},
        declared=True,
    )
