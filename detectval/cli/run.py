"""detectval run: from a model file to mAP and FPS."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from detectval._files import cache_folder, prune_cache, user_cache_folder
from detectval.cli._analysis import AnalysisOptions, analysis_options
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._inputs import Inputs, input_options
from detectval.cli._model import ModelOptions, model_options, progress_bar, timing_options
from detectval.cli._output import Output, output_options, say
from detectval.cli._scoring import scoring_options
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval.data import GroundTruth
    from detectval.inference import ClassifierRun, Detector, Run
    from detectval.timing import Schedule


@subcommand("run")
@click.argument("model")
@click.argument("truth")
@click.option("--save", type=click.Path(dir_okay=False), help="Write the detections as COCO results.")
@click.option("--skip-unreadable", is_flag=True, help="Count the objects of unreadable images as missed.")
@click.option("--resume/--no-resume", default=True, help="Keep progress on disk, and go on from it.")
@click.option("--timing/--no-timing", default=True, help="Measure FPS after scoring.")
@click.option(
    "--timed-threshold",
    type=click.FloatRange(0, 1),
    help="The score threshold for timing.  [default: --score-threshold if given, else 0.25]",
)
@click.option(
    "--ray", metavar="ADDRESS", help="Infer on this Ray cluster, and report throughput, not latency."
)
@input_options
@model_options()
@scoring_options()
@analysis_options
@timing_options
@config_option
@output_options
def command(
    model: str,
    truth: str,
    save: str | None,
    skip_unreadable: bool,
    resume: bool,
    timing: bool,
    timed_threshold: float | None,
    ray: str | None,
    inputs: Inputs,
    model_options: ModelOptions,
    scoring: dict[str, Any],
    analysis: AnalysisOptions,
    schedule: Schedule,
    frames: int,
    output: Output,
) -> None:
    """Run a model over a data set, score it and time it.

    The head, task, input size, classes and preprocessing are read from MODEL. Accuracy is taken at the
    family's validation settings, and speed at score 0.25. A classifier's TRUTH has a folder for each class.
    """
    from detectval.inference import load_detector, run, run_classifier

    spec = model_options.spec(model, "validation")
    detector = load_detector(spec)
    timing, cluster = timing and ray is None, (ray or "", spec.threads or 1)
    runner: Callable[..., Any]
    if is_classifier := detector.spec.task == "classify":
        _refuse_flags_of_boxes(detector.name, scoring, analysis)
        runner = functools.partial(_classify_on_cluster, *cluster) if ray is not None else run_classifier
        runner = functools.partial(runner, truth, split=inputs.split)
    else:
        iou_type = scoring.get("iou_type", "bbox")
        ground_truth = inputs.truth(truth, iou_type=iou_type, skip_unreadable=skip_unreadable)
        runner = functools.partial(
            functools.partial(_run_on_cluster, *cluster) if ray is not None else run,
            ground_truth,
            images=None if ground_truth.images.folder else inputs.images,
            scoring=scoring,
            timed_threshold=spec.score_threshold if timed_threshold is None else timed_threshold,
        )
    checkpoints = _checkpoint_folder(save) if resume else None
    with (
        _interruptible(resumable=checkpoints is not None),
        progress_bar("Detecting", then=schedule if timing else None) as progress,
    ):
        result: Any = runner(
            detector,
            save=save,
            timed=timing,
            schedule=schedule,
            frames=frames,
            skip_unreadable=skip_unreadable,
            checkpoints=checkpoints,
            keep_checkpoint=True,
            progress=progress,
        )
    passed = result if is_classifier else result.predictions
    if passed.resumed:
        say(f"Resumed: an earlier run had finished {passed.resumed:,} of the images.")
    if save:
        say(f"Wrote {save}")
    with _discarding_once_reported(passed.checkpoint):
        if is_classifier:
            output.finish(result)
        else:
            analysis.finish(output, result)


def _refuse_flags_of_boxes(name: str, scoring: dict[str, Any], analysis: AnalysisOptions) -> None:
    usual = {"protocol": "coco", "iou_type": "bbox", "class_agnostic": False}
    if analysis.wanted or any(value != usual.get(key) for key, value in scoring.items()):
        raise InputError(
            f"{name} is a classifier, so the flags that score and analyse boxes do not apply; "
            "for more than its report, give what --save writes to `detectval classify`"
        )


@contextmanager
def _interruptible(*, resumable: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if resumable:
            say("The same command goes on from here.")
        raise


@contextmanager
def _discarding_once_reported(checkpoint: Path | None) -> Iterator[None]:
    """Delete the resume file once the result is reported.

    A misspelt gate or an unwritable report must not cost the run; a gate that fails is a result.
    """
    with ExitStack() as on_success:
        if checkpoint:
            on_success.callback(checkpoint.unlink, missing_ok=True)
        try:
            yield
        except BaseException as error:
            if not isinstance(error, click.exceptions.Exit):
                on_success.pop_all()
            raise


def _checkpoint_folder(save: str | None) -> Path | None:
    """Return the folder of the resume file: beside the results, since that place outlives a container, or
    else in the user's cache.
    """
    if save and (os.path.isfile(save) or not os.path.exists(save)):
        with suppress(OSError):  # saving reports it
            Path(save).parent.mkdir(parents=True, exist_ok=True)  # or it would be made private
        return Path(save).parent
    for cache in (user_cache_folder(), cache_folder()):
        with suppress(OSError):
            (folder := cache / "runs").mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            if os.access(folder, os.W_OK):
                prune_cache(folder, "detectval-*.partial")
                return folder
    say(
        f"{cache / 'runs'} cannot be written to, so this run cannot be resumed; "
        "give --save, or set DETECTVAL_CACHE_DIR to a folder that can."
    )
    return None


def _run_on_cluster(
    address: str, threads: int, truth: GroundTruth, detector: Detector, **options: Any
) -> Run:
    from detectval.distributed import run_on_ray

    with _joining(address):
        return run_on_ray(truth, detector, address=address, threads=threads, **options)


def _classify_on_cluster(address: str, threads: int, *arguments: Any, **options: Any) -> ClassifierRun:
    from detectval.distributed._ray import ray_engine
    from detectval.inference import run_classifier

    with _joining(address), ray_engine(address, threads) as engine:
        return run_classifier(*arguments, engine=engine, **options)


@contextmanager
def _joining(address: str) -> Iterator[None]:
    say(f"Joining the Ray cluster at {address}")
    with redirect_stdout(sys.stderr):  # Ray prints its news of lost workers, which would spoil --json
        yield
