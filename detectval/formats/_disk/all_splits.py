"""Choosing a split in the formats that can also be read whole."""

from __future__ import annotations

from collections.abc import Collection

from detectval._decisions import decide
from detectval.formats._disk.source import Source
from detectval.formats._disk.splits import ALL_SPLITS, chosen_split, matching_splits
from detectval.formats._format import Request


def split_or_all(source: Source, request: Request, splits: Collection[str]) -> str | None:
    """Return and record the split to read, or None for everything, in a format that can be read whole.

    Detections that have splits too are cut down to the truth's.
    """
    if source.scored:
        decisions = () if request.truth is None else request.truth.reading
        of_truth = next((each.answer for each in decisions if each.question == "split"), None)
        if of_truth is None or len(splits) < 2 or len(same := matching_splits(splits, of_truth)) != 1:
            return None
        decide("detections-split", same[0], "evidence", f"Of the detections too, only {same[0]} is read.")
        return same[0]
    if request.split == ALL_SPLITS and ALL_SPLITS not in splits:
        decide("split", ALL_SPLITS, "user")
        return None
    if request.split is None and len(splits) < 2 and not matching_splits(splits, "val"):
        if splits:
            decide("split", ALL_SPLITS, "file")
        return None
    return chosen_split(source.path, splits, request.split, f", or pass --split {ALL_SPLITS}")
