"""What the detections' class numbers mean: the truth's ids, positions in a list, or names."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, settle
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._ids import ABSENT, COCO_IDS, is_text, positions
from detectval.data._lists import FileImages, in_order
from detectval.data._origin import Numbering
from detectval.errors import InputError, suppress_warnings
from detectval.reading._classes import NUMBERINGS, ClassJoin
from detectval.reading._merging import unmerged
from detectval.reading._overlaps import CHANCE_DEVIATIONS, CONSISTENT_SHARE, OverlapSample

_CONSISTENT_SHARE_OF_ONE = 0.98  # a model of one class lies mostly on the commonest, whatever it is called
_MEANINGS = {
    "id": "the ground truth's own ids",
    "index": "positions in the list of classes, counted from 0",
    "index+1": "positions in the list of classes, counted from 1",
    "coco": "COCO's own ids, 1 to 90 with gaps, for a list of 80 classes",
    "name": "the classes' names",
}


def settle_classes(
    join: ClassJoin,
    written: Numbering,
    chosen: str | None,
    overlaps: Callable[[], tuple[OverlapSample, Array]] | None,
    expected: str | None = None,
) -> Array:
    """Decide what the class numbers mean, and return the truth's id for each.

    `overlaps` is given if the format leaves the meaning open. `expected` is what the file's producer usually
    writes, which needs less evidence than other answers.
    """
    usual, truth = written.usual, join.ground_truth
    if chosen is None and overlaps is not None and len(truth) and _has_bare_numbers(written):
        sample, pairs = overlaps()
        options = _ids_by_numbering(written, truth)
        usual_ids = _ids_under(written, _distinct(written.written), truth, None)
        others = {name: each(written.written[sample.rows]) for name, each in options.items()}
        if usual_ids is not None:
            as_usual = _translate(_distinct(written.written), usual_ids, written.written[sample.rows])
            # Numbers that name no class, where another answer has a class for each, are evidence too.
            unknown = truth.classes.declared and ABSENT in positions(usual_ids, truth.classes.ids)
            likely = [name for name in others if unknown or name in (expected, "name")]
            best = _best_numbering(sample, pairs, as_usual, others, likely)
            if best is not None:
                decide("class-ids", best, "evidence", f"The class numbers fit only as {_MEANINGS[best]}.")
                with suppress_warnings():
                    return join.ids_of(written.written, written.listed, written.names, best, usual)[0]
    ids, answer = join.ids_of(written.written, written.listed, written.names, chosen, usual)
    is_stated = overlaps is None or not _has_bare_numbers(written) or answer == expected
    settle("class-ids", user=chosen, file=answer if is_stated else None, default=answer)
    return ids


def ultralytics_numbering(numbers: Array, truth: GroundTruth, names: Classes | None) -> str:
    """Return what the numbers in a predictions.json most likely are: positions from 1, or COCO's ids."""
    classes = names or unmerged(truth).classes
    if not len(numbers) or is_text(numbers) or not len(classes) or numbers.min() < 1:
        return "id"
    if is_text(classes.ids):
        return "id"
    has_own_ids = classes.ids.min() > 0 or not (names or isinstance(truth.images, FileImages))
    if classes.declared and has_own_ids and ABSENT not in positions(numbers, classes.ids):
        return "id"  # as pycocotools reads it, unless the overlaps say otherwise
    count = len(classes) if classes.declared else len(COCO_IDS)
    if count == len(COCO_IDS) < numbers.max() and ABSENT not in positions(numbers, COCO_IDS):
        return "coco"
    return "index+1" if numbers.max() <= count or not classes.declared else "id"


class ClassReading(NamedTuple):
    """Another way to read class ids than the one that was taken."""

    looks_like: str
    fix: str
    apply: Callable[[Array], Array]  # from the ids that the detections have now


def better_class_reading(
    sample: OverlapSample, overlaps: Array, found: Detections, truth: GroundTruth
) -> ClassReading | None:
    """Return a numbering under which the sample fits clearly better than under the one taken."""
    ids = found.class_ids[sample.rows]
    readings = _other_numberings(found, truth)
    if best := _best_numbering(
        sample, overlaps, ids, {name: each.apply(ids) for name, each in readings.items()}
    ):
        return readings[best]
    found_ids, true_ids = sample.majority(overlaps, ids)
    if len(found_ids) and sample.fit(overlaps, ids) < (1 - CONSISTENT_SHARE) * sample.fit(overlaps):
        voted = relabelling(found_ids, true_ids)
        fits = sample.beats_guessing(sample.fit(overlaps, voted.apply(ids)), overlaps, len(found_ids))
        if fits and _best_numbering(sample, overlaps, ids, {"voted": voted.apply(ids)}):
            return voted
    return None


