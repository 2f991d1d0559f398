"""detectval demo: the whole chain, on drawn scenes and a network that ships with the package."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from detectval._text import printable
from detectval.cli._help import subcommand
from detectval.cli._model import progress_bar
from detectval.cli._output import Output, output_options, say

_NEXT_COMMANDS = (
    "detectval explore instances.json results.json",
    "detectval eval instances.json results.json --protocol all",
    "detectval fps shapes.onnx --images images --batch 1,8",
    'detectval run shapes.onnx instances.json --images images --require "AP>=0.75"',
    "detectval track clip hasty",
    "detectval convert instances.json yolo --images images",
)


@subcommand("demo")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="detectval-demo",
    show_default=True,
    help="Where the images, ground truth, model, results and report go. No other file is replaced.",
)
@output_options
def command(folder: Path, output: Output) -> None:
    """Draw scenes of shapes, run a tiny detector on them, print mAP and FPS, and write a report.

    Nothing is downloaded. The files stay, to try the other commands on.
    """
    from detectval import report
    from detectval.demo import write
    from detectval.demo._clip import clip_files
    from detectval.demo._folder import write_own_files, write_report, write_results
    from detectval.inference import load_detector, run
    from detectval.io import read_ground_truth
    from detectval.report._show import text_of

    say(f"Drawing scenes into {folder}")
    files = write(folder)
    write_own_files(folder, clip_files())
    detector = load_detector(files.model, purpose="validation")
    with progress_bar("Detecting") as progress:
        result = run(read_ground_truth(files.truth), detector, images=files.images, progress=progress)
    write_results(folder, result.predictions.detections)
    page = write_report(folder, report.html(result))
    output.finish(result, lambda: f"{text_of(result)}\n\n{_next_steps(folder, page)}")


def _next_steps(folder: Path, page: Path) -> str:
    commands = (f"cd {printable(shlex.quote(folder.as_posix()))}", *_NEXT_COMMANDS)
    steps = "\n    ".join(("Next, try the other commands on the demo's files:\n", *commands))
    return f"Open {printable(page)} in a browser for the full report.\n\n{steps}"
