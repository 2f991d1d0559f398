"""`evaluate` and its result, and each metric as a function of its own."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array, require_choice
from detectval._decisions import Accept, settle, stop
from detectval._tabular import (
    WORST_SHOWN,
    Group,
    Label,
    Metrics,
    Report,
    as_counts,
    as_labels,
    check_groups,
    check_scores,
    check_spelling,
    encode,
    ids_at,
    largest,
    lead_with,
    records_reading,
    require_same_length,
    split,
    warn_not_beaten,
)
from detectval._text import listing
from detectval.errors import InputError, warn
from detectval.ranking._lists import Items, Lists, prepare

SCENARIOS = {
    "search": (r"precision@\d+", r"recall@\d+", "mrr"),
    "recommendation": (r"precision@\d+", r"recall@\d+", "mrr"),
    "video-retrieval": ("map",),
}
EMPTY_QUERY_RULES = ("skip", "zero")
_K = (1, 5, 10)
_MANY_TIED = 0.1  # of the queries
_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class RankingResult(Report):
    """The report on ranked lists.

    `count` is the number of queries, and `baseline` the exact mean over all orders of their items.

    `per_query` holds each metric for each of `queries`, NaN for the `empty_queries` if they are skipped.
    """

    queries: tuple[Label, ...]
    empty_queries: int
    per_query: dict[str, Array]

    def to_dict(self) -> dict[str, Any]:
        return self._document(task="ranking", empty_queries=self.empty_queries)


@records_reading
def evaluate(
    relevance: ArrayLike,
    scores: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | Iterable[int] | None = None,
    empty_queries: str = "skip",
    groups: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    scenario: str | None = None,
    accept: Accept = (),
) -> RankingResult:
    """Score ranked lists beside a random order, by group, with the worst queries.

    Parameters
    ----------
    relevance : array of shape (N,) or (queries, items)
        For each pair of a query and an item: 0 if it is irrelevant, or else its gain in nDCG.
    scores : array of the same shape
        The model's scores. The highest comes first.
    queries : array, optional
        The query of each pair, or of each row of the matrices. Without it, flat arrays are one query.
    k : int or list of int, default (1, 5, 10)
        The cut-offs of precision, recall and nDCG.
    empty_queries : {"skip", "zero"}, default "skip"
        Whether a query with nothing relevant is left out of the means, or scores 0.
    groups, ids : arrays, optional
        Each pair's subgroup and item. With matrices, give a group for each row and an id for each column.
    scenario : {"search", "recommendation", "video-retrieval"}, default "search"
        Which metrics come first.
    accept : str or list of str, optional
        Codes of stops to go on despite.

    Examples
    --------
    >>> import detectval as dv
    >>> result = dv.ranking.evaluate([[1, 0, 0], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.8, 0.6, 0.2]], k=1)
    >>> result.metrics["mrr"], result.metrics["precision@1"]
    (0.75, 0.5)
    """
    scenario = settle("scenario", user=scenario or None, default="search")
    require_choice(scenario, "scenario", SCENARIOS)
    ks = as_counts(_K if k is None else k, "k")
    items = prepare(relevance, scores, queries)
    groups, ids = _for_each_item(groups, "groups", items), _for_each_item(ids, "ids", items)
    lists = Lists(items)
    per_query = _apply_empty_rule(lists.metrics(ks), items, empty_queries)
    by_chance = _filled(lists.random_metrics(ks), empty_queries)
    headline, metrics = lead_with(SCENARIOS[scenario], _means(per_query))
    baseline = _means(by_chance)
    by_group = {
        name: Group(len(rows), _means(per_query, rows), _means(by_chance, rows))
        for name, rows in split(_group_of_queries(groups, items, lists)).items()
    }
    if check_scores(items.scores):
        _check_ties(lists, ks[-1])
    check_spelling(items.names, "queries")
    _check_lists(items, lists, ids, None if k is None else ks[-1])
    if metrics["map"] <= baseline["map"] + _ROUNDING < 1:
        warn_not_beaten("mAP", metrics["map"], baseline["map"], "a random order")
    check_groups(by_group, headline, metrics)
    return RankingResult(
        count=len(items.names),
        metrics=metrics,
        headline=headline,
        baseline=baseline,
        groups=by_group,
        worst=_worst_queries(items, lists, per_query, ids),
        settings={"scenario": scenario, "k": ks, "empty_queries": empty_queries},
        warnings=(),
        queries=tuple(items.names),
        empty_queries=int((lists.relevant == 0).sum()),
        per_query=per_query,
    )


def _means(per_query: dict[str, Array], rows: Array | slice = slice(None)) -> Metrics:
    scored = ~np.isnan(per_query["map"][rows])
    return {
        name: float(values[rows][scored].mean()) if scored.any() else math.nan
        for name, values in per_query.items()
    }


def _apply_empty_rule(per_query: dict[str, Array], items: Items, rule: str) -> dict[str, Array]:
    """Apply the rule for queries with nothing relevant, and say so if there are any."""
    require_choice(rule, "empty_queries", EMPTY_QUERY_RULES)
    empty = [repr(items.names[code]) for code in np.flatnonzero(np.isnan(per_query["map"]))]
    if not empty:
        return per_query
    fate = "they score 0" if rule == "zero" else "their metrics are undefined and left out of the means"
    message = (
        f"{len(empty):,} of {len(items.names):,} queries have nothing relevant ({listing(empty)}); {fate}"
    )
    warn("queries-without-relevant", message)
    return _filled(per_query, rule)


def _filled(per_query: dict[str, Array], rule: str) -> dict[str, Array]:
    return (
        per_query if rule == "skip" else {name: np.nan_to_num(values) for name, values in per_query.items()}
    )


def _for_each_item(values: ArrayLike | None, name: str, items: Items) -> Array | None:
    if values is None:
        return None
    if items.is_matrix and (array := as_array(values, name)).ndim == 2:
        values = array.ravel()
    labels = as_labels(values, name)
    width = len(items.query) // len(items.names)
    if items.is_matrix and name == "groups" and len(labels) == len(items.names):
        labels = np.repeat(labels, width)
    elif items.is_matrix and name == "ids" and len(labels) == width:
        labels = np.tile(labels, len(items.names))
    require_same_length(relevance=items.relevance, **{name: labels})
    return labels


def _group_of_queries(groups: Array | None, items: Items, lists: Lists) -> Array | None:
    if groups is None:
        return None
    of_query = groups[lists.order[lists.start]]
    if (differs := groups != of_query[items.query]).any():
        row = differs.argmax()
        query = items.query[row]
        first, second = groups[[lists.order[lists.start[query]], row]].tolist()
        raise InputError(
            f"the query {items.names[query]!r} is in two groups, {first!r} and {second!r}; "
            "a group must hold whole queries"
        )
    return of_query


def _check_ties(lists: Lists, k: int) -> None:
    mixed = (lists.block_relevant > 0) & (lists.block_relevant < lists.block_size)
    tied = len(np.unique(lists.block_query[mixed & (lists.block_position < k)]))
    if tied <= _MANY_TIED * len(lists.size):
        return
    message = (
        f"in {tied:,} of {len(lists.size):,} queries a relevant item ties with an irrelevant one in the top "
        f"{k}; row order does not break ties here, so other tools may give other numbers"
    )
    warn("tied-scores", message)


def _check_lists(items: Items, lists: Lists, ids: Array | None, k: int | None) -> None:
    if k is not None and (short := int((lists.size < k).sum())):
        message = f"{short:,} of {len(lists.size):,} queries have fewer than {k} items; precision@{k} counts"
        warn("short-lists", f"{message} the empty places as misses")
    if (lists.relevant == lists.size).all():
        warn("all-relevant", "every item is relevant, so any order is perfect; 0 marks an irrelevant item")
    if ids is not None:
        _check_repeats(items, ids)


def _check_repeats(items: Items, ids: Array) -> None:
    """Stop if rows were written twice. Items that only share a name, as a video's clips do, get a warning."""
    names, (codes,) = encode(ids)
    pairs = items.query * len(names) + codes
    if not (np.diff(np.sort(pairs)) == 0).any():
        return
    order = np.lexsort((items.relevance, items.scores, pairs))
    is_repeat, same_score, same_relevance = (
        np.diff(each[order]) == 0 for each in (pairs, items.scores, items.relevance)
    )
    is_copy = is_repeat & same_score & same_relevance
    are_copies = 2 * is_copy.sum() > is_repeat.sum() and np.ptp(items.scores) > 0
    rows = order[1:][is_copy if are_copies else is_repeat]
    example = f"such as {names[codes[rows[0]]]!r} in {items.names[items.query[rows[0]]]!r}"
    if are_copies:
        stop("repeated-rows", f"{len(rows):,} rows are copies of others, {example}; remove them")
    else:
        warn(
            "repeated-items",
            f"{len(rows):,} rows repeat an item within its query, {example}; each row counts",
        )


