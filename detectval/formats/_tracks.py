"""Track ids, and the sequences and frames of images."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval.data import Images
from detectval.data._file_names import parts_of, without_image_suffix

NO_TRACK = NO_CLASS = -1
MOT_CLASS = "mot_class"  # the field with the class that a row of MOT's truth has in its file
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}(\.0*)?")
_FRAME_NAME = re.compile(r"(.*?)[-_/]?([0-9]{1,15})")


def track_fields(ids: Array) -> dict[str, Array]:
    """Return the field `track_id`, with NO_TRACK for NaN; or no field, unless these are ids of tracks."""
    ids = np.where(np.isnan(ids), NO_TRACK, ids)
    are_ids = 0 <= ids.max(initial=NO_TRACK) < 2**53 and ids.min() > -(2**53) and (np.floor(ids) == ids).all()
    return {"track_id": ids.astype(np.int64)} if are_ids else {}


def track_numbers(ids: Sequence[object]) -> Array:
    """Return a number for each id, and NO_TRACK for a missing one. Names are numbered in order from 1."""
    texts = {id_: str(id_) for id_ in dict.fromkeys(ids) if id_ not in (None, "", "nan", "None")}
    are_numbers = all(map(_WHOLE_NUMBER.fullmatch, texts.values()))
    numbers = {id_: float(text) if are_numbers else at for at, (id_, text) in enumerate(texts.items(), 1)}
    return np.array([numbers.get(id_, NO_TRACK) for id_ in ids], np.float64)


def with_frames(images: Images, sequences: Sequence[str], frames: ArrayLike) -> Images:
    """Return the images with the fields `sequence` and `frame`. Frames are numbered as the file has them."""
    fields = {"sequence": tuple(sequences), "frame": tuple(np.asarray(frames, np.int64).tolist())}
    return images.replace_unchecked(fields={**images.fields, **fields})


def with_frames_from_names(images: Images) -> Images:
    """Return the images with sequences and frames, if all are named as in `clip_12.jpg`."""
    names = images.file_names or list(map(str, images.ids.tolist()))
    found = [_FRAME_NAME.fullmatch(without_image_suffix("/".join(parts_of(name)))) for name in names]
    if len(parts := list(filter(None, found))) < len(names):
        return images
    return with_frames(images, [each[1] for each in parts], [int(each[2]) for each in parts])
