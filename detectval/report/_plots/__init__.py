"""The figures. `PLOTS` says which of them draws each kind of `Chart`."""

from collections.abc import Callable

from detectval.report._page import ChartKind
from detectval.report._plots.accuracy import (
    plot_calibration,
    plot_class_ap,
    plot_confusion,
    plot_cutoffs,
    plot_error_costs,
    plot_error_histogram,
    plot_miss_rate,
    plot_pr_curves,
    plot_predictions,
    plot_roc_curves,
    plot_thresholds,
)
from detectval.report._plots.decision import (
    plot_ap_against_fps,
    plot_differences,
    plot_latency,
    plot_stages,
    plot_tuning,
)
from detectval.report._plots.image import plot_image
from detectval.report._plots.labels import plot_box_positions, plot_box_sizes, plot_class_shares
from detectval.report._plots.tracking import plot_hota, plot_timelines

__all__ = [
    "plot_ap_against_fps",
    "plot_calibration",
    "plot_class_ap",
    "plot_confusion",
    "plot_cutoffs",
    "plot_differences",
    "plot_error_costs",
    "plot_error_histogram",
    "plot_hota",
    "plot_image",
    "plot_latency",
    "plot_miss_rate",
    "plot_pr_curves",
    "plot_predictions",
    "plot_roc_curves",
    "plot_stages",
    "plot_thresholds",
    "plot_timelines",
    "plot_tuning",
]


PLOTS: dict[ChartKind, Callable[..., object]] = {
    "ap_against_fps": plot_ap_against_fps,
    "box_positions": plot_box_positions,
    "box_sizes": plot_box_sizes,
    "calibration": plot_calibration,
    "class_ap": plot_class_ap,
    "class_shares": plot_class_shares,
    "confusion": plot_confusion,
    "cutoffs": plot_cutoffs,
    "differences": plot_differences,
    "error_costs": plot_error_costs,
    "error_histogram": plot_error_histogram,
    "hota": plot_hota,
    "latency": plot_latency,
    "miss_rate": plot_miss_rate,
    "pr_curves": plot_pr_curves,
    "predictions": plot_predictions,
    "roc_curves": plot_roc_curves,
    "stages": plot_stages,
    "thresholds": plot_thresholds,
    "timelines": plot_timelines,
    "tuning": plot_tuning,
}
