"""Masks, poses and oriented boxes in YOLO rows, DOTA's files, CVAT's XML and tables, and converting them."""

import math

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import detectval as dv
from detectval.io import convert, read_detections, read_ground_truth
from tests.io.samples import lines
from tests.support.datasets import coco, codes, decided, write

# The second comes from within pycocotools.
pytestmark = pytest.mark.filterwarnings("ignore:__array__")

SIZE = (200, 100)
DIAMOND = [0.5, 0.2, 0.7, 0.5, 0.5, 0.8, 0.3, 0.5]
DIAMOND_PIXELS = [[100, 20], [140, 50], [100, 80], [60, 50]]
TRIANGLE = [0.1, 0.1, 0.6, 0.1, 0.1, 0.9]


def labels(tmp_path, rows, description=None, **options):
    files = {"images/a.jpg": SIZE, "labels/a.txt": lines(rows)}
    files |= {"data.yaml": f"val: images\n{description}"} if description else {}
    return read_ground_truth(write(tmp_path / "set", files), **options)


def predictions(tmp_path, rows, truth=None, **options):
    truth = labels(tmp_path, [[0, 0.5, 0.5, 0.2, 0.2]]) if truth is None else truth
    return read_detections(write(tmp_path / "found", {"a.txt": lines(rows)}), truth, **options)


def poses(points, third, count=12):
    """Boxes, as fractions and in pixels, and rows of each box with points scattered over it."""
    random = np.random.default_rng(points)
    boxes = np.hstack([random.uniform(0.25, 0.75, (count, 2)), random.uniform(0.1, 0.4, (count, 2))])
    scattered = boxes[:, None, :2] + random.uniform(-0.5, 0.5, (count, points, 2)) * boxes[:, None, 2:]
    if third is not None:
        values = (
            random.uniform(0.3, 1, (count, points))
            if third == "confidence"
            else np.full((count, points), third)
        )
        scattered = np.dstack([scattered, values])
    pixels = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]) * np.tile(SIZE, 2)
    return pixels, scattered, [[0, *box, *own.ravel()] for box, own in zip(boxes, scattered, strict=True)]


def drawn(segmentation):
    if isinstance(segmentation, list):
        segmentation = coco_masks.merge(coco_masks.frPyObjects(segmentation, *SIZE[::-1]))
    return coco_masks.decode(segmentation)


def test_polygons_are_masks_at_the_images_size(tmp_path):
    truth = labels(tmp_path, [[0, *TRIANGLE], [1, *DIAMOND]], iou_type="segm")
    expected = [[[20, 10, 120, 10, 20, 90]], [np.ravel(DIAMOND_PIXELS).tolist()]]
    assert truth.areas.tolist() == [drawn(each).sum() for each in expected]
    found = predictions(tmp_path, [[1, *DIAMOND, 0.9], [0, *TRIANGLE, 0.8]], truth, iou_type="segm")
    assert dv.evaluate(truth, found, iou_type="segm").metrics["AP"] == pytest.approx(1)


def test_four_corners_are_an_oriented_box(tmp_path):
    assert_allclose(labels(tmp_path, [[0, *DIAMOND]], iou_type="obb").corners, [DIAMOND_PIXELS])
    upright = labels(tmp_path, [[0, *DIAMOND]])
    assert upright.corners is None and upright.origin.shapes == ("obb", "segm")
    assert_allclose(upright.boxes, [[60, 20, 80, 60]])


@pytest.mark.parametrize(
    ("row", "iou_type", "cause"),
    [
        ([0.1, 0.1, 0.9, 0.9, 0.9, 0.1, 0.1, 0.9], "obb", "cross"),
        (TRIANGLE, "obb", "4 corners, but this has 3"),
        ([0.5, 0.5, 0.2, 0.2], "segm", "is a box"),
        (DIAMOND[:-1], "segm", "8 values"),
    ],
)
def test_a_faulty_shape_is_named_by_file_and_line(tmp_path, row, iou_type, cause):
    with pytest.raises(dv.InputError, match=rf"a\.txt: line 3\b.*{cause}"):
        labels(tmp_path, [[0, *DIAMOND], [0, *DIAMOND], [0, *row]], iou_type=iou_type)


