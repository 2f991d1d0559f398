"""Store what a user of the installed release would: `python make.py COMMIT`, once for each format."""

import contextlib
import io
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_masks

import detectval as dv
from detectval import demo

from detectval.explorer._marks import Mark, MarkFile  # isort: skip

WIDTH, HEIGHT, POINTS = 160, 120, 17
NAMES = ["cat", "größe"]


def scene():
    random = np.random.default_rng(7)
    images = [
        {"id": id_, "file_name": f"{id_}.jpg", "width": WIDTH, "height": HEIGHT, "light": light}
        for id_, light in [(3, "day"), (5, "night"), (8, "day"), (9, "day")]
    ]
    objects, found = [], []
    for number in range(1, 10):
        box = np.concatenate([random.integers(2, 60, 2), random.integers(15, 55, 2)]).astype(float)
        place = {"image_id": images[number % 3]["id"], "category_id": 1 + number % 2}
        points = np.c_[box[:2] + random.random((POINTS, 2)) * box[2:], np.full(POINTS, 2)].round()
        crowd = int(number == 4)
        objects.append(
            {"id": number, **place, "bbox": box.tolist(), "area": box[2] * box[3] / 2, "iscrowd": crowd}
            | {"segmentation": run_lengths(box) if crowd else triangle(box)}
            | {"keypoints": points.ravel().tolist(), "num_keypoints": 0 if number == 7 else POINTS}
        )
        for noise in (1, 5):
            moved = (box + random.normal(0, noise, 4)).round(1)
            pose = (points + random.normal(0, noise / 2, points.shape) * [1, 1, 0]).round(1)
            found.append(
                {**place, "bbox": moved.tolist(), "score": round(random.random(), 2)}
                | {"segmentation": run_lengths(moved), "keypoints": pose.ravel().tolist()}
            )
    categories = [{"id": id_, "name": name} for id_, name in enumerate(NAMES, 1)]
    return {"info": {}, "images": images, "annotations": objects, "categories": categories}, found


def triangle(box):
    left, top, width, height = box.tolist()
    return [[left, top, left + width, top, left, top + height]]


def run_lengths(box):
    mask = coco_masks.frPyObjects(triangle(box), HEIGHT, WIDTH)[0]
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def read(iou_type):
    truth = dv.io.read_ground_truth("instances.json", iou_type=iou_type)
    return truth, dv.io.read_detections("results.json", truth, iou_type=iou_type)


def from_yolo_rows():
    """These carry how they were read."""
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        for name, text in [("labels", "1 .5 .5 .25 .5"), ("found", "1 .5 .5 .25 .4 .9")]:
            Path(name).mkdir()
            Path(name, "a.txt").write_text(text)
        truth = dv.io.read_ground_truth("labels")
        return dv.evaluate(truth, dv.io.read_detections("found", truth))


def objects():
    for iou_type in ("bbox", "segm", "keypoints"):
        truth, found = read(iou_type)
        evaluator = dv.Evaluator(iou_type=iou_type)
        evaluator.update(truth, found)
        yield f"truth-{iou_type}", truth
        yield f"detections-{iou_type}", found
        yield f"evaluation-{iou_type}", dv.evaluate(truth, found, iou_type=iou_type)
        yield f"evaluator-{iou_type}", evaluator
    used = dv.evaluate(*read("bbox"), images=[3, 5], classes=["cat"], max_detections=2, score_threshold=0.5)
    used.to_dict(), used.precision, used.recall, used.pr_curve("cat")
    yield "evaluation-subset", used
    for protocol in ("voc07", "ultralytics"):
        yield f"evaluation-{protocol}", dv.evaluate(*read("bbox"), protocol=protocol)
    yield "evaluation-yolo", from_yolo_rows()
    coco = dv.compat.COCO("instances.json")
    yield "coco-truth", coco
    yield "coco-results", coco.loadRes("results.json")
    coco.loadAnns(1)[0]["note"] = "edited"
    yield "coco-edited", coco


def write_marks():
    """As the explorer saves them."""
    marks = MarkFile("marks.json")
    marks.set(Mark("wrong", 5, "5.jpg", "größe", tuple(scene()[0]["annotations"][0]["bbox"])), present=True)
    marks.set(Mark("missing", 9, "9.jpg", "cat", (4.0, 6.5, 20.0, 30.0)), present=True)


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "detectval", *arguments], capture_output=True, check=True
    ).stdout


if __name__ == "__main__":
    os.chdir(Path(__file__).parent / sys.argv[1])
    for name, content in zip(["instances.json", "results.json"], scene(), strict=True):
        Path(name).write_text(json.dumps(content))
    with contextlib.redirect_stdout(io.StringIO()):
        for name, value in objects():
            # torch.save writes protocol 2.
            Path(f"{name}.pickle").write_bytes(pickle.dumps(value, 2 if "segm" in name else 4))
    write_marks()
    Path("eval.json").write_bytes(command("eval", "instances.json", "results.json", "--analyze", "--json"))
    Path("compare.json").write_bytes(
        command("compare", "instances.json", "results.json", "results.json", "--json")
    )
    config = Path("tuned.yaml").resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        demo.write(".")
        command("tune", "shapes.onnx", "instances.json", "--images", "images", "--save", str(config))