def _worst_queries(
    items: Items, lists: Lists, per_query: dict[str, Array], ids: Array | None
) -> tuple[dict[str, Any], ...]:
    first = lists.first_hits()
    first = first[per_query["map"][lists.block_query[first]] < 1]
    first = first[largest(-per_query["map"][lists.block_query[first]], WORST_SHOWN)]
    queries = lists.block_query[first]
    return tuple(
        {
            "id": items.names[query],
            "average_precision": float(per_query["map"][query]),
            "first_hit_rank": int(lists.block_position[block]) + 1,
            "relevant": int(lists.relevant[query]),
            "items": int(lists.size[query]),
            **({} if ids is None else {"top_item": top}),
        }
        for block, query, top in zip(
            first, queries, ids_at(ids, lists.order[lists.start[queries]]), strict=True
        )
    )


def precision_at_k(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, k: int, empty_queries: str = "skip"
) -> float:
    """Return the relevant items among the first `k`, over `k`."""
    return _mean("precision", relevance, scores, queries, k, empty_queries)


def recall_at_k(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, k: int, empty_queries: str = "skip"
) -> float:
    """Return the relevant items among the first `k`, over all relevant items."""
    return _mean("recall", relevance, scores, queries, k, empty_queries)


def mrr(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, empty_queries: str = "skip"
) -> float:
    """Return one over the rank of the first relevant item."""
    return _mean("mrr", relevance, scores, queries, None, empty_queries)


def mean_average_precision(
    relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike = None, *, empty_queries: str = "skip"
) -> float:
    """Return the mean of the precision at each relevant item."""
    return _mean("map", relevance, scores, queries, None, empty_queries)


def ndcg(
    relevance: ArrayLike,
    scores: ArrayLike,
    queries: ArrayLike = None,
    *,
    k: int | None = None,
    empty_queries: str = "skip",
) -> float:
    """Return the normalised discounted cumulative gain, of the first `k` items or of all.

    Relevance is discounted by log2(rank + 1), and the sum is divided by that of the best order.
    """
    return _mean("ndcg", relevance, scores, queries, k, empty_queries)


def _mean(
    name: str, relevance: ArrayLike, scores: ArrayLike, queries: ArrayLike, k: int | None, rule: str
) -> float:
    ks = () if k is None else as_counts([k], "k")
    items = prepare(relevance, scores, queries)
    per_query = _apply_empty_rule(Lists(items).metrics(ks), items, rule)
    return _means(per_query)[f"{name}@{ks[0]}" if ks else name]
