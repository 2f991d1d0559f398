"""detectval tune: the NMS method, NMS threshold and score threshold to deploy."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path
from typing import Any

import click

from detectval._files import require_writable, write_atomically
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import _FLAGS, ModelOptions, model_options, progress_bar
from detectval.cli._output import Output, output_options, say
from detectval.cli._scoring import _Thresholds, scoring_options
from detectval.cli._types import CommaList
from detectval.errors import InputError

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
@click.option("--holdout", default=0.3, show_default=True, help="The share of images kept from the search.")
@click.option("--seed", default=0, show_default=True, help="Seeds the split.")
@click.option("--skip-unreadable", is_flag=True, help="Count the objects of unreadable images as missed.")
@input_options
@model_options()
@scoring_options()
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
    inputs: Inputs,
    model_options: ModelOptions,
    scoring: dict[str, Any],
    output: Output,
    **search: Any,
) -> None:
    """Run MODEL once over TRUTH, search its post-processing, and test the winner on held-out images.

    The winner is written as a file for the --config of `run` and `fps`.
    """
    from detectval.analysis import tune
    from detectval.inference import load_detector

    if "score_threshold" in scoring:
        raise InputError(
            "tune chooses the score threshold itself, so it takes --try-score and not --at-score"
        )
    for name, values in (("iou_thresholds", iou_thresholds), ("sigmas", sigmas), ("score_thresholds", cuts)):
        search |= {name: [round(value, _STEP_DIGITS) for value in values]} if values else {}
    search |= {"methods": [method.lower() for method in methods]} if methods else {}
    if not save:
        require_writable(_unused_name(Path(model).stem))
    ground_truth = inputs.truth(truth, skip_unreadable=search["skip_unreadable"])
    detector = load_detector(model_options.spec(model, "validation"))
    with progress_bar("Tuning") as progress:
        images = None if ground_truth.images.folder else inputs.images
        result = tune(ground_truth, detector, images=images, scoring=scoring, progress=progress, **search)
    save = save or _unused_name(Path(model).stem)
    write_atomically(save, f"# {result.verdict}\n{_as_config(model_options.given | result.options)}")
    say(f"Wrote {save}; use it with --config")
    output.finish(result)


def _unused_name(stem: str) -> str:
    names = (f"{stem}.tuned{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _as_config(settings: dict[str, Any]) -> str:
    """Under the names of the flags, and without what belongs to the machine rather than to the model."""
    import yaml

    keys = {field: flag.partition("/")[0][2:].replace("-", "_") for flag, field, _, _ in _FLAGS}
    config = {key: settings[field] for field, key in keys.items() if field in settings and field != "device"}
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
