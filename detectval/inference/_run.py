"""Predict, score and time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from detectval._arrays import Array, require_kind
from detectval._decisions import Accept, accepting
from detectval._document import Tabulated, plain
from detectval._files import PathLike, protecting_inputs
from detectval.data import GroundTruth
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.errors import Decision, InputError, Notice, collecting, suppress_warnings
from detectval.inference._detector import Detector
from detectval.inference._images import FRAMES, sample_frames
from detectval.inference._loading import as_detector
from detectval.inference._predict import Engine, FileRunner, Predictions, detect_files, predict_on
from detectval.inference._scoring import BOXES, Scoring, check_low_ap, suggest_tiles
from detectval.inference._spec import DEPLOYMENT_THRESHOLD
from detectval.inference._speed import Speed, measure_speed
from detectval.inference._trial import settle_by_labels
from detectval.inference._yolo_val import on_prototype_grid, with_val_settings
from detectval.timing import Schedule, Timing


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(Tabulated):
    """A model's accuracy at its own score threshold, and its speed and accuracy at the timed one."""

    model: Mapping[str, Any]  # Detector.record()
    predictions: Predictions
    evaluation: Evaluation
    timed_threshold: float
    timed_evaluation: Evaluation
    speed: Speed | None
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()
    _other_evaluations: tuple[Evaluation, ...] = ()  # by the shape, or the boxes, that is not the headline

    @property
    def timing(self) -> Timing | None:
        return self.speed.timing if self.speed else None

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        """Return the evaluations by IoU type, the headline first."""
        return {
            match_table(each).rules.iou_type: each for each in (self.evaluation, *self._other_evaluations)
        }

    @property
    def metrics(self) -> dict[str, float]:
        by_type = {f"AP_{name}": each.metrics["AP"] for name, each in self.evaluations.items()}
        if next(iter(self.evaluations)) == BOXES:
            del by_type[f"AP_{BOXES}"]
        timed = {"AP_timed": self.timed_evaluation.metrics["AP"]}
        return {**self.evaluation.metrics, **by_type, **timed, **(self.speed.metrics if self.speed else {})}

    def to_dict(self) -> dict[str, Any]:
        content, predictions = self.evaluation.to_dict(), self.predictions
        content["settings"] |= {"model": self.model, "timed_threshold": self.timed_threshold}
        content |= {"metrics": self.metrics, "reading": self.reading, "warnings": self.warnings}
        return run_document(content, self.speed, len(predictions.paths), predictions)

    def __repr__(self) -> str:
        speed = f", {self.speed.timing.fps:,.1f} FPS" if self.speed else ""
        return f"Run({self.model['name']}: AP {self.metrics['AP']:.3f}{speed})"


def run_document(content: dict[str, Any], speed: Speed | None, images: int, results: Any) -> dict[str, Any]:
    """Return the document of the scores, with the timing and with how the pass over the images went."""
    content["settings"] |= {"frames": speed.frames} if speed else {}
    content["timing"] = speed.fastest.to_dict()["timing"] if speed else None
    content["predictions"] = {
        "images": images,
        "resumed": results.resumed,
        "skipped": results.skipped,
        "classes_paired_by": results.class_rule,
    }
    return plain(content)


@protecting_inputs()
def run(
    truth: GroundTruth,
    detector: Detector | Callable[[Array], Any],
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
    accept: Accept = (),
) -> Run:
    """Run a detector over a data set, score it and time it.

    Parameters
    ----------
    truth
        A GroundTruth, as `read_ground_truth` gives. A model's masks or poses are scored beside its boxes
        if the truth has them.
    detector
        A Detector, or a function from a BGR image to its detections. Load it with `purpose="validation"` for
        an AP that compares with published ones.
    scoring
        Options of `evaluate`, such as `protocol`.
    save
        A file for the detections, as COCO results. It is written even if the run then stops.
    timed
        Whether to measure speed, on `frames` of the images and for as long as `schedule` says.
    timed_threshold
        The score threshold of the timing and of `AP_timed`: 0.25, or the detector's own if that is higher.
    keep_checkpoint
        Leave the file of progress for the caller to delete.
    images, skip_unreadable, checkpoints, progress, engine, accept
        As in `predict`.

    Examples
    --------
    >>> import tempfile
    >>> import detectval as dv
    >>> from detectval import demo
    >>> folder = tempfile.TemporaryDirectory()
    >>> files = demo.write(folder.name, scenes=4)
    >>> truth = dv.io.read_ground_truth(files.truth, images=files.images)
    >>> detector = dv.inference.load_detector(files.model, purpose="validation")
    >>> run(truth, detector, timed=False).metrics["AP50"] > 0.5
    True
    >>> folder.cleanup()
    """
    require_kind(truth, "truth", GroundTruth, "a GroundTruth, as read_ground_truth gives")
    with accepting(accept), collecting() as log:
        scorer = Scoring(truth, settle_by_labels(as_detector(detector), truth, images, scoring), scoring)
        detector = with_val_settings(scorer.detector, scorer.protocol, keeps_masks=save is not None)
        lowest = detector.spec.score_threshold
        threshold = max(DEPLOYMENT_THRESHOLD, lowest) if timed_threshold is None else timed_threshold
        deployed = detector.adjusted(score_threshold=threshold)
        if threshold < lowest:
            raise InputError(f"the timed threshold, {threshold:g}, is below the score threshold, {lowest:g}")
        predictions, sizes = predict_on(
            scorer.scope, detector, images, FileRunner(skip_unreadable, checkpoints, progress, engine), save
        )
        found = predictions.detections
        scorer.truth = on_prototype_grid(scorer.truth, detector, predictions.paths, sizes)
        evaluation, *others = scorer.score(found, threshold)
        is_shrunk = suggest_tiles(detector, scorer.scope, sizes)
        best = max(each.metrics["AP"] for each in (evaluation, *others))
        check_low_ap(best, detector, predictions.class_rule, is_explained=is_shrunk)
        with suppress_warnings():
            # A box is only ever suppressed by a better one, so this cut is what the timed detector finds.
            timed_evaluation = scorer.evaluate(found[found.scores > threshold], diagnose=False)
        paths = list(predictions.paths.values())
        speed = measure_speed(deployed, sample_frames(paths, frames), schedule=schedule) if timed else None
    if predictions.checkpoint and not keep_checkpoint:
        predictions.checkpoint.unlink(missing_ok=True)
    return Run(
        model=detector.record(),
        predictions=predictions,
        evaluation=evaluation,
        timed_threshold=threshold,
        timed_evaluation=timed_evaluation,
        speed=speed,
        warnings=tuple(dict.fromkeys((*detector.warnings, *truth.warnings, *log.warnings))),
        reading=tuple(dict.fromkeys((*detector.reading, *log.reading))),
        _other_evaluations=tuple(others),
    )
