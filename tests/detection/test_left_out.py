"""The defaults follow the input, and what they settle is recorded."""

import pickle

import numpy as np
import pytest

import detectval as dv
from detectval.errors import suppress_warnings
from tests.support import shapes
from tests.support.datasets import write
from tests.support.diagnosis import answers, findings, stops
from tests.support.reference import pycocotools_eval
from tests.support.scenes import simulated

CROSSING = [[50, 50, 100, 4, np.pi / 4]], [[50, 50, 100, 4, -np.pi / 4]]


def test_thin_boxes_that_cross():
    truth, found = (
        dv.GroundTruth(None, 0, 1, corners=CROSSING[0]),
        dv.Detections(None, [1], 0, 1, corners=CROSSING[1]),
    )
    result = dv.evaluate(truth, found)
    assert (result.metrics["AP"], answers(result)["iou-type"]) == (0, ("obb", "file"))
    assert dv.evaluate(truth, found, iou_type="bbox").metrics["AP"] == pytest.approx(1)


def test_an_evaluator_notices_corners_too():
    truth, found = (dv.Detections(None, [1], 0, 1, corners=each) for each in CROSSING)
    evaluator = dv.Evaluator()
    evaluator.update(
        [{"boxes": truth.xyxy, "labels": [0], "corners": truth.corners}],
        [{"boxes": found.xyxy, "labels": [0], "scores": [1], "corners": found.corners}],
    )
    assert evaluator.compute().metrics["AP"] == 0


def test_masks_and_poses_beside_boxes_add_their_ap(tmp_path):
    dataset, results = shapes.scene(0)
    files = shapes.save(tmp_path, dataset, results)
    with suppress_warnings():
        result = dv.evaluate(*files)
    for name, iou_type in [("AP", "bbox"), ("AP_segm", "segm"), ("AP_keypoints", "keypoints")]:
        assert result.metrics[name] == pycocotools_eval(dataset, results, iou_type).stats[0]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_shapes_that_were_not_read_are_a_stop_once_rows_are_taken(tmp_path):
    dataset, results = shapes.scene(0)
    masks = [
        {key: each[key] for key in ("image_id", "category_id", "score", "segmentation")} for each in results
    ]
    with suppress_warnings():
        truth = dv.io.read_ground_truth(dataset)
        found = dv.io.read_detections(masks, truth)
        assert dv.evaluate(truth, found).metrics["AP"] == pycocotools_eval(dataset, masks, "segm").stats[0]
    assert stops(truth, found[::-1]) == ["shapes-unused"]


