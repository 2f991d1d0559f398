"""Metrics of predicted labels. All follow from three sums per class."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated
from detectval._tabular import Fields, Metrics, ratio
from detectval.classification._samples import Samples

AVERAGES = ("macro", "micro", "weighted")


@dataclass(frozen=True)
class ClassMetrics(Fields, Tabulated):
    """One class against the rest. Counts are sums of weights if samples have any; AUCs need scores."""

    support: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float
    recall: float
    f1: float
    fbeta: float
    roc_auc: float = math.nan
    pr_auc: float = math.nan


class LabelCounts(NamedTuple):
    """Per class: samples rightly predicted, truly in it, and predicted to be in it."""

    hits: Array
    support: Array
    predicted: Array

    @classmethod
    def of(cls, samples: Samples) -> LabelCounts:
        assert samples.predicted is not None
        hits = samples.tally(samples.truth, np.flatnonzero(samples.truth == samples.predicted))
        return cls(hits, samples.tally(samples.truth), samples.tally(samples.predicted))

    def of_majority(self) -> LabelCounts:
        """The counts of always predicting the largest class."""
        chosen = np.arange(len(self.support)) == self.support.argmax()
        return LabelCounts(self.support * chosen, self.support, self.support.sum() * chosen)

    def pooled(self) -> LabelCounts:
        return LabelCounts(*(column.sum(keepdims=True) for column in self))

    def rates(self, beta: float) -> dict[str, Array]:
        return {
            "precision": ratio(self.hits, self.predicted),
            "recall": ratio(self.hits, self.support),
            "f1": f_score(*self, beta=1.0),
            "fbeta": f_score(*self, beta=beta),
        }

    def outcomes(self) -> dict[str, Array]:
        false_alarms = self.predicted - self.hits
        return {
            "support": self.support,
            "tp": self.hits,
            "fp": false_alarms,
            "fn": self.support - self.hits,
            "tn": np.maximum(_of_the_others(self.support) - false_alarms, 0),
        }


def f_score(hits: Any, support: Any, predicted: Any, *, beta: float) -> Any:
    return ratio((1 + beta**2) * hits, beta**2 * support + predicted)


def mean_of_defined(values: Array, weights: Array | None = None) -> float:
    defined = ~np.isnan(values)
    weights = defined if weights is None else weights * defined
    return float(ratio(np.where(defined, values, 0.0) @ weights, weights.sum()))


def _of_the_others(sums: Array) -> Array:
    return sums.sum() - sums


def matthews(counts: LabelCounts) -> float:
    hits, support, predicted = (column.astype(np.float64) for column in counts)
    spread = math.sqrt(support @ _of_the_others(support)) * math.sqrt(predicted @ _of_the_others(predicted))
    return float(np.clip(ratio(hits.sum() * support.sum() - support @ predicted, spread), -1, 1))


def label_metrics(counts: LabelCounts, positive: int | None, beta: float) -> Metrics:
    rates, pooled = counts.rates(beta), counts.pooled().rates(beta)
    metrics = {
        "accuracy": float(pooled["recall"][0]),
        "balanced_accuracy": mean_of_defined(rates["recall"]),
        "mcc": matthews(counts),
    }
    if positive is not None:
        outcomes = counts.outcomes()
        metrics |= {name: float(values[positive]) for name, values in rates.items()}
        metrics["specificity"] = float(ratio(outcomes["tn"], _of_the_others(counts.support))[positive])
    for name, values in rates.items():
        metrics[f"{name}_macro"] = mean_of_defined(values)
        metrics[f"{name}_micro"] = float(pooled[name][0])
        metrics[f"{name}_weighted"] = mean_of_defined(values, counts.support)
    return metrics


def confusion(samples: Samples) -> Array:
    size = len(samples.classes)
    cells = samples.truth * size + samples.predicted
    return np.bincount(cells, samples.weights, size * size).reshape(size, size)
