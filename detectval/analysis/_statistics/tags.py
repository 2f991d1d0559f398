"""A table of tags, as lists of images."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import PureWindowsPath
from unicodedata import normalize

from detectval._files import PathLike
from detectval._tabular import InputTable, name_key, read_table
from detectval.data import GroundTruth, Images
from detectval.data.internal import Id
from detectval.errors import InputError, warn

_ID_COLUMNS = ("image_id", "id")
_FILE_COLUMNS = ("file_name", "image", "file", "path", "image_name", "image_path")
_LIST_COLUMNS = ("tag", "tags")
_LIST_MARKS = re.compile(r"""[;,|\[\]"]|(?<!\w)'|'(?!\w)""")  # a;b or a,b or ["a", "b"] or ['a', 'b']
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


def read_tags(path: PathLike, truth: GroundTruth) -> dict[str, list[Id]]:
    """The image ids of each tag, from a table with a column of image ids or of file names.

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
    _warn_of_look_alikes(path, tags)
    return {tag: list(dict.fromkeys(tags[tag])) for tag in sorted(tags)}


def _warn_of_look_alikes(path: PathLike, tags: Iterable[str]) -> None:
    """`Rain` and `rain` are likely one tag, but camera `a` need not be camera `A`."""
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
