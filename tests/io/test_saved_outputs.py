"""One scene, saved in the ways that frameworks return it. Each must give the same detections."""

import json

import pandas as pd
import pytest

import detectval as dv

NAMES = {1: "bolt", 2: "nut"}
# By image: corners, the class's id and the score. Nothing is found on c.
SCENE = {
    "a": [([60, 50, 90, 70], 1, 0.9), ([100, 110, 140, 130], 2, 0.8)],
    "b": [([70, 80, 100, 120], 2, 0.7)],
    "c": [],
}
FLAT = [(stem, *row) for stem, rows in SCENE.items() for row in rows]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


@pytest.fixture(scope="module")
def truth():
    ids = {stem: id_ for id_, stem in enumerate(SCENE, 1)}
    images = [{"id": ids[stem], "file_name": f"{stem}.jpg", "width": 200, "height": 200} for stem in SCENE]
    objects = [
        {"id": id_, "image_id": ids[stem], "category_id": label, "bbox": xywh(box)}
        for id_, (stem, box, label, _) in enumerate(FLAT, 1)
    ]
    classes = [{"id": id_, "name": name} for id_, name in NAMES.items()]
    return dv.io.read_ground_truth({"images": images, "annotations": objects, "categories": classes})


def lists(rows, keys=("boxes", "labels", "scores")):
    return {key: [row[at] for row in rows] for at, key in enumerate(keys)}


def sides(box, names="xmin ymin xmax ymax"):
    return dict(zip(names.split(), box, strict=True))


def each_image(make):
    return [{"file_name": f"{stem}.jpg", **make(rows)} for stem, rows in SCENE.items()]


def files(make, suffix=".json"):
    return {f"found/{stem}{suffix}": make(rows) for stem, rows in SCENE.items()}


def roboflow(rows):
    centred = ([(b[0] + b[2]) / 2, (b[1] + b[3]) / 2, *xywh(b)[2:]] for b, _, _ in rows)
    found = [
        sides(box, "x y width height") | {"class": NAMES[c], "confidence": s, "detection_id": "d"}
        for box, (_, c, s) in zip(centred, rows, strict=True)
    ]
    return {"time": 0.1, "image": {"width": 200, "height": 200}, "predictions": found}


def pipeline(rows):
    return [{"score": s, "label": NAMES[c], "box": sides(b)} for b, c, s in rows]


def custom_vision(rows):
    boxes = [sides([side / 200 for side in xywh(b)], "left top width height") for b, _, _ in rows]
    found = [
        {"probability": s, "tagName": NAMES[c], "boundingBox": box}
        for box, (_, c, s) in zip(boxes, rows, strict=True)
    ]
    return {"id": "7f3a", "predictions": found}


def coco_records(rows):
    return [{"image_id": 0, "category_id": c, "bbox": xywh(b), "score": s} for b, c, s in rows]


def german_csv(rows):
    lines = [";".join(map(str, [*map(float, b), s, NAMES[c]])).replace(".", ",") for b, c, s in rows]
    return "\ufeff" + "\r\n".join(["xmin;ymin;xmax;ymax;confidence;name", *lines])


def printed(rows):
    line = "{}: {:.0%}\t(left_x: {:4} top_y: {:4} width: {:4} height: {:4})\n"
    return "".join(line.format(NAMES[c], s, *xywh(b)) for b, c, s in rows)


def as_csv(records):
    return pd.DataFrame(records).to_csv()


