"""Every split of a data set."""

from __future__ import annotations

from typing import Any

from detectval._files import PathLike
from detectval.data import GroundTruth
from detectval.errors import InputError, suppress_warnings, warn
from detectval.formats._folders import ALL_SPLITS, OTHER_SPLITS
from detectval.reading._files import read_ground_truth


def read_splits(path: PathLike | Any, *, split: str | None = None, **options: Any) -> dict[str, GroundTruth]:
    """Return each split by its name, starting with the one that `read_ground_truth` reads.

    The options are that function's. Truth that has no splits is one split, called "all".
    """
    first = read_ground_truth(path, split=split, **options)
    answers = {decision.question: decision.answer for decision in first.reading}
    splits = {answers.get("split", ALL_SPLITS): first}
    for name in filter(None, answers.get(OTHER_SPLITS, "").split(",")):
        try:
            with suppress_warnings():  # each split keeps its own
                splits[name] = read_ground_truth(path, split=name, **options)
        except InputError as error:
            warn("split-unread", f"The split {name} is left out, since it cannot be read. {error}")
    return splits
