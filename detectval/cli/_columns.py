"""What `classify`, `rank` and `regress` share: flags for columns, and reading those columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from detectval._files import decoding_as
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval._tabular import Report

Result = TypeVar("Result", bound="Report")

# Usual names, as words. A later string counts only if no name of an earlier one is there.
TRUTH = (
    "y_true truth true ground_truth gt actual true_label true_class true_value actual_label observed",
    "label labels target",
    "y class",
)
PREDICTION = (
    "y_pred prediction predicted pred predictions preds y_hat predicted_label pred_label predicted_class "
    "pred_class predicted_value forecast",
    "output estimate",
)
SCORE = ("score scores y_score probability prob proba y_prob y_proba", "confidence conf logit similarity")
ID = (
    "id",
    "sample_id",
    "image_id",
    "video_id",
    "file_name",
    "file",
    "path",
    "image",
    "video",
    "sample",
    "name",
)

_ENTRY = re.compile(r"(\w+)\[(\d+)\](.*)", re.DOTALL)


def column_option(flag: str, meaning: str, usual: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    found = f" Found by name: {', '.join(' '.join(usual).split()[:4])}, ..." if usual else ""
    return click.option(flag, metavar="COLUMN", help=meaning + found)


group_option = column_option("--group", "Also score each subgroup of this column.")
encoding_option = click.option(
    "--encoding", metavar="NAME", help="Of text that is not UTF-8, such as cp1252."
)


class Columns:
    """A table, and which column fills each argument of `evaluate`."""

    def __init__(self, path: str, encoding: str | None) -> None:
        from detectval._tabular import read_table

        with decoding_as(encoding):
            self.table = read_table(path)
        self.used: dict[str, Any] = {}
        if not len(self.table):
            raise InputError(f"{path}: has no rows below its header ({self.table.listing()})")

    def find(self, usual: tuple[str, ...], chosen: str | None, flag: str) -> str | None:
        if chosen is not None:
            return self.table.find((), chosen, flag=flag)
        for names in usual:
            if found := self.table.find(names.split(), flag=flag, required=False):
                return found
        return None

    def require(self, usual: tuple[str, ...], chosen: str | None, flag: str) -> str:
        return self.find(usual, chosen, flag) or self.table.find(usual[0].split(), flag=flag)

    def labels(self, argument: str, column: str | None) -> Array | None:
        return self._read(argument, column, self.table.labels)

    def numbers(self, argument: str, column: str | None) -> Array | None:
        return self._read(argument, column, self.table.numbers)

    def names(self, argument: str, column: str | None) -> Array | None:
        """Labels that are only shown, so true and false stay words."""
        names = self.labels(argument, column)
        return names.astype(str) if names is not None and names.dtype == bool else names

    def ids(self, column: str | None) -> Array:
        """Without a column of ids, rows are counted from 1."""
        import numpy as np

        ids = self.names("ids", column)
        return np.arange(1, len(self.table) + 1) if ids is None else ids

    def evaluate(self, evaluate: Callable[..., Result], **arguments: Any) -> Result:
        """Call `evaluate`, with errors and settings that speak of the file."""
        truth = self.used.get("y_true") or self.used["relevance"]
        if truth in [self.used.get("y_pred"), self.used.get("scores")]:
            raise InputError(f"{self.table.path}: {truth!r} cannot be both the truth and the model's output")
        try:
            result = evaluate(**arguments)
        except InputError as error:
            if (entry := _ENTRY.fullmatch(str(error))) and entry[1] in self.used:
                place = self.table.place(int(entry[2]))
                raise InputError(f"{place}: {self.used[entry[1]]!r}{entry[3]}") from error
            raise InputError(f"{self.table.path}: {error}") from error
        return replace(result, settings={**result.settings, "table": self.table.path, "columns": self.used})

    def _read(self, argument: str, column: str | None, read: Callable[[str], Array]) -> Array | None:
        if column is None:
            return None
        self.used[argument] = column
        return read(column)
