import json
import math
import pickle

import numpy as np
import pytest

import detectval as dv
from tests.conftest import ROOT
from tests.support.reference import pycocotools_eval

BOXES = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]]


def case(name):
    return ROOT / "tests/cases" / name / "gt.json", ROOT / "tests/cases" / name / "dt.json"


@pytest.fixture
def two_hits_two_false_alarms():
    return dv.evaluate(
        dv.GroundTruth(BOXES[:2], "dog", 1), dv.Detections(BOXES, [0.9, 0.8, 0.7, 0.6], "dog", 1)
    )


def test_counts_are_raw_and_not_interpolated(two_hits_two_false_alarms):
    point = two_hits_two_false_alarms.operating_point(0.5)
    assert (point.tp, point.fp, point.fn, point.precision, point.recall, point.f1) == (2, 2, 0, 0.5, 1, 2 / 3)
    assert point.per_class["dog"].fp == 2
    assert two_hits_two_false_alarms.operating_point(0.8).f1 == 1


def test_precision_of_nothing_is_undefined(two_hits_two_false_alarms):
    point = two_hits_two_false_alarms.operating_point(0.95)
    assert math.isnan(point.precision)
    assert (point.recall, point.f1, point.to_dict()["precision"]) == (0, 0, None)


def test_curve_has_the_score_at_each_point(two_hits_two_false_alarms):
    curve = two_hits_two_false_alarms.pr_curve("dog", iou_threshold=0.5)
    assert curve.scores.tolist() == [0.9, 0.8, 0.7, 0.6]
    assert curve.precision.tolist() == [1, 1, 2 / 3, 0.5]
    assert curve.recall.tolist() == [0.5, 1, 1, 1]


def test_tied_scores_are_one_point():
    result = dv.evaluate(dv.GroundTruth(BOXES[:1], 0, 1), dv.Detections(BOXES[:2], [0.5, 0.5], 0, 1))
    assert result.pr_curve(0).precision.tolist() == [0.5]


@pytest.mark.parametrize("iou", [0.5, 0.33])
def test_counts_equal_pycocotools_on_the_cut_detections(data, iou):
    truth, results = data / "coco2017-50/instances.json", data / "coco2017-50/results/yolox_nano.json"
    kept = [each for each in json.loads(results.read_bytes()) if each["score"] >= 0.3]
    reference = pycocotools_eval(truth, kept, iouThrs=np.array([iou]), areaRng=[[0, 1e10]], maxDets=[100])
    cells = [cell for cell in reference.evalImgs if cell]
    tp = sum(((cell["dtMatches"] > 0) & ~cell["dtIgnore"]).sum() for cell in cells)
    fp = sum(((cell["dtMatches"] == 0) & ~cell["dtIgnore"]).sum() for cell in cells)
    objects = sum((cell["gtIgnore"] == 0).sum() for cell in cells)
    point = dv.evaluate(truth, results).operating_point(0.3, iou_threshold=iou)
    assert (point.tp, point.fp, point.fn) == (tp, fp, objects - tp)


def test_interpolated_curve_is_cocos():
    result, reference = dv.evaluate(*case("clean-control")), pycocotools_eval(*case("clean-control"))
    curve = result.pr_curve(result.classes.names[0], iou_threshold=0.75, interpolated=True)
    assert curve.precision == pytest.approx(reference.eval["precision"][5, :, 0, 0, -1], abs=1e-15)


def test_the_curve_ends_at_its_last_real_point():
    result = dv.evaluate(dv.GroundTruth(BOXES, 0, 1), dv.Detections(BOXES[:2], [0.9, 0.8], 0, 1))
    assert result.metrics["AP"] == pytest.approx(51 / 101)


@pytest.mark.parametrize("caps", [300, [1, 10, 300]])
def test_a_larger_cap_gives_a_real_headline(caps):
    metrics = dv.evaluate(*case("over-100-objects"), max_detections=caps).metrics
    assert (metrics["AP"], metrics["AP50"]) == (0.7292174650716373, 1)
    assert {"AR1", "AR10", "AR300"} < metrics.keys()


def test_the_threshold_a_hair_under_090_is_found():
    result = dv.evaluate(*case("iou-exactly-at-threshold"))
    curves = [result.pr_curve(name, iou_threshold=0.9, interpolated=True) for name in result.per_class]
    assert np.nanmean([curve.precision for curve in curves]) == pytest.approx(0.05610561, abs=1e-8)


def test_without_declarations_whatever_is_named_exists():
    found = dv.Detections([BOXES[0]] * 3, [0.7, 0.8, 0.9], [0, 0, 5], [1, 2, 1])
    result = dv.evaluate(dv.GroundTruth(BOXES[:1], 0, 1), found)
    assert result.metrics["AP"] == 0.5
    assert math.isnan(result.per_class[5].ap)
    assert result.operating_point().fp == 2


@pytest.mark.may_warn("no-detections", "no-objects")
def test_nothing_at_all_is_undefined():
    result = dv.evaluate(dv.GroundTruth([], [], []), dv.Detections([], [], [], []))
    assert set(result.to_dict()["metrics"].values()) == {None}
    assert result.precision.shape == (10, 101, 0, 4, 3)


def test_classes_that_share_a_name_stay_apart():
    truth = dv.GroundTruth(BOXES[:2], [1, 2], 1, classes={1: "crane", 2: "crane"})
    result = dv.evaluate(truth, dv.Detections(BOXES[:1], [0.9], 1, 1))
    assert {name: round(each.ap) for name, each in result.per_class.items()} == {
        "crane (1)": 1,
        "crane (2)": 0,
    }
    assert "crane" not in result.per_class


def test_results_pickle(two_hits_two_false_alarms):
    assert (
        pickle.loads(pickle.dumps(two_hits_two_false_alarms)).operating_point(0.5, iou_threshold=0.3).tp == 2
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"protocol": "kitty"}, "protocol must be one of"),
        ({"iou_thresholds": 50}, "fraction from 0 to 1"),
        ({"iou_thresholds": [math.nan]}, "fraction from 0 to 1"),
        ({"iou_thresholds": []}, "IoU thresholds"),
        ({"max_detections": 0}, "from 1 to"),
        ({"max_detections": 2**40}, "from 1 to 2,147,483,647"),
        ({"max_detections": 2.5}, "whole numbers"),
        ({"area_ranges": {"odd": (9, 1)}}, "'odd'"),
        ({"images": [404]}, "no image 404"),
        ({"classes": ["yeti"]}, "no class 'yeti'"),
        ({"score_threshold": math.nan}, "finite"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(dv.InputError, match=cause):
        dv.evaluate(*case("clean-control"), **options)


def test_unknown_image_and_swapped_arguments():
    truth, found = dv.GroundTruth(BOXES, 0, 1, images=[1]), dv.Detections(BOXES[:1], [0.5], 0, 77)
    with pytest.raises(dv.InputError, match="image 77"):
        dv.evaluate(truth, found)
    with pytest.raises(dv.InputError, match="truth comes first"):
        dv.evaluate(found, truth)
