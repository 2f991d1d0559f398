"""Boxes, classes or image ids that mean something other than what their format says.

Other readings are tried on a small sample. The best is believed only if it gains more there than chance
would, and then also lifts the real AP, which a weak model's boxes do under no reading.
"""

from __future__ import annotations

import math

import numpy as np

from detectval._arrays import Array
from detectval._shapes import IOU_TYPES, Masks, Shape
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT, is_text, positions
from detectval.data._lists import in_order
from detectval.data._origin import Origin
from detectval.data._rows import shape_of, shapes_of
from detectval.detection._diagnosis.case import LEAST_AP_GAIN, Case, Fault, Finding
from detectval.errors import Notice
from detectval.reading._boxes import BoxReading, better_box_reading, looks_normalised
from detectval.reading._images import ids_as_stems
from detectval.reading._numbering import better_class_reading, relabelling
from detectval.reading._overlaps import CONSISTENT_SHARE, OverlapSample

_SOUND_AP = 0.5  # at the loosest threshold; misread boxes stay far below it
_FAILED_AP = 0.1
_SAMPLE = 1000
_FEWEST = 3  # objects and detections of a class
_LEAST_CLASS_GAIN = 0.1  # in the AP of a class that is put right
_SAME_CLASS_SHARE = 0.5  # of a name's most confident detections, that lie on the other name's objects


def boxes_and_classes(case: Case) -> tuple[Finding, Finding]:
    """Look for a better reading of the boxes and of the class ids. Either fault may hide the other."""
    truth, found = case.truth, case.detections
    if not len(found) or math.isnan(case.ap) or not _is_suspicious(case):
        return None, None
    if single := _one_class_for_all(case):
        return None, single
    sample = OverlapSample(truth, found.image_ids, found.scores)
    if case.compares_boxes and not found.origin.from_model:
        boxes, overlaps = better_box_reading(sample, found)
    else:
        boxes, overlaps = None, sample.overlaps(found.boxes[sample.rows])
    classes = None if case.rules.class_agnostic else better_class_reading(sample, overlaps, found, truth)
    if boxes and boxes.of_truth:
        truth = truth.replace_unchecked(boxes=_reread(boxes, truth, truth))
        truth = truth.replace_unchecked(areas=np.abs(truth.boxes[:, 2] * truth.boxes[:, 3]))
    elif boxes:
        found = found.replace_unchecked(boxes=_reread(boxes, found, truth))
    if classes:
        found = found.replace_unchecked(class_ids=classes.apply(found.class_ids))
    ap = case.ap_with(truth=truth, detections=found) if boxes or classes else case.ap
    if not (case.is_clear_gain(ap) or (classes and ap > case.ap + LEAST_AP_GAIN)):
        return _different_units(case), None
    findings = []
    if boxes:
        owner = "ground truth's" if boxes.of_truth else "detections'"
        findings.append(f"The {owner} boxes look like {boxes.looks_like}")
    if classes:
        findings.append(f"The detections' class ids look like {classes.looks_like}")
    fixes = " and ".join(each.fix for each in (boxes, classes) if each)
    message = f"{'. '.join(findings)}; {fixes}, {case.would_be(ap)}."
    return boxes and Fault(boxes.code, message), classes and Fault("class-numbering", message)  # type: ignore[return-value]


def _loose_ap(case: Case) -> float:
    return float(case.loose_class_ap[case.table.object_counts[:, 0] > 0].mean())


