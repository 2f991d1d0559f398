"""From scores to a decision: what goes wrong, which threshold to deploy, and which detector is better."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detectval.analysis._analyze import Analysis, analyze
from detectval.analysis._bootstrap import Difference, Estimate
from detectval.analysis._calibration import Calibration, calibration
from detectval.analysis._compare import Comparison, compare
from detectval.analysis._confusion import ConfusionMatrix, confusion_matrix
from detectval.analysis._errors import ErrorBreakdown, error_breakdown
from detectval.analysis._images import MissingLabels, WorstImages, missing_labels, worst_images
from detectval.analysis._inspection import matches
from detectval.analysis._slices import Slices, read_tags, slices
from detectval.analysis._thresholds import OperatingPoints, operating_points
from detectval.analysis._tuning import Tuning

if TYPE_CHECKING:
    from detectval.analysis._compare_models import compare_models
    from detectval.analysis._tune import tune

_RUNNING_MODELS = {"compare_models": "._compare_models", "tune": "._tune"}

__all__ = [
    "Analysis",
    "Calibration",
    "Comparison",
    "ConfusionMatrix",
    "Difference",
    "ErrorBreakdown",
    "Estimate",
    "MissingLabels",
    "OperatingPoints",
    "Slices",
    "Tuning",
    "WorstImages",
    "analyze",
    "calibration",
    "compare",
    "compare_models",
    "confusion_matrix",
    "error_breakdown",
    "matches",
    "missing_labels",
    "operating_points",
    "read_tags",
    "slices",
    "tune",
    "worst_images",
]


def __getattr__(name: str) -> Any:
    """Import on first use what needs `inference`, for which the other analyses should not wait."""
    if name not in _RUNNING_MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_RUNNING_MODELS[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
