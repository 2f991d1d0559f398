"""What Darknet, the VOC devkit, Ultralytics and supervision write."""

import json

import pytest

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.support.datasets import class_names, coco, write

FOUND = {"name": "cat", "class": 0, "confidence": 0.5, "box": {"x1": 50, "y1": 25, "x2": 150, "y2": 75}}
BOX = [50, 25, 100, 50]


@pytest.fixture
def truth(tmp_path):
    content = coco({1: "000012.jpg", 2: "new.jpg"}, {3: "light", 5: "traffic_light", 7: "cat"})
    return read_ground_truth(write(tmp_path, {"t.json": content}) / "t.json")


@pytest.mark.parametrize(
    "name",
    [
        "comp4_det_test_traffic_light.txt",
        "VOC2007/Main/comp4_0a1b-2c3d_det_val_traffic_light.txt",
        "comp3_det_test_2012_traffic_light.txt",
        "det_test_traffic_light.txt",
        "Task2_traffic_light.txt",
        "traffic_light.txt",
    ],
)
def test_the_class_is_in_the_name_of_the_file(tmp_path, truth, name):
    found = read_detections(write(tmp_path / "f", {name: "000012 0.5 50 25 150 75\n"}), truth)
    assert (class_names(found, truth), found.image_ids.tolist(), found.boxes.tolist()) == (
        ["traffic_light"],
        [1],
        [BOX],
    )


def test_two_runs_in_one_folder_are_refused(tmp_path, truth):
    files = dict.fromkeys(("comp4_det_test_cat.txt", "comp4_det_val_cat.txt"), "new 0.5 1 2 3 4\n")
    with pytest.raises(dv.InputError, match="keep one run's files"):
        read_detections(write(tmp_path / "f", files), truth)


@pytest.mark.parametrize(
    "path", [r"C:\data\test\new.jpg", r"data\new.jpg", r"data\\new.jpg", r"data\/n\u0065w.jpg"]
)
def test_darknet_does_not_escape_windows_paths(tmp_path, truth, path):
    box = dict.fromkeys(("center_x", "center_y", "width", "height"), 0.5)
    item = json.dumps({"class_id": 0, "name": "cat", "relative_coordinates": box, "confidence": 0.5})
    text = f'[\n{{\n "frame_id":1, \n "filename":"{path}", \n "objects": [ \n {item}\n ] \n}}\n]'
    found = read_detections(write(tmp_path, {"result.json": text}) / "result.json", truth)
    assert (found.image_ids.tolist(), found.class_ids.tolist(), found.boxes.tolist()) == ([2], [7], [BOX])


def test_obj_data_from_another_machine(tmp_path):
    data = "classes= 1\n#valid = none.txt\ntrain=/content/darknet/data/train.txt\nnames = data\\obj.names\n"
    files = {
        "cfg/obj.data": data,
        "data/train.txt": "/content/darknet/data/obj/a.jpg\n",
        "data/obj.names": "cat",
    }
    write(tmp_path, files | {"data/obj/a.jpg": (200, 100), "data/obj/a.txt": "0 .5 .5 .5 .5"})
    truth = read_ground_truth(tmp_path / "cfg" / "obj.data")
    assert (class_names(truth, truth), truth.boxes.tolist()) == (["cat"], [BOX])
    with pytest.raises(dv.InputError, match=r"`classes` is 1, but .* lists 2"):
        read_ground_truth(write(tmp_path, {"data/obj.names": "cat\ndog"}) / "cfg" / "obj.data")


@pytest.mark.parametrize(
    "files",
    [
        {"f/000012.json": [], "f/new.jpg.json": [FOUND]},
        {"f/new.json": [FOUND | {"box": {"x1": 0.25, "y1": 0.25, "x2": 0.75, "y2": 0.75}, "track_id": 3}]},
        {"f/all.json": [FOUND | {"image": "new.jpg"}]},
        {"f/all.json": {"000012.jpg": [], "new.jpg": [FOUND]}},
        {
            "f/all.json": [
                {
                    "x_min": 50,
                    "y_min": 25,
                    "x_max": 150,
                    "y_max": 75,
                    "class_name": "cat",
                    "confidence": 0.5,
                    "tracker_id": "",
                    "frame_index": 2,
                }
            ]
        },
    ],
)
def test_results_say_which_image_they_are_on(tmp_path, truth, files):
    found = read_detections(write(tmp_path, files) / "f", truth)
    assert (found.image_ids.tolist(), found.class_ids.tolist(), found.boxes.tolist()) == ([2], [7], [BOX])


def test_a_detector_that_found_nothing(tmp_path, truth):
    assert len(read_detections(write(tmp_path / "f", {"000012.json": [], "new.json": []}), truth)) == 0


def test_ultralytics_shapes(tmp_path, truth):
    def read(iou_type, *records):
        return read_detections(
            write(tmp_path, {"new.json": list(records)}) / "new.json", truth, iou_type=iou_type
        )

    square, nothing = {"x": [50, 60, 60, 50], "y": [30, 30, 40, 40]}, {"x": [], "y": []}
    masks = read("segm", FOUND | {"segments": square}, FOUND | {"segments": nothing})
    assert (masks.areas.tolist(), masks.boxes.tolist()) == ([100, 0], [BOX, BOX])
    pose = read("keypoints", FOUND | {"keypoints": {"x": [60, 70], "y": [30, 40], "visible": [0.5, 0.25]}})
    assert pose.keypoints.tolist() == [[[60, 30, 0.5], [70, 40, 0.25]]]
    diamond = {"x1": 20, "y1": 10, "x2": 30, "y2": 20, "x3": 20, "y3": 30, "x4": 10, "y4": 20}
    assert read("bbox", FOUND | {"box": diamond}).boxes.tolist() == [[10, 10, 20, 20]]
    assert read("obb", FOUND | {"box": diamond}).corners.tolist() == [
        [[20, 10], [30, 20], [20, 30], [10, 20]]
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([[FOUND], [FOUND]], "a list for each image, but not their names"),
        ([FOUND, FOUND | {"name": "dog"}], "record 1: the class 0 is 'dog' here"),
        ([FOUND | {"confidence": None}], "record 0: .*confidence"),
        ([{"frame_id": 1, "objects": [], "relative_coordinates": {}}], "has no `filename`"),
    ],
)
def test_faulty_results(tmp_path, truth, content, message):
    with pytest.raises(dv.InputError, match=message):
        read_detections(write(tmp_path, {"new.json": content}) / "new.json", truth)
