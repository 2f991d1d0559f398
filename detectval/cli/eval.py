"""detectval eval"""

from __future__ import annotations

from typing import Any

import click

from detectval.cli._analysis import AnalysisOptions, analysis_options
from detectval.cli._config import config_option
from detectval.cli._gates import detection_metrics
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._output import Output, output_options
from detectval.cli._scoring import scoring_options
from detectval.errors import InputError

_EVERY_PROTOCOL = "all"


@subcommand("eval")
@click.argument("truth_path", metavar="TRUTH")
@click.argument("detections_path", metavar="DETECTIONS")
@scoring_options(extra_protocols=(_EVERY_PROTOCOL,))
@analysis_options
@input_options
@output_options
@config_option
def command(
    truth_path: str,
    detections_path: str,
    scoring: dict[str, Any],
    analysis: AnalysisOptions,
    inputs: Inputs,
    output: Output,
) -> None:
    """Score saved detections: mAP, and a table per class."""
    from detectval.detection import compare_protocols, evaluate

    truth = inputs.truth(truth_path, iou_type=scoring.get("iou_type"))
    found = inputs.detections(detections_path, truth, iou_type=scoring.get("iou_type"))
    if scoring.get("protocol") == _EVERY_PROTOCOL:
        if analysis.wanted:
            raise InputError("the analyses follow one protocol; choose it in place of --protocol all")
        del scoring["protocol"]
        every = compare_protocols(truth, found, **scoring)
        output.finish(every, metrics=detection_metrics(every.results["coco"], every.metrics))
    else:
        analysis.finish(output, evaluate(truth, found, **scoring))
