"""Faults of the detections as a whole."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval.data.internal import ABSENT, positions
from detectval.detection._diagnosis.case import Case, first_of_each, some_of
from detectval.detection._diagnosis.signs import mark_images_with_twins, negative_size_count
from detectval.errors import Notice

_FEWEST = 3  # fewer of anything may be chance
_SAMPLE = 1000

_ROUNDED_ONE = 1.001
_LEAST_PERCENT = 15  # logits stay below this

_REPEATED_SHARE = 0.1
_TWINS_SAMPLE = 20_000

_BARE_SHARE = 0.01
_SINGLES_SHARE = 0.25
_BARE_PER_SINGLE = 3
_GAIN_FROM_FEW = 1.02  # a few bare images are worth a word only if they matter
_CHANCE = 1e-4
_HARD_IMAGES = 0.02  # the share on which even a good model finds nothing
_MISSES_CLUSTER = 1.5  # how much more often than by chance all of an image's objects are missed

_HIGH_SCORE = 0.2
_ROUND_SCORE = 0.05
_FEWEST_SCORES = 10
_MANY_SCORES = 50
_EDGE_SCORES = 10
_PILED_UP = 1.5
_USEFUL_PRECISION = 0.5
_FULL_RECALL = 0.95
_LOW_RECALL = 0.7


def no_detections(case: Case) -> Notice | None:
    if len(case.detections):
        return None
    return Notice(
        "no-detections",
        "There are no detections, so every object is missed. Check the file and the model's score threshold.",
    )


def undeclared_classes(case: Case) -> Notice | None:
    rows = case.of_undeclared_class(case.detections)
    if not len(rows) or "unknown-class-names" in dict(case.detections.warnings):
        return None
    return Notice(
        "undeclared-detection-classes",
        f"{len(rows):,} of {len(case.detections):,} detections have a class that is not declared among the "
        f"ground truth's categories ({some_of(case.detections.class_ids[rows])}), and go unscored. If the "
        "model numbers its classes differently, use --class-ids or --names.",
    )


def negative_sizes(case: Case) -> Notice | None:
    boxes = case.detections.boxes
    if not case.compares_boxes or not (count := negative_size_count(case.detections)):
        return None
    ordered = np.hstack([boxes[:, :2] + np.minimum(boxes[:, 2:], 0), np.abs(boxes[:, 2:])])
    ap = case.ap_with(detections=case.detections.replace_unchecked(boxes=ordered))
    fix = f"With their corners in order, {case.would_be(ap)}" if ap > case.ap else "Check the box format"
    return Notice(
        "negative-sizes",
        f"{count:,} of {len(boxes):,} detections have a negative width or height, and match nothing. {fix}.",
    )


def equal_scores(case: Case) -> Notice | None:
    scores = case.detections.scores
    if len(scores) < _FEWEST or scores[0] != scores[-1] or scores.min() != scores.max():
        return None
    backwards = case.ap_with(detections=case.detections[::-1], score_ties="by-row")
    return Notice(
        "equal-scores",
        f"All {len(scores):,} detections have the same score, {scores[0]:g}, so AP depends on their order "
        f"(in reverse it is {backwards:.3f}). Save the model's real scores.",
    )


def scores_above_one(case: Case) -> Notice | None:
    scores, threshold = case.detections.scores, case.result.score_threshold
    if (highest := scores.max(initial=0)) <= _ROUNDED_ONE or not 0 < threshold <= 1:
        return None
    looks_like = "percent" if scores.min() >= 0 and _LEAST_PERCENT < highest <= 100 else "logits"
    return Notice(
        "scores-above-one",
        f"Scores reach {highest:g}, as if they were {looks_like}. AP does not mind, but the counts, "
        f"precision and recall are taken at {threshold:g}, which {np.mean(scores >= threshold):.0%} "
        "of the detections pass. Bring the scores into 0 to 1, or give --at-score on their scale.",
    )


def written_twice(case: Case) -> Notice | None:
    found, images = case.detections, case.scope.detection_images
    marked = np.zeros(len(case.scope.images), bool)
    entries = case.table.pages[0]
    for step in (len(entries) // _TWINS_SAMPLE | 1, 1):  # odd, so as not to fall between every two pairs
        mark_images_with_twins(entries, found.boxes, images, step, marked)
        if not marked.any():
            return None
    rows = np.flatnonzero(marked[images] & (images != ABSENT))
    is_first = first_of_each(
        images[rows], case.scope.detection_classes[rows], found.scores[rows], found.boxes[rows]
    )
    repeats = rows[~is_first]
    # Clipping can make two boxes equal; a second writing doubles whole images.
    in_image, repeated = (np.bincount(images[chosen], minlength=len(marked)) for chosen in (rows, repeats))
    doubled = (repeated > 1) & (2 * repeated >= in_image)
    if not doubled.any() and len(repeats) < _REPEATED_SHARE * len(found):
        return None
    ap = case.ap_with(detections=found[np.delete(np.arange(len(found)), repeats)])
    return Notice(
        "repeated-detections",
        f"{len(repeats):,} of {len(found):,} detections are exact duplicates, as if results were written "
        f"twice (images {some_of(found.image_ids[repeats])}). Without them, {case.would_be(ap)}.",
    )


def partial_coverage(case: Case) -> Notice | None:
    """A weak model leaves images bare too, but then many others get just one detection, and none in a row."""
    scope, table = case.scope, case.table
    bare = np.zeros(len(scope.images), bool)
    # A model of fewer classes has nothing to find on the other classes' images.
    findable = table.object_counted[0] & (np.diff(table.starts) > 0)[table.object_classes]
    object_images = scope.object_images[table.object_rows[findable]]
    bare[object_images] = True
    labelled = bare.copy()
    images = scope.detection_images
    run_starts = images[np.flatnonzero(images[1:] != images[:-1]) + 1]
    bare[run_starts[run_starts != ABSENT]] = False
    bare[images[:1][images[:1] != ABSENT]] = False
    if not len(images) or bare.sum() < max(_FEWEST, _BARE_SHARE * labelled.sum()):
        return None

    # Count anew, with the detections of every class.
    rows = positions(case.detections.image_ids, scope.images.ids)
    counts = np.bincount(rows[rows != ABSENT], minlength=len(bare))
    bare, covered = labelled & (counts == 0), counts > 0
    if not covered.any() or bare.sum() < max(_FEWEST, _BARE_SHARE * labelled.sum()):
        return None
    singles = np.count_nonzero(counts == 1)
    too_many = (
        counts.sum() >= _FEWEST**2
        and singles < _SINGLES_SHARE * covered.sum()
        and bare.sum() >= _BARE_PER_SINGLE * (singles + 1)
    )
    as_listed = positions(case.truth.images.ids, scope.images.ids)
    as_listed = as_listed[as_listed != ABSENT]
    in_a_row = _has_long_run(bare[labelled]) or _has_long_run(bare[as_listed][labelled[as_listed]])
    objects = np.bincount(object_images, minlength=len(bare))
    if not (too_many or in_a_row or _defies_recall(objects[labelled], counts[labelled])):
        return None
    ap = case.ap_with(images=scope.images.ids[covered])
    if bare.sum() < _FEWEST**2 and ap < case.ap * _GAIN_FROM_FEW:
        return None
    return Notice(
        "partial-results",
        f"The results cover {covered.sum():,} of {len(covered):,} images, as if the model ran on a subset; "
        f"{bare.sum():,} images have objects but no detections ({some_of(scope.images.ids[bare])}). On the "
        f"covered images alone, {case.would_be(ap)}. Run the model on all of them, or choose images with "
        "--only-images.",
    )


def _defies_recall(objects: Array, detections: Array) -> bool:
    """Whether a model that finds so much on some images would hardly find nothing on so many others."""
    covered = detections > 0
    # An image's first detection is what makes it covered, so only the others say how much is found.
    found, sought = (np.minimum(detections, objects)[covered] - 1).sum(), (objects[covered] - 1).sum()
    recall = found / (sought + _FEWEST)
    expected = _HARD_IMAGES + _MISSES_CLUSTER * float(np.mean((1 - recall) ** objects))
    share = 1 - float(covered.mean())
    if not expected < share < 1:
        return False
    surprise = share * math.log(share / expected) + (1 - share) * math.log((1 - share) / (1 - expected))
    return math.exp(-len(objects) * surprise) < 10 * _CHANCE  # Chernoff bounds the binomial tail loosely


def _has_long_run(bare: Array) -> bool:
    """Whether the first or the last images are bare for longer than a shuffle would leave them."""
    covered = np.flatnonzero(~bare)
    if not len(covered):
        return False
    run = max(covered[0], len(bare) - 1 - covered[-1])
    steps = np.arange(run)
    return bool(np.prod((bare.sum() - steps) / (len(bare) - steps)) < _CHANCE)


def cut_at_high_score(case: Case) -> Notice | None:
    """Scores stop dead, where they were piling up or where the PR curve had far to go."""
    scores = case.detections.scores
    if len(scores) < _FEWEST_SCORES or scores[:_SAMPLE].min() < _HIGH_SCORE:
        return None
    scores = np.sort(scores)
    lowest, highest = scores[0], scores[-1]
    if not _HIGH_SCORE <= lowest < highest <= 1:
        return None
    cut = math.floor(round(lowest / _ROUND_SCORE, 6)) * _ROUND_SCORE
    distinct = np.unique(scores)[:_EDGE_SCORES]
    edge = distinct[-1] - lowest
    if lowest - cut > edge / 2:
        if edge > _EDGE_SCORES * (highest - lowest) / len(scores) * _PILED_UP:
            return None  # no round number, and the scores thin out
        cut = math.floor(lowest * 100) / 100
    end = case.result.operating_point(lowest)
    if len(scores) < _MANY_SCORES and (
        end.recall > _LOW_RECALL or (1 - lowest) ** len(scores) > _CHANCE / 10
    ):
        return None
    ends_early = end.precision > max(end.recall, _USEFUL_PRECISION)
    piled_up = np.mean(scores < lowest + (highest - lowest) / 4) > _PILED_UP / 4
    if not end.recall < _FULL_RECALL or not (
        ends_early or (piled_up and end.precision > _USEFUL_PRECISION / 2)
    ):
        return None
    return Notice(
        "scores-cut",
        f"No detection scores under {cut:.2f}, so the results seem cut at that threshold. The PR curve stops "
        f"at recall {end.recall:.2f} with precision still {end.precision:.2f}, and AP is not comparable with "
        "published figures. Save detections down to a score of 0.001.",
    )
