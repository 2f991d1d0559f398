"""detectval predict: what a model finds in images or a video that have no labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._model import ModelOptions, model_options, progress_bar
from detectval.cli._output import Output, output_options, say

if TYPE_CHECKING:
    from detectval.data import Detections
    from detectval.inference import Detector
    from detectval.inference._unlabelled import Frame, FrameSource


@subcommand("predict")
@click.argument("model")
@click.argument("source", metavar="IMAGES_OR_VIDEO")
@click.option("--save", type=click.Path(dir_okay=False), help="Write the detections as COCO results.")
@click.option(
    "--draw",
    type=click.Path(),
    metavar="DIR_OR_VIDEO",
    help="Draw every frame into this folder, or into a video such as out.mp4.",
)
@click.option("--skip-unreadable", is_flag=True, help="Pass over images that cannot be read.")
@model_options()
@config_option
@output_options
def command(
    model: str,
    source: str,
    save: str | None,
    draw: str | None,
    skip_unreadable: bool,
    model_options: ModelOptions,
    output: Output,
) -> None:
    """Run a model on images or a video, with no labels.

    IMAGES_OR_VIDEO is a folder, one image or a video file. Boxes that score above 0.25 are kept, counted by
    class, and saved or drawn.
    """
    from detectval.inference import load_detector
    from detectval.inference._unlabelled import FrameSource, predict_unlabelled

    frame_source = FrameSource(source, skip_unreadable=skip_unreadable, leave_out=draw)
    detector = load_detector(model_options.spec(model, "deployment"))
    with _drawing(draw, frame_source, detector) as show, progress_bar("Detecting") as progress:
        result = predict_unlabelled(frame_source, detector, show, progress)
    if draw:
        say(f"Drew every frame into {draw}")
    if save:
        result.save(save)
        say(f"Wrote {save}")
    output.finish(result)


@contextmanager
def _drawing(
    target: str | None, frame_source: FrameSource, detector: Detector
) -> Iterator[Callable[[Frame, Detections], None] | None]:
    if target is None:
        yield None
        return
    from detectval.inference._videos import writing_frames
    from detectval.report._pictures.frames import draw_detections

    names = detector.spec.class_names or ()
    shown = 1 if detector.spec.task == "classify" else None  # its labels would lie on each other
    with writing_frames(target, frame_source.video.rate if frame_source.video else None) as write:
        yield lambda frame, found: write(frame.name, draw_detections(frame.pixels, found[:shown], names))
