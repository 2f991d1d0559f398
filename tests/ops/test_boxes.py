from itertools import product

import numpy as np
import pytest

from detectval import DetectvalWarning, InputError, ops

SAME_BOX = {"xyxy": [10, 20, 50, 40], "xywh": [10, 20, 40, 20], "cxcywh": [30, 30, 40, 20]}


@pytest.mark.parametrize(("source", "target"), list(product(SAME_BOX, repeat=2)))
def test_every_format_converts_to_every_other(source, target):
    given = np.array([SAME_BOX[source]], float)
    converted = ops.convert_boxes(given, source, target)
    assert converted.tolist() == [SAME_BOX[target]]
    assert not np.shares_memory(converted, given)


def test_sizes_keep_every_bit_between_the_formats_that_hold_them():
    boxes = np.random.default_rng(0).uniform(0, 600, (100, 4))
    assert (ops.convert_boxes(boxes, "xywh", "cxcywh")[:, 2:] == boxes[:, 2:]).all()


def test_normalised_boxes_go_to_pixels_and_back():
    pixels = ops.convert_boxes([0.5, 0.5, 0.5, 0.25], "cxcywh", "xywh", denormalize=(200, 80))
    assert pixels.tolist() == [[50, 30, 100, 20]]
    assert ops.convert_boxes(pixels, "xywh", "cxcywh", normalize=(200, 80)).tolist() == [
        [0.5, 0.5, 0.5, 0.25]
    ]


def test_integer_boxes_are_not_truncated():
    assert ops.convert_boxes(np.uint8([[200, 0, 255, 3]]), "xyxy", "cxcywh").tolist() == [[227.5, 1.5, 55, 3]]


@pytest.mark.parametrize("empty", [[], np.empty(0), np.empty((0, 4), np.float32)])
def test_no_boxes(empty):
    assert ops.convert_boxes(empty, "xyxy", "xywh").shape == (0, 4)
    assert ops.clip_boxes(empty, (5, 5)).shape == (0, 4)
    assert ops.box_area(empty).shape == (0,)


@pytest.mark.parametrize("box_format", SAME_BOX)
def test_area_and_clipping_in_each_format(box_format):
    assert ops.box_area(SAME_BOX[box_format], box_format=box_format).tolist() == [800]
    clipped = {"xyxy": [10, 20, 30, 26], "xywh": [10, 20, 20, 6], "cxcywh": [20, 23, 20, 6]}[box_format]
    assert ops.clip_boxes(SAME_BOX[box_format], (30, 26), box_format=box_format).tolist() == [clipped]


def test_clipping_leaves_inner_boxes_alone_and_flattens_outer_ones():
    boxes = [[0.1, 0.1, 0.2, 0.2], [-9, 2, 3, 3]]
    assert ops.clip_boxes(boxes, 10, box_format="xywh").tolist() == [boxes[0], [0, 2, 0, 3]]


@pytest.mark.parametrize("dtype", [np.float16, np.int16])
def test_area_does_not_overflow(dtype):
    assert ops.box_area(np.array([[0, 0, 300, 300]], dtype)).tolist() == [90_000]


def test_a_box_turned_inside_out_has_no_area_and_is_pointed_out():
    with pytest.warns(DetectvalWarning, match=r"boxes\[1\].*box_format") as caught:
        assert ops.box_area([[0, 0, 2, 2], [9, 9, 4, 4]]).tolist() == [4, 0]
    assert [each.message.code for each in caught] == ["negative-size"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.convert_boxes([[0, 0, 1]], "xyxy", "xywh"), "shape"),
        (lambda: ops.convert_boxes([[0, 0, 1, 1]], "xyxy", "yolo"), "target"),
        (lambda: ops.convert_boxes([[0, 0, 1, np.nan]], "xyxy", "xywh"), "not finite"),
        (lambda: ops.box_area([[0, 0, 1, 1], [0, 0, np.inf, 1]]), r"boxes\[1\] is not finite"),
        (lambda: ops.box_area([["a", "b", "c", "d"]]), "real numbers"),
        (lambda: ops.box_area([[0, 0, 1, 1]], box_format="ltrb"), "box_format"),
        (lambda: ops.clip_boxes([[0, 0, 1, 1]], (480, 640, 3)), "width, height"),
        (lambda: ops.clip_boxes([[0, 0, 1, 1]], (0, 5)), "width, height"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
