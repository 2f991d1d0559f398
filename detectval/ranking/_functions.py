"""One metric at a time, as its mean over queries. Arguments mean what they mean to `evaluate`."""

from __future__ import annotations

from detectval._arrays import ArrayLike
from detectval._tabular import as_counts
from detectval.ranking._evaluate import means, settle_empty
from detectval.ranking._lists import Lists, prepare


def precision_at_k(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, k: int, empty_queries: str = "skip"
) -> float:
    """The relevant items among the first `k`, over `k`."""
    return _mean("precision", relevance, scores, queries, k, empty_queries)


def recall_at_k(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, k: int, empty_queries: str = "skip"
) -> float:
    """The relevant items among the first `k`, over all relevant items."""
    return _mean("recall", relevance, scores, queries, k, empty_queries)


def mrr(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, empty_queries: str = "skip"
) -> float:
    """One over the rank of the first relevant item."""
    return _mean("mrr", relevance, scores, queries, None, empty_queries)


def mean_average_precision(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, empty_queries: str = "skip"
) -> float:
    """The mean of the precision at each relevant item."""
    return _mean("map", relevance, scores, queries, None, empty_queries)


def ndcg(
    relevance: ArrayLike,
    scores: ArrayLike,
    queries: ArrayLike = None,
    *,
    k: int | None = None,
    empty_queries: str = "skip",
) -> float:
    """Relevance discounted by log2(rank + 1), over that of the best order; of the first `k`, or of all."""
    return _mean("ndcg", relevance, scores, queries, k, empty_queries)


def _mean(
    name: str, relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike, k: int | None, rule: str
) -> float:
    ks = () if k is None else as_counts([k], "k")
    items = prepare(relevance, scores, queries)
    per_query = settle_empty(Lists(items).metrics(ks), items, rule)
    return means(per_query)[f"{name}@{ks[0]}" if ks else name]
