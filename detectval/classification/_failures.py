"""Where a classifier goes wrong: pairs of classes, and single samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._tabular import WORST_SHOWN, Label, ids_at, largest
from detectval.classification._samples import Samples


def confused_pairs(matrix: Array, classes: list[Label]) -> tuple[dict[str, Any], ...]:
    rows, columns = np.nonzero(matrix)
    rows, columns = rows[rows != columns], columns[rows != columns]
    kept = largest(matrix[rows, columns], WORST_SHOWN)
    return tuple(
        {
            "truth": classes[row],
            "predicted": classes[column],
            "count": matrix[row, column].item(),
            "share_of_truth": float(matrix[row, column] / matrix[row].sum()),
        }
        for row, column in zip(rows[kept], columns[kept], strict=True)
    )


def split_top_k(ranks: Array, k: int, weights: Array | None) -> dict[str, float]:
    outcome = (ranks > 1).astype(np.int64) + (ranks > k)
    names = ("right_at_top_1", "right_within_top_k", "wrong_at_top_k")
    return {"k": k, **dict(zip(names, np.bincount(outcome, weights, len(names)).tolist(), strict=True))}


def worst_samples(
    samples: Samples, matrix: Array, ranks: Array | None, ids: Array | None
) -> tuple[dict[str, Any], ...]:
    """The most confident mistakes; without scores, those of the most confused pairs."""
    assert samples.predicted is not None
    wrong = np.flatnonzero(samples.truth != samples.predicted)
    if samples.weights is not None:
        wrong = wrong[samples.weights[wrong] > 0]
    truth, predicted = samples.truth[wrong], samples.predicted[wrong]
    details = {}
    if samples.matrix is not None:
        details = {"score": samples.matrix[wrong, predicted], "true_score": samples.matrix[wrong, truth]}
        severity = details["score"] - details["true_score"]
    elif samples.scores is not None:
        details = {"score": samples.scores[wrong]}
        middle = 0.5 if are_probabilities(samples.scores) else np.median(samples.scores)
        severity = np.where(truth == samples.positive, -1, 1) * (details["score"] - middle)
    else:
        severity = matrix[truth, predicted]
    if ranks is not None:
        details["true_rank"] = ranks[wrong]
    kept = largest(severity, WORST_SHOWN)
    return tuple(
        {
            "id": name,
            "truth": samples.classes[truth[index]],
            "predicted": samples.classes[predicted[index]],
            **{key: values[index].item() for key, values in details.items()},
        }
        for name, index in zip(ids_at(ids, wrong[kept]), kept, strict=True)
    )


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)
