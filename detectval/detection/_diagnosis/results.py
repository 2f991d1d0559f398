"""Faults of the detections as a whole."""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._jit import kernel
from detectval.data._ids import ABSENT, positions
from detectval.detection._diagnosis.case import LEAST_AP_GAIN, Case, Fault, Finding, some_of
from detectval.detection._scope import PADDING_CLASS, padding_rows
from detectval.errors import Notice

_FEWEST = 3  # fewer of anything may be chance
_SAMPLE = 1000

_REPEATED_SHARE = 0.1
_COLLAPSED_SHARE = 0.9  # of repeats: such a model gives one box many times
_TWINS_SAMPLE = 20_000

_BARE_SHARE = 0.01
_SINGLES_SHARE = 0.25
_BARE_PER_SINGLE = 3
_MANY_OBJECTS = (3, 5)  # on one image; each is tried
_FEWEST_BUSY = 5
_GAIN_FROM_FEW = 1.02  # a few bare images are worth a word only if they matter
_CHANCE = 1e-4
_HARD_IMAGES = 0.02  # the share on which even a good model finds nothing
_MISSES_CLUSTER = 1.5  # how much more often than by chance all of an image's objects are missed

_HIGH_SCORE, _VERY_HIGH_SCORE = 0.2, 0.45
_ROUND_SCORE = 0.05
_FEWEST_SCORES = 10
_MANY_SCORES = 50
_EDGE_SCORES = 10
_PILED_UP = 1.5
_USEFUL_PRECISION = 0.5
_FULL_RECALL = 0.95
_LOW_RECALL = 0.7


def no_detections(case: Case) -> Finding:
    if len(case.detections):
        return None
    return Notice(
        "no-detections",
        "There are no detections, so every object is missed. Check the file and the model's score threshold.",
    )


def undeclared_classes(case: Case) -> Finding:
    rows = case.of_undeclared_class(case.detections)
    if not len(rows) or any(each.question == "unknown-classes" for each in case.detections.reading):
        return None
    return Notice(
        "undeclared-detection-classes",
        f"{len(rows):,} of {len(case.detections):,} detections have a class that is not declared among the "
        f"ground truth's categories ({some_of(case.detections.class_ids[rows])}), and go unscored. If the "
        "model numbers its classes differently, use --class-ids or --names.",
    )


def negative_sizes(case: Case) -> Finding:
    boxes = case.detections.boxes
    if not case.compares_boxes or not (count := _count_negative_sizes(boxes)):
        return None
    count -= _count_negative_sizes(boxes[padding_rows(case.detections)])
    message = f"{count:,} of {len(boxes):,} detections have a negative width or height, and match nothing."
    return Notice("negative-sizes", message) if count else None


@kernel
def _count_negative_sizes(boxes: Array) -> int:
    count = 0
    for row in range(len(boxes)):
        count += (boxes[row, 2] < 0) | (boxes[row, 3] < 0)
    return count


def padding(case: Case) -> Finding:
    """Note the rows of class -1 that fill batches up to a fixed size."""
    class_ids = case.scope.classes.ids.tolist()
    if PADDING_CLASS not in class_ids:
        if count := sum(len(padding_rows(table)) for table in (case.truth, case.detections)):
            note = (
                f"{count:,} rows of class {PADDING_CLASS}, with no size or no score, are left out as padding."
            )
            decide("padding", "left-out", "evidence", note)
    elif not case.truth.classes.declared and len(class_ids) > 1:
        return Notice(
            "padding-rows",
            f"Some rows have the class {PADDING_CLASS}, which is scored like any other. If they are padding, "
            "or "
            "objects to ignore, leave them out.",
        )
    return None


def equal_scores(case: Case) -> Finding:
    scores = case.detections.scores
    if len(scores) < _FEWEST or scores[0] != scores[-1] or scores.min() != scores.max():
        return None
    backwards = case.ap_with(detections=case.detections[::-1], score_ties="by-row")
    return Notice(
        "equal-scores",
        f"All {len(scores):,} detections have the same score, {scores[0]:g}, so AP depends on their order "
        f"(in reverse it is {backwards:.3f}). Save the model's real scores.",
    )


