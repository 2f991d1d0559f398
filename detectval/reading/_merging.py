"""Merging and renaming classes, as `--map car,bus,truck=vehicle` asks.

The truth remembers the map and its earlier classes, so that whatever is joined to it is mapped alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from detectval._arrays import Array, require_kind
from detectval._decisions import decide
from detectval._text import listing
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._ids import ABSENT, is_text, join_ids, positions
from detectval.data._lists import normalise_name
from detectval.errors import InputError, collecting, warn

ClassMerges: TypeAlias = str | Iterable[str] | Mapping[str, str]


def with_merged_classes(truth: GroundTruth, merges: ClassMerges | None) -> GroundTruth:
    """Return the truth with its classes renamed. Those that then share a name keep the first one's id."""
    if not (pairs := _parse(merges)):
        return truth
    if truth.origin.renames:
        raise InputError("the truth's classes are mapped already; give the whole map when it is read")
    before = _with_numbers_named(truth.classes, [old for old, _ in pairs])
    truth = truth.replace_unchecked(origin=replace(truth.origin, renames=pairs, unmerged_classes=before))
    classes = merged_classes(truth)
    if len(classes) < len(before) and "neg_category_ids" in truth.images.fields:
        raise InputError(
            "--map cannot merge this truth's classes, since each image was checked for only some of them"
        )
    with collecting() as log:
        for new in dict.fromkeys(new for _, new in pairs):
            decide("map", f"{','.join(old for old, each in pairs if each == new)}={new}", "user")
    class_ids, reading = merged_ids(truth.class_ids, truth), (*truth.reading, *log.reading)
    if truth.uncorrected is not None:
        truth = truth.replace_unchecked(uncorrected=with_merged_classes(truth.uncorrected, dict(pairs)))
    return truth.replace_unchecked(classes=classes, class_ids=class_ids, reading=reading)


def unmerged(truth: GroundTruth) -> GroundTruth:
    """Return the truth with its list of classes as it was read, to which a detector's numbers refer."""
    before = truth.origin.unmerged_classes
    return truth if before is None else truth.replace_unchecked(classes=before)


def merged_classes(truth: GroundTruth) -> Classes:
    classes = unmerged(truth).classes.take(np.unique(_first_namesakes(truth)))
    return classes.replace_unchecked(names=renamed(classes.names, truth))


def renamed(names: Sequence[str], truth: GroundTruth) -> tuple[str, ...]:
    """Return the names as the truth's map has them."""
    renames = {normalise_name(old): new for old, new in truth.origin.renames}
    return tuple(renames.get(normalise_name(name), name) for name in names) if renames else tuple(names)


def merged_ids(ids: Array, truth: GroundTruth) -> Array:
    """Return the id that each class has after the merge. Ids that the truth does not know stay."""
    if (before := truth.origin.unmerged_classes) is None or not len(ids):
        return ids
    rows = positions(ids, before.ids)
    places = np.where(
        rows == ABSENT, len(before) + np.arange(len(ids)), np.append(_first_namesakes(truth), 0)[rows]
    )
    return join_ids([before.ids, ids])[places]


def with_merged_ids(found: Detections, truth: GroundTruth) -> Detections:
    """Return detections that have the truth's class ids under those of the merged classes."""
    return (
        found.replace_unchecked(class_ids=merged_ids(found.class_ids, truth))
        if truth.origin.renames
        else found
    )


def warn_of_unknown_names(truth: GroundTruth, detected: Iterable[str]) -> None:
    """Warn of names in the map that neither the truth nor the detector has, as after a slip."""
    if not truth.origin.renames:
        return
    known = set(map(normalise_name, (*unmerged(truth).classes.names, *detected)))
    if unknown := [old for old, _ in truth.origin.renames if normalise_name(old) not in known]:
        warn("map-unused", f"--map names {listing(unknown, repr)}, which neither side has as a class.")


def _first_namesakes(truth: GroundTruth) -> Array:
    """Return for each class as it was read the row of the first that the map gives the same name."""
    names = list(map(normalise_name, renamed(unmerged(truth).classes.names, truth)))
    firsts = {
        name: names.index(name) for _, new in truth.origin.renames if (name := normalise_name(new)) in names
    }
    return np.array([firsts.get(name, row) for row, name in enumerate(names)], np.intp)


def _with_numbers_named(classes: Classes, names: list[str]) -> Classes:
    """Add the numbers in a map to classes that were gathered from the labels, where some may not occur."""
    if classes.declared or classes.named or is_text(classes.ids):
        return classes
    numbers = np.array([int(name) for name in names if name.isdecimal() and len(name) < 19], np.int64)
    return Classes(np.union1d(classes.ids, numbers)).replace_unchecked(declared=False)


def _parse(merges: ClassMerges | None) -> tuple[tuple[str, str], ...]:
    """Return each old name with its new one."""
    require_kind(merges, "map", Iterable | None, 'texts such as "car,bus=vehicle", or a dict')
    if merges is None:
        return ()
    if isinstance(merges, Mapping):
        merges = [f"{old}={new}" for old, new in merges.items()]
    pairs: dict[str, tuple[str, str]] = {}
    for text in [merges] if isinstance(merges, str) else merges:
        olds, _, new = (part.strip() for part in str(text).partition("="))
        for old in map(str.strip, olds.split(",")):
            if not old or not new or "=" in new or "," in new:
                raise InputError(
                    f"--map takes old names and one new one, as in car,bus=vehicle, not {text!r}"
                )
            if (other := pairs.setdefault(normalise_name(old), (old, new))[1]) != new:
                raise InputError(f"--map turns {old!r} into both {other!r} and {new!r}")
    return tuple(pairs.values())
