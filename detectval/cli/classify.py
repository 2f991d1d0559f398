"""detectval classify TABLE"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from detectval._decisions import decide
from detectval._text import listing
from detectval.cli._columns import (
    ID,
    PREDICTION,
    SCORE,
    TRUTH,
    Columns,
    column_option,
    encoding_option,
    group_option,
)
from detectval.cli._config import config_option
from detectval.cli._help import subcommand
from detectval.cli._output import Output, output_options
from detectval.cli._types import CommaList
from detectval.errors import InputError

_SCENARIOS = ("balanced", "imbalanced", "screening", "risk", "action-recognition", "image-classification")

if TYPE_CHECKING:
    from detectval._arrays import Array

_OF_A_CLASS = re.compile(
    r"(?:y_)?(?:score|probability|proba|prob|logit|p)s?(?:[\s_.:\-]+|(?=\d))(.+)", re.IGNORECASE
)


@subcommand("classify")
@click.argument("table")
@column_option("--truth", "The true labels.", TRUTH)
@column_option("--prediction", "The predicted labels.", PREDICTION)
@click.option(
    "--score",
    type=CommaList(),
    metavar="COLUMN,...",
    help="The positive class's scores, a column of lists, or a column for each class. "
    "Found by name: score, probability, or score_CLASS, prob_CLASS, ...",
)
@click.option("--score-prefix", metavar="TEXT", help="Scores are in the columns named TEXT and then a class.")
@click.option("--classes", type=CommaList(), help="The classes, in the order of the scores.")
@click.option(
    "--positive", metavar="CLASS", help="The class to find. Of two: 1, yes, true, or else the last."
)
@column_option("--weight", "Sample weights. Found by name: sample_weight.")
@column_option("--id", "What to call the samples.", ID)
@group_option
@click.option(
    "--threshold", type=float, help="Predict the positive class from this score up.  [default: 0.5]"
)
@click.option("--beta", type=float, default=1.0, help="How many times recall outweighs precision in F-beta.")
@click.option("--top-k", type=CommaList(click.INT), help="Cut-offs of top-k accuracy.  [default: 1,5]")
@click.option(
    "--top-n",
    type=CommaList(click.INT),
    help="Precision and recall in the N best scores.  [default: 10,100,1000]",
)
@click.option("--target-precision", type=float, help="Find the threshold of best recall at this precision.")
@click.option("--target-recall", type=float, help="Find the threshold of best precision at this recall.")
@click.option("--scenario", type=click.Choice(_SCENARIOS), help="Which metrics to lead with.")
@encoding_option
@config_option
@output_options
def command(
    table: str,
    truth: str | None,
    prediction: str | None,
    score: tuple[str, ...] | None,
    score_prefix: str | None,
    weight: str | None,
    id: str | None,
    group: str | None,
    encoding: str | None,
    output: Output,
    **options: Any,
) -> None:
    """Score a classifier from a table of true labels, and predicted labels or scores.

    TABLE is CSV, TSV, Excel, JSON or Parquet, with a row for each sample.
    """
    from detectval.classification import evaluate

    columns = Columns(table, encoding)
    y_true = columns.labels("y_true", columns.require(TRUTH, truth, "--truth"))
    assert y_true is not None
    options |= _read_outputs(columns, y_true, prediction, score or (), score_prefix, options)
    weight = columns.find(("sample_weight sample_weights",), weight, "--weight")
    # A column named weight may as well be in kilograms.
    if weight is None and (unused := columns.find(("weight", "weights"), None, "--weight")):
        note = f"{unused!r} is not used; if it holds sample weights, name it with --weight."
        decide("weight", "none", "default", note)
    result = columns.evaluate(
        evaluate,
        y_true=y_true,
        sample_weight=columns.numbers("sample_weight", weight),
        groups=columns.names("groups", columns.find((), group, "--group")),
        ids=columns.ids(columns.find(ID, id, "--id")),
        **options,
    )
    output.finish(result)


class _Labels(dict[Any, None]):
    """The distinct labels of some columns, in order."""

    def __init__(self, *columns: Array) -> None:
        from detectval._tabular import name_key

        super().__init__(dict.fromkeys(sorted(set().union(*(column.tolist() for column in columns)))))
        self._are_text = _kind_of(columns[0]) == "text"
        self._by_key = {name_key(label): label for label in reversed(self)} if self._are_text else {}

    def named(self, stem: str) -> Any:
        """Return the label that `stem` spells, or else `stem` itself: a class that no row has."""
        from detectval._tabular import name_key

        if self._are_text:
            return stem if stem in self else self._by_key.get(name_key(stem), stem)
        digits = {"false": "0", "true": "1"}.get(stem.lower(), stem)
        return int(digits) if re.fullmatch(r"-?\d{1,18}", digits) else stem


def _kind_of(labels: Array) -> str:
    return labels.dtype.kind if labels.dtype.kind in "bi" else "text"


def _read_outputs(
    columns: Columns,
    y_true: Array,
    prediction: str | None,
    score: tuple[str, ...],
    prefix: str | None,
    options: dict[str, Any],
) -> dict[str, Any]:
    """Return the arguments `y_pred`, `scores`, `classes` and `positive`.

    What the user has set comes first.
    """
    table, labels = columns.table, _Labels(y_true)
    predicted = columns.find(PREDICTION, prediction, "--prediction")
    stems = _score_columns(columns, score, prefix, labels)
    if score or prefix is not None:
        columns.chosen.update(stems)
    if prediction is None and predicted is not None:
        if not stems and _holds_scores(columns, predicted, y_true):
            stems = {predicted: ""}
        if predicted in stems or (stems and options["threshold"] is not None):
            predicted = None
    if predicted is None and not stems:
        raise InputError(
            f"{table.path}: has no column of predictions or scores; name one with --prediction or --score. "
            f"Its columns are {table.listing()}"
        )
    y_pred = columns.labels("y_pred", predicted)
    if y_pred is not None and _kind_of(y_pred) == _kind_of(y_true):
        labels = _Labels(y_true, y_pred)
    found = {"y_pred": y_pred, "positive": options["positive"]}
    if options["classes"] is not None:
        found["classes"] = [labels.named(name) for name in options["classes"]]
    names, classes = list(stems), [labels.named(stem) for stem in stems.values()]
    if len(names) > 1:
        if "classes" not in found:
            _require_a_column_each(columns, labels, classes)
        elif found["classes"] != classes and set(found["classes"]) == set(classes):
            raise InputError(
                f"{table.path}: the columns of scores are named after the classes in another order than "
                f"--classes ({listing(names)}); leave --classes out, or rename the columns"
            )
        columns.used["scores"] = names
        return {"classes": classes, **found, "scores": table.matrix(names)}
    if names and table.holds_lists(names[0]):
        columns.used["scores"] = names[0]
        return found | {"scores": table.vectors(names[0])}
    if names and classes[0] in labels:
        if found["positive"] is not None and labels.named(found["positive"]) != classes[0]:
            raise InputError(f"{table.path}: {names[0]!r} does not score the class {found['positive']!r}")
        if found["positive"] is None:
            columns.stated.add("positive")
        found["positive"] = classes[0]
    if names and predicted and not score and found["positive"] is None and len(labels) > 2:
        note = f"{names[0]!r} is not used: one score per sample needs two classes or --positive."
        decide("score", "none", "evidence", note)
        return found
    return found | {"scores": columns.numbers("scores", names[0] if names else None)}


def _score_columns(
    columns: Columns, chosen: tuple[str, ...], prefix: str | None, labels: _Labels
) -> dict[str, str]:
    """Return each column of scores, with the part of its name that could be a class."""
    table = columns.table
    if chosen and prefix is not None:
        raise InputError("give --score or --score-prefix, not both")
    if chosen:
        names = [table.find((), name, flag="--score") for name in chosen]
        return {name: _stem(name) or name for name in names}
    if prefix is None:
        return _usual_columns(columns, labels)
    if names := [name for name in table.columns if name.lower().startswith(prefix.lower())]:
        return {name: name[len(prefix) :].lstrip("_ ") for name in names}
    raise InputError(f"{table.path}: no column starts with {prefix!r}; they are {table.listing()}")


def _holds_scores(columns: Columns, column: str, y_true: Array) -> bool:
    """Return whether predictions are lists, or fractions that are no class."""
    fraction = _first_fraction(columns, column)
    return columns.table.holds_lists(column) if fraction is None else fraction not in _Labels(y_true)


def _require_a_column_each(columns: Columns, labels: _Labels, classes: list[Any]) -> None:
    if lacking := sorted(set(labels) - set(classes)):
        raise InputError(
            f"{columns.table.path}: no column of scores is named after the class {lacking[0]!r}; list the "
            "columns with --score and their classes, in the same order, with --classes"
        )


def _stem(column: str) -> str | None:
    found = _OF_A_CLASS.fullmatch(column)
    return found[1] if found else None


def _usual_columns(columns: Columns, labels: _Labels) -> dict[str, str]:
    """Return columns named after the classes, with a usual prefix or none; or else one usual column."""
    free = [name for name in columns.table.columns if name not in columns.used.values()]
    families: dict[str, dict[str, str]] = {}
    for name in free:
        if stem := _stem(name):
            families.setdefault(name.removesuffix(stem).lower(), {})[name] = stem
    bare = {name: name for name in free if name.isdecimal() or labels.named(name) in labels}
    if len(bare) >= max(len(labels), 2):
        families[""] = bare
    known = {
        prefix: stems
        for prefix, stems in families.items()
        if any(labels.named(stem) in labels or stem == "0" for stem in stems.values())
    }
    if len(known) > 1:
        first, second = (next(iter(stems)) for stems in list(known.values())[:2])
        raise InputError(
            f"{columns.table.path}: both {first!r} and {second!r} could be scores; choose with --score-prefix"
        )
    if "" in known:
        _check_for_absent_classes(columns, [name for name in free if name not in bare])
    if known:
        return next(iter(known.values()))
    single = columns.find(SCORE, None, "--score")
    return {single: ""} if single else {}


def _check_for_absent_classes(columns: Columns, others: list[str]) -> None:
    """Record a column of fractions that is left unused.

    Without a prefix, the scores of a class that no row has look like any other column.
    """
    for name in others:
        if "weight" not in name.lower() and _first_fraction(columns, name) is not None:
            note = f"{name!r} is not used; if it scores a class, list all such with --score."
            decide("unused-column", name, "default", note)
            return


def _first_fraction(columns: Columns, column: str) -> str | None:
    """Return the first cell that is not whole, if the column holds numbers."""
    try:
        fractions = (columns.table.numbers(column) % 1).nonzero()[0]
    except InputError:
        return None
    return str(columns.table.text(column)[fractions[0]]) if len(fractions) else None
