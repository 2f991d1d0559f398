"""Which setting of a model to deploy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._page import Block, Chart, KeyFigure, Page, Section, Table
from detectval.report._sections.evaluation import scoring_text
from detectval.report._sections.speed import fps_tile, model_facts
from detectval.report._wording import Bar, cell, counted, fps

if TYPE_CHECKING:
    from detectval.analysis import Tuning

_RATES = ("F1", "precision", "recall", "AP")
_SETTINGS_IN_TERMINAL = 10


def tuning_page(result: Tuning) -> Page:
    objective, held_out, sweeps = result.objective, result.held_out, _sweeps(result)
    tuned, default = held_out.tuned.metrics, held_out.default.metrics
    tiles = [
        KeyFigure(name[0].upper() + name[1:], cell(tuned[name]), f"held out; default {cell(default[name])}")
        for name in _RATES
    ]
    size = f", at {held_out.tuned.size_text}" if held_out.tuned.input_size else ""
    held = cell(len(held_out.image_ids))
    return Page(
        kind="Tuning report",
        title=result.model["name"],
        scope=f"{scoring_text(result.evaluation)}: searched for the best {objective} on "
        f"{counted(len(result.search.image_ids), 'image')}, and checked on {held} held out",
        tiles=[*tiles, fps_tile(result.winner.speed)] if result.winner else tiles,
        verdict=result.verdict,
        sections=[
            Section("Result", *_speed_blocks(result), _outcomes(result)),
            Section(
                "Search",
                model_facts(result.model, "Model, as it was run for the search"),
                Chart("tuning", f"{objective} against the threshold{size}", result, height=3.9),
                sweeps,
            ),
        ],
        export=sweeps,
        settings={"tuned": result.options, **result.to_dict()["settings"]},
        warnings=result.warnings,
    )


def _sweeps(result: Tuning) -> Table:
    objective = result.objective
    rows, has_sizes = [], bool(result.search.tuned.input_size)
    for sweep in sorted(result.sweeps, key=lambda each: -each.metrics[objective].max()):
        best = sweep.best(objective)
        rates = [Bar(best.metrics[name]) for name in _RATES]
        names = [best.size_text] * has_sizes + [str(sweep.suppression)]
        rows.append([*names, best.score_threshold, *rates, sweep.metrics["AP"][0]])
    title = f"Each NMS setting at its best {objective}, on the search's images"
    headers = [*["input size"] * has_sizes, "setting", "score above", *_RATES, "AP, all scores"]
    return Table(title, headers, rows, text_columns=1 + has_sizes, terminal_rows=_SETTINGS_IN_TERMINAL)


def _speed_blocks(result: Tuning) -> list[Block]:
    objective, budget = result.objective, result.min_fps
    rows = [
        [
            str(each.search),
            each.search.metrics[objective],
            each.held_out.metrics[objective],
            fps(each.fps),
            "yes" if each in result.front else "no",
            *(["yes" if each.fps >= budget else "no"] if budget else []),
        ]
        for each in result.finalists
    ]
    if not result.winner:
        return []
    headers = ["setting", f"{objective} in the search", "held out", "FPS", "front"]
    note = (
        f"Timed on this machine ({result.winner.speed.mode}, on {result.model['device']}). The choice goes "
        "by the search. On the front, no other setting is both faster and more accurate."
    )
    return [
        Chart("ap_against_fps", f"{objective} against FPS", result, "The best settings of each input size."),
        Table("Accuracy and speed", headers + ["fast enough"] * bool(budget), rows, note),
    ]


def _outcomes(result: Tuning) -> Table:
    rows = [
        [images, kind, str(trial), *map(trial.metrics.get, _RATES)]
        for images, outcome in (("search", result.search), ("held out", result.held_out))
        for kind, trial in (("default", outcome.default), ("tuned", outcome.tuned))
    ]
    note = "The search never saw the held-out images, so theirs is the score to expect."
    if not result.is_independent:
        note = "All images are of one scene, such as a video, so even the held-out score is optimistic."
    return Table("Tuned against default", ["images", "kind", "setting", *_RATES], rows, note, text_columns=3)
