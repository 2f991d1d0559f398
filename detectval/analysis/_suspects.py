"""Labels that are probably wrong, in one ranked list, each with a proposed fix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from detectval._document import plain
from detectval.analysis._matching import NONE, Matching, matching_of
from detectval.analysis._suspicion import SAME_OBJECT, Candidates, Evidence
from detectval.data._ids import Id
from detectval.detection import Evaluation

Kind: TypeAlias = Literal["missing", "wrong_class", "misplaced", "spurious"]
Xywh: TypeAlias = tuple[float, ...]

_LEAST_SUSPICION = 0.01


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


def find_suspects(evaluations: Sequence[Evaluation]) -> tuple[Suspect, ...]:
    """Return the suspect labels by falling suspicion, from one or more models scored on the same truth.

    A label is listed once, with the likeliest fix. Its suspicion is the mean over the models, so one that
    only some of them doubt ranks lower.
    """
    own = [_suspects_of(matching_of(result, None)) for result in evaluations]
    everyones = [(suspect, model) for model, suspects in enumerate(own) for suspect in suspects]
    # For each label, or each image's missing ones: the likeliest suspects, with each model's suspicion.
    places: dict[tuple[Id, int | None], list[tuple[Suspect, dict[int, float]]]] = {}
    for suspect, model in sorted(everyones, key=lambda each: -each[0].suspicion):
        known = places.setdefault((suspect.image_id, suspect.object_row), [])
        votes = next((votes for other, votes in known if _iou(suspect.box, other.box) >= SAME_OBJECT), None)
        if votes is None:
            known.append((suspect, votes := {}))
        votes.setdefault(model, suspect.suspicion)
    merged = (
        replace(suspect, suspicion=sum(votes.values()) / len(own))
        for known in places.values()
        for suspect, votes in known
    )
    return tuple(sorted(merged, key=lambda suspect: -suspect.suspicion))


def _iou(one: Xywh, other: Xywh) -> float:
    """Return the IoU of two boxes, which is 1 for the same box even if it is empty."""
    across, down = (min(one[i] + one[i + 2], other[i] + other[i + 2]) - max(one[i], other[i]) for i in (0, 1))
    shared = max(across, 0) * max(down, 0)
    return shared / (one[2] * one[3] + other[2] * other[3] - shared) if shared else float(one == other)


def _suspects_of(matching: Matching) -> list[Suspect]:
    evidence, scope = Evidence(matching), matching.table.scope
    by_kind: dict[Kind, Candidates] = {
        "missing": evidence.missing(),
        "wrong_class": evidence.wrong_class(),
        "misplaced": evidence.misplaced(),
        "spurious": evidence.spurious(),
    }
    image_ids, file_names = scope.images.ids.tolist(), scope.images.file_names
    class_ids, names = scope.classes.ids.tolist(), scope.classes.names

    def describe(kind: Kind, entry: int, row: int, suspicion: float) -> Suspect:
        proposal: tuple[Xywh, str, Id] | tuple[None, None, None] = None, None, None
        if entry != NONE:
            found = matching.rows[entry]
            box, label = scope.detections.boxes[found], scope.detection_classes[found]
            image, proposal = matching.images[entry], (tuple(box.tolist()), names[label], class_ids[label])
        if row != NONE:
            image, box, label = scope.object_images[row], scope.truth.boxes[row], scope.object_classes[row]
        suspect = Suspect(
            image_ids[image],
            file_names[image] if file_names else None,
            kind,
            tuple(box.tolist()),
            names[label],
            suspicion,
            None if row == NONE else row,
            *proposal,
        )
        return replace(suspect, proposed_box=suspect.box) if kind == "wrong_class" else suspect

    suspects = []
    for kind, each in by_kind.items():
        columns = each.entries, each.objects, each.suspicions
        listed = (column[each.suspicions >= _LEAST_SUSPICION].tolist() for column in columns)
        suspects += [describe(kind, *values) for values in zip(*listed, strict=True)]
    return suspects
