import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml
from numpy.testing import assert_allclose
from pycocotools.coco import COCO

from tests.support.datasets import coco, result, voc, write

BOX = [50, 25, 100, 50]
OBJECTS = [
    (1, 9, BOX, {"area": 3000, "segmentation": [[50, 25, 150, 25, 50, 75]]}),
    (1, 4, [0, 0, 20, 10], {"iscrowd": 1}),
]


@pytest.fixture
def source(tmp_path):
    content = coco({1: "a.jpg", 2: "b.jpg"}, {9: "größe", 4: "no", 12: "unused"}, OBJECTS)
    write(tmp_path / "in", {"t.json": content, "images/a.jpg": (200, 100), "images/b.jpg": (200, 100)})
    return tmp_path / "in/t.json"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_names(outcome, *losses):
    for loss, warning in zip(losses, outcome.document["warnings"], strict=True):
        assert loss in warning["message"]


def test_to_yolo(cli, source, tmp_path):
    outcome = cli("convert", source, tmp_path / "out", "--json")
    assert outcome.document["metrics"] == {"images": 2, "objects": 1, "classes": 3}
    assert outcome.warning_codes == ["lost-in-conversion"] * 3 + ["changed-in-conversion"]
    assert_names(outcome, "left out", "no areas", "no crowd regions", "numbers classes from 0")
    description = yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())
    assert description == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: "no", 1: "größe", 2: "unused"},
    }
    assert (tmp_path / "out/labels/val/a.txt").read_text() == "1 0.5 0.5 0.5 0.5\n"
    assert (tmp_path / "out/labels/val/b.txt").read_text() == ""
    assert (tmp_path / "out/images/val/b.jpg").read_bytes() == (source.parent / "images/b.jpg").read_bytes()


def test_to_voc(cli, source, tmp_path):
    outcome = cli("convert", source, tmp_path / "out", "--to", "voc", "--json")
    assert set(outcome.warning_codes) == {"lost-in-conversion", "changed-in-conversion"}
    assert_names(outcome, "left out", "no areas", "are `difficult`", "no list of classes")
    objects = ElementTree.parse(tmp_path / "out/a.xml").findall("object")
    assert [(each.findtext("name"), each.findtext("difficult")) for each in objects] == [
        ("größe", "0"),
        ("no", "1"),
    ]
    assert [side.text for side in objects[0].find("bndbox")] == ["50", "25", "150", "75"]


