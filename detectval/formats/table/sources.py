"""Making one table of boxes, with a header and a row for each, out of whatever was saved."""

from __future__ import annotations

import ast
import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from detectval._files import read_text
from detectval._tabular import InputTable, name_key, read_table
from detectval._tabular.loading import load_records
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._format import BoxSource, UnknownFormatError
from detectval.formats._json import parse, read_bytes
from detectval.formats._text import number_in
from detectval.formats.table.columns import role_of, with_usual_names
from detectval.formats.table.nested import Row, flatten, has_one_box, holds_boxes, images_named
from detectval.formats.table.plain import read_plain_table

Placed: TypeAlias = tuple[str, Row]  # a row after its place in the source, such as "record 3"

_ROWS_SAMPLED = 50
_DELIMITER = re.compile("[,;\t]")
_PRINTED_TYPE = re.compile(r"\b(?:tensor|array|np\.\w+)(?=\()|,\s*(?:device|dtype|grad_fn)=[^,)]*")
_NO_BOX = dict.fromkeys(("xmin", "ymin", "xmax", "ymax", "class", "score"))
_AUTOML_CELLS = 9  # a class and four corners, of which two may be empty


def box_table(source: BoxSource, *, is_nested_json: bool = False) -> InputTable:
    """Return the source as a table with a row for each box, and with the usual names for its columns."""
    delimiter = ""
    if source.is_folder:
        files = image_files(source)
        rows, delimiter = _of_folder(source.path, files), _delimiter(source.sample(suffix_of(files[0])).head)
    elif is_nested_json:
        rows = list(_of_json(source.path, str(source.path)))
    elif has_no_header(source):
        rows, delimiter = list(_without_header(source.path)), _delimiter(source.head)
    else:
        plain = read_plain_table(source.path) if source.frame is None else None
        table = read_table(source.content) if plain is None else plain
        if not _is_nested(table):
            return with_usual_names(table)
        rows = list(_flattened(str(table.path), _records_of(table)))
    if not holds_boxes([row for _, row in rows]):
        rows = [(place, row | _NO_BOX) for place, row in rows]
    cells = load_records([row for _, row in rows], lambda row: rows[row][0], delimiter)
    return with_usual_names(InputTable(source.path, cells))


def image_files(source: BoxSource) -> list[str]:
    """Return a folder's JSON files, or else its tables."""
    return source.files(".json") or source.files(".csv", ".tsv")


def rows_in(file: Path) -> list[Placed]:
    """Return the rows in the file of one image."""
    if suffix_of(file) == ".json":
        return list(_of_json(file, str(file)))
    # Python's reader, since starting a database for each of thousands of files would take minutes.
    lines = _lines_in(file)
    place, header = next(lines, ("", list[str]()))
    if header and None not in map(number_in, header):  # rows of numbers, as YOLO's tensors hold them
        rows = ((place, list(map(number_in, cells))) for place, cells in [(place, header), *lines])
        return list(_flattened(str(file), rows))
    if header and not holds_boxes([dict.fromkeys(header)]):
        raise UnknownFormatError(f"{file}: has no columns for the box, such as xmin, ymin, xmax, ymax")
    if len(set(header) - {""}) < len(list(filter(None, header))):
        raise InputError(f"{file}: two of its columns have the same name; rename or remove one")
    records = []
    for place, cells in lines:
        if len(cells) != len(header):
            raise InputError(f"{file}: {place} has {len(cells)} cell(s), but the header has {len(header)}")
        records.append((place, dict(zip(header, map(_parsed, cells), strict=True))))
    return list(_flattened(str(file), records))


def _of_folder(folder: Path, files: list[str]) -> list[Placed]:
    """Return the rows of a file for each image. The file names its image, unless each has a name inside."""
    by_file = {name: rows_in(folder / name) for name in files}
    named = {name: images_named(row for _, row in rows) for name, rows in by_file.items() if rows}
    if several := [name for name, images in named.items() if len(images) > 1]:
        raise InputError(f"{folder / several[0]}: holds several images, but its folder has a file for each")
    are_named = len(set[str]().union(*named.values())) == len(files)
    placed = []
    for name, rows in by_file.items():
        for place, row in rows or [("record 1", {})]:
            if not are_named:
                row = {key: value for key, value in row.items() if role_of(key) != "image"}
                row["file_name"] = os.path.splitext(name)[0]
            placed.append((f"{name}: {place}", row))
    return placed


def _of_json(file: Path, name: str) -> Iterator[Placed]:
    values = parse(file, read_bytes(file))
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    return _flattened(name, ((f"record {number}", each) for number, each in enumerate(records, 1)))


