"""Which of the truth's classes each detection has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import compress

import numpy as np

from detectval._arrays import Array, text_array
from detectval._decisions import decide
from detectval._files import PathLike
from detectval._text import listing
from detectval.data._file_names import composed
from detectval.data._ids import ABSENT, COCO_IDS, distinct, is_text, join_ids, positions
from detectval.data._lists import Classes, in_order, normalise_name, whole_numbers
from detectval.data._rows import GroundTruth
from detectval.errors import InputError
from detectval.reading._merging import merged_ids, renamed, unmerged

NUMBERINGS = ("id", "index", "index+1", "coco", "name")
_POSITIONAL = ("index", "index+1", "coco")


class ClassJoin:
    """Puts labels under the truth's class ids. `place` gives the start of a message about a row."""

    def __init__(self, path: PathLike, truth: GroundTruth, place: Callable[[int], str]) -> None:
        self.path, self.place, self.ground_truth = path, place, truth
        self.truth, self._object_classes = unmerged(truth).classes, truth.class_ids
        self._parents = np.array(truth.origin.parent_classes)

    def ids_of(
        self, labels: Array, listed: Classes | None, names: Classes | None, chosen: str | None, usual: str
    ) -> tuple[Array, str]:
        """Return the truth's id for each label, and which of NUMBERINGS the labels were taken for.

        `listed` is the file's list of classes and `names` the user's. `chosen` is the user's numbering and
        `usual` the format's, which may also be "id or name". The user's overrides the file's own list.
        """
        ids, numbering = self._unmerged_ids_of(labels, listed, names, chosen, usual)
        return merged_ids(ids, self.ground_truth), numbering

    def _unmerged_ids_of(
        self, labels: Array, listed: Classes | None, names: Classes | None, chosen: str | None, usual: str
    ) -> tuple[Array, str]:
        own = names or (listed if listed is not None and listed.named and chosen is None else None)
        if not len(labels) or (not len(self.truth) and not is_text(labels)):
            return labels, "id"
        could_be_names = chosen is None and usual in ("name", "id or name") and not is_text(labels)
        if chosen == "name" or (could_be_names and self._are_names(labels, own, sure=usual == "name")):
            texts, _, inverse = distinct(labels.astype(str))
            return self._of_gathered_names(texts)[inverse], "name"
        if is_text(labels):
            texts, _, inverse = distinct(labels)
            if usual == "name" and own is None and chosen is None and self._are_all_names(texts):
                return self._of_gathered_names(texts)[inverse], "name"
            # "3" is the number 3, unless the list that it is looked up in is one of text.
            among_text = self._has_name_ids if own is None else is_text(own.ids)
            if among_text or (numbers := whole_numbers(texts)) is None:
                return self._of_text(texts, own)[inverse], "name"
            labels = numbers[inverse]
        numbering = chosen or (usual if usual in _POSITIONAL else "id")
        if own is not None and self.truth.named and (chosen != "id" or self._has_name_ids):
            if chosen is None and usual == "index" and are_ids_of(labels, own):
                numbering = "id"  # a list with numbers of its own, such as a COCO file's
            if not _are_alike(own, self.truth):
                return self._through_names(labels, own, numbering), numbering
        if self._has_name_ids and chosen in (None, "id"):
            return self._require_known(labels), "id"
        if numbering == "id":
            return labels, numbering
        # A YOLO export has no parent class, unless its numbers show that it counts one.
        is_plain = positions(self.truth.ids, self._parents) == ABSENT
        if chosen is None and usual == "index" and not is_plain.all() and labels.max() < is_plain.sum():
            return in_order(self.truth.take(is_plain)).ids[labels], numbering
        return self._by_position(labels, numbering), numbering

    def _are_all_names(self, texts: Array) -> bool:
        return self.truth.named and set(texts.tolist()) <= set(self.truth.names)

    def _are_names(self, numbers: Array, own: Classes | None, *, sure: bool) -> bool:
        """Return whether the numbers are names of classes that are called by digits, such as coins."""
        used = np.unique(numbers)
        known = np.isin(used.astype(str), text_array(self.truth.names))
        if not self.truth.named or not (known.any() if sure else known.all()):
            return False
        if own is not None:
            return sure and set(used.astype(str).tolist()) <= set(own.names)
        return sure or ABSENT in positions(used, self.truth.ids)

    @property
    def _has_name_ids(self) -> bool:
        """Return whether the truth knows its classes by name alone, as VOC files do."""
        return (
            self.truth.named
            and is_text(self.truth.ids)
            and tuple(self.truth.ids.tolist()) == self.truth.names
        )

    def _require_known(self, labels: Array) -> Array:
        if (absent := positions(labels, self.truth.ids) == ABSENT).any():
            row = int(absent.argmax())
            raise InputError(
                f"{self.place(row)}: the class is the number {labels[row]}, but the ground truth has only "
                f"names, such as {self.truth.names[0]!r}; list them in the detector's order with --names FILE"
            )
        return labels

    def _by_position(self, labels: Array, numbering: str) -> Array:
        ids = in_order(self.truth).ids
        # Classes that were gathered from the objects may have gaps, so their ids are the positions.
        is_plain = not is_text(ids) and (not self.truth.declared or (ids == np.arange(len(ids))).all())
        indices = self._indices(labels, numbering, None if is_plain else len(ids), "the ground truth")
        if is_plain:
            return indices
        if not self.truth.declared:
            note = f"Class numbers are positions in the alphabetical list of the truth's {len(ids)} names."
            decide("names", "alphabetical", "default", note)
        return ids[indices]

    def _indices(self, labels: Array, numbering: str, count: int | None, owner: str) -> Array:
        if numbering == "coco":
            rows = positions(labels, COCO_IDS).astype(np.int64)
            if count not in (None, len(COCO_IDS)) or ABSENT in rows:
                raise InputError(f"{self.path}: --class-ids coco needs COCO's ids, and 80 classes in {owner}")
            return rows
        first = int(numbering == "index+1")
        outside = labels < first if count is None else (labels < first) | (labels >= first + count)
        if outside.any():
            row = int(outside.argmax())
            among = "the classes" if count is None else f"the {count} classes"
            raise InputError(
                f"{self.place(row)}: the class {labels[row]} is not a position, counted from {first}, among "
                f"{among} of {owner}; say what the numbers are with --class-ids or --names"
            )
        return labels - first if first else labels

    def _through_names(self, labels: Array, own: Classes, numbering: str) -> Array:
        own = in_order(own)
        if numbering != "id":
            rows = self._indices(labels, numbering, len(own), "the list of names")
        elif (absent := (rows := positions(labels, own.ids)) == ABSENT).any():
            row = int(absent.argmax())
            raise InputError(
                f"{self.place(row)}: the class {labels[row]} has no name; the {len(own)} names are numbered "
                f"{own.ids[0]} to {own.ids[-1]}. If the numbers mean something else, say so with --class-ids"
            )
        return self._of_names(own, np.bincount(rows, minlength=len(own)) > 0)[rows]

    def _of_text(self, texts: Array, own: Classes | None) -> Array:
        if own is not None and self.truth.named and ABSENT not in (rows := positions(texts, own.ids)):
            theirs = positions(texts, self.truth.ids)
            if ABSENT not in theirs and own.take(rows).names == self.truth.take(theirs).names:
                return texts  # one list names both sides, and two of its codes may share a name
            return self._through_names(texts, own, "id")
        known = positions(texts, self.truth.ids) != ABSENT
        if (known.any() and not self._has_name_ids) or not len(self.truth):
            return texts
        if not self.truth.named:
            raise InputError(
                f"{self.path}: its classes are names, such as {str(texts[0])!r}, but the ground truth has "
                "only numbers; list the truth's names with --names FILE"
            )
        return self._of_gathered_names(texts)

    def _of_gathered_names(self, texts: Array) -> Array:
        gathered = Classes(texts, names=texts.tolist()).replace_unchecked(declared=False)
        return self._of_names(gathered, np.ones(len(texts), bool))

    def _of_names(self, own: Classes, used: Array) -> Array:
        """Return an id for each of `own`. Classes that the truth lacks get new ones, and so match nothing."""
        fix = "rename one, or join by number with --class-ids id"
        own, truth = (
            own.replace_unchecked(names=renamed(own.names, self.ground_truth)),
            self.ground_truth.classes,
        )
        rows = rows_by_name(self.path, own, truth, used, self._object_classes, fix)
        absent = rows == ABSENT
        unknown = [name for name, wanted in zip(own.names, absent & used, strict=True) if wanted]
        unmatched = [truth.names[row] for row in np.setdiff1d(np.arange(len(truth)), rows)]
        if absent.all():
            raise InputError(
                f"{self.path}: none of its class names ({listing(own.names, repr)}) is among the ground "
                f"truth's ({listing(unmatched, repr)}); rename them with --map, or join by number with "
                "--class-ids id"
            )
        if unknown:  # if they lie on objects of another name, the checks after scoring stop
            note = f"The ground truth has no class called {listing(unknown, repr)}, so those match nothing."
            decide("unknown-classes", "unmatched", "file", note)
        ids = truth.ids
        fresh = text_array(own.names) if is_text(ids) else self.truth.ids.max() + 1 + np.arange(len(own))
        return join_ids([ids, fresh])[np.where(absent, len(ids) + np.arange(len(own)), rows)]


