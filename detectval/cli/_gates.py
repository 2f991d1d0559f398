"""Conditions on metrics, such as AP>=0.4, that decide the exit status."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from detectval._text import listing
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval.detection import Counts, Evaluation

_COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"\s*(.*[^\s<>=])\s*(>=|<=|==|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_NAMES_SHOWN = 30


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

    def check(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Return the verdict, as the JSON document holds it. An undefined metric fails."""
        value = metrics[self._name_in(metrics)]
        defined = value is not None and not math.isnan(value)
        return {
            "require": f"{self.metric}{self.comparison}{self.bound:.15g}",
            "value": float(value) if defined else None,
            "passed": bool(defined and _COMPARISONS[self.comparison](value, self.bound)),
        }

    def _name_in(self, metrics: Mapping[str, Any]) -> str:
        if self.metric in metrics:
            return self.metric
        alike = [name for name in metrics if name.casefold() == self.metric.casefold()]
        if len(alike) != 1:
            known = listing(metrics, most=_NAMES_SHOWN)
            raise InputError(f"--require names {self.metric!r}, which is not among the metrics: {known}")
        return alike[0]


def detection_metrics(evaluation: Evaluation, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a result's `own` metrics and, where the name is free, `recall`, `person.AP` and so on."""

    def rates(counts: Counts) -> dict[str, float]:
        return {"precision": counts.precision, "recall": counts.recall, "F1": counts.f1}

    point = evaluation.operating_point()
    more = rates(point)
    for name, each in evaluation.per_class.items():
        scores = {"AP": each.ap, "AP50": each.ap50, "AP75": each.ap75, "AR": each.ar, **each.figures}
        more |= {f"{name}.{key}": value for key, value in (scores | rates(point.per_class[name])).items()}
    return {**own, **more, **own}  # the result's own come first in the list of names, and win
