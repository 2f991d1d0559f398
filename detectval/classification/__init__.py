"""Metrics of binary and multi-class classifiers. `evaluate` returns all of them as one report."""

from detectval.classification._evaluate import ClassificationResult, evaluate
from detectval.classification._functions import (
    accuracy,
    balanced_accuracy,
    best_threshold,
    confusion_matrix,
    curve,
    f1,
    fbeta,
    mcc,
    pr_auc,
    precision,
    precision_at_n,
    recall,
    recall_at_n,
    roc_auc,
    top_k_accuracy,
)
from detectval.classification._metrics import ClassMetrics, Curve, OperatingPoint

__all__ = [
    "ClassMetrics",
    "ClassificationResult",
    "Curve",
    "OperatingPoint",
    "accuracy",
    "balanced_accuracy",
    "best_threshold",
    "confusion_matrix",
    "curve",
    "evaluate",
    "f1",
    "fbeta",
    "mcc",
    "pr_auc",
    "precision",
    "precision_at_n",
    "recall",
    "recall_at_n",
    "roc_auc",
    "top_k_accuracy",
]
