"""Class names: files that list them, and labels that may be names or numbers."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from detectval._arrays import Array, require_kind, text_array
from detectval._decisions import decide
from detectval._files import PathLike, read_text
from detectval.data import Classes
from detectval.data._file_names import composed, suffix_of
from detectval.data._ids import is_text
from detectval.data._lists import normalise_name
from detectval.errors import InputError
from detectval.formats._folders import is_names_file, list_files
from detectval.formats._yaml import read_yaml_as_text

Names: TypeAlias = PathLike | Sequence[str] | Mapping[int, str]

YAML_SUFFIXES = (".yaml", ".yml")
_TABLES = (".csv", ".tsv")
_WHOLE = re.compile(r"(0|[1-9][0-9]{0,17})(\.0*)?")  # not 007: leading zeros make it a name
_NUMBERED_NAME = re.compile(r"([0-9]{1,18})( *[:,;=\t]| )\s*(\S.*)")
_CODED_NAME = re.compile(r'(/[a-z]+/\w+),"?(.+?)"?')  # Open Images' descriptions, which may have a header
_NAME_TITLE = re.compile(r"0|(class|label|category|object|display)?names?|class(es)?|labels?|categor(y|ies)")
_ID_TITLE = re.compile(r"(class|label|category)?(id|index|idx|number)?")
AMBIGUOUS_TITLES = ("0", "name", "class", "label", "category")
_LONGEST_NAME = 1_000
_MOST_CLASSES = 1_000_000


def as_labels(texts: Sequence[str]) -> Array:
    """Return texts as int64 if all are whole numbers (2.0 is 2), and else as text."""
    wholes = {text: _WHOLE.fullmatch(text) for text in set(texts)}
    numbers = {text: int(whole[1]) for text, whole in wholes.items() if whole}
    if len(numbers) == len(wholes):
        return np.array([numbers[text] for text in texts], np.int64)
    return text_array([composed(text) for text in texts])


def as_classes(names: Names) -> Classes:
    """Return the classes that a file, a list or a map names."""
    if isinstance(names, str | os.PathLike):
        return read_names(names)
    if isinstance(names, Mapping):
        return Classes(list(names), names=list(names.values()))
    require_kind(names, "names", Sized, "a path, a list or a map")
    return Classes(range(len(names)), names=names)


def read_names(path: PathLike) -> Classes:
    """Return the classes that a text, YAML or JSON file names."""
    suffix = suffix_of(path)
    if suffix in YAML_SUFFIXES:
        classes = _names_in_map(path, read_yaml_as_text(path))
    else:
        classes = _names_in_json(path) if suffix == ".json" else _names_in_lines(path)
    if not classes or not classes.named:
        raise InputError(f"{path}: lists no class names")
    return classes


def _names_in_lines(path: PathLike) -> Classes:
    lines = [line.strip() for line in read_text(path).split("\n")]
    names = [line for line in lines if line and not line.startswith("# ")]
    if codes := [found for name in names if (found := _CODED_NAME.fullmatch(name))]:
        return Classes([found[1] for found in codes], names=[found[2] for found in codes])
    if listed := _names_in_table(path, _below_titles(names) if suffix_of(path) in _TABLES else names):
        return listed
    numbered = [found for name in names if (found := _NUMBERED_NAME.fullmatch(name))]
    ids = [int(found[1]) for found in numbered]
    # "1 euro" and "2 euro" are names: after a mere space, numbers must count the lines and leave names apart.
    counts_lines = ids in (list(range(len(ids))), list(range(1, len(ids) + 1)))
    is_plain = counts_lines and len({found[3] for found in numbered}) == len(numbered)
    if len(names) == len(set(ids)) and (is_plain or all(found[2] != " " for found in numbered)):
        return Classes(ids, names=[found[3] for found in numbered])
    return Classes(range(len(names)), names=names)


def _below_titles(lines: list[str]) -> list[str]:
    """Return a table's filled lines, from the header on that stands right above its numbered rows."""
    lines = [line for line in lines if line.strip(',;"\t ')]
    others = [at for at, line in enumerate(lines) if not re.match(r'"?[0-9]+"?[,;\t]', line)]
    return lines[others[-1] :] if others and len(others) == others[-1] + 1 < len(lines) - 1 else lines


