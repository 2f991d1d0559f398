"""From scores to a decision: what goes wrong, which threshold to deploy, and which detector is better."""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports
from detectval.analysis._analyze import Analysis, analyze
from detectval.analysis._bootstrap import Difference, Estimate
from detectval.analysis._calibration import Calibration, calibration
from detectval.analysis._compare import compare
from detectval.analysis._comparison import Comparison
from detectval.analysis._confusion import ConfusionMatrix, confusion_matrix
from detectval.analysis._errors import ErrorBreakdown, error_breakdown
from detectval.analysis._footage import Footage, footage
from detectval.analysis._images import MissingLabels, WorstImages, missing_labels, worst_images
from detectval.analysis._inspection import matches
from detectval.analysis._lrp import OptimalLRP, optimal_lrp
from detectval.analysis._pixels import PixelScores, pixel_scores
from detectval.analysis._slices import Slices, read_tags, slices
from detectval.analysis._thresholds import OperatingPoints, operating_points
from detectval.analysis._tuning import Tuning

if TYPE_CHECKING:
    from detectval.analysis._audit import Audit, audit
    from detectval.analysis._compare_models import compare_models
    from detectval.analysis._compare_trackers import TrackerComparison, compare_trackers
    from detectval.analysis._tune import tune

__all__ = [
    "Analysis",
    "Audit",
    "Calibration",
    "Comparison",
    "ConfusionMatrix",
    "Difference",
    "ErrorBreakdown",
    "Estimate",
    "Footage",
    "MissingLabels",
    "OperatingPoints",
    "OptimalLRP",
    "PixelScores",
    "Slices",
    "TrackerComparison",
    "Tuning",
    "WorstImages",
    "analyze",
    "audit",
    "calibration",
    "compare",
    "compare_models",
    "compare_trackers",
    "confusion_matrix",
    "error_breakdown",
    "footage",
    "matches",
    "missing_labels",
    "operating_points",
    "optimal_lrp",
    "pixel_scores",
    "read_tags",
    "slices",
    "tune",
    "worst_images",
]

# Imported on first use, so that only what runs a model waits for `inference`.
__getattr__, __dir__ = lazy_exports(__name__, "._compare_trackers", "._compare_models", "._tune", "._audit")
