"""What must hold between the analyses and the evaluation, whatever was scored and how."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detectval as dv
from detectval.analysis import analyze, compare
from detectval.report._show import text_of
from tests.support.oracles import PROTOCOLS, scene, scored
from tests.support.scenes import awkward_pairs, columns_of

pytestmark = [
    pytest.mark.may_warn("few-images", "partial-results", "target-out-of-reach", "scores-not-probabilities"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def counts_of(point):
    return point.tp, point.fp, point.fn


def assert_consistent(result, every_image):
    analysis = analyze(result, target_precision=0.5, target_recall=0.5, tags={"all": every_image})
    point = result.operating_point()
    whole = analysis.slices.per_slice["all"]
    assert counts_of(whole.counts) == counts_of(point)
    assert whole.metrics == pytest.approx({name: result.metrics[name] for name in whole.metrics}, nan_ok=True)

    for points in (analysis.best_f, analysis.for_precision, analysis.for_recall):
        for name, choice in [(None, points.overall), *list(points.per_class.items())[:3]]:
            if not math.isnan(choice.score_threshold):
                there = result.operating_point(choice.score_threshold)
                assert counts_of(choice) == counts_of(there.per_class[name] if name else there)

    marked = dv.analysis.worst_images(result, limit=len(every_image)).images
    assert sum(len(each.false_alarms) for each in marked) == point.fp
    assert sum(len(each.misses) for each in marked) == point.fn
    everything = result.operating_point(-1)
    if analysis.calibration:
        assert analysis.calibration.hit.counts.sum() == everything.tp + everything.fp
    matrix = analysis.confusion.matrix
    hits = matrix.diagonal()
    margins = np.column_stack([hits, matrix.sum(axis=0) - hits, matrix.sum(axis=1) - hits])[:-1]
    assert list(map(tuple, margins.tolist())) == list(map(counts_of, point.per_class.values()))
    assert sum(analysis.errors.counts.values()) - analysis.errors.counts["missed"] == everything.fp
    single = len(result.settings["iou_thresholds"]) == 1
    aps = [each.ap if single else each.ap50 for each in result.per_class.values() if each.objects]
    assert analysis.errors.ap == pytest.approx(np.mean(aps or math.nan), nan_ok=True)

    comparison = compare(result, result, resamples=8, accept="partial-results")
    assert not any(each.difference or each.is_measurable for each in comparison.per_class.values())
    for each in (analysis, comparison):
        json.dumps(each.to_dict(), allow_nan=False)
        assert "nan" not in text_of(each).split()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_agnostic": True},
        {"images": [2, 3, 5, 7], "classes": [0, 2]},
        {"classes": ["class 1"], "iou_thresholds": 0.3, "score_threshold": 0.6},
        {"max_detections": 2, "area_ranges": {"all": (900, 9000), "tiny": (0, 1500)}},
        {"iou_thresholds": np.linspace(0, 1, 21)},
    ],
    ids=["plain", "agnostic", "subsets", "one class", "caps and areas", "two pages"],
)
def test_options(protocol, options):
    assert_consistent(scored(*scene(5, digits=2), protocol=protocol, **options), range(1, 13))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("has_objects", "has_results"), [(True, False), (False, True), (False, False)])
def test_nothing_found_or_nothing_to_find(protocol, has_objects, has_results):
    dataset, results = scene(0)
    dataset["annotations"] *= has_objects
    assert_consistent(scored(dataset, results * has_results, protocol=protocol), range(1, 13))


@settings(max_examples=40)
@given(awkward_pairs(), st.sampled_from(PROTOCOLS), st.booleans())
def test_ties_crowds_and_empty_boxes(pair, protocol, agnostic):
    result = scored(*pair, protocol=protocol, class_agnostic=agnostic)
    assert_consistent(result, [each["id"] for each in pair[0]["images"]])


def test_text_ids_and_undeclared_images_and_classes():
    truth = dv.GroundTruth([[0, 0, 9, 9]] * 2, ["cat", "dog"], ["a", "b"], box_format="xyxy")
    found = dv.Detections([[0, 0, 9, 9]] * 2, [0.9, 0.8], ["cat", "fox"], ["a", "c"], box_format="xyxy")
    assert_consistent(dv.evaluate(truth, found), ["a", "b", "c"])


def test_a_streamed_evaluation():
    evaluator = dv.Evaluator()
    evaluator.update(*columns_of(*scene(5)))
    assert_consistent(evaluator.compute(), range(1, 13))


@pytest.mark.may_warn("rare-classes")
def test_real_masks(data):
    folder = data / "coco2014-100"
    result = dv.evaluate(folder / "instances.json", folder / "segm_results.json", iou_type="segm")
    assert_consistent(result, result.truth.images.ids)


def test_real_keypoints(data, tmp_path):
    truth, random = data / "coco2017-50/person_keypoints.json", np.random.default_rng(0)
    results = [
        {"image_id": each["image_id"], "category_id": 1, "score": random.random()}
        | {"keypoints": (each["keypoints"] + random.normal(0, 4, 51)).tolist()}
        for each in json.loads(truth.read_text())["annotations"]
    ]
    (tmp_path / "found.json").write_text(json.dumps(results))
    result = dv.evaluate(truth, tmp_path / "found.json", iou_type="keypoints")
    assert_consistent(result, result.truth.images.ids)


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
def test_real_difficult_objects(data, protocol):
    truth = dv.io.read_ground_truth(data / "voc-100/Annotations")
    found = dv.io.read_detections(
        data / "voc-100/detections_xyxy", truth, box_format="xyxy", names=data / "voc-100/voc.names"
    )
    assert_consistent(dv.evaluate(truth, found, protocol=protocol), truth.images.ids)
