"""What a stop tells the user to type must work, and give the AP that it promises, in every format."""

import json
import re

import numpy as np
import pytest

from detectval.data._ids import COCO_IDS
from detectval.data._rows import from_xywh
from tests.support.datasets import write
from tests.support.diagnosis import answers
from tests.support.reference import pycocotools_eval
from tests.support.scenes import simulated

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
        ("coco coco xywh", "json coco xywh", "--class-ids index", "--class-ids id"),
        ("coco coco xywh", "yolo coco cxcywh", "", "--class-ids id"),
        ("coco coco xywh", "yolo index+1 cxcywh", "", "--class-ids index+1"),
        ("coco index+1 xywh", "yolo index+1 cxcywh", "", "--class-ids id"),
        ("yaml index cxcywh", "json index xywh", "--class-ids id --box-format xyxy", "--box-format xywh"),
        ("yaml index cxcywh", "yolo coco cxcywh", "", "--class-ids coco"),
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
    outcome = cli(*command)
    assert outcome.status == (0 if typed else 2)  # a flag is obeyed
    assert re.search(rf"with {re.escape(fix)}, AP would be {right_ap:.3f}", outcome.stderr), outcome.stderr
    assert cli(*command, "--require", "AP>=0").status == 2  # but no gate passes on a doubt
    mended = cli(*command, *fix.split())
    assert mended.document["metrics"]["AP"] == pytest.approx(right_ap, abs=1e-9)
    assert not mended.warning_codes


@pytest.mark.parametrize(
    ("truth", "found", "question", "answer"),
    [
        ("coco coco xywh", "ultralytics index+1 xywh", "class-ids", "index+1"),
        ("coco coco xywh", "ultralytics coco xywh", "class-ids", "id"),
        ("coco index xywh", "ultralytics index+1 xywh", "class-ids", "index+1"),
        ("yaml index cxcywh", "ultralytics coco xywh", "class-ids", "coco"),
        ("yaml index cxcywh", "json coco xywh", "class-ids", "coco"),
        ("bare index cxcywh", "json coco xywh", "class-ids", "coco"),
        ("coco index+1 xywh", "table index xywh", "class-ids", "index"),
        ("coco coco xywh", "table index xyxy", "class-ids", "index"),
        ("bare index cxcywh", "table index+1 xywh", "class-ids", "index+1"),
        ("coco coco xywh", "table coco cxcywh", "box-format", "cxcywh"),
        ("coco coco xywh", "rows coco xyxy", "box-format", "xyxy"),
    ],
)
def test_what_a_format_leaves_open_is_settled(
    cli, tmp_path, monkeypatch, right_ap, truth, found, question, answer
):
    (truth_path, labels), (found_path, results) = truth_files(*truth.split()), found_files(*found.split())
    monkeypatch.chdir(write(tmp_path, labels | results))
    outcome = cli("eval", truth_path, found_path, "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(right_ap, abs=1e-9)
    assert (answers(outcome.document)[question][0], outcome.warning_codes) == (answer, [])
    assert f"{question} {answer}" in " ".join(cli("eval", truth_path, found_path).stdout.split())


def test_a_flag_overrules_the_headers(cli, tmp_path, right_ap):
    rows = (
        ",".join(map(str, [each["image_id"], each["category_id"], each["score"], *each["bbox"]]))
        for each in records(FOUND, "coco", "xywh")
    )
    table = "image_id,class,score,x1,y1,x2,y2\n" + "\n".join(rows)
    write(tmp_path, truth_files("coco", "coco", "xywh")[1] | {"d.csv": table})
    command = ["eval", tmp_path / "t.json", tmp_path / "d.csv", "--json"]
    assert "with --box-format xywh" in cli(*command).stderr
    assert cli(*command, "--box-format", "xywh").document["metrics"]["AP"] == pytest.approx(right_ap)


def test_the_format_can_be_named(cli, tmp_path, right_ap):
    results = found_files("json", "coco", "xywh")[1]
    write(tmp_path, truth_files("coco", "coco", "xywh")[1] | results)
    command = ["eval", tmp_path / "t.json", tmp_path / "d.json", "--json"]
    document = cli(*command, "--format", "table", "--truth-format", "coco").document
    assert document["metrics"]["AP"] == pytest.approx(right_ap)
    assert [answers(document)[name] for name in ("format", "truth-format")] == [
        ("table", "user"),
        ("coco", "user"),
    ]
    assert "label-studio" in cli(*command, "--format", "nonsense").stderr


def test_an_empty_file_says_that_its_image_was_run(cli, tmp_path):
    files = {
        name: "" if int(name[2:-4]) >= 5 else rows
        for name, rows in found_files("yolo", "index", "cxcywh")[1].items()
    }
    command = [
        "eval",
        write(tmp_path, truth_files("coco", "coco", "xywh")[1] | files) / "t.json",
        tmp_path / "d",
    ]
    assert cli(*command).status == 0
    for name in (name for name, rows in files.items() if not rows):
        (tmp_path / name).unlink()
    assert "partial-results" in cli(*command).stderr
