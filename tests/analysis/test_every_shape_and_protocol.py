"""Every analysis, for every shape that every protocol scores, against plain loops and other libraries."""

import json
from collections import Counter
from functools import cache

import cv2
import numpy as np
import pytest
import shapely
from pycocotools import mask

import detectval as dv
from detectval import analysis
from detectval.analysis._bootstrap import Bootstrap
from detectval.detection._protocols import PROTOCOLS
from tests.support.oracles import duplicated, scene

pytestmark = [
    pytest.mark.may_warn("few-images"),
    pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning"),  # in pycocotools
]
# The oracles here know only plain means over classes. test_benchmark_protocols.py has the others.
CASES = [
    (name, iou_type) for name, each in PROTOCOLS.items() if not each.scorer for iou_type in each.iou_types
]
SIDE, IMAGES, CLASSES, CUT = 400, 14, 3, 0.25
SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
CORNERS = np.array([[-0.5, -0.3], [0.5, -0.3], [0.5, 0.3], [-0.5, 0.3]])
JOINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (17, 2))


def with_shapes(record):
    """A turned rectangle and a pose that follow the box, but overlap quite differently."""
    x, y, width, height = record["bbox"]
    angle = 0.4 + x / 300
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners, joints = (
        each * [width, height] @ turn + [x + width / 2, y + height / 2] for each in (CORNERS, JOINTS)
    )
    drawn = mask.frPyObjects([corners.ravel().tolist()], SIDE, SIDE)[0]
    return record | {
        "corners": corners.tolist(),
        "segmentation": drawn | {"counts": drawn["counts"].decode()},
        "keypoints": np.column_stack([joints, np.full(17, 2)]).ravel().tolist(),
    }


@cache
def records(skill):
    """With what the federated protocols read: classes that are absent, not all labelled, or not checked."""
    dataset, results = scene(4, images=IMAGES, classes=CLASSES, skill=skill)
    for image in dataset["images"]:
        present = {each["category_id"] for each in dataset["annotations"] if each["image_id"] == image["id"]}
        image |= {"width": SIDE, "height": SIDE, "neg_category_ids": sorted({0, 1} - present)}
        image["not_exhaustive_category_ids"] = sorted(present & {image["id"] % 5})
    for each, frequency in zip(dataset["categories"], "rcf", strict=True):
        each["frequency"] = frequency
    # Ultralytics takes this share of the box for a person's area, so with it all protocols agree on OKS.
    objects = [with_shapes(each) | {"area": 0.53 * each["area"]} for each in dataset["annotations"]]
    return dataset | {"annotations": objects}, list(map(with_shapes, results))


def box_iou(one, other, extra=0):
    grown = [np.add(each["bbox"], [0, 0, extra, extra]).tolist() for each in (one, other)]
    return mask.iou(grown[:1], grown[1:], [0]).item()


def mask_iou(one, other):
    return mask.iou([one["segmentation"]], [other["segmentation"]], [0]).item()


def boundary_iou(one, other):
    if not (whole := mask_iou(one, other)):
        return 0
    square = np.ones((2 * round(0.02 * np.hypot(SIDE, SIDE)) + 1,) * 2, np.uint8)
    pixels = [np.ascontiguousarray(mask.decode(each["segmentation"])) for each in (one, other)]
    first, second = (each - cv2.erode(each, square, borderValue=0) for each in pixels)
    return min(whole, (first & second).sum() / (first | second).sum())


def polygon_iou(one, other):
    first, second = (shapely.Polygon(each["corners"]) for each in (one, other))
    return first.intersection(second).area / first.union(second).area


def prob_iou(one, other):
    """A rectangle's corners vary three times as much as its area does."""
    corners = np.array([one["corners"], other["corners"]])
    first, second = (np.cov(each.T, bias=True) / 3 for each in corners)
    offset, both = np.subtract(*corners.mean(axis=1)), (first + second) / 2
    spread = np.linalg.det(both) / np.sqrt(np.linalg.det(first) * np.linalg.det(second))
    return 1 - np.sqrt(1 - np.exp(-offset @ np.linalg.solve(both, offset) / 8 - np.log(spread) / 2))


def oks(one, other):
    gaps = np.subtract(one["keypoints"], other["keypoints"]).reshape(-1, 3)
    return np.exp(-(gaps**2).sum(axis=1) / (8 * SIGMAS**2 * other["area"])).mean()