def written_twice(case: Case) -> Finding:
    found, images = case.detections, case.scope.detection_images
    marked = np.zeros(len(case.scope.images), bool)
    entries = case.table.pages[0]
    for step in (len(entries) // _TWINS_SAMPLE | 1, 1):  # odd, so as not to fall between every two pairs
        _mark_images_with_twins(entries, found.boxes, images, step, marked)
        if not marked.any():
            return None
    rows = np.flatnonzero(marked[images] & (images != ABSENT))
    keys = [images[rows], case.scope.detection_classes[rows], found.scores[rows], found.boxes[rows]]
    repeats = np.delete(rows, np.unique(np.column_stack(keys), axis=0, return_index=True)[1])
    # Clipping can make two boxes equal; a second writing doubles whole images.
    in_image, repeated = (np.bincount(images[chosen], minlength=len(marked)) for chosen in (rows, repeats))
    doubled = (repeated > 1) & (2 * repeated >= in_image)
    if not doubled.any() and len(repeats) < _REPEATED_SHARE * len(found):
        return None
    ap = case.ap_with(detections=found[np.delete(np.arange(len(found)), repeats)])
    is_collapsed = len(repeats) >= _COLLAPSED_SHARE * len(found) or (found.boxes == found.boxes[0]).all()
    is_wrong = ap != case.ap and ap >= LEAST_AP_GAIN and not is_collapsed
    return (Fault if is_wrong and not found.origin.from_model else Notice)(
        "repeated-detections",
        f"{len(repeats):,} of {len(found):,} detections are exact duplicates, as if results were written "
        f"twice (images {some_of(found.image_ids[repeats])}). Without them, {case.would_be(ap)}.",
    )


@kernel
def _mark_images_with_twins(entries: Array, boxes: Array, images: Array, step: int, marked: Array) -> None:
    """Mark the images that may hold copies. Copies tie, so the match table lists them in a row."""
    for place in range(1, len(entries), step):
        entry, before = entries[place], entries[place - 1]
        ties = (entry.score == before.score) & (entry.rank == before.rank + 1)
        if ties and images[entry.row] == images[before.row] and boxes[entry.row, 2] == boxes[before.row, 2]:
            marked[images[entry.row]] = True


def partial_coverage(case: Case) -> Finding:
    """Find images that the model was never run on.

    A weak model leaves images bare too, but then many others get just one detection, and none in a row.
    """
    if case.detections.origin.from_model or case.detections.origin.on_all_images:
        return None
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
    is_scattered = too_many or _too_many_bare_images(objects[labelled], counts[labelled])
    cut, nearly_cut = _lowest_score_and_images_near_it(case.detections.scores, rows, covered)
    if _HIGH_SCORE <= cut <= 1:  # a threshold may have emptied the bare images, as it nearly did others
        is_scattered &= cut <= _VERY_HIGH_SCORE and _outnumber(bare, nearly_cut, covered)
    is_thin = nearly_cut | (counts == 1)
    are_busy_bare = cut <= _VERY_HIGH_SCORE and _are_busy_images_bare(objects, bare, is_thin, covered)
    if not (in_a_row or is_scattered or are_busy_bare):
        return None
    ap = case.ap_with(images=scope.images.ids[covered])
    if not ap >= LEAST_AP_GAIN or (bare.sum() < _FEWEST**2 and ap < case.ap * _GAIN_FROM_FEW):
        return None
    return Fault(
        "partial-results",
        f"The results cover {covered.sum():,} of {len(covered):,} images, as if the model ran on a subset; "
        f"{bare.sum():,} images have objects but no detections ({some_of(scope.images.ids[bare])}). On the "
        f"covered images alone, {case.would_be(ap)}. Run the model on all of them, or choose images with "
        "--only-images.",
    )


def _lowest_score_and_images_near_it(scores: Array, images: Array, covered: Array) -> tuple[float, Array]:
    """Return the lowest score, and for each image whether its best lies in the lowest third of the range."""
    cut, best = float(scores.min()), np.full(len(covered) + 1, -np.inf)  # the last is for ABSENT
    np.maximum.at(best, images, scores)
    return cut, covered & (best[:-1] < cut + (scores.max() - cut) / 3)


def _are_busy_images_bare(objects: Array, bare: Array, nearly_bare: Array, covered: Array) -> bool:
    """Return whether too many images of several objects are bare. A threshold empties those of few."""
    return any(
        (bare & busy).sum() >= _FEWEST_BUSY
        and (nearly_bare & busy).sum() < _SINGLES_SHARE * (covered & busy).sum()
        and _outnumber(bare & busy, nearly_bare & busy, covered & busy)
        for busy in (objects >= many for many in _MANY_OBJECTS)
    )


def _outnumber(bare: Array, nearly_bare: Array, covered: Array) -> bool:
    """Return whether far more images are bare than are nearly so, among enough to tell."""
    return bool(covered.sum() >= _FEWEST**2 and bare.sum() >= _BARE_PER_SINGLE * (nearly_bare.sum() + 1))


def _too_many_bare_images(objects: Array, detections: Array) -> bool:
    """Return whether a model that finds so much on some images would hardly miss so many others."""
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
    """Return whether the first or the last images are bare for longer than a shuffle would leave them."""
    covered = np.flatnonzero(~bare)
    if not len(covered):
        return False
    run = max(covered[0], len(bare) - 1 - covered[-1])
    steps = np.arange(run)
    return bool(np.prod((bare.sum() - steps) / (len(bare) - steps)) < _CHANCE / 20)


def cut_at_high_score(case: Case) -> Finding:
    """Find detections that were filtered at a score of 0.2 or more, where that costs AP."""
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
