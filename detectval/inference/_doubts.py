"""What a run's result says of the way that the model was read and fed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from detectval._decisions import stop
from detectval.data.internal import ABSENT
from detectval.detection.internal import Scope
from detectval.errors import warn
from detectval.inference._detector import Detector

_SUSPECT_AP = 0.01
_FEW_PIXELS = 12  # on the input; the finest grid of most detectors has cells of 8
_MUCH_SMALLER = 0.45


def doubt_the_reading(ap: float, detector: Detector, class_rule: str, *, is_explained: bool) -> None:
    """Stop at an AP of next to nothing if the reading was a guess. Otherwise the model is just weak."""
    if not ap < _SUSPECT_AP or is_explained:
        return
    record = detector.record()
    if detector.spec.takes == "image":
        advice = (
            "it must take BGR, and give corners in the image's pixels; class_names says what its numbers mean"
        )
        warn(
            "next-to-nothing-found",
            f"{detector.name} finds next to nothing, with classes paired by {class_rule}; {advice}",
        )
        return
    message = (
        f"{detector.name} finds next to nothing when read with the {record['head']} head, on "
        f"{record['channel_order'].upper()} / {record['divisor']:g}, with classes paired by {class_rule}; "
        "check --head, --preset, --resize, --channel-order, --divisor and --model-names"
    )
    source = detector.sources["head"]
    is_guess = source == "output" or (source == "metadata and output" and class_rule == "position")
    if is_guess:
        stop(
            "next-to-nothing-found",
            f"{message}. If all of that is right, confirm it with --head {record['head']}",
        )
    elif detector.sources["preprocessing"] == "assumed":
        stop("next-to-nothing-found", f"{message}. Nothing states how its images are prepared")
    else:
        warn("next-to-nothing-found", message)


def suggest_tiles(detector: Detector, scope: Scope, image_sizes: Mapping[object, tuple[int, int]]) -> bool:
    """Warn, and say so, if shrinking the images leaves most objects only a few pixels wide."""
    spec, rows = detector.spec, np.flatnonzero((scope.object_images != ABSENT) & ~scope.truth.crowd)
    if spec.tile or spec.takes == "image" or not len(rows):
        return False
    _, _, height, width = detector.input_shape
    sizes = np.array([image_sizes.get(image, (width, height)) for image in scope.images.ids.tolist()])
    ratios = np.divide((width, height), sizes)[scope.object_images[rows]]
    scales = ratios.max(axis=1) if spec.resize == "short-side" else ratios.min(axis=1)
    widths = scope.truth.boxes[rows, 2:].min(axis=1) * scales
    if np.mean((widths < _FEW_PIXELS) & (scales < _MUCH_SMALLER)) <= 0.5:
        return False
    warn(
        "objects-shrunk",
        f"the images are shrunk to {np.median(scales):.0%} of their size, which leaves half of the objects "
        f"under {np.median(widths):.0f} pixels wide; --tile {max(width, height)} runs them in tiles at their "
        "own size",
    )
    return True