def _flattened(name: str, records: Iterable[tuple[str, object]]) -> Iterator[Placed]:
    for place, record in records:
        try:
            rows = flatten(record)
        except InputError as error:
            raise InputError(f"{name}: {place}: {error}") from error
        except RecursionError as error:
            raise InputError(f"{name}: {place}: its brackets are nested too deeply") from error
        if not rows:
            raise UnknownFormatError(f"{name}: {place} holds no box, such as xmin, ymin, xmax, ymax, or bbox")
        yield from ((place, row) for row in rows)


def _is_nested(table: InputTable) -> bool:
    """Return whether the first rows hold lists of boxes."""
    if _prediction_column(table):
        return True
    records = (record for _, record in _records_of(table, _ROWS_SAMPLED) if not has_one_box(record))
    try:
        return any(map(flatten, records))
    except InputError:
        return True  # reading the whole table then names the place


def _records_of(table: InputTable, limit: int | None = None) -> Iterator[tuple[str, Row]]:
    """Yield the table's rows, with the lists and maps that are written in their cells."""
    column = _prediction_column(table)
    for number, cells in enumerate(table.records(limit), 1):
        place, record = f"record {number}", {name: _parsed(cell) for name, cell in cells.items()}
        if column:
            record = {"image_id" if name_key(name) == "id" else name: cell for name, cell in record.items()}
            record |= _predictions(str(record.pop(column) or ""), f"{table.path}: {place}")
        yield place, record


def _parsed(cell: object) -> object:
    """Return the list or map that a cell spells as JSON, Python or PyTorch print it, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "tensor([", "array([")):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return json.loads(json.dumps(ast.literal_eval(_PRINTED_TYPE.sub("", cell.strip()))))
    return cell


def _prediction_column(table: InputTable) -> str | None:
    return next((name for name in table.columns if name_key(name) == "predictionstring"), None)


def _predictions(text: str, place: str) -> Row:
    """Return a competition's PredictionString as parallel lists. With one class, it may name none."""
    words = text.split()
    for width in (6, 5):
        scores, sides = (
            words[width - 5 :: width],
            [words[at - 4 : at] for at in range(width, len(words) + 1, width)],
        )
        numbers = [[number_in(word) for word in each] for each in (scores, *sides)]
        if len(words) % width or any(None in each for each in numbers):
            continue
        if len(words) % (5 * 6) or all(0 <= (score or 0) <= 1 for score in numbers[0]):
            classes = {"class": words[::width]} if width == 6 and words else {}
            return classes | {"score": numbers[0], "boxes": numbers[1:]}
    raise InputError(f"{place}: each prediction must be a class, a score and four numbers")


def has_no_header(source: BoxSource) -> bool:
    """Return whether a CSV file starts with an image's row, as AutoML's and Keras RetinaNet's do."""
    if source.frame is not None or suffix_of(source.path) != ".csv" or not source.lines:
        return False
    cells = [cell.strip('" ') for cell in source.lines[0].split(_delimiter(source.head))]
    return len(cells) > 2 and any(suffix_of(cell) in IMAGE_SUFFIXES for cell in cells[:2])


def _without_header(file: Path) -> Iterator[Placed]:
    """Yield rows of a set if any, an image, and then a class and a box, with the class first or last."""
    for place, cells in _lines_in(file):
        row: Row = {} if suffix_of(cells[0]) in IMAGE_SUFFIXES else {"split": cells.pop(0)}
        row["file_name"], *rest = cells or [""]
        while rest and not rest[-1]:
            rest.pop()
        numbers = [number_in(cell) for cell in rest]
        if len(rest) in (_AUTOML_CELLS - 2, _AUTOML_CELLS) and None not in numbers[1:3] + numbers[5:7]:
            row |= {"class": rest[0], "xmin": rest[1], "ymin": rest[2], "xmax": rest[5], "ymax": rest[6]}
        elif len(rest) == 5 and numbers.count(None) == 1 and None in numbers[::4]:
            row |= {"class": rest[numbers.index(None)], "boxes": [n for n in numbers if n is not None]}
        elif rest:
            raise InputError(f"{file}: {place}: its cells cannot be told apart; give the table a header")
        yield place, row


def _lines_in(file: Path) -> Iterator[tuple[str, list[str]]]:
    text = read_text(file)
    reader = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield f"line {reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{file}: line {reader.line_num}: {error}") from error


def _delimiter(text: str) -> str:
    return found[0] if (found := _DELIMITER.search(text)) else ","
