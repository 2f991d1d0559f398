"""Warnings about what a written data set lacks of its source."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from detectval.data import GroundTruth
from detectval.errors import warn


def warn_lost(target: Path, message: str) -> None:
    """Warn that the target lacks something that the source has."""
    warn("lost-in-conversion", f"{target}: {message}.")


def warn_changed(target: Path, message: str) -> None:
    """Warn that the target holds something in another form than the source."""
    warn("changed-in-conversion", f"{target}: {message}.")


def difficult_lost(target: Path, truth: GroundTruth, title: str) -> None:
    if count := int(truth.difficult.sum()):
        message = f"{title} has no `difficult` flag, so {count:,} such objects become ordinary ones"
        warn_lost(target, message)


def areas_lost(target: Path, truth: GroundTruth, title: str) -> None:
    if count := int((~np.isclose(truth.areas, truth.boxes[:, 2] * truth.boxes[:, 3], rtol=1e-3)).sum()):
        message = (
            f"{title} has no areas, so {count:,} of the objects take their box's instead, which moves some "
            "between small, medium and large"
        )
        warn_lost(target, message)


def sizes_unknown(target: Path, truth: GroundTruth) -> None:
    if count := int((~truth.images.sizes.all(axis=1)).sum()):
        message = f"{count:,} of the images have the size 0; name their folder with --images"
        warn("images-not-found", f"{target}: {message}.")


def names_changed(target: Path, truth: GroundTruth, names: list[str]) -> None:
    stated = truth.images.file_names or names
    if changed := [(old, new) for old, new in zip(stated, names, strict=True) if old and old != new]:
        old, new = changed[0]
        message = f"{len(changed):,} of the file names were made plain, such as {old!r} to {new!r}"
        warn_changed(target, message)
