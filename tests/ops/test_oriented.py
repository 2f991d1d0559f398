import csv

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from shapely import Polygon

from detectval import GroundTruth, InputError, ops
from detectval.ops._oriented import paired_oriented_iou

SQUARE = np.array([[0, 0], [2, 0], [2, 2], [0, 2.0]])
# On a small grid, shared sides and corners, straight angles and concave shapes are the rule.
on_grid = st.lists(st.tuples(*[st.integers(0, 5)] * 2), min_size=4, max_size=4, unique=True)
anywhere = st.lists(st.tuples(*[st.integers(0, 2**20).map(lambda n: n / 2**14)] * 2), min_size=4, max_size=4)
quadrilaterals = (on_grid | anywhere).filter(lambda points: Polygon(points).is_valid).map(np.array)


def shapely_iou(a, b):
    a, b = Polygon(a), Polygon(b)
    shared = a.intersection(b).area
    return shared / (a.area + b.area - shared)


def corners_of(x, y, width, height, angle):
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return [x, y] + (SQUARE - 1) @ [along * width / 2, across * height / 2]


@settings(max_examples=200)
@given(quadrilaterals, quadrilaterals, st.sampled_from([0, -1000, 2**30]))
def test_iou_is_shapelys_in_either_winding_and_at_any_offset(a, b, offset):
    found = ops.oriented_iou(np.array([a, a[::-1]]) + offset, np.array([b, np.roll(b, 1, axis=0)]) + offset)
    np.testing.assert_allclose(found, shapely_iou(a, b), atol=1e-10)


@given(st.floats(-7, 7), st.floats(1e-5, 1), st.floats(0, 1.5), st.floats(0, 0.9))
def test_slivers_that_slide_along_and_across_each_other(angle, thickness, across, along):
    a = corners_of(0, 0, 100, thickness, angle)
    b = a + along * (a[1] - a[0]) + across * (a[3] - a[0])
    shared = (1 - along) * max(1 - across, 0)
    assert ops.oriented_iou([a], [b]).item() == pytest.approx(shared / (2 - shared), abs=1e-7)


@given(quadrilaterals, quadrilaterals)
def test_twins_are_exactly_one_and_strangers_exactly_zero(a, b):
    assume(Polygon(a).area > 1e-3)
    same, other = ops.oriented_iou([a], [a, b])[0]
    assert same == 1
    assert other == 0 or Polygon(a).intersection(Polygon(b)).area > 0


@given(on_grid)
def test_exactly_the_outlines_that_cross_themselves_are_refused(points):
    try:
        ops.oriented_iou([points], [SQUARE])
    except InputError:
        assert not Polygon(points).is_valid
    else:  # valid, or only folded back on itself
        assert Polygon(points).buffer(0).area == pytest.approx(Polygon(points).area)


def test_a_matrix_of_many_neighbours_agrees_with_single_pairs_and_shapely():
    boxes = np.random.default_rng(0).uniform([0, 0, 5, 5, -3], [90, 90, 80, 80, 3], (301, 5))
    corners = np.array([corners_of(*box) for box in boxes])
    matrix, (rows, others) = ops.oriented_iou(corners[:3], corners), np.divmod(np.arange(3 * 301), 301)
    paired = paired_oriented_iou(corners, corners, rows, others, np.zeros(len(rows), bool))
    np.testing.assert_array_equal(matrix.ravel(), paired)
    np.testing.assert_allclose(paired, list(map(shapely_iou, corners[rows], corners[others])), atol=1e-12)


def test_the_published_pairs(data):
    with open(data / "rotated-40/iou_pairs.csv", newline="") as file:
        rows = list(csv.DictReader(file))

    def numbers(side, names):
        return np.array([[row[f"{side}_{name}"] for name in names] for row in rows], np.float64)

    corners = [numbers(side, [f"{axis}{n}" for n in "1234" for axis in "xy"]) for side in "ab"]
    rectangles = [numbers(side, ["cx", "cy", "w", "h", "angle"]) for side in "ab"]
    ious, probious = ([float(row[name]) for row in rows] for name in ("iou_shapely", "probiou"))
    np.testing.assert_allclose(ops.oriented_iou(*corners).diagonal(), ious, atol=1e-11)
    np.testing.assert_allclose(ops.oriented_iou(*rectangles, kind="probiou").diagonal(), probious, atol=1e-4)
    np.testing.assert_allclose(ops.oriented_iou(*corners, kind="probiou").diagonal(), probious, atol=2e-4)


def test_angles_are_radians_clockwise_with_y_down():
    down_to_the_right = [[0, 1], [1, 0], [11, 10], [10, 11]]
    turned = [[5.5, 5.5, 200**0.5, 2**0.5, sign * np.pi / 4] for sign in (1, -1)]
    np.testing.assert_allclose(ops.oriented_iou([down_to_the_right], turned), [[1, 2 / 38]])


def test_boxes_without_area_and_empty_lists():
    assert ops.oriented_iou([[1, 1, 0, 2, 0.3], [1, 1, 0, 0, 0]], [SQUARE, np.ones((4, 2))]).max() == 0
    assert ops.oriented_iou([], [SQUARE]).shape == (0, 1)
    assert ops.oriented_iou([SQUARE], [], kind="probiou").shape == (1, 0)
    assert ops.oriented_nms([], []).shape == (0,)


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        ([SQUARE, SQUARE[[0, 1, 3, 2]]], r"corners\[1\]: the sides .* cross"),
        ([SQUARE, SQUARE * np.nan], r"corners\[1\] is not finite"),
        ([[0, 0, 1, 1, 0], [0, 0, -1, 1, 0]], r"corners\[1\]: the width or height is negative"),
        (np.zeros((2, 4)), "shape"),
    ],
)
def test_malformed_boxes_are_refused(corners, message):
    with pytest.raises(InputError, match=message):
        GroundTruth(None, 0, 0, corners=corners)


@pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
@pytest.mark.parametrize("class_count", [1, 3])
def test_nms_is_greedy_by_shapelys_iou(threshold, class_count):
    random = np.random.default_rng(class_count)
    objects = random.uniform([0, 0, 10, 10, -3], [400, 100, 120, 30, 3], (15, 5))
    boxes = objects.repeat(8, axis=0) + random.normal(0, [3, 3, 2, 2, 0.1], (120, 5))
    scores, classes = random.integers(20, size=120) / 20, random.integers(class_count, size=120)
    corners, kept = [corners_of(*box) for box in boxes], []
    for row in np.argsort(-scores, kind="stable"):
        rivals = [other for other in kept if classes[other] == classes[row]]
        if all(shapely_iou(corners[row], corners[other]) <= threshold for other in rivals):
            kept.append(row)
    options = {"iou_threshold": threshold, "class_ids": classes}
    assert ops.oriented_nms(boxes, scores, **options).tolist() == kept
    assert ops.oriented_nms(corners, scores, max_detections=3, **options).tolist() == kept[:3]
