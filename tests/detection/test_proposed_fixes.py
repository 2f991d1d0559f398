"""What a warning tells the user to type must work, and give the AP that it promises, in every format."""

import json
import re

import numpy as np
import pytest

from detectval.data._ids import COCO_IDS
from detectval.data._rows import from_xywh
from tests.support.datasets import write
from tests.support.reference import pycocotools_eval
from tests.support.scenes import simulated

pytestmark = pytest.mark.filterwarnings("ignore::detectval.DetectvalWarning")

SIZE = (640, 480)
IMAGES = 12
TRUTH, FOUND = simulated(1, images=IMAGES, classes=60, objects=8, confusion=0)
NAMES = [f"thing{index}" for index in range(80)]
NUMBERS = {"index": np.arange(80), "index+1": np.arange(1, 81), "coco": COCO_IDS}


def categories(numbering):
    return [{"id": id_, "name": name} for id_, name in zip(NUMBERS[numbering].tolist(), NAMES, strict=True)]


def records(table, numbering, layout, scale=1):
    columns = {
        "image_id": table.image_ids,
        "category_id": NUMBERS[numbering][table.class_ids],
        "bbox": from_xywh(table.boxes, layout) / scale,
        "score": getattr(table, "scores", np.ones(len(table))),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def text_files(folder, table, numbering, layout, scale):
    files = {f"{folder}/{image}.txt": "" for image in range(IMAGES)}
    for each in records(table, numbering, layout, scale):
        values = [each["category_id"], *each["bbox"], *([each["score"]] if table is FOUND else [])]
        files[f"{folder}/{each['image_id']}.txt"] += " ".join(map(str, values)) + "\n"
    return files


def truth_files(kind, numbering, layout):
    if kind == "coco":
        images = [{"id": id_, "width": SIZE[0], "height": SIZE[1]} for id_ in range(IMAGES)]
        objects = records(TRUTH, numbering, layout)
        return "t.json", {
            "t.json": {"images": images, "annotations": objects, "categories": categories(numbering)}
        }
    if kind == "rows":
        return "t", text_files("t", TRUTH, numbering, layout, 1)
    files = text_files("t/labels", TRUTH, numbering, layout, np.tile(SIZE, 2))
    files |= {f"t/images/{image}.jpg": SIZE for image in range(IMAGES)}
    return "t", files | ({"t/data.yaml": f"val: images\nnames: {NAMES}"} if kind == "yaml" else {})


def found_files(kind, numbering, layout):
    if kind in ("yolo", "rows"):
        return "d", text_files("d", FOUND, numbering, layout, np.tile(SIZE, 2) if kind == "yolo" else 1)
    found = records(FOUND, numbering, layout)
    if kind == "table":
        rows = (f'{r["image_id"]},{r["category_id"]},{r["score"]},"{r["bbox"]}"\n' for r in found)
        return "d.csv", {"d.csv": "image_id,class,score,bbox\n" + "".join(rows)}
    if kind == "ultralytics":
        found = [each | {"file_name": f"{each['image_id']}.jpg"} for each in found]
    return "d.json", {"d.json": found}


@pytest.fixture(scope="module")
def right_ap():
    dataset = truth_files("coco", "coco", "xywh")[1]["t.json"]
    for number, each in enumerate(dataset["annotations"], 1):
        each.update(id=number, iscrowd=0, area=each["bbox"][2] * each["bbox"][3])
    return pycocotools_eval(dataset, records(FOUND, "coco", "xywh")).stats[0]


@pytest.mark.parametrize(
    ("truth", "found", "typed", "fix"),
    [
        ("coco coco xywh", "json index xywh", "", "--class-ids index"),
        ("coco coco xywh", "ultralytics index+1 xywh", "", "--class-ids index+1"),
        ("coco coco xywh", "json coco xywh", "--class-ids index", "--class-ids id"),
        ("coco coco xywh", "yolo coco cxcywh", "", "--class-ids id"),
        ("coco coco xywh", "yolo index+1 cxcywh", "", "--class-ids index+1"),
        ("coco index+1 xywh", "yolo index+1 cxcywh", "", "--class-ids id"),
        ("coco index+1 xywh", "table index xywh", "", "--class-ids index"),
        ("yaml index cxcywh", "json index xywh", "--class-ids id --box-format xyxy", "--box-format xywh"),
        ("yaml index cxcywh", "json coco xywh", "", "--names"),
        ("yaml index cxcywh", "ultralytics coco xywh", "", "--names"),
        ("yaml index cxcywh", "yolo coco cxcywh", "", "--names"),
        ("bare index cxcywh", "json coco xywh", "", "--names"),
        ("bare index cxcywh", "table index+1 xywh", "", "--class-ids index+1"),
        ("coco coco xywh", "json coco xyxy", "--box-format cxcywh", "--box-format xyxy"),
        ("coco coco xywh", "table coco xywh", "--box-format xyxy", "--box-format xywh"),
        ("coco coco xywh", "rows coco xyxy", "--box-format xywh", "--box-format xyxy"),
        ("yaml index cxcywh", "yolo index xyxy", "", "--box-format xyxy"),
        ("yaml index xywh", "json index xywh", "", "--truth-box-format xywh"),
        ("coco coco xyxy", "json coco xywh", "", "--truth-box-format xyxy"),
        (
            "rows index xywh",
            "rows index xyxy",
            "--box-format xywh",
            "--box-format xyxy --truth-box-format xywh",
        ),
    ],
)
def test_the_fix_gives_the_promised_ap(cli, tmp_path, monkeypatch, right_ap, truth, found, typed, fix):
    (truth_path, labels), (found_path, results) = truth_files(*truth.split()), found_files(*found.split())
    monkeypatch.chdir(write(tmp_path, labels | results | {"coco.json": json.dumps(categories("coco"))}))
    command = ["eval", truth_path, found_path, "--json", *typed.split()]
    said = " ".join(warning["message"] for warning in cli(*command).document["warnings"])
    assert re.search(rf"with {re.escape(fix)}(,| and a COCO file .*) AP would be {right_ap:.3f}", said), said
    mended = cli(*command, *fix.replace("--names", "--names coco.json").split())
    assert mended.document["metrics"]["AP"] == pytest.approx(right_ap, abs=1e-9)
    assert not mended.warning_codes


def test_no_flag_is_proposed_where_headers_name_the_layout(cli, tmp_path):
    rows = (
        ",".join(map(str, [each["image_id"], each["category_id"], each["score"], *each["bbox"]]))
        for each in records(FOUND, "coco", "xywh")
    )
    table = "image_id,class,score,x1,y1,x2,y2\n" + "\n".join(rows)
    write(tmp_path, truth_files("coco", "coco", "xywh")[1] | {"d.csv": table})
    said = cli("eval", tmp_path / "t.json", tmp_path / "d.csv").stderr
    assert "read as xywh" in said
    assert "--box-format" not in said