def _names_in_table(path: PathLike, lines: list[str]) -> Classes | None:
    """Return the classes in lines that have a header, or a column of numbers beside the names."""
    from detectval.formats._json import errors_naming

    delimiter = next((each for each in "\t;," if lines and each in lines[0]), None)
    if delimiter is None and len(lines) > 2 and all(map(_NUMBERED_NAME.fullmatch, lines[1:])):
        first, _, second = lines[0].replace(":", " ").partition(" ")
        if _ID_TITLE.fullmatch(normalise_name(first)) and _NAME_TITLE.fullmatch(normalise_name(second)):
            return _names_in_table(path, [re.sub("[:= ]+", "\t", line, count=1) for line in lines])
    try:
        header, *body = rows = [
            [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter or "\t")
        ]
    except (csv.Error, ValueError):
        return None
    if not body or any(len(row) != len(header) for row in body):
        return None
    columns = list(zip(*body, strict=True))
    numeric = [at for at, cells in enumerate(columns) if all(map(_WHOLE.fullmatch, cells))]
    titles = [normalise_name(cell) for cell in header]
    # In a plain list, `name` or `label` may be a class. pandas calls a column without a name 0.
    is_title = [
        _NAME_TITLE.fullmatch(title) is not None
        and (delimiter is not None or suffix_of(path) in _TABLES or title not in AMBIGUOUS_TITLES)
        for title in titles
    ]
    texts = sorted(set(range(len(header))) - set(numeric), key=lambda at: (not is_title[at], at))
    if not texts:
        return None
    if any(not _WHOLE.fullmatch(header[at]) for at in numeric) or (not numeric and is_title[texts[0]]):
        decide("names-header", lines[0], "evidence")
        # Of several columns of numbers, the nameless one is pandas' index.
        numbered = [at for at in numeric if at == 0 or _ID_TITLE.fullmatch(titles[at])]
        numeric = sorted(numbered, key=lambda at: not titles[at])
    elif numeric and (len(header) > 2 or numeric == [1]):
        body = rows
    else:
        return None
    ids = as_labels([row[numeric[0]] for row in body]) if numeric else np.arange(len(body))
    with errors_naming(path):
        return Classes(ids, names=[row[texts[0]] for row in body])


def _names_in_json(path: PathLike) -> Classes | None:
    """Return the classes in a COCO file or its categories, Transformers' config.json, a list or a map."""
    from detectval.formats._json import errors_naming, parse, read_bytes
    from detectval.formats.coco.truth import to_classes

    content = parse(path, read_bytes(path))[0]
    keys = [
        key for key in ("categories", "id2label", "label2id") if isinstance(content, dict) and key in content
    ]
    listed = content[keys[0]] if keys else content
    if isinstance(listed, dict):
        return _names_in_map(path, {key: str(n) if isinstance(n, int) else n for key, n in listed.items()})
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        return names_in_yaml(path, {"names": listed})
    with errors_naming(path):
        return to_classes(listed)


def _names_in_map(path: PathLike, content: dict[str, Any]) -> Classes | None:
    """Return the classes in a data set's description, or in a bare map between numbers and names."""
    for pairs in (list(content.items()), [(value, key) for key, value in content.items()]):
        are_numbered = all(isinstance(number, str) and _WHOLE.fullmatch(number) for number, _ in pairs)
        if are_numbered and "nc" not in content and len(dict(pairs)) == len(pairs):
            return names_in_yaml(path, {"names": dict(pairs)})
    return names_in_yaml(path, content)


def names_in_yaml(path: PathLike, content: dict[str, Any]) -> Classes | None:
    """Return the classes that `names` and `nc` declare, if either is there."""
    names, count = content.get("names"), content.get("nc", "")
    if not isinstance(count, str) or (
        count and not (_WHOLE.fullmatch(count) and float(count) <= _MOST_CLASSES)
    ):
        raise InputError(f"{path}: `nc` must be the number of classes")
    if not names:
        return Classes(range(int(float(count)))) if count else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(f"{path}: `names` must be a list of names, or a map from class number to name")
    if max(map(len, names.values())) > _LONGEST_NAME:  # aliases could repeat it without end
        raise InputError(f"{path}: a class name is longer than {_LONGEST_NAME:,} characters")
    ids = as_labels(list(names))
    if is_text(ids) or len(np.unique(ids)) < len(ids):
        raise InputError(f"{path}: the keys of `names` must be distinct class numbers, as in `0: person`")
    if count and float(count) != len(ids):
        raise InputError(f"{path}: `nc` is {count}, but `names` lists {len(ids)} classes")
    return Classes(ids, names=list(names.values())).take(np.argsort(ids))


def names_file_in(folder: Path) -> Path | None:
    """Return the folder's list of class names, if it has just one."""
    found = list(filter(is_names_file, list_files(folder, (".txt", ".names", ".labels"), deep=False)))
    return folder / found[0] if len(found) == 1 else None
