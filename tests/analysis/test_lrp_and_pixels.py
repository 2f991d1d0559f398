"""oLRP against its authors' tool, and pixel scores against dense masks."""

import json

import numpy as np
import pytest
from pycocotools import mask

import detectval as dv
from detectval.analysis import _pixels, analyze, optimal_lrp, pixel_scores
from tests.support import shapes

pytestmark = pytest.mark.filterwarnings(
    "ignore:__array__ implementation:DeprecationWarning"
)  # in pycocotools

# oLRP, its three parts, small, medium, large, and person
LRP_ERROR = {
    "bbox": [0.5014870, 0.1329687, 0.1273558, 0.2311736, 0.4300762, 0.4949590, 0.5200006, 0.4332521],
    "segm": [0.6672704, 0.2066301, 0.1951819, 0.3477888, 0.6081547, 0.6857559, 0.6747290, 0.6589749],
}


@pytest.mark.parametrize("iou_type", LRP_ERROR)
def test_olrp_equals_lrp_error(data, iou_type):
    folder = data / "coco2014-100"
    lrp = optimal_lrp(
        dv.evaluate(folder / "instances.json", folder / f"{iou_type}_results.json", iou_type=iou_type)
    )
    person = lrp.per_class["person"]
    ours = [lrp.olrp, lrp.localisation, lrp.fp, lrp.fn, *lrp.by_size.values(), person.olrp]
    assert ours == pytest.approx(LRP_ERROR[iou_type], abs=1e-7)
    assert person.score_threshold == 0.012


def test_olrp_by_hand():
    truth = dv.GroundTruth(
        [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], [0, 0, 1], 0, classes=["a", "b", "c"]
    )
    found = dv.Detections([[60, 0, 70, 10], [0, 0, 8, 10], [80, 0, 90, 10]], [0.9, 0.8, 0.7], 0, 0)
    lrp = optimal_lrp(dv.evaluate(truth, found, diagnose=False))
    best = (0.2 / 0.5 + 1 + 1) / 3
    assert list(lrp.per_class["a"].to_dict().values()) == pytest.approx([best, 0.2, 0.5, 0.5, 0.8])
    assert [lrp.olrp, lrp.localisation, lrp.fp, lrp.fn] == pytest.approx([(best + 1) / 2, 0.2, 0.5, 0.75])


@pytest.mark.parametrize(("next_score", "shown"), [(0.1, 0.61234), (0.612341, 0.612345)])
def test_olrps_threshold_is_shown_in_the_fewest_decimals_that_keep_its_detections(next_score, shown):
    truth = dv.GroundTruth([[0, 0, 10, 10]], 0, 0, classes=["a"])
    found = dv.Detections([[0, 0, 10, 10], [50, 0, 60, 10]], [0.6123456789, next_score], 0, 0)
    assert optimal_lrp(dv.evaluate(truth, found, diagnose=False)).per_class["a"].rounded_threshold == shown


def dense(record, image):
    given, size = record["segmentation"], (image["height"], image["width"])
    if isinstance(given, list):
        return mask.decode(mask.merge(mask.frPyObjects(given, *size))) > 0
    return mask.decode(mask.frPyObjects(given, *size) if isinstance(given["counts"], list) else given) > 0


def dense_counts(dataset, results, cut, class_ids):
    """Return the labelled, detected and shared pixels of some classes together."""
    counts = np.zeros(3, int)
    records = [each for each in (*dataset["annotations"], *results) if each["category_id"] in class_ids]
    for image in dataset["images"]:
        if not (
            own := [
                each for each in records if each["image_id"] == image["id"] and each.get("score", cut) >= cut
            ]
        ):
            continue
        objects, crowds, found = np.zeros((3, image["height"], image["width"]), bool)
        for each in own:
            (found if "score" in each else crowds if each["iscrowd"] else objects)[dense(each, image)] = True
        counts += objects.sum(), (found & (objects | ~crowds)).sum(), (found & objects).sum()
    return counts.tolist()


def assert_equal_dense_masks(scores, dataset, results, cut):
    counts = {
        each["name"]: dense_counts(dataset, results, cut, [each["id"]]) for each in dataset["categories"]
    }
    assert {
        name: [each.labelled, each.detected, each.shared] for name, each in scores.per_class.items()
    } == counts
    labelled, detected, shared = np.array([each for each in counts.values() if each[0]]).T
    assert scores.miou == pytest.approx(np.mean(shared / (labelled + detected - shared)))
    assert scores.dice == pytest.approx(np.mean(2 * shared / (labelled + detected)))


@pytest.mark.parametrize("cut", [0, 0.5, 2])
@pytest.mark.parametrize("seed", range(2))
def test_pixel_scores_equal_dense_masks(tmp_path, monkeypatch, seed, cut):
    monkeypatch.setattr(_pixels, "_EDGES_AT_ONCE", 2000)
    dataset, results = shapes.scene(seed, images=10)
    assert any(each["iscrowd"] for each in dataset["annotations"])
    result = dv.evaluate(*shapes.save(tmp_path, dataset, results), iou_type="segm", diagnose=False)
    assert_equal_dense_masks(pixel_scores(result, score_threshold=cut), dataset, results, cut)


@pytest.mark.slow
def test_pixel_scores_equal_dense_masks_on_coco(data):
    files = data / "coco2014-100" / "instances.json", data / "coco2014-100" / "segm_results.json"
    assert_equal_dense_masks(
        pixel_scores(dv.evaluate(*files)), *(json.loads(each.read_text()) for each in files), 0.25
    )


def test_pixels_without_classes_are_pooled(tmp_path):
    dataset, results = shapes.scene(0, images=6)
    result = dv.evaluate(*shapes.save(tmp_path, dataset, results), class_agnostic=True, diagnose=False)
    [only] = pixel_scores(result).per_class.values()
    labelled, detected, shared = dense_counts(
        dataset, results, 0.25, [each["id"] for each in dataset["categories"]]
    )
    assert (only.precision, only.recall) == pytest.approx((shared / detected, shared / labelled))


def test_analyze_adds_them_to_the_metrics_even_where_boxes_are_scored(cli, tmp_path):
    dataset, results = shapes.scene(1, images=12)
    files = shapes.save(tmp_path, dataset, results)
    by_masks = pixel_scores(dv.evaluate(*files, iou_type="segm", diagnose=False), score_threshold=0.4)
    outcome = cli("eval", *files, "--analyze", "--at-score", 0.4, "--require", "mIoU>0", "--json")
    metrics = outcome.document["metrics"]
    assert outcome.document["settings"]["iou_type"] == "bbox"
    assert (metrics["mIoU"], metrics["Dice"]) == (by_masks.miou, by_masks.dice)
    assert metrics["oLRP"] == outcome.document["analysis"]["lrp"]["olrp"]


@pytest.mark.may_warn("shapes-not-scored")
def test_masks_of_another_size_beside_boxes_give_no_pixel_scores():
    truth = dv.GroundTruth([[0, 0, 8, 8]], 0, 0, masks=[np.ones((8, 8), bool)])
    analysis = analyze(
        dv.evaluate(truth, dv.Detections([[0, 0, 8, 8]], [0.9], 0, 0, masks=[np.ones((4, 4), bool)]))
    )
    assert analysis.pixels is None
    assert any("mIoU and Dice are undefined" in each.message for each in analysis.warnings)
