"""From scores to a decision: what goes wrong, which threshold to deploy, and which detector is better."""

from detectval.analysis._analyze import Analysis, analyze
from detectval.analysis._calibration import Calibration, calibration
from detectval.analysis._confusion import ConfusionMatrix, confusion_matrix
from detectval.analysis._errors import ErrorBreakdown, error_breakdown
from detectval.analysis._images import MissingLabels, WorstImages, missing_labels, worst_images
from detectval.analysis._slices import Slices, slices
from detectval.analysis._tags import read_tags
from detectval.analysis._thresholds import OperatingPoints, operating_points

__all__ = [
    "Analysis",
    "Calibration",
    "ConfusionMatrix",
    "ErrorBreakdown",
    "MissingLabels",
    "OperatingPoints",
    "Slices",
    "WorstImages",
    "analyze",
    "calibration",
    "confusion_matrix",
    "error_breakdown",
    "missing_labels",
    "operating_points",
    "read_tags",
    "slices",
    "worst_images",
]
