import json

import numpy as np
import pytest

import detectval as dv
from detectval.detection._matching.match import match
from detectval.detection._protocols import rules_for
from detectval.detection._scope import scope_of
from tests.support.diagnosis import answers
from tests.support.reference import pycocotools_eval, stats_of
from tests.support.shapes import assert_agrees, save, scene

KEYS = ["AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("iou_type", ["keypoints", "bbox"])
@pytest.mark.parametrize("fields", [["keypoints"], ["bbox", "keypoints"], ["segmentation", "keypoints"]])
def test_agrees_with_pycocotools(tmp_path, seed, iou_type, fields):
    files = save(tmp_path, *scene(seed, fields))
    assert_agrees(dv.evaluate(*files, iou_type=iou_type), pycocotools_eval(*files, iou_type))


@pytest.mark.parametrize("points", [1, 5, 8, 17, 133, 300])
def test_every_similarity_has_pycocotools_bits(tmp_path, points):
    files = save(tmp_path, *scene(points, ["keypoints"], images=12, points=points))
    sigmas = np.random.default_rng(0).uniform(0.02, 0.2, points)
    truth = dv.io.read_ground_truth(files[0], iou_type="keypoints")
    scope = scope_of(truth, dv.io.read_detections(files[1], truth, iou_type="keypoints"))
    table = match(scope, rules_for(iou_type="keypoints", keypoint_sigmas=sigmas))
    reference = pycocotools_eval(*files, "keypoints", kpt_oks_sigmas=sigmas)
    for (image, label), expected in reference.ious.items():
        if len(expected):
            found, objects = (
                np.flatnonzero((rows.image_ids == image) & (rows.class_ids == label))
                for rows in (scope.detections, truth)
            )
            found = found[np.argsort(-scope.detections.scores[found], kind="stable")][: len(expected)]
            computed = table.similarity(np.repeat(found, len(objects)), np.tile(objects, len(found)))
            np.testing.assert_array_equal(computed, expected.ravel())


def test_real_people(cli, data, tmp_path):
    dataset = json.loads((data / "coco2017-50/person_keypoints.json").read_bytes())
    rng = np.random.default_rng(0)
    results = [
        {
            "image_id": each["image_id"],
            "category_id": 1,
            "keypoints": (each["keypoints"] + rng.normal(0, spread, 51)).tolist(),
            "score": round(rng.random(), 2),
        }
        for each in dataset["annotations"]
        for spread in (2, 5, 9, 20)
    ]
    files = save(tmp_path, dataset, results)
    document = cli("eval", *files, "--iou-type", "keypoints", "--json").document
    assert list(document["metrics"]) == KEYS
    assert stats_of(document["metrics"]) == list(pycocotools_eval(*files, "keypoints").stats)
    assert "OKS" in cli("eval", *files, "--iou-type", "keypoints").stdout


def test_sigmas_on_the_command_line(cli, tmp_path):
    files = save(tmp_path, *scene(1, ["keypoints"], points=3))
    flags = "--iou-type", "keypoints", "--json"
    document = cli("eval", *files, *flags, "--keypoint-sigmas", "0.05,0.1,0.2").document
    reference = pycocotools_eval(*files, "keypoints", kpt_oks_sigmas=np.array([0.05, 0.1, 0.2]))
    assert stats_of(document["metrics"]) == list(reference.stats)
    assert document["settings"]["keypoint_sigmas"] == [0.05, 0.1, 0.2]
    for arguments, cause in [
        (flags, "3 keypoints each, but there are 17 sigmas"),
        ((*flags, "--keypoint-sigmas", "0.1,0,0.1"), "above 0"),
        (("--iou-type", "bbox", "--keypoint-sigmas", "0.1"), "not bbox"),
    ]:
        outcome = cli("eval", *files, *arguments)
        assert (outcome.status, cause in outcome.stderr) == (2, True)


def test_num_keypoints_is_believed_over_the_points(tmp_path):
    dataset, results = scene(2, images=12)
    for each in dataset["annotations"][::2]:
        each["num_keypoints"] = 0 if each["num_keypoints"] else 3
    files = save(tmp_path, dataset, results)
    truth = dv.io.read_ground_truth(files[0], iou_type="keypoints")[:]
    assert_agrees(dv.evaluate(truth, files[1], iou_type="keypoints"), pycocotools_eval(*files, "keypoints"))


def test_without_num_keypoints_the_points_are_counted(tmp_path):
    dataset, results = scene(3)
    reference = pycocotools_eval(dataset, results, "keypoints")
    for each in dataset["annotations"]:
        del each["num_keypoints"]
    assert_agrees(dv.evaluate(*save(tmp_path, dataset, results), iou_type="keypoints"), reference)


def test_columns_made_in_python():
    wanted = [[[10, 10, 2], [20, 20, 2]], [[0, 0, 0], [0, 0, 0]]]
    truth = dv.GroundTruth([[0, 0, 50, 50], [900, 900, 950, 950]], 1, 1, keypoints=wanted)
    found = dv.Detections([[0, 0, 50, 50]], [0.9], 1, 1, keypoints=[[10, 10, 1, 25, 20, 1]])
    # OKS is (1 + exp(-25 / (2 * 2500 * 0.1**2))) / 2 = 0.803, which passes seven of the ten thresholds.
    result = dv.evaluate(truth, found, iou_type="keypoints", keypoint_sigmas=[0.05, 0.05])
    assert result.metrics["AR"] == 0.7


def test_what_changes_the_meaning_is_pointed_out(cli, tmp_path):
    dataset, results = scene(3, ["keypoints"])
    del dataset["annotations"][0]["area"]
    for each in results:
        each["keypoints"] = [value / 250 for value in each["keypoints"]]
    command = "eval", *save(tmp_path, dataset, results), "--iou-type", "keypoints", "--json"
    stopped = cli(*command)
    assert stopped.status == 2 and "--accept keypoints-look-normalised" in stopped.stderr
    outcome = cli(*command, "--accept", "keypoints-look-normalised")
    assert "keypoints-look-normalised" in outcome.warning_codes
    assert answers(outcome.document)["keypoint-scale"] == ("box", "file")


@pytest.mark.parametrize(
    "keypoints", [None, [], [1.0] * 34, [1.0] * 48, [float("nan")] * 51, [[1, 2, 1], [1, 2]]]
)
@pytest.mark.parametrize("place", ["record 2", "annotations[2]"])
def test_bad_keypoints_are_named(cli, tmp_path, keypoints, place):
    dataset, results = scene(0, images=2)
    (results if place == "record 2" else dataset["annotations"])[2]["keypoints"] = keypoints
    outcome = cli("eval", *save(tmp_path, dataset, results), "--iou-type", "keypoints")
    assert (outcome.status, place in outcome.stderr, "keypoints" in outcome.stderr) == (2, True, True)
