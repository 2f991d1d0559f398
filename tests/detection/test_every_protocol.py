"""What must hold under every protocol, for every shape that it scores. A new member is tested unasked."""

import json
import pickle
from functools import cache

import numpy as np
import pytest

import detectval as dv
from detectval._shapes import IOU_TYPES
from detectval.detection._evaluation import match_table
from detectval.detection._protocols import PROTOCOLS
from tests.support import shapes

# The scene is small and is no benchmark's own, and the tests accept that.
pytestmark = pytest.mark.may_warn("no-hierarchy", "converted-labels", "few-objects")

SCORED = [(name, iou_type) for name, protocol in PROTOCOLS.items() for iou_type in protocol.iou_types]
IMAGES, CLASSES, OBJECTS = 6, 3, 36
CLOSE_TO_ONE = 0.995  # Ultralytics' AP of a perfect class


def with_every_shape(boxes):
    """A diamond in each box, as each kind of shape."""
    diamond = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])
    corners = boxes[:, None, :2] + boxes[:, None, 2:] * diamond
    points = corners[:, np.arange(17) % 4]
    return {
        "box_format": "xywh",
        "corners": corners,
        "masks": [shapes.run_lengths([ring.ravel().tolist()]) for ring in corners],
        "keypoints": np.dstack([points, np.full(points.shape[:2], 2)]),
    }


@cache
def scene():
    """Truth with all that any protocol asks of it, a perfect detector's output, and a fair one's."""
    random = np.random.default_rng(0)
    boxes = np.hstack([random.uniform(5, 70, (OBJECTS, 2)), random.uniform(26, 70, (OBJECTS, 2))])
    labels, owners = random.integers(CLASSES, size=OBJECTS), np.arange(OBJECTS) % IMAGES
    checked = {
        "neg_category_ids": [list(range(CLASSES))] * IMAGES,
        "not_exhaustive_category_ids": [[]] * IMAGES,
        "pos_category_ids": [[]] * IMAGES,
    }
    images = dv.Images(range(IMAGES), sizes=[[shapes.WIDTH, shapes.HEIGHT]] * IMAGES, fields=checked)
    classes = dv.Classes(range(CLASSES), names=["Car", "Pedestrian", "Cyclist"], fields={"frequency": "rcf"})
    truth = dv.GroundTruth(boxes, labels, owners, images=images, classes=classes, **with_every_shape(boxes))
    perfect = dv.Detections(boxes, random.uniform(0.3, 1, OBJECTS), labels, owners, **with_every_shape(boxes))
    rows = random.integers(OBJECTS, size=2 * OBJECTS)
    near = boxes[rows] + random.normal(0, 2, (len(rows), 4))
    fair = dv.Detections(near, random.random(len(rows)), labels[rows], owners[rows], **with_every_shape(near))
    return truth, perfect, fair


def assert_same(result, expected):
    np.testing.assert_equal(result.metrics, expected.metrics)
    assert result.operating_point() == expected.operating_point()
    assert result.settings == expected.settings


@pytest.mark.parametrize(("protocol", "iou_type"), SCORED)
class TestEachPair:
    @pytest.fixture
    def options(self, protocol, iou_type):
        return {"protocol": protocol, "iou_type": iou_type, "accept": ["no-hierarchy", "converted-labels"]}

    @pytest.fixture
    def result(self, options):
        truth, _, fair = scene()
        return dv.evaluate(truth, fair, **options)

    def test_the_truth_itself_is_perfect(self, options):
        result = dv.evaluate(*scene()[:2], **options)
        # KITTI and CrowdHuman give a class's first hit no credit, and KITTI each other hit only 1/40.
        perfect = {"kitti": (OBJECTS / CLASSES - 1) / 40, "crowdhuman": 0.9}.get(
            options["protocol"], CLOSE_TO_ONE
        )
        assert result.metrics["AP"] >= perfect - 1e-9
        point = result.operating_point()
        assert (point.tp, point.fp, point.fn) == (OBJECTS, 0, 0)

    @pytest.mark.may_warn("no-detections", "no-objects")
    def test_nothing_found_and_nothing_to_find(self, options):
        truth, perfect, _ = scene()
        assert dv.evaluate(truth, perfect[:0], **options).metrics["AP"] == 0
        assert np.isnan(dv.evaluate(truth[:0], perfect, **options).metrics["AP"])

    def test_the_order_of_rows_and_the_threads_have_no_effect(self, options, result):
        assert 0 < result.metrics["AP"] < CLOSE_TO_ONE
        if options["protocol"] in ("kitti", "visdrone"):
            return  # their tools go by the order of the files
        assert_same(dv.evaluate(result.truth[::-1], result.detections[::-1], threads=1, **options), result)

    def test_the_headline_is_the_mean_of_the_classes(self, protocol, result):
        if protocol == "visdrone":
            return  # it weighs the classes
        assert np.mean([each.ap for each in result.per_class.values()]) == pytest.approx(result.metrics["AP"])

    def test_each_hit_has_an_object_of_its_own(self, result):
        table = match_table(result)
        hits, (objects, similarities) = table.outcomes(0).hit, table.partners(0)
        assert len(set(objects[hits])) == hits.sum() == result.operating_point(0).tp
        assert (similarities[hits] >= 0.5).all()
        assert similarities[hits] == pytest.approx(table.similarity(table.rows[hits], objects[hits]))

    def test_the_document_says_how_it_was_scored(self, options, result):
        settings = json.loads(json.dumps(result.to_dict(), allow_nan=False))["settings"]
        assert (settings["protocol"], settings["iou_type"]) == (options["protocol"], options["iou_type"])

    def test_a_pickle_gives_it_back(self, result):
        assert_same(pickle.loads(pickle.dumps(result)), result)

    @pytest.mark.parametrize("truth_is_known", [False, True])
    def test_streaming_in_any_order_and_through_pickles(self, options, result, truth_is_known):
        truth, found = result.truth, result.detections
        evaluators = [dv.Evaluator(truth if truth_is_known else None, **options) for _ in range(2)]
        for image in reversed(range(IMAGES)):
            evaluator, own = evaluators[image % 2], found[found.image_ids == image]
            if truth_is_known:
                evaluator.add(own)
            else:
                evaluator.update(truth[truth.image_ids == image], own)
        one, other = pickle.loads(pickle.dumps(evaluators))
        assert_same(one.merge(other).compute(), result)

    def test_all_protocols_side_by_side(self, protocol, iou_type, result):
        comparison = dv.detection.compare_protocols(
            result.truth, result.detections, iou_type=iou_type, accept="no-hierarchy"
        )
        if PROTOCOLS[protocol].official_note and not PROTOCOLS[protocol].is_made_for:
            assert protocol not in comparison.results  # it is only for its benchmark's own files
            return
        np.testing.assert_equal(comparison.results[protocol].metrics, result.metrics)
        if protocol in comparison.gaps:
            gap = result.metrics["AP"] - comparison.metrics["AP"]
            assert sum(comparison.gaps[protocol].values()) == pytest.approx(gap, abs=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_shape_that_a_protocol_does_not_score_is_refused(protocol):
    for iou_type in IOU_TYPES.keys() - PROTOCOLS[protocol].iou_types.keys() - {"bbox"}:
        with pytest.raises(dv.InputError, match=f"{iou_type} needs one of the protocols coco"):
            dv.evaluate(*scene()[:2], protocol=protocol, iou_type=iou_type)
