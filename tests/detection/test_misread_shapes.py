"""Masks and poses in the wrong units stop the scoring, unless mending them would change nothing."""

import numpy as np
import pytest

import detectval as dv
from detectval.errors import Stop, collecting
from tests.support.shapes import run_lengths, save, scene


def codes_of(truth, found, iou_type):
    with collecting(lambda entry: None):
        result = dv.evaluate(truth, found, iou_type=iou_type)
    return [each.code for each in result.warnings if each.code != "equal-scores"]


def masks(images, odd):
    """One square an image, found exactly, but that the first images' detections are the `odd` masks."""
    square, boxes, ids = np.ones((8, 8), bool), [[0, 0, 8, 8]] * images, np.arange(images)
    found = [*odd, *[square] * (images - len(odd))]
    truth = dv.GroundTruth(boxes, ids, 1, masks=[square] * images)
    return truth, dv.Detections(boxes, np.full(images, 0.9), ids, 1, masks=found)


def test_masks_at_the_networks_resolution_stop():
    with pytest.raises(Stop, match="is 4 by 4") as stopped:
        codes_of(*masks(10, [np.ones((4, 4), bool)]), "segm")
    assert stopped.value.code == "mask-sizes-differ"


@pytest.mark.parametrize(("images", "odd"), [(2500, np.ones((4, 4), bool)), (10, np.zeros((4, 4), bool))])
def test_a_rare_or_empty_mask_of_another_size_only_warns(images, odd):
    assert "mask-sizes-differ" in codes_of(*masks(images, [odd]), "segm")


def poses(predict):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 300, (30, 2))
    points, boxes = corners[:, None] + rng.uniform(0, 100, (30, 17, 2)), np.c_[corners, np.full((30, 2), 100)]
    truth = dv.GroundTruth(boxes, np.arange(30), 1, keypoints=points, box_format="xywh")
    rows = np.repeat(np.arange(30), 20)
    found = predict(points[rows], rng)
    return truth, dv.Detections(
        boxes[rows], rng.random(len(rows)), rows, 1, keypoints=found, box_format="xywh"
    )


def test_poses_in_fractions_stop():
    with pytest.raises(Stop) as stopped:
        codes_of(*poses(lambda points, rng: rng.normal(points, 6) / [640, 480]), "keypoints")
    assert stopped.value.code == "keypoints-look-normalised"


@pytest.mark.parametrize("width", [0, 0.05, 0.5])
def test_an_untrained_pose_model_only_warns(width):
    untrained = poses(lambda points, rng: rng.uniform(0.5 - width, 0.5 + width, points.shape))
    assert "keypoints-look-normalised" in codes_of(*untrained, "keypoints")


def test_the_drop_in_scores_masks_of_another_size_as_pycocotools_does(tmp_path):
    dataset, results = scene(11)
    for each in results:
        each["segmentation"] = run_lengths([[10, 10, 50, 10, 50, 50, 10, 50]], 160, 160)
    truth_file, results_file = save(tmp_path, dataset, results)
    truth = dv.compat.COCO(str(truth_file))
    scorer = dv.compat.COCOeval(truth, truth.loadRes(str(results_file)), "segm")
    with collecting(lambda entry: None) as log:
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert [each.code for each in log.warnings] == ["mask-sizes-differ"]
    assert scorer.stats[0] == 0


def octagons(move):
    """A truth whose masks, poses and oriented boxes share eight points, and the same after `move`."""
    rng, angles = np.random.default_rng(0), np.arange(8) * np.pi / 4
    centres, radii = rng.uniform([80, 80], [720, 400], (30, 1, 2)), rng.uniform(20, 70, (30, 1, 2))
    points = centres + radii * np.c_[np.cos(angles), np.sin(angles)]
    boxes, ids = np.hstack([points.min(axis=1), points.max(axis=1)]), np.arange(30)

    def as_shapes(points):
        polygons = [[each.ravel().tolist()] for each in points]
        return {
            "segm": {"masks": polygons},
            "keypoints": {"keypoints": points},
            "obb": {"corners": points[:, ::2]},
        }

    images = dv.Images(ids, sizes=[[800, 480]] * 30)
    return {
        name: (
            dv.GroundTruth(boxes, 1, ids, images=images, **shapes),
            dv.Detections(boxes, rng.random(30), 1, ids, **as_shapes(move(points))[name]),
            {"keypoint_sigmas": [0.05] * 8} if name == "keypoints" else {},
        )
        for name, shapes in as_shapes(points).items()
    }


@pytest.mark.parametrize("iou_type", ["segm", "keypoints", "obb"])
@pytest.mark.parametrize(
    ("move", "words"),
    [
        (lambda points: points[..., ::-1], "y before x"),
        (lambda points: points * 416 / 800, "long side of 416"),
        (lambda points: points / [800, 480], "fractions"),
    ],
)
@pytest.mark.may_warn("shapes-not-scored")
def test_shapes_in_another_frame_get_no_ap(iou_type, move, words):
    truth, found, options = octagons(move)[iou_type]
    with pytest.raises(Stop, match=words):
        dv.evaluate(truth, found, iou_type=iou_type, **options)
    if iou_type != "obb":
        metrics = dv.evaluate(truth, found, **options).metrics
        assert metrics["AP"] == 1 and np.isnan(metrics[f"AP_{iou_type}"])


@pytest.mark.parametrize("iou_type", ["segm", "keypoints", "obb"])
@pytest.mark.parametrize("shift", [15, 40, 150])
def test_loose_shapes_are_scored_as_given(iou_type, shift):
    noise = np.random.default_rng(shift).normal(0, shift, (30, 1, 2))
    truth, found, options = octagons(lambda points: points + noise)[iou_type]
    checked, as_given = (
        dv.evaluate(truth, found, iou_type=iou_type, diagnose=each, **options) for each in (True, False)
    )
    assert checked.metrics["AP"] == as_given.metrics["AP"]
