"""detectval convert"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from detectval._text import printable
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._output import Output, announcing_compilation
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval.io import Conversion


@subcommand("convert")
@click.argument("source")
@click.argument("target")
@click.option(
    "--to",
    type=click.Choice(["coco", "yolo", "voc"], case_sensitive=False),
    help="Default: coco for a .json file, voc for a folder named like voc or Annotations, else yolo.",
)
@click.option("--truth", metavar="PATH", help="SOURCE holds detections; write them as COCO results for this.")
@click.option(
    "--iou-type",
    type=click.Choice(["bbox", "segm", "keypoints", "obb"], case_sensitive=False),
    help="The shape to keep; bbox keeps none. Default: those of the source that the target can hold.",
)
@input_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of a line.")
def command(
    source: str,
    target: str,
    to: str | None,
    truth: str | None,
    iou_type: str | None,
    inputs: Inputs,
    as_json: bool,
) -> None:
    """Convert labels to COCO, YOLO or VOC, and say what the target cannot hold."""
    from detectval.io import convert

    with announcing_compilation():
        if truth is not None:
            result = _convert_detections(source, Path(target), to, truth, iou_type, inputs)
        elif inputs.class_ids or inputs.score_column:
            raise InputError("--class-ids and --score-column are about detections, which need --truth")
        elif inputs.hierarchy or inputs.image_labels:
            raise InputError("--hierarchy and --image-labels are for scoring; no target format holds them")
        else:
            result = convert(
                source,
                target,
                to=to,
                iou_type=iou_type,
                box_format=inputs.truth_box_format or inputs.box_format,
                format=inputs.truth_format or inputs.format,
                split=inputs.split,
                images=inputs.images,
                names=inputs.names,
                map=inputs.map,
                marks=inputs.marks,
                encoding=inputs.truth_encoding or inputs.encoding,
            )
    counts = ", ".join(f"{name} {count:,}" for name, count in result.metrics.items())
    line = printable(f"Wrote {result.target} as {result.format.upper()}: {counts}")
    Output(as_json, gates=()).finish(result, lambda: line)


def _convert_detections(
    source: str, target: Path, to: str | None, truth: str, iou_type: str | None, inputs: Inputs
) -> Conversion:
    from detectval.io import Conversion, write_detections

    if to not in (None, "coco") or target.suffix.lower() not in (".json", ".jsonl", ".gz"):
        raise InputError(f"{target}: detections are written as COCO results, to a .json, .jsonl or .gz file")
    ground_truth = inputs.truth(truth)
    found = inputs.detections(source, ground_truth, iou_type=iou_type or "bbox")
    if iou_type is None and (shapes := found.origin.shapes):
        found = inputs.detections(source, ground_truth, iou_type=shapes[0])
    write_detections(target, found)
    return Conversion(
        target, "coco", {"detections": len(found)}, found.warnings, (*ground_truth.reading, *found.reading)
    )
