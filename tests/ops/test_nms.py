import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectval import DetectvalWarning, InputError, ops
from detectval.ops import _nms
from tests.support import nms_reference as reference
from tests.support.nms_reference import clustered


@pytest.fixture(params=["few", "many"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr(_nms, "FEW_BOXES", 10**6 if request.param == "few" else -1)


@st.composite
def crowded_scenes(draw):
    """Whole-pixel boxes, some flat, rich in tied scores and in overlaps right at a threshold."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, dtype = draw(st.integers(0, 150)), draw(st.sampled_from([np.float32, np.float64]))
    corners = random.integers(-5, [draw(st.sampled_from([-4, 5, 40])), 0], (count, 2))
    boxes = np.hstack([corners, corners + random.integers(0, 11, (count, 2))]).astype(dtype)
    class_ids = random.integers(0, 3, count) if draw(st.booleans()) else None
    threshold = draw(st.sampled_from([0, 0.1, 0.25, 0.5, 0.6, 0.9, 1]))
    return boxes, (random.integers(-2, 9, count) / 8).astype(dtype), threshold, class_ids


@pytest.mark.usefixtures("either_kernel")
class TestGreedy:
    @given(crowded_scenes())
    def test_follows_the_definition(self, scene):
        boxes, scores, threshold, class_ids = scene
        kept = ops.nms(boxes, scores, iou_threshold=threshold, class_ids=class_ids)
        assert kept.dtype == np.int64
        assert kept.tolist() == reference.greedy(*scene)

    @pytest.mark.parametrize("threshold", [0.05, 0.45, 0.8])
    def test_keeps_what_opencv_keeps(self, threshold):
        boxes, scores = clustered(1500)
        xywh = ops.convert_boxes(boxes.astype(float), "xyxy", "xywh")
        expected = cv2.dnn.NMSBoxes(xywh, scores, 0, threshold)
        assert ops.nms(boxes, scores, iou_threshold=threshold).tolist() == list(expected)
        assert ops.nms(xywh, scores, iou_threshold=threshold, box_format="xywh").tolist() == list(expected)

    @pytest.mark.parametrize("cap", [0, 1, 7, 10**9])
    def test_the_cap_keeps_the_best(self, cap):
        boxes, scores = clustered(200)
        assert (
            ops.nms(boxes, scores, max_detections=cap).tolist() == reference.greedy(boxes, scores, 0.5)[:cap]
        )

    def test_classes_stay_apart_in_float16(self):
        boxes = np.float16([[10, 10, 30, 30], [11, 11, 31, 31], [0, 0, 1000, 1000]])
        assert ops.nms(boxes, np.float16([0.9, 0.8, 0.7]), class_ids=[79, 79, 0]).tolist() == [0, 2]

    def test_areas_do_not_overflow_in_float16(self):
        assert ops.nms(np.float16([[0, 0, 300, 300], [0, 0, 300, 270]]), [0.9, 0.8]).tolist() == [0]

    def test_classes_stay_apart_at_negative_coordinates(self):
        assert ops.nms([[0, 0, 10, 10], [-11, -11, -1, -1]], [0.9, 0.8], class_ids=[0, 1]).tolist() == [0, 1]

    @pytest.mark.parametrize("ids", [["cat", "dog"], [-1, 1], [2**60, 2**60 + 1], [0.0, 1.0], [False, True]])
    def test_class_ids_of_any_kind(self, ids):
        assert ops.nms([[0, 0, 1, 1]] * 4, [4, 3, 2, 1], class_ids=ids * 2).tolist() == [0, 1]

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("scores", [[0.5] * 3, [-0.0, 0.0, 0.0]])
    def test_ties_go_to_the_lower_index(self, scores, dtype):
        assert ops.nms([[0, 0, 5, 5]] * 3, np.array(scores, dtype)).tolist() == [0]

    @pytest.mark.parametrize("scores", [[0.5, 0.5 + 1e-12], [1e300, 2e300], [0, 1e-300]])
    def test_scores_that_only_float64_tells_apart(self, scores):
        assert ops.nms([[0, 0, 5, 5]] * 2, scores).tolist() == [1]

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("height", [5, 6, 7])
    def test_an_overlap_at_the_threshold_survives(self, height, dtype):
        boxes = np.array([[0, 0, 10, 10], [0, 0, 10, height]], dtype)
        assert ops.nms(boxes, [0.9, 0.8], iou_threshold=height / 10).tolist() == [0, 1]
        assert ops.nms(boxes, [0.9, 0.8], iou_threshold=height / 10 - 1e-6).tolist() == [0]

    def test_corners_are_read_as_corners(self):
        boxes = [[400, 400, 440, 440], [450, 400, 490, 440]]
        assert ops.nms(boxes, [0.9, 0.8]).tolist() == [0, 1]
        assert ops.nms(boxes, [0.9, 0.8], box_format="xywh").tolist() == [0]

    @pytest.mark.parametrize("empty", [[], np.empty((0, 4))])
    def test_no_boxes(self, empty):
        assert ops.nms(empty, [], class_ids=[]).shape == ops.diou_nms(empty, []).shape == (0,)
        assert [part.shape for part in ops.soft_nms(empty, [])] == [(0,), (0,)]

    def test_inverted_boxes_are_kept_and_pointed_out(self):
        with pytest.warns(DetectvalWarning, match="negative width"):
            assert ops.nms([[9, 9, 4, 4]] * 2, [0.1, 0.2]).tolist() == [1, 0]

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            ({"scores": [0.5, np.nan]}, r"scores\[1\] is not finite"),
            ({"scores": np.float32([np.inf, 0.5])}, r"scores\[0\] is not finite"),
            ({"scores": [0.5]}, "each of 2 boxes"),
            ({"boxes": [[0, 0, 1, 1], [0, np.nan, 1, 1]]}, r"boxes\[1\] is not finite"),
            ({"class_ids": [1, 2, 3]}, "each of 2 boxes"),
            ({"class_ids": [1, np.nan]}, "not finite"),
            ({"iou_threshold": 45}, "from 0 to 1"),
            ({"iou_threshold": None}, "from 0 to 1"),
            ({"max_detections": -1}, "from 0 up"),
            ({"max_detections": 1.5}, "whole number"),
        ],
    )
    def test_bad_input_names_its_cause(self, change, cause):
        with pytest.raises(InputError, match=cause):
            ops.nms(**{"boxes": [[0, 0, 1, 1]] * 2, "scores": [0.5, 0.4], **change})


@pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
def test_diou_nms_follows_the_definition(threshold):
    boxes, scores = clustered(600, dtype=np.float64)
    class_ids = np.arange(600) % 2
    kept = ops.diou_nms(boxes, scores, iou_threshold=threshold, class_ids=class_ids)
    assert kept.tolist() == reference.greedy(boxes, scores, threshold, class_ids, "diou")


@given(crowded_scenes())
def test_linear_soft_nms_follows_the_definition_through_ties(scene):
    boxes, scores, threshold, class_ids = scene
    kept, lowered = ops.soft_nms(
        boxes, scores, method="linear", iou_threshold=threshold, score_threshold=0.125, class_ids=class_ids
    )
    expected = reference.soft(boxes, scores, "linear", threshold, None, 0.125, class_ids)
    assert (kept.tolist(), lowered.tolist()) == expected


@pytest.mark.parametrize("method", ["linear", "gaussian"])
def test_soft_nms_agrees_with_opencv(method):
    boxes, scores = clustered(400)
    xywh = np.ceil(ops.convert_boxes(boxes, "xyxy", "xywh")).astype(int)  # OpenCV's takes whole pixels
    flag = getattr(cv2.dnn, f"SOFT_NMSMETHOD_SOFTNMS_{method.upper()}")
    expected_scores, expected = cv2.dnn.softNMSBoxes(xywh.tolist(), scores, 0.011, 0.31, 0, 0.4, flag)
    options = {"method": method, "iou_threshold": 0.31, "sigma": 0.4, "score_threshold": 0.011}
    kept, lowered = ops.soft_nms(xywh, scores, box_format="xywh", **options)
    assert kept.tolist() == list(expected)
    np.testing.assert_allclose(lowered, expected_scores, rtol=1e-5)
    capped, _ = ops.soft_nms(xywh, scores, box_format="xywh", max_detections=9, **options)
    assert capped.tolist() == list(expected[:9])


@pytest.mark.parametrize("options", [{"sigma": 0}, {"method": "hard"}, {"score_threshold": -1}])
def test_soft_nms_checks_its_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ops.soft_nms([[0, 0, 1, 1]], [0.5], **options)


def test_memory_is_linear():
    boxes, scores = clustered(20_000)
    ops.nms(boxes, scores)  # compiling is not counted
    tracemalloc.start()
    ops.nms(boxes, scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(boxes)


@pytest.mark.frameworks
def test_torch_tensors():
    import torch

    boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 8]], dtype=torch.bfloat16)
    scores = torch.tensor([0.7, 0.9, 0.8], requires_grad=True)
    assert ops.nms(boxes, scores, class_ids=torch.tensor([0, 0, 1])).tolist() == [1, 2]
