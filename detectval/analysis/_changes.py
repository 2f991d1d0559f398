"""Why two detectors differ, object by object."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.analysis._errors import CLASS, ERROR_TYPES, LOCALISATION, error_breakdown
from detectval.analysis._images import Box, Image, MarkedImage, marked_images, object_boxes
from detectval.analysis._inspection import Inspection
from detectval.analysis._matching import NONE, Matching, matching_of
from detectval.analysis._thresholds import Choice, Goal, choose_threshold, pooled
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import ByClass
from detectval.errors import InputError

_IMAGES_SHOWN = 8
_LOSS_CAUSES = {
    "class": "given another class",
    "localisation": "placed badly",
    "low_score": "found below the threshold",
    "missed": "not found at all",
}


class ObjectChanges(NamedTuple):
    objects: int
    gained: int
    lost: int

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Shift(NamedTuple):
    """Means of the other's less the baseline's, over the objects that both find.

    Only one of the two hits need reach the score threshold, or the largest falls would go unseen.
    """

    objects: int
    score: float
    score_spread: float  # the mean size of the change, whichever way it goes
    similarity: float  # to the object
    x: float  # of the box's centre, in pixels
    y: float
    width: float  # as a fraction of the baseline's
    height: float

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


class ErrorChange(NamedTuple):
    """Counts are at the score threshold. Costs are in AP at the one IoU threshold, over all scores."""

    count_before: int
    count_after: int
    cost_before: float
    cost_after: float

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


class Rethreshold(NamedTuple):
    """Both at the score threshold, both at their best F1, and the other at the baseline's recall."""

    baseline: Choice
    other: Choice
    baseline_best: Choice
    other_best: Choice
    other_at_recall: Choice

    @property
    def wins_back(self) -> bool:
        """Return whether some threshold gives the other both the baseline's recall and its precision."""
        return not self.baseline.tp or self.other_at_recall.precision >= self.baseline.precision

    def to_dict(self) -> dict[str, Any]:
        return plain({**self._asdict(), "wins_back": self.wins_back})


@dataclass(frozen=True)
class DifferentImage:
    """An image on which two detectors differ, with the objects that the other gains and loses."""

    image: Image
    gained: tuple[Box, ...]
    lost: tuple[Box, ...]
    baseline: MarkedImage
    other: MarkedImage

    def to_dict(self) -> dict[str, Any]:
        return plain({"image": self.image, "gained": self.gained, "lost": self.lost})


@dataclass(frozen=True, eq=False)
class Changes:
    """How two detectors differ at a score threshold.

    An object is gained if only the other hits it, and lost if only the baseline does.
    """

    names: tuple[str, str]  # the baseline's and the other's
    score_threshold: float
    iou_threshold: float
    similarity: str  # its name, such as IoU
    gained: int
    lost: int
    both: int
    per_class: Mapping[str, ObjectChanges]
    per_size: Mapping[str, ObjectChanges]
    lost_to: Mapping[str, int]  # what the other does with the lost objects
    shift: Shift
    errors: Mapping[str, ErrorChange]
    rethreshold: Rethreshold
    images: tuple[DifferentImage, ...]  # the most different first

    @property
    def findings(self) -> list[str]:
        """Return sentences on the objects gained and lost, the shift of the rest, and other thresholds."""
        return list(
            filter(
                None,
                [
                    f"{self._turnover()} {self._loss_causes()}".strip(),
                    self._scores(),
                    self._threshold_advice(),
                ],
            )
        )

    @property
    def summary(self) -> str:
        return " ".join(self.findings)

    def _turnover(self) -> str:
        before, after = self.rethreshold.baseline.fp, self.rethreshold.other.fp
        alarms = (
            f"go from {before:,} to {after:,} ({after - before:+,})"
            if after != before
            else f"stay at {after:,}"
        )
        return (
            f"At score {self.score_threshold:g}, {self.names[1]} gains {self.gained:,} and loses "
            f"{self.lost:,} against the {self.both + self.lost:,} objects that {self.names[0]} finds, and "
            f"false alarms {alarms}."
        )

    def _loss_causes(self) -> str:
        fates = sorted(self.lost_to.items(), key=lambda fate: -fate[1])
        listed = [
            f"{count:,} {'is' if count == 1 else 'are'} {_LOSS_CAUSES[fate]}"
            for fate, count in fates
            if count
        ]
        joined = " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))
        return f"Of those lost, {joined}." if listed else ""

    def _scores(self) -> str:
        if not self.shift.objects:
            return ""
        return (
            f"On the objects that both hit, where one score or both reach {self.score_threshold:g}, its "
            f"scores move by {self.shift.score:+.3f} on average, and its "
            f"{self.similarity} with the truth by {self.shift.similarity:+.3f}."
        )

    def _threshold_advice(self) -> str:
        before, after, again = (
            self.rethreshold.baseline,
            self.rethreshold.other,
            self.rethreshold.other_at_recall,
        )
        if not before.tp or (after.tp >= before.tp and after.precision >= before.precision):
            return ""
        if not again.tp:
            return f"No threshold wins the loss back: it never reaches a recall of {before.recall:.3f}."
        judgement = "A new threshold wins" if self.rethreshold.wins_back else "No threshold wins all of"
        return (
            f"{judgement} the loss back: from score {again.rounded_threshold} up it has recall "
            f"{again.recall:.3f} and precision {again.precision:.3f}, against {before.recall:.3f} and "
            f"{before.precision:.3f}."
        )

    def to_dict(self) -> dict[str, Any]:
        return plain({**vars(self), "summary": self.summary})

    def __repr__(self) -> str:
        return f"Changes({self.gained:,} gained and {self.lost:,} lost at score>={self.score_threshold:g})"


