"""The reports of `compare` and `tune`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, astuple
from functools import partial
from typing import Any

from detectval.analysis import Comparison, Tuning
from detectval.analysis.internal import FEWEST_IMAGES, Contender
from detectval.report._page import Bar, Block, Chart, Page, Section, Table, Tile, counted
from detectval.report._page_speed import model_facts, speed_charts, speed_table
from detectval.report._plots_decision import (
    MOST_CLASSES,
    letters_of,
    plot_ap_against_fps,
    plot_differences,
    plot_tuning,
)
from detectval.report._text import cell
from detectval.report._text_comparison import _difference, _estimate
from detectval.report._text_timing import _fps

_RATES = ("F1", "precision", "recall", "AP")
_STAR = "An asterisk marks an interval that leaves out 0."


def comparison_page(result: Comparison) -> Page:
    letters, bootstrap = letters_of(result), result.bootstrap
    settings = result.contenders[0].evaluation.settings | asdict(bootstrap)
    chance = (
        f"{_STAR} Among many classes, about {1 - bootstrap.confidence:.0%} get one by chance alone. "
        f"A class in fewer than {FEWEST_IMAGES} images has no interval."
    )
    others = [
        [f"{letters[pair.other]} − {letters[pair.baseline]}", _difference(pair.metrics["AP"])]
        for pair in result.pairs[len(letters) - 1 :]
    ]
    models = [model_facts(each.run.model, letters[each.name]) for each in result.contenders if each.run]
    return Page(
        kind="Comparison",
        title="Which detector is better?",
        scope=f"{counted(result.images, 'image')} under the {settings['protocol']} protocol; "
        f"{100 * bootstrap.confidence:g}% intervals from {counted(bootstrap.resamples, 'resample')}",
        tiles=[_contender_tile(each, letters[each.name]) for each in result.contenders],
        findings=[result.verdict],
        sections=[
            Section(
                "Accuracy",
                *_difference_charts(result),
                _side_by_side(result, "metrics", "Every metric", "metric", _STAR),
                Table("The other pairs", ["pair", "difference in AP"], others),
            ),
            _speed_section(result),
            Section("Classes", _side_by_side(result, "per_class", "AP of every class", "class", chance)),
            Section("Models", *models),
        ],
        export=_class_export(result),
        settings=settings,
        warnings=result.warnings,
    )


def _contender_tile(contender: Contender, letter: str) -> Tile:
    ap = contender.metrics["AP"]
    interval = "" if math.isnan(ap.low) else f", from {ap.low:.3f} to {ap.high:.3f}"
    speed = f"; {_fps(contender.fps)} FPS" if contender.speed else ""
    return Tile(f"{letter}: {contender.name}", cell(ap.value), f"AP{interval}{speed}")


def _difference_charts(result: Comparison) -> Iterator[Block]:
    letters, count = letters_of(result), len(result.per_class)
    for index, pair in enumerate(result.pairs[: len(letters) - 1]):
        letter, draw = letters[pair.other], partial(plot_differences, result, pair=index)
        note = f"A is {pair.baseline}, and {letter} is {pair.other}. Both were scored on the same resamples."
        yield Chart(f"differences_{letter}", f"{letter} against A", draw, note)
        if count > 1:
            note = f"Up to {MOST_CLASSES} classes that differ most. Those with an interval take precedence."
            title = f"{letter} against A, in the AP of classes"
            yield Chart(f"class_differences_{letter}", title, partial(draw, per_class=True), note)


def _side_by_side(result: Comparison, part: str, title: str, first: str, note: str) -> Table:
    letters = letters_of(result)
    pairs = result.pairs[: len(letters) - 1]
    rows = [
        [name]
        + [_estimate(getattr(each, part)[name]) for each in result.contenders]
        + [_difference(getattr(pair, part)[name]) for pair in pairs]
        for name in getattr(result, part)
    ]
    headers = [first, *letters.values(), *(f"{letters[pair.other]} − A" for pair in pairs)]
    return Table(title, headers, rows, note, wide=True)


def _class_export(result: Comparison) -> Table:
    columns: dict[str, Any] = {f"AP of {each.name}": each.per_class for each in result.contenders}
    columns |= {f"AP of {pair.other} less {pair.baseline}": pair.per_class for pair in result.pairs}
    headers = [name + end for name in columns for end in ("", ", low", ", high")]
    rows = [
        [name, *(value for each in columns.values() for value in astuple(each[name]))]
        for name in result.per_class
    ]
    return Table("", ["class", *headers], rows)


def _speed_section(result: Comparison) -> Section:
    timed = [(each, each.run, each.speed) for each in result.contenders if each.run and each.speed]
    if not timed:
        return Section("Speed")
    rows = [
        [
            each.name,
            each.ap,
            run.metrics["AP_timed"],
            _fps(each.fps),
            "yes" if each.name in result.front else "no",
        ]
        for each, run, _ in timed
    ]
    note = (
        "The models took turns on the same frames. “AP as timed” is at the higher score threshold used for "
        "timing. On the front, no other model is both faster and more accurate."
    )
    return Section(
        "Speed",
        Chart(
            "ap_against_fps", "AP against FPS", partial(plot_ap_against_fps, result), "Lines are intervals."
        ),
        Table("Accuracy and speed", ["model", "AP", "AP as timed", "FPS", "front"], rows, note),
        *speed_charts(result, len(timed)),
        speed_table([speed for _, _, speed in timed]),
    )


def tuning_page(result: Tuning) -> Page:
    objective, held_out = result.objective, result.held_out
    outcomes = [
        [images, kind, str(trial), *map(trial.metrics.get, _RATES)]
        for images, outcome in (("held out", held_out), ("search", result.search))
        for kind, trial in (("tuned", outcome.tuned), ("default", outcome.default))
    ]
    trials = sorted(
        (each.best(objective) for each in result.sweeps), key=lambda each: -each.metrics[objective]
    )
    rows = [
        [str(each.suppression), each.score_threshold, *(Bar(each.metrics[name]) for name in _RATES)]
        for each in trials
    ]
    title = f"Each NMS setting at its best {objective}, on the search's images"
    sweeps = Table(title, ["setting", "score above", *_RATES], rows, wide=True)
    honest = "The search never saw the held-out images, so theirs is the score to expect."
    return Page(
        kind="Tuning report",
        title=result.model["name"],
        scope=f"Searched for the best {objective} on {counted(len(result.search.image_ids), 'image')}, "
        f"and checked on {len(held_out.image_ids):,} held out",
        tiles=[
            Tile(
                name,
                cell(held_out.tuned.metrics[name]),
                f"held out; default {cell(held_out.default.metrics[name])}",
            )
            for name in _RATES
        ],
        findings=[result.verdict],
        sections=[
            Section(
                "Result",
                Table(
                    "Tuned against default",
                    ["images", "kind", "setting", *_RATES],
                    outcomes,
                    honest,
                    3,
                    wide=True,
                ),
                Chart(
                    "tuning", f"{objective} against the threshold", partial(plot_tuning, result), height=3.9
                ),
                model_facts(result.model, "Model, as it was run for the search"),
            ),
            Section("Search", sweeps),
        ],
        export=sweeps,
        settings={"tuned": result.options, **result.to_dict()["settings"]},
        warnings=result.warnings,
    )
