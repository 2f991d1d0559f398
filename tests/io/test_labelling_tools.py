"""What LabelMe, X-AnyLabeling, Label Studio, CVAT for video, Create ML and Ultralytics' platform write."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import detectval as dv
from detectval.io import read_detections, read_ground_truth
from tests.io.samples import json_lines
from tests.support.datasets import class_names, codes, decided, write

SQUARE = [[10, 10], [20, 10], [20, 20], [10, 20]]
DIAMOND = [[20, 10], [30, 20], [20, 30], [10, 20]]
TABLE = "file_name,class_name,score,xmin,ymin,xmax,ymax\n{},cat,0.5,1,2,3,4\n"


def shape(kind, points, label="cat", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def labelme(*shapes, name="a.jpg"):
    return {"shapes": shapes, "imagePath": name, "imageData": None, "imageWidth": 200, "imageHeight": 100}


def drawn(folder, *shapes, **options):
    return read_ground_truth(write(folder, {"a.json": labelme(*shapes)}), **options)


def png(rows):
    Image.fromarray(np.array(rows, np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    ("item", "box"),
    [
        (shape("rectangle", SQUARE), [10, 10, 10, 10]),
        (shape("circle", [[50, 50], [53, 54]]), [45, 45, 10, 10]),
        (shape(None, DIAMOND[:3]), [20, 10, 10, 20]),
        (shape("rotation", DIAMOND, direction=0.785), [10, 10, 20, 20]),
        (shape("mask", [[5, 6], [7, 7]], mask=png([[1, 1, 1], [0, 1, 0]])), [5, 6, 3, 2]),
    ],
)
def test_labelme_shapes_have_boxes(tmp_path, item, box):
    assert drawn(tmp_path, item).boxes.tolist() == [box]


@pytest.mark.may_warn("shapes-left-out")
def test_labelme_groups_are_one_object(tmp_path):
    far = (np.array(SQUARE) + 50).tolist()
    parts = [shape("polygon", SQUARE, group_id=0), shape("polygon", far, group_id=0), shape("polygon", far)]
    mask = shape("mask", [[5, 6], [7, 7]], mask=png([[1, 1, 1], [0, 1, 0]]))
    truth = drawn(tmp_path, *parts, mask, shape("line", SQUARE[:2]), iou_type="segm")
    assert (truth.areas.tolist(), truth.boxes[0].tolist()) == ([200, 100, 4], [10, 10, 60, 60])
    assert codes(truth) == ["shapes-left-out"]
    assert len(drawn(tmp_path, *[shape("rectangle", each, group_id=1) for each in (SQUARE, far)])) == 2


def test_labelme_flags(tmp_path):
    items = [
        shape("rectangle", SQUARE, label, difficult=label == "dog") for label in ("cat", "dog", "__ignore__")
    ]
    truth = drawn(tmp_path, *items)
    assert class_names(truth, truth) == ["cat", "dog", "cat", "dog"]
    assert (truth.difficult.tolist(), truth.crowd.tolist()) == ([0, 1, 0, 0], [0, 0, 1, 1])


def posed(*objects):
    for group, names in enumerate(objects):
        yield shape("rectangle", SQUARE, group_id=group)
        yield from (shape("point", [[11 + at, 12]], name, group_id=group) for at, name in enumerate(names))


@pytest.mark.parametrize(
    ("objects", "across"),
    [
        ([["10", "2"], ["2"]], [[12, 11], [11, 0]]),
        ([["tail"], ["head", "tail"]], [[0, 11], [11, 12]]),
        ([["right_ankle", "nose"]], [[12, *[0] * 15, 11]]),
    ],
)
def test_named_keypoints_are_put_in_order(tmp_path, objects, across):
    assert drawn(tmp_path, *posed(*objects), iou_type="keypoints").keypoints[..., 0].tolist() == across


def test_an_open_order_matters_only_to_keypoints(tmp_path):
    shapes = list(posed(["head", "tail"], ["tail", "head"]))
    assert len(drawn(tmp_path, *shapes)) == 2
    with pytest.raises(dv.InputError, match="not in the order of the others"):
        drawn(tmp_path, *shapes, iou_type="keypoints")


@pytest.mark.may_warn("images-without-labels")
def test_a_labelme_folder_as_it_is_left(tmp_path):
    stale = labelme(shape("rectangle", SQUARE), name="before.jpg")
    write(tmp_path, {"0.json": {"theme": "dark"}, "a.json": stale, "a.png": (200, 100), "b.jpg": (200, 100)})
    truth = read_ground_truth(tmp_path)
    assert (truth.images.file_names, codes(truth)) == (("a.png", "b.jpg"), ["images-without-labels"])
    write(tmp_path, {"a.txt": "0 .5 .5 .5 .5"})  # once converted, the rows are what is trained on
    assert read_ground_truth(tmp_path).boxes.tolist() == [[50, 25, 100, 50]]


def result(id_="r", parent=None, **value):
    size = {"original_width": 200, "original_height": 100}
    return {"id": id_, "from_name": "label", "parentID": parent, "value": value, **size}


def rectangle(x=10, **more):
    return result(**{"x": x, "y": 20, "width": 20, "height": 10, "rectanglelabels": ["cat"]} | more)


def task(*annotations, image="a.jpg"):
    return {"annotations": annotations, "drafts": [{"result": [rectangle(70)]}], "data": {"photo": image}}


def exported(folder, *tasks, **options):
    return read_ground_truth(write(folder, {"project.json": list(tasks)}) / "project.json", **options)


# Made by label-studio-sdk's mask2rle from a mask of 6 x 4 with four pixels, in the box 2, 1, 3, 2.
BRUSH = result(
    rle=[0, 0, 0, 96, 57, 27, 254, 31, 0, 183, 255, 124, 2, 63, 252, 62, 0], brushlabels=["cat"]
) | {
    "original_width": 6,
    "original_height": 4,
}


@pytest.mark.parametrize(
    ("results", "boxes"),
    [
        ([rectangle(rotation=90)], [[10, 20, 10, 40]]),  # about the first corner, in pixels
        ([result(points=[[5, 10], [10, 10], [10, 30]], polygonlabels=["cat"])], [[10, 10, 10, 20]]),
        ([result(x=50, y=50, radiusX=10, radiusY=5, rotation=0, ellipselabels=["cat"])], [[80, 45, 40, 10]]),
        ([BRUSH], [[2, 1, 3, 2]]),
        (
            [
                rectangle(rectanglelabels=None),
                rectangle(rectanglelabels=None, labels=["cat"]),
                rectangle(rectanglelabels=None, text=["mew"]),
            ],
            [[20, 20, 40, 10]],
        ),
        (
            [rectangle(), result("c", choices=["night"]), {"type": "relation", "from_id": "r"}],
            [[20, 20, 40, 10]],
        ),
    ],
)
def test_label_studio_regions(tmp_path, results, boxes):
    truth = exported(tmp_path, task({"result": results}))
    assert (truth.boxes.tolist(), codes(truth)) == (boxes, [])
    short = {"image": "a.jpg", "annotator": 1, "annotation_id": 1} | {
        f"control{at}": [each["value"] | {key: each[key] for key in ("original_width", "original_height")}]
        for at, each in enumerate(results)
        if "value" in each
    }
    assert exported(tmp_path, short).boxes.tolist() == boxes


def test_label_studio_masks_and_keypoints(tmp_path):
    assert exported(tmp_path, task({"result": [BRUSH]}), iou_type="segm").areas.tolist() == [4]
    point = result("p", "r", x=15, y=25, width=0.3, keypointlabels=["head"])
    truth = exported(tmp_path, task({"result": [point, rectangle()]}), iou_type="keypoints")
    assert truth.keypoints.tolist() == [[[30, 25, 2]]]


@pytest.mark.parametrize(
    ("first", "second", "left", "decisions"),
    [
        ({}, {"was_cancelled": True}, 20, []),
        ({"ground_truth": True}, {}, 20, []),
        ({"updated_at": "2024-02-01"}, {"updated_at": "2024-01-01"}, 20, [("latest", "default")]),
        ({}, {}, 60, [("latest", "default")]),
    ],
)
def test_one_annotation_is_read(tmp_path, first, second, left, decisions):
    truth = exported(
        tmp_path, task({"result": [rectangle(10)]} | first, {"result": [rectangle(30)]} | second)
    )
    assert (truth.boxes[:, 0].tolist(), decided(truth, "annotations")) == ([left], decisions)


def test_only_tasks_that_nobody_finished_are_doubted(tmp_path):
    done = [task({"result": [rectangle()]}), task({"result": []}, image="b.jpg")]
    assert (len((truth := exported(tmp_path, *done)).images), codes(truth)) == (2, [])
    with pytest.raises(dv.InputError, match=r"c\.jpg.*--accept unfinished-tasks"):
        exported(tmp_path, *done, task(image="c.jpg"))


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-my_shot+1.jpg",
        "/data/local-files/?d=day%5Cmy%5Fshot+1.jpg",
        "s3://bucket/day/my_shot+1.jpg",
        "https://example.com/day/my%5Fshot%2B1.jpg?signature=a/b.png",
        "/tasks/1/resolve/?fileuri=" + base64.urlsafe_b64encode(b"gs://bucket/my_shot+1.jpg").decode(),
    ],
)
def test_an_address_leads_to_the_images_own_name(tmp_path, address):
    truth = exported(
        tmp_path, task({"result": [rectangle()]}, image=address), task({"result": []}, image="b.jpg")
    )
    found = read_detections(write(tmp_path, {"f.csv": TABLE.format("my_shot+1.jpg")}) / "f.csv", truth)
    assert found.image_ids.tolist() == truth.image_ids.tolist()


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (
            [task({"result": [result(sequence=[], labels=["cat"])]})],
            "videos .* are not read.*read from: COCO",
        ),
        ([task({"result": [rectangle(y=None)]})], "result 1: y is missing"),
        ([task({"result": [BRUSH | {"original_width": 7}]})], "not a mask of 7 x 4"),
        (
            [task({"result": []}) | {"data": {"left": "a.jpg", "right": "b.jpg"}}],
            "several, under left, right",
        ),
        ([task()], "no task has an annotation"),
    ],
)
def test_faulty_tasks(tmp_path, tasks, message):
    with pytest.raises(dv.InputError, match=message):
        exported(tmp_path, *tasks)


def video(folder, frames, *tracks):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="5" ybr="8"/>'
    body = "".join(
        f'<track id="0" label="cat" {more}>{"".join(box.format(*each) for each in shapes)}</track>'
        for more, shapes in tracks
    )
    meta = "<start_frame>{}</start_frame><stop_frame>{}</stop_frame><frame_filter>{}</frame_filter>".format(
        *frames
    )
    return (
        write(folder, {"a.xml": f"<annotations><meta><job>{meta}</job></meta>{body}</annotations>"}) / "a.xml"
    )


def test_a_track_leaves_and_returns(tmp_path):
    truth = read_ground_truth(video(tmp_path, (10, 30, "step=5"), ("", [(10, 0), (15, 1), (25, 0), (30, 1)])))
    assert (truth.image_ids.tolist(), truth.images.ids.tolist()) == ([10, 25], [10, 15, 20, 25, 30])
    assert truth.images.file_names[0] == "frame_000010"


def test_mot_counts_cvats_frames_from_one(tmp_path):
    truth = read_ground_truth(video(tmp_path, (0, 2, ""), ("", [(0, 0), (1, 1)])))
    found = read_detections(write(tmp_path, {"det.txt": "1,-1,1,2,4,6,0.5\n"}) / "det.txt", truth)
    assert found.image_ids.tolist() == [0]


def test_tracks_that_cannot_be_placed_are_refused(tmp_path):
    with pytest.raises(dv.InputError, match="has no shape on frame 1"):
        read_ground_truth(video(tmp_path, (0, 9, ""), ("", [(0, 0), (9, 0)])))
    tracks = [
        (f'task_id="{n}" subset="{name}"', [(n, 0), (n + 1, 1)]) for n, name in enumerate(("Train", "Test"))
    ]
    with pytest.raises(dv.InputError, match=r"2 videos.*--split"):
        read_ground_truth(video(tmp_path, (0, 9, ""), *tracks), split="all")
    assert read_ground_truth(tmp_path / "a.xml", split="test").image_ids.tolist() == [1]


def test_labelimg_writes_create_ml_image_by_image(tmp_path):
    item = {"label": "cat", "coordinates": {"x": 20, "y": 30, "width": 10, "height": 20}}
    files = {"a.json": [{"image": "a.jpg", "verified": False, "annotations": []}]}
    truth = read_ground_truth(
        write(tmp_path, files | {"b.json": [{"imagefilename": "b.jpg", "annotation": [item]}]})
    )
    assert (truth.images.file_names, truth.boxes.tolist()) == (("a.jpg", "b.jpg"), [[15, 20, 10, 20]])


def ndjson(folder, task, annotations, **options):
    image = {"type": "image", "file": "a.jpg", "width": 200, "height": 100, "split": "test"}
    header = {"type": "dataset", "task": task, "class_names": {"0": "cat"}}
    text = json_lines([header, image | {"annotations": annotations}, image | {"file": "b.jpg"}])
    return read_ground_truth(write(folder, {"set.ndjson": text}) / "set.ndjson", **options)


def test_ndjson_has_yolos_shapes(tmp_path):
    row = [0, 0.05, 0.1, 0.1, 0.1, 0.1, 0.2, 0.05, 0.2]
    assert ndjson(tmp_path, "segment", {"segments": [row]}, iou_type="segm").areas.tolist() == [100]
    assert ndjson(tmp_path, "obb", {"obb": [row]}, iou_type="obb").corners.tolist() == [SQUARE]
    pose = ndjson(
        tmp_path, "pose", {"pose": [[0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.25, 2, 0, 0, 0]]}, iou_type="keypoints"
    )
    assert (pose.keypoints.tolist(), len(pose.images)) == ([[[100, 25, 2], [0, 0, 0]]], 2)
    with pytest.raises(dv.InputError, match="'classify', which has no boxes"):
        ndjson(tmp_path, "classify", {"classification": [0]})
