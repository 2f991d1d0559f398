"""Pages, plots and tables of results. Nothing here computes a metric.

Each `plot_` function draws on `ax` and returns it. Without one, it makes a figure that pyplot does not know.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detectval.report._export import html, save_csv, save_plots
    from detectval.report._pictures import plot_image
    from detectval.report._plots_confusion import plot_confusion
    from detectval.report._plots_curves import plot_pr_curves, plot_roc_curves, plot_thresholds
    from detectval.report._plots_decision import plot_ap_against_fps, plot_differences, plot_tuning
    from detectval.report._plots_detection import plot_calibration, plot_class_ap, plot_error_costs
    from detectval.report._plots_speed import plot_latency, plot_stages
    from detectval.report._plots_tabular import plot_cutoffs, plot_error_histogram, plot_predictions

_HOMES = {
    "_export": ("html", "save_csv", "save_plots"),
    "_pictures": ("plot_image",),
    "_plots_confusion": ("plot_confusion",),
    "_plots_curves": ("plot_pr_curves", "plot_roc_curves", "plot_thresholds"),
    "_plots_decision": ("plot_ap_against_fps", "plot_differences", "plot_tuning"),
    "_plots_detection": ("plot_calibration", "plot_class_ap", "plot_error_costs"),
    "_plots_speed": ("plot_latency", "plot_stages"),
    "_plots_tabular": ("plot_cutoffs", "plot_error_histogram", "plot_predictions"),
}

__all__ = [
    "html",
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
    "save_csv",
    "save_plots",
]


def __getattr__(name: str) -> Any:
    """Import on first use, since the terminal's tables live here too and must not wait for matplotlib."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
