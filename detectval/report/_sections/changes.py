"""Why one detector differs from another: which objects it gains and loses, and on which photos."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from detectval.report._page import Facts, Gallery, Section, Table
from detectval.report._pictures.picture import Photos, Picture, image_name, marked_picture
from detectval.report._sections.evaluation import COUNT_HEADERS, condition, count_cells
from detectval.report._wording import Threshold, counted, signed

if TYPE_CHECKING:
    from detectval.analysis._changes import Changes, ObjectChanges
    from detectval.analysis._comparison import ComparedDetector

_PHOTOS_SHOWN = 6


def changes_section(changes: Changes, baseline: ComparedDetector, mark: str) -> Section:
    """Describe how the detector with the letter `mark` differs from the baseline, A."""
    at = condition(changes, changes.similarity)
    note = f"An object is gained if only {mark} hits it, and lost if only A does, {at}."
    objects = sum(each.objects for each in changes.per_class.values())
    total = ["all", objects, changes.gained, changes.lost, _net(changes.gained, changes.lost)]
    changed = {name: each for name, each in changes.per_class.items() if each.gained or each.lost}
    by_class = dict(sorted(changed.items(), key=lambda item: -(item[1].gained + item[1].lost)))
    classes = _turnover(f"What {mark} gains and loses, by class", "class", by_class, note)
    return Section(
        f"Why {mark} differs",
        _turnover(f"What {mark} gains and loses, by size", "size", changes.per_size, note),
        _shift(changes, mark),
        _errors(changes, mark, at),
        replace(classes, total=total),
        _thresholds(changes, mark),
        _photos(changes, baseline, mark),
        only_in="page",
    )


def _net(plus: int, minus: int) -> str:
    return f"{plus - minus:+,}" if plus != minus else "0"


def _turnover(title: str, first: str, parts: Mapping[str, ObjectChanges], note: str) -> Table:
    rows = [
        [name, each.objects, each.gained, each.lost, _net(each.gained, each.lost)]
        for name, each in parts.items()
    ]
    return Table(title, [first, "objects", "gained", "lost", "net"], rows, note)


def _shift(changes: Changes, mark: str) -> Facts | None:
    shift = changes.shift
    lines = {
        "score": f"{signed(shift.score)}; a score moves by {shift.score_spread:.3f}, up or down",
        changes.similarity: signed(shift.similarity),
        "centre": f"{signed(shift.x, 1)} pixels across, {signed(shift.y, 1)} down",
        "size": f"{signed(100 * shift.width, 1)}% in width, {signed(100 * shift.height, 1)}% in height",
    }
    note = (
        f"Means of {mark} − A over the {counted(shift.objects, 'object')} that both hit, where one score or "
        f"both reach {changes.score_threshold:g}."
    )
    return Facts(f"How {mark} moves scores and boxes", lines, note) if shift.objects else None


def _errors(changes: Changes, mark: str, at: str) -> Table:
    rows = [
        [
            name,
            each.count_before,
            each.count_after,
            _net(each.count_after, each.count_before),
            each.cost_before,
            each.cost_after,
        ]
        for name, each in changes.errors.items()
    ]
    note = (
        f"Counts are {at}. A cost is what fixing that type alone would add to AP at {changes.similarity} "
        f"{changes.iou_threshold:.2f}, over all scores."
    )
    headers = ["type", "A", mark, "change", "cost in A", f"cost in {mark}"]
    return Table(f"The errors of A and {mark}", headers, rows, note)


def _thresholds(changes: Changes, mark: str) -> Table:
    again = changes.rethreshold
    choices = {
        "A": again.baseline,
        mark: again.other,
        f"{mark}, at A's recall": again.other_at_recall,
        "A, at its best F1": again.baseline_best,
        f"{mark}, at its best F1": again.other_best,
    }
    rows = [
        [name, Threshold(each.rounded_threshold), *count_cells(each)]
        for name, each in choices.items()
        if not math.isnan(each.score_threshold)
    ]
    return Table(f"Would another threshold suit {mark}?", ["detector", "threshold", *COUNT_HEADERS], rows)


def _photos(changes: Changes, baseline: ComparedDetector, mark: str) -> Gallery:
    images, result = changes.images[:_PHOTOS_SHOWN], baseline.evaluation
    paths = baseline.run.predictions.paths if baseline.run else None
    photos = Photos([each.image for each in images], result.truth.images, paths)

    def pictures() -> list[Picture]:
        shown = []
        for each in images:
            for letter, marked, alone in (("A", each.baseline, each.lost), (mark, each.other, each.gained)):
                picture = marked_picture(marked, photos, result.per_class, alone)
                caption = f"{len(alone):,} found alone; {picture.caption}"
                shown.append(replace(picture, name=f"{letter}: {picture.name}", caption=caption))
        return shown

    title = f"The images on which A and {mark} differ most"
    rows = [[image_name(each.image), len(each.gained), len(each.lost)] for each in images]
    table = Table(title, ["image", "gained", "lost"], rows)
    note = f"A is on the left, and {mark} on the right."
    return Gallery(f"different_images_{mark}", title, pictures, note, table, "pairs")
