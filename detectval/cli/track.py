"""detectval track"""

from __future__ import annotations

from typing import Any

import click

from detectval._members import TRACKING_PROTOCOLS
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._output import Output, output_options
from detectval.cli._tracking import Sequences, sequence_options, tracking_metrics
from detectval.cli._types import CommaList


@subcommand("track")
@click.argument("truth_path", metavar="TRUTH")
@click.argument("tracks_path", metavar="TRACKS")
@click.option(
    "--protocol",
    type=click.Choice(TRACKING_PROTOCOLS, case_sensitive=False),
    help="Whose cleaning applies to MOT's rows; mot15 has none. Default: by the truth.",
)
@click.option(
    "--iou-type",
    type=click.Choice(["bbox", "obb", "segm"], case_sensitive=False),
    help="Match by boxes, oriented boxes or masks. Default: by the input.",
)
@click.option("--only-classes", "classes", type=CommaList(), help="Score only these classes, by name or id.")
@click.option("--class-agnostic", is_flag=True, help="Let a track match an object of any class.")
@sequence_options
@input_options
@output_options
@config_option
def command(
    truth_path: str, tracks_path: str, sequences: Sequences, inputs: Inputs, output: Output, **scoring: Any
) -> None:
    """Score a tracker: HOTA, MOTA and IDF1, by sequence, by class and combined.

    TRUTH and TRACKS are each a file, or a folder of sequences. --require takes any figure of TrackEval, such
    as HOTA or IDSW; a class's, such as car.HOTA; and a sequence's, such as HOTA[MOT17-02].
    """
    truth = inputs.truth(truth_path, iou_type=scoring["iou_type"], tracks=True)
    result = sequences.score(truth, tracks_path, inputs, scoring)
    output.finish(result, metrics=tracking_metrics(result) if output.gates else None)
