"""Every analysis of one evaluation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from detectval._document import Tabulated, plain
from detectval.analysis._calibration import Calibration, calibration, has_probabilities
from detectval.analysis._confusion import ConfusionMatrix, confusion_matrix
from detectval.analysis._errors import ErrorBreakdown, error_breakdown
from detectval.analysis._footage import Footage, footage, frames_scored
from detectval.analysis._images import MissingLabels, WorstImages, missing_labels, worst_images
from detectval.analysis._lrp import OptimalLRP, optimal_lrp
from detectval.analysis._matching import matching_of
from detectval.analysis._pixels import PixelScores, has_masks, pixel_scores
from detectval.analysis._slices import Slices, slices
from detectval.analysis._thresholds import OperatingPoints, operating_points
from detectval.data._ids import Id
from detectval.detection import Evaluation
from detectval.errors import Decision, InputError, Notice, collecting, warn

if TYPE_CHECKING:
    from detectval.inference import Run


@dataclass(frozen=True, eq=False)
class Analysis(Tabulated):
    """What `analyze` returns. A part is None if it was not asked for or, with a warning, is undefined."""

    evaluation: Evaluation
    best_f: OperatingPoints
    for_precision: OperatingPoints | None
    for_recall: OperatingPoints | None
    confusion: ConfusionMatrix | None
    errors: ErrorBreakdown
    calibration: Calibration | None
    slices: Slices | None
    worst_images: WorstImages | None
    missing_labels: MissingLabels | None
    warnings: tuple[Notice, ...]  # the evaluation's too
    lrp: OptimalLRP | None = None  # None only in a pickle of an earlier release
    pixels: PixelScores | None = None
    footage: Footage | None = None

    @property
    def reading(self) -> tuple[Decision, ...]:
        return self.evaluation.reading

    @property
    def metrics(self) -> dict[str, float]:
        """Return the evaluation's metrics, and others for gates, such as `ECE` and `AP[weather=rain]`."""
        metrics = (
            self.evaluation.metrics
            | self._accuracy
            | {f"best_F{self.best_f.goal.beta:g}": self.best_f.overall.f_beta}
        )
        if self.for_precision:
            metrics["recall_at_precision"] = self.for_precision.overall.recall
        if self.for_recall:
            metrics["precision_at_recall"] = self.for_recall.overall.precision
        if self.calibration:
            metrics["ECE"] = self.calibration.hit.ece
        if self.footage:
            metrics |= self.footage.metrics
        if self.slices:
            metrics |= {f"AP[{name}]": each.metrics["AP"] for name, each in self.slices.per_slice.items()}
        return metrics

    @property
    def _accuracy(self) -> dict[str, float]:
        """Return the metrics that a document has beside AP."""
        metrics = {"oLRP": self.lrp.olrp} if self.lrp else {}
        return metrics | ({"mIoU": self.pixels.miou, "Dice": self.pixels.dice} if self.pixels else {})

    def to_dict(self) -> dict[str, Any]:
        """Return the evaluation's document, with the parts under `analysis`."""
        parts = {name: part for name, part in vars(self).items() if name not in ("evaluation", "warnings")}
        more = {"analysis": {"metrics": self.metrics, **parts}, "warnings": self.warnings}
        return self.evaluation.to_dict() | plain(more | {"metrics": self.evaluation.metrics | self._accuracy})

    def __repr__(self) -> str:
        return f"Analysis({self.evaluation!r}, {self.best_f!r})"


@dataclass(frozen=True, eq=False)
class AnalyzedRun:
    """A model's run with the analysis of its detections, as one result."""

    run: Run
    analysis: Analysis

    @property
    def metrics(self) -> dict[str, float]:
        return self.run.metrics | self.analysis.metrics

    @property
    def reading(self) -> tuple[Decision, ...]:
        return self.run.reading

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(dict.fromkeys([*self.run.warnings, *self.analysis.warnings]))

    def to_dict(self) -> dict[str, Any]:
        more = {"analysis": self.analysis.to_dict()["analysis"], "warnings": plain(self.warnings)}
        return self.run.to_dict() | more | {"metrics": plain(self.run.metrics | self.analysis._accuracy)}


