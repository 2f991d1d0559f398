import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from pycocotools import mask as coco_masks

import detectval as dv
from detectval._decisions import accepting
from tests.support.reference import COCO_KEYS, assert_same_arrays, pycocotools_eval
from tests.support.shapes import HEIGHT, WIDTH, assert_agrees, plain_run_lengths, run_lengths, save, scene

SQUARE = [[10, 10, 10, 50, 50, 50, 50, 10]]


def test_cocos_published_table(cli, data):
    files = data / "coco2014-100/instances.json", data / "coco2014-100/segm_results.json"
    document = cli("eval", *files, "--iou-type", "segm", "--json").document
    published = [0.320, 0.562, 0.299, 0.387, 0.310, 0.327, 0.268, 0.415, 0.417, 0.469, 0.377, 0.381]
    assert [round(document["metrics"][key], 3) for key in COCO_KEYS] == published
    assert document["settings"]["iou_type"] == "segm"
    assert_agrees(dv.evaluate(*files, iou_type="segm"), pycocotools_eval(*files, "segm"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("iou_type", ["segm", "bbox"])
@pytest.mark.parametrize(
    "fields", [["segmentation"], ["bbox", "segmentation"], ["segmentation", "keypoints"]]
)
def test_agrees_with_pycocotools(tmp_path, seed, iou_type, fields):
    files = save(tmp_path, *scene(seed, fields))
    assert_agrees(dv.evaluate(*files, iou_type=iou_type), pycocotools_eval(*files, iou_type))


@pytest.mark.parametrize("iou_type", ["segm", "bbox"])
def test_the_first_record_decides_the_areas_and_stated_boxes_stay(tmp_path, iou_type):
    dataset, results = scene(5)
    del results[0]["bbox"]
    files = save(tmp_path, dataset, results)
    assert_agrees(dv.evaluate(*files, iou_type=iou_type), pycocotools_eval(*files, iou_type))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"class_agnostic": True}, {"useCats": 0}),
        ({"max_detections": [1, 2, 3]}, {"maxDets": [1, 2, 3]}),
        ({"classes": [2, 7]}, {"catIds": [2, 7]}),
        ({"iou_thresholds": np.linspace(0, 1, 21)}, {"iouThrs": np.linspace(0, 1, 21)}),
    ],
)
def test_options(tmp_path, ours, theirs):
    files = save(tmp_path, *scene(6))
    assert_same_arrays(
        dv.evaluate(*files, iou_type="segm", **ours), pycocotools_eval(*files, "segm", **theirs)
    )


def test_another_threshold_is_matched_by_masks_too_even_after_pickling(tmp_path):
    files = save(tmp_path, *scene(7))
    result = pickle.loads(pickle.dumps(dv.evaluate(*files, iou_type="segm")))
    reference = pycocotools_eval(*files, "segm", iouThrs=np.array([0.62]))
    curve = result.pr_curve(2, iou_threshold=0.62, interpolated=True)
    np.testing.assert_allclose(curve.precision, reference.eval["precision"][0, :, 0, 0, -1])


@pytest.mark.parametrize("form", ["lines", "dataset", "plain runs"])
@pytest.mark.parametrize("iou_type", ["segm", "bbox"])
def test_other_forms_of_results(tmp_path, form, iou_type):
    dataset, results = scene(8, ["segmentation"])
    results[0]["segmentation"] = run_lengths(SQUARE)
    reference = pycocotools_eval(dataset, results, iou_type)
    if form == "plain runs":
        results[0]["segmentation"] = plain_run_lengths(SQUARE)
    files = save(tmp_path, dataset, dataset | {"annotations": results} if form == "dataset" else results)
    if form == "lines":
        files[1].write_text("\n".join(map(json.dumps, results)))
    assert_agrees(dv.evaluate(*files, iou_type=iou_type), reference)


def test_truth_without_boxes_or_areas_takes_them_from_its_masks(tmp_path):
    dataset, results = scene(9)
    converted = pycocotools_eval(dataset, results, "segm").cocoGt.anns
    for each in dataset["annotations"]:
        each["area"] = int(coco_masks.area(converted[each["id"]]["segmentation"]))
    reference = pycocotools_eval(dataset, results, "segm")
    for each in dataset["annotations"]:
        del each["area"], each["bbox"]
    assert_agrees(dv.evaluate(*save(tmp_path, dataset, results), iou_type="segm"), reference)


def test_lines_among_polygons_cover_nothing(tmp_path):
    dataset, results = scene(9)
    outlined = [each for each in dataset["annotations"] if not each["iscrowd"]]
    for each in outlined:
        each["segmentation"].append([3, 4, 90, 71])
    reference = pycocotools_eval(dataset, results, "segm")
    for each in outlined:
        each["segmentation"].reverse()  # pycocotools takes a first polygon of four numbers for a box
    assert_agrees(dv.evaluate(*save(tmp_path, dataset, results), iou_type="segm"), reference)


