"""From any format to COCO, YOLO or VOC, with a warning for all that does not arrive."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import require_choice
from detectval._document import document
from detectval._files import PathLike, protecting_inputs
from detectval.data import Classes, GroundTruth
from detectval.data.internal import ABSENT, is_text, join_ids, positions
from detectval.data.joining import has_nominal_sizes, in_order, rows_by_name, suffix_of
from detectval.errors import InputError, Notice, collecting
from detectval.io._disk.image_files import sizes_of
from detectval.io._disk.names import YAML_SUFFIXES, Names, as_classes
from detectval.io._formats import format_named, recognise
from detectval.io._losses import lose
from detectval.io._reading import read_truth, truth_request

_TARGETS = ("coco", "yolo", "voc")
_MOST_CLASS_NUMBERS = 100_000


@dataclass(frozen=True, repr=False)
class Conversion:
    """What was written. `metrics` counts it, and `warnings` name what the target does not hold."""

    target: Path
    format: str
    metrics: dict[str, int]
    warnings: tuple[Notice, ...]

    def to_dict(self) -> dict[str, Any]:
        settings = {"target": self.target, "format": self.format}
        return document(metrics=self.metrics, warnings=self.warnings, settings=settings)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.metrics.items())
        return f"Conversion({counts}, as {self.format} in {self.target})"


@protecting_inputs()
def convert(
    source: PathLike | GroundTruth,
    target: PathLike,
    *,
    to: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    names: Names | None = None,
    box_format: str | None = None,
) -> Conversion:
    """Write ground truth as "coco", "yolo" or "voc"; by default, as the target's name suggests.

    `names` also sets the order of the classes. The other options are those of read_ground_truth.
    """
    target = Path(target)
    to = to or format_of(target)
    require_choice(to, "to", _TARGETS)
    if isinstance(source, GroundTruth):
        truth = source
        unread = [name for name in ("masks", "keypoints") if getattr(truth, name) is not None]
    else:
        # A source that is one split already lends only the target the split's name.
        has_splits = os.path.isdir(source) or suffix_of(source) in YAML_SUFFIXES
        truth = read_truth(source, truth_request(split if has_splits else None, images, names, box_format))
        member, read = recognise(Path(source), scored=False)
        shapes, others = member.extras(read, truth)
        unread = ["masks" if name == "segm" else name for name in (*shapes, *others)]
    if has_nominal_sizes(truth.images):
        raise InputError(f"{source}: converting needs the images' sizes; name their folder with --images")
    sizes = sizes_of(truth.images, np.arange(len(truth.images)), skip_unreadable=True)
    truth = _with_all_classes(truth._with(images=truth.images._with(sizes=sizes)), names)
    with collecting() as notices:
        if unread:
            message = f"only boxes are converted, so the source's {' and '.join(unread)} are left out"
            lose(target, "shapes-not-converted", message)
        written = format_named(to).write(target, truth, split or "val")
    metrics = {"images": len(truth.images), "objects": written.objects, "classes": len(truth.classes)}
    return Conversion(written.path, to, metrics, (*truth.warnings, *notices))


def format_of(target: Path) -> str:
    suffix = suffix_of(target)
    if suffix in (".json", ".gz"):
        return "coco"
    if suffix in (".xml", ".txt", ".csv", ".tsv", ".parquet", ".jsonl"):
        raise InputError(f"{target}: the target must be a .json file (COCO), or a folder (YOLO or VOC)")
    looks_like_voc = (
        re.search("voc|xml|^annotations$", target.name.lower()) and "yolo" not in target.name.lower()
    )
    return "voc" if looks_like_voc and suffix not in YAML_SUFFIXES else "yolo"


def _with_all_classes(truth: GroundTruth, names: Names | None) -> GroundTruth:
    """The truth with every class that its objects have declared, in the order to write."""
    classes = truth.classes
    undeclared = np.unique(truth.class_ids[positions(truth.class_ids, classes.ids) == ABSENT])
    if len(undeclared):
        all_names = [*classes.names, *map(str, undeclared.tolist())]
        classes = Classes(join_ids([classes.ids, undeclared]), names=all_names if classes.named else None)
    if names is not None and classes.named:
        return _renumbered(truth, classes, in_order(as_classes(names)))
    if not (classes.named or classes.declared or is_text(classes.ids)) and len(classes):
        # Bare class numbers are a detector's own, so those that do not occur keep their places.
        lowest, highest = int(classes.ids.min()), int(classes.ids.max())
        classes = Classes(range(highest + 1)) if lowest >= 0 and highest < _MOST_CLASS_NUMBERS else classes
    return truth._with(classes=in_order(classes))


def _renumbered(truth: GroundTruth, classes: Classes, wanted: Classes) -> GroundTruth:
    own_rows = positions(truth.class_ids, classes.ids)
    used = np.bincount(own_rows, minlength=len(classes)) > 0
    rows = rows_by_name("--names", classes, wanted, used, wanted.ids, "rename one")
    if (missing := used & (rows == ABSENT)).any():
        raise InputError(f"the list of names lacks the class {classes.names[int(missing.argmax())]!r}")
    return truth._with(class_ids=wanted.ids[rows[own_rows]], classes=wanted)
