"""Every NMS setting and score threshold of a detector, from one pass of its network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._statistics.reweighting import mean_of_defined
from detectval.analysis._tuning.result import Size, Suppression, Sweep, Trial
from detectval.detection import Evaluation
from detectval.detection.internal import (
    HIT,
    IGNORED,
    MatchTable,
    RankedOutcomes,
    Scope,
    match,
    match_table,
    outcome_codes,
    scope_of,
    score,
    weighted_ap,
)
from detectval.inference.internal import KeptCandidates


class Split(NamedTuple):
    """Image ids."""

    search: Array
    held_out: Array


class Tested(NamedTuple):
    """A setting that the search chose, and how it does on the held-out images."""

    trial: Trial
    evaluation: Evaluation

    @property
    def held_out(self) -> Trial:
        point = self.evaluation.operating_point(0)
        rates = {"F1": point.f1, "precision": point.precision, "recall": point.recall}
        return replace(self.trial, metrics={"AP": self.evaluation.metrics["AP"], **rates})


class Search:
    """`input_size` only labels the results, and is None where sizes are not being compared."""

    def __init__(
        self, kept: KeptCandidates, split: Split, scoring: Mapping[str, Any], input_size: Size | None
    ) -> None:
        self._kept, self._split, self._input_size = kept, split, input_size
        self._classes, self._rules = scoring.get("classes"), match_table(kept.run.evaluation).rules

    def sweep(self, suppression: Suppression, cuts: Sequence[float]) -> Sweep:
        any_area = replace(self._rules, area_ranges=self._rules.area_ranges[:1])
        table = match(self._scope(self._split.search, **suppression.options), any_area, threads=1)
        return Sweep(suppression, np.array(cuts), _metrics_by_cut(table, np.array(cuts)), self._input_size)

    def test(self, trial: Trial) -> Tested:
        cut = trial.score_threshold
        scope = self._scope(self._split.held_out, score_threshold=cut, **trial.suppression.options)
        return Tested(trial, replace(score(scope, self._rules), score_threshold=cut))

    def _scope(self, ids: Array, **settings: Any) -> Scope:
        truth = self._kept.run.evaluation.truth
        return scope_of(truth, self._kept.select(ids, **settings), ids, self._classes)


def _metrics_by_cut(table: MatchTable, cuts: Array) -> dict[str, Array]:
    """A box is only suppressed or beaten to an object by a better one, so a cut is weights of 0 and 1."""
    rules, objects = table.rules, table.object_counts[:, :1]
    cleared = np.searchsorted(cuts.astype(np.float32), table.scores).astype(np.int32)  # as a detector cuts
    weights = (np.arange(len(cuts) + 1)[:, None] > np.arange(len(cuts))).astype(np.uint8)
    outcomes = outcome_codes(table, 0, slice(None))
    ranked = RankedOutcomes(table.starts, cleared, np.arange(len(cleared), dtype=np.int32), outcomes)
    ap = weighted_ap(ranked, weights, objects.repeat(len(cuts), axis=1), rules)
    usual = outcomes[:, rules.iou_thresholds.index(rules.usual_iou)]
    hits, kept = (
        np.bincount(cleared[chosen], minlength=len(weights)) @ weights
        for chosen in (usual == HIT, usual != IGNORED)
    )
    return {
        "AP": mean_of_defined(ap.mean(axis=1)),
        "F1": 2 * hits / (kept + objects.sum()),
        "precision": hits / np.where(kept, kept, np.nan),
        "recall": hits / objects.sum(),
    }