def test_voc_to_coco(cli, tmp_path):
    write(tmp_path / "in", {"a.xml": voc("a.jpg", ("dog", (50, 25, 150, 75), "<difficult>1</difficult>"))})
    assert cli("convert", tmp_path / "in", tmp_path / "t.json", "--json").warning_codes == [
        "lost-in-conversion"
    ]
    written = COCO(tmp_path / "t.json")
    assert written.imgs == {1: {"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}}
    assert written.cats == {1: {"id": 1, "name": "dog"}}
    assert written.anns == {
        1: {"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX, "area": 5000, "iscrowd": 0}
    }


def test_real_boxes_survive_a_round_trip(cli, data, tmp_path):
    original = data / "coco2017-50/instances.json"
    steps = [original, tmp_path / "yolo", tmp_path / "voc", tmp_path / "back.json"]
    for step in range(3):
        assert cli("convert", steps[step], steps[step + 1]).status == 0

    def objects(path):
        found = COCO(path)
        rows = [each for each in found.anns.values() if not each["iscrowd"]]
        rows.sort(key=lambda each: each["image_id"])
        names = [
            (found.imgs[each["image_id"]]["file_name"], found.cats[each["category_id"]]["name"])
            for each in rows
        ]
        return names, [each["bbox"] for each in rows]

    (names, boxes), (names_back, boxes_back) = objects(original), objects(steps[-1])
    assert names == names_back
    assert_allclose(boxes_back, boxes, atol=1e-6)


def test_names_set_the_order_of_classes(cli, source, tmp_path):
    write(tmp_path, {"all.txt": "größe\nno", "few.txt": "no"})
    cli("convert", source, tmp_path / "out", "--names", tmp_path / "all.txt")
    assert (tmp_path / "out/labels/val/a.txt").read_text().startswith("0 ")
    outcome = cli("convert", source, tmp_path / "other", "--names", tmp_path / "few.txt")
    assert outcome.status == 2 and "größe" in outcome.stderr


def test_bare_class_numbers_keep_their_places(cli, tmp_path):
    write(tmp_path / "in", {"a.jpg": (9, 9), "a.txt": "2 0.5 0.5 0.5 0.5\n"})
    assert cli("convert", tmp_path / "in", tmp_path / "out", "--json").warning_codes == []
    assert (tmp_path / "out/labels/val/a.txt").read_text() == "2 0.5 0.5 0.5 0.5\n"


def test_a_second_split_is_added(cli, source, tmp_path):
    for split in ("val", "train", "train"):
        assert cli("convert", source, tmp_path / "out", "--split", split).status == 0
    description = yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())
    assert (description["train"], description["val"]) == ("images/train", "images/val")


def test_boxes_that_yolo_cannot_hold_are_clipped(cli, tmp_path):
    write(tmp_path, {"t.json": coco({1: "a.jpg"}, {0: "dog"}, [(1, 0, [100, 0, 400, 50])])})
    outcome = cli("convert", tmp_path / "t.json", tmp_path / "out", "--json")
    assert outcome.warning_codes == ["changed-in-conversion", "images-not-found"]
    assert (tmp_path / "out/labels/val/a.txt").read_text() == "0 0.75 0.25 0.5 0.5\n"


@pytest.mark.parametrize("to", ["yolo", "voc"])
@pytest.mark.parametrize(
    "name", ["../../../x.jpg", "{root}/x.jpg", "..\\..\\x.jpg", "C:x.jpg", "a/../../x", "x\0.jpg"]
)
def test_file_names_stay_inside_the_target(cli, tmp_path, to, name):
    name = name.format(root=tmp_path)
    write(tmp_path, {"t.json": coco({1: name, 2: f"../y/{name}"[:-1] + "/x.jpg"}, {0: "dog"}, [(1, 0, BOX)])})
    target = tmp_path / "deep/down/out"
    assert cli("convert", tmp_path / "t.json", target, "--to", to).status == 0
    assert files_in(tmp_path).keys() - files_in(target).keys() == {tmp_path / "t.json"}
    assert len(list(target.rglob("*.txt" if to == "yolo" else "*.xml"))) == 2


@pytest.mark.parametrize(
    ("images", "cause"),
    [({1: "a.jpg", 2: "A.png"}, "share one file"), ({1: ".."}, "no file"), ({1: "a" * 300}, "no file")],
)
def test_names_that_cannot_be_files_write_nothing(cli, tmp_path, images, cause):
    outcome = cli("convert", write(tmp_path, {"t.json": coco(images, {})}) / "t.json", tmp_path / "out")
    assert outcome.status == 2 and cause in outcome.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "there", [{"labels/val/a.txt": "mine"}, {"labels/val/z.txt": ""}, {"data.yaml": "names: [x]"}]
)
def test_other_labels_are_neither_overwritten_nor_mixed_in(cli, source, tmp_path, there):
    before = files_in(write(tmp_path / "out", there))
    assert cli("convert", source, tmp_path / "out").status == 2
    assert files_in(tmp_path / "out") == before


def test_the_source_is_not_a_target(cli, source):
    before = source.read_bytes()
    assert cli("convert", source, source).status == 2 and source.read_bytes() == before


def test_labels_without_images_cannot_be_put_in_pixels(cli, tmp_path):
    outcome = cli("convert", write(tmp_path / "in", {"a.txt": "0 .5 .5 .5 .5"}), tmp_path / "t.json")
    assert outcome.status == 2 and "--images" in outcome.stderr


def test_detections_become_coco_results(cli, source, tmp_path):
    write(tmp_path / "found", {"b.txt": "1 .125 .4 .15 .4 .5"})
    assert cli("convert", tmp_path / "found", tmp_path / "r.json", "--truth", source).status == 0
    assert json.loads((tmp_path / "r.json").read_text()) == [result(2, 9)]


def test_box_format_leaves_yolo_truth_alone(cli, tmp_path):
    write(
        tmp_path, {"set/a.jpg": (200, 100), "set/a.txt": "0 .5 .5 .5 .5", "found/a.txt": "0 .9 50 25 150 75"}
    )
    outcome = cli("eval", tmp_path / "set", tmp_path / "found", "--box-format", "xyxy", "--json")
    assert outcome.document["metrics"]["AP"] == pytest.approx(1)


def test_names_survive_an_ascii_locale(tmp_path):
    content = json.dumps(coco({1: "a.jpg"}, {0: "größe"}, [(1, 0, BOX)]), ensure_ascii=False)
    write(tmp_path, {"t.json": content, "a.jpg": (200, 100)})
    steps = "for step in ['t.json', 'y'], ['y', 'voc'], ['voc', 'back.json']: convert(*step)"
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(
        [sys.executable, "-c", f"from detectval.io import convert\n{steps}"],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    assert json.loads((tmp_path / "back.json").read_text())["categories"][0]["name"] == "größe"