SAVED = {
    "torchvision": {"found.json": each_image(lists)},
    "lines": {"found.jsonl": "\n".join(map(json.dumps, each_image(lists)))},
    "map of images": {"found.json": {f"{stem}.jpg": lists(rows) for stem, rows in SCENE.items()}},
    "map of stems": {"found.json": {stem: pipeline(rows) for stem, rows in SCENE.items()}},
    "map of tensors": {"found.json": {k: [[*b, s, c] for b, c, s in rows] for k, rows in SCENE.items()}},
    "wrapped": {"found.json": {"model": "x", "results": each_image(lambda r: {"detections": pipeline(r)})}},
    "under images": {"found.json": {"images": each_image(lambda rows: {"detections": pipeline(rows)})}},
    "detectron2": {
        "found.json": each_image(
            lambda rows: {"instances": lists(rows, ("pred_boxes", "pred_classes", "scores"))}
        )
    },
    "nested COCO records": {
        "found.json": [
            {"image_id": id_, "instances": [each | {"image_id": id_} for each in coco_records(rows)]}
            for id_, rows in enumerate(SCENE.values(), 1)
        ]
    },
    "whole columns": {
        "found.json": {
            "image_ids": [1, 2, 3],
            **lists([list(lists(rows).values()) for rows in SCENE.values()]),
        }
    },
    "nothing on the first image": {
        "found.json": [{"image_id": 3, "instances": []}]
        + [
            {"image_id": id_, "instances": [each | {"image_id": id_} for each in coco_records(SCENE[stem])]}
            for id_, stem in ((1, "a"), (2, "b"))
        ]
    },
    "scores after the boxes": files(
        lambda rows: lists([([*b, s], c) for b, c, s in rows], ("dets", "labels"))
    ),
    "tensorflow": files(
        lambda rows: lists(
            [([b[side] / 200 for side in (1, 0, 3, 2)], float(c), s) for b, c, s in rows],
            ("detection_boxes", "detection_classes", "detection_scores"),
        )
    ),
    "rows of numbers": files(lambda rows: "".join(f"{str([*b, s, c])[1:-1]}\n" for b, c, s in rows), ".csv"),
    "mmdetection": files(lambda rows: lists(rows, ("bboxes", "labels", "scores"))),
    "supervision": files(lambda rows: lists(rows, ("xyxy", "class_id", "confidence")) | {"mask": None}),
    "roboflow": files(roboflow),
    "transformers": files(pipeline),
    "custom vision": files(custom_vision),
    "one image id in every file": files(coco_records),
    "tables": files(german_csv, ".csv"),
    "lists in cells": {"found.csv": as_csv(each_image(lists))},
    "tensors in cells": {
        "found.csv": as_csv(
            each_image(lambda rows: {k: f"tensor({v}, device='cuda:0')" for k, v in lists(rows).items()})
        )
    },
    "other spellings": {
        "found.csv": as_csv(
            {"shot": f"{k}.jpg", "predictedLabel": NAMES[c], "conf_score": s, **sides(b)}
            for k, b, c, s in FLAT
        )
    },
    "submission": {
        "found.csv": as_csv(
            each_image(
                lambda rows: {
                    "PredictionString": " ".join(f"{c} {s} {' '.join(map(str, b))}" for b, c, s in rows)
                }
            )
        )
    },
    "darknet": {
        "found.txt": " layer filters\n"
        + "".join(
            f"Enter Image Path: C:\\data\\{stem}.jpg: Predicted in 9.1 milli-seconds.\n{printed(rows)}"
            for stem, rows in SCENE.items()
        )
    },
}


