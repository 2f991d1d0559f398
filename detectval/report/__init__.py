"""Pages, plots and tables of results. They show what `detection` and `analysis` compute.

Each `plot_` function draws on `ax` and returns it. Without one, it makes a figure that pyplot does not know.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detectval.report._export import html, save_csv, save_plots
    from detectval.report._plots import (
        plot_ap_against_fps,
        plot_calibration,
        plot_class_ap,
        plot_confusion,
        plot_cutoffs,
        plot_differences,
        plot_error_costs,
        plot_error_histogram,
        plot_image,
        plot_latency,
        plot_pr_curves,
        plot_predictions,
        plot_roc_curves,
        plot_stages,
        plot_thresholds,
        plot_tuning,
    )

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
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("._plots" if name.startswith("plot_") else "._export", __name__), name)


def __dir__() -> list[str]:
    return __all__
