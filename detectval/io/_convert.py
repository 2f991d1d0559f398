"""From any format to COCO, YOLO or VOC, with a warning for all that does not arrive."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import require_choice, require_path
from detectval._decisions import Accept, accepting
from detectval._document import document
from detectval._files import PathLike, decoding_as, protecting_inputs
from detectval._shapes import IOU_TYPES, OrientedBoxes
from detectval.data import Classes, GroundTruth
from detectval.data._file_names import suffix_of
from detectval.data._ids import ABSENT, is_text, join_ids, positions
from detectval.data._lists import has_nominal_sizes, in_order
from detectval.data._rows import shapes_of
from detectval.errors import Decision, InputError, Notice, collecting, suppress_warnings
from detectval.formats import format_named, is_path, recognise
from detectval.formats._folders import ALL_SPLITS
from detectval.formats._images import sizes_of
from detectval.formats._names import YAML_SUFFIXES, Names, as_classes
from detectval.formats._writing import warn_lost
from detectval.reading._classes import rows_by_name
from detectval.reading._corrections import without_leaked_images
from detectval.reading._files import corrected, read_ground_truth
from detectval.reading._merging import ClassMerges, renamed, with_merged_classes

_TARGETS = ("coco", "yolo", "voc")
_MOST_CLASS_NUMBERS = 100_000


@dataclass(frozen=True, repr=False)
class Conversion:
    """What was written. `metrics` counts it, `warnings` name what the target does not hold, and
    `reading` says how the source was read.
    """

    target: Path
    format: str
    metrics: dict[str, int]
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        settings = {"target": self.target, "format": self.format}
        return document(metrics=self.metrics, warnings=self.warnings, reading=self.reading, settings=settings)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.metrics.items())
        return f"Conversion({counts}, as {self.format} in {self.target})"


@protecting_inputs()
def convert(
    source: PathLike | GroundTruth,
    target: PathLike,
    *,
    to: str | None = None,
    format: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    map: ClassMerges | None = None,
    box_format: str | None = None,
    iou_type: str | None = None,
    encoding: str | None = None,
    marks: PathLike | None = None,
    accept: Accept = (),
) -> Conversion:
    """Write ground truth as COCO, YOLO or VOC, and warn of all that the target cannot hold.

    Parameters
    ----------
    source
        A file or folder in any known format, or a `GroundTruth`.
    target
        The file or folder to write.
    to
        "coco", "yolo" or "voc". By default, what the target's name suggests.
    split
        The part of the source to read, by default its validation set. It also names the split of a YOLO
        target.
    names
        Names for numbered classes: a file, a list or a map. It also sets the order of the classes.
    iou_type
        The shape to keep; "bbox" keeps none. By default, those of the source that the target can hold.
    marks
        A file of the explorer's marks. The truth is written as they correct it, without its leaked images.
    format, images, map, box_format, encoding, accept
        As for `read_ground_truth`.

    Examples
    --------
    >>> import tempfile
    >>> import detectval as dv
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     written = dv.io.convert("assets/sample/instances.json", f"{folder}/copy.json")
    >>> written.format, written.warnings
    ('coco', ())
    """
    require_path(target, "target")
    target = Path(target)
    to = to or format_of(target)
    require_choice(to, "to", _TARGETS)
    member = format_named(to)
    if iou_type is not None:
        require_choice(iou_type, f"for {member.title}, iou_type", member.iou_types)
    wanted = member.iou_types if iou_type is None else (iou_type,)
    with decoding_as(encoding), accepting(accept), collecting() as read:
        if isinstance(source, GroundTruth):
            truth, unread = source, list[str]()
        else:
            options = {"format": format, "images": images, "names": names, "box_format": box_format}
            truth, unread = _read(source, split, wanted, iou_type, options)
        truth = without_leaked_images(corrected(with_merged_classes(truth, map), marks, iou_type=None))
        order = None if names is None else as_classes(names)
        if order is not None and truth.origin.renames:
            order = as_classes(list(dict.fromkeys(renamed(in_order(order).names, truth))))
    truth, dropped = _with_shapes_for(truth, wanted, member.shapes_at_once)
    if has_nominal_sizes(truth.images):
        raise InputError(f"{source}: converting needs the images' sizes; name their folder with --images")
    sizes = sizes_of(truth.images, np.arange(len(truth.images)), skip_unreadable=True)
    truth = _with_all_classes(
        truth.replace_unchecked(images=truth.images.replace_unchecked(sizes=sizes)), order
    )
    with collecting() as log:
        tracks = ["track ids"] * ("track_id" in truth.fields and to != "coco")
        if left_out := [*dropped, *unread, *tracks]:
            warn_lost(target, f"the source's {' and '.join(left_out)} are left out")
        for decision in read.reading:
            if (decision.question, decision.by) == ("split", "default"):
                warn_lost(target, f"of the source's splits, {decision.note.rstrip('.')}")
        written = member.write(target, truth, "val" if split in (None, ALL_SPLITS) else str(split))
    metrics = {"images": len(truth.images), "objects": written.objects, "classes": len(truth.classes)}
    return Conversion(
        written.path, to, metrics, (*truth.warnings, *log.warnings), read.reading or truth.reading
    )


def _read(
    source: PathLike, split: str | None, wanted: Sequence[str], chosen: str | None, options: dict[str, Any]
) -> tuple[GroundTruth, list[str]]:
    """Return the truth with those of the wanted shapes that the source has, and words for the rest."""
    is_folder = is_path(source) and os.path.isdir(source)
    member, found, left = recognise(
        source, scored=False, split=split if is_folder else None, chosen=options["format"]
    )
    # A file that is one split already lends only the target the split's name.
    options["split"] = left if is_folder else split if split and member.has_splits(found) else None
    source = found.path if is_path(source) else source
    truth = read_ground_truth(source, iou_type=chosen or "bbox", **options)
    shapes, others = member.extras(found, truth)
    unread = []
    for name in shapes:
        if name == chosen or (name == "segm" and OrientedBoxes.field in shapes_of(truth)):
            continue  # the masks of oriented boxes are those very corners
        if chosen is None and name in wanted:
            try:
                with suppress_warnings():
                    shaped = read_ground_truth(source, iou_type=name, **options)
            except InputError as error:  # faulty shapes do not hold up the boxes
                unread.append(f"{IOU_TYPES[name].noun} ({error})")
                continue
            if shapes_of(truth) and not np.array_equal(shaped.image_ids, truth.image_ids):
                raise InputError(f"{source}: changed while it was being read; try again")
            truth = shaped.replace_unchecked(warnings=truth.warnings, **shapes_of(truth))
        else:
            unread.append(IOU_TYPES[name].noun)
    return truth, [*unread, *others]


def _with_shapes_for(truth: GroundTruth, wanted: Sequence[str], most: int) -> tuple[GroundTruth, list[str]]:
    """Return the truth with no more shapes than the target holds, and words for the others."""
    fields = [field for name in wanted if (field := IOU_TYPES[name].shape.field) in shapes_of(truth)]
    dropped = {field: shapes.noun for field, shapes in shapes_of(truth).items() if field not in fields[:most]}
    return truth.replace_unchecked(**dict.fromkeys(dropped)), list(dropped.values())


def format_of(target: Path) -> str:
    """Return the format that the target's name suggests."""
    suffix = suffix_of(target)
    if suffix in (".json", ".gz"):
        return "coco"
    if suffix in (".xml", ".txt", ".csv", ".tsv", ".parquet", ".jsonl"):
        raise InputError(f"{target}: the target must be a .json file (COCO), or a folder (YOLO or VOC)")
    looks_like_voc = (
        re.search("voc|xml|^annotations$", target.name.lower()) and "yolo" not in target.name.lower()
    )
    return "voc" if looks_like_voc and suffix not in YAML_SUFFIXES else "yolo"


