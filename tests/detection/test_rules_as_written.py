"""Open Images, DOTA and Boundary AP against slow, literal versions of their rules."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

import detectval as dv
from tests.support import shapes
from tests.support.reference import pycocotools_eval
from tests.support.scenes import awkward_pairs, columns_of


def curve(scored_hits, objects):
    hits = np.cumsum([hit for _, hit in sorted(scored_hits, reverse=True)])
    return hits / objects, hits / np.arange(1, len(hits) + 1)


def area_under_envelope(recall, precision):
    return sum(step * precision[place:].max() for place, step in enumerate(np.diff(recall, prepend=0)))


def eleven_points(recall, precision):
    return sum(precision[recall >= point].max(initial=0) for point in np.arange(0, 1.1, 0.1)) / 11


def as_polygon(record):
    left, top, width, height = record["bbox"]
    return shapely.box(left, top, left + width, top + height)


def iou(one, other):
    shared = one.intersection(other).area
    return shared and shared / (one.area + other.area - shared)


def open_images_ap(objects, found):
    """Of one class, on images that were all checked for it."""
    taken, outcomes = set(), []
    for each in sorted(found, key=lambda each: -each["score"]):
        if not (own := as_polygon(each)).area:
            continue
        here = [one for one in objects if one["image_id"] == each["image_id"]]
        singles = [(iou(own, as_polygon(one)), -one["id"]) for one in here if not one["iscrowd"]]
        groups = [
            (own.intersection(as_polygon(one)).area / own.area, -one["id"]) for one in here if one["iscrowd"]
        ]
        (overlap, single), (covered, group) = (max(kind, default=(0, None)) for kind in (singles, groups))
        if overlap >= 0.5 and single not in taken:
            taken.add(single)
            outcomes.append((each["score"], True))
        elif covered < 0.5:
            outcomes.append((each["score"], False))
        elif group not in taken and each["score"] > 0:
            taken.add(group)
            outcomes.append((each["score"], True))
    return area_under_envelope(*curve(outcomes, len(objects)))


@settings(max_examples=150)
@given(awkward_pairs(), st.data())
def test_open_images(pair, choices):
    dataset, results = pair
    for row, record in enumerate([*dataset["annotations"], *results]):
        record["bbox"] = [round(number) for number in record["bbox"]]  # so that shapely's areas are exact
        if "score" in record:
            record["score"] = round(record["score"], 2) + row * 1e-6  # the order of ties is not defined
    truth, found = columns_of(dataset, results)
    some_classes = st.lists(st.sampled_from(truth.classes.ids.tolist()), unique=True)
    absent = {id_: choices.draw(some_classes) for id_ in truth.images.ids.tolist()}
    images = dv.Images(list(absent), fields={"neg_category_ids": list(absent.values())})
    result = dv.evaluate(truth.replace_unchecked(images=images), found, protocol="openimages", diagnose=False)
    for label in set(truth.class_ids.tolist()):
        objects = [each for each in dataset["annotations"] if each["category_id"] == label]
        checked = {each["image_id"] for each in objects} | {id_ for id_ in absent if label in absent[id_]}
        own = [each for each in results if each["category_id"] == label and each["image_id"] in checked]
        assert result.per_class[label].ap == pytest.approx(open_images_ap(objects, own), abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("protocol", "average"), [("dota", eleven_points), ("voc12", area_under_envelope)])
def test_dota(seed, protocol, average):
    random = np.random.default_rng(seed)
    square = np.array([[0, 0], [40, 0], [40, 40], [0, 40]])
    corners = square + random.uniform(-9, 9, (30, 4, 2)) + random.uniform(0, 50, (30, 1, 2))
    images, difficult = random.integers(4, size=30), random.random(30) < 0.2
    sources, scores = random.integers(30, size=60), random.random(60)
    guesses = corners[sources] + random.uniform(-7, 7, (60, 4, 2)) + random.normal(0, 5, (60, 1, 2))

    taken, outcomes = set(), []
    for row in np.argsort(-scores):
        here = np.flatnonzero(images == images[sources[row]])
        overlaps = [iou(shapely.Polygon(guesses[row]), shapely.Polygon(corners[one])) for one in here]
        best = here[np.argmax(overlaps)]
        if max(overlaps) <= 0.5:
            outcomes.append((scores[row], False))
        elif not difficult[best]:
            outcomes.append((scores[row], best not in taken))
            taken.add(best)

    truth = dv.GroundTruth(None, 0, images, corners=corners, difficult=difficult)
    found = dv.Detections(None, scores, 0, images[sources], corners=guesses)
    result = dv.evaluate(truth, found, protocol=protocol, iou_type="obb", diagnose=False)
    assert result.metrics["AP"] == pytest.approx(average(*curve(outcomes, (~difficult).sum())), abs=1e-12)


@pytest.mark.parametrize(("protocol", "hits"), [("dota", 0), ("coco", 1)])
def test_dota_needs_more_than_the_threshold(protocol, hits):
    truth = dv.GroundTruth(None, 0, 1, corners=[[[0, 0], [8, 0], [8, 8], [0, 8]]])
    half = dv.Detections(None, [0.9], 0, 1, corners=[[[0, 0], [8, 0], [8, 4], [0, 4]]])
    assert dv.evaluate(truth, half, protocol=protocol, iou_type="obb").operating_point().tp == hits


@pytest.mark.parametrize("seed", range(4))
def test_boundary_ap(tmp_path, monkeypatch, seed):
    of_masks, side = COCOeval.computeIoU, 2 * round(0.02 * np.hypot(shapes.WIDTH, shapes.HEIGHT)) + 1

    def boundary(record):
        pixels = np.ascontiguousarray(shapes.decode(record["segmentation"]))
        return pixels > cv2.erode(pixels, np.ones((side, side), np.uint8), borderValue=0)

    def of_boundaries(self, image, label):
        ious = of_masks(self, image, label)
        for row, found in enumerate(sorted(self._dts[image, label], key=lambda each: -each["score"])):
            for column, one in enumerate(self._gts[image, label]):
                if not one["iscrowd"]:
                    own, other = boundary(found), boundary(one)
                    ious[row, column] = min(ious[row, column], (own & other).sum() / (own | other).sum())
        return ious

    monkeypatch.setattr(COCOeval, "computeIoU", of_boundaries)
    files = shapes.save(tmp_path, *shapes.scene(seed, ("segmentation",)))
    result = dv.evaluate(*files, iou_type="boundary", diagnose=False)
    shapes.assert_agrees(result, pycocotools_eval(*files, "segm"))


@pytest.mark.may_warn("ignore-flags")
@pytest.mark.parametrize(("iou_type", "left_out"), [("boundary", 1), ("segm", 0)])
def test_only_boundary_ap_heeds_the_ignore_flag(iou_type, left_out):
    dataset, results = shapes.scene(0, ("segmentation",))
    regular = [each for each in dataset["annotations"] if not each["iscrowd"]]
    regular[0]["ignore"] = 1
    point = dv.evaluate(dataset, results, iou_type=iou_type, diagnose=False).operating_point()
    assert point.tp + point.fn == len(regular) - left_out