def are_ids_of(numbers: Array, names: Classes) -> bool:
    """Return whether a list with ids of its own, such as a COCO file's, has all these numbers."""
    return not (positions(numbers, names.ids) == ABSENT).any()


def rows_by_name(
    path: PathLike, own: Classes, truth: Classes, used: Array, labelled: Array, fix: str
) -> Array:
    """Return the truth's row for each name. Case, spaces and underscores only break ties.

    Of two classes with one name, that with objects (`labelled`) is meant: Roboflow lists an empty twin.
    """
    alike = defaultdict(list)
    for row, name in enumerate(truth.names):
        alike[normalise_name(name)].append(row)
    rows = np.full(len(own), ABSENT)
    for index, name in enumerate(own.names):
        candidates = alike.get(normalise_name(name), [])
        exact = [row for row in candidates if composed(truth.names[row]) == composed(name)] or candidates
        if len(exact) > 1:
            has_objects = positions(truth.ids[exact], np.unique(labelled)) != ABSENT
            exact = list(compress(exact, has_objects)) or exact
        best = [row for row in exact if str(truth.ids[row]) == str(own.ids[index])] or exact
        if len(best) > 1 and used[index]:
            raise InputError(
                f"{path}: the class {name!r} could be any of those with the ids {truth.ids[best].tolist()}; "
                f"{fix}"
            )
        rows[index] = best[0] if best else ABSENT
    return rows


def _are_alike(own: Classes, truth: Classes) -> bool:
    return own.names == truth.names and np.array_equal(own.ids, truth.ids)
