"""Timing the best setting of each input size, and choosing among those that are fast enough."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from detectval.analysis._tuning.result import Finalist
from detectval.analysis._tuning.search import Tested
from detectval.errors import warn
from detectval.inference import Detector, Speed
from detectval.inference.internal import SpeedRow


class Shortlist(NamedTuple):
    """Of one input size. `light` has the model's own NMS, and a threshold that leaves it little to do."""

    detector: Detector
    best: Tested
    light: Tested


def timed_finalists(
    shortlists: Sequence[Shortlist], min_fps: float | None, measure: Callable[[Mapping[str, Detector]], Speed]
) -> list[tuple[Finalist, Tested]]:
    """Each size's best setting and, where only post-processing makes that too slow, its light one."""

    def timed(entries: Sequence[tuple[Detector, Tested]]) -> list[tuple[Finalist, Tested]]:
        detectors = {str(each.trial): own.adjusted(**each.trial.options) for own, each in entries}
        rows = measure(detectors).rows if entries else ()
        return [
            (Finalist(each.trial, each.held_out, row), each)
            for (_, each), row in zip(entries, rows, strict=True)
        ]

    best = timed([(each.detector, each.best) for each in shortlists])
    lighter = [
        (each.detector, each.light)
        for each, (finalist, _) in zip(shortlists, best, strict=True)
        if finalist.fps < (min_fps or 0) <= _fps_before_postprocessing(finalist.speed)
        and each.light.trial.options != each.best.trial.options
    ]
    return best + timed(lighter)


def _fps_before_postprocessing(row: SpeedRow) -> float:
    metrics = row.timing.metrics
    return row.timing.fps * metrics["mean_ms"] / (metrics["mean_ms"] - metrics["postprocess_ms"])


def choose(finalists: Sequence[Finalist], objective: str, min_fps: float | None) -> Finalist:
    """The most accurate in the search of those that are fast enough or, if none is, the fastest."""
    fast_enough = [each for each in finalists if each.fps >= (min_fps or 0)]
    if not fast_enough:
        return max(finalists, key=lambda each: each.fps)
    winner = max(fast_enough, key=lambda each: (each.search.metrics[objective], each.fps))
    low, high = winner.speed.timing.fps_interval
    if min_fps and low < min_fps:
        warn(
            "fps-near-budget",
            f"the winner's FPS has an interval from {low:,.1f} to {high:,.1f}, so it may fall below "
            f"{min_fps:g}; time it for longer with --min-seconds",
        )
    return winner
