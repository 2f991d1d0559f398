"""An Evaluator notices the mistakes that `evaluate` would, however the images are batched."""

import json
import pickle

import numpy as np
import pytest

import detectval as dv
from detectval.data._ids import COCO_IDS
from tests.detection.test_diagnosis import PAIR, TRUE_AP, centres, corners
from tests.support.reference import pycocotools_eval

LAYOUTS = {"xywh": np.asarray, "xyxy": corners, "cxcywh": centres}


def entries(records, layout="xyxy", label=int):
    """One dict for each image, as a training loop has them."""
    for image in PAIR[0]["images"]:
        rows = [each for each in records if each["image_id"] == image["id"]]
        yield {
            "image_id": image["id"],
            "boxes": LAYOUTS[layout](np.array([each["bbox"] for each in rows])),
            "labels": [label(each["category_id"]) for each in rows],
        } | ({"scores": [each["score"] for each in rows]} if "score" in rows[0] else {})


def streamed(targets, predictions):
    evaluator = dv.Evaluator()
    for target, prediction in zip(targets, predictions, strict=True):
        evaluator.update([target], [prediction])
    return pickle.loads(pickle.dumps(evaluator)).compute()


@pytest.mark.parametrize(
    ("of_truth", "of_found", "code", "words"),
    [
        ("xyxy", "xywh", "box-format", r"\(xywh\); converted to xyxy"),
        ("xyxy", "cxcywh", "box-format", r"\(cxcywh\); converted to xyxy"),
        ("xywh", "xyxy", "truth-box-format", r"\(xywh\); converted to xyxy"),
        ("xywh", "xywh", "truth-box-format", 'box_format="xywh"'),
    ],
)
def test_boxes_that_are_not_corners_stop(of_truth, of_found, code, words):
    with pytest.raises(dv.Stop, match=words) as stopped:
        streamed(entries(PAIR[0]["annotations"], of_truth), entries(PAIR[1], of_found))
    assert stopped.value.code == code


@pytest.mark.parametrize("first", [0, 1])
def test_positions_against_cocos_ids_stop(first):
    found = entries(PAIR[1], label=lambda id_: list(COCO_IDS).index(id_) + first)
    with pytest.raises(dv.Stop, match=f"80 classes, counted from {first}.*{TRUE_AP[:-1]}"):
        streamed(entries(PAIR[0]["annotations"]), found)


@pytest.mark.may_warn("undeclared-detection-classes")
def test_all_batches_together_say_what_class_numbers_mean(data):
    dataset, results = (
        json.loads((data / "coco2017-50" / name).read_bytes())
        for name in ("instances.json", "results/ultralytics_predictions.json")
    )
    evaluator = dv.Evaluator(dataset)
    for id_ in {each["image_id"] for each in results}:
        evaluator.add([each for each in results if each["image_id"] == id_])
    by_id = [each | {"category_id": int(COCO_IDS[each["category_id"] - 1])} for each in results]
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert result.metrics["AP"] == pycocotools_eval(dataset, by_id).stats[0]
    assert [each.answer for each in result.reading if each.question == "class-ids"] == ["index+1"]


def test_images_that_were_added_empty_are_not_missing():
    evaluator = dv.Evaluator(PAIR[0])
    for each in entries(PAIR[1]):
        evaluator.add([each if each["image_id"] <= 25 else each | {"boxes": [], "labels": [], "scores": []}])
    expected = pycocotools_eval(PAIR[0], [each for each in PAIR[1] if each["image_id"] <= 25]).stats[0]
    assert evaluator.compute().metrics["AP"] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("layout", ["xyxy", "cxcywh"])
def test_one_wrong_layout_in_both_files_stops(data, layout):
    dataset, results = (
        json.loads((data / "coco2017-50" / name).read_bytes())
        for name in ("instances.json", "results/yolox_nano.json")
    )
    for each in (*dataset["annotations"], *results):
        each["bbox"] = LAYOUTS[layout](np.array([each["bbox"]]))[0].tolist()
    with pytest.raises(dv.Stop, match=f"--truth-box-format {layout},"):
        dv.evaluate(dataset, results)
