"""Which setting of a model to deploy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._page import Chart, Page, Section, Table, Tile
from detectval.report._sections.model import model_facts
from detectval.report._wording import Bar, cell, counted

if TYPE_CHECKING:
    from detectval.analysis import Tuning

_RATES = ("F1", "precision", "recall", "AP")


def tuning_page(result: Tuning) -> Page:
    objective, held_out, sweeps = result.objective, result.held_out, _sweeps(result)
    tuned, default = held_out.tuned.metrics, held_out.default.metrics
    return Page(
        kind="Tuning report",
        title=result.model["name"],
        scope=f"Searched for the best {objective} on {counted(len(result.search.image_ids), 'image')}, "
        f"and checked on {len(held_out.image_ids):,} held out",
        tiles=[
            Tile(name[0].upper() + name[1:], cell(tuned[name]), f"held out; default {cell(default[name])}")
            for name in _RATES
        ],
        verdict=result.verdict,
        sections=[
            Section(
                "Search",
                model_facts(result.model, "Model, as it was run for the search"),
                Chart("tuning", f"{objective} against the threshold", result, height=3.9),
                sweeps,
            ),
            Section("Result", _outcomes(result)),
        ],
        export=sweeps,
        settings={"tuned": result.options, **result.to_dict()["settings"]},
        warnings=result.warnings,
    )


def _sweeps(result: Tuning) -> Table:
    objective = result.objective
    rows = []
    for sweep in sorted(result.sweeps, key=lambda each: -each.metrics[objective].max()):
        best = sweep.best(objective)
        rates = [Bar(best.metrics[name]) for name in _RATES]
        rows.append([str(sweep.suppression), best.score_threshold, *rates, sweep.metrics["AP"][0]])
    title = f"Each NMS setting at its best {objective}, on the search's images"
    return Table(title, ["setting", "score above", *_RATES, "AP, all scores"], rows)


def _outcomes(result: Tuning) -> Table:
    rows = [
        [images, kind, str(trial), *map(trial.metrics.get, _RATES)]
        for images, outcome in (("search", result.search), ("held out", result.held_out))
        for kind, trial in (("default", outcome.default), ("tuned", outcome.tuned))
    ]
    note = "The search never saw the held-out images, so theirs is the score to expect."
    return Table("Tuned against default", ["images", "kind", "setting", *_RATES], rows, note, text_columns=3)
