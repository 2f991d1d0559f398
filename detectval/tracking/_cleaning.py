"""Which objects count, and which tracked boxes are deleted before scoring."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, settle
from detectval._shapes import Similarity
from detectval.data import GroundTruth
from detectval.errors import InputError
from detectval.formats._tracks import MOT_CLASS, NO_CLASS
from detectval.tracking._assignment import NONE, assign
from detectval.tracking._metrics import HIT_IOU
from detectval.tracking._overlaps import EPS, Overlaps

# The distractors: a person on a vehicle, a static person, a distractor, a reflection and a motorless vehicle.
PROTOCOLS = {"mot15": (), "mot17": (2, 7, 8, 12), "mot20": (2, 6, 7, 8, 12)}
_PEDESTRIAN, _LAST_CLASS = 1, 13


class Cleaning(NamedTuple):
    """What becomes of each of the truth's rows."""

    protocol: str
    counts: Array
    is_distractor: Array  # it absorbs the one box that is assigned to it
    is_region: Array  # it absorbs any number of boxes that match no object

    def applied_to(self, overlaps: Overlaps, similarity: Similarity) -> Overlaps:
        """Return the overlaps of the objects that count with the tracked boxes that stay."""
        rows, graph = overlaps.objects.rows, overlaps.graph
        counts, is_distractor, is_region = self.counts[rows], self.is_distractor[rows], self.is_region[rows]
        if counts.all():
            return overlaps
        stays = np.ones(graph.column_count, bool)
        if is_region.any():
            is_to_region = overlaps.for_each_pair(is_region)
            columns, regions = graph.columns[is_to_region], overlaps.for_each_pair(rows)[is_to_region]
            shares = similarity(overlaps.tracked.rows[columns], regions, np.ones(len(regions), bool))
            stays[columns[shares > HIT_IOU + EPS]] = False
            overlaps.ious[is_to_region] = 0
        if is_distractor.any() or not stays.all():
            pairs = assign(graph, overlaps.ious, HIT_IOU - EPS)
            is_paired = pairs != NONE
            stays[graph.columns[pairs[is_paired]]] = ~is_distractor[is_paired]
        return overlaps.cut_down(counts, stays)


def choose_cleaning(truth: GroundTruth, sequences: tuple[str, ...], protocol: str | None) -> Cleaning:
    """Decide whose rules clean this truth. Only MOT's rows have distractors, and only others have regions."""
    labels, nothing = truth.fields.get(MOT_CLASS), np.zeros(len(truth), bool)
    has_distractors = False
    if labels is not None and len(truth.classes) == 1:
        has_distractors = bool((labels != NO_CLASS).any() and (truth.crowd | (labels <= _PEDESTRIAN)).all())
    is_mot20 = {name.upper().startswith("MOT20") for name in sequences}
    if protocol is None and has_distractors and len(is_mot20) > 1:
        raise InputError("only some sequences are MOT20's, whose cleaning differs; choose with --protocol")
    stated = "mot15" if not has_distractors else "mot20" if is_mot20 == {True} else None
    protocol = settle("protocol", user=protocol, file=stated, default="mot17")
    if labels is None:
        if truth.crowd.any():
            decide("crowds", "ignored", "default", "Unmatched boxes that lie mostly in a crowd are deleted.")
        return Cleaning(protocol, ~truth.crowd, nothing, truth.crowd)
    if not PROTOCOLS[protocol]:
        return Cleaning(protocol, ~truth.crowd, nothing, nothing)
    if (unknown := (labels < _PEDESTRIAN) | (labels > _LAST_CLASS)).any():
        label = labels[unknown][0]
        raise InputError(
            f"{protocol} cleans by MOTChallenge's classes 1 to {_LAST_CLASS}, but the ground truth has "
            f"{'a row without one' if label == NO_CLASS else f'the class {label}'}; pass --protocol mot15"
        )
    counts = ~truth.crowd & (labels == _PEDESTRIAN)
    return Cleaning(protocol, counts, np.isin(labels, PROTOCOLS[protocol]), nothing)