class _Side(NamedTuple):
    """One detector. `objects` lists the same objects in the same order on both sides."""

    matching: Matching
    inspection: Inspection
    objects: Array

    @property
    def found_at(self) -> Array:
        return self.matching.found_at[self.objects]


def changes_between(baseline: Evaluation, other: Evaluation, names: tuple[str, str]) -> Changes:
    """Return how two evaluations differ at the baseline's score threshold."""
    results, cut = (baseline, other), baseline.score_threshold
    before, after = (
        _Side(matching_of(each, None), Inspection(each), objects)
        for each, objects in zip(results, paired_objects(baseline, other), strict=True)
    )
    was_hit, is_hit = before.found_at >= cut, after.found_at >= cut
    gained, lost = is_hit & ~was_hit, was_hit & ~is_hit
    return Changes(
        names,
        cut,
        before.matching.iou_threshold,
        before.matching.table.rules.similarity_name,
        gained=int(gained.sum()),
        lost=int(lost.sum()),
        both=int((was_hit & is_hit).sum()),
        per_class=_per_class(before, gained, lost),
        per_size=_per_size(before, gained, lost),
        lost_to=_loss_causes(before, after, lost, cut),
        shift=_shift(before, after, was_hit | is_hit),
        errors=_error_changes(before.inspection, after.inspection, cut),
        rethreshold=_rethreshold(before.matching, after.matching, cut),
        images=_most_different(before, after, gained, lost, cut),
    )


def _per_class(side: _Side, gained: Array, lost: Array) -> Mapping[str, ObjectChanges]:
    labels, places = np.unique(side.matching.object_labels[side.objects], return_inverse=True)
    counts = [
        np.bincount(each, minlength=len(labels)).tolist() for each in (places, places[gained], places[lost])
    ]
    return ByClass(side.matching.table.classes.take(labels), list(map(ObjectChanges, *counts)))


def _per_size(side: _Side, gained: Array, lost: Array) -> dict[str, ObjectChanges]:
    """Return the changes in each of the evaluation's size ranges or, if it has none, of COCO's."""
    table = side.matching.table
    ranges = table.rules.area_ranges[1:]
    areas = table.scope.truth.areas[side.objects]
    if not ranges and (areas > 1).any():  # or else coordinates are fractions of the image, not pixels
        ranges = Rules().area_ranges[1:]
    inside = {name: (areas >= low) & (areas <= high) for name, low, high in ranges}
    return {
        name: ObjectChanges(int(own.sum()), int(gained[own].sum()), int(lost[own].sum()))
        for name, own in inside.items()
    }


def _loss_causes(before: _Side, after: _Side, lost: Array, cut: float) -> dict[str, int]:
    """Count the lost objects by cause. A hit below the threshold is it, unless a new mistake is above."""
    was_mistaken, is_mistaken = (
        side.inspection.objects.nearly_found_at[side.objects] >= cut for side in (before, after)
    )
    is_low = (np.isfinite(after.found_at) & (was_mistaken | ~is_mistaken))[lost]
    mistakes = after.inspection.objects.nearly_found_by[after.objects[lost]]
    error = np.append(after.inspection.detections.errors, NONE)[mistakes]
    counts = {"low_score": int(is_low.sum())}
    counts |= {ERROR_TYPES[code]: int((error[~is_low] == code).sum()) for code in (CLASS, LOCALISATION)}
    return counts | {"missed": len(error) - sum(counts.values())}


