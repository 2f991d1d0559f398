"""Scores detections against ground truth: protocols, matching, PR curves and mAP."""

from typing import TYPE_CHECKING

from detectval._lazy import lazy_exports
from detectval.detection._curves import Counts, MissRateCurve, OperatingPoint, PRCurve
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
    "MissRateCurve",
    "OperatingPoint",
    "PRCurve",
    "ProtocolComparison",
    "compare_protocols",
    "evaluate",
    "flatten",
]

# Imported on first use, so that scoring files does not wait for the streaming code.
__getattr__, __dir__ = lazy_exports(__name__, "._streaming.evaluator")
