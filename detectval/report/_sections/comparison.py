"""Which of several detectors is better, and whether that is chance."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple, replace
from typing import TYPE_CHECKING

from detectval.analysis._bootstrap import FEWEST_GROUPS
from detectval.analysis._compare import letter
from detectval.analysis._comparison import ComparedDetector
from detectval.report._page import CHART_HEIGHT, Block, Chart, Facts, KeyFigure, Page, Section, Table
from detectval.report._sections.changes import changes_section
from detectval.report._sections.evaluation import scoring_text
from detectval.report._sections.speed import model_facts, speed_blocks
from detectval.report._style import MOST_DIFFERENCES
from detectval.report._wording import cell, counted, fps, signed

if TYPE_CHECKING:
    from detectval.analysis import Comparison, Difference, Estimate

_METRICS_IN_SUMMARY = 6
_CLASSES_IN_SUMMARY = 8
_STAR = "An asterisk marks a difference that is beyond chance, allowing for the number of pairs of detectors"


def comparison_page(result: Comparison) -> Page:
    bootstrap, first = result.bootstrap, result.contenders[0].evaluation
    contenders = {letter(index): each for index, each in enumerate(result.contenders)}
    key = Facts("Detectors", {mark: each.name for mark, each in contenders.items()})
    models = [model_facts(each.run.model, f"Model {mark}") for mark, each in contenders.items() if each.run]
    metrics = _side_by_side(result, "metrics", "Metrics", "metric", f"{_STAR}.")
    changes = {letter(at + 1): pair.changes for at, pair in enumerate(result.pairs) if pair.changes}
    groups = "" if result.groups == result.images else f" in {counted(result.groups, 'group')}"
    classes, speeds = _per_class(result), _speeds(result)
    summary = key, replace(metrics, terminal_rows=_METRICS_IN_SUMMARY), speeds, _moved(result, classes)
    return Page(
        kind="Comparison",
        title="Which detector is better?",
        scope=f"{scoring_text(first)}: {counted(result.images, 'image')}{groups}, "
        f"{100 * bootstrap.confidence:g}% intervals from {counted(bootstrap.resamples, 'resample')}",
        tiles=[_contender_tile(each, mark) for mark, each in contenders.items()],
        findings=[
            text
            for each in changes.values()
            for text in (each.findings if len(changes) == 1 else [each.summary])
        ],
        verdict=result.verdict,
        sections=[
            Section("Summary", *summary, only_in="terminal"),
            Section("Accuracy", *_difference_charts(result), metrics, _other_pairs(result), only_in="page"),
            Section("Classes", classes, only_in="page"),
            *(changes_section(each, result.contenders[0], mark) for mark, each in changes.items()),
            Section("Speed", *_speed_figures(result), speeds, only_in="page"),
            Section("Models", *models, only_in="page"),
        ],
        export=_class_export(result),
        settings=first.settings | asdict(bootstrap),
        warnings=result.warnings,
    )


def _estimate(value: Estimate) -> str:
    return cell(value.value) + ("" if math.isnan(value.low) else f" ({value.low:.3f} to {value.high:.3f})")


def _difference(change: Difference) -> str:
    interval = "" if math.isnan(change.low) else f" ({signed(change.low)} to {signed(change.high)})"
    return f"{signed(change.difference)}{interval}{' *' if change.is_measurable else ''}"


def _contender_tile(contender: ComparedDetector, mark: str) -> KeyFigure:
    ap = contender.metrics["AP"]
    interval = "" if math.isnan(ap.low) else f", from {ap.low:.3f} to {ap.high:.3f}"
    speed = f"; {fps(contender.fps)} FPS" if contender.speed else ""
    return KeyFigure(f"{mark}: {contender.name}", cell(ap.value), f"AP{interval}{speed}")


def _difference_charts(result: Comparison) -> Iterator[Chart]:
    for index, pair in enumerate(result.pairs[: len(result.contenders) - 1]):
        mark = letter(index + 1)
        title, options = f"{mark} against A", {"pair": index}
        note = f"A is {pair.baseline}, and {mark} is {pair.other}. Both were scored on the same resamples."
        height = 4.2 if len(result.per_class) > len(result.metrics) else CHART_HEIGHT
        yield Chart("differences", title, result, note, height, options, f"differences_{mark}")
        if len(result.per_class) > 1:
            signs = [each.difference for each in pair.per_class.values()]
            higher = counted(sum(each > 0 for each in signs), "class", "classes")
            note = f"{mark} has the higher AP in {higher}, and A in {sum(each < 0 for each in signs):,}."
            if len(signs) > MOST_DIFFERENCES:
                note += " Shown are the largest gains and losses, measurable ones first."
            title, options = f"{title}, class by class", options | {"per_class": True}
            yield Chart("differences", title, result, note, height, options, f"class_differences_{mark}")


def _side_by_side(result: Comparison, part: str, title: str, first: str, note: str) -> Table:
    """Return a table of each detector's values, and each one's difference from the first."""
    marks = [letter(index) for index in range(len(result.contenders))]
    rows = [
        [name]
        + [_estimate(getattr(each, part)[name]) for each in result.contenders]
        + [_difference(getattr(pair, part)[name]) for pair in result.pairs[: len(marks) - 1]]
        for name in getattr(result, part)
    ]
    headers = [first, *marks, *(f"{mark} − A" for mark in marks[1:])]
    return Table(title, headers, rows, note, text_columns=len(headers))


def _per_class(result: Comparison) -> Table | None:
    note = f"{_STAR} and of classes."
    if any(math.isnan(change.low) for change in result.per_class.values()):
        unit = "images" if result.groups == result.images else "groups"
        note += f" A class in fewer than {FEWEST_GROUPS} {unit} has no interval."
    table = _side_by_side(result, "per_class", "Every class", "class", f"These are APs. {note}")
    return table if len(table.rows) > 1 else None


def _moved(result: Comparison, classes: Table | None) -> Table | None:
    """Return the rows of the classes whose AP changed. Only the first few are shown, so losses lead."""
    if not classes:
        return None
    changes = {
        name: [pair.per_class[name] for pair in result.pairs[: len(result.contenders) - 1]]
        for name in result.per_class
    }

    def weight(change: Difference) -> tuple[bool, bool, float]:
        return change.is_measurable and change.difference < 0, change.is_measurable, abs(change.difference)

    rows = [row for row in classes.rows if any(each.difference for each in changes[row[0]])]
    rows.sort(key=lambda row: max(map(weight, changes[row[0]])), reverse=True)
    title = "The classes that moved: measurable losses, measurable gains, and then the largest changes"
    return replace(classes, title=title, rows=rows, terminal_rows=_CLASSES_IN_SUMMARY)


def _other_pairs(result: Comparison) -> Table:
    marks = {each.name: letter(index) for index, each in enumerate(result.contenders)}
    rows = [
        [f"{marks[pair.other]} - {marks[pair.baseline]}", _difference(pair.metrics["AP"])]
        for pair in result.pairs[len(marks) - 1 :]
    ]
    return Table("The other pairs", ["pair", "difference in AP"], rows, text_columns=2)


def _class_export(result: Comparison) -> Table:
    columns: dict[str, Mapping[str, Estimate | Difference]] = {
        f"AP of {each.name}": each.per_class for each in result.contenders
    }
    columns |= {f"AP of {pair.other} less {pair.baseline}": pair.per_class for pair in result.pairs}
    headers = [name + end for name in columns for end in ("", ", low", ", high")]
    rows = [
        [name, *(value for each in columns.values() for value in astuple(each[name])[:3])]
        for name in result.per_class
    ]
    return Table("", ["class", *headers], rows)


def _speeds(result: Comparison) -> Table:
    budget = result.min_fps
    rows = [
        [
            each.name,
            each.ap,
            f"{each.run.timed_threshold:g}",
            each.run.metrics["AP_timed"],
            fps(each.fps),
            "yes" if each.name in result.front else "no",
            *(["yes" if each.fps >= budget else "no"] if budget else []),
        ]
        for each in result.contenders
        if each.run and each.speed
    ]
    note = (
        "The models took turns on the same frames. On the front, no other is both faster and more accurate."
    )
    headers = ["model", "AP", "timed at score", "AP there", "FPS", "front", *["fast enough"] * bool(budget)]
    return Table("Accuracy and speed", headers, rows, note)


def _speed_figures(result: Comparison) -> list[Block]:
    if not (timed := [each.speed for each in result.contenders if each.speed]):
        return []
    front = Chart("ap_against_fps", "AP against FPS", result, "Lines are intervals.")
    return [*speed_blocks(result, timed), front]
