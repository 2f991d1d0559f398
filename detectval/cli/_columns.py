"""What `classify`, `rank` and `regress` share: flags for columns, and reading those columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from detectval._decisions import decide
from detectval._files import decoding_as
from detectval.errors import InputError, Stop, record, suppress_warnings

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

# By argument of `evaluate`: the flag that names its column, where the two are spelt differently.
_FLAGS = {"y_true": "truth", "y_pred": "prediction", "scores": "score", "sample_weight": "weight"}
_FLAGS |= {"groups": "group", "ids": "id", "queries": "query", "ranks": "rank"}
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
        self.chosen: set[str] = set()  # the columns that the user has named
        self.stated: set[str] = set()  # the questions that a column's name has answered
        if not len(self.table):
            raise InputError(f"{path}: has no rows below its header ({self.table.listing()})")

    def find(self, usual: tuple[str, ...], chosen: str | None, flag: str) -> str | None:
        if chosen is not None:
            self.chosen.add(column := self.table.find((), chosen, flag=flag))
            return column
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
        """Return labels that are only shown, so true and false stay words."""
        names = self.labels(argument, column)
        return names.astype(str) if names is not None and names.dtype == bool else names

    def ids(self, column: str | None) -> Array:
        """Return the samples' ids. Without a column of them, rows are counted from 1."""
        import numpy as np

        ids = self.names("ids", column)
        return np.arange(1, len(self.table) + 1) if ids is None else ids

    def evaluate(self, evaluate: Callable[..., Result], **arguments: Any) -> Result:
        """Call `evaluate`, with errors and settings that speak of the file."""
        truth = self.used.get("y_true") or self.used["relevance"]
        if truth in [self.used.get("y_pred"), self.used.get("scores")]:
            raise InputError(f"{self.table.path}: {truth!r} cannot be both the truth and the model's output")
        for argument, used in self.used.items():
            names = [used] if isinstance(used, str) else used
            decide(
                _FLAGS.get(argument, argument), ",".join(names), "user" if names[0] in self.chosen else "file"
            )
        try:
            with suppress_warnings():  # they are passed on below, once the decisions are corrected
                result = evaluate(**arguments)
        except Stop as error:
            raise Stop(f"{self.table.path}: {error}", error.code) from error
        except InputError as error:
            if (entry := _ENTRY.fullmatch(str(error))) and entry[1] in self.used:
                place = self.table.place(int(entry[2]))
                raise InputError(f"{place}: {self.used[entry[1]]!r}{entry[3]}") from error
            raise InputError(f"{self.table.path}: {error}") from error
        reading = tuple(
            each._replace(by="file") if each.question in self.stated else each for each in result.reading
        )
        record(*reading, *result.warnings)
        settings = {**result.settings, "table": self.table.path, "columns": self.used}
        return replace(result, settings=settings, reading=reading)

    def _read(self, argument: str, column: str | None, read: Callable[[str], Array]) -> Array | None:
        if column is None:
            return None
        self.used[argument] = column
        return read(column)
