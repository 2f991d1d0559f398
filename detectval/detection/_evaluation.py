"""What `evaluate` returns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, document, plain
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._ids import Id, as_ids
from detectval.detection._curves import (
    MissRateCurve,
    OperatingPoint,
    PRCurve,
    miss_rate_curve,
    operating_point,
    pr_curve,
)
from detectval.detection._matching.match import match
from detectval.detection._matching.table import MatchTable
from detectval.detection._metrics import UNDEFINED_CELL, Summary, precision_and_scores, summarise
from detectval.detection._protocols.rules import AreaRange, Rules, checked_score, checked_thresholds
from detectval.detection._scope import ByClass, Scope, scope_of
from detectval.errors import Decision, InputError, Notice

DEPLOYMENT_SCORE = 0.25  # what YOLO tools predict with by default
_SAVED_VERSION = 2

_UNLOGGABLE = re.compile(r" *[^\w. -]+ *|^\.+$")  # a slash or a lone dot would be taken for a path
_LONGEST_KEY = 240  # MLflow takes 250, and a number may be added


@dataclass(frozen=True)
class ClassResult(Tabulated):
    """One class, over all sizes and at the largest cap. With no objects, its AP and AR are NaN."""

    id: Id
    name: str
    objects: int
    detections: int
    ap: float
    ap50: float
    ap75: float
    ar: float
    figures: Mapping[str, float] = field(
        default_factory=dict, hash=False
    )  # a protocol's own, such as AP_easy

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {name: value for name, value in vars(self).items() if name != "figures"} | {**self.figures}
        )


@dataclass(frozen=True, eq=False)
class Evaluation(Tabulated):
    """The scores of one set of detections. Whatever `metrics` does not need is computed on first use."""

    __module__ = "detectval.detection"  # pickles name the public home, which will not move

    metrics: dict[str, float]
    warnings: tuple[Notice, ...]
    score_threshold: float
    _table: MatchTable
    _summary: Summary
    _subsets: Mapping[str, Any] = field(default_factory=dict)
    reading: tuple[Decision, ...] = ()

    @property
    def truth(self) -> GroundTruth:
        return self._table.scope.truth

    @property
    def detections(self) -> Detections:
        return self._table.scope.detections

    @property
    def classes(self) -> Classes:
        """Return the classes that were scored, in the order of the arrays' class axis."""
        return self._table.classes

    @property
    def settings(self) -> dict[str, Any]:
        return plain(
            {**self._table.rules.to_dict(), "score_threshold": self.score_threshold, **self._subsets}
        )

    @cached_property
    def per_class(self) -> Mapping[str, ClassResult]:
        """Return each class's scores by its name. A class id works as a key too."""
        table, summary = self._table, self._summary

        def ap_at(iou_threshold: float) -> Array:
            index = None if table.rules.class_thresholds else table.rules.threshold_index(iou_threshold)
            return np.full(len(self.classes), np.nan) if index is None else summary.class_ap_at[:, index]

        recall = np.ascontiguousarray(summary.recall[:, 0, :, -1]).mean(axis=1)
        numbers = (
            table.object_counts[:, 0],
            np.diff(table.starts),
            summary.class_ap,
            ap_at(0.5),
            ap_at(0.75),
            recall,
        )
        columns = self.classes.ids.tolist(), self.classes.names, *(each.tolist() for each in numbers)
        figures = (
            {name: float(values[label]) for name, values in summary.by_class.items()}
            for label in range(len(self.classes))
        )
        return ByClass(self.classes, list(map(ClassResult, *columns, figures)))

    def operating_point(
        self, score_threshold: float | None = None, *, iou_threshold: float | None = None, area: str = "all"
    ) -> OperatingPoint:
        """Count the hits, false alarms and misses among the detections that reach `score_threshold`."""
        score = self.score_threshold if score_threshold is None else checked_score(score_threshold)
        table, threshold = match_table_at(self, iou_threshold)
        return operating_point(table, score, threshold, table.rules.area_index(area))

    def pr_curve(
        self, name: Id, *, iou_threshold: float | None = None, area: str = "all", interpolated: bool = False
    ) -> PRCurve:
        """Return a class's curve: one point per distinct score, or COCO's 101 points if `interpolated`."""
        label = self._labels[name]
        table, threshold = match_table_at(self, iou_threshold)
        return pr_curve(table, label, threshold, table.rules.area_index(area), interpolated)

    def miss_rate_curve(self, name: Id, *, iou_threshold: float | None = None) -> MissRateCurve:
        """Return a class's miss rate against its false alarms per image, with a point per distinct score."""
        label = self._labels[name]
        return miss_rate_curve(*match_table_at(self, iou_threshold), label)

    @cached_property
    def _labels(self) -> ByClass[int]:
        return ByClass(self.classes, range(len(self.classes)))

    @property
    def precision(self) -> Array:
        """Return pycocotools' array: [threshold, recall point, class, area range, cap]. -1 is undefined."""
        return self._sampled[0]

    @property
    def scores(self) -> Array:
        """Return the score at each cell of `precision`."""
        return self._sampled[1]

    @cached_property
    def recall(self) -> Array:
        """Return pycocotools' array: [threshold, class, area range, cap]. -1 is undefined."""
        return np.nan_to_num(self._summary.recall, nan=UNDEFINED_CELL).transpose(2, 0, 1, 3).copy()

    @cached_property
    def _sampled(self) -> Array:
        return precision_and_scores(self._table)

    def to_dict(self) -> dict[str, Any]:
        table = self._table
        sizes = {
            "images": len(table.scope.images),
            "classes": len(self.classes),
            "objects": int(table.object_counts[:, 0].sum()),
            "detections": len(self.detections),
        }
        return document(
            metrics=self.metrics,
            counts=sizes,
            per_class=self.per_class,
            operating_point=self.operating_point(),
            settings=self.settings,
            warnings=self.warnings,
            reading=self.reading,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Save the input and the rules. Loading scores them again."""
        rules = self._table.rules
        return {
            "version": _SAVED_VERSION,
            "truth": self.truth,
            "detections": self.detections,
            "rules": vars(rules) | {"area_ranges": [tuple(area) for area in rules.area_ranges]},
            "subsets": {name: None if ids is None else ids.tolist() for name, ids in self._subsets.items()},
            "score_threshold": self.score_threshold,
            "warnings": [tuple(notice) for notice in self.warnings],
            "reading": [tuple(decision) for decision in self.reading],
            "other_metrics": {
                name: value for name, value in self.metrics.items() if name not in self._summary.metrics
            },
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["version"] > _SAVED_VERSION:
            raise InputError("this Evaluation was saved by a later release of detectval; upgrade to load it")
        areas = tuple(AreaRange(*area) for area in saved["rules"]["area_ranges"])
        subsets = {name: None if ids is None else as_ids(ids, name) for name, ids in saved["subsets"].items()}
        scope = scope_of(saved["truth"], saved["detections"], **subsets)
        bare = score(scope, Rules(**saved["rules"] | {"area_ranges": areas}))
        vars(self).update(
            vars(bare),
            metrics=bare.metrics | saved.get("other_metrics", {}),
            reading=tuple(Decision(*decision) for decision in saved.get("reading", ())),
            warnings=tuple(Notice(*notice) for notice in saved["warnings"]),
            score_threshold=saved["score_threshold"],
            _subsets=subsets,
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value:.3f}" for name, value in list(self.metrics.items())[:3])
        return f"Evaluation({self._table.rules.protocol}: {shown}; {len(self.classes):,} classes)"


def score(scope: Scope, rules: Rules, threads: int | None = None) -> Evaluation:
    """Match and summarise, with no reading and no checks."""
    table = match(scope, rules, threads=threads)
    summary = summarise(table, threads)
    return Evaluation(summary.metrics, (), DEPLOYMENT_SCORE, table, summary)


def match_table(result: Evaluation) -> MatchTable:
    if not isinstance(result, Evaluation):
        raise InputError(f"expected what `evaluate` returns, not {type(result).__name__}")
    return result._table


def match_table_at(result: Evaluation, iou_threshold: float | None) -> tuple[MatchTable, int]:
    """Return a table that has this threshold, matched anew if need be, and the threshold's index in it."""
    table = match_table(result)
    iou, *more = checked_thresholds(table.rules.usual_iou if iou_threshold is None else iou_threshold)
    if more:
        raise InputError(f"give one IoU threshold, not {iou_threshold!r}")
    if (index := table.rules.threshold_index(iou)) is not None:
        return table, index
    return match(table.scope, replace(table.rules, iou_thresholds=(iou,)), measure=table.measure), 0


def flatten(result: Evaluation, *, prefix: str = "", per_class: bool = False) -> dict[str, float]:
    """Return the metrics and, if asked, each class's AP, as floats under names that start with `prefix`.

    Names are changed as far as MLflow, W&B and TensorBoard need: `helmet (worn)` becomes `helmet_worn`.
    """
    if not hasattr(result, "per_class" if per_class else "metrics"):
        raise InputError(f"flatten takes what `evaluate` or `compute` returns, not {type(result).__name__}")
    flat = _loggable(prefix, result.metrics)
    if per_class:
        # Not under "AP/": loggers that keep a file for each name cannot have a folder of that name too.
        flat |= _loggable(f"{prefix}class_AP/", {name: each.ap for name, each in result.per_class.items()})
    return flat


def _loggable(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    """Return the values under distinct keys that MLflow, the strictest logger, takes. Fit names are kept."""
    flat: dict[str, float] = {}
    for name, value in values.items():
        stem = "_".join(filter(None, _UNLOGGABLE.split(name)))[: _LONGEST_KEY - len(prefix)] or "_"
        key, number = stem, 1
        while key != name and (key in values or prefix + key in flat):
            number += 1
            key = f"{stem}_{number}"
        flat[prefix + key] = float(value)
    return flat
