"""A sheet as detections, joined to the ground truth."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval._shapes import Masks
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data.internal import ABSENT, Numbering, has_nominal_sizes, in_order, is_text
from detectval.errors import InputError, warn
from detectval.formats._disk.image_files import sizes_of, warn_of_wrong_sizes
from detectval.formats._disk.names import names_file_in, read_names
from detectval.formats._format import Request
from detectval.formats._sheets.sheet import Sheet
from detectval.reading._classes import ClassJoin
from detectval.reading._images import join_images, require_real_sizes


def to_detections(sheet: Sheet, request: Request, truth: GroundTruth) -> Detections:
    class_ids, names = request.class_ids, request.names
    used, firsts = np.unique(sheet.image_rows, return_index=True)
    own = sheet.images.take(used)
    rows, ids = join_images(sheet.path, own, truth.images, lambda row: sheet.place(firsts[row]))
    sizes = sheet.images.sizes.copy()
    sizes[used] = _sizes(
        own, rows, truth.images, read=sheet.normalised and not has_nominal_sizes(truth.images)
    )
    if not sheet.normalised:
        require_real_sizes(sheet.path, truth.images, ids)
    elif (
        not has_nominal_sizes(truth.images) and (unsized := ~sizes[used].all(axis=1) & (rows != ABSENT)).any()
    ):
        raise InputError(
            f"{sheet.place(firsts[unsized.argmax()])}: the box is in fractions of the image's size, which "
            "the ground truth does not give; name the images' folder with --images"
        )
    if sheet.normalised:
        warn_of_wrong_sizes(sheet.path, truth.images, rows[rows != ABSENT])
    columns, box_format = sheet.geometry(sizes, request.iou_type)
    classes = ClassJoin(sheet.path, truth, sheet.place)
    labels = classes.ids_of(sheet.labels, sheet.classes, names, class_ids, sheet.numbering)
    if sheet.classes is None and names is None and class_ids is None:
        _unused_names(sheet, truth.classes)
    found = Detections.make_unchecked(
        **columns,
        areas=columns[Masks.field].areas() if Masks.field in columns else None,
        scores=sheet.scores,
        fields=dict(sheet.fields),
        class_ids=labels,
        image_ids=ids[np.searchsorted(used, sheet.image_rows)],
    )
    numbering = Numbering(sheet.labels, labels, sheet.classes, names, sheet.numbering)
    return found.replace_unchecked(origin=sheet.origin(box_format, numbering))


def _sizes(own: Images, rows: Array, truth: Images, *, read: bool) -> Array:
    """The size of each of `own`: the truth's, where it has one. With `read`, image files may supply it."""
    sizes, known = own.sizes.copy(), rows != ABSENT
    stated = (sizes_of(truth, rows[known]) if read else truth.sizes)[rows[known]]
    sizes[known] = stated if has_nominal_sizes(truth) else np.where(stated > 0, stated, sizes[known])
    return sizes


def _unused_names(sheet: Sheet, truth: Classes) -> None:
    """A list of names beside a folder of numbered rows may be the detector's, or may not."""
    if is_text(sheet.labels) or not truth.named or not os.path.isdir(sheet.path):
        return
    try:
        file = names_file_in(Path(os.path.abspath(sheet.path)).parent)
        if file is None or not len(sheet.labels) or read_names(file).names == in_order(truth).names:
            return
    except InputError:
        return  # nobody asked for this file
    message = (
        f"{sheet.path}: its class numbers were taken in the ground truth's order, but {file} lists the "
        f"classes in another. If that is the detector's list, pass --names {file}."
    )
    warn("names-file-unused", message)
