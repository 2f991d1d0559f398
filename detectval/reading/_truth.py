"""A file's raw boxes as ground truth."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._decisions import stop
from detectval._shapes import Keypoints, Shape
from detectval.data import Classes, GroundTruth, Images
from detectval.data._ids import is_text
from detectval.data._lists import FileImages, in_order, normalise_name
from detectval.errors import InputError, warn
from detectval.formats._format import ReadOptions
from detectval.formats._images import NOMINAL_SIDE, sizes_of, with_file_names
from detectval.formats._names import AMBIGUOUS_TITLES
from detectval.formats._raw_boxes import RawBoxes
from detectval.reading._boxes import settle_layout
from detectval.reading._classes import are_ids_of

_ROUNDING = 0.01  # how far past 0..1 a fraction may be before YOLO trainers drop its image


def from_raw_boxes(raw: RawBoxes, options: ReadOptions) -> GroundTruth:
    if options.default_box_format and not (raw.box_format or raw.usual_format):
        raw = replace(raw, usual_format=options.default_box_format, layout="given")
    raw = _with_digits_as_names(raw, options.names)
    images = with_file_names(raw.images) if options.images else raw.images
    if raw.normalised:
        images = _with_sizes(images, options.skip_unreadable)
        if not options.has_image_labels:  # Open Images' rules have no size ranges
            _warn_of_unknown_sizes(raw, images)
        _warn_of_boxes_outside(raw)
    elif options.iou_type != "bbox":
        images = images.replace_unchecked(
            sizes=sizes_of(images, np.arange(len(images)), skip_unreadable=True)
        )
    box_format = settle_layout(raw, images.sizes, options.box_format, None)
    columns = raw.geometry(images.sizes, box_format, options.iou_type)
    boxes = columns.pop("boxes")
    if (inverted := (boxes[:, 2] < 0) | (boxes[:, 3] < 0)).any():
        row = int(inverted.argmax())
        fix = "" if raw.layout == "stated" else "; if that is not its layout, pass --truth-box-format"
        raise InputError(
            f"{raw.place(row)}: read as {box_format}, the box {raw.boxes[row].tolist()} has a negative "
            f"width or height{fix}"
        )
    truth = GroundTruth(
        boxes,
        raw.labels,
        images.ids[raw.image_rows],
        box_format="xywh",
        areas=_areas(boxes, columns) if raw.areas is None else raw.areas,
        crowd=raw.crowd,
        difficult=raw.difficult,
        images=images,
        fields=raw.fields,
        classes=_classes(raw, options.names),
        **columns,
    )
    _stop_if_names_alike(raw, truth)
    _stop_if_header_is_a_class(raw, truth)
    return truth.replace_unchecked(origin=raw.origin(box_format))


def _areas(boxes: Array, shapes: dict[str, Shape]) -> Array | None:
    if Keypoints.field in shapes:
        return Keypoints.assumed_areas(boxes)
    return next((column.areas() for column in shapes.values()), None)


def _with_digits_as_names(raw: RawBoxes, names: Classes | None) -> RawBoxes:
    """Take digits in the place of a name for names, if the user's list has them as such."""
    if raw.numbering != "name" or names is None or names.names == tuple(names.ids.astype(str).tolist()):
        return raw
    if is_text(raw.labels):
        return raw
    texts = raw.labels.astype(str)
    return replace(raw, labels=texts) if np.isin(texts, names.names).all() else raw


def _with_sizes(images: Images, skip_unreadable: bool) -> Images:
    sizes = sizes_of(images, np.arange(len(images)), skip_unreadable=skip_unreadable)
    if sizes.all():
        return images.replace_unchecked(sizes=sizes, measured=not images.sizes.any())
    return FileImages.make_unchecked(**{**vars(images), "sizes": sizes, "nominal": True, "measured": True})


def _warn_of_unknown_sizes(raw: RawBoxes, images: Images) -> None:
    unknown = int((~images.sizes.all(axis=1)).sum())
    if not unknown:
        return
    message = (
        f"{raw.path}: the size of {unknown:,} of the {len(images):,} images is unknown, so a square of "
        f"{NOMINAL_SIDE:g} pixels stands in. IoU is the same at any size, but the figures for small, medium "
        "and large objects are undefined, and VOC's are approximate. Name the images' folder with --images."
    )
    warn("image-sizes-unknown", message)


def _warn_of_boxes_outside(raw: RawBoxes) -> None:
    rows = np.flatnonzero(((raw.boxes < -_ROUNDING) | (raw.boxes > 1 + _ROUNDING)).any(axis=1))
    if not len(rows):
        return
    message = (
        f"{raw.place(int(rows[0]))}: the box has numbers outside 0..1 ({len(rows):,} such boxes in all). "
        "They are scored as given, but Ultralytics drops the whole image; clip them."
    )
    warn("labels-outside-image", message)


def _classes(raw: RawBoxes, names: Classes | None) -> Classes | None:
    if is_text(raw.labels):
        found = np.unique(raw.labels)
        return Classes(found, names=found.tolist()).replace_unchecked(declared=False)
    if names is None or (raw.classes is not None and raw.classes.named):
        return raw.classes
    if raw.numbering == "index" and not are_ids_of(raw.labels, names):
        return Classes(range(len(names)), names=in_order(names).names)
    return names


def _stop_if_names_alike(raw: RawBoxes, truth: GroundTruth) -> None:
    """Stop if a slip in a name that is typed for each object has made a class of its own."""
    if truth.classes.declared or not truth.classes.named:
        return
    seen: dict[str, str] = {}
    for name in truth.classes.names:
        other = seen.setdefault(normalise_name(name).strip(".,;:!'\""), name)
        if other != name and len(name) > 1:  # "a" and "A" are two letters to read
            message = (
                f"{raw.path}: {other!r} and {name!r} would be scored as two classes. If they are one, "
                "spell "
                "them alike."
            )
            stop("class-names-alike", message)
            return


def _stop_if_header_is_a_class(raw: RawBoxes, truth: GroundTruth) -> None:
    """Stop if a plain list starts with a word such as `name`, and so has one class more than the labels."""
    classes = truth.classes
    if raw.numbering != "index" or len(classes) < 2 or is_text(raw.labels) or not len(raw.labels):
        return
    is_title = normalise_name(classes.names[0]) in AMBIGUOUS_TITLES and not classes.names[1].isdecimal()
    if is_title and (raw.labels.min(), raw.labels.max()) == (0, len(classes) - 2):
        message = (
            f"{raw.path}: its list of names starts with {classes.names[0]!r}, and no object has the last "
            f"class, {classes.names[-1]!r}. If that first line is a header, it shifts every name; remove it."
        )
        stop("names-header", message)
