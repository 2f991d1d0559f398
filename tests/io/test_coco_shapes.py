"""Oriented boxes and LVIS's fields in COCO files, and what the writers keep of each shape."""

import json

import numpy as np
import pandas as pd
import pytest
from pycocotools import mask as coco_masks
from shapely import Polygon, affinity, box

import detectval as dv
from tests.support.diagnosis import answers
from tests.support.drop_in import PYCOCOTOOLS, finished, started
from tests.support.shapes import save, scene

UNTURNED = [100, 190, 200, 20]
TURNED = affinity.rotate(box(100, 190, 300, 210), 30)  # with y down, that is clockwise
RING = np.array(TURNED.exterior.coords)[:4].ravel().tolist()
HULL = [*TURNED.bounds[:2], *np.subtract(TURNED.bounds[2:], TURNED.bounds[:2])]
SPELLINGS = {
    "cvat": {"bbox": UNTURNED, "attributes": {"occluded": False, "rotation": 30.0}},
    "poly": {"poly": RING},
    "rbox": {"rbox": [200, 200, 200, 20, np.pi / 6]},
    "dota": {"bbox": HULL, "segmentation": [RING]},
}


def dataset_of(*annotations):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 400, "height": 400}],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in annotations],
        "categories": [{"id": 1, "name": "ship"}],
    }


def is_the_turned_box(corners):
    return Polygon(corners).symmetric_difference(TURNED).area < 1e-6


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("from_file", [False, True])
def test_oriented_boxes(tmp_path, spelling, from_file):
    dataset = dataset_of(SPELLINGS[spelling])
    pair = dataset, [dataset["annotations"][0] | {"score": 1}]
    pair = save(tmp_path, *pair) if from_file else pair
    for iou_type in ("bbox", "obb"):
        truth = dv.io.read_ground_truth(pair[0], iou_type=iou_type)
        found = dv.io.read_detections(pair[1], truth, iou_type=iou_type)
        np.testing.assert_allclose([*truth.boxes, *found.boxes], [HULL, HULL])
    assert is_the_turned_box(truth.corners[0])
    assert is_the_turned_box(found.corners[0])


def test_turned_boxes_are_scored_upright_against_upright_detections():
    results = [{"image_id": 1, "category_id": 1, "bbox": HULL, "score": 1}]
    upright = {"bbox": HULL, "attributes": {"rotation": 0}}
    turned, plain = (dv.evaluate(dataset_of(each), results) for each in (SPELLINGS["cvat"], upright))
    assert turned.metrics["AP"] == plain.metrics["AP"] == pytest.approx(1)
    assert answers(turned)["iou-type"] == ("bbox", "default")


def test_upright_boxes_that_are_scored_as_oriented_are_pointed_out():
    truth = dv.io.read_ground_truth(dataset_of({"bbox": [1, 2, 3, 4]}), iou_type="obb")
    assert Polygon(truth.corners[0]).equals(box(1, 2, 4, 6))
    assert answers(truth)["oriented-boxes"] == ("upright", "file")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"poly": [0, 0, 9, 9, 9, 0, 0, 9]}, "cross"), ({"poly": RING[:6]}, "length 8"), ({}, "no poly")],
)
def test_a_malformed_oriented_box_is_named(tmp_path, fields, cause):
    path, _ = save(tmp_path, dataset_of({"poly": RING}, fields), [])
    with pytest.raises(dv.InputError, match=rf"gt.json: .*annotations\[1\].*{cause}"):
        dv.io.read_ground_truth(path, iou_type="obb")


def test_oriented_boxes_are_written_and_read_again(tmp_path):
    truth = dv.io.read_ground_truth(dataset_of(SPELLINGS["cvat"]), iou_type="obb")
    dv.io.convert(truth, tmp_path / "gt.json")
    dv.io.write_detections(tmp_path / "dt.json", dv.Detections(None, [1], 1, 1, corners=truth.corners))
    (annotation,) = json.loads((tmp_path / "gt.json").read_text())["annotations"]
    assert is_the_turned_box(np.reshape(annotation["segmentation"], (4, 2)))
    result = dv.evaluate(tmp_path / "gt.json", tmp_path / "dt.json", iou_type="obb")
    assert is_the_turned_box(result.truth.corners[0])
    assert result.metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_pycocotools_scores_what_was_written_as_it_scores_the_source(tmp_path, iou_type):
    files, copies = save(tmp_path, *scene(3)), (tmp_path / "gt2.json", tmp_path / "dt2.json")
    dv.io.convert(files[0], copies[0])
    truth = dv.io.read_ground_truth(files[0])
    dv.io.write_detections(copies[1], dv.io.read_detections(files[1], truth, iou_type=iou_type))
    before, after = (finished(started(PYCOCOTOOLS, each, iou_type))["stats"] for each in (files, copies))
    assert before[0] > 0
    assert after.tolist() == before.tolist()