def _shift(before: _Side, after: _Side, either_shows: Array) -> Shift:
    shared = either_shows & np.isfinite(before.found_at) & np.isfinite(after.found_at)
    if not shared.any():
        return Shift(0, *[math.nan] * (len(Shift._fields) - 1))

    def hits(side: _Side) -> tuple[Array, Array, Array, Array]:
        rows, found = (
            side.inspection.objects.hit_by[side.objects[shared]],
            side.inspection.evaluation.detections,
        )
        corners, sizes = np.hsplit(found.boxes[rows], 2)
        return found.scores[rows], side.inspection.detections.similarities[rows], corners + sizes / 2, sizes

    old, new = hits(before), hits(after)
    scores, similarities, centres, sizes = (now - then for then, now in zip(old, new, strict=True))
    growth = np.divide(sizes, old[-1], out=np.zeros_like(sizes), where=old[-1] > 0)
    changes = np.column_stack([scores, np.abs(scores), similarities, centres, growth])
    return Shift(len(scores), *changes.mean(axis=0).tolist())


def _error_changes(before: Inspection, after: Inspection, cut: float) -> dict[str, ErrorChange]:
    def counts(side: Inspection) -> list[int]:
        errors = side.detections.errors[side.evaluation.detections.scores >= cut], side.object_errors(cut)
        return np.bincount(np.concatenate(errors), minlength=len(ERROR_TYPES))[1:].tolist()

    costs = (error_breakdown(side.evaluation).costs.values() for side in (before, after))
    return dict(zip(ERROR_TYPES[1:], map(ErrorChange, counts(before), counts(after), *costs), strict=True))


def _rethreshold(before: Matching, after: Matching, cut: float) -> Rethreshold:
    old, new = pooled(before), pooled(after)
    baseline = old.at(cut)
    return Rethreshold(
        baseline=baseline,
        other=new.at(cut),
        baseline_best=choose_threshold(old, Goal()),
        other_best=choose_threshold(new, Goal()),
        other_at_recall=choose_threshold(new, Goal(target_recall=baseline.recall)),
    )


def _most_different(
    before: _Side, after: _Side, gained: Array, lost: Array, cut: float
) -> tuple[DifferentImage, ...]:
    """Return the images with most objects gained and lost, plus change in false alarms."""
    matchings = before.matching, after.matching
    old_ids, new_ids = (matching.table.scope.images.ids for matching in matchings)
    _, old_rows, new_rows = np.intersect1d(old_ids, new_ids, return_indices=True)
    images = before.matching.object_images[before.objects]
    turnover = np.bincount(images[gained | lost], minlength=len(before.inspection.images))[old_rows]
    alarms = (
        after.matching.counts_by_image(cut)[new_rows, 1] - before.matching.counts_by_image(cut)[old_rows, 1]
    )
    distance = turnover + np.abs(alarms)
    shown = np.lexsort((-turnover, -distance))[: min(_IMAGES_SHOWN, np.count_nonzero(distance))]

    def boxes(chosen: Array, image: int) -> tuple[Box, ...]:
        return object_boxes(before.matching, before.objects[chosen & (images == image)])

    marked = (
        marked_images(matching, rows[shown], cut)
        for matching, rows in zip(matchings, (old_rows, new_rows), strict=True)
    )
    return tuple(
        DifferentImage(old.image, boxes(gained, image), boxes(lost, image), old, new)
        for image, old, new in zip(old_rows[shown].tolist(), *marked, strict=True)
    )


def require_same_test(one: Evaluation, other: Evaluation, both: str) -> None:
    first, second = match_table(one), match_table(other)
    if differing := [name for name, rule in vars(first.rules).items() if rule != getattr(second.rules, name)]:
        raise InputError(f"{both} differ in their {differing[0]}; give that setting for both")
    images, others = first.scope.images, second.scope.images
    if images.declared and others.declared and not np.array_equal(images.ids, others.ids):
        raise InputError(f"{both} were scored on different images; a paired comparison needs the same ones")
    if not all(map(np.array_equal, _sorted_objects(first)[1:], _sorted_objects(second)[1:])):
        raise InputError(f"{both} were scored against different objects; use the same truth and classes")


def paired_objects(one: Evaluation, other: Evaluation) -> tuple[Array, Array]:
    """Return the objects that count, in one order, as rows of each evaluation's own truth."""
    return _sorted_objects(match_table(one))[0], _sorted_objects(match_table(other))[0]


def _sorted_objects(table: MatchTable) -> tuple[Array, ...]:
    """Return the rows, images, classes and boxes of the objects that count, in a canonical order."""
    counted, truth = table.object_counted[0], table.scope.truth
    rows = table.object_rows[counted]
    labels = np.unique(table.object_classes[counted], return_inverse=True)[1]  # detections may add classes
    order = np.lexsort((*truth.boxes[rows].T, labels, table.scope.object_images[rows]))
    rows = rows[order]
    return rows, truth.image_ids[rows], labels[order], truth.boxes[rows]