def test_lvis_fields_choose_its_rules():
    listed = {"neg_category_ids": [[], []], "not_exhaustive_category_ids": [[], []]}
    images, classes = dv.Images([1, 2], fields=listed), dv.Classes([0], fields={"frequency": ["f"]})
    truth = dv.GroundTruth([[0, 0, 9, 9]], 0, 1, images=images, classes=classes)
    found = dv.Detections([[0, 0, 9, 9]] * 2, [0.9, 0.8], 0, [2, 1])  # the first is where nobody looked
    result = dv.evaluate(truth, found)
    assert (result.metrics["AP"], answers(result)["protocol"]) == (pytest.approx(1), ("lvis", "file"))
    assert dv.evaluate(truth, found, protocol="coco").metrics["AP"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        ("", []),
        ("--image-labels labels.csv", ["no-hierarchy"]),
        ("--protocol openimages", ["no-image-labels", "no-hierarchy"]),
        ("--protocol openimages --hierarchy tree.json", ["no-image-labels"]),
        ("--protocol openimages --hierarchy tree.json --image-labels labels.csv", []),
    ],
)
def test_open_images_files_that_go_unused(cli, tmp_path, monkeypatch, flags, codes):
    monkeypatch.chdir(tmp_path)
    files = {
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/cat,0.1,0.5,0.1,0.5,0\n",
        "found.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/cat,0.9,0.1,0.5,0.1,0.5\n",
        "labels.csv": "ImageID,LabelName,Confidence\na,/m/cat,1\n",
        "tree.json": '{"Subcategory": [{"LabelName": "/m/pet", "Subcategory": [{"LabelName": "/m/cat"}]}]}',
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    command = ["eval", "boxes.csv", "found.csv", "--json", *flags.split()]
    assert cli(*command).status == (2 if codes else 0)
    outcome = cli(*command, "--accept", ",".join(codes))
    assert [code for code in outcome.warning_codes if code != "image-sizes-unknown"] == codes
    assert outcome.document["metrics"]["AP"] == pytest.approx(
        0.5 if "tree" in flags else 1
    )  # no pet is found


@pytest.mark.parametrize(("every", "is_said"), [(1, True), (2, True), (3, True), (50, False)])
def test_single_objects_marked_as_crowds(every, is_said):
    truth, found = simulated(0, recall=0.95, confusion=0)
    said = findings(truth.replace_unchecked(crowd=np.arange(len(truth)) % every == 0), found)
    assert ("many-crowds" in said) == is_said


def test_real_crowds_raise_nothing_however_common():
    truth, found = simulated(0)
    is_crowd = np.arange(len(truth)) % 3 == 0
    regions = np.where(is_crowd[:, None], [0, 0, 640, 480], truth.boxes)
    assert "many-crowds" not in findings(truth.replace_unchecked(boxes=regions, crowd=is_crowd), found)


@pytest.mark.parametrize("filler", [[0, 0, 0, 0], [-1, -1, -1, -1]])
def test_padding_rows_are_not_scored(filler):
    box = [0, 0, 9, 9]
    result = dv.evaluate(
        dv.GroundTruth([box, filler], [0, -1], 1), dv.Detections([box, filler], [1, 0], [0, -1], 1)
    )
    assert result.metrics["AP"] == pytest.approx(1)
    assert answers(result)["padding"] == ("left-out", "evidence")


def test_objects_of_no_size():
    truth, found = dv.GroundTruth([[0, 0, 9, 9], [0] * 4], 0, 1), dv.Detections([[0, 0, 9, 9]], [1], 0, 1)
    assert "AP would be 1.000, not 0.505" in findings(truth, found)["sizeless-objects"]


@pytest.mark.parametrize("rescale", [lambda p: 100 * p, lambda p: 12 * p - 6, lambda p: p - 1])
def test_counts_are_undefined_for_scores_on_another_scale(rescale):
    truth, found = simulated(0)
    rescaled = found.replace_unchecked(scores=rescale(found.scores))
    with pytest.warns(dv.DetectvalWarning, match="--at-score") as caught:
        result = dv.evaluate(truth, rescaled)
    assert caught[0].message.code == "scores-above-one"
    assert result.metrics == dv.evaluate(truth, found).metrics
    assert result.to_dict()["operating_point"]["recall"] is None
    point = dv.evaluate(truth, rescaled, score_threshold=rescale(0.25)).operating_point()
    assert point.tp == dv.evaluate(truth, found).operating_point().tp


@pytest.mark.parametrize("area", [-1, 0])
def test_placeholder_areas_are_replaced(area):
    truth, found = simulated(0)
    blank = truth.replace_unchecked(areas=np.full(len(truth), float(area)))
    assert dv.evaluate(blank, found).metrics == dv.evaluate(truth, found).metrics
    with suppress_warnings():
        assert np.isnan(dv.evaluate(blank, found, accept="placeholder-areas").metrics["APl"])


def test_two_classes_in_each_others_places():
    truth, found = simulated(0, classes=8, confusion=0)
    exchanged = found.replace_unchecked(class_ids=np.array([0, 1, 5, 3, 4, 2, 6, 7])[found.class_ids])
    assert (
        f"AP would be {dv.evaluate(truth, found).metrics['AP']:.3f}"
        in findings(truth, exchanged)["class-numbering"]
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"protocol": "ultralytics"}, 0.995),
        ({"protocol": "ultralytics", "max_detections": 250}, 0.495),
        ({"protocol": "ultralytics-8.3"}, 0.8),  # 300 of 500, and the line from there to recall 1
    ],
)
def test_ultralytics_raises_its_cap_to_the_busiest_image(options, expected):
    boxes = np.arange(500)[:, None] * 10 + [0, 0, 8, 8]
    found = dv.Detections(boxes, np.linspace(1, 0.01, 500), 0, 1)
    with suppress_warnings():
        result = dv.evaluate(dv.GroundTruth(boxes, 0, 1), found, **options)
    assert result.metrics["AP"] == pytest.approx(expected, abs=1e-3)
    assert ("objects-over-cap" in dict(result.warnings)) == (expected < 0.995)


@pytest.mark.parametrize(("accept", "objects"), [((), 2), ("expanded-twice", 3)])
def test_open_images_boxes_are_copied_to_their_ancestors_once(tmp_path, accept, objects):
    rows = "".join(f"a,/m/{name},0.1,0.5,0.1,0.5,0\n" for name in ("cat", "pet"))
    files = {
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n" + rows,
        "found.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/cat,0.9,0.1,0.5,0.1,0.5\n",
        "labels.csv": "ImageID,LabelName,Confidence\na,/m/cat,1\n",
        "tree.json": '{"Subcategory": [{"LabelName": "/m/pet", "Subcategory": [{"LabelName": "/m/cat"}]}]}',
    }
    boxes, found, labels, tree = (write(tmp_path, files) / name for name in files)
    with suppress_warnings():
        result = dv.evaluate(boxes, found, hierarchy=tree, image_labels=labels, accept=accept)
    assert len(result.truth) == objects
