"""Scores on parts of the images, which are chosen by a field or by a table of tags."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import PureWindowsPath
from typing import Any
from unicodedata import normalize

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, plain
from detectval._files import PathLike
from detectval._tabular import InputTable, name_key, read_table
from detectval.analysis._matching import matching_of
from detectval.analysis._reweighting import SETS_PER_PASS, mean_of_defined, reweighter_of
from detectval.data import GroundTruth, Images
from detectval.data._ids import ABSENT, Id, positions
from detectval.detection import Counts, Evaluation
from detectval.detection._evaluation import match_table
from detectval.detection._protocols.rules import checked_score
from detectval.detection._scope import image_rows
from detectval.errors import InputError, warn

MAX_SLICES = 1000
_MOST_NUMBERS_APART = 20  # a numeric field with more values than this is cut at its quartiles
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_NO_VALUE = "(none)"
_ID_COLUMNS = ("image_id", "id")
_FILE_COLUMNS = ("file_name", "image", "file", "path", "image_name", "image_path")
_LIST_COLUMNS = ("tag", "tags")
_LIST_MARKS = re.compile(r"""[;,|\[\]"]|(?<!\w)'|'(?!\w)""")  # a;b or a,b or ["a", "b"] or ['a', 'b']
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


@dataclass(frozen=True)
class Slice:
    """The scores of some images. `baseline_ap` is the AP of their classes on all images."""

    images: int
    objects: int
    metrics: dict[str, float]
    baseline_ap: float
    counts: Counts | None  # None where the score threshold is undefined

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


@dataclass(frozen=True)
class Slices(Tabulated):
    """Each slice by its name, such as `weather=rain`, with counts at these thresholds."""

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
    """Return AP, AR and counts for each value of the image fields named in `by`, and for each tag.

    `tags` maps a name to image ids, as `read_tags` returns. Slices may overlap.
    """
    matching = matching_of(result, iou_threshold)
    cut = result.score_threshold if score_threshold is None else checked_score(score_threshold)
    images, members = matching.table.scope.images, slice_members(result, by, tags)
    if len(members) > MAX_SLICES:
        raise InputError(
            f"that makes {len(members):,} slices, and the limit is {MAX_SLICES:,}; "
            "slice by something that images share"
        )

    reweigh, counts, names = (
        reweighter_of(match_table(result)),
        matching.counts_by_image(0 if math.isnan(cut) else cut),
        list(members),
    )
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
            per_slice[name] = Slice(
                len(members[name]),
                own.tp + own.fn,
                metrics,
                baselines[column],
                None if math.isnan(cut) else own,
            )
    return Slices(cut, matching.iou_threshold, per_slice)


def slice_members(
    result: Evaluation, by: str | Sequence[str] = (), tags: Mapping[str, Iterable[Id]] | None = None
) -> dict[str, Array]:
    """Return each slice's rows among the images that were scored."""
    members: dict[str, Array] = {}
    for field in [by] if isinstance(by, str) else by:
        members |= _by_field(match_table(result).scope.images, field)
    return members | {str(name): _rows_in_scope(result, ids) for name, ids in (tags or {}).items()}


def _rows_in_scope(result: Evaluation, ids: Iterable[Id]) -> Array:
    """Return the rows of those images that were scored, and fail on one that the truth lacks."""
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


def _key(value: object) -> float | str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return _NO_VALUE if math.isnan(value) else float(value)
    return _NO_VALUE if value in (None, "", [], ()) else str(value)


def _quartiles(groups: dict[float, list[int]]) -> dict[str, list[int]]:
    """Merge groups, given in rising order, into quartiles named by their lowest and highest value."""
    numbers = np.array(list(groups))
    edges = np.quantile(np.repeat(numbers, list(map(len, groups.values()))), _QUARTILES, method="lower")
    parts = np.split(numbers, np.searchsorted(numbers, edges[1:-1], side="right"))
    return {
        f"{part[0]:.15g}..{part[-1]:.15g}": [row for number in part.tolist() for row in groups[number]]
        for part in parts
        if len(part)
    }


def read_tags(path: PathLike, truth: GroundTruth) -> dict[str, list[Id]]:
    """Return the image ids of each tag, from a table with a column of image ids or of file names.

    A column `tag` or `tags` holds any number of tags in a cell. Any other gives tags like `weather=rain`.
    An image may have several rows, or none.
    """
    table = read_table(path)
    by_id, by_file = (table.find(names, required=False) for names in (_ID_COLUMNS, _FILE_COLUMNS))
    # A bare `id` beside file names may just number the rows.
    key = by_file if by_file and (by_id is None or name_key(by_id) == "id") else by_id
    if key is None:
        raise InputError(f"{path}: needs a column image_id or file_name. Its columns are {table.listing()}")
    ids = _image_ids(table, key, truth.images, prefer_ids=key == by_id)

    tags: defaultdict[str, list[Id]] = defaultdict(list)
    for column in table.columns:
        if not column or column in (by_id, by_file):
            continue
        is_list = name_key(column) in _LIST_COLUMNS
        for image, cell in zip(ids, table.text(column, missing="").tolist(), strict=True):
            for tag in filter(None, map(str.strip, _LIST_MARKS.split(cell) if is_list else [cell])):
                tags[normalize("NFC", tag if is_list else f"{column}={tag}")].append(image)
    if not tags:
        raise InputError(f"{path}: holds no tags. Its columns are {table.listing()}")
    _warn_of_similar_tags(path, tags)
    return {tag: list(dict.fromkeys(tags[tag])) for tag in sorted(tags)}


def _warn_of_similar_tags(path: PathLike, tags: Iterable[str]) -> None:
    """Warn of tags such as `Rain` and `rain`. They stay apart, since camera `a` need not be camera `A`."""
    firsts: dict[str, str] = {}
    for tag in tags:
        if (first := firsts.setdefault(normalize("NFKC", tag).casefold().rstrip("."), tag)) != tag:
            warn(
                "similar-tags",
                f"{path}: {first!r} and {tag!r} are scored apart; spell them alike if they are one",
            )
            return


def _image_ids(table: InputTable, column: str, images: Images, *, prefer_ids: bool) -> list[Id]:
    ids, files = images.ids.tolist(), images.file_names or ()
    spellings: list[tuple[Callable[[str], str], Sequence[Id]]]  # in the order in which they are tried
    spellings = [(str, files), (_folder_and_name, files), (_base_name, files), (_stem, files)]
    spellings.insert(0 if prefer_ids else len(spellings), (str, ids))
    spellings += [(_number, ids), (_stem, list(map(str, ids)))]
    indexes = []
    for spell, names in spellings:
        index = defaultdict(list)
        for name, image in zip(names, ids, strict=False):
            index[spell(str(name))].append(image)
        indexes.append((spell, index))

    found = []
    for row, cell in enumerate(table.text(column).tolist()):
        fits = next(filter(None, (index.get(spell(cell)) for spell, index in indexes)), [])
        if len(fits) != 1:
            cause = f"could be any of {len(fits)} images" if fits else "is not an image of the ground truth"
            raise InputError(f"{table.place(row)}: {cell!r} {cause}")
        found.append(fits[0])
    return found


def _folder_and_name(name: str) -> str:
    return "/".join(PureWindowsPath(name).parts[-2:])


def _base_name(name: str) -> str:
    return PureWindowsPath(name).name  # Windows paths split at both kinds of slash


def _stem(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", _base_name(name))


def _number(name: str) -> str:
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name