def similarity_of(protocol, iou_type):
    if iou_type == "bbox" and protocol.startswith("voc"):
        return lambda one, other: box_iou(one, other, extra=1)
    if protocol == "openimages":  # a group is found by any box inside it
        return lambda one, other: mask.iou([one["bbox"]], [other["bbox"]], [other["iscrowd"]]).item()
    if iou_type == "obb" and protocol.startswith("ultralytics"):
        return prob_iou
    return {
        "bbox": box_iou,
        "segm": mask_iou,
        "boundary": boundary_iou,
        "obb": polygon_iou,
        "keypoints": oks,
    }[iou_type]


class Case:
    def __init__(self, protocol, iou_type, folder):
        self.options, self.folder = {"protocol": protocol, "iou_type": iou_type}, folder
        self.dataset, self.results = records(1.5)
        self.similarity, self.result = similarity_of(protocol, iou_type), self.evaluate(*records(1.5))
        table = analysis.matches(self.result, score_threshold=0)
        self.rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
        self.counted = {row["object"] for row in self.rows if row["outcome"] in ("hit", "miss")}

    def evaluate(self, dataset, results, **options):
        (self.folder / "truth.json").write_text(json.dumps(dataset))
        (self.folder / "found.json").write_text(json.dumps(results))
        is_oriented = self.options["iou_type"] == "obb"
        read_as = "bbox" if is_oriented else self.options["iou_type"]
        truth = dv.io.read_ground_truth(self.folder / "truth.json", iou_type=read_as)
        found = dv.io.read_detections(self.folder / "found.json", truth, iou_type=read_as)
        if is_oriented:
            truth = truth.replace_unchecked(corners=[each["corners"] for each in dataset["annotations"]])
            found = found.replace_unchecked(corners=[each["corners"] for each in results])
        return dv.evaluate(truth, found, diagnose=False, **self.options, **options)

    def with_outcome(self, *outcomes, cut=0):
        """The best first."""
        rows = [row for row in self.rows if row["outcome"] in outcomes and row["score"] >= cut]
        return sorted(rows, key=lambda row: -row["score"])

    def near(self, row, *, own_class, among=None):
        """The similarity to each object of the image, by its row."""
        found = self.results[row["detection"]]
        return {
            index: self.similarity(found, each)
            for index, each in enumerate(self.dataset["annotations"])
            if index in (self.counted if among is None else among)
            and each["image_id"] == found["image_id"]
            and (each["category_id"] == found["category_id"]) == own_class
        }


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, tmp_path_factory):
    return Case(*request.param, tmp_path_factory.mktemp("case"))


def test_the_matches_are_those_that_were_counted_by_the_shapes_own_similarity(case):
    point, outcomes = case.result.operating_point(0), Counter(row["outcome"] for row in case.rows)
    assert [outcomes[name] for name in ("hit", "false_alarm", "miss")] == [point.tp, point.fp, point.fn]
    assert min(point.tp, point.fp, point.fn) > 3
    for row in case.with_outcome("hit"):
        if not case.dataset["annotations"][row["object"]]["iscrowd"]:
            assert row["similarity"] == pytest.approx(case.near(row, own_class=True)[row["object"]], abs=1e-4)


def test_error_types(case):
    expected = Counter()
    for row in case.with_outcome("false_alarm"):
        own, other = (max(case.near(row, own_class=same).values(), default=0) for same in (True, False))
        kinds = {
            "localisation": 0.1 <= own < 0.5,
            "class": other >= 0.5,
            "duplicate": own >= 0.5,
            "background": max(own, other) <= 0.1,
            "both": True,
        }
        expected[kind := next(name for name, holds in kinds.items() if holds)] += 1
        assert row["error"] == kind
    errors = analysis.error_breakdown(case.result)
    assert Counter(errors.counts | {"missed": 0}) == expected
    assert errors.ap == pytest.approx(case.result.metrics.get("AP50", case.result.metrics["AP"]))


def test_a_fix_gains_what_really_making_it_gains(case):
    """Removing a false alarm changes no other match."""
    errors, name = analysis.error_breakdown(case.result), "AP50" if "AP50" in case.result.metrics else "AP"
    for kind in ("background", "both", "duplicate"):
        gone = {row["detection"] for row in case.rows if row["error"] == kind}
        fixed = case.evaluate(
            case.dataset, [each for row, each in enumerate(case.results) if row not in gone]
        )
        assert errors.costs[kind] == pytest.approx(fixed.metrics[name] - case.result.metrics[name], abs=1e-12)


