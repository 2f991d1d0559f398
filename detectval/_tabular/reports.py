"""What every report has: metrics beside a baseline, the same by group, and the worst failures."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from detectval._arrays import Array
from detectval._decisions import Accept, accepting
from detectval._document import Tabulated, document
from detectval._tabular.samples import Label
from detectval._text import listing
from detectval.errors import Decision, Notice, collecting, warn

Metrics: TypeAlias = dict[str, float]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound="Report")

WORST_SHOWN = 10
_CHANCE_PHRASES, _MOST_PHRASES = 0.1, 10  # as a share of the classes, and as a count
_LABEL_SEPARATOR = re.compile(r"[;,|+/&\n]")
_BRACKETED = re.compile(r"[\[({](.*)[\])}]", re.DOTALL)
_INTERVAL = re.compile(r"\([^,']*, [^,']*\]|\[[^,']*, [^,']*\)")  # as pandas.cut names its bins


class Fields:
    """A mixin that gives a dataclass its `to_dict`, for JSON documents."""

    def to_dict(self: Any) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True)
class Group(Fields):
    """A subgroup, scored as if it were the whole table."""

    count: int
    metrics: Metrics
    baseline: Metrics


@dataclass(frozen=True, repr=False, eq=False)
class Report(Tabulated):
    """What the results of classification, ranking and regression share.

    `headline` names the metrics that the scenario leads with; `metrics` starts with them.
    """

    count: int
    metrics: Metrics
    headline: tuple[str, ...]
    baseline: Metrics
    groups: dict[Label, Group]
    worst: tuple[dict[str, Any], ...]
    settings: dict[str, Any]
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = field(default=(), kw_only=True)

    def _document(self, **sections: Any) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            warnings=self.warnings,
            settings=self.settings,
            reading=self.reading,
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


def records_reading(evaluate: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wrap `evaluate` so that its keyword `accept` applies, and its result keeps its warnings and reading."""

    @functools.wraps(evaluate)
    def keep(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with accepting(cast(Accept, options.get("accept", ()))), collecting() as log:
            result = evaluate(*arguments, **options)
        return replace(result, warnings=log.warnings, reading=log.reading)

    return keep


def lead_with(patterns: Iterable[str], metrics: Metrics) -> tuple[tuple[str, ...], Metrics]:
    """Return the names that match `patterns`, and the metrics with these first."""
    headline = tuple(name for pattern in patterns for name in metrics if re.fullmatch(pattern, name))
    return headline, {name: metrics[name] for name in headline} | metrics


def warn_undefined(name: str, cause: str) -> None:
    warn("undefined-metric", f"{name} is undefined: {cause}")


def checked(value: float, name: str, cause: str) -> float:
    """Return `value`, after a warning if it is undefined."""
    if math.isnan(value):
        warn_undefined(name, cause)
    return float(value)


def _spelling_key(name: object) -> str:
    """Return a name without its case, width, extra spaces, leading zeros and final full stop."""
    key = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
    return re.sub(r"^0+(?=\d)|\.0?$", "", key)


def spelling_twins(names: Iterable[Label]) -> list[tuple[Label, Label]]:
    """Return the pairs of names that differ only in how they are written."""
    first: dict[str, Label] = {}
    return [(other, name) for name in names if (other := first.setdefault(_spelling_key(name), name)) != name]


def check_spelling(names: Iterable[Label], kind: str) -> None:
    """Warn if two of these groups, queries or classes differ only in how they are written."""
    for one, other in spelling_twins(names)[:1]:
        warn("similar-labels", f"{one!r} and {other!r} are scored as two {kind}; are they one?")


def first_label_set(classes: Sequence[Label]) -> str | None:
    """Return the first class that is a list, is made of other classes, or is another one reordered."""
    names = set(map(str, classes))
    seen: set[frozenset[str]] = set()
    places: dict[str, int] = {}  # in a hierarchy, such as animal|cat, a part keeps its place
    phrases = []  # among many classes, one such as "orange juice" is chance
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
            if is_list or separator is _LABEL_SEPARATOR:
                return name
            phrases.append(name)
        seen.add(parts)
    return phrases[0] if len(phrases) > _CHANCE_PHRASES * len(names) or len(phrases) > _MOST_PHRASES else None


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
    """Return whether the scores put the samples in an order; if not, after a warning."""
    low, high = scores.min(), scores.max()
    if low == high:
        warn("tied-scores", f"every score is {low:g}, so the scores put nothing in order")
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
