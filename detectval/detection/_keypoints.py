"""Object keypoint similarity (OKS) for the matcher."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.data import Detections, GroundTruth
from detectval.detection._matching.similarity import Cells
from detectval.detection._scoping import Scope
from detectval.errors import InputError, Notice, warn

_EPSILON = float(np.spacing(1))
_PAIRS_AT_ONCE = 1 << 14  # their terms fit in cache
_LARGEST_FRACTION = 1.5  # points may lie somewhat outside their image
_SURELY_PIXELS = 16
_X, _Y, _VISIBILITY = range(3)


class CountedTruth(GroundTruth):
    """Truth that states how many points each object has labelled, as COCO's `num_keypoints` does.

    pycocotools believes that count, not the points, when it decides which objects to ignore.
    """

    _ROW_FIELDS = (*GroundTruth._ROW_FIELDS, "keypoint_counts")  # type: ignore[assignment]

    keypoint_counts: Array


class _Poses(NamedTuple):
    found: Array
    objects: Array
    boxes: Array
    areas: Array
    labelled: Array  # how many points of each object
    variances: Array


class KeypointSimilarity:
    """A similarity. Objects with no labelled point do not count."""

    def __init__(self, scope: Scope, sigmas: Sequence[float]) -> None:
        truth = scope.truth
        objects, found = (_keypoints_of(table, len(sigmas)) for table in (truth, scope.detections))
        labelled = (objects[:, :, _VISIBILITY] > 0).sum(axis=1)
        self._poses = _Poses(found, objects, truth.boxes, truth.areas, labelled, (np.array(sigmas) * 2) ** 2)
        self.also_ignored = (truth.keypoint_counts if isinstance(truth, CountedTruth) else labelled) == 0

    def __call__(self, cells: Cells) -> Array:
        """NumPy takes the exponentials and the sums, since Numba's differ from them in the last bit.

        Its order of summing depends on the number of terms, so pairs go in groups with equally many.
        """
        poses = self._poses
        detection_rows, object_rows = _pairs(cells)
        term_counts = np.where(poses.labelled, poses.labelled, len(poses.variances))[object_rows]
        similarities = np.empty(len(object_rows))
        for count in np.unique(term_counts).tolist():
            group = np.flatnonzero(term_counts == count)
            for pairs in np.split(group, range(_PAIRS_AT_ONCE, len(group), _PAIRS_AT_ONCE)):
                exponents = np.empty((len(pairs), count))
                _fill_exponents(poses, detection_rows[pairs], object_rows[pairs], exponents)
                similarities[pairs] = np.exp(exponents).sum(axis=1) / count
        return similarities

    def warn(self) -> tuple[Notice, ...]:
        """Of points that were left as fractions of the image, as YOLO's pose labels hold them."""
        found, objects = (points[:, :, :_VISIBILITY] for points in (self._poses.found, self._poses.objects))
        if not (0 < found.max(initial=0) <= _LARGEST_FRACTION and objects.max(initial=0) > _SURELY_PIXELS):
            return ()
        message = "The detections' keypoints look like fractions of the image, but the truth's are in pixels."
        return (warn("keypoints-look-normalised", message),)


def _keypoints_of(table: GroundTruth | Detections, count: int) -> Array:
    if not len(table):
        return np.empty((0, count, 3))
    if table.keypoints is None:
        raise InputError(
            f"there are no keypoints in {table!r}; give it `keypoints`, or read a COCO file with "
            "iou_type='keypoints'"
        )
    if table.keypoints.shape[1] != count:
        raise InputError(
            f"{table!r} has {table.keypoints.shape[1]} keypoints each, but there are {count} sigmas. Truth "
            "and detections need the same points, and keypoint_sigmas (--keypoint-sigmas) one value for each"
        )
    return table.keypoints


def _pairs(cells: Cells) -> tuple[Array, Array]:
    """The detection row and the object row of every entry of every cell's matrix."""
    detections = cells.detection_ends - cells.detection_starts
    lengths = np.repeat(cells.object_ends - cells.object_starts, detections)
    shifts = np.repeat(cells.object_starts, detections) - (np.cumsum(lengths) - lengths)
    places = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return np.repeat(cells.detection_rows, lengths), cells.object_rows[places]


@helper
def _beyond_reach(value: float, start: float, extent: float) -> float:
    """How far `value` lies outside one side of a box that is grown by its own length either way."""
    return max(0.0, (start - extent) - value) + max(0.0, value - (start + extent * 2))


@kernel
def _fill_exponents(poses: _Poses, detection_rows: Array, object_rows: Array, exponents: Array) -> None:
    """pycocotools' arithmetic, operation for operation."""
    for pair in range(len(exponents)):
        row = object_rows[pair]
        found, wanted, box = poses.found[detection_rows[pair]], poses.objects[row], poses.boxes[row]
        term = 0
        for point in range(len(poses.variances)):
            if not poses.labelled[row]:
                across = _beyond_reach(found[point, _X], box[0], box[2])
                down = _beyond_reach(found[point, _Y], box[1], box[3])
            elif wanted[point, _VISIBILITY] > 0:
                across, down = found[point, _X] - wanted[point, _X], found[point, _Y] - wanted[point, _Y]
            else:
                continue
            squared = across * across + down * down
            exponents[pair, term] = -(squared / poses.variances[point] / (poses.areas[row] + _EPSILON) / 2)
            term += 1