def test_a_pose_of_the_wrong_length(tmp_path):
    rows = poses(4, 2)[2]
    for description in ("kpt_shape: [4, 3]", None):
        with pytest.raises(dv.InputError, match=r"a\.txt: line 3: .*4 keypoints"):
            labels(tmp_path / str(bool(description)), [*rows[:2], rows[2][:-2]], description)


@pytest.mark.parametrize(
    ("iou_type", "noun"), [("segm", "masks"), ("obb", "oriented"), ("keypoints", "keypoints")]
)
def test_boxes_are_no_other_shape(tmp_path, iou_type, noun):
    with pytest.raises(dv.InputError, match=f"holds no {noun}"):
        labels(tmp_path, [[0, 0.5, 0.5, 0.2, 0.2]], iou_type=iou_type)


@pytest.mark.parametrize("points", [2, 3, 4, 5, 17, 21])
@pytest.mark.parametrize("third", [None, 2, 1])
def test_pose_labels_are_known_without_kpt_shape(tmp_path, points, third):
    boxes, scattered, rows = poses(points, third)
    truth = labels(tmp_path, rows, iou_type="keypoints")
    assert_allclose(truth.boxes, boxes)
    assert_allclose(truth.keypoints[..., :2], scattered[..., :2] * SIZE)
    assert_allclose(truth.areas, 0.53 * boxes[:, 2] * boxes[:, 3])
    assert_allclose(labels(tmp_path, rows).boxes, boxes)


@pytest.mark.parametrize("points", [3, 4, 5, 17])
@pytest.mark.parametrize("third", [None, "confidence"])
@pytest.mark.parametrize("tracked", [False, True])
def test_pose_predictions_against_plain_boxes(tmp_path, points, third, tracked):
    boxes, _, rows = poses(points, third)
    ids = [[number] * tracked for number in range(1, len(rows) + 1)]
    found = predictions(tmp_path, [[*row, 0.75, *id_] for row, id_ in zip(rows, ids, strict=True)])
    assert_allclose(found.boxes, boxes)
    assert set(found.scores) == {0.75} and found.origin.shapes == ("keypoints",)
    with pytest.raises(dv.InputError, match=r"no score.*save_conf"):
        predictions(tmp_path, [[*row, *id_] for row, id_ in zip(rows, ids, strict=True)])


@pytest.mark.parametrize("corners", [3, 4, 5, 8, 32])
def test_small_polygons_with_equally_many_corners_are_no_poses(tmp_path, corners):
    random = np.random.default_rng(corners)
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + random.uniform(0, 7, (20, 1))
    rings = random.uniform(0.4, 0.6, (20, 1, 2)) + np.dstack([np.cos(angles), np.sin(angles)]) * 0.03
    rows = [[0, *ring.ravel()] for ring in rings]
    hulls = np.hstack([rings.min(axis=1), np.ptp(rings, axis=1)]) * np.tile(SIZE, 2)
    assert_allclose(labels(tmp_path, rows).boxes, hulls)
    assert_allclose(predictions(tmp_path, [[*row, 0.5] for row in rows]).boxes, hulls)
    assert_allclose(predictions(tmp_path, [[*row, 0.5, n] for n, row in enumerate(rows, 1)]).boxes, hulls)
    with pytest.raises(dv.InputError, match=r"no score.*save_conf"):
        predictions(tmp_path, rows)


def test_pairs_with_a_negative_number_are_unlabelled(tmp_path):
    row = [0, 0.5, 0.5, 0.2, 0.2, 0, 0, -1, -1, 0.5, 0.5]
    truth = labels(tmp_path, [row], "kpt_shape: [3, 2]\nkpt_oks_sigmas: [.1, .2, .3]", iou_type="keypoints")
    assert truth.keypoints.tolist() == [[[0, 0, 2], [0, 0, 0], [100, 50, 2]]]
    assert truth.origin.keypoint_sigmas == (0.1, 0.2, 0.3)


