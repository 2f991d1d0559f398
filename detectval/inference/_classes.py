"""Which class of a data set each class of a model stands for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detectval._arrays import Array
from detectval.data import Classes, Detections
from detectval.data.internal import ABSENT, is_text
from detectval.errors import InputError, Notice, warn
from detectval.io.internal import composed, in_order

_COCO_NAMES = (
    "person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign "
    "parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag "
    "tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard "
    "tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot "
    "hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote "
    "keyboard cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear "
    "hair_drier toothbrush"
)
_NAMES_SHOWN = 5
_ADVICE = "give the model's class names, in its own order, with --model-names"


@dataclass(frozen=True, eq=False)
class ClassMap:
    rule: str  # "name", "position" or "number"
    ids: Array  # the data set's class ids
    rows: Array  # for each class of the model, its place in `ids`, or ABSENT
    warnings: tuple[Notice, ...] = ()

    def apply(self, found: Detections) -> Detections:
        """Under the data set's class ids, without the classes that it lacks."""
        if self.rule == "number" or not len(found):
            return found
        if (highest := found.class_ids.max()) >= len(self.rows) or found.class_ids.min() < 0:
            raise InputError(f"the model found class {highest}, beyond the {len(self.rows)} known; {_ADVICE}")
        rows = self.rows[found.class_ids]
        return found[rows != ABSENT]._with(class_ids=self.ids[rows[rows != ABSENT]])


def map_classes(names: Sequence[str] | None, count: int | None, classes: Classes) -> ClassMap:
    """By name where both sides have names and share some, else by position."""
    classes = in_order(classes)
    theirs = list(map(_key, classes.names)) if classes.named or is_text(classes.ids) else []
    if names and set(map(_key, names)) & set(theirs):
        return _by_name(list(map(_key, names)), theirs, classes)
    coco = list(map(_key, _COCO_NAMES.split()))
    if not names and count == len(coco) and theirs and theirs != coco and _nested(set(theirs), set(coco)):
        mapped = _by_name(coco, theirs, classes)
        notice = warn(
            "coco-classes-assumed", f"the model's 80 classes are taken for COCO's; if not, {_ADVICE}"
        )
        return ClassMap("name", classes.ids, mapped.rows, (notice, *mapped.warnings))
    return _by_position(names if theirs else None, count or len(classes), classes, counted=count is not None)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", composed(name)).casefold()


def _nested(first: set[str], second: set[str]) -> bool:
    return first <= second or second <= first


def _by_name(ours: list[str], theirs: list[str], classes: Classes) -> ClassMap:
    if ours == theirs:
        return ClassMap("name", classes.ids, np.arange(len(ours)))
    counts = Counter(theirs)
    if repeated := [name for name in ours if counts[name] > 1]:
        raise InputError(
            f"several classes of the data set are called {repeated[0]!r}; give each its own name"
        )
    places = {name: place for place, name in enumerate(theirs)}
    rows = np.array([places.get(name, ABSENT) for name in ours])
    unmatched = sorted(set(range(len(theirs))) - set(rows.tolist()))
    if not unmatched:
        return ClassMap("name", classes.ids, rows)
    shared = np.flatnonzero(rows != ABSENT)
    if len(ours) == len(theirs) and len(shared) > len(unmatched) and (rows[shared] == shared).all():
        # One list in two spellings, such as "motorbike" and "motorcycle".
        pairs = _some([f"{ours[place]} = {classes.names[place]}" for place in unmatched])
        notice = warn("classes-by-position", f"classes whose names differ are paired by position: {pairs}")
        return ClassMap("position", classes.ids, np.arange(len(ours)), (notice,))
    missing = _some([classes.names[place] for place in unmatched])
    message = f"the model has no class called {missing}, so those objects are missed; to rename, {_ADVICE}"
    return ClassMap("name", classes.ids, rows, (warn("classes-not-in-model", message),))


def _by_position(names: Sequence[str] | None, count: int, classes: Classes, *, counted: bool) -> ClassMap:
    if not classes.declared and not is_text(classes.ids) and (not counted or (classes.ids < count).all()):
        # Labels with no list of classes show only those that occur, under the model's own numbers.
        return ClassMap("number", classes.ids, np.arange(count))
    if count != len(classes):
        raise InputError(
            f"the model has {count} classes and the data set {len(classes)}, with no name shared; {_ADVICE}"
        )
    warnings: tuple[Notice, ...] = ()
    if names:
        pairs = _some([f"{ours} = {theirs}" for ours, theirs in zip(names, classes.names, strict=True)])
        warnings = (warn("classes-by-position", f"no class name is shared, so position pairs them: {pairs}"),)
    return ClassMap("position", classes.ids, np.arange(count), warnings)


def _some(names: list[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
