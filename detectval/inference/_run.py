"""Predict, score and time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from detectval._document import plain
from detectval._files import PathLike
from detectval.data import GroundTruth
from detectval.detection import Evaluation, evaluate
from detectval.detection.internal import scope_of, score
from detectval.errors import InputError, Notice, warn
from detectval.inference._detector import Detector
from detectval.inference._predict import Engine, Predictions, detect_files, predict
from detectval.inference._sources import FRAMES, sample_frames
from detectval.inference._spec import DEPLOYMENT_THRESHOLD
from detectval.inference._speed import Speed, measure_speed
from detectval.io import write_detections
from detectval.timing import Schedule, Timing

_PRINTS_AS_ZERO = 0.0005
_SUSPECT_AP = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run:
    """A model's accuracy at its own score threshold, and its speed and accuracy at the timed one."""

    model: Mapping[str, Any]  # Detector.record()
    predictions: Predictions
    evaluation: Evaluation
    timed_threshold: float
    timed_evaluation: Evaluation
    speed: Speed | None
    warnings: tuple[Notice, ...]

    @property
    def timing(self) -> Timing | None:
        return self.speed.timing if self.speed else None

    @property
    def metrics(self) -> dict[str, float]:
        timed = {"AP_timed": self.timed_evaluation.metrics["AP"]}
        return {**self.evaluation.metrics, **timed, **(self.speed.metrics if self.speed else {})}

    def to_dict(self) -> dict[str, Any]:
        content, predictions = self.evaluation.to_dict(), self.predictions
        content["settings"] |= {"model": self.model, "timed_threshold": self.timed_threshold}
        content["settings"] |= {"frames": self.speed.frames} if self.speed else {}
        content |= {
            "metrics": self.metrics,
            "timing": self.speed.fastest.to_dict()["timing"] if self.speed else None,
            "predictions": {
                "images": len(predictions.paths),
                "resumed": predictions.resumed,
                "skipped": predictions.skipped,
                "classes_paired_by": predictions.class_rule,
            },
            "warnings": self.warnings,
        }
        return plain(content)

    def __repr__(self) -> str:
        speed = f", {self.speed.timing.fps:,.1f} FPS" if self.speed else ""
        return f"Run({self.model['name']}: AP {self.metrics['AP']:.3f}{speed})"


def run(
    truth: GroundTruth,
    detector: Detector,
    *,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    save: PathLike | None = None,
    timed: bool = True,
    timed_threshold: float | None = None,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    checkpoints: PathLike | None = None,
    keep_checkpoint: bool = False,
    progress: Callable[[int, int], object] | None = None,
    engine: Engine = detect_files,
) -> Run:
    """`predict`, `evaluate` with the options in `scoring`, and `measure_speed` on `frames` of the images.

    Load the detector with purpose="validation" for an AP that compares with published ones. It is timed with
    the same settings but for the score threshold, which is `timed_threshold`: by default 0.25, or the
    detector's own if that is higher. The checkpoint is deleted at the end, unless `keep_checkpoint` leaves
    that to the caller.
    """
    scoring = dict(scoring or {})
    lowest = detector.spec.score_threshold or 0.0
    threshold = max(DEPLOYMENT_THRESHOLD, lowest) if timed_threshold is None else timed_threshold
    deployed = detector.adjusted(score_threshold=threshold)
    if threshold < lowest:
        raise InputError(f"the timed threshold, {threshold:g}, is below the score threshold, {lowest:g}")
    predictions = predict(
        truth,
        detector,
        images=images,
        image_ids=scoring.get("images"),
        skip_unreadable=skip_unreadable,
        checkpoints=checkpoints,
        progress=progress,
        engine=engine,
    )
    found = predictions.detections
    if save is not None:
        write_detections(save, found)
    evaluation = evaluate(truth, found, **{"score_threshold": threshold, **scoring})
    doubts = _doubts(evaluation.metrics["AP"], detector, predictions)
    # A box is only ever suppressed by a better one, so this cut is what the timed detector finds.
    timed_scope = scope_of(
        truth, found[found.scores > threshold], scoring.get("images"), scoring.get("classes")
    )
    speed = None
    if timed:
        speed = measure_speed(
            deployed, sample_frames(list(predictions.paths.values()), frames), schedule=schedule
        )
    if predictions.checkpoint and not keep_checkpoint:
        predictions.checkpoint.unlink(missing_ok=True)
    notices = (*detector.warnings, *predictions.warnings, *evaluation.warnings, *doubts)
    return Run(
        model=detector.record(),
        predictions=predictions,
        evaluation=evaluation,
        timed_threshold=threshold,
        timed_evaluation=score(timed_scope, evaluation._table.rules),
        speed=speed,
        warnings=tuple(dict.fromkeys((*notices, *(speed.warnings if speed else ())))),
    )


def _doubts(ap: float, detector: Detector, predictions: Predictions) -> list[Notice]:
    """An AP of nothing is more often a misread model than a bad one, so it never stands on a bare guess."""
    if not ap < _SUSPECT_AP:
        return []
    record = detector.record()
    message = (
        f"{detector.name} finds next to nothing when read with the {record['head']} head, on "
        f"{record['channel_order'].upper()} / {record['divisor']:g}, with classes paired by "
        f"{predictions.class_rule}; "
        "check --head, --preprocessing, --channel-order, --divisor and --model-names"
    )
    source = detector.sources["head"]
    is_guess = source == "output" or (source != "given" and predictions.class_rule == "position")
    if ap < _PRINTS_AS_ZERO and is_guess:
        raise InputError(f"{message}. If all of that is right, confirm it with --head {record['head']}")
    return [warn("next-to-nothing-found", message)]
