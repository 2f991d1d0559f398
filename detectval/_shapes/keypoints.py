"""Keypoints, and object keypoint similarity (OKS)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, as_numbers, require_finite
from detectval._decisions import stop
from detectval._jit import helper, kernel, map_row_blocks, run_parallel
from detectval._shapes._shape import (
    Comparing,
    IouType,
    RowName,
    Shape,
    ShapedRows,
    Similarity,
    as_pairs,
    grown,
    mapped_points,
    read_only,
)
from detectval.errors import InputError, warn
from detectval.ops._geometry import larger, smaller

_X, _Y, _VISIBILITY = range(3)
_VISIBLE = 2
_PAIRS_AT_ONCE = 1 << 16
_LARGEST_FRACTION = 1.5  # points may lie somewhat outside their image
_SURELY_PIXELS = 16
_SAMPLED_OBJECTS, _FEWEST_POINTS = 200, 5
_UNEXPLAINED_VARIANCE, _CHANCE_FITS = 0.2, 0.05  # of an object's points, and of the sampled objects
_COCO_EPSILON, _ULTRALYTICS_EPSILON = float(np.spacing(1)), 1e-7
_SHARE_OF_BOX = 0.53
_NEGLIGIBLE_EXPONENT = 4.7  # exp(-4.7) < 0.01

_COCO_POINTS = 17
_COCO_LIMBS = ([3, 1, 0, 2, 4], [9, 7, 5, 6, 8, 10], [15, 13, 11, 12, 14, 16], [5, 11], [6, 12])
_LEAST_CONFIDENCE = 0.25  # a detection's third number is a confidence; below this, the point is a guess


class Keypoints(Shape):
    field = noun = "keypoints"
    gives_size = False

    def __init__(self, points: Array, stated_counts: Array | None = None) -> None:
        """Hold the points.

        `stated_counts` is COCO's `num_keypoints`, which pycocotools believes rather than the points.
        """
        self.points = read_only(points)  # (rows, points, 3): x, y, visibility
        self.stated_counts = stated_counts

    @staticmethod
    def assumed_areas(xywh: Array) -> Array:
        """Estimate areas from boxes.

        OKS needs the area of the object itself, which Ultralytics takes to be a share of its box.
        """
        return xywh[:, 2] * xywh[:, 3] * _SHARE_OF_BOX

    @classmethod
    def of(cls, values: Any, name: RowName | None = None) -> Keypoints:
        """Build poses from arrays. Points without a visibility are all visible."""
        points = as_numbers(values, cls.field)
        if points.ndim and not len(points):
            return cls(np.empty((0, 0, 3)))
        if points.ndim == 2 and points.shape[1] % 3 == 0:
            points = points.reshape(len(points), -1, 3)
        if points.ndim != 3 or points.shape[2] not in (2, 3):
            raise InputError(
                "keypoints must have shape (N, points, 3), (N, points, 2) or (N, 3 * points), "
                f"not {points.shape}"
            )
        require_finite(points, cls.field, name)
        return cls(
            points.copy() if points.shape[2] == 3 else np.insert(points, _VISIBILITY, _VISIBLE, axis=2)
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Keypoints]) -> Keypoints:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(counts := sorted({part.points.shape[1] for part in parts})) > 1:
            raise InputError(f"some poses have {counts[0]} keypoints and others {counts[-1]}")
        is_stated = any(part.stated_counts is not None for part in parts)
        stated = np.concatenate([part.counts() for part in parts]) if is_stated else None
        return cls(np.concatenate([part.points for part in parts]), stated)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> Keypoints:
        return Keypoints(self.points[rows], None if self.stated_counts is None else self.stated_counts[rows])

    def stand_ins(self, xywh: Array) -> Keypoints:
        return Keypoints(np.zeros((len(xywh), *self.points.shape[1:])))

    def public(self) -> Array:
        return read_only(self.points)

    def arrays(self) -> dict[str, Array | None]:
        return {"points": self.points, "stated_counts": self.stated_counts}

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> Keypoints:
        return cls(arrays["points"], arrays.get("stated_counts"))

    def labelled(self) -> Array:
        return np.count_nonzero(self.points[:, :, _VISIBILITY] > 0, axis=1)

    def counts(self) -> Array:
        """Return how many points of each row are labelled, or are said to be."""
        return self.labelled() if self.stated_counts is None else self.stated_counts

    def bounds(self) -> Array:
        """Return the box round all points, labelled or not, as in pycocotools."""
        boxes = np.zeros((len(self), 4))
        if self.points.size:
            map_row_blocks(lambda rows: _fill_bounds(self.points[rows], boxes[rows]), len(self))
        return boxes

    def outline(self, row: int) -> list[Array]:
        """Return a dot for each point that is there, and the limbs if the points are as many as COCO's."""
        points, confidences = self.points[row, :, :_VISIBILITY], self.points[row, :, _VISIBILITY]
        is_there = confidences >= _LEAST_CONFIDENCE
        if not is_there.any():  # a pose that is all guesses must still be seen; unlabelled points are zeros
            is_there = self.points[row].any(axis=1)
        chains = _COCO_LIMBS if len(points) == _COCO_POINTS else ()
        limbs = [chain[at : at + 2] for chain in chains for at in range(len(chain) - 1)]
        return [points[ends] for ends in limbs if is_there[ends].all()] + list(points[is_there, None])

    def mapped(self, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> Keypoints:
        points = self.points.copy()
        points[:, :, :_VISIBILITY] = mapped_points(points[:, :, :_VISIBILITY], scale, offset)
        return Keypoints(points, self.stated_counts)


class _Poses(NamedTuple):
    found: Array
    objects: Array
    boxes: Array
    scales: Array  # each object's area, and a little more
    labelled: Array  # how many points of each object
    variances: Array
    weights: Array  # their reciprocals


class KeypointSimilarity(Similarity):
    """COCO ignores an object with no labelled point; for Ultralytics it is a miss."""

    def __init__(self, truth: ShapedRows, found: ShapedRows, how: Comparing) -> None:
        objects, poses = (_with_points(table, len(how.sigmas)) for table in (truth, found))
        labelled = objects.labelled()
        if how.convention == "ultralytics":
            scales = Keypoints.assumed_areas(truth.boxes) + _ULTRALYTICS_EPSILON
            self._term_counts, self._padding = labelled, _ULTRALYTICS_EPSILON
        else:
            scales = truth.areas + _COCO_EPSILON
            self._term_counts, self._padding = np.where(labelled, labelled, len(how.sigmas)), 0.0
            self.also_ignored = objects.counts() == 0
        variances = (np.array(how.sigmas, np.float64) * 2) ** 2
        self._poses = _Poses(
            poses.points, objects.points, truth.boxes, scales, labelled, variances, 1 / variances
        )
        self._threads = how.threads

    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        """Return the OKS of each pair.

        NumPy takes the exponentials and the sums, since Numba's differ from them in the last bit.

        Its order of summing depends on the number of terms, so pairs go in groups with equally many.
        """
        detection_rows, object_rows, _ = as_pairs(detection_rows, object_rows, is_region)
        similarities = np.zeros(len(object_rows))

        def compare(first: int) -> None:
            pairs = np.arange(first, min(first + _PAIRS_AT_ONCE, len(object_rows)))
            pairs = pairs[: _keep_promising(self._poses, detection_rows, object_rows, float(floor), pairs)]
            term_counts = self._term_counts[object_rows[pairs]]
            for count in np.unique(term_counts[term_counts > 0]).tolist():
                group = pairs[term_counts == count]
                room = np.empty(len(group) * count + 1)
                _fill_exponents(self._poses, detection_rows[group], object_rows[group], room)
                terms = np.exp(room[:-1], out=room[:-1]).reshape(-1, count)
                similarities[group] = terms.sum(axis=1) / (count + self._padding)

        run_parallel(compare, range(0, len(object_rows), _PAIRS_AT_ONCE), self._threads)
        return similarities

    def reach(self) -> tuple[Array, Array]:
        poses = self._poses
        boxes = Keypoints(poses.objects).bounds()
        unlabelled = poses.boxes[poses.labelled == 0]
        boxes[poses.labelled == 0] = grown(unlabelled, unlabelled[:, 2:].max(axis=1))
        margins = np.sqrt(2 * _NEGLIGIBLE_EXPONENT * poses.variances.max(initial=0) * np.abs(poses.scales))
        return Keypoints(poses.found).bounds(), grown(boxes, margins)

    def check(self, detection_images: Array, object_images: Array) -> None:
        """Stop if points were left as fractions of the image, as YOLO's pose labels hold them."""
        found, objects = (points[:, :, :_VISIBILITY] for points in (self._poses.found, self._poses.objects))
        if found[:1].max(initial=0) > _LARGEST_FRACTION:  # the first pose nearly always settles it
            return
        if not 0 < found.max(initial=0) <= _LARGEST_FRACTION or objects.max(initial=0) <= _SURELY_PIXELS:
            return
        # An untrained model's points are as small, but no scale lays them on an object.
        is_telling = (object_images >= 0) & (self._poses.labelled >= min(_FEWEST_POINTS, found.shape[1]))
        rows = np.flatnonzero(is_telling & np.isin(object_images, detection_images))
        fits = [
            _fits_when_scaled(found[detection_images == object_images[row]], self._poses.objects[row])
            for row in rows[:: len(rows) // _SAMPLED_OBJECTS + 1]
        ]
        (stop if sum(fits) > _CHANCE_FITS * len(fits) else warn)(
            "keypoints-look-normalised",
            "The detections' keypoints look like fractions of the image, but the truth's are in pixels. "
            "Multiply them by the image's width and height.",
        )


def _fits_when_scaled(poses: Array, wanted: Array) -> bool:
    """Return whether the best scale for each axis lays one of the poses on an object's labelled points."""
    is_labelled = wanted[:, _VISIBILITY] > 0
    poses, points = poses[:, is_labelled], wanted[is_labelled, :_VISIBILITY]
    scales = (poses * points).sum(axis=1) / ((poses * poses).sum(axis=1) + _COCO_EPSILON)
    errors = ((poses * scales[:, None] - points) ** 2).mean(axis=(1, 2))
    return bool(errors.min() <= _UNEXPLAINED_VARIANCE * points.var(axis=0).mean() + _ULTRALYTICS_EPSILON)


def _with_points(table: ShapedRows, count: int) -> Keypoints:
    poses = Keypoints.held_by(table)
    if not len(poses):
        return Keypoints(np.empty((0, count, 3)))
    if poses.points.shape[1] != count:
        raise InputError(
            f"{table!r} has {poses.points.shape[1]} keypoints each, but there are {count} sigmas. Truth "
            "and detections need the same points, and keypoint_sigmas (--keypoint-sigmas) one value for each"
        )
    return poses


@kernel
def _fill_bounds(points: Array, boxes: Array) -> None:
    for row in range(len(points)):
        for axis in range(2):
            low = high = points[row, 0, axis]
            for point in range(1, points.shape[1]):
                low, high = smaller(low, points[row, point, axis]), larger(high, points[row, point, axis])
            boxes[row, axis], boxes[row, axis + 2] = low, high - low


@helper
def _beyond_reach(value: float, start: float, extent: float) -> float:
    """Return how far `value` lies outside one side of a box that is grown by its own length either way."""
    return larger(0.0, (start - extent) - value) + larger(0.0, value - (start + extent * 2))


@helper
def _squared_distance(found: Array, wanted: Array, box: Array, is_labelled: bool) -> float:
    """Return the squared distance from the object's point or, if it has no labelled one, from the
    surroundings of its box.
    """
    if is_labelled:
        across, down = found[_X] - wanted[_X], found[_Y] - wanted[_Y]
    else:
        across, down = _beyond_reach(found[_X], box[0], box[2]), _beyond_reach(found[_Y], box[1], box[3])
    return across * across + down * down


@kernel
def _fill_exponents(poses: _Poses, detection_rows: Array, object_rows: Array, exponents: Array) -> None:
    """Write OKS's exponents by pycocotools' arithmetic, operation for operation.

    The next term overwrites one that does not count.
    """
    term = np.uint64(0)
    for pair in range(len(object_rows)):
        row = object_rows[pair]
        found, wanted, box = poses.found[detection_rows[pair]], poses.objects[row], poses.boxes[row]
        is_labelled, scale = poses.labelled[row] > 0, poses.scales[row]
        for point in range(len(found)):
            distance = _squared_distance(found[point], wanted[point], box, is_labelled)
            exponents[term] = -(distance / poses.variances[point] / scale / 2)
            term += np.uint64((wanted[point, _VISIBILITY] > 0) | (not is_labelled))


@helper
def _may_reach(poses: _Poses, detection: int, row: int, floor: float) -> bool:
    """Return whether the OKS can reach the floor.

    It goes by exp(-x) <= (1 - x / 8) ** 4 for x from 0 to 8, and exp(-x) < 0.001 beyond.
    """
    found, wanted, box = poses.found[detection], poses.objects[row], poses.boxes[row]
    is_labelled, per_area, margin = poses.labelled[row] > 0, 1 / (16 * poses.scales[row]), 0.0
    for point in range(len(found)):
        distance = _squared_distance(found[point], wanted[point], box, is_labelled)
        root = larger(1 - distance * poses.weights[point] * per_area, 0.0)
        counts = (wanted[point, _VISIBILITY] > 0) | (not is_labelled)
        margin += ((root * root) * (root * root) + (0.001 - floor)) * counts
    return not margin < 0


@kernel
def _keep_promising(
    poses: _Poses, detection_rows: Array, object_rows: Array, floor: float, pairs: Array
) -> int:
    """Move the pairs that may reach the floor to the front."""
    kept = 0
    for position in range(len(pairs)):
        pairs[kept] = pair = pairs[position]
        kept += _may_reach(poses, detection_rows[pair], object_rows[pair], floor)
    return kept


KEYPOINTS = IouType("keypoints", Keypoints, KeypointSimilarity, "OKS")
