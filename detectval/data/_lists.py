"""The images and the classes of a data set."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from detectval._arrays import Array, ArrayLike, as_numbers
from detectval._files import PathLike
from detectval.data._frozen import Frozen
from detectval.data._ids import as_ids, first_repeat, is_text
from detectval.errors import InputError

_FROM_FILE_NAMES = "ids_from_file_names"


class Images(Frozen):
    """The images of a data set, those without objects included.

    `sizes` holds (width, height) rows, with 0 for unknown. `file_names` are relative to `folder`, if
    that is known. `fields` maps any other property to one value per image.
    """

    __module__ = "detectval.data"  # pickles name the public home, which will not move

    ids: Array
    sizes: Array
    file_names: tuple[str, ...] | None = None
    folder: Path | None = None
    fields: Mapping[str, Sequence[Any]] = MappingProxyType({})
    # False when the list was gathered from the objects, so that other images may well exist.
    declared: bool = True

    def __init__(
        self,
        ids: ArrayLike,
        *,
        file_names: Sequence[str] | None = None,
        sizes: ArrayLike | None = None,
        folder: PathLike | None = None,
        fields: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        ids = _unique_ids(ids, "image")
        if sizes is None or not len(ids):
            sizes = np.zeros((len(ids), 2))
        sizes = as_numbers(sizes, "sizes").copy()
        if sizes.shape != (len(ids), 2) or not (np.isfinite(sizes) & (sizes >= 0)).all():
            raise InputError(
                f"sizes must hold a width and a height, from 0 up, for each of {len(ids)} images"
            )
        self._set(ids=ids, sizes=sizes, folder=None if folder is None else Path(folder))
        if file_names is not None:
            self._set(file_names=_one_each(tuple(map(str, file_names)), ids, "file_names"))
        if fields:
            self._set(fields=_one_each_of(fields, ids))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Images({len(self):,} images)"

    def take(self, rows: Array) -> Images:
        chosen = np.arange(len(self))[rows].tolist()
        return self.replace_unchecked(
            ids=self.ids[rows],
            sizes=self.sizes[rows],
            file_names=self.file_names and _picked(self.file_names, chosen),
            fields=_taken(self.fields, chosen),
        )

    def _saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        folder = None if self.folder is None else self.folder.as_posix()
        return fields | {"folder": folder, "fields": dict(self.fields)}

    def _loaded(self, saved: dict[str, Any]) -> dict[str, Any]:
        if saved.pop(_FROM_FILE_NAMES, False):
            object.__setattr__(self, "__class__", FileImages)
        return saved | {"folder": None if saved["folder"] is None else Path(saved["folder"])}


class FileImages(Images):
    """Images of a format that has no ids, so that theirs are made from their file names."""

    nominal: bool = False  # the boxes on images of unknown size were scaled to a stand-in size
    measured: bool = False  # the sizes were read from the image files, not from the labels

    def _saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        return super()._saved(fields) | {_FROM_FILE_NAMES: True}

    def __reduce__(self) -> tuple[Any, ...]:
        """Save this private class as Images with a mark."""
        return Images, ([],), self.__getstate__()


class Classes(Frozen):
    """The classes of a data set. Without `names`, each class is called by its id.

    `fields` maps any other property, such as LVIS's `frequency`, to one value per class.
    """

    __module__ = "detectval.data"

    ids: Array
    names: tuple[str, ...]
    named: bool
    fields: Mapping[str, Sequence[Any]] = MappingProxyType({})
    # False when the list was gathered from the objects, so that other classes may well exist.
    declared: bool = True

    def __init__(
        self,
        ids: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        fields: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        ids = _unique_ids(ids, "class")
        shown = tuple(map(str, ids.tolist() if names is None else names))
        self._set(ids=ids, names=_one_each(shown, ids, "names"), named=names is not None)
        if fields:
            self._set(fields=_one_each_of(fields, ids))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Classes({len(self):,} classes)"

    def take(self, rows: Array) -> Classes:
        chosen = np.arange(len(self))[rows].tolist()
        return self.replace_unchecked(
            ids=self.ids[rows],
            names=_picked(self.names, chosen),
            fields=_taken(self.fields, chosen),
        )


def _unique_ids(values: ArrayLike, kind: str) -> Array:
    ids = as_ids(values, f"{kind} ids")
    if (repeat := first_repeat(ids)) is not None:
        raise InputError(f"the {kind} id {repeat!r} is repeated; each {kind} needs an id of its own")
    return ids


def _picked(values: Sequence[Any], rows: list[int]) -> tuple[Any, ...]:
    return itemgetter(*rows)(values) if len(rows) > 1 else tuple(values[row] for row in rows)


def _taken(fields: Mapping[str, Sequence[Any]], rows: list[int]) -> dict[str, tuple[Any, ...]]:
    return {name: _picked(values, rows) for name, values in fields.items()}


def _one_each_of(fields: Mapping[str, Sequence[Any]], ids: Array) -> dict[str, tuple[Any, ...]]:
    return {name: _one_each(tuple(values), ids, name) for name, values in fields.items()}


def _one_each(values: tuple[Any, ...], ids: Array, name: str) -> tuple[Any, ...]:
    if len(values) != len(ids):
        raise InputError(f"{name} has {len(values)} entries for {len(ids)} ids")
    return values


def has_nominal_sizes(images: Images) -> bool:
    return isinstance(images, FileImages) and images.nominal


def in_order(classes: Classes) -> Classes:
    """Return the order in which detectors number classes: that of their ids."""
    numbers = whole_numbers(classes.ids) if is_text(classes.ids) else classes.ids
    return classes if numbers is None else classes.take(np.argsort(numbers))


def distinct_class_names(classes: Classes) -> list[str]:
    """Return the names, with the id added where a name repeats."""
    uses = Counter(classes.names)
    pairs = zip(classes.names, classes.ids.tolist(), strict=True)
    return [name if uses[name] == 1 else f"{name} ({id_})" for name, id_ in pairs]


def normalise_name(name: str) -> str:
    return re.sub(r"[\s_\u200b\ufeff-]+", "", unicodedata.normalize("NFKC", name)).casefold() or name


def whole_numbers(texts: Array) -> Array | None:
    wholes = [re.fullmatch(r"\s*([0-9]{1,18})(\.0*)?\s*", text) for text in texts.tolist()]
    return np.array([int(whole[1]) for whole in wholes if whole], np.int64) if all(wholes) else None


def starts_with_background(classes: Classes) -> bool:
    """Return whether the first class is called as the slot that some detectors keep for no object."""
    return any(normalise_name(name) in ("background", "bg") for name in in_order(classes).names[:1])