@pytest.mark.filterwarnings("ignore:__array__")
def test_a_mask_given_as_pixels_is_written_as_run_lengths(tmp_path):
    pixels = np.eye(3, 4, dtype=bool)
    dv.io.write_detections(tmp_path / "dt.json", dv.Detections([[0, 0, 3, 3]], [1], 1, 1, masks=[pixels]))
    (record,) = json.loads((tmp_path / "dt.json").read_text())
    assert coco_masks.decode(record["segmentation"]).tolist() == pixels.tolist()


def lvis_like():
    dataset = dataset_of({"bbox": [0, 0, 9, 9]}, {"bbox": [20, 0, 9, 9], "ignore": 1})
    url = "http://images.cocodataset.org/val2017/000000000001.jpg"
    dataset["images"] = [
        {"id": 1, "coco_url": url, "neg_category_ids": [2], "not_exhaustive_category_ids": []}
    ]
    dataset["categories"] = [
        {"id": 1, "name": "a", "frequency": "r"},
        {"id": 2, "name": "b", "frequency": "f"},
    ]
    return dataset


@pytest.mark.may_warn("images-not-found")
def test_lvis_fields_are_read_and_written(tmp_path):
    dv.io.convert(save(tmp_path, lvis_like(), [])[0], tmp_path / "copy.json")
    for source in (lvis_like(), tmp_path / "gt.json", tmp_path / "copy.json"):
        truth = dv.io.read_ground_truth(source)
        assert truth.images.fields["neg_category_ids"] == ([2],)
        assert truth.images.file_names == ("val2017/000000000001.jpg",)
        assert truth.classes.fields["frequency"] == ("r", "f")
        assert truth.difficult.tolist() == [False, True]
        assert not truth.warnings


@pytest.mark.parametrize("folder", [".", "val2017"])
def test_lvis_images_are_found_from_cocos_root_or_from_their_own_folder(tmp_path, folder):
    (tmp_path / "val2017").mkdir()
    (tmp_path / "val2017/000000000001.jpg").touch()
    images = dv.io.read_ground_truth(lvis_like(), images=tmp_path / folder).images
    assert (images.folder / images.file_names[0]).is_file()


@pytest.mark.parametrize(
    "mask", [{"size": [5, 5], "counts": "zz"}, [1, 2, 30, 4, 50, 60], [[0, 0, 1e9, 0, 9, 9]]]
)
@pytest.mark.parametrize(("side", "place"), [(0, r"gt.json: annotations\[2\]"), (1, "dt.json: record 2")])
def test_a_malformed_mask_is_named_by_its_file_and_record(tmp_path, mask, side, place):
    dataset, results = scene(1)
    (dataset["annotations"], results)[side][2]["segmentation"] = mask
    with pytest.raises(dv.InputError, match=rf"^[^:]*:?[^:]*{place}: the mask"):
        dv.evaluate(*save(tmp_path, dataset, results), iou_type="segm")


@pytest.mark.parametrize(
    "respell",
    [lambda points: points[:, :2].ravel(), lambda points: points[:, :2], lambda points: points],
    ids=["x and y", "pairs", "triples"],
)
def test_poses_without_confidence_or_point_by_point(tmp_path, respell):
    dataset, results = scene(1)
    expected = finished(started(PYCOCOTOOLS, save(tmp_path, dataset, results), "keypoints"))["stats"][0]
    for result in results:
        result["keypoints"] = respell(np.reshape(result["keypoints"], (-1, 3))).tolist()
    assert dv.evaluate(*save(tmp_path, dataset, results), iou_type="keypoints").metrics["AP"] == expected > 0


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_data_frame_of_results_keeps_their_shapes(tmp_path, iou_type):
    dataset, results = scene(1)
    expected = finished(started(PYCOCOTOOLS, save(tmp_path, dataset, results), iou_type))["stats"][0]
    assert dv.evaluate(dataset, pd.DataFrame(results), iou_type=iou_type).metrics["AP"] == expected > 0


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    "foreign",
    [{"poly": RING[:6]}, {"poly": "yes"}, {"rbox": UNTURNED}, {"attributes": {"rotation": "left"}}],
    ids=str,
)
def test_keys_that_another_tool_uses_otherwise_do_not_stop_the_scoring_of_boxes(tmp_path, foreign, from_file):
    dataset = dataset_of({"bbox": UNTURNED} | foreign)
    pair = dataset, [dataset["annotations"][0] | {"score": 1}]
    result = dv.evaluate(*(save(tmp_path, *pair) if from_file else pair))
    assert result.truth.boxes.tolist() == [UNTURNED]
    assert result.metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("lacking", ["every category_id", "one category_name"])
def test_results_join_by_the_names_that_they_have(tmp_path, lacking):
    dataset, results = scene(1)
    expected = finished(started(PYCOCOTOOLS, save(tmp_path, dataset, results)))["stats"][0]
    for row, result in enumerate(results):
        own = result["category_id"]
        result["category_id"] = None if lacking == "every category_id" else 9 - own
        if row != 3 or lacking != "one category_name":
            result["category_name"] = f"class {own}"
    assert dv.evaluate(dataset, results).metrics["AP"] == expected > 0