def saved(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return folder / next(iter(contents)).partition("/")[0]


def assert_is_the_scene(found):
    assert found.boxes.round(6).tolist() == [xywh(box) for _, box, _, _ in FLAT]
    assert (found.class_ids.tolist(), found.image_ids.tolist()) == ([1, 2, 2], [1, 1, 2])
    assert found.scores.tolist() == [0.9, 0.8, 0.7]


@pytest.mark.parametrize("kind", SAVED)
def test_saved_outputs(truth, tmp_path, kind):
    assert_is_the_scene(dv.io.read_detections(saved(tmp_path, SAVED[kind]), truth))


def test_a_data_frame_with_a_row_for_each_image(truth):
    assert_is_the_scene(dv.io.read_detections(pd.DataFrame(each_image(lists)), truth))


def test_a_submission_need_not_name_the_only_class(truth, tmp_path):
    one = truth.replace_unchecked(classes=truth.classes.take([1]))
    path = saved(tmp_path, {"found.csv": "image_id,PredictionString\na,0.9 60 50 30 20 0.5 9 9 5 5\nb,\n"})
    found = dv.io.read_detections(path, one)
    assert (found.boxes.tolist(), found.class_ids.tolist()) == ([[60, 50, 30, 20], [9, 9, 5, 5]], [2, 2])
    with pytest.raises(dv.InputError, match="has no column 'class'"):
        dv.io.read_detections(path, truth)


def hugging_face(rows):
    return {"objects": {"bbox": [xywh(b) for b, _, _ in rows], "category": [NAMES[c] for _, c, _ in rows]}}


@pytest.mark.parametrize(
    "contents",
    [
        {"metadata.jsonl": "\n".join(map(json.dumps, each_image(hugging_face)))},
        {"t.csv": "".join(f"{k}.jpg,{str(b)[1:-1]},{NAMES[c]}\n" for k, b, c, _ in FLAT) + "c.jpg,,,,,\n"},
        {
            "t.csv": "TRAIN,d.jpg,nut,5,5,,,9,9,,\nVALIDATION,c.jpg,,,,,,,,,\n"
            + "".join("VALIDATION,{}.jpg,{},{},{},,,{},{},,\n".format(k, NAMES[c], *b) for k, b, c, _ in FLAT)
        },
    ],
)
def test_truth_keeps_its_images_without_objects(tmp_path, contents):
    read = dv.io.read_ground_truth(saved(tmp_path, contents))
    assert read.images.file_names == ("a.jpg", "b.jpg", "c.jpg")
    assert read.boxes.tolist() == [xywh(box) for _, box, _, _ in FLAT]
    assert read.class_ids.tolist() == ["bolt", "nut", "nut"]


ONE = {"file_name": "a.jpg", **lists(SCENE["a"])}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"found.json": [ONE | {"scores": [0.9]}]}, "record 1: 'scores' has 1 items for 2 boxes"),
        ({"found.json": [lists(SCENE["a"]), lists(SCENE["b"])]}, "has no column 'image_id'"),
        ({"found.json": {"old": each_image(lists), "new": each_image(lists)}}, "'old' is one of several"),
        ({"found.json": [{"image": "a.jpg", "labels": pipeline(SCENE["a"]), "found": [ONE]}]}, "both"),
        ({"found/a.json": ONE, "found/args.json": {"seed": 1}}, "args.json: record 1 holds no box"),
        ({"found/x.json": each_image(lists), "found/y.json": each_image(lists)}, "no known kind of folder"),
        ({"found/a.csv": "1,2,3,4", "found/b.csv": "what,else"}, "no known kind of folder"),
        ({"found.txt": "a.jpg: Predicted in 9.1 milli-seconds.\nnut: 90%\n"}, "line 2.*-ext_output"),
    ],
)
def test_what_cannot_be_flattened_is_refused_with_its_cause(truth, tmp_path, contents, cause):
    with pytest.raises(dv.InputError, match=cause):
        dv.io.read_detections(saved(tmp_path, contents), truth)


def test_a_data_yaml_may_lead_to_dota_rows(tmp_path):
    described = "train: ../train/images\nval: ../valid/images\nnames: [ship, plane]\n"
    rows = {
        f"{split}/labelTxt/{split}.txt": "10 0 20 10 10 20 0 10 plane 0\n" for split in ("train", "valid")
    }
    saved(
        tmp_path, {"data.yaml": described, **rows, "valid/images/valid.jpg": "", "train/images/train.jpg": ""}
    )
    for path in (tmp_path / "data.yaml", tmp_path):
        read = dv.io.read_ground_truth(path)
        assert (read.classes.names, read.class_ids.tolist()) == (("ship", "plane"), [1])
        assert (read.images.file_names, read.boxes.tolist()) == (("valid.jpg",), [[0, 0, 20, 20]])
