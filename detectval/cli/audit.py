"""detectval audit"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from detectval._files import distinct_names
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import ModelOptions, model_options, progress_bar
from detectval.cli._output import Output, output_options
from detectval.cli._scoring import scoring_options
from detectval.errors import record, suppress_warnings


@subcommand("audit")
@click.argument("truth")
@click.argument("paths", metavar="[DETECTIONS_OR_MODEL ...]", nargs=-1)
@scoring_options()
@input_options
@model_options()
@config_option
@output_options
def command(
    truth: str,
    paths: tuple[str, ...],
    inputs: Inputs,
    model_options: ModelOptions,
    scoring: dict[str, Any],
    output: Output,
) -> None:
    """Search a data set for leaks between its splits, copies, and labels that are probably wrong.

    Every split of TRUTH is read, and nothing is changed. Detections or models add the suspect labels of the
    scored split, and its AP without the leaked images. A gate could be --require "leaked_images==0".
    """
    from detectval.analysis import audit
    from detectval.analysis._compare import attributed, naming_stops
    from detectval.inference import load_detector
    from detectval.inference._runtimes import is_model

    iou_type = scoring.get("iou_type")
    splits = inputs.splits(truth, iou_type=iou_type, skip_unreadable=True)
    detectors: dict[str, Any] = {}
    logs = {}
    for name, path in zip(distinct_names(paths), paths, strict=True):
        with naming_stops(name), suppress_warnings() as logs[name]:
            detectors[name] = (
                load_detector(model_options.spec(path, "validation"))
                if is_model(Path(path))
                else inputs.detections(path, next(iter(splits.values())), iou_type=iou_type)
            )
    record(*attributed({name: log.entries for name, log in logs.items()}))
    with progress_bar("Reading images") as progress:
        result = audit(splits, detectors, scoring=scoring, progress=progress)
    output.finish(result)
