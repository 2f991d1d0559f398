"""The confusion matrix, the error types, calibration and the images to look at."""

from collections import Counter

import numpy as np
import pytest

import detectval as dv
from detectval import analysis
from tests.support.oracles import Verdicts, by_hand, iou, scene, scored


@pytest.fixture(scope="module", params=[(0, 0.5), (1, 0.5), (2, 0.75), (3, 0.33)], ids=str)
def case(request):
    seed, threshold = request.param
    records = scene(seed, images=15)
    return scored(*records), Verdicts(*records, threshold)


@pytest.mark.parametrize("cut", [0, 0.4])
def test_confusion_matrix_equals_brute_force(case, cut):
    result, verdicts = case
    confusion = analysis.confusion_matrix(result, score_threshold=cut, iou_threshold=verdicts.threshold)
    np.testing.assert_array_equal(confusion.matrix, verdicts.confusion(cut))


def test_an_object_is_taken_for_one_class_only():
    box = [0, 0, 10, 10]
    confusion = analysis.confusion_matrix(by_hand([(0, box)], [(1, box, 0.9), (1, box, 0.8)]))
    assert confusion.matrix.tolist() == [[0, 1, 0], [0, 0, 0], [0, 1, 0]]
    assert confusion.most_confused == [("cat", "dog", 1)]


def test_error_costs_equal_correcting_the_records(case):
    result, verdicts = case
    errors = analysis.error_breakdown(result, iou_threshold=verdicts.threshold)
    counts, costs, special = verdicts.tide()
    assert Counter(errors.counts) == counts
    assert errors.costs == pytest.approx(costs, abs=1e-12)
    assert (errors.false_alarm_cost, errors.miss_cost) == pytest.approx(special, abs=1e-12)


def test_one_error_of_each_type():
    objects = [(0, [100 * place, 0, 100 * place + 10, 10]) for place in range(4)]
    found = [
        (0, [0, 0, 10, 10], 0.9),
        (0, [0, 0, 10, 9], 0.8),  # duplicate
        (1, [100, 0, 110, 10], 0.7),  # class
        (0, [200, 0, 210, 3], 0.6),  # localisation
        (1, [0, 0, 10, 3], 0.5),  # both
        (0, [500, 0, 510, 10], 0.4),  # background
    ]
    errors = analysis.error_breakdown(by_hand(objects, found, protocol="coco"))
    assert set(errors.counts.values()) == {1}
    # One of four objects reaches 26 recall points. A second hit, in third place, adds 25 at precision 2/3.
    assert errors.ap == pytest.approx(26 / 101)
    assert errors.costs["class"] == errors.costs["localisation"] == pytest.approx(25 * 2 / 3 / 101)
    assert errors.costs["missed"] == pytest.approx((34 - 26) / 101)


def test_errors_on_real_results_agree_with_hotcoco(data):
    """Its `tide_errors`, but for the cost of misses, which it averages over other classes."""
    folder = data / "coco2014-100"
    errors = analysis.error_breakdown(
        dv.evaluate(folder / "instances.json", folder / "bbox_results.json", diagnose=False)
    )
    assert list(errors.counts.values()) == [83, 1, 0, 1, 0, 97]
    theirs = [0.16757478265235964, 0.0024988213107025085, 0, 0.0002059922591449508, 0]
    assert list(errors.costs.values())[:5] == pytest.approx(theirs, abs=1e-12)
    assert errors.false_alarm_cost == pytest.approx(0.0740315185515134, abs=1e-12)


def yolo_target(detection, objects):
    x, y, width, height = detection["bbox"]

    def is_inside(each):
        left, top, across, down = each["bbox"]
        return x <= left + across / 2 <= x + width and y <= top + down / 2 <= y + height

    own = [
        each for each in objects if all(each[key] == detection[key] for key in ("image_id", "category_id"))
    ]
    return max((iou(detection, each) for each in own if is_inside(each)), default=0)


