"""Conditions on metrics, such as AP>=0.4, that decide the exit status.

A name with `*` in the place of a class, such as `*.AP`, holds a mapping of each class's value.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from detectval._document import plain
from detectval._text import listing
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval.detection import Counts, Evaluation

_COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"\s*(.*[^\s<>=])\s*(>=|<=|==|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_NAMES_SHOWN = 30
_FAILURES_SHOWN = 20


class Outcome(NamedTuple):
    """How a gate went. For every class, `value` is the worst, and `failed` starts with it."""

    condition: str
    value: float
    passed: bool
    classes: int = 0
    failed: Mapping[str, float] | None = None

    def __str__(self) -> str:
        if self.failed:
            named = (f"{name} {_number(value)}" for name, value in self.failed.items())
            which = listing(list(named), most=_FAILURES_SHOWN)
            return f"{self.condition} (not met by {len(self.failed):,} of {self.classes:,} classes: {which})"
        worst = f" at worst, over {self.classes:,} class{'es' * (self.classes > 1)}" if self.classes else ""
        return f"{self.condition} (it is {_number(self.value)}{worst})"

    def to_dict(self) -> dict[str, Any]:
        content = {"require": self.condition, "value": self.value, "passed": self.passed}
        return plain(
            content if self.failed is None else content | {"classes": self.classes, "failed": self.failed}
        )


def _number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.6g}"


class Gate(NamedTuple):
    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Gate:
        if not (parts := _CONDITION.fullmatch(text)):
            raise InputError(
                f'--require needs a metric, a comparison and a number, in quotes: "AP>=0.4", not {text!r}'
            )
        return cls(parts[1], parts[2], float(parts[3]))

    def check(self, metrics: Mapping[str, Any]) -> Outcome:
        """Return whether the condition holds. An undefined metric fails, and so does `*` with no class."""
        condition, value = f"{self.metric}{self.comparison}{self.bound:.15g}", metrics[self._name_in(metrics)]
        if not isinstance(value, Mapping):
            value = math.nan if value is None else float(value)
            return Outcome(condition, value, self._holds(value))
        failed = sorted(
            (name for name in value if not self._holds(value[name])), key=lambda name: self._rank(value[name])
        )
        worst = value[failed[0]] if failed else min(value.values(), key=self._rank, default=math.nan)
        return Outcome(
            condition, float(worst), self._holds(worst), len(value), {name: value[name] for name in failed}
        )

    def _holds(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))  # no comparison holds for NaN

    def _rank(self, value: float) -> float:
        """Return a key that sorts the worst value first."""
        return -math.inf if math.isnan(value) else -value if "<" in self.comparison else value

    def _name_in(self, metrics: Mapping[str, Any]) -> str:
        if self.metric in metrics:
            return self.metric
        alike = [name for name in metrics if name.casefold() == self.metric.casefold()]
        if len(alike) != 1:
            known = listing(metrics, most=_NAMES_SHOWN)
            raise InputError(f"--require names {self.metric!r}, which is not among the metrics: {known}")
        return alike[0]


def class_metrics(
    per_class: Mapping[str, Mapping[str, float]], is_judged: Callable[[str, str], bool]
) -> dict[str, Any]:
    """Return `person.AP` and so on, and `*.AP` over the classes for which `is_judged(class, metric)`."""
    every: dict[str, dict[str, float]] = {}
    for name, own in per_class.items():
        for key, value in own.items():
            every.setdefault(f"*.{key}", {}).update({name: value} if is_judged(name, key) else {})
    single = {f"{name}.{key}": value for name, own in per_class.items() for key, value in own.items()}
    return {**every, **single, **every}


def detection_metrics(evaluation: Evaluation, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a result's `own` metrics and, where the name is free, `recall`, `FP`, `person.AP` and so on."""

    def counted(counts: Counts) -> dict[str, float]:
        rates = {"precision": counts.precision, "recall": counts.recall, "F1": counts.f1}
        return rates | {"TP": counts.tp, "FP": counts.fp, "FN": counts.fn}

    point, classes = evaluation.operating_point(), evaluation.per_class
    per_class = {
        name: {"AP": each.ap, "AP50": each.ap50, "AP75": each.ap75, "AR": each.ar, **each.figures}
        | counted(point.per_class[name])
        for name, each in classes.items()
    }
    more = class_metrics(per_class, lambda name, key: key == "FP" or classes[name].objects > 0)
    return {**own, **counted(point), **more, **own}  # the result's own come first in the list, and win