def _is_suspicious(case: Case) -> bool:
    if _loose_ap(case) < _SOUND_AP:
        return True
    # Large boxes near the origin overlap well even when their far corner is taken for a size.
    sample = case.detections.boxes[:: len(case.detections) // _SAMPLE + 1]
    if (sample[:, 2:] >= sample[:, :2]).all():
        return True
    # A numbering can be right for the first classes and wrong for the rest.
    undetected = (case.table.object_counts[:, 0] > 0) & (np.diff(case.table.starts) == 0)
    return bool(undetected.any() or len(case.of_undeclared_class(case.detections)))


def _reread(reading: BoxReading, table: GroundTruth | Detections, truth: GroundTruth) -> Array:
    sizes = truth.images.sizes[positions(table.image_ids, truth.images.ids)]
    return np.ascontiguousarray(reading.apply(table.boxes, sizes))


def _different_units(case: Case) -> Fault | None:
    """Find fractions against pixels, which are wrong even where no image size is known to prove it."""
    if not case.compares_boxes or case.ap > 0 or case.detections.origin.from_model:
        return None
    truth_is, found_is = looks_normalised(case.truth.boxes), looks_normalised(case.detections.boxes)
    if truth_is and not found_is and case.detections.boxes.any():
        message = "The ground truth's boxes look normalised, but the detections' are in pixels. Scale either."
        return Fault("truth-normalised-boxes", message)
    message = "The detections' boxes look normalised, but the ground truth's are in pixels. Scale them."
    return Fault("normalised-boxes", message) if found_is and not truth_is else None


def misplaced_shapes(case: Case) -> Fault | None:
    """Find masks, poses or oriented boxes in other units or with y before x, by the boxes round them."""
    truth, found = case.truth, case.detections
    if IOU_TYPES[case.rules.iou_type].shape.field not in shapes_of(found) or found.origin.from_model:
        return None
    if not len(found) or math.isnan(case.ap) or _loose_ap(case) >= _SOUND_AP:
        return None
    shapes = shape_of(found, case.rules.iou_type)
    sample = OverlapSample(truth, found.image_ids, found.scores)
    bounds = found.boxes.copy()
    bounds[sample.rows] = _bounds(shapes[sample.rows])  # masks are slow to draw, so only the sample's are
    reading, _ = better_box_reading(sample, found.replace_unchecked(boxes=bounds, origin=Origin()))
    if reading is None or reading.of_truth:
        return None
    if reading.code == "box-format":
        mended, looks_like = _with_axes_swapped(shapes), "they have y before x; with the axes swapped back"
    else:  # a scale and an offset, which a unit square shows
        sizes = truth.images.sizes[positions(found.image_ids, truth.images.ids)]
        square = reading.apply(np.tile([0.0, 0, 1, 1], (len(found), 1)), sizes)
        mended = shapes.mapped(square[:, 2:], square[:, :2], sizes)
        looks_like = f"{reading.looks_like}; {reading.fix}"
    ap = case.ap_with(detections=found.replace_unchecked(**{shapes.field: mended}))
    message = f"The detections' {shapes.noun} look like {looks_like}, {case.would_be(ap)}."
    return Fault(reading.code, message) if case.is_clear_gain(ap) else None


def _bounds(shapes: Shape) -> Array:
    """Return the boxes round the shapes. A polygon's comes from its points, which may cover no pixel."""
    if not isinstance(shapes, Masks) or not shapes.is_polygon.all():
        return shapes.bounds()
    points = (np.vstack(shapes.polygons(row) or [np.zeros(2)]) for row in range(len(shapes)))
    return np.reshape([[*each.min(axis=0), *np.ptp(each, axis=0)] for each in points], (-1, 4))


def _with_axes_swapped(shapes: Shape) -> Shape:
    if not isinstance(shapes, Masks):
        points = shapes.public()
        return shapes.of(np.concatenate([points[..., 1::-1], points[..., 2:]], axis=2))
    if not shapes.is_polygon.all():
        return shapes
    rings = map(shapes.polygons, range(len(shapes)))
    return shapes.of([[ring[:, ::-1].ravel().tolist() for ring in each] for each in rings])


def exchanged_classes(case: Case) -> Finding:
    """Find classes in each other's places. The others score well, which hides them from the search above."""
    scope, table = case.scope, case.table
    is_judged = np.minimum(table.object_counts[:, 0], np.diff(table.starts)) >= _FEWEST
    failed = np.append(is_judged & (case.loose_class_ap < _FAILED_AP), False)  # the last is for ABSENT
    if np.count_nonzero(failed) < 2:
        return None
    sample, overlaps, ids = _sample(case, failed[scope.object_classes], failed[scope.detection_classes])
    found_ids, true_ids = sample.majority(overlaps, ids)
    # Places are exchanged only if each class that is taken moves on to another.
    moves = (found_ids.astype(str) != true_ids.astype(str)) & (positions(true_ids, found_ids) != ABSENT)
    moves &= positions(found_ids, true_ids) != ABSENT
    if not moves.any():
        return None
    reading = relabelling(found_ids[moves], true_ids[moves], others_stay=True)
    overlaps *= (positions(ids, found_ids[moves]) != ABSENT)[sample.pair_detections]
    as_given, mended = sample.fit(overlaps, ids), sample.fit(overlaps, reading.apply(ids))
    if mended < CONSISTENT_SHARE * sample.fit(overlaps) or not sample.beats(mended, as_given):
        return None
    if not sample.beats_guessing(mended, overlaps, int(moves.sum())):
        return None
    found = case.detections
    ap = case.ap_with(detections=found.replace_unchecked(class_ids=reading.apply(found.class_ids)))
    if (ap - case.ap) * np.count_nonzero(table.object_counts[:, 0]) < _LEAST_CLASS_GAIN * moves.sum():
        return None
    message = f"The detections' class ids look like {reading.looks_like}; {reading.fix}, {case.would_be(ap)}."
    return Fault("class-numbering", message)


def other_names(case: Case) -> Finding:
    """Find a name that the truth lacks on the objects of one that is never detected: sofa on couch."""
    found, classes, table = case.detections, case.truth.classes, case.table
    undetected = np.append((table.object_counts[:, 0] > 0) & (np.diff(table.starts) == 0), False)
    if not undetected.any() or case.rules.class_agnostic:
        return None
    unknown = np.flatnonzero(positions(found.class_ids, classes.ids) == ABSENT)
    ids, firsts = np.unique(found.class_ids[unknown], return_index=True)
    renamed, pairs = found.class_ids.astype(np.result_type(found.class_ids, classes.ids)), []
    for id_, row in zip(ids, unknown[firsts], strict=True):
        if (name := _written_name(found, row)) is None:
            continue
        sample, overlaps, _ = _sample(case, undetected[case.scope.object_classes], found.class_ids == id_)
        # Without a list of classes, a name may be missing from a small truth by chance.
        meant = _class_beneath(sample, overlaps, fewest=1 if classes.declared else _FEWEST)
        if meant is not None:
            renamed[found.class_ids == id_] = meant[0]
            pairs.append(f"{name!r} on {classes.names[positions(meant, classes.ids)[0]]!r}")
    if not pairs:
        return None
    ap = case.ap_with(detections=found.replace_unchecked(class_ids=renamed))
    return Fault(
        "unknown-class-names",
        f"Detections of a class that the ground truth lacks lie on objects of one that is never detected "
        f"({', '.join(pairs)}). If they are the same, give them one name with --map, and "
        f"{case.would_be(ap)}.",
    )


def numbers_of_another_list(case: Case) -> Finding:
    """Find numbers beyond the truth's list on the objects of classes that fail: COCO's 16 on dogs."""
    found, rows = case.detections, case.of_undeclared_class(case.detections)
    failed = np.append((case.table.object_counts[:, 0] > 0) & (case.loose_class_ap < _FAILED_AP), False)
    if not failed.any() or case.rules.class_agnostic:
        return None
    ids, firsts = np.unique(found.class_ids[rows], return_index=True)
    for id_, row in zip(ids.tolist(), rows[firsts], strict=True):
        if _written_name(found, row) is not None:
            continue
        sample, overlaps, _ = _sample(case, failed[case.scope.object_classes], found.class_ids == id_)
        if (meant := _class_beneath(sample, overlaps, fewest=2)) is not None:
            name = case.scope.classes.names[positions(meant, case.scope.classes.ids)[0]]
            return Fault(
                "class-numbering",
                f"The detections follow another list of classes: their class {id_}, which the ground truth "
                f"lacks, lies on its {name!r}. Pass the detector's own list with --names.",
            )
    return None


def _one_class_for_all(case: Case) -> Finding:
    """Find detections of the first class that lie on all objects, as after training with single_cls.

    A barely trained model gives these too. So it is a fault only where the class is a bare position in the
    detector's own list, which may hold just that one.
    """
    found, is_detected = case.detections, np.diff(case.table.starts) > 0
    if (
        case.rules.class_agnostic
        or is_detected.sum() != 1
        or not case.table.object_counts[~is_detected].any()
    ):
        return None
    if (found.class_ids != in_order(case.truth.classes).ids[0]).any():
        return None
    sample = OverlapSample(case.truth, found.image_ids, found.scores)
    overlaps, kinds = sample.overlaps(found.boxes[sample.rows]), sample.objects.class_ids
    is_hit = np.bincount(sample.pair_objects[overlaps > 0], minlength=len(kinds)) > 0
    if is_hit.sum() < _FEWEST:
        return None
    # A model of one class hits that class, and others only where their objects overlap it.
    hit_kinds, counts = np.unique(kinds[is_hit], return_counts=True)
    is_main = kinds == hit_kinds[counts.argmax()]
    if (
        is_hit[~is_main].sum() < _FEWEST
        or is_hit[~is_main].mean() < _SAME_CLASS_SHARE * is_hit[is_main].mean()
    ):
        return None
    is_position = any(
        each.question == "class-ids" and each.answer.startswith("index") for each in found.reading
    )
    return (Fault if is_position and not found.origin.from_model else Notice)(
        "single-class",
        f"All detections have one class but lie on objects of {len(hit_kinds)}, as after training with "
        f"single_cls. With --class-agnostic, {case.would_be(case.ap_with(class_agnostic=True))}.",
    )


def _written_name(found: Detections, row: int) -> str | None:
    """Return the name that the detection's class has on its own side, if it has one."""
    numbering = found.origin.numbering
    if is_text(found.class_ids):
        return str(found.class_ids[row])
    if numbering is None:
        return None
    label = numbering.written[positions(found.class_ids[row : row + 1], numbering.joined)]
    own = numbering.names or numbering.listed
    if own is None or not own.named:
        return str(label[0]) if is_text(label) else None
    place = positions(label, in_order(own).ids)[0]
    return str(label[0]) if place == ABSENT else in_order(own).names[place]


def _sample(case: Case, objects: Array, detections: Array) -> tuple[OverlapSample, Array, Array]:
    """Return a sample of the rows that two masks choose, its overlaps and its detections' classes."""
    found = case.detections[detections]
    truth = case.truth[objects & (case.scope.object_images != ABSENT)]
    sample = OverlapSample(truth, found.image_ids, found.scores)
    return sample, sample.overlaps(found.boxes[sample.rows]), found.class_ids[sample.rows]


def _class_beneath(sample: OverlapSample, overlaps: Array, fewest: int) -> Array | None:
    """Return, as an array of one, the id of the class that the best detections mostly lie on."""
    hits = np.flatnonzero(overlaps)
    rows, beneath = sample.pair_detections[hits], sample.objects.class_ids[sample.pair_objects[hits]]
    for id_ in np.unique(beneath)[:, None]:
        # The detections come best first, and no more can be right than there are objects.
        sought = min(int(np.sum(sample.objects.class_ids == id_)), len(sample.rows))
        if len(np.unique(rows[(beneath == id_) & (rows < sought)])) >= max(
            _SAME_CLASS_SHARE * sought, fewest
        ):
            return id_
    return None


def stems_for_ids(case: Case) -> Finding:
    """Find stems in the place of ids: YOLOv5 gives 10.jpg the id 10, which may be another image's."""
    found, images = case.detections, case.truth.images
    if found.origin.from_model or (ids := ids_as_stems(found.image_ids, images)) is None:
        return None
    ap = case.ap_with(detections=found.replace_unchecked(image_ids=ids))
    if not case.is_clear_gain(ap):
        return None
    example = found.image_ids[ids != found.image_ids][:1]
    name = (images.file_names or ())[positions(example, images.ids)[0]]
    return Fault(
        "image-ids-or-stems",
        f"The detections' image ids look like the stems of the file names, as YOLOv5 writes them, but in the "
        f"ground truth {example[0]} is {name!r}; joined by file name, {case.would_be(ap)}. Put the file's "
        "name in place of each image id.",
    )