def relabelling(found_ids: Array, true_ids: Array, *, others_stay: bool = False) -> ClassReading:
    """Return the reading in which each of `found_ids` stands for the matching one of `true_ids`."""
    differing = np.flatnonzero(found_ids.astype(str) != true_ids.astype(str))
    example = "".join(
        f" (what is scored as {found_ids.item(row)!r} lies on the truth's {true_ids.item(row)!r})"
        for row in differing[:1]
    )
    return ClassReading(
        f"they follow another list of classes{example}. Pass the detector's own list with --names",
        f"with just {len(found_ids):,} classes matched by where their boxes lie",
        partial(_translate, found_ids, true_ids, others_stay=others_stay),
    )


def _best_numbering(
    sample: OverlapSample,
    overlaps: Array,
    as_given: Array,
    others: dict[str, Array],
    likely: list[str] | None = None,
) -> str | None:
    """Return the one of `others` that puts nearly every well-placed box right. A weak classifier has none."""
    fits = {name: sample.fit(overlaps, ids) for name, ids in others.items()}
    best = max(fits, key=fits.__getitem__, default=None)
    before = sample.fit(overlaps, as_given)
    share = CONSISTENT_SHARE if len(np.unique(as_given)) > 1 else _CONSISTENT_SHARE_OF_ONE
    if best is None or fits[best] <= before:
        return None
    if best in (likely or ()) and fits[best] > 2 * before:
        return best
    # A gain may be small beside a dominant class, yet too large for a few stray labels.
    is_clear = sample.beats(fits[best], before) or fits[best] - before >= CHANCE_DEVIATIONS**2 / 2
    return best if is_clear and fits[best] >= share * sample.fit(overlaps) else None


def _other_numberings(found: Detections, truth: GroundTruth) -> dict[str, ClassReading]:
    """Return the readings to try. One that a flag gives comes before an equal one that none does."""
    written = found.origin.numbering or Numbering(found.class_ids, found.class_ids, None, None, "id")
    rows = _one_row_each(written.written)
    numbers, given = written.written[rows], written.joined[rows]
    readings = {}
    for name, ids_of in _ids_by_numbering(written, truth).items():
        looks_like = _MEANINGS[name]
        if name.startswith("index") and np.array_equal(in_order(truth.classes).ids, COCO_IDS):
            looks_like += " (the 80-class index, where COCO's ids run to 90 with gaps)"
        elif not is_text(given) and not is_text(new := ids_of(numbers)) and (abs(new - given) == 1).all():
            looks_like += ", which puts them off by one"
        apply = partial(_translate, given, ids_of(numbers))
        fix = f"with --class-ids {name}" if found.origin.numbering else "turned into the ground truth's ids"
        readings[name] = ClassReading(looks_like, fix, apply)
    # Truth that lists no classes, as a training loop's, has no positions, but its ids may be COCO's.
    if (
        not truth.classes.declared
        and not is_text(given)
        and ABSENT not in positions(truth.classes.ids, COCO_IDS)
    ):
        for first in (0, 1):
            apply = partial(_translate, np.arange(len(COCO_IDS)) + first, np.asarray(COCO_IDS))
            looks_like = f"positions among COCO's 80 classes, counted from {first}"
            readings[looks_like] = ClassReading(looks_like, "turned into COCO's ids, 1 to 90", apply)
    for step, fix in () if is_text(given) else ((1, "with 1 added to each"), (-1, "with 1 taken from each")):
        readings[fix] = ClassReading("they are off by one", fix, partial(_translate, given, given + step))
    return readings


def _ids_by_numbering(written: Numbering, truth: GroundTruth) -> dict[str, Callable[[Array], Array]]:
    """Return, for each numbering that the numbers allow, a function from them to the truth's ids."""
    numbers = _distinct(written.written)
    joined = {name: _ids_under(written, numbers, truth, name) for name in NUMBERINGS if len(truth.classes)}
    return {name: partial(_translate, numbers, ids) for name, ids in joined.items() if ids is not None}


def _ids_under(written: Numbering, numbers: Array, truth: GroundTruth, chosen: str | None) -> Array | None:
    try:
        with suppress_warnings():
            join = ClassJoin("", truth, str)
            return join.ids_of(numbers, written.listed, written.names, chosen, written.usual)[0]
    except InputError:
        return None


def _has_bare_numbers(written: Numbering) -> bool:
    is_named = written.listed is not None and written.listed.named
    return len(written.written) > 0 and not is_text(written.written) and not is_named


def _distinct(ids: Array) -> Array:
    return ids[_one_row_each(ids)]


def _one_row_each(ids: Array) -> Array:
    """Return a row for each distinct id. Weak models get here too, so small numbers are not sorted."""
    if is_text(ids) or not 0 <= ids.min() <= ids.max() < len(ids):
        return np.unique(ids, return_index=True)[1]
    rows = np.full(ids.max() + 1, ABSENT)
    rows[ids] = np.arange(len(ids))
    return rows[rows != ABSENT]


def _translate(sources: Array, targets: Array, ids: Array, *, others_stay: bool = False) -> Array:
    rows = positions(ids, sources)
    nowhere = "" if is_text(targets) else min(targets.min(), 0) - 1
    return np.where(rows == ABSENT, ids if others_stay else nowhere, targets[rows])
