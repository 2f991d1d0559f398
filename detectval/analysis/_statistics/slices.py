"""The same scores on parts of the images."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval.analysis._lane import cut_of, lane_of
from detectval.analysis._statistics.reweighting import SETS_PER_PASS, Reweighter, mean_of_defined
from detectval.data import Images
from detectval.data.internal import ABSENT, Id, positions
from detectval.detection import Counts, Evaluation
from detectval.detection.internal import image_rows, match_table
from detectval.errors import InputError

MAX_SLICES = 1000
_MOST_NUMBERS_APART = 20  # a numeric field with more values than this is cut at its quartiles
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_NO_VALUE = "(none)"


@dataclass(frozen=True)
class Slice:
    """AP is a mean over the classes that the slice has; `baseline_ap` is those classes' on all images."""

    images: int
    objects: int
    metrics: dict[str, float]
    baseline_ap: float
    counts: Counts

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


@dataclass(frozen=True)
class Slices(Tabulated):
    """`per_slice` is by name, such as `weather=rain`. Its counts are at these thresholds."""

    score_threshold: float
    iou_threshold: float
    per_slice: Mapping[str, Slice]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))

    def __repr__(self) -> str:
        return f"Slices({len(self.per_slice):,} slices)"


def slices(
    result: Evaluation,
    *,
    by: str | Sequence[str] = (),
    tags: Mapping[str, Iterable[Id]] | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
) -> Slices:
    """AP, AR and counts for each value of the image fields named in `by`, and for each tag.

    `tags` maps a name to image ids, as `read_tags` returns. Slices may overlap.
    """
    lane, cut = lane_of(result, iou_threshold), cut_of(result, score_threshold)
    images, members = lane.table.scope.images, slice_members(result, by, tags)
    if len(members) > MAX_SLICES:
        raise InputError(
            f"that makes {len(members):,} slices, and the limit is {MAX_SLICES:,}; "
            "slice by something that images share"
        )

    reweigh, counts, names = Reweighter(match_table(result)), lane.counts_by_image(cut), list(members)
    whole_ap = np.array([each.ap for each in result.per_class.values()])
    per_slice = {}
    for first in range(0, len(names), SETS_PER_PASS):
        batch = names[first : first + SETS_PER_PASS]
        weights = np.zeros((len(images), len(batch)), np.uint8)
        for column, name in enumerate(batch):
            weights[members[name], column] = 1
        scored = reweigh(weights)
        baselines = mean_of_defined(np.where(np.isnan(scored.class_ap), np.nan, whole_ap[:, None])).tolist()
        for column, name in enumerate(batch):
            own = Counts(*counts[members[name]].sum(axis=0).tolist())
            metrics = {metric: float(values[column]) for metric, values in scored.metrics.items()}
            per_slice[name] = Slice(len(members[name]), own.tp + own.fn, metrics, baselines[column], own)
    return Slices(cut, lane.iou_threshold, per_slice)


def slice_members(
    result: Evaluation, by: str | Sequence[str] = (), tags: Mapping[str, Iterable[Id]] | None = None
) -> dict[str, Array]:
    """By the slice's name, its rows among the images that were scored."""
    members: dict[str, Array] = {}
    for field in [by] if isinstance(by, str) else by:
        members |= _by_field(match_table(result).scope.images, field)
    return members | {str(name): _rows_in_scope(result, ids) for name, ids in (tags or {}).items()}


def _rows_in_scope(result: Evaluation, ids: Iterable[Id]) -> Array:
    """An unknown image is an error, but one that the evaluation left out is only left out."""
    scored = match_table(result).scope.images
    known = result.truth.images if result.truth.images.declared else scored
    rows = positions(known.ids[image_rows(known, ids)], scored.ids)
    return rows[rows != ABSENT]


def _by_field(images: Images, field: str) -> dict[str, Array]:
    fields: dict[str, Sequence[Any]] = dict(images.fields)
    if images.sizes.any():
        fields["width"], fields["height"] = np.where(images.sizes > 0, images.sizes, np.nan).T.tolist()
    if field not in fields:
        known = f"they have {', '.join(fields)}" if fields else "they have none, so use tags"
        raise InputError(f"the images have no field {field!r}; {known}")

    groups: defaultdict[Any, list[int]] = defaultdict(list)
    for row, value in enumerate(fields[field]):
        for key in {_key(item) for item in (value if isinstance(value, list | tuple) and value else [value])}:
            groups[key].append(row)
    numbers = sorted(key for key in groups if not isinstance(key, str))
    if len(numbers) > _MOST_NUMBERS_APART:
        named = _quartiles({number: groups[number] for number in numbers})
    else:
        named = {f"{number:.15g}": groups[number] for number in numbers}
    for text in sorted(groups.keys() - numbers):
        named[text] = named.get(text, []) + groups[text]
    return {f"{field}={name}": np.unique(rows) for name, rows in named.items()}


def _key(value: Any) -> float | str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return _NO_VALUE if math.isnan(value) else float(value)
    return _NO_VALUE if value in (None, "", [], ()) else str(value)


def _quartiles(groups: dict[float, list[int]]) -> dict[str, list[int]]:
    """Each is named by the lowest and the highest value in it. `groups` is in rising order."""
    numbers = np.array(list(groups))
    edges = np.quantile(np.repeat(numbers, list(map(len, groups.values()))), _QUARTILES, method="lower")
    parts = np.split(numbers, np.searchsorted(numbers, edges[1:-1], side="right"))
    return {
        f"{part[0]:.15g}..{part[-1]:.15g}": [row for number in part.tolist() for row in groups[number]]
        for part in parts
        if len(part)
    }