def test_calibration_equals_brute_force(case):
    result, verdicts = case
    ours = analysis.calibration(result, bins=5, iou_threshold=verdicts.threshold)
    scores = np.array([each["score"] for each in verdicts.detections])
    bins = [(scores >= index / 5) & (scores < (index + 1) / 5) for index in range(5)]
    hits = [each["partner"] > 0 for each in verdicts.detections]
    overlaps = [yolo_target(each, verdicts.objects) for each in verdicts.detections]
    for curve, targets in ((ours.hit, np.array(hits)), (ours.iou, np.array(overlaps))):
        assert curve.mean_targets == pytest.approx([targets[each].mean() for each in bins])
        for ece, kept in ((curve.ece, scores >= 0), (curve.ece_above_threshold, scores >= 0.25)):
            parts = [each & kept for each in bins if (each & kept).any()]
            gaps = [abs(scores[each].mean() - targets[each].mean()) for each in parts]
            assert ece == pytest.approx(np.average(gaps, weights=[each.sum() for each in parts]))


def test_a_bin_holds_its_lower_edge_and_the_last_holds_one():
    box = [0, 0, 10, 10]
    curve = analysis.calibration(by_hand([(0, box)], [(0, box, score) for score in (0, 0.3, 0.7, 1)])).hit
    assert curve.counts.nonzero()[0].tolist() == [0, 3, 7, 9]


def test_logits_have_no_calibration():
    result = by_hand([(0, [0, 0, 10, 10])], [(0, [0, 0, 10, 10], 3.5)])
    with pytest.raises(dv.InputError, match="from 0 to 1"):
        analysis.calibration(result)
    with pytest.warns(dv.errors.DetectvalWarning, match="no calibration"):
        assert analysis.analyze(result).calibration is None


def test_worst_images_have_most_mistakes(case):
    result, verdicts = case
    parts = verdicts.at(0.25)
    tp, fp, fn = (Counter(each["image_id"] for each in part) for part in parts)
    worst = analysis.worst_images(result, limit=5, iou_threshold=verdicts.threshold)
    expected = sorted(fp + fn, key=lambda image: (-fp[image] - fn[image], tp[image], image))
    assert ([each.image.id for each in worst.images], worst.total) == (expected[:5], len(expected))
    for marked in worst.images:
        for boxes, records in zip((marked.hits, marked.false_alarms, marked.misses), parts, strict=True):
            own = [each for each in records if each["image_id"] == marked.image.id]
            assert {(box.name, box.xywh) for box in boxes} == {
                (f"class {each['category_id']}", tuple(each["bbox"])) for each in own
            }


def test_missing_labels_are_confident_false_alarms_and_include_those_far_from_every_label(case):
    result, verdicts = case
    labels = verdicts.dataset["annotations"]
    expected = [
        alarm
        for alarm in verdicts.at(0.3)[1]
        if all(iou(alarm, each) <= 0.1 for each in labels if each["image_id"] == alarm["image_id"])
    ]
    missing = analysis.missing_labels(
        result, limit=999, score_threshold=0.3, iou_threshold=verdicts.threshold
    )
    far, alarms = (
        {(each["image_id"], each["score"]) for each in rows} for rows in (expected, verdicts.at(0.3)[1])
    )
    assert missing.total == len(missing.suspects) >= len(expected) > 0
    assert far <= {(image.id, box.score) for image, box in missing.suspects} <= alarms


def test_a_box_on_a_crowd_of_another_class_is_no_missing_label():
    truth = dv.GroundTruth([[0, 0, 99, 99]], [0], [0], box_format="xyxy", crowd=[True], classes=["a", "b"])
    found = dv.Detections([[0, 0, 99, 99]], [0.9], [1], [0], box_format="xyxy")
    assert analysis.missing_labels(dv.evaluate(truth, found, diagnose=False)).total == 0


def test_a_second_detection_of_a_box_with_two_labels_is_a_duplicate_and_no_confusion():
    box = [[0, 0, 50, 50]]
    truth = dv.GroundTruth(box * 2, [0, 1], 1, classes=["dog", "animal", "car"])
    result = dv.evaluate(truth, dv.Detections(box * 3, [0.9, 0.8, 0.7], [0, 0, 2], 1), diagnose=False)
    assert dv.analysis.matches(result)["error"].tolist()[:3] == ["", "duplicate", "class"]
    assert dv.analysis.confusion_matrix(result).most_confused == [("animal", "car", 1)]