def test_boxes_stand_in_for_masks_once_that_is_accepted(tmp_path):
    files = save(tmp_path, *scene(10, ["bbox"]))
    with pytest.raises(dv.Stop, match="no segmentation"):
        dv.evaluate(*files, iou_type="segm")
    with pytest.warns(dv.DetectvalWarning, match="no segmentation"):
        result = dv.evaluate(*files, iou_type="segm", accept="boxes-as-masks")
    assert [notice.code for notice in result.warnings] == ["boxes-as-masks"]
    assert_agrees(result, pycocotools_eval(*files, "segm"))


def test_masks_at_another_resolution_are_pointed_out(tmp_path):
    dataset, results = scene(11)
    results[3]["segmentation"] = run_lengths(SQUARE, 160, 160)
    with accepting("mask-sizes-differ"), pytest.warns(dv.DetectvalWarning, match="detection 3 is 160 by 160"):
        result = dv.evaluate(*save(tmp_path, dataset, results), iou_type="segm")
    assert_agrees(result, pycocotools_eval(dataset, results, "segm"))


def test_arrays_as_masks():
    wanted, found = np.zeros((2, 1, 20, 30), bool)
    wanted[0, :10, :10], found[0, :10, :7] = True, True  # IoU 0.7, though the boxes are the same
    truth = dv.GroundTruth([[0, 0, 10, 10]], 1, 1, masks=wanted)
    detections = dv.Detections([[0, 0, 10, 10]], [0.9], 1, 1, masks=found)
    assert dv.evaluate(truth, detections, iou_type="segm").metrics["AR100"] == 0.5
    with pytest.raises(dv.InputError, match=r"detection 0: .* only 0 and 1"):
        dv.evaluate(truth, dv.Detections([[0, 0, 9, 9]], [0.9], 1, 1, masks=found * 0.8), iou_type="segm")
    with pytest.raises(dv.InputError, match="no masks in Detections"):
        dv.evaluate(truth, dv.Detections([[0, 0, 9, 9]], [0.9], 1, 1), iou_type="segm")


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
@pytest.mark.may_warn("no-detections", "no-objects")
def test_empty_sides(tmp_path, iou_type):
    dataset, results = scene(0)
    assert dv.evaluate(*save(tmp_path, dataset, []), iou_type=iou_type).metrics["AP"] == 0
    files = save(tmp_path, dataset | {"annotations": []}, results)
    assert np.isnan(dv.evaluate(*files, iou_type=iou_type).metrics["AP"])


GOOD = run_lengths(SQUARE)


@pytest.mark.parametrize("fields", [["segmentation"], ["bbox", "segmentation"]])
@pytest.mark.parametrize(
    "mask",
    [
        GOOD | {"counts": GOOD["counts"][:-1]},
        GOOD | {"counts": GOOD["counts"][:20]},
        GOOD | {"counts": f"b'{GOOD['counts']}'"},
        GOOD | {"counts": "ö" + GOOD["counts"]},
        GOOD | {"counts": "o" * 40 + "0"},
        GOOD | {"counts": ""},
        GOOD | {"counts": [5, 5]},
        GOOD | {"counts": [HEIGHT * WIDTH + 1, -1]},
        GOOD | {"counts": []},
        GOOD | {"size": [0, 0]},
        GOOD | {"size": [HEIGHT, WIDTH + 1]},
        {"counts": GOOD["counts"]},
        [[0, 0, 1e12, 0, 5, 5]],
        [[0, 0, float("nan"), 0, 5, 5]],
        SQUARE[0],
    ],
)
def test_a_bad_mask_is_named(cli, tmp_path, fields, mask):
    dataset, results = scene(0, fields, images=2)
    results[2]["segmentation"] = mask
    outcome = cli("eval", *save(tmp_path, dataset, results), "--iou-type", "segm")
    assert outcome.status == 2
    assert "record 2" in outcome.stderr or "detection 2" in outcome.stderr


def test_truth_that_cannot_give_masks(cli, tmp_path):
    dataset, results = scene(0)
    files = save(tmp_path, dataset | {"images": [{"id": each["id"]} for each in dataset["images"]]}, results)
    assert "width and height" in cli("eval", *files, "--iou-type", "segm").stderr
    dataset["annotations"][4]["segmentation"] = []
    outcome = cli("eval", *save(tmp_path, dataset, results), "--iou-type", "segm")
    assert (outcome.status, "annotations[4] has no segmentation" in outcome.stderr) == (2, True)


def test_scoring_boxes_loads_no_library_for_masks(tmp_path):
    program = "import sys, detectval; detectval.evaluate(*sys.argv[1:]); print(*sys.modules)"
    files = save(tmp_path, *scene(0))
    loaded = subprocess.run([sys.executable, "-c", program, *files], capture_output=True, text=True).stdout
    assert "detectval.detection._matching" in loaded
    assert not any(name in loaded.split() for name in ("cv2", "pycocotools"))
