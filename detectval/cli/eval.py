"""detectval eval"""

from __future__ import annotations

from typing import Any

import click

from detectval.cli._config import config_option
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._output import Output, output_options
from detectval.cli._scoring import scoring_options

_EVERY_PROTOCOL = "all"


@click.command("eval")
@click.argument("truth_path", metavar="TRUTH")
@click.argument("detections_path", metavar="DETECTIONS")
@scoring_options(extra_protocols=(_EVERY_PROTOCOL,))
@input_options
@output_options
@config_option
def command(
    truth_path: str, detections_path: str, scoring: dict[str, Any], inputs: Inputs, output: Output
) -> None:
    """Score saved detections: mAP, and a table per class."""
    from detectval.detection import compare_protocols, evaluate
    from detectval.report._text_detection import evaluation_text, protocols_text

    truth = inputs.truth(truth_path)
    found = inputs.detections(detections_path, truth)
    if scoring["protocol"] == _EVERY_PROTOCOL:
        del scoring["protocol"]
        comparison = compare_protocols(truth, found, **scoring)
        output.finish(comparison, lambda: protocols_text(comparison))
    else:
        result = evaluate(truth, found, **scoring)
        output.finish(result, lambda: evaluation_text(result))
