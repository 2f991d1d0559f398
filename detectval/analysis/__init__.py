"""From scores to a decision: what goes wrong, which threshold to deploy, and which detector is better."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detectval.analysis._analyze import Analysis, analyze
from detectval.analysis._comparing.compare import compare
from detectval.analysis._comparing.result import Comparison
from detectval.analysis._mistakes.confusion import ConfusionMatrix, confusion_matrix
from detectval.analysis._mistakes.errors import ErrorBreakdown, error_breakdown
from detectval.analysis._mistakes.images import MissingLabels, WorstImages, missing_labels, worst_images
from detectval.analysis._mistakes.table import matches
from detectval.analysis._statistics.bootstrap import Difference, Estimate
from detectval.analysis._statistics.calibration import Calibration, calibration
from detectval.analysis._statistics.slices import Slices, slices
from detectval.analysis._statistics.tags import read_tags
from detectval.analysis._tuning.result import Tuning
from detectval.analysis._tuning.thresholds import OperatingPoints, operating_points

if TYPE_CHECKING:
    from detectval.analysis._comparing.models import compare_models
    from detectval.analysis._tuning.tune import tune

_RUNNING_MODELS = {"compare_models": "._comparing.models", "tune": "._tuning.tune"}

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
