"""Open Images: its table of boxes, its image labels, its hierarchy, and the challenge's submissions."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from detectval._files import PathLike
from detectval.data import Classes, GroundTruth
from detectval.data._ids import ABSENT, Id, as_ids, is_text, join_ids, positions
from detectval.errors import InputError
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._json import read_bytes
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats.table import FORMAT as TABLE

_BOX_COLUMNS = {"ImageID", "LabelName", "XMin", "XMax", "YMin", "YMax"}


class OpenImages(Format):
    title = "Open Images CSV"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        columns = set(re.findall(r"\w+", source.head.partition("\n")[0]))
        return source.suffix in (".csv", ".tsv") and (columns >= _BOX_COLUMNS or _is_submission(source))

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        raw = TABLE.read(source, options)
        if _is_submission(source):
            return replace(raw, box_format="xyxy", layout="stated") if raw.normalised else raw
        # These fields tell that a class may be in an image without a box, even before any label is known.
        unknown = ((),) * len(raw.images)
        fields = {"pos_category_ids": unknown, "neg_category_ids": unknown}
        return replace(raw, images=raw.images.replace_unchecked(fields=fields))


FORMAT = OpenImages()


def _is_submission(source: BoxSource) -> bool:
    return source.scored and re.match(r'"?ImageI[dD]\W.*PredictionString', source.head) is not None


def with_image_labels(truth: GroundTruth, path: PathLike) -> GroundTruth:
    """Add the file's images and classes, and to each image the classes that are in it and are not."""
    from detectval._tabular import read_table

    table = read_table(path)
    image_ids, labels = (table.text(table.find([name])) for name in ("ImageID", "LabelName"))
    signs = table.numbers(table.find(["Confidence"]))
    if (unsure := (signs != 0) & (signs != 1)).any():
        raise InputError(
            f"{table.place(int(unsure.argmax()))}: Confidence must be 0 or 1; these are a machine's labels, "
            "and those that people have verified are needed"
        )
    if len(truth) and len(table) and (positions(image_ids, truth.images.ids) == ABSENT).all():
        raise InputError(f"{path}: none of its images, such as {str(image_ids[0])!r}, has a box in the truth")
    truth = _with_classes(_with_images(truth, np.unique(image_ids)), labels.tolist())
    class_ids = _class_ids(truth)
    lists: list[list[list[Id]]] = [[[] for _ in range(len(truth.images))] for _ in range(2)]
    rows = positions(image_ids, truth.images.ids)
    for row, label, sign in zip(rows.tolist(), labels.tolist(), signs.astype(int).tolist(), strict=True):
        lists[sign][row].append(class_ids[label])
    absent, present = (tuple(map(tuple, each)) for each in lists)
    fields = {**truth.images.fields, "pos_category_ids": present, "neg_category_ids": absent}
    return truth.replace_unchecked(images=truth.images.replace_unchecked(fields=fields))


def with_hierarchy(truth: GroundTruth, path: PathLike) -> GroundTruth:
    """Add the hierarchy's classes, and to each class its ancestors. The root is no class."""
    ancestors = _ancestors(path)
    if len(truth) and ancestors.keys().isdisjoint(_class_ids(truth)):
        raise InputError(f"{path}: has none of the truth's classes, such as {truth.classes.names[0]!r}")
    truth = _with_classes(truth, ancestors)
    class_ids = _class_ids(truth)
    by_id = {class_ids[name]: tuple(class_ids[each] for each in above) for name, above in ancestors.items()}
    column = tuple(by_id.get(id_, ()) for id_ in truth.classes.ids.tolist())
    return truth.replace_unchecked(
        classes=truth.classes.replace_unchecked(fields={**truth.classes.fields, "ancestors": column})
    )


def with_descriptions(truth: GroundTruth, described: Classes) -> GroundTruth:
    """Give classes that are known only by their codes the names that the list has for those."""
    by_code = dict(zip(described.ids.tolist(), described.names, strict=True))
    if truth.classes.declared or by_code.keys().isdisjoint(truth.classes.ids.tolist()):
        return truth
    classes = _with_classes(truth, by_code).classes
    names = tuple(map(by_code.get, classes.ids.tolist(), classes.names))
    return truth.replace_unchecked(classes=classes.replace_unchecked(names=names, declared=True))


def _ancestors(path: PathLike) -> dict[str, list[str]]:
    """Return the classes above each class, wherever it occurs. A class's `Part`s are not kinds of it."""
    text, ancestors = read_bytes(path), dict[str, list[str]]()
    try:
        waiting = [(node, list[str]()) for node in json.loads(text)["Subcategory"]]
        while waiting:
            node, above = waiting.pop()
            name = node["LabelName"].strip()
            ancestors[name] = [
                each for each in dict.fromkeys([*ancestors.get(name, ()), *above]) if each != name
            ]
            waiting += [(child, [name, *above]) for child in node.get("Subcategory", ())]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: a hierarchy is JSON in which each class has a `LabelName`, and the root a list of them "
            f"called `Subcategory` ({type(error).__name__}: {error})"
        ) from error
    return ancestors


def _class_ids(truth: GroundTruth) -> dict[str, Id]:
    """Return the class ids by their text, and by name."""
    ids = truth.classes.ids.tolist()
    return dict(zip(truth.classes.names, ids, strict=True)) | {str(id_): id_ for id_ in ids}


def _with_classes(truth: GroundTruth, names: Iterable[str]) -> GroundTruth:
    classes, new = truth.classes, sorted(set(names) - _class_ids(truth).keys())
    if not new:
        return truth
    is_numbered = len(classes) and not is_text(classes.ids)
    ids = classes.ids.max() + 1 + np.arange(len(new)) if is_numbered else as_ids(new, "LabelName")
    fields = {name: (*values, *[None] * len(new)) for name, values in classes.fields.items()}
    grown = classes.replace_unchecked(
        ids=join_ids([classes.ids, ids]), names=(*classes.names, *new), fields=fields
    )
    return truth.replace_unchecked(classes=grown)


def _with_images(truth: GroundTruth, ids: np.ndarray) -> GroundTruth:
    images = truth.images
    new = ids[positions(ids, images.ids) == ABSENT].tolist()
    if not new:
        return truth
    is_numbered = not is_text(images.ids) and all(name.isdecimal() for name in new)
    all_ids = join_ids([images.ids, as_ids(list(map(int, new)) if is_numbered else new, "ImageID")])
    grown = images.replace_unchecked(
        ids=all_ids,
        sizes=np.vstack([images.sizes, np.zeros((len(new), 2))]),
        file_names=images.file_names and (*images.file_names, *new),
        fields={name: (*values, *[None] * len(new)) for name, values in images.fields.items()},
    )
    return truth.replace_unchecked(images=grown, image_ids=all_ids[positions(truth.image_ids, images.ids)])
