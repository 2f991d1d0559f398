"""The few kinds of question that the readers of a column ask DuckDB."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from detectval._arrays import Array
from detectval._tabular.loading.cells import trimmed
from detectval.errors import InputError

CHARACTERS_SHOWN = 60


@dataclass(frozen=True)
class StoredColumn:
    database: Any
    relation: str
    raw: str  # SQL for a cell as it is stored
    place: Callable[[int], str]  # a row to the start of a message about its cell

    @property
    def cell(self) -> str:
        """SQL for a cell as text without stray spaces, or NULL if it is empty."""
        return trimmed(self.raw)

    def fetch(self, expression: str) -> Array:
        return self.database.execute(f"SELECT {expression} AS v FROM {self.relation}").fetchnumpy()["v"]

    def first(self, condition: str, expression: str = "NULL") -> Any:
        """The first row where `condition` holds, with `expression` there; or None."""
        query = f"SELECT rowid, {expression} FROM {self.relation} WHERE {condition} LIMIT 1"
        return self.database.execute(query).fetchone()  # DuckDB keeps the rows' order

    def always(self, condition: str) -> bool:
        """Whether `condition` holds for all cells that are not empty."""
        return self.first(f"NOT ({condition})") is None

    def matches(self, pattern: str) -> str:
        return f"regexp_full_match({self.cell}, '{pattern}')"

    def refuse(self, condition: str, cause: str = "") -> None:
        if found := self.first(condition, self.cell):
            row, value = found
            problem = "has no value" if value is None else f"is {value[:CHARACTERS_SHOWN]!r}, {cause}"
            raise InputError(f"{self.place(row)} {problem}")
