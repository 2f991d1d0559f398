"""A tuning in a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from detectval.report._text import table
from detectval.report._text_timing import model_text

if TYPE_CHECKING:
    from detectval.analysis import Tuning


def tuning_text(result: Tuning) -> str:
    return "\n\n".join([model_text(result.model), _sweeps(result), _outcomes(result), result.verdict])


def _sweeps(result: Tuning) -> str:
    rows = []
    for sweep in sorted(result.sweeps, key=lambda each: -each.metrics[result.objective].max()):
        best = sweep.best("F1")
        at_best = [best.metrics[name] for name in ("F1", "precision", "recall", "AP")]
        rows.append([str(sweep.suppression), sweep.metrics["AP"][0], f"{best.score_threshold:g}", *at_best])
    headers = ["setting", "AP, all scores", "best F1 above", "F1", "P", "R", "AP there"]
    title = f"The search on {len(result.search.image_ids):,} images, the best {result.objective} first"
    return f"{title}\n\n{table(headers, rows)}"


def _outcomes(result: Tuning) -> str:
    rows = [
        [images, kind, str(trial), *(trial.metrics[name] for name in ("F1", "precision", "recall", "AP"))]
        for images, outcome in (("search", result.search), ("held out", result.held_out))
        for kind, trial in (("default", outcome.default), ("tuned", outcome.tuned))
    ]
    return table(["images", "", "setting", "F1", "P", "R", "AP"], rows, text_columns=3)
