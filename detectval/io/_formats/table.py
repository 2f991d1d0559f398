"""Tables with one row a box: delimited text, workbooks, Parquet, JSON records and data frames."""

from __future__ import annotations

import re

from detectval.io._disk.source import Source
from detectval.io._format import Request
from detectval.io._sheets import Sheet, SheetFormat

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pq")
_FLAT_RECORD = re.compile(r"\[?\s*\{[^{}]*\}")


class BoxTable(SheetFormat):
    title = "a table (.csv, .tsv, .xlsx, .parquet or JSON records)"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        if not source.json_keys or not _FLAT_RECORD.match(source.head):
            return False
        from detectval.io._sheets.box_columns import are_box_columns

        return not {"image_id", "category_id", "bbox"} <= source.json_keys and are_box_columns(
            source.json_keys
        )

    def may_be(self, source: Source) -> bool:
        return source.suffix in _SUFFIXES

    def read(self, source: Source, request: Request) -> Sheet:
        from detectval.io._sheets.box_table import read_box_table

        return read_box_table(source, request)


FORMAT = BoxTable()