def _with_all_classes(truth: GroundTruth, names: Classes | None) -> GroundTruth:
    """Return the truth with every class that its objects have declared, in the order to write."""
    classes = truth.classes
    undeclared = np.unique(truth.class_ids[positions(truth.class_ids, classes.ids) == ABSENT])
    if len(undeclared):
        all_names = [*classes.names, *map(str, undeclared.tolist())]
        classes = Classes(join_ids([classes.ids, undeclared]), names=all_names if classes.named else None)
    if names is not None and classes.named:
        return _renumbered(truth, classes, in_order(names))
    if not (classes.named or classes.declared or is_text(classes.ids)) and len(classes):
        # Bare class numbers are a detector's own, so those that do not occur keep their places.
        lowest, highest = int(classes.ids.min()), int(classes.ids.max())
        classes = Classes(range(highest + 1)) if lowest >= 0 and highest < _MOST_CLASS_NUMBERS else classes
    return truth.replace_unchecked(classes=in_order(classes))


def _renumbered(truth: GroundTruth, classes: Classes, wanted: Classes) -> GroundTruth:
    """Return the truth with its classes matched by name to the `wanted` ones."""
    own_rows = positions(truth.class_ids, classes.ids)
    used = np.bincount(own_rows, minlength=len(classes)) > 0
    rows = rows_by_name("--names", classes, wanted, used, wanted.ids, "rename one")
    if (missing := used & (rows == ABSENT)).any():
        raise InputError(f"the list of names lacks the class {classes.names[int(missing.argmax())]!r}")
    return truth.replace_unchecked(class_ids=wanted.ids[rows[own_rows]], classes=wanted)