def analyze(
    result: Evaluation,
    *,
    beta: float = 1.0,
    target_precision: float | None = None,
    target_recall: float | None = None,
    slice_by: str | Sequence[str] = (),
    tags: Mapping[str, Iterable[Id]] | None = None,
    iou_threshold: float | None = None,
    frame_rate: float | None = None,
) -> Analysis:
    """Run every analysis of an evaluation, at its score threshold.

    Parameters
    ----------
    result : Evaluation
    beta : float
        Thresholds are chosen by F-beta. Above 1, that favours recall.
    target_precision, target_recall : float, optional
        Also find the thresholds that reach these.
    slice_by : str or list of str
        Fields of the truth's images, each value of which is scored apart.
    tags : dict, optional
        Image ids by name, as `read_tags` returns. Each list is scored apart.
    iou_threshold : float, optional
        By default 0.5, or the evaluation's first if it does not have that one.
    frame_rate : float, optional
        Frames a second, for the figures on footage. By default, what the video or `seqinfo.ini` says.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import detectval as dv
    >>> truth = dv.GroundTruth([[0, 0, 10, 10]], 0, 0)
    >>> found = dv.Detections([[0, 0, 10, 10], [50, 50, 60, 60]], [0.9, 0.4], 0, 0)
    >>> analysis = analyze(dv.evaluate(truth, found))
    >>> analysis.best_f.overall.score_threshold, analysis.errors.counts["background"]
    (0.9, 1)
    """
    matching = matching_of(result, iou_threshold)
    iou, can_count = matching.iou_threshold, not math.isnan(result.score_threshold)
    can_calibrate = can_count and has_probabilities(matching)
    is_footage = frame_rate is not None or (can_count and frames_scored(result, iou) is not None)

    def for_target(**target: float | None) -> OperatingPoints | None:
        if None in target.values():
            return None
        points = operating_points(result, beta=beta, iou_threshold=iou, **target)
        if math.isnan(points.overall.score_threshold):
            warn("target-out-of-reach", f"no score threshold gives {points.goal} overall")
        return points

    with collecting() as log:
        if not can_calibrate:
            more = "" if can_count else ", and without --at-score no confusion matrix or worst images"
            warn("scores-not-probabilities", f"some scores are outside 0 to 1: no calibration{more}")
        for_precision = for_target(target_precision=target_precision)
        for_recall = for_target(target_recall=target_recall)
        pixels = _pixel_scores(result) if can_count and has_masks(result) else None
    return Analysis(
        evaluation=result,
        best_f=operating_points(result, beta=beta, iou_threshold=iou),
        for_precision=for_precision,
        for_recall=for_recall,
        confusion=confusion_matrix(result, iou_threshold=iou) if can_count else None,
        errors=error_breakdown(result, iou_threshold=iou),
        calibration=calibration(result, iou_threshold=iou) if can_calibrate else None,
        slices=slices(result, by=slice_by, tags=tags, iou_threshold=iou) if slice_by or tags else None,
        worst_images=worst_images(result, iou_threshold=iou) if can_count else None,
        missing_labels=missing_labels(result, iou_threshold=iou) if can_calibrate else None,
        warnings=(*result.warnings, *log.warnings),
        lrp=optimal_lrp(result, iou_threshold=iou),
        pixels=pixels,
        footage=footage(result, frame_rate=frame_rate, iou_threshold=iou) if is_footage else None,
    )


def _pixel_scores(result: Evaluation) -> PixelScores | None:
    try:
        return pixel_scores(result)
    except InputError as error:  # the masks came beside the boxes that were scored
        warn("shapes-not-scored", f"mIoU and Dice are undefined: {error}")
        return None
