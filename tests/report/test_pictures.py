import re

import numpy as np
import pytest
from PIL import Image

import detectval as dv
from detectval import report
from detectval.report._pictures.frames import draw_detections
from tests.support.reports import text_of, two_detectors

pytestmark = pytest.mark.may_warn("equal-scores", "few-images")
BOX = [[20, 40, 100, 120]]
DIAMOND = [(60, 40), (100, 80), (60, 120), (20, 80)]
HEXAGON = [(40, 40), (80, 40), (100, 80), (80, 120), (40, 120), (20, 80)]
POINTS = [(25 + 4 * each, 45 + 70 * (each % 2)) for each in range(17)]
SHAPES = {
    "bbox": ({}, [(20, 40), (100, 40), (100, 120), (20, 120)]),
    "obb": ({"corners": [DIAMOND]}, DIAMOND),
    "segm": ({"masks": [[np.ravel(HEXAGON).tolist()]]}, HEXAGON),
    "keypoints": ({"keypoints": [[(x, y, 2) for x, y in POINTS]]}, POINTS),
}


def one_miss(iou_type):
    shape, images = SHAPES[iou_type][0], dv.Images([1, 2], sizes=[[200, 150]] * 2)
    truth = dv.GroundTruth(BOX, 0, 1, images=images, classes=["cat"], **shape)
    return dv.evaluate(truth, dv.Detections(BOX, [0.01], 0, 2, **shape), iou_type=iou_type)


@pytest.mark.parametrize("iou_type", SHAPES)
def test_the_page_draws_the_shape_itself(iou_type):
    [drawn] = re.findall(r"<title>miss: cat</title>(.*?)</g>", report.html(one_miss(iou_type)))
    points = {(float(x), float(y)) for x, y in re.findall(r"([\d.]+),([\d.]+)", drawn)}
    assert points == set(SHAPES[iou_type][1])


@pytest.mark.parametrize("iou_type", SHAPES)
def test_a_plot_draws_the_shape_itself(iou_type):
    ax = report.plot_image(dv.analysis.worst_images(one_miss(iou_type)).images[0])
    [path] = ax.collections[-1].get_paths()
    assert set(map(tuple, path.vertices.tolist())) == set(SHAPES[iou_type][1])


@pytest.mark.parametrize("iou_type", SHAPES)
def test_a_frame_gets_the_shape_itself(iou_type):
    shape, points = SHAPES[iou_type]
    frame = np.zeros((150, 200, 3), np.uint8)
    drawn = draw_detections(frame, dv.Detections(BOX, [0.9], 0, 1, **shape), ["cat"])
    assert all(drawn[y, x].any() for x, y in points)
    assert drawn[119, 99].any() == (iou_type == "bbox")  # a corner of the box, which the others do not reach
    assert drawn[25:38].any() and not drawn[130:].any() and not frame.any()


def test_a_frame_takes_boxes_far_outside_and_labels_wider_than_it():
    found = dv.Detections([[-1e12, -50, 1e12, 4], [900, 900, 950, 950]], [0.9, 0.8], ["a", "b"], 1)
    frame = np.zeros((8, 8, 3), np.uint8)
    assert draw_detections(frame, found, {"a": "größe\n" * 20}).any()
    assert not draw_detections(frame, found[:0]).any()


def test_a_comparison_shows_its_most_different_image_under_both(tmp_path):
    result = two_detectors(classes_of_a=3, classes_of_b=5)
    text = text_of(report.html(result))
    assert "A: image 0 3 found alone; 4 hits, 0 false alarms, 5 misses" in text
    assert "B: image 0 5 found alone; 6 hits, 0 false alarms, 3 misses" in text
    assert tmp_path / "different_images_B.png" in report.save_plots(result, tmp_path)
    with Image.open(tmp_path / "different_images_B.png") as sheet:
        assert sheet.width > 1.5 * sheet.height  # side by side
