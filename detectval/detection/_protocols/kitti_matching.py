"""The matching of KITTI's devkit: each object in turn takes a detection, anew at each score threshold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._jit import kernel
from detectval.detection._ordering import group
from detectval.detection._protocols.rules import Overlap
from detectval.detection._scope import Scope

PLACES = 41  # of the curve, one for each score threshold
_NONE = -1
_PAIRS_AT_ONCE = 1 << 22


class Pairs(NamedTuple):
    """Rows of objects and detections, in order of image, then object, then detection."""

    objects: Array
    detections: Array
    overlaps: Array

    def where(self, chosen: Array) -> Pairs:
        return Pairs(*(column[chosen] for column in self))


def pairs_of(scope: Scope, images: Array, overlap: Overlap) -> Pairs:
    """Return all that overlap, whatever their classes. `images` has each detection's place."""
    objects, _ = group(scope.object_images, len(scope.images))
    found, starts = group(images, len(scope.images))
    firsts, counts = starts[scope.object_images[objects]], np.diff(starts)[scope.object_images[objects]]
    parts = []
    for part in np.array_split(np.arange(len(objects)), counts.sum() // _PAIRS_AT_ONCE + 1):
        rows, others = objects[part].repeat(counts[part]), found[concat_ranges(firsts[part], counts[part])]
        pairs = Pairs(rows, others, overlap(others, rows, scope.truth.crowd[rows]))
        parts.append(pairs.where(pairs.overlaps > 0))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


class Curve:
    """The precision of one class at one level, when each image counts a whole number of times.

    `counts` is a mask of the objects. `is_regular` and `can_be_false` are masks of the detections; the
    second leaves out those in DontCare.
    """

    def __init__(
        self,
        scope: Scope,
        images: Array,
        candidates: Pairs,
        counts: Array,
        is_regular: Array,
        can_be_false: Array,
    ) -> None:
        scores = scope.detections.scores
        self.object_images = scope.object_images[counts]

        # The thresholds are scores of hits, when each object takes its candidate of the highest score.
        partners = np.empty(len(candidates.objects), np.int64)
        by_score = candidates._replace(overlaps=scores[candidates.detections])
        taken = partners[: _take(by_score, 0, len(partners), np.ones(len(scores), bool), partners)]
        hits = candidates.detections[taken[counts[candidates.objects[taken]]]]
        hits = _by_falling_score(hits[is_regular[hits]], scores)
        self._hit_scores, self._hit_images = scores[hits], images[hits]

        # From then on a short detection changes nothing, since only an object without a regular one takes it.
        regular, rows = candidates.where(is_regular[candidates.detections]), np.flatnonzero(is_regular)
        rows = _by_falling_score(rows, scores)
        starts = np.searchsorted(images[regular.detections], np.arange(len(scope.images) + 1))
        changes = np.zeros((len(scores), 2), np.int64)
        contenders = rows[np.isin(rows, regular.detections)]
        totals, is_free = np.zeros((len(scope.images), 2), np.int64), np.zeros(len(scores), bool)
        _admit(contenders, images, regular, starts, counts, can_be_false, is_free, partners, totals, changes)
        # What admitting each regular detection adds to the hits, and to the hits and false alarms.
        self._gains = changes[rows, 0], changes[rows, 0] + can_be_false[rows] - changes[rows, 1]
        self._scores, self._images = scores[rows], images[rows]

    def precisions(self, weights: Array) -> Array:
        """Return the curve's places, which are NaN if no object counts."""
        if not (objects := int(weights.take(self.object_images).sum())):
            return np.full(PLACES, np.nan)
        thresholds, scores = np.empty(PLACES), self._hit_scores.repeat(weights.take(self._hit_images))
        thresholds = thresholds[: _choose_thresholds(scores, objects, thresholds)]
        lasts, own = np.searchsorted(-self._scores, -thresholds, "right") - 1, weights.take(self._images)
        hits, judged = ((gains * own).cumsum()[lasts] for gains in self._gains)
        precisions = np.zeros(PLACES)
        precisions[: len(lasts)] = hits / np.where(judged, judged, np.nan)
        return np.where(np.isnan(precisions), np.nan, np.fmax.accumulate(precisions[::-1])[::-1])


def _by_falling_score(rows: Array, scores: Array) -> Array:
    return rows[np.argsort(-scores[rows], kind="stable")]


@kernel
def _take(pairs: Pairs, first: int, end: int, is_free: Array, partners: Array) -> int:
    """Let each object take its best free detection, the first of equals. Return how many pairs that lists."""
    count, best = 0, _NONE
    for pair in range(first, end):
        if is_free[pairs.detections[pair]] and (best == _NONE or pairs.overlaps[pair] > pairs.overlaps[best]):
            best = pair
        if best != _NONE and (pair + 1 == end or pairs.objects[pair + 1] != pairs.objects[pair]):
            is_free[pairs.detections[best]], partners[count] = False, best
            count, best = count + 1, _NONE
    return count


@kernel
def _admit(
    contenders: Array,
    images: Array,
    pairs: Pairs,
    starts: Array,
    counts: Array,
    can_be_false: Array,
    is_free: Array,
    partners: Array,
    totals: Array,
    changes: Array,
) -> None:
    """Admit detections one by one, and match the image again each time.

    `changes` gets what each adds to its image's `totals`: the hits, and the false alarms that are spared.
    """
    for row in contenders:
        image, hits, spared = images[row], 0, 0
        is_free[row] = True
        for pair in partners[: _take(pairs, starts[image], starts[image + 1], is_free, partners)]:
            is_free[pairs.detections[pair]] = True
            hits += 1 if counts[pairs.objects[pair]] else 0
            spared += 1 if can_be_false[pairs.detections[pair]] else 0
        changes[row, 0], changes[row, 1] = hits - totals[image, 0], spared - totals[image, 1]
        totals[image, 0], totals[image, 1] = hits, spared


@kernel
def _choose_thresholds(scores: Array, objects: int, thresholds: Array) -> int:
    """Choose the falling scores of hits whose recalls are nearest to steps of 1/40. Return their number."""
    count, target = 0, 0.0
    for place in range(len(scores)):
        is_next_nearer = (place + 2) / objects - target < target - (place + 1) / objects
        if count < PLACES and (place + 1 == len(scores) or not is_next_nearer):
            thresholds[count] = scores[place]
            count, target = count + 1, target + 1 / (PLACES - 1)
    return count
