"""The audit of a data set: its leaks, its faults and its suspect labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from detectval._text import listing
from detectval.analysis._audit import LIKELY
from detectval.report._page import Chart, Gallery, KeyFigure, Page, Section, Table
from detectval.report._style import MOST_BARS
from detectval.report._wording import cell, counted, signed

if TYPE_CHECKING:
    from pathlib import Path

    from detectval.analysis import Audit
    from detectval.analysis._leaks import Leak
    from detectval.analysis._suspects import Suspect
    from detectval.report._pictures.picture import Picture

_TERMINAL_ROWS, _PAGE_ROWS = 10, 500
_PAIRS_SHOWN, _SUSPECTS_SHOWN, _CLASSES_NAMED = 4, 12, 12
_PATH_STEPS = 3
_FIXES = {
    "missing": "add {class_name}",
    "wrong_class": "change {class_name} to {proposed_class_name}",
    "misplaced": "move {class_name}",
    "spurious": "remove {class_name}",
}
_NO_TABLE = Table("", [], [])  # for a gallery whose table follows it anyway


def audit_page(result: Audit) -> Page:
    images = sum(len(truth.images) for truth in result.splits.values())
    objects = sum(map(len, result.splits.values()))
    leaks = [each for each in result.leaks if each.split != each.other_split]
    copies = [each for each in result.leaks if each.split == each.other_split]
    return Page(
        kind="Audit",
        title="Can the data set be trusted?",
        scope=", ".join(map(counted, (len(result.splits), images, objects), ("split", "image", "object"))),
        verdict=_verdict(result),
        findings=_findings(result),
        tiles=_tiles(result),
        sections=[
            Section("Splits", _splits(result), _scores(result)),
            Section("Leaks", *_pairs("leaks", "The same photo in two splits", leaks)),
            Section("Copies", *_pairs("copies", "The same photo within a split", copies)),
            Section("Faults", _faults(result)),
            Section("Suspect labels", *_suspects(result)),
            Section("Labels", *_charts(result), _classes(result), only_in="page"),
        ],
        export=_suspects_table(result.suspects) if result.evaluations else _classes(result),
        settings=result.settings,
        warnings=result.warnings,
    )


def _verdict(result: Audit) -> str:
    leaked, total = result.metrics["leaked_images"], len(result.splits[result.split].images)
    if math.isnan(leaked):
        return f"Leaks are unknown, since no image of {', '.join(result.unsearched)} could be read."
    if leaked:
        return f"Another split has a copy of {leaked:,} of the {counted(total, 'image')} of {result.split}."
    if len(result.splits) == 1:
        return "One split was read. To search others for leaks, name the data set's folder or its data.yaml."
    return f"No image of {result.split} was found in another split."


def _findings(result: Audit) -> list[str]:
    findings = [
        f"{split} has no object of {counted(len(names), 'class', 'classes')} that another split has: "
        f"{listing(names, most=_CLASSES_NAMED)}."
        for split, names in result.absent_classes.items()
        if names
    ]
    if result.flat_images:
        findings.append(f"Too plain to be searched for copies: {counted(result.flat_images, 'image')}.")
    if not result.evaluations:
        findings.append("Add detections or a model to rank the labels that are probably wrong.")
    return findings


def _tiles(result: Audit) -> list[KeyFigure]:
    metrics = result.metrics
    tiles = [
        KeyFigure("Leaked images", cell(metrics["leaked_images"]), f"of {result.split}"),
        KeyFigure("Repeated images", cell(metrics["repeated_images"]), "within a split"),
        KeyFigure("Faults", cell(len(result.faults)), "of images and boxes"),
    ]
    if result.evaluations:
        tiles.append(
            KeyFigure("Likely wrong labels", cell(metrics["likely_wrong_labels"]), f"suspicion ≥ {LIKELY}")
        )
    return tiles


def _splits(result: Audit) -> Table:
    rows = [
        [
            split,
            len(truth.images),
            len(truth),
            len(result.class_counts[split]),
            sum(each.split == split for each in result.faults),
        ]
        for split, truth in result.splits.items()
    ]
    return Table("Splits", ["split", "images", "objects", "classes", "faults"], rows)


def _scores(result: Audit) -> Table:
    rows = []
    for name, each in result.evaluations.items():
        ap, clean = each.metrics["AP"], result.ap_without_leaks[name]
        rows.append([name, ap, clean, signed(clean - ap)])
    note = (
        "Leaving out any images moves AP a little, leaked or not."
        if result.metrics["leaked_images"] > 0
        else ""
    )
    return Table(f"AP on {result.split}", ["detector", "AP", "without leaked images", "change"], rows, note)


def _pairs(name: str, title: str, pairs: Sequence[Leak]) -> list[Gallery | Table]:
    def pictures() -> list[Picture]:
        from detectval.report._pictures.audit import plain_picture

        return [
            plain_picture(path, _short(path), f"in {split}; similarity {cell(pair.similarity, 2)}")
            for pair in shown
            for path, split in ((pair.file, pair.split), (pair.other, pair.other_split))
        ]

    shown = [pairs[round(place)] for place in np.linspace(0, len(pairs) - 1, min(len(pairs), _PAIRS_SHOWN))]
    rows = [
        [each.split, _short(each.file), each.other_split, _short(each.other), each.similarity]
        for each in pairs
    ]
    table = _long_table(title, ["split", "file", "other split", "other file", "similarity"], rows, 4)
    note = f"{len(shown)} of {counted(len(pairs), 'pair')}, from the most to the least alike."
    return [Gallery(name, title, pictures, note, _NO_TABLE, "pairs"), table]


def _short(path: Path) -> str:
    return "/".join(path.parts[-_PATH_STEPS:])


def _faults(result: Audit) -> Table:
    rows = [
        [
            each.kind.replace("_", " "),
            each.split,
            each.file_name or str(each.image_id),
            each.class_name,
            _box(each.box),
        ]
        for each in result.faults
    ]
    return _long_table("Faults", ["fault", "split", "image", "class", "x y width height"], rows, 5)


def _suspects(result: Audit) -> list[Gallery | Table]:
    def pictures() -> list[Picture]:
        from detectval.report._pictures.audit import suspect_pictures

        return suspect_pictures(shown, titles, result.splits[result.split].images)

    shown, whole = result.suspects[:_SUSPECTS_SHOWN], _suspects_table(result.suspects)
    titles = [_FIXES[each.kind].format_map(vars(each)) for each in shown]
    note = "A label is dashed and yellow, and a proposed box is green. Look before you change a label."
    gallery = Gallery("suspects", "The most suspect labels", pictures, note, _NO_TABLE, "crops")
    return [gallery, _long_table(whole.title, whole.headers, whole.rows, whole.text_columns)]


def _suspects_table(suspects: Sequence[Suspect]) -> Table:
    rows = [
        [
            each.file_name or str(each.image_id),
            each.kind,
            each.class_name,
            _box(each.box),
            _proposal(each),
            each.suspicion,
        ]
        for each in suspects
    ]
    headers = ["image", "kind", "class", "x y width height", "proposal", "suspicion"]
    return Table("Suspect labels", headers, rows, text_columns=5)


def _proposal(suspect: Suspect) -> str:
    target = f" to {_box(suspect.proposed_box)}" if suspect.kind == "misplaced" else ""
    return _FIXES[suspect.kind].format_map(vars(suspect)) + target


def _box(xywh: Sequence[float] | None) -> str | None:
    return None if xywh is None else " ".join(f"{round(each)}" for each in xywh)


def _long_table(
    title: str, headers: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int
) -> Table:
    note = f"--json has all {len(rows):,}." if len(rows) > _PAGE_ROWS else ""
    return Table(title, headers, rows[:_PAGE_ROWS], note, text_columns, terminal_rows=_TERMINAL_ROWS)


def _charts(result: Audit) -> list[Chart]:
    classes = min(len(set().union(*result.class_counts.values())), MOST_BARS)
    height = min(1.4 + 0.16 * classes * len(result.splits), 4.6)
    positions = [
        Chart(
            "box_positions",
            f"Centres of the boxes in {split}",
            result,
            options={"split": split},
            file_stem=f"box_positions_{place + 1}",
        )
        for place, split in enumerate(result.splits)
    ]
    shares = Chart("class_shares", "The commonest classes", result, height=height)
    return [shares, Chart("box_sizes", "Sizes of the boxes", result), *positions] if classes else []


def _classes(result: Audit) -> Table:
    counts = result.class_counts.values()
    rows = [
        [name, *(own[name] for own in counts)]
        for name in dict.fromkeys(name for own in counts for name in own)
    ]
    return Table("Objects of each class", ["class", *result.splits], rows, sorted_by=1)
