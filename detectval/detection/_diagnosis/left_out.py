"""What the input holds and the score does not take in. The default must never be a silent downgrade."""

from __future__ import annotations

import numpy as np

from detectval._shapes import IOU_TYPES, IouType
from detectval.data import Detections, GroundTruth
from detectval.data.internal import shapes_of
from detectval.detection._diagnosis.case import Case
from detectval.detection._protocols import PROTOCOLS, rules_for
from detectval.detection._scoping import PADDING_CLASS, padding_rows
from detectval.errors import InputError, Notice

_FEWEST_CROWDS = 3
_MANY_CROWDS, _MOSTLY_CROWDS = 0.2, 0.5  # of the annotations; COCO's share is 0.01
_FOUND_SHARE = 0.6  # of the crowds, that a single detection fits as it would one object


def _holds(table: GroundTruth | Detections, iou_type: IouType) -> bool:
    is_attached = iou_type.shape.replaces_box and iou_type.shape.field in shapes_of(table)
    return is_attached or iou_type.name in table.origin.shapes


def shapes(case: Case) -> Notice | None:
    sides: dict[str, GroundTruth | Detections] = {"ground truth": case.truth, "detections": case.detections}
    for iou_type in IOU_TYPES.values() if case.compares_boxes else ():
        holders = [name for name, table in sides.items() if _holds(table, iou_type)]
        if holders and iou_type.shape.lost_as_boxes:
            return Notice(
                "shapes-unused",
                f"In the {' and the '.join(holders)} there are {iou_type.shape.lost_as_boxes}. To score the "
                f"{iou_type.noun}, pass --iou-type {iou_type.name}.",
            )
    return None


def protocol_facts(case: Case) -> Notice | None:
    in_use = PROTOCOLS[case.rules.protocol].own_facts
    for name, protocol in PROTOCOLS.items():
        if protocol.own_facts not in (None, in_use) and (facts := protocol.own_facts(case.truth)):
            try:
                ap = case.rescored(rules=rules_for(name, iou_type=case.rules.iou_type)).metrics["AP"]
                fix = f"With --protocol {name}, {case.would_be(ap)}"
            except InputError:
                fix = f"They are used by --protocol {name}"
            return Notice(
                "truth-fields-unused",
                f"The ground truth has {facts}. The {case.rules.protocol} protocol takes every class to be "
                f"labelled everywhere, so right detections can count as false alarms. {fix}.",
            )
    return None


def crowds(case: Case) -> Notice | None:
    """CVAT exports every brush mask as a crowd, and so most objects drop out of the score."""
    truth, count = case.truth, np.count_nonzero(case.truth.crowd)
    if case.rules.crowds in ("counted", "group") or count < max(_FEWEST_CROWDS, _MANY_CROWDS * len(truth)):
        return None
    if truth.origin.layout == "stated":
        return None  # not a COCO file, and so the regions that a benchmark means to be ignored
    as_objects = case.rescored(truth=truth.replace_unchecked(crowd=np.zeros_like(truth.crowd)))
    partners = as_objects._table.partners(case.loosest).objects
    found = np.count_nonzero(truth.crowd[partners[partners >= 0]])
    if count < _MOSTLY_CROWDS * len(truth) and found < _FOUND_SHARE * count:
        return None
    return Notice(
        "many-crowds",
        f"{count:,} of {len(truth):,} annotations are marked as crowds, so they are not objects to find. "
        f"CVAT marks every brush mask so. If they are single objects, set iscrowd to 0, and "
        f"{case.would_be(as_objects.metrics['AP'])}.",
    )


def padding(case: Case) -> Notice | None:
    """Batches of a fixed size are filled up with rows of class -1."""
    tables, class_ids = (case.truth, case.detections), case.scope.classes.ids.tolist()
    if PADDING_CLASS not in class_ids:
        objects, detections = (len(padding_rows(table)) for table in tables)
        message = (
            f"{objects:,} objects and {detections:,} detections have the class {PADDING_CLASS} and no size "
            "or no score. They are taken for padding, and are not scored."
        )
        return Notice("padding-rows", message) if objects or detections else None
    if case.truth.classes.declared or len(class_ids) == 1:
        return None
    return Notice(
        "padding-rows",
        f"Some rows have the class {PADDING_CLASS}, which is scored like any other. If they are padding, or "
        "objects to ignore, leave them out.",
    )
