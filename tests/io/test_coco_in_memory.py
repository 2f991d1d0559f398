"""COCO's dicts, lists and objects score as pycocotools scores their files."""

import copy

import numpy as np
import pytest

import detectval as dv
from detectval import compat
from detectval.formats.coco import records as coco_records
from tests.support.drop_in import IOU_TYPES, PYCOCOTOOLS, finished, load, started
from tests.support.shapes import save, scene


def stats(truth, results, iou_type="bbox"):
    metrics = dv.evaluate(truth, results, iou_type=iou_type, diagnose=False).metrics
    return np.nan_to_num(list(metrics.values()), nan=-1).tolist()


def expected(files, iou_type="bbox"):
    return finished(started(PYCOCOTOOLS, files, iou_type))["stats"].tolist()


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("with_boxes", [False, True])
def test_dicts_lists_and_objects(tmp_path, monkeypatch, iou_type, with_boxes):
    monkeypatch.setattr(coco_records, "_RECORDS_AT_ONCE", 7)
    pair = scene(1, ["bbox"] * with_boxes + ["keypoints" if iou_type == "keypoints" else "segmentation"])
    files, before = save(tmp_path, *pair), copy.deepcopy(pair)
    wanted = expected(files, iou_type)
    assert stats(*pair, iou_type) == stats(files[0], tuple(pair[1]), iou_type) == wanted
    assert stats(*load(PYCOCOTOOLS, files), iou_type) == stats(*load(compat, files), iou_type) == wanted
    assert pair == before


@pytest.mark.parametrize(
    "spell",
    [
        {"bbox": np.array, "score": np.float64, "image_id": np.int32, "category_id": np.array},
        {"bbox": tuple, "score": str, "image_id": float, "category_id": str},
        {"bbox": lambda box: np.array([box]), "category_id": np.float32},
    ],
)
@pytest.mark.parametrize("step", [1, 9])
def test_numbers_of_other_types(tmp_path, monkeypatch, spell, step):
    monkeypatch.setattr(coco_records, "_RECORDS_AT_ONCE", 4)
    dataset, results = scene(2, ["bbox"])
    wanted = expected(save(tmp_path, dataset, results))
    for each in results[step - 1 :: step]:
        each.update({key: convert(each[key]) for key, convert in spell.items()})
    assert stats(dataset, results) == wanted


def test_no_results_find_nothing():
    assert stats(scene(0)[0], [])[:3] == [0, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2]}, "record 4: bbox must be a list of length 4"),
        ({"bbox": "1234"}, "record 4: bbox must be a list of numbers"),
        ({"bbox": [1, 2, 3, np.nan]}, "record 4: bbox must be finite"),
        ({"score": None}, "record 4 has no score"),
        ({"category_id": [1]}, "record 4: category_id must be a whole number or text"),
        ({"image_id": 404}, "record 4.*404"),
    ],
)
def test_a_bad_record_is_named(monkeypatch, change, message):
    monkeypatch.setattr(coco_records, "_RECORDS_AT_ONCE", 2)
    dataset, results = scene(0, ["bbox"])
    results[4] |= change
    results[5] |= change
    with pytest.raises(dv.InputError, match=message):
        stats(dataset, results)


@pytest.mark.parametrize("wrong", [None, 3, [1, 2], {"boxes": []}, [{"boxes": [], "labels": []}], object()])
def test_anything_else_is_an_input_error(wrong):
    dataset, results = scene(0, ["bbox"])
    for pair in ((wrong, results), (dataset, wrong)):
        with pytest.raises(dv.InputError):
            stats(*pair)
