"""The one table reader, and what classification, ranking and regression share."""

from detectval._tabular.table import SUFFIXES, Table, read_table

__all__ = ["SUFFIXES", "Table", "read_table"]
