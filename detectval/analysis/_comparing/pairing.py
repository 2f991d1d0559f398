"""What two evaluations must share before they can be compared, and how their warnings are told apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from detectval._arrays import Array
from detectval.detection import Evaluation
from detectval.detection.internal import MatchTable, match_table
from detectval.errors import InputError, Notice


def require_same_test(one: Evaluation, other: Evaluation, both: str) -> None:
    first, second = match_table(one), match_table(other)
    if differing := [name for name, rule in vars(first.rules).items() if rule != getattr(second.rules, name)]:
        raise InputError(f"{both} differ in their {differing[0]}; evaluate both with the same settings")
    images, others = first.scope.images, second.scope.images
    if images.declared and others.declared and not np.array_equal(images.ids, others.ids):
        raise InputError(f"{both} were scored on different images; a paired comparison needs the same ones")
    if not all(map(np.array_equal, _sorted_objects(first)[1:], _sorted_objects(second)[1:])):
        raise InputError(f"{both} were scored against different objects; use the same truth and classes")


def paired_objects(one: Evaluation, other: Evaluation) -> tuple[Array, Array]:
    """The objects that count, as rows of each one's truth, which may list them in an order of its own."""
    return _sorted_objects(match_table(one))[0], _sorted_objects(match_table(other))[0]


def _sorted_objects(table: MatchTable) -> tuple[Array, ...]:
    """Their rows, and then what tells them apart."""
    counted, truth = table.object_counted[0], table.scope.truth
    rows = table.object_rows[counted]
    labels = np.unique(table.object_classes[counted], return_inverse=True)[1]  # detections may add classes
    order = np.lexsort((*truth.boxes[rows].T, labels, table.scope.object_images[rows]))
    rows = rows[order]
    return rows, truth.image_ids[rows], labels[order], truth.boxes[rows]


def attributed(notices: Mapping[str, Sequence[Notice]]) -> list[Notice]:
    """Each contender's warnings under its name, but for those that all of them have, such as the truth's."""

    def named(name: str, notice: Notice) -> Notice:
        is_clear = f"/{notice.message.partition(': ')[0]}".endswith(f"/{name}")  # it starts with the path
        is_shared = all(notice in others for others in notices.values())
        return notice if is_clear or is_shared else Notice(notice.code, f"{name}: {notice.message}")

    return list(dict.fromkeys(named(name, notice) for name, own in notices.items() for notice in own))
