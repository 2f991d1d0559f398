"""Scores detections against ground truth: protocols, matching, PR curves and mAP."""

from typing import TYPE_CHECKING, Any

from detectval.detection._curves.operating_point import Counts, OperatingPoint
from detectval.detection._curves.pr_curve import PRCurve
from detectval.detection._evaluate import evaluate
from detectval.detection._evaluation import ClassResult, Evaluation, flatten
from detectval.detection._protocol_gap import ProtocolComparison, compare_protocols

if TYPE_CHECKING:
    from detectval.detection._streaming.evaluator import Evaluator

__all__ = [
    "ClassResult",
    "Counts",
    "Evaluation",
    "Evaluator",
    "OperatingPoint",
    "PRCurve",
    "ProtocolComparison",
    "compare_protocols",
    "evaluate",
    "flatten",
]


def __getattr__(name: str) -> Any:
    """Evaluator brings the code for masks and keypoints with it, which scoring boxes need not wait for."""
    if name == "Evaluator":
        from detectval.detection._streaming.evaluator import Evaluator

        return Evaluator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