def test_track_ids_are_no_scores(tmp_path):
    box = [0, 0.5, 0.5, 0.2, 0.2]
    assert predictions(tmp_path, [[*box, 0.5, 1], [*box, 0.25, 7]]).scores.tolist() == [0.5, 0.25]
    assert predictions(tmp_path, [[*box, 0.5, 1]]).scores.tolist() == [0.5]
    assert predictions(tmp_path, [[*box, 1], [*box, 1]]).scores.tolist() == [1, 1]
    with pytest.raises(dv.InputError, match=r"track id.*--score-column last"):
        predictions(tmp_path, [[*box, 90], [*box, 7]])
    assert predictions(tmp_path, [[*box, 90], [*box, 7]], score_column="last").scores.tolist() == [90, 7]


def test_dota_labels_and_results(tmp_path):
    corners = " ".join(map(str, np.ravel(DIAMOND_PIXELS)))
    files = {
        "set/val/labelTxt/P1.txt": f"gsd:null\r\n{corners} small-vehicle 2\r\n{corners} ship\r\n",
        "set/val/labelTxt/P2.txt": "",
        "set/train/labelTxt/P3.txt": f"{corners} ship 0",
        "found/Task1_ship.txt": f"P1 0.5 {corners}\n",
        "found/Task1_small-vehicle.txt": "",
    }
    truth = read_ground_truth(write(tmp_path, files) / "set", iou_type="obb")
    assert (truth.images.ids.tolist(), truth.difficult.tolist()) == (["P1", "P2"], [True, False])
    found = read_detections(tmp_path / "found", truth, iou_type="obb")
    assert (found.corners.tolist(), found.class_ids.tolist()) == ([DIAMOND_PIXELS], ["ship"])
    write(tmp_path, {"found/Task1_ship.txt": "\nP1 0.5 0 0 9 9 9 0 0 9"})
    with pytest.raises(dv.InputError, match=r"Task1_ship\.txt: line 2\b.*cross"):
        read_detections(tmp_path / "found", truth, iou_type="obb")


# A box of 40 by 20 about (100, 50), turned clockwise by the angle whose cosine is 0.8.
TURN = math.atan2(3, 4)
TURNED = [[90, 30], [122, 54], [110, 70], [78, 46]]


@pytest.mark.parametrize(
    ("columns", "cells", "unit"),
    [
        ("x1,y1,x2,y2,x3,y3,x4,y4", "90,30,122,54,110,70,78,46", []),
        ("poly", '"[90, 30, 122, 54, 110, 70, 78, 46]"', []),
        ("box", "\"{'x1': 90, 'y1': 30, 'x2': 122, 'y2': 54, 'x3': 110, 'y3': 70, 'x4': 78, 'y4': 46}\"", []),
        ("cx,cy,w,h,angle", f"100,50,40,20,{math.degrees(TURN)}", [("degrees", "evidence")]),
        ("cx,cy,w,h,Angle_Rad", f"100,50,40,20,{TURN}", [("radians", "file")]),
        ("cx,cy,w,h,rotation", f"100,50,40,20,{TURN}", [("radians", "evidence")]),
        ("left,top,width,height,degrees", f"80,40,40,20,{math.degrees(TURN)}", [("degrees", "file")]),
    ],
)
def test_oriented_boxes_in_tables(tmp_path, columns, cells, unit):
    path = write(tmp_path, {"t.csv": f"image,class,{columns}\na.jpg,ship,{cells}\n"}) / "t.csv"
    truth = read_ground_truth(path, iou_type="obb")
    assert_allclose(truth.corners, [TURNED])
    assert (decided(truth, "angle-unit"), truth.areas.tolist()) == (unit, [pytest.approx(800)])
    assert_allclose(read_ground_truth(path).boxes, [[78, 30, 44, 40]])
    assert read_ground_truth(path).origin.shapes == ("obb",)


