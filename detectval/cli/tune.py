"""detectval tune: the input size, NMS setting and score threshold to deploy."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from detectval._files import require_writable, write_atomically
from detectval.cli._analysis import group_by_option
from detectval.cli._config import config_option
from detectval.cli._gates import Gate, detection_metrics
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import ModelOptions, Size, model_options, progress_bar, timing_options
from detectval.cli._output import Output, output_options, say
from detectval.cli._scoring import _Thresholds, scoring_options
from detectval.cli._types import CommaList
from detectval.errors import InputError, record, suppress_warnings

if TYPE_CHECKING:
    from detectval.analysis import Tuning

_NUMBERS = _Thresholds(click.FLOAT)
_STEP_DIGITS = 10  # FIRST:LAST:STEP leaves rounding dust, which a config should not show


@subcommand("tune")
@click.argument("model")
@click.argument("truth")
@click.option(
    "--save",
    type=click.Path(dir_okay=False),
    help="Where to write the winner.  [default: a new MODEL.tuned.yaml in the current folder]",
)
@click.option(
    "--objective",
    type=click.Choice(["F1", "AP"], case_sensitive=False),
    default="F1",
    help="What to maximise.  [default: F1]",
)
@click.option("--try-nms", "methods", type=CommaList(), help="NMS methods to try.  [default: all four]")
@click.option(
    "--try-nms-iou", "iou_thresholds", type=_NUMBERS, help="NMS thresholds.  [default: 0.3:0.8:0.1]"
)
@click.option("--try-nms-sigma", "sigmas", type=_NUMBERS, help="Gaussian widths.  [default: 0.1:0.7:0.2]")
@click.option("--try-score", "cuts", type=_NUMBERS, help="Score thresholds.  [default: 0.01:0.95:0.01]")
@click.option(
    "--try-input-size",
    "input_sizes",
    type=CommaList(Size(click.IntRange(min=1))),
    help="Input sizes to search and time, such as 320,416,640x384. The export needs dynamic sides.",
)
@click.option(
    "--min-fps",
    type=click.FloatRange(0, min_open=True),
    help="Choose among the settings that are this fast here. Exit 1 if none is.",
)
@click.option("--holdout", default=0.3, show_default=True, help="The share of images kept from the search.")
@group_by_option
@click.option("--seed", default=0, show_default=True, help="Seeds the split.")
@click.option("--skip-unreadable", is_flag=True, help="Count the objects of unreadable images as missed.")
@input_options
@model_options()
@scoring_options()
@timing_options
@config_option
@output_options
def command(
    model: str,
    truth: str,
    save: str | None,
    methods: tuple[str, ...] | None,
    iou_thresholds: tuple[float, ...] | None,
    sigmas: tuple[float, ...] | None,
    cuts: tuple[float, ...] | None,
    input_sizes: tuple[tuple[int, int], ...] | None,
    inputs: Inputs,
    model_options: ModelOptions,
    scoring: dict[str, Any],
    output: Output,
    **search: Any,
) -> None:
    """Find the best settings of a model, and test them on held-out images.

    MODEL runs once over TRUTH for each input size. The winner is written as a file for the --config of `run`,
    `predict` and `fps`.
    """
    from detectval.analysis import tune
    from detectval.analysis._tuning import is_about_input_size
    from detectval.inference import load_detector

    if "score_threshold" in scoring:
        raise InputError(
            "tune chooses the score threshold itself, so it takes --try-score and not --at-score"
        )
    for name, values in (("iou_thresholds", iou_thresholds), ("sigmas", sigmas), ("score_thresholds", cuts)):
        search |= {name: [round(value, _STEP_DIGITS) for value in values]} if values else {}
    search |= {"methods": [method.lower() for method in methods]} if methods else {}
    search |= {"input_sizes": input_sizes or ()}
    if not save:
        require_writable(_unused_name(Path(model).stem))
    ground_truth = inputs.truth(
        truth, iou_type=scoring.get("iou_type"), skip_unreadable=search["skip_unreadable"]
    )
    with suppress_warnings() as log:
        detector = load_detector(model_options.spec(model, "validation"))
    record(*(entry for entry in log.entries if not (input_sizes and is_about_input_size(entry))))
    is_timed = input_sizes or search["min_fps"]
    with progress_bar("Tuning", then=search["schedule"] if is_timed else None) as progress:
        images = None if ground_truth.images.folder else inputs.images
        result = tune(ground_truth, detector, images=images, scoring=scoring, progress=progress, **search)
    if result.meets_budget:
        _write_config(save or _unused_name(Path(model).stem), result, model_options)
    else:
        say("No config was written, since no setting that was timed is fast enough.")
    if result.min_fps:
        output = replace(output, gates=(Gate("fps", ">=", result.min_fps), *output.gates))
    output.finish(result, metrics=detection_metrics(result.evaluation, result.metrics))


def _unused_name(stem: str) -> str:
    names = (f"{stem}.tuned{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _write_config(path: str, result: Tuning, model_options: ModelOptions) -> None:
    import yaml

    config = model_options.as_config(model_options.given | result.model["settled_by_labels"] | result.options)
    write_atomically(
        path, f"# {result.verdict}\n{yaml.safe_dump(config, sort_keys=False, allow_unicode=True)}"
    )
    say(f"Wrote {path}; use it with --config{' and --decoder' if 'decoder' in model_options.given else ''}")
