import json

import numpy as np
import pytest
from pycocotools.coco import COCO

import detectval as dv
from detectval.io import read_detections, read_ground_truth, write_detections
from tests.support.datasets import coco, result, write


@pytest.fixture
def truth_path(tmp_path):
    return write(tmp_path, {"t.json": coco({1: "a.jpg", 2: "b.jpg"}, {3: "größe"})}) / "t.json"


@pytest.mark.parametrize("name", ["r.json", "r.jsonl", "r.json.gz", "r.jsonl.gz"])
@pytest.mark.parametrize("count", [0, 1, 10_001])
def test_results_read_back_bit_for_bit(tmp_path, truth_path, name, count):
    random = np.random.default_rng(0)
    boxes, scores = random.random((count, 4), np.float32) * 100, random.random(count, np.float32)
    found = dv.Detections(boxes, scores, np.int64(3), random.integers(1, 3, count), box_format="xywh")
    write_detections(tmp_path / name, found)
    back = read_detections(tmp_path / name, read_ground_truth(truth_path))
    for column in ("boxes", "scores", "class_ids", "image_ids"):
        assert np.array_equal(getattr(back, column), getattr(found, column))


def test_pycocotools_reads_the_results(tmp_path, truth_path):
    write_detections(tmp_path / "r.json", dv.Detections([[10, 20, 40, 60]], [0.5], [3], [2]))
    (record,) = COCO(truth_path).loadRes(str(tmp_path / "r.json")).dataset["annotations"]
    assert record.items() >= result(2, 3).items()


def test_masks_keypoints_and_text_ids_are_written(tmp_path):
    mask = {"size": [np.int64(2), 2], "counts": b"04"}
    found = dv.Detections([[0, 0, 2, 2]], [0.5], [3], ["ö"], masks=[mask], keypoints=[[1, 2, 1]])
    write_detections(tmp_path / "r.json", found)
    (record,) = json.loads((tmp_path / "r.json").read_text("ascii"))
    assert (record["image_id"], record["keypoints"]) == ("ö", [1, 2, 1])
    assert record["segmentation"] == {"size": [2, 2], "counts": "04"}
