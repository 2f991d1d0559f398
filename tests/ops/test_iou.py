import numpy as np
import pytest
from pycocotools import mask

from detectval import InputError, ops
from tests.support.nms_reference import clustered, overlaps

KINDS = ["iou", "giou", "diou", "ciou", "ioa"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_each_kind_follows_its_formula(kind, dtype, tolerance):
    boxes, _ = clustered(150, dtype=dtype)
    a, b = boxes[:67], boxes[67:]
    matrix = ops.box_iou(a, b, kind=kind)
    assert matrix.dtype == dtype
    np.testing.assert_allclose(matrix, overlaps(a.astype(float), b.astype(float), kind), atol=tolerance)
    np.testing.assert_array_equal(ops.paired_iou(a, b[:67], kind=kind), matrix.diagonal())


@pytest.mark.parametrize(
    ("kind", "value"), [("iou", 1 / 7), ("giou", 1 / 7 - 2 / 9), ("diou", 1 / 7 - 2 / 18), ("ioa", 1 / 4)]
)
def test_worked_example(kind, value):
    assert ops.box_iou([0, 0, 2, 2], [1, 1, 3, 3], kind=kind).item() == pytest.approx(value)


@pytest.mark.parametrize(("kind", "crowd"), [("iou", 0), ("ioa", 1)])
def test_agrees_with_pycocotools(kind, crowd):
    boxes = ops.convert_boxes(clustered(100, dtype=np.float64)[0], "xyxy", "xywh")
    expected = mask.iou(boxes, boxes, [crowd] * len(boxes))
    np.testing.assert_allclose(ops.box_iou(boxes, boxes, kind=kind, box_format="xywh"), expected, atol=1e-12)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_matrix_made_in_parts_is_whole(threads, monkeypatch):
    monkeypatch.setenv("DETECTVAL_THREADS", threads)
    boxes, _ = clustered(1100)
    np.testing.assert_array_equal(ops.box_iou(boxes, boxes), overlaps(boxes, boxes))


@pytest.mark.parametrize(
    ("dtype", "a", "b", "value"),
    [
        (np.float16, [0, 0, 300, 300], [0, 0, 300, 270], 0.9),
        (np.int16, [0, 0, 200, 200], [100, 0, 300, 200], 1 / 3),
        (np.uint16, [0, 0, 10, 10], [20, 20, 30, 30], 0),
        (float, [0, 0, 0.2, 0.2], [0.5, 0.5, 0.7, 0.7], 0),
        (float, [400, 400, 440, 440], [450, 400, 490, 440], 0),
    ],
)
def test_narrow_types_and_small_boxes(dtype, a, b, value):
    a, b = np.array([a], dtype), np.array([b], dtype)
    assert ops.box_iou(a, b).item() == ops.paired_iou(a, b).item() == pytest.approx(value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_point_overlaps_itself_by_zero(kind):
    assert ops.box_iou([5, 5, 5, 5], [5, 5, 5, 5], kind=kind).item() == 0


@pytest.mark.parametrize("empty", [[], np.empty((0, 4))])
def test_no_boxes(empty):
    three = np.ones((3, 4))
    assert ops.box_iou(empty, three).shape == (0, 3)
    assert ops.box_iou(three, empty).shape == (3, 0)
    assert ops.paired_iou(empty, empty).shape == (0,)


def test_mixed_precision_and_strided_input():
    table = np.float32([[0, 0, 2, 2, 0.9], [1, 1, 3, 3, 0.8]])
    assert ops.box_iou(table[:, :4], [[0, 0, 2, 2]]).tolist() == [[1], [1 / 7]]


def test_bad_input_names_its_cause():
    with pytest.raises(InputError, match="a has 1 boxes and b has 2"):
        ops.paired_iou(np.ones((1, 4)), np.ones((2, 4)))
    with pytest.raises(InputError, match="kind"):
        ops.box_iou([], [], kind="siou")
    with pytest.raises(InputError, match=r"b\[0\] is not finite"):
        ops.box_iou([0, 0, 1, 1], [0, 0, np.nan, 1])
