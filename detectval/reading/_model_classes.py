"""Which class of a data set each class of a model stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._text import listing
from detectval.data._ids import ABSENT, COCO_IDS, is_text
from detectval.data._lists import Classes, in_order, normalise_name
from detectval.data._rows import Detections, GroundTruth, detector_classes
from detectval.errors import InputError, warn
from detectval.reading._classes import rows_by_name
from detectval.reading._merging import merged_classes, merged_ids, renamed, unmerged, warn_of_unknown_names

_COCO_NAMES = (
    "person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign "
    "parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag "
    "tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard "
    "tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot "
    "hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote "
    "keyboard cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear "
    "hair_drier toothbrush"
)
_ADVICE = "give the model's class names, in its own order, with --model-names"


@dataclass(frozen=True, eq=False)
class ClassMap:
    rule: str  # "name", "position" or "number"
    ids: Array  # the data set's class ids
    rows: Array  # for each class of the model, its place in `ids`, or ABSENT

    def apply(self, found: Detections) -> Detections:
        """Return the detections under the data set's class ids, without the classes that it lacks."""
        if self.rule == "number" or not len(found):
            return found
        if (highest := found.class_ids.max()) >= len(self.rows) or found.class_ids.min() < 0:
            raise InputError(f"the model found class {highest}, beyond the {len(self.rows)} known; {_ADVICE}")
        rows = self.rows[found.class_ids]
        return found[rows != ABSENT].replace_unchecked(class_ids=self.ids[rows[rows != ABSENT]])


def map_classes(names: Sequence[str] | None, count: int | None, truth: GroundTruth) -> ClassMap:
    """Pair a model's classes with the truth's: by name where they share some, else by position."""
    if not truth.origin.renames:
        return _paired(names, count, truth)
    own = names or (_COCO_NAMES.split() if count == len(COCO_IDS) else ())
    warn_of_unknown_names(truth, own)
    classes, own = in_order(merged_classes(truth)), renamed(own, truth)
    is_named = classes.named or is_text(classes.ids)
    if is_named and not set(map(normalise_name, own)).isdisjoint(map(normalise_name, classes.names)):
        if not names:
            _decide_on_coco()
        return _by_name(own, classes, truth.class_ids)
    mapping = _paired(names, count, unmerged(truth))
    return replace(mapping, ids=merged_ids(mapping.ids, truth))


def _paired(names: Sequence[str] | None, count: int | None, truth: GroundTruth) -> ClassMap:
    classes = in_order(truth.classes) if count == len(truth.classes) else detector_classes(truth)
    theirs = list(map(normalise_name, classes.names)) if classes.named or is_text(classes.ids) else []
    if names and set(map(normalise_name, names)) & set(theirs):
        return _by_name(names, classes, truth.class_ids)
    coco = list(map(normalise_name, _COCO_NAMES.split()))
    # With 80 classes of its own, a data set that shares only some names may be what the model was made for.
    is_coco = set(theirs) <= set(coco) if len(classes) == len(coco) else not set(theirs).isdisjoint(coco)
    if not names and count == len(coco) and theirs and theirs != coco and is_coco:
        _decide_on_coco()
        return _by_name(_COCO_NAMES.split(), classes, truth.class_ids)
    return _by_position(names if theirs else None, count or len(classes), classes, counted=count is not None)


def _decide_on_coco() -> None:
    decide(
        "model-names",
        "coco",
        "evidence",
        f"the model's 80 classes are taken for COCO's; if not, {_ADVICE}",
    )


def _by_name(names: Sequence[str], classes: Classes, labelled: Array) -> ClassMap:
    own = Classes(range(len(names)), names=names)
    if list(map(normalise_name, names)) == list(map(normalise_name, classes.names)):
        return ClassMap("name", classes.ids, own.ids)
    rows = rows_by_name(
        "the model", own, classes, np.ones(len(own), bool), labelled, "give each its own name"
    )
    shared = np.flatnonzero(rows != ABSENT)
    found = {normalise_name(classes.names[row]) for row in rows[shared]}
    unmatched = [row for row, name in enumerate(classes.names) if normalise_name(name) not in found]
    if len(own) == len(classes) and len(shared) > len(unmatched) > 0 and (rows[shared] == shared).all():
        # One list in two spellings, such as "motorbike" and "motorcycle".
        pairs = listing([f"{names[row]} = {classes.names[row]}" for row in unmatched], repr)
        decide(
            "classes-paired-by",
            "position",
            "evidence",
            f"classes whose names differ are paired by position: {pairs}",
        )
        return ClassMap("position", classes.ids, own.ids)
    if missed := [classes.names[row] for row in unmatched]:
        message = f"the model has no class called {listing(missed, repr)}, so those objects are missed"
        warn("classes-not-in-model", f"{message}; to rename, {_ADVICE}")
    if lacking := [name for name, row in zip(names, rows, strict=True) if row == ABSENT]:
        note = f"the model's classes that the data set lacks are left out: {listing(lacking, repr)}"
        decide("model-classes-left-out", len(lacking), "evidence", note)
    return ClassMap("name", classes.ids, rows)


def _by_position(names: Sequence[str] | None, count: int, classes: Classes, *, counted: bool) -> ClassMap:
    if not classes.declared and not is_text(classes.ids) and (not counted or (classes.ids < count).all()):
        # Labels with no list of classes show only those that occur, under the model's own numbers.
        return ClassMap("number", classes.ids, np.arange(count))
    if count != len(classes):
        raise InputError(
            f"the model has {count} classes and the data set {len(classes)}, with no name shared; {_ADVICE}"
        )
    if names:
        pairs = listing(
            [f"{ours} = {theirs}" for ours, theirs in zip(names, classes.names, strict=True)], repr
        )
        decide(
            "classes-paired-by",
            "position",
            "default",
            f"no class name is shared, so position pairs them: {pairs}",
        )
    return ClassMap("position", classes.ids, np.arange(count))
