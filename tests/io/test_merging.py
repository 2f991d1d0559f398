"""--map gives what merging the classes of both files by hand gives."""

import json
import pickle

import numpy as np
import pytest

import detectval as dv
from detectval import demo
from detectval.yolo._candidates import select_merged

NAMES = ["person", "car", "bus", "truck"]
OBJECTS = [(0, 10), (1, 50), (2, 90), (3, 130)]  # the class, and where its box starts
# Vehicles are mistaken for each other, and the truck is missed.
FOUND = [(0, 10, 0.9), (2, 50, 0.8), (3, 90, 0.7)]
AP = (1 + 67 / 101) / 2  # of 101 levels of recall, 67 are at most two thirds
MAP = "car,bus,truck=vehicle"


def coco(names, ids):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 200}],
        "categories": [{"id": id_, "name": name} for id_, name in dict(zip(ids, names, strict=True)).items()],
        "annotations": [
            {"id": x, "image_id": 1, "category_id": ids[label], "bbox": [x, 0, 20, 20]}
            for label, x in OBJECTS
        ],
    }


def table(rows, labels, more=""):
    lines = [
        ",".join(map(str, ["a.jpg", labels[label], x, 0, x + 20, 20, *rest])) for label, x, *rest in rows
    ]
    return "\n".join([f"image,class,xmin,ymin,xmax,ymax{more}", *lines])


MERGED = ["person", *["vehicle"] * 3]
RESULTS = [{"image_id": 1, "category_id": k + 1, "bbox": [x, 0, 20, 20], "score": s} for k, x, s in FOUND]
FILES = {
    "apart.json": json.dumps(coco(NAMES, [1, 2, 3, 4])),
    "merged.json": json.dumps(coco(MERGED, [1, 2, 2, 2])),
    "apart.csv": table(OBJECTS, NAMES),
    "results.json": json.dumps(RESULTS),
    "names.csv": table(FOUND, NAMES, ",score"),
    "vehicles.csv": table(FOUND, MERGED, ",score"),
    "rows/a.txt": "".join(f"{k} {(x + 10) / 200} .05 .1 .1 {s}\n" for k, x, s in FOUND),
    "list.txt": "\n".join(NAMES),
    "list.yaml": f"map: ['{MAP}']",
    "pairs.yaml": "map: {car: vehicle, bus: vehicle, truck: vehicle}",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "rows").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        f"apart.json results.json --map {MAP}",
        f"apart.json rows --map {MAP}",
        f"apart.json names.csv --map {MAP}",
        f"apart.json vehicles.csv --map {MAP}",
        f"apart.csv names.csv --map {MAP}",
        f"merged.json rows --names list.txt --map {MAP}",
        "apart.json results.json --map Car=vehicle --map bus,truck=vehicle",
        "apart.json results.json --config list.yaml",
        "apart.json results.json --config pairs.yaml",
    ],
)
def test_classes_are_merged_on_both_sides(cli, folder, arguments):
    document = cli("eval", *arguments.split(), "--json").document
    assert document["metrics"]["AP"] == pytest.approx(AP)
    assert sorted(each["name"] for each in document["per_class"].values()) == ["person", "vehicle"]
    recorded = [
        (each["answer"].lower(), each["by"]) for each in document["reading"] if each["question"] == "map"
    ]
    assert (recorded, document["warnings"]) == ([(MAP, "user")], [])


def test_tables_in_memory_are_merged_too(folder):
    truth = dv.io.read_ground_truth("apart.json")
    result = dv.evaluate(truth, dv.io.read_detections(RESULTS, truth), map={"bus,truck": "car"})
    assert (result.metrics["AP"], result.truth.classes.names) == (pytest.approx(AP), ("person", "car"))
    assert pickle.loads(pickle.dumps(result)).metrics["AP"] == pytest.approx(AP)
    assert ("map", "bus,truck=car", "user") in [each[:3] for each in result.reading]


def test_convert_writes_the_merged_classes(cli, folder):
    assert cli("convert", "apart.json", "out.json", "--map", MAP).status == 0
    written = dv.io.read_ground_truth("out.json")
    assert (written.classes.names, written.class_ids.tolist()) == (("person", "vehicle"), [1, 2, 2, 2])


def test_a_name_that_neither_side_has_is_pointed_out(cli, folder):
    outcome = cli("eval", "apart.json", "names.csv", "--map", "car,bus,trcuk=vehicle", "--json")
    assert "map-unused" in outcome.warning_codes


@pytest.mark.parametrize("merges", ["car", "car=", "a=b,c", ["car=a", "car=b"], 3])
def test_a_map_that_cannot_be_followed_is_refused(folder, merges):
    with pytest.raises(dv.InputError, match="map"):
        dv.io.read_ground_truth("apart.json", map=merges)


@pytest.mark.parametrize("needs_nms", [True, False])
def test_merged_candidates_of_one_object_leave_one_box(needs_nms):
    boxes = np.float32([[0, 0, 20, 20]] * 5)
    scores, classes = np.float32([0.9, 0.8, 0.7, 0.6, 0.5]), np.int64([3, 0, 1, 2, 0])
    found = select_merged(dv.yolo.Candidates(boxes, scores, classes, 0.1, needs_nms), [(1, 2, 3)])
    assert found.class_ids.tolist() == ([1, 0] if needs_nms else [1, 0, 0])


def test_a_model_is_merged_before_its_nms(cli, tmp_path):
    files = demo.write(tmp_path / "demo", scenes=4)
    names = ",".join(dv.io.read_ground_truth(files.truth).classes.names)
    run = ["run", files.model, files.truth, "--images", files.images, "--no-timing", "--no-resume", "--json"]
    merged = cli(*run, "--map", f"{names}=shape", "--save", tmp_path / "found.json").document
    assert [each["name"] for each in merged["per_class"].values()] == ["shape"]
    assert merged["metrics"]["AP50"] > 0.9
    found = dv.io.read_detections(tmp_path / "found.json", dv.io.read_ground_truth(files.truth))
    for image in np.unique(found.image_ids):
        boxes = found.xyxy[found.image_ids == image]
        assert np.triu(dv.ops.box_iou(boxes, boxes), 1).max() < 0.8  # NMS is at 0.7, before boxes are clipped
