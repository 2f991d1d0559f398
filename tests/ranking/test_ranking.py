import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn import metrics as sk

from detectval import InputError, ranking


def close(expected):
    return pytest.approx(expected, abs=1e-12, rel=0)


def codes(result):
    return [notice.code for notice in result.warnings]


def by_definition(gains, k):
    """The metrics of one list, best first."""
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain > 0]
    hits = sum(rank <= k for rank in ranks)

    def dcg(gains):
        return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:k], 1))

    return {
        "mrr": 1 / ranks[0],
        "map": np.mean([found / rank for found, rank in enumerate(ranks, 1)]),
        f"precision@{k}": hits / k,
        f"recall@{k}": hits / len(ranks),
        f"ndcg@{k}": dcg(gains) / dcg(sorted(gains, reverse=True)),
    }


def test_a_first_hit_at_rank_five():
    relevance, scores = [0, 0, 0, 0, 1, 1], [6, 5, 4, 3, 2, 1]
    assert ranking.mrr(relevance, scores) == 0.2
    assert ranking.precision_at_k(relevance, scores, k=5) == 0.2
    assert ranking.recall_at_k(relevance, scores, k=5) == 0.5
    assert ranking.mean_average_precision(relevance, scores) == close((1 / 5 + 2 / 6) / 2)


@pytest.mark.may_warn("tied-scores")
def test_retrieval_of_real_digits():
    digits = datasets.load_digits()
    scores = -sk.pairwise_distances(digits.data[:40], digits.data[40:600], "manhattan")
    relevance = digits.target[:40, None] == digits.target[40:600]
    metrics = ranking.evaluate(relevance, scores, k=[10]).metrics
    assert metrics["map"] == close(sk.label_ranking_average_precision_score(relevance, scores))
    assert metrics["ndcg@10"] == close(sk.ndcg_score(relevance, scores, k=10))
    assert ranking.ndcg(relevance, scores) == close(sk.ndcg_score(relevance, scores))


LIST = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2, max_size=5).filter(
    lambda items: any(gain for gain, _ in items)
)


@settings(max_examples=60)
@given(st.lists(LIST, min_size=1, max_size=4), st.integers(1, 6), st.randoms())
@pytest.mark.may_warn(
    "all-relevant", "baseline-not-beaten", "hard-labels-as-scores", "short-lists", "tied-scores"
)
def test_ties_and_the_baseline_are_means_over_all_orders(lists, k, random):
    rows = [(gain, score, f"q{query}") for query, items in enumerate(lists) for gain, score in items]
    random.shuffle(rows)
    result = ranking.evaluate(*zip(*rows, strict=True), k=k)
    tied, shuffled = [], []
    for items in lists:
        orders = list(itertools.permutations(items))
        shuffled.append([by_definition([gain for gain, _ in order], k) for order in orders])
        ranked = [sorted(order, key=lambda item: -item[1]) for order in orders]
        tied.append([by_definition([gain for gain, _ in order], k) for order in ranked])
    for name in tied[0][0]:
        assert result.baseline[name] == close(
            np.mean([np.mean([one[name] for one in each]) for each in shuffled])
        )
        if name != "map":
            assert result.metrics[name] == close(
                np.mean([np.mean([one[name] for one in each]) for each in tied])
            )
    columns = [np.array(items).T for items in lists]
    assert result.metrics["map"] == close(np.mean([sk.average_precision_score(g > 0, s) for g, s in columns]))
    assert result.metrics["ndcg"] == close(np.mean([sk.ndcg_score([g], [s]) for g, s in columns]))


@pytest.mark.may_warn("queries-without-relevant")
def test_queries_with_nothing_relevant():
    relevance, scores = [[1, 0], [0, 0]], [[0.9, 0.1], [0.9, 0.1]]
    result = ranking.evaluate(relevance, scores)
    assert (result.metrics["mrr"], result.empty_queries, codes(result)) == (
        1,
        1,
        ["queries-without-relevant"],
    )
    assert ranking.ndcg(relevance, scores, empty_queries="zero") == sk.ndcg_score(relevance, scores)
    assert all(map(math.isnan, ranking.evaluate([0, 0], [0.2, 0.1]).metrics.values()))


@pytest.mark.may_warn("baseline-not-beaten")
def test_groups_and_worst_queries():
    result = ranking.evaluate(
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[0.3, 0.2, 0.1]] * 3,
        list("abc"),
        groups=list("xyx"),
        ids=list("uvw"),
    )
    assert {name: group.metrics["mrr"] for name, group in result.groups.items()} == {"x": 0.75, "y": 1 / 3}
    assert [(row["id"], row["first_hit_rank"], row["top_item"]) for row in result.worst] == [
        ("b", 3, "u"),
        ("c", 2, "u"),
    ]
    assert codes(result) == ["baseline-not-beaten"]


@pytest.mark.parametrize(
    ("relevance", "scores", "options", "code"),
    [
        ([1, 0, 0], [1, 0, 0], {}, "hard-labels-as-scores"),
        ([1, 0, 0, 0, 0], [0.5, 0.5, 0.1, 0.1, 0.1], {}, "tied-scores"),
        ([1, 0], [0.5, 0.1], {"k": 3}, "short-lists"),
        ([1, 0], [0.5, 0.1], {"ids": [7, 7]}, "repeated-items"),
        ([1, 2], [0.5, 0.1], {}, "all-relevant"),
    ],
)
@pytest.mark.may_warn("all-relevant", "hard-labels-as-scores", "repeated-items", "short-lists", "tied-scores")
def test_warnings(relevance, scores, options, code):
    assert codes(ranking.evaluate(relevance, scores, **options)) == [code]


@pytest.mark.parametrize(
    ("relevance", "options", "message"),
    [
        ([1, -1], {}, r"relevance\[1\] is negative"),
        ([1], {}, r"relevance\[1\] is missing"),
        ([1, 0], {"k": 0}, "at least 1"),
        ([1, 0], {"groups": ["a", "b"]}, "in two groups"),
    ],
)
def test_bad_input(relevance, options, message):
    with pytest.raises(InputError, match=message):
        ranking.evaluate(relevance, [0.5, 0.1], **options)


@pytest.mark.may_warn("repeated-rows")
def test_rows_that_were_written_twice_stop():
    twice = {"relevance": [1, 0] * 2, "scores": [0.9, 0.2] * 2, "ids": ["a", "b"] * 2}
    with pytest.raises(InputError, match=r"2 rows are copies.*\[repeated-rows\]"):
        ranking.evaluate(**twice)
    assert ranking.evaluate(**twice, k=2, accept="repeated-rows").metrics["precision@2"] == 1
