"""detectval fps: how fast a model is, end to end."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._model import ModelOptions, announce_timing, model_options, timing_options
from detectval.cli._output import Output, output_options
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval.timing import Schedule

_MOST_STREAMS = 256  # each loads the model


@subcommand("fps")
@click.argument("model")
@click.option("--images", type=click.Path(file_okay=False), help="Time on images from this folder.")
@click.option("--video", type=click.Path(dir_okay=False), help="Time on frames from this file.")
@click.option(
    "--streams", type=click.IntRange(1, _MOST_STREAMS), help="Also time this many calls in flight at once."
)
@model_options(sweep=True)
@timing_options
@config_option
@output_options
def command(
    model: str,
    images: str | None,
    video: str | None,
    streams: int | None,
    model_options: ModelOptions,
    schedule: Schedule,
    frames: int,
    output: Output,
) -> None:
    """Time MODEL from decoded frame to boxes, NMS included, at score 0.25.

    Lists for --backend, --threads, --batch and --input-size time every combination, in turns. --require then
    judges the fastest.
    """
    from detectval.inference import measure_speed
    from detectval.inference._speed import load_sweep

    pixels = _frames(images, video, frames)
    detectors = load_sweep(model_options.spec(model, "deployment"), model_options.swept)
    announce_timing(schedule)
    result = measure_speed(detectors, pixels, schedule=schedule, streams=streams, video=video)
    output.finish(result)


def _frames(images: str | None, video: str | None, count: int) -> list[Array] | None:
    from detectval.inference._images import image_files, sample_frames
    from detectval.inference._videos import read_video

    if images is None:
        return None if video is None else read_video(video, count)
    if video is not None:
        raise InputError("give --images or --video, not both")
    return sample_frames(image_files(images), count)
