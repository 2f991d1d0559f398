"""Pages, plots and tables of results. They show what `detection` and `analysis` compute.

Each `plot_` function draws on `ax` and returns it. Without one, it makes a figure that pyplot does not know.
"""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports

if TYPE_CHECKING:
    from detectval.report._export import html, markdown, save_csv, save_plots
    from detectval.report._plots import (
        plot_ap_against_fps,
        plot_calibration,
        plot_class_ap,
        plot_confusion,
        plot_cutoffs,
        plot_differences,
        plot_error_costs,
        plot_error_histogram,
        plot_hota,
        plot_image,
        plot_latency,
        plot_miss_rate,
        plot_pr_curves,
        plot_predictions,
        plot_roc_curves,
        plot_stages,
        plot_thresholds,
        plot_timelines,
        plot_tuning,
    )

__all__ = [
    "html",
    "markdown",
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
    "save_csv",
    "save_plots",
]

# Imported on first use, so that the terminal's tables do not wait for matplotlib.
__getattr__, __dir__ = lazy_exports(__name__, "._export", "._plots")
