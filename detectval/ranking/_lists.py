"""Every query's list in order of score, cut into blocks of tied items, and the metrics of each list.

The order of the rows never matters. Precision@K, Recall@K, reciprocal rank and nDCG are their means
over all orders of tied items. Average precision takes a block as one threshold, as scikit-learn does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array, ArrayLike, require_moderate
from detectval._tabular import (
    Label,
    as_finite,
    as_labels,
    as_values,
    encode,
    ratio,
    require_not_negative,
    require_same_length,
)
from detectval.errors import InputError


@dataclass(frozen=True)
class Items:
    """A row for each pair of a query and an item."""

    names: list[Label]
    query: Array
    relevance: Array
    scores: Array
    is_matrix: bool


def prepare(relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike | None) -> Items:
    relevance, scores = as_finite(relevance, "relevance"), as_finite(scores, "scores")
    require_moderate(relevance, "relevance")
    is_matrix = relevance.ndim == 2 and relevance.shape[1] > 1
    if is_matrix:
        if scores.shape != relevance.shape:
            raise InputError(f"relevance has shape {relevance.shape} and scores {scores.shape}")
        named = np.arange(len(scores)) if queries is None else as_labels(queries, "queries")
        require_same_length(relevance=relevance, queries=named)
        if len(np.unique(named)) < len(named):
            raise InputError("with a row of scores for each query, the queries must differ from each other")
        queries, relevance, scores = np.repeat(named, scores.shape[1]), relevance.ravel(), scores.ravel()
    relevance, scores = as_values(relevance, "relevance"), as_values(scores, "scores")
    queries = np.zeros(len(scores), np.int64) if queries is None else as_labels(queries, "queries")
    require_same_length(relevance=relevance, scores=scores, queries=queries)
    require_not_negative(relevance, "relevance")
    names, (codes,) = encode(queries)
    return Items(names, codes, relevance, scores, is_matrix)


class Lists:
    """Every query's items in order of falling score.

    Arrays named `block_*` have an entry for each run of equal scores, best first within each query.
    """

    def __init__(self, items: Items) -> None:
        self.order = np.lexsort((-items.scores, items.query))
        self.query, self.gain = items.query[self.order], items.relevance[self.order]
        self.size = np.bincount(self.query)
        self.start = np.cumsum(self.size) - self.size
        self.relevant = np.bincount(self.query, self.gain > 0)
        self.position = np.arange(len(self.query)) - self.start[self.query]
        self.ideal_gain = self.gain[np.lexsort((-self.gain, self.query))]

        scores = items.scores[self.order]
        starts = np.flatnonzero((self.position == 0) | (scores != np.roll(scores, 1)))
        self.block_query, self.block_position = self.query[starts], self.position[starts]
        self.block_size = np.diff(starts, append=len(scores))
        self.block_relevant = np.add.reduceat((self.gain > 0).astype(np.int64), starts)
        self.block_gain = np.add.reduceat(self.gain, starts)

    def metrics(self, ks: tuple[int, ...]) -> dict[str, Array]:
        """Return each metric for each query; NaN where nothing is relevant."""
        found = np.cumsum(self.block_relevant) - (np.cumsum(self.relevant) - self.relevant)[self.block_query]
        precision = found / (self.block_position + self.block_size)
        first = self.first_hits()
        reciprocal = np.full(len(self.size), np.nan)
        reciprocal[self.block_query[first]] = _expected_reciprocal_rank(
            self.block_position[first], self.block_size[first], self.block_relevant[first]
        )
        return {
            "mrr": reciprocal,
            "map": ratio(np.bincount(self.block_query, precision * self.block_relevant), self.relevant),
            **self._by_position(self.block_relevant, self.block_gain, self.block_size, ks),
        }

    def random_metrics(self, ks: tuple[int, ...]) -> dict[str, Array]:
        """Return the exact means of `metrics` over all orders of each list."""
        size, relevant, some = self.size, self.relevant.astype(np.int64), self.relevant > 0
        harmonic = np.cumsum(1 / np.arange(1, size.max() + 1))[size - 1]
        # The chance that another given place is relevant too.
        also = (relevant - 1) / np.maximum(size - 1, 1)
        reciprocal = np.full(len(size), np.nan)
        reciprocal[some] = _expected_reciprocal_rank(np.zeros_like(size[some]), size[some], relevant[some])
        return {
            "mrr": reciprocal,
            "map": np.where(some, (harmonic + also * (size - harmonic)) / size, np.nan),
            **self._by_position(relevant, np.bincount(self.query, self.gain), size, ks),
        }

    def first_hits(self) -> Array:
        """Return for each query with a relevant item the first block that holds one."""
        blocks = np.flatnonzero(self.block_relevant)
        return blocks[np.diff(self.block_query[blocks], prepend=-1) != 0]

    def _by_position(
        self, relevant: Array, gain: Array, size: Array, ks: tuple[int, ...]
    ) -> dict[str, Array]:
        """Return metrics that sum over places, each of which holds an even share of its block."""
        relevant, gain = np.repeat(relevant / size, size), np.repeat(gain / size, size)
        discount = 1 / np.log2(self.position + 2)

        def top(values: Array, k: float) -> Array:
            return np.bincount(self.query, values * (self.position < k))

        gain, ideal = gain * discount, self.ideal_gain * discount
        hits = {k: np.where(self.relevant > 0, top(relevant, k), np.nan) for k in ks}
        return {
            "ndcg": ratio(top(gain, np.inf), top(ideal, np.inf)),
            **{f"precision@{k}": hits[k] / k for k in ks},
            **{f"recall@{k}": ratio(hits[k], self.relevant) for k in ks},
            **{f"ndcg@{k}": ratio(top(gain, k), top(ideal, k)) for k in ks},
        }


def _expected_reciprocal_rank(above: Array, size: Array, relevant: Array) -> Array:
    """Return the mean reciprocal rank in shuffled blocks of `size` items.

    Each has `relevant` hits, and stands below `above` misses.
    """
    reciprocal = 1 / (above + 1)
    mixed = np.flatnonzero(relevant < size)
    if len(mixed):
        kinds, kind = np.unique(np.stack([above, size, relevant], axis=1)[mixed], axis=0, return_inverse=True)
        reciprocal[mixed] = np.array([_shuffled_block(*row) for row in kinds.tolist()])[kind.ravel()]
    return reciprocal


def _shuffled_block(above: int, size: int, relevant: int) -> float:
    misses = np.arange(size - relevant + 1)
    hit_next = relevant / (size - misses)
    all_missed_so_far = np.cumprod(np.append(1, 1 - hit_next[:-1]))
    return float((all_missed_so_far * hit_next / (above + misses + 1)).sum())
