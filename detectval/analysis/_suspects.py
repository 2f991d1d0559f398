"""Labels that are probably wrong, ranked by how seldom the model itself errs in that way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._document import plain
from detectval.analysis._matching import NONE, Matching, matching_of
from detectval.data._ids import Id
from detectval.detection import Evaluation
from detectval.ops import box_iou

Kind: TypeAlias = Literal["missing", "wrong_class", "misplaced", "spurious"]
Xywh: TypeAlias = tuple[float, ...]

_LEAST_SUSPICION = 0.01
_SAME_OBJECT = 0.5


@dataclass(frozen=True)
class Suspect:
    """A label that may be wrong or absent, and what should stand in its place.

    `box` and `class_name` are the label's or, if it is missing, the detection's. Boxes are xywh in pixels.
    A spurious label has no proposed box or class: the proposal is to remove it.
    """

    image_id: Id
    file_name: str | None
    kind: Kind
    box: Xywh
    class_name: str
    suspicion: float  # from 0 to 1
    object_row: int | None  # its row in the truth; None if it is missing
    proposed_box: Xywh | None
    proposed_class_name: str | None
    proposed_class_id: Id | None

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self))


class Candidates(NamedTuple):
    """Suspects of one kind: entries of the match table and rows of the truth. Either may be NONE."""

    entries: Array
    objects: Array
    suspicions: Array


def find_suspects(evaluations: Sequence[Evaluation]) -> tuple[Suspect, ...]:
    """Return the suspect labels by falling suspicion, from one or more models scored on the same truth."""
    found = [_suspects_of(matching_of(result, None)) for result in evaluations]
    merged: dict[Id, list[Suspect]] = {}
    for suspect in sorted((each for own in found for each in own), key=lambda each: -each.suspicion):
        share, others = suspect.suspicion / len(found), merged.setdefault(suspect.image_id, [])
        place = next((place for place, other in enumerate(others) if _agree(suspect, other)), None)
        if place is None:
            others.append(replace(suspect, suspicion=share))
        else:
            others[place] = replace(others[place], suspicion=min(others[place].suspicion + share, 1))
    return tuple(sorted((each for own in merged.values() for each in own), key=lambda each: -each.suspicion))


def _agree(one: Suspect, other: Suspect) -> bool:
    if one.object_row is not None or other.object_row is not None:
        return one.object_row == other.object_row
    overlap = box_iou([one.box], [other.box], box_format="xywh").item()
    return one.class_name == other.class_name and overlap >= _SAME_OBJECT


def _suspects_of(matching: Matching) -> list[Suspect]:
    scope, evidence = matching.table.scope, Evidence(matching)
    images, classes, class_ids = scope.images, scope.classes.names, scope.classes.ids.tolist()
    image_ids, suspects = images.ids.tolist(), []
    for kind, candidates in evidence.by_kind().items():
        kept = candidates.suspicions >= _LEAST_SUSPICION
        for entry, row, suspicion in zip(*(column[kept].tolist() for column in candidates), strict=True):
            if row != NONE:
                image, box, label = (
                    scope.object_images[row],
                    scope.truth.boxes[row],
                    scope.object_classes[row],
                )
            if entry != NONE:
                found = matching.rows[entry]
                new_box, new_label = scope.detections.boxes[found], scope.detection_classes[found]
            if kind == "missing":
                image, box, label = matching.images[entry], new_box, new_label
            elif kind == "wrong_class":
                new_box = box
            suspects.append(
                Suspect(
                    image_ids[image],
                    images.file_names[image] if images.file_names else None,
                    kind,
                    tuple(box.tolist()),
                    classes[label],
                    suspicion,
                    None if row == NONE else row,
                    None if entry == NONE else tuple(new_box.tolist()),
                    None if entry == NONE else classes[new_label],
                    None if entry == NONE else class_ids[new_label],
                )
            )
    return suspects


class Evidence:
    def __init__(self, matching: Matching) -> None:
        self._matching = matching

    def by_kind(self) -> dict[Kind, Candidates]:
        matching = self._matching
        near, scores = matching.neighbours, matching.scores.clip(0, 1)
        own, other = near.own_class, near.other_class
        missing = np.flatnonzero(matching.false_alarm & (near.labelled.similarities < 0.2))
        wrong = np.flatnonzero(matching.false_alarm & (other.similarities >= 0.5))
        wrong = wrong[matching.hit_by[other.objects[wrong]] == NONE]
        off = np.flatnonzero(matching.false_alarm & (own.similarities >= 0.2))
        off = off[matching.hit_by[own.objects[off]] == NONE]
        unseen = np.setdiff1d(np.flatnonzero(matching.counted), near.labelled.objects)
        return {
            "missing": Candidates(missing, np.full(len(missing), NONE), scores[missing]),
            "wrong_class": Candidates(wrong, other.objects[wrong], scores[wrong]),
            "misplaced": Candidates(off, own.objects[off], scores[off] * (1 - own.similarities[off])),
            "spurious": Candidates(np.full(len(unseen), NONE), unseen, np.full(len(unseen), 0.05)),
        }
