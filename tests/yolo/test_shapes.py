import numpy as np
import pytest

from detectval import InputError, yolo


@pytest.mark.parametrize(
    ("shape", "known", "heads"),
    [
        ((1, 84, 8400), {}, ("yolov8",)),
        ((1, 5, 8400), {}, ("yolov8",)),
        ((4, 25200, 85), {}, ("yolov5",)),
        ((1, 3549, 85), {}, ("yolov5", "yolox")),
        ((1, 3549, 85), {"input_size": 640}, ("yolov5",)),
        ((1, 5040, 85), {"input_size": (640, 384)}, ("yolov5", "yolox")),
        ((1, 300, 6), {}, ("end2end",)),
        ((1, 25200, 6), {}, ("yolov5", "end2end")),
        ((1, 1207, 525), {"class_count": 1203}, ("yolov8",)),
        ((1, 116, 8400), {"class_count": 80}, ()),
        ((1, 1000), {}, ()),
    ],
)
def test_matching_heads(shape, known, heads):
    assert yolo.matching_heads(shape, **known) == heads


@pytest.mark.parametrize(
    ("shape", "head", "advice"),
    [
        ((1, 84, 8400), "yolov5", "it fits yolov8"),
        ((1, 84, 8400), "yolox", "it fits yolov8"),
        ((1, 84, 8400), "end2end", "it fits yolov8"),
        ((1, 3549, 85), "yolov8", "it fits yolov5 or yolox"),
        ((1, 25200, 85), "yolox", "it fits yolov5; .* needs input_size"),
        ((1, 300, 6), "yolov8", "it fits end2end"),
        ((1, 300, 6), "yolov5", "it fits end2end; .*class_count=1"),
        ((84, 8400), "yolov8", "batch axis"),
        ((1, 255, 13, 13), "yolov5", "Darknet"),
        ((1, 4, 4), "yolov8", "no known head"),
        ((1, 84, 8400), "yolov11", "head must be one of"),
    ],
)
def test_a_misfit_names_the_head_that_fits(shape, head, advice):
    with pytest.raises(InputError, match=advice):
        yolo.postprocess(np.zeros(shape, np.float32), head=head)


def test_one_class_rows_are_not_taken_for_end2end():
    with pytest.raises(InputError, match="fits yolov5"):
        yolo.postprocess([[[50, 50, 20, 10, 0.8, 0.9]]], head="end2end")