def test_confusion_matrix(case):
    labels = [each["category_id"] for each in case.dataset["annotations"]]
    expected, missed = np.zeros((CLASSES + 1,) * 2, int), set(case.counted)
    for row in case.with_outcome("hit", cut=CUT):
        missed.remove(row["object"])
        expected[labels[row["object"]], labels[row["object"]]] += 1
    for row in case.with_outcome("false_alarm", cut=CUT):
        near = case.near(row, own_class=False, among=missed)
        taken = max(near, key=near.get) if max(near.values(), default=0) >= 0.5 else None
        missed.discard(taken)
        expected[-1 if taken is None else labels[taken], case.results[row["detection"]]["category_id"]] += 1
    np.add.at(expected[:, -1], [labels[row] for row in missed], 1)
    np.testing.assert_array_equal(analysis.confusion_matrix(case.result).matrix, expected)


def test_missing_labels(case):
    labelled = {row for row, each in enumerate(case.dataset["annotations"]) if not each["iscrowd"]}
    if case.result.settings["crowds"] != "dropped":
        labelled = range(len(case.dataset["annotations"]))

    def false_alarms(limit):
        """Return the scores of those that are no nearer than this to any label."""
        return Counter(
            row["score"]
            for row in case.with_outcome("false_alarm")
            if all(
                max(case.near(row, own_class=same, among=labelled).values(), default=0) <= limit
                for same in (True, False)
            )
        )

    missing = analysis.missing_labels(case.result, limit=1000, score_threshold=0)
    assert false_alarms(0.1) <= Counter(box.score for _, box in missing.suspects) <= false_alarms(0.5)


def test_calibration(case):
    def target(row):
        x, y, width, height = case.result.detections.boxes[row["detection"]]
        centres = case.result.truth.boxes @ np.array([[1, 0], [0, 1], [0.5, 0], [0, 0.5]])
        inside = ((centres >= [x, y]) & (centres <= [x + width, y + height])).all(axis=1)
        return max(
            (value for index, value in case.near(row, own_class=True).items() if inside[index]), default=0
        )

    rows, ours = case.with_outcome("hit", "false_alarm"), analysis.calibration(case.result, bins=1)
    assert ours.hit.mean_targets == pytest.approx(np.mean([row["outcome"] == "hit" for row in rows]))
    # A similarity under 0.01 may be taken for 0.
    assert ours.iou.mean_targets == pytest.approx(np.mean(list(map(target, rows))), abs=1e-3)


def test_the_best_threshold_is_the_best_of_scoring_each_cut(case):
    best = analysis.operating_points(case.result).overall
    assert best.f1 == max(case.result.operating_point(each["score"]).f1 for each in case.results)
    kept = [each for each in case.results if each["score"] >= best.score_threshold]
    point = case.evaluate(case.dataset, kept).operating_point(0)
    assert (best.tp, best.fp, best.fn) == (point.tp, point.fp, point.fn)


def test_a_slice_equals_scoring_its_images_alone(case):
    ids = list(range(1, IMAGES + 1, 2))
    part, alone = (
        analysis.slices(case.result, tags={"odd": ids}).per_slice["odd"],
        case.evaluate(*records(1.5), images=ids),
    )
    assert alone.metrics.keys() - part.metrics.keys() <= {"precision", "recall"}
    assert part.metrics == pytest.approx({name: alone.metrics[name] for name in part.metrics}, nan_ok=True)
    assert part.counts.to_dict().items() <= alone.operating_point().to_dict().items()


def test_a_resample_equals_really_repeating_the_images(case):
    copies = dict(enumerate(Bootstrap(1).weights(IMAGES, 0).ravel().tolist(), 1))
    before, after = (case.evaluate(*duplicated(*records(skill), copies)).metrics for skill in (1.5, 1))
    other = case.evaluate(*records(1))
    comparison = analysis.compare(case.result, other, resamples=1)
    lows = {name: change.low for name, change in comparison.metrics.items()}
    assert lows == pytest.approx({name: after[name] - before[name] for name in lows}, abs=1e-12, nan_ok=True)

    def hits(result):
        table = analysis.matches(result)
        return set(table["object"][table["outcome"] == "hit"])

    changes, old, new = comparison.changes, hits(case.result), hits(other)
    assert (changes.gained, changes.lost) == (len(new - old), len(old - new))
    json.dumps(comparison.to_dict(), allow_nan=False)


def test_pictures_get_the_shape_that_was_scored(case):
    hit = next(box for each in analysis.worst_images(case.result).images for box in each.hits)
    record = next(each for each in case.results if each["score"] == hit.score)
    x, y, width, height = record["bbox"]
    expected = {
        "bbox": [[x, y], [x + width, y + height]],
        "keypoints": np.reshape(record["keypoints"], (-1, 3))[:, :2],
    }
    points, drawn = (
        np.array(expected.get(case.options["iou_type"], record["corners"])),
        np.vstack(hit.outline),
    )
    assert drawn.max(axis=0) == pytest.approx(points.max(axis=0), abs=2)
