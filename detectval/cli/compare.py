"""detectval compare: which detector is better, whether that is chance, and what it costs in speed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from detectval._files import distinct_names
from detectval._members import TRACKING_PROTOCOLS
from detectval.cli._analysis import group_by_option
from detectval.cli._config import config_option
from detectval.cli._gates import Gate, class_metrics, detection_metrics
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import ModelOptions, model_options, progress_bar, timing_options
from detectval.cli._output import Output, output_options, settings_file
from detectval.cli._scoring import scoring_options
from detectval.cli._tracking import Sequences, sequence_options, tracking_metrics
from detectval.errors import InputError, record, suppress_warnings

if TYPE_CHECKING:
    from detectval.analysis import Comparison, Difference, TrackerComparison
    from detectval.analysis._comparison import Pair
    from detectval.timing import Schedule

_COUNTS = ("TP", "FP", "FN")


@subcommand("compare")
@click.argument("truth")
@click.argument("paths", metavar="A B ...", nargs=-1, required=True)
@click.option("--resamples", default=1000, show_default=True, help="Draws of the images.")
@group_by_option
@click.option("--seed", default=0, show_default=True, help="Seeds the draws.")
@click.option("--confidence", default=0.95, show_default=True, help="What the intervals cover.")
@click.option(
    "--config-for",
    type=(str, settings_file),
    multiple=True,
    metavar="LETTER FILE",
    help="Model settings for one of A, B, ..., over the shared ones. Repeatable.",
)
@click.option("--skip-unreadable", is_flag=True, help="Count the objects of unreadable images as missed.")
@click.option("--timing/--no-timing", default=True, help="Measure the FPS of models after scoring.")
@click.option(
    "--min-fps",
    type=click.FloatRange(0, min_open=True),
    help="Name the most accurate model that is this fast here. Exit 1 if none is.",
)
@scoring_options(extra_protocols=TRACKING_PROTOCOLS)
@sequence_options
@input_options
@model_options()
@timing_options
@config_option
@output_options
def command(
    truth: str,
    paths: tuple[str, ...],
    resamples: int,
    group_by: str | None,
    seed: int,
    confidence: float,
    config_for: tuple[tuple[str, str], ...],
    skip_unreadable: bool,
    timing: bool,
    min_fps: float | None,
    sequences: Sequences,
    inputs: Inputs,
    model_options: ModelOptions,
    scoring: dict[str, Any],
    schedule: Schedule,
    frames: int,
    output: Output,
) -> None:
    """Compare result files or models with the first, by a paired bootstrap over the images of TRUTH.

    --require takes AP.difference, AP.low and AP.high, which are B less A; C.AP.low and so on for the others;
    gained, lost and FP.difference; and B.AP, B.FP or B.fps for a detector's own. Any other metric can stand
    for AP, and so can a class's, such as person.AP, or every class's, as *.AP.

    Trackers' files are compared by HOTA and its like, over the videos, unless --protocol names a detector's.
    """
    from detectval.analysis import compare_models, compare_trackers
    from detectval.analysis._compare import attributed, letter, naming_stops
    from detectval.inference import load_detector
    from detectval.inference._runtimes import is_model

    letters = [letter(index) for index in range(len(paths))]
    specs = {
        key: model_options.spec(path, "validation")
        for key, path in zip(letters, paths, strict=True)
        if is_model(Path(path))
    }
    for key, config in config_for:
        if key.upper() not in specs:
            models = f"the models are {', '.join(specs)}" if specs else "these are all result files"
            raise InputError(f"--config-for names {key!r}, but {models}")
        specs[key.upper()] = specs[key.upper()].changed(**_model_settings(config))
    iou_type = scoring.get("iou_type")
    names = _short_names(paths, letters)
    read_truth = partial(inputs.truth, truth, iou_type=iou_type, skip_unreadable=skip_unreadable)
    ground_truth, trackers = sequences.try_trackers(
        read_truth, {} if specs or min_fps else dict(zip(names, paths, strict=True)), inputs, scoring
    )
    kind = "tracker" if trackers else "detector"
    output = replace(output, title=f"Which {kind} is better on {distinct_names([truth])[0]}?")
    if trackers:
        tracked = compare_trackers(trackers, resamples=resamples, seed=seed, confidence=confidence)
        record(*tracked.reading, *tracked.warnings)
        output.finish(tracked, metrics=_tracker_gate_metrics(tracked, letters))
        return
    contenders: dict[str, Any] = {}
    logs = {}
    for key, name, path in zip(letters, names, paths, strict=True):
        with naming_stops(name), suppress_warnings() as logs[name]:
            contenders[name] = (
                load_detector(specs[key])
                if key in specs
                else inputs.detections(path, ground_truth, iou_type=iou_type)
            )
    record(*attributed({name: log.entries for name, log in logs.items()}))
    with progress_bar("Detecting" if specs else "Resampling") as progress:
        result = compare_models(
            ground_truth,
            contenders,
            images=None if ground_truth.images.folder else inputs.images,
            scoring=scoring,
            resamples=resamples,
            group_by=group_by,
            seed=seed,
            confidence=confidence,
            timed=timing,
            min_fps=min_fps,
            schedule=schedule,
            frames=frames,
            skip_unreadable=skip_unreadable,
            progress=progress,
        )
    if min_fps:
        output = replace(output, gates=(Gate("fps", ">=", min_fps), *output.gates))
    output.finish(result, metrics=_gate_metrics(result, letters) if output.gates else None)


def _model_settings(config: str) -> dict[str, Any]:
    """Return the model settings in a config file, which is read as --config is."""
    settings: dict[str, Any] = {}

    @click.command()
    @model_options()
    @config_option
    def read(model_options: ModelOptions) -> None:
        settings.update(model_options.given)

    with read.make_context("--config-for", ["--config", config]) as context:
        read.invoke(context)
    return settings


def _short_names(paths: Sequence[str], letters: Sequence[str]) -> list[str]:
    """Return distinct names such as run1/best.onnx. A file that is given twice gets its letter too."""
    names = distinct_names(paths)
    return [
        f"{name} ({key})" if names.count(name) > 1 else name for name, key in zip(names, letters, strict=True)
    ]


def _gate_metrics(result: Comparison, letters: Sequence[str]) -> dict[str, Any]:
    """Return the values that --require can name. The detector B wins over a class called B."""
    metrics: dict[str, Any] = {}
    for key, each in zip(letters, result.contenders, strict=True):
        own = (each.run or each.evaluation).metrics | (each.speed.timing.metrics if each.speed else {})
        metrics |= _prefixed(f"{key}.", detection_metrics(each.evaluation, own))
    pairs = {}
    for key, pair in zip(letters[1:], result.pairs, strict=False):
        counts = {f"{name}.difference": metrics[f"{key}.{name}"] - metrics[f"A.{name}"] for name in _COUNTS}
        pairs[key] = _pair_metrics(pair) | counts
        metrics |= _prefixed(f"{key}.", pairs[key])
    if result.min_fps:
        fastest = max(each.fps for each in result.contenders if each.speed)
        metrics["fps"] = result.winner.fps if result.winner else fastest
    return pairs["B"] | metrics


def _pair_metrics(pair: Pair) -> dict[str, Any]:
    """Return a pair's values. A class too rare for an interval is not shown to be worse, so `*` spares it."""
    classes = class_metrics(
        {name: _ends({"AP": each}) for name, each in pair.per_class.items()},
        lambda name, key: key != "AP.high" or pair.per_class[name].is_testable,
    )
    objects = {name: getattr(pair.changes, name, math.nan) for name in ("gained", "lost")}
    return _ends(pair.metrics) | objects | classes


def _prefixed(prefix: str, metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in metrics.items()}


def _tracker_gate_metrics(result: TrackerComparison, letters: Sequence[str]) -> dict[str, Any]:
    pairs = [("", result.pairs[0]), *zip((f"{key}." for key in letters[1:]), result.pairs, strict=False)]
    metrics = _ends({prefix + name: each for prefix, pair in pairs for name, each in pair.metrics.items()})
    for key, each in zip(letters, result.results.values(), strict=True):
        metrics |= _prefixed(f"{key}.", tracking_metrics(each))
    return metrics


def _ends(changes: Mapping[str, Difference]) -> dict[str, float]:
    """Return each difference and the ends of its interval, which are undefined unless it is testable."""
    return {
        f"{name}.{part}": getattr(change, part) if change.is_testable or part == "difference" else math.nan
        for name, change in changes.items()
        for part in ("difference", "low", "high")
    }
