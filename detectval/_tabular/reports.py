"""What every report has: metrics beside a baseline, the same by group, and the worst failures."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ParamSpec, TypeAlias, TypeVar

from detectval._arrays import Array
from detectval._document import Tabulated, document
from detectval._tabular.samples import Label
from detectval._text import listing
from detectval.errors import Notice, collecting, warn

Metrics: TypeAlias = dict[str, float]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound="Report")

WORST_SHOWN = 10
_LABEL_SEPARATOR = re.compile(r"[;,|+/&\n]")
_BRACKETED = re.compile(r"[\[({](.*)[\])}]", re.DOTALL)
_INTERVAL = re.compile(r"\([^,']*, [^,']*\]|\[[^,']*, [^,']*\)")  # as pandas.cut names its bins


class Fields:
    """Lets a dataclass into a JSON document."""

    def to_dict(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Group(Fields):
    """A subgroup, scored as if it were the whole table."""

    count: int
    metrics: Metrics
    baseline: Metrics


@dataclass(frozen=True, repr=False, eq=False)
class Report(Tabulated):
    """`headline` names the metrics that the scenario leads with; `metrics` starts with them."""

    count: int
    metrics: Metrics
    headline: tuple[str, ...]
    baseline: Metrics
    groups: dict[Label, Group]
    worst: tuple[dict[str, Any], ...]
    settings: dict[str, Any]
    warnings: tuple[Notice, ...]

    def _document(self, **sections: Any) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            warnings=self.warnings,
            settings=self.settings,
            count=self.count,
            headline=self.headline,
            baseline=self.baseline,
            groups=self.groups,
            worst=self.worst,
            **sections,
        )

    def __repr__(self) -> str:
        leading = ", ".join(f"{name}={self.metrics[name]:.4g}" for name in self.headline)
        return f"{type(self).__name__}({leading}, count={self.count}, warnings={len(self.warnings)})"


def keeping_warnings(evaluate: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Gives the result the warnings that arose on the way to it."""

    @functools.wraps(evaluate)
    def keep(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with collecting() as log:
            result = evaluate(*arguments, **options)
        return replace(result, warnings=log.warnings)

    return keep


def lead_with(patterns: Iterable[str], metrics: Metrics) -> tuple[tuple[str, ...], Metrics]:
    """The names that match `patterns`, and the metrics with these first."""
    headline = tuple(name for pattern in patterns for name in metrics if re.fullmatch(pattern, name))
    return headline, {name: metrics[name] for name in headline} | metrics


def warn_undefined(name: str, cause: str) -> None:
    warn("undefined-metric", f"{name} is undefined: {cause}")


def checked(value: float, name: str, cause: str) -> float:
    """`value`, after a warning if it is undefined."""
    if math.isnan(value):
        warn_undefined(name, cause)
    return float(value)


def _spelling_key(name: object) -> str:
    """Names that differ only in case, width, spaces, leading zeros or a final stop have one key."""
    key = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
    return re.sub(r"^0+(?=\d)|\.0?$", "", key)


def check_spelling(names: Iterable[Label], kind: str) -> None:
    first: dict[str, Label] = {}
    for name in names:
        if (other := first.setdefault(_spelling_key(name), name)) != name:
            warn("labels-differ", f"{other!r} and {name!r} are scored as two {kind}; are they one?")
            return


def first_label_set(classes: Sequence[Label]) -> str | None:
    """A class that is written as a list, or is made of other classes, or is another in a different order."""
    names = set(map(str, classes))
    seen: set[frozenset[str]] = set()
    places: dict[str, int] = {}  # in a hierarchy, such as animal|cat, a part keeps its place
    for name in map(str, classes):
        listed = _BRACKETED.fullmatch(name)
        inner = listed[1] if listed else name
        separator = _LABEL_SEPARATOR if _LABEL_SEPARATOR.search(inner) else re.compile(" +")
        ordered = [part.strip(" '\"") for part in separator.split(inner)]
        parts = frozenset(ordered)
        moved = [
            part
            for at, part in enumerate(ordered)
            if re.search("[;|]", name) and places.setdefault(part, at) != at
        ]
        is_mixed = bool(moved) or (";" in name and not names.isdisjoint(parts))
        is_list = listed is not None and not _INTERVAL.fullmatch(name)
        if len(parts) > 1 and (is_list or is_mixed or parts <= names or parts in seen):
            return name
        seen.add(parts)
    return None


def check_groups(groups: Mapping[Label, Group], headline: Sequence[str], overall: Metrics) -> None:
    check_spelling(groups, "groups")
    defined = [name for name in headline if not math.isnan(overall[name])]
    lacking = {
        group: names
        for group, scored in groups.items()
        if (names := [name for name in defined if math.isnan(scored.metrics[name])])
    }
    if lacking:
        names = list(dict.fromkeys(name for names in lacking.values() for name in names))
        where = f"the samples are too few or too alike in {listing(lacking, repr)}"
        warn_undefined(f"in some groups, {' or '.join(names)}", where)


def check_scores(scores: Array) -> bool:
    """Whether the scores put the samples in an order; if not, after a warning."""
    low, high = scores.min(), scores.max()
    if low == high:
        warn("scores-all-equal", f"every score is {low:g}, so the scores put nothing in order")
    elif low.is_integer() and high.is_integer() and ((scores == low) | (scores == high)).all():
        warn(
            "hard-labels-as-scores",
            f"the scores are all {low:g} or {high:g}, like hard labels, so metrics of order see a single "
            "threshold; pass the model's probabilities or margins",
        )
    else:
        return True
    return False


def warn_not_beaten(name: str, value: float, baseline: float, dummy: str) -> None:
    warn("baseline-not-beaten", f"{name} is {value:.4g}, no better than {baseline:.4g} from {dummy}")
