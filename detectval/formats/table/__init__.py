"""Tables with one row a box: delimited text, workbooks, Parquet, JSON records and data frames."""

from __future__ import annotations

import re

from detectval.errors import suppress_warnings
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._raw_boxes import RawBoxes

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pq")
_FIRST_RECORD = re.compile(r"\[?\s*\{((?:[^{}]|\{[^{}]*\})*)\}")  # its box may be an object too
_INNER_OBJECT = re.compile(r"\{[^{}]*\}")
_KEY = re.compile(r'"([^"\\]+)"\s*:')


class BoxTable(Format):
    title = "a table (.csv, .tsv, .xlsx, .parquet or JSON records)"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        if source.json_keys and (record := _FIRST_RECORD.match(source.head)):
            keys = set(_KEY.findall(_INNER_OBJECT.sub("", record[1])))
        elif source.suffix == ".txt" and source.lines:
            keys = set(re.split("[,;|\t]", source.lines[0].replace('"', "")))
        else:
            return False
        from detectval.formats.table.columns import are_box_columns

        return not {"image_id", "category_id", "bbox"} <= keys & source.json_keys and are_box_columns(keys)

    def has_splits(self, source: BoxSource) -> bool:
        from detectval._tabular import read_table
        from detectval.formats.table.rows import split_column

        with suppress_warnings():
            return not source.is_folder and split_column(read_table(source.content)) is not None

    def may_be(self, source: BoxSource) -> bool:
        return source.suffix in _SUFFIXES

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        from detectval.formats.table.rows import read_box_table

        return read_box_table(source, options)


FORMAT = BoxTable()
