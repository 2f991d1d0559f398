"""detectval compare: which detector is better, whether that is chance, and what it costs in speed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from detectval._files import distinct_names
from detectval._members import TRACKING_PROTOCOLS
from detectval.cli._analysis import group_by_option
from detectval.cli._config import config_option
from detectval.cli._gates import detection_metrics
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import ModelOptions, model_options, progress_bar, timing_options
from detectval.cli._output import Output, output_options, settings_file
from detectval.cli._scoring import scoring_options
from detectval.cli._tracking import Sequences, sequence_options, tracking_metrics
from detectval.errors import InputError, record, suppress_warnings

if TYPE_CHECKING:
    from detectval.analysis import Comparison, Difference, TrackerComparison
    from detectval.timing import Schedule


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
    gained and lost; and B.AP, B.recall or B.fps for a detector's own. Any other metric can stand for AP, and
    so can a class's, such as person.AP.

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
        read_truth, {} if specs else dict(zip(names, paths, strict=True)), inputs, scoring
    )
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
            schedule=schedule,
            frames=frames,
            skip_unreadable=skip_unreadable,
            progress=progress,
        )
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


def _gate_metrics(result: Comparison, letters: Sequence[str]) -> dict[str, float]:
    """Return the values that --require can name. The detector B wins over a class called B."""
    pairs = [("", result.pairs[0]), *zip((f"{key}." for key in letters[1:]), result.pairs, strict=False)]
    by_class = {f"{prefix}{name}.AP": each for prefix, pair in pairs for name, each in pair.per_class.items()}
    overall = {f"{prefix}{name}": each for prefix, pair in pairs for name, each in pair.metrics.items()}
    metrics = _ends(overall | by_class | overall)
    for prefix, pair in pairs:
        metrics |= {prefix + name: getattr(pair.changes, name, math.nan) for name in ("gained", "lost")}
    for key, each in zip(letters, result.contenders, strict=True):
        own = (each.run or each.evaluation).metrics | (each.speed.timing.metrics if each.speed else {})
        metrics |= {f"{key}.{name}": value for name, value in detection_metrics(each.evaluation, own).items()}
    return metrics


def _tracker_gate_metrics(result: TrackerComparison, letters: Sequence[str]) -> dict[str, float]:
    pairs = [("", result.pairs[0]), *zip((f"{key}." for key in letters[1:]), result.pairs, strict=False)]
    metrics = _ends({prefix + name: each for prefix, pair in pairs for name, each in pair.metrics.items()})
    for key, each in zip(letters, result.results.values(), strict=True):
        metrics |= {f"{key}.{name}": value for name, value in tracking_metrics(each).items()}
    return metrics


def _ends(changes: Mapping[str, Difference]) -> dict[str, float]:
    """Return each difference and the ends of its interval, which are undefined unless it is testable."""
    return {
        f"{name}.{part}": getattr(change, part) if change.is_testable or part == "difference" else math.nan
        for name, change in changes.items()
        for part in ("difference", "low", "high")
    }
