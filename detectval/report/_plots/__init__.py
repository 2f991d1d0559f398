"""The figures. A page's `Chart("name", ...)` is drawn by the `plot_name` listed here."""

from detectval.report._plots.confusion import plot_confusion
from detectval.report._plots.curves import plot_pr_curves, plot_roc_curves, plot_thresholds
from detectval.report._plots.decision import plot_ap_against_fps, plot_differences, plot_tuning
from detectval.report._plots.detection import plot_calibration, plot_class_ap, plot_error_costs
from detectval.report._plots.image import plot_image
from detectval.report._plots.speed import plot_latency, plot_stages
from detectval.report._plots.tabular import plot_cutoffs, plot_error_histogram, plot_predictions

__all__ = [
    "plot_ap_against_fps",
    "plot_calibration",
    "plot_class_ap",
    "plot_confusion",
    "plot_cutoffs",
    "plot_differences",
    "plot_error_costs",
    "plot_error_histogram",
    "plot_image",
    "plot_latency",
    "plot_pr_curves",
    "plot_predictions",
    "plot_roc_curves",
    "plot_stages",
    "plot_thresholds",
    "plot_tuning",
]