def test_an_angle_beside_columns_that_leave_its_meaning_open(tmp_path):
    write(
        tmp_path,
        {
            "a.csv": "image,class,x,y,w,h,angle\na,s,9,9,4,2,30",
            "b.csv": "image,class,x1,y1,x2,y2,angle\na,s,1,2,4,5,30",
        },
    )
    with pytest.raises(dv.InputError, match="box-format"):
        read_ground_truth(tmp_path / "a.csv")
    assert decided(read_ground_truth(tmp_path / "b.csv"), "angle-unit") == [("unused", "default")]


def cvat(tmp_path, shapes):
    text = f'<annotations><image name="a.jpg" width="200" height="100">{shapes}</image></annotations>'
    return write(tmp_path, {"annotations.xml": text}) / "annotations.xml"


def test_turned_boxes_in_xml(tmp_path):
    box = '<box label="s" xtl="80" ytl="40" xbr="120" ybr="60" {}/>'
    path = cvat(tmp_path, box.format(f'rotation="{math.degrees(TURN)}"') + box.format(""))
    upright = [[80, 40], [120, 40], [120, 60], [80, 60]]
    assert_allclose(read_ground_truth(path, iou_type="obb").corners, [TURNED, upright])
    sides = f"<cx>100</cx><cy>50</cy><w>40</w><h>20</h><angle>{TURN}</angle>"
    write(
        tmp_path,
        {"a.xml": f"<annotation><object><name>s</name><robndbox>{sides}</robndbox></object></annotation>"},
    )
    assert_allclose(read_ground_truth(tmp_path / "a.xml", iou_type="obb").corners, [TURNED])


def test_cvats_brush_masks_and_polygons(tmp_path):
    brush = '<mask label="s" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>'
    truth = read_ground_truth(
        cvat(tmp_path, f'{brush}<polygon label="s" points="20,10;120,10;20,90"/>'), iou_type="segm"
    )
    assert np.argwhere(drawn(truth.masks[0])).tolist() == [[7, 6], [7, 7], [8, 5]]
    assert truth.masks[1] == [[20, 10, 120, 10, 20, 90]]


@pytest.mark.may_warn("lost-in-conversion")
def test_masks_go_to_yolo_and_back(tmp_path):
    ring = np.zeros(SIZE[::-1], np.uint8, order="F")
    ring[10:50, 10:50] = 1
    ring[20:30, 20:30] = 0
    masks = [
        [[10, 10, 40, 10, 40, 40], [100, 50, 150, 50, 150, 90, 100, 90]],
        {"size": [100, 200], "counts": coco_masks.encode(ring)["counts"].decode()},
    ]
    objects = [(1, 0, [10, 10, 40, 40], {"segmentation": each}) for each in masks]
    write(tmp_path, {"t.json": coco({1: "a.jpg"}, {0: "cat"}, objects), "a.jpg": SIZE})
    assert not convert(tmp_path / "t.json", tmp_path / "yolo").warnings
    assert not convert(tmp_path / "yolo", tmp_path / "back.json").warnings
    for mask, back in zip(masks, COCO(tmp_path / "back.json").anns.values(), strict=True):
        assert (drawn(mask) == drawn(back["segmentation"])).all()
    assert "lost-in-conversion" in codes(convert(tmp_path / "t.json", tmp_path / "boxes", iou_type="bbox"))
    assert (tmp_path / "boxes/labels/val/a.txt").read_text() == "0 0.15 0.3 0.2 0.4\n" * 2


@pytest.mark.parametrize(("rows", "iou_type"), [([[0, *DIAMOND]], "obb"), (poses(4, 2)[2], "keypoints")])
@pytest.mark.may_warn("lost-in-conversion")
def test_corners_and_poses_go_through_coco(tmp_path, rows, iou_type):
    labels(tmp_path, rows)
    convert(tmp_path / "set", tmp_path / "t.json")
    convert(tmp_path / "t.json", tmp_path / "back", images=tmp_path / "set/images")
    assert_allclose(np.loadtxt(tmp_path / "back/labels/val/a.txt", ndmin=2), rows)
    description = yaml.safe_load((tmp_path / "back/data.yaml").read_bytes())
    assert description.get("kpt_shape") == ([4, 3] if iou_type == "keypoints" else None)
    assert "lost-in-conversion" in codes(convert(tmp_path / "set", tmp_path / "voc"))
