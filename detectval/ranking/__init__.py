"""Metrics of search, recommendation and retrieval. `evaluate` returns all of them as one report."""

from detectval.ranking._evaluate import (
    RankingResult,
    evaluate,
    mean_average_precision,
    mrr,
    ndcg,
    precision_at_k,
    recall_at_k,
)

__all__ = [
    "RankingResult",
    "evaluate",
    "mean_average_precision",
    "mrr",
    "ndcg",
    "precision_at_k",
    "recall_at_k",
]
