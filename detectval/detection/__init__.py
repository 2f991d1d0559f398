"""Scores detections against ground truth: protocols, matching, PR curves and mAP."""

from detectval.detection._curves import PRCurve
from detectval.detection._evaluate import evaluate
from detectval.detection._operating_point import Counts, OperatingPoint
from detectval.detection._protocol_gap import ProtocolComparison, compare_protocols
from detectval.detection._result import ClassResult, Evaluation

__all__ = [
    "ClassResult",
    "Counts",
    "Evaluation",
    "OperatingPoint",
    "PRCurve",
    "ProtocolComparison",
    "compare_protocols",
    "evaluate",
]
