"""The audit's pictures: a suspect label with its proposed fix, and a photo that has a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detectval._shapes import Boxes
from detectval.analysis._images import Image
from detectval.analysis._suspects import Suspect
from detectval.data import Images
from detectval.data._ids import as_ids, positions
from detectval.report._pictures.picture import (
    Photos,
    Picture,
    PictureMark,
    Rectangle,
    image_name,
    surroundings,
)

_PAIR_SIDE = 400  # pixels


def plain_picture(path: Path, name: str, caption: str) -> Picture:
    image = Image(0, name, path, (0, 0))
    if pixels := Photos([image]).read(image):
        pixels.thumbnail((_PAIR_SIDE, _PAIR_SIDE))
    return Picture(name, caption, Rectangle(0, 0, *(pixels.size if pixels else (4, 3))), pixels, {})


def suspect_pictures(suspects: Sequence[Suspect], titles: Sequence[str], catalogue: Images) -> list[Picture]:
    """Return a crop around each suspect whose photo can be read."""
    sizes = catalogue.sizes[positions(as_ids([each.image_id for each in suspects], "ids"), catalogue.ids)]
    images = [
        Image(each.image_id, each.file_name, None, size)
        for each, size in zip(suspects, sizes.tolist(), strict=True)
    ]
    photos, pictures = Photos(images, catalogue), []
    for suspect, title, image in zip(suspects, titles, images, strict=True):
        if (pixels := photos.read(image)) is None:
            continue
        marks = {}
        if suspect.kind != "missing":
            marks["suspect"] = [_mark(suspect.class_name, suspect.box)]
        if suspect.proposed_box and suspect.kind != "wrong_class":
            marks["proposal"] = [_mark(suspect.class_name, suspect.proposed_box)]
        corners = np.concatenate([line for (mark,) in marks.values() for line in mark.lines])
        bounds = Rectangle(*corners.min(axis=0), *np.ptp(corners, axis=0))
        view, crop = surroundings(bounds, Rectangle(0, 0, *image.size), pixels)
        pictures.append(Picture(title, f"{suspect.suspicion:.2f}, {image_name(image)}", view, crop, marks))
    return pictures


def _mark(name: str, xywh: Sequence[float]) -> PictureMark:
    return PictureMark(name, math.nan, Rectangle(*xywh), Boxes(np.array([xywh])).outline(0))
