"""Tables with one row a box: delimited text, workbooks, Parquet, JSON records and data frames."""

from __future__ import annotations

import re

from detectval.errors import suppress_warnings
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request
from detectval.formats._sheets.sheet import Sheet

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pq")
_FIRST_RECORD = re.compile(r"\[?\s*\{((?:[^{}]|\{[^{}]*\})*)\}")  # its box may be an object too
_INNER_OBJECT = re.compile(r"\{[^{}]*\}")
_KEY = re.compile(r'"([^"\\]+)"\s*:')


class BoxTable(Format):
    title = "a table (.csv, .tsv, .xlsx, .parquet or JSON records)"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        if source.json_keys and (record := _FIRST_RECORD.match(source.head)):
            keys = set(_KEY.findall(_INNER_OBJECT.sub("", record[1])))
        elif source.suffix == ".txt" and source.lines:
            keys = set(re.split("[,;|\t]", source.lines[0].replace('"', "")))
        else:
            return False
        from detectval.formats._sheets.box_columns import are_box_columns

        return not {"image_id", "category_id", "bbox"} <= keys & source.json_keys and are_box_columns(keys)

    def has_splits(self, source: Source) -> bool:
        from detectval._tabular import read_table
        from detectval.formats._sheets.box_table import split_column

        with suppress_warnings():
            return not source.is_folder and split_column(read_table(source.content)) is not None

    def may_be(self, source: Source) -> bool:
        return source.suffix in _SUFFIXES

    def read(self, source: Source, request: Request) -> Sheet:
        from detectval.formats._sheets.box_table import read_box_table

        return read_box_table(source, request)


FORMAT = BoxTable()
