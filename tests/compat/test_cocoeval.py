import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import detectval as dv
from detectval import compat
from tests.support.drop_in import (
    IOU_TYPES,
    PYCOCOTOOLS,
    accumulated,
    assert_identical,
    assert_same_on_both,
    finished,
    load,
    started,
    summarized,
)
from tests.support.shapes import save, scene

CASES = Path(__file__).parents[1] / "cases"
each_iou_type = pytest.mark.parametrize("iou_type", IOU_TYPES)


def everything(evaluation):
    """The last accumulation reads evalImgs, since it has been touched by then."""
    return finished(evaluation), evaluation.ious, evaluation.evalImgs, accumulated(evaluation)


@each_iou_type
@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("with_boxes", [False, True])
def test_everything_agrees(tmp_path, iou_type, touched, with_boxes):
    fields = ["bbox"] * with_boxes + ["keypoints" if iou_type == "keypoints" else "segmentation"]
    files = save(tmp_path, *scene(2 * touched + with_boxes, fields))

    def use(api):
        evaluation = started(api, files, iou_type)
        if touched:
            evaluation.cocoGt.getAnnIds(), evaluation.cocoDt.getAnnIds()
        return everything(evaluation)

    assert_same_on_both(use)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_cocos_example_results(data, iou_type):
    files = data / "coco2014-100/instances.json", data / f"coco2014-100/{iou_type}_results.json"
    stats = assert_same_on_both(lambda api: everything(started(api, files, iou_type)))[0]["stats"]
    assert round(stats[0], 3) == {"bbox": 0.505, "segm": 0.320}[iou_type]


@pytest.mark.parametrize(
    "case",
    sorted({path.name for path in CASES.iterdir()} - {"annotation-id-zero", "nan-box", "truncated-results"}),
)
def test_awkward_cases_end_as_in_pycocotools(case):
    def use(api):
        try:
            return everything(started(api, (CASES / case / "gt.json", CASES / case / "dt.json")))
        except (AssertionError, IndexError, KeyError) as error:
            return repr(error)

    assert_same_on_both(use)


@each_iou_type
@pytest.mark.parametrize(
    "params",
    [
        {"useCats": 0},
        {"useCats": 0, "catIds": [7, 2]},
        {"useCats": 0, "catIds": [7, 7, 5]},
        {"catIds": [7, 1234, 2, 2]},
        {"catIds": []},
        {"imgIds": list(range(60, 20, -1))},
        {"maxDets": [3, 1, 2, 2]},
        {"maxDets": [0, 1, 10**12]},
        {"iouThrs": np.linspace(1, 0, 23)},
        {"recThrs": np.array([0, 0, 0.3, 1, 1.5])},
        {"recThrs": np.array([0.9, 0.1, 0.5])},
        {"areaRng": [[500, np.inf], [0, 2000]]},
        {"useSegm": 0},
    ],
    ids=str,
)
def test_params(files, iou_type, params):
    def use(api):
        evaluation = started(api, files, iou_type, **copy.deepcopy(params))
        evaluation.evaluate()
        return accumulated(evaluation), evaluation.ious, evaluation.evalImgs, accumulated(evaluation)

    assert_same_on_both(use)


def test_other_sigmas(tmp_path):
    files = save(tmp_path, *scene(4, ["keypoints"], points=4))
    sigmas = np.array([0.05, 0.1, 0.2, 0.03])
    assert_same_on_both(lambda api: everything(started(api, files, "keypoints", kpt_oks_sigmas=sigmas)))


def test_ties_in_iou_name_the_same_partners(tmp_path):
    dataset, results = scene(5)
    dataset["annotations"] += [each | {"id": each["id"] + 1000} for each in dataset["annotations"]]
    files = save(tmp_path, dataset, results * 2)
    assert_same_on_both(lambda api: everything(started(api, files)))


@pytest.mark.parametrize("field", ["image_id", "category_id"])
@pytest.mark.parametrize("sides", ["both", "some results"])
def test_text_ids_are_not_numbers(tmp_path, field, sides):
    dataset, results = scene(6)
    for each in results[::2] if sides == "some results" else results + dataset["annotations"]:
        each[field] = str(each[field])
    for each in dataset["images" if field == "image_id" else "categories"] if sides == "both" else ():
        each["id"] = str(each["id"])
    files = save(tmp_path, dataset, results)
    if (field, sides) == ("image_id", "some results"):
        with pytest.raises(AssertionError, match="do not correspond"):
            load(compat, files)
    else:
        assert_same_on_both(lambda api: everything(started(api, files)))


def test_repeated_annotation_ids_replace_each_other_with_a_warning(tmp_path):
    dataset, results = scene(7)
    for each in dataset["annotations"]:
        each["id"] = each["id"] % 9 + 1
    with pytest.warns(dv.DetectvalWarning, match="ids are repeated") as caught:
        assert_same_on_both(lambda api: everything(started(api, save(tmp_path, dataset, results))))
    assert caught[0].message.code == "repeated-annotation-ids"


def _move_boxes(truth, found):
    for each in list(found.anns.values())[::2]:
        each["bbox"][0] += 9


def _drop_objects_and_reindex(truth, found):
    truth.dataset["annotations"] = truth.dataset["annotations"][::2]
    truth.createIndex()


def _drop_objects_but_keep_the_index(truth, found):
    del truth.dataset["annotations"][::2]


def _assign_the_index(truth, found):
    found.imgToAnns = {}


def _assign_the_dataset(truth, found):
    truth.dataset = {"categories": [{"id": 2}]}


def _relabel(truth, found):
    for each in truth.loadAnns(truth.getAnnIds(catIds=[5])):
        each.update(category_id=2, area=100, num_keypoints=0)


def _shrink_images(truth, found):
    truth.imgs.pop(min(truth.imgs))


@each_iou_type
@pytest.mark.parametrize(
    "edit",
    [
        _move_boxes,
        _drop_objects_and_reindex,
        _drop_objects_but_keep_the_index,
        _assign_the_index,
        _assign_the_dataset,
        _relabel,
        _shrink_images,
    ],
)
def test_results_follow_edits(files, iou_type, edit):
    def use(api):
        truth, found = load(api, files)
        before = api.COCOeval(truth, found, iou_type)
        before.evaluate()
        edit(truth, found)
        return finished(api.COCOeval(truth, found, iou_type)), before.evalImgs, summarized(before)

    assert_same_on_both(use)


@pytest.mark.parametrize(
    "change",
    [{"recThrs": np.linspace(0, 1, 11)}, {"catIds": [2, 7]}, {"maxDets": [10]}, {"imgIds": [99]}],
    ids=str,
)
def test_accumulating_with_other_params(files, change):
    def use(api):
        evaluation = started(api, files)
        evaluation.evaluate()
        params = copy.deepcopy(evaluation.params)
        vars(params).update(change)
        return accumulated(evaluation, params)

    assert_same_on_both(use)


def test_edits_to_eval_images_and_to_eval_count(files):
    def use(api):
        evaluation = started(api, files)
        evaluation.evaluate()
        for record in list(filter(None, evaluation.evalImgs))[::3]:
            record["dtIgnore"][:, :1] = True
            record["dtScores"] = [score / 2 for score in record["dtScores"]]
        evaluation.evalImgs[1] = None
        first = copy.deepcopy(summarized(evaluation))
        evaluation.eval["precision"][:, :, 0] = -1
        evaluation.summarize()
        return first, evaluation.stats

    assert_same_on_both(use)


@each_iou_type
def test_the_inherited_steps_work_after_evaluate(files, iou_type):
    def use(api):
        evaluation = started(api, files, iou_type)
        evaluation.evaluate()
        key = next(key for key, matrix in evaluation.ious.items() if len(matrix))
        compute = evaluation.computeOks if iou_type == "keypoints" else evaluation.computeIoU
        return compute(*key), evaluation.evaluateImg(*key, [0, 900], 2), len(evaluation._dts[key])

    assert_same_on_both(use)


@each_iou_type
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_an_evaluation_can_be_copied_at_every_stage(files, iou_type, clone):
    def use(api):
        evaluation = clone(started(api, files, iou_type))
        evaluation.evaluate()
        evaluation = clone(evaluation)
        return summarized(evaluation), clone(evaluation).evalImgs, clone(evaluation).stats

    assert_same_on_both(use)


def test_steps_out_of_order_fail_as_in_pycocotools(files):
    evaluation = started(compat, files)
    assert (evaluation.evalImgs, evaluation.ious, evaluation.eval, evaluation.stats) == ({}, {}, {}, [])
    evaluation.evaluate()
    with pytest.raises(Exception, match=r"run accumulate\(\) first"):
        evaluation.summarize()


def test_pycocotools_objects_on_either_side(files):
    expected = finished(started(PYCOCOTOOLS, files))
    assert_identical(finished(compat.COCOeval(*load(PYCOCOTOOLS, files), "bbox")), expected)
    assert_identical(finished(PYCOCOTOOLS.COCOeval(*load(compat, files), "bbox")), expected)


@pytest.mark.parametrize("route", ["table", "evalImgs", "inherited"])
def test_annotation_id_zero_counts_like_any_other(tmp_path, route):
    dataset, results = scene(0)
    reference = started(PYCOCOTOOLS, save(tmp_path, dataset, results))
    expected = finished(reference)
    hit = next(
        int(each["dtMatches"].max()) for each in reference.evalImgs if each and each["dtMatches"].any()
    )
    next(each for each in dataset["annotations"] if each["id"] == hit)["id"] = 0
    files = save(tmp_path, dataset, results)
    assert not np.array_equal(finished(started(PYCOCOTOOLS, files))["stats"], expected["stats"])

    evaluation = started(compat, files)
    if route == "inherited":
        evaluation.computeIoU = lambda *key: compat.COCOeval.computeIoU(evaluation, *key)
    evaluation.evaluate()
    if route != "table":
        assert any(
            (each["dtMatches"] == 0.5).any() and 0 in each["gtIds"] for each in evaluation.evalImgs if each
        )
    assert_identical(summarized(evaluation), expected)
    assert evaluation.cocoGt.anns[0]["id"] == 0


@pytest.mark.parametrize("use_classes", [0, 1])
@pytest.mark.parametrize("place", range(4))
def test_a_nan_box_scores_as_a_box_that_is_far_from_everything(tmp_path, place, use_classes):
    def precision(api, value):
        truth, found = nan_scene(place, value)
        evaluation = api.COCOeval(*load(api, save(tmp_path, truth, found)), "bbox")
        evaluation.params.useCats = use_classes
        evaluation.evaluate()
        evaluation.accumulate()
        return evaluation.eval["precision"][:, :, :, 0]  # of all areas

    with pytest.warns(dv.DetectvalWarning) as caught:
        ours = precision(compat, float("nan"))
    assert {each.message.code for each in caught} == {"not-finite"}
    assert_identical(ours, precision(PYCOCOTOOLS, 5000))


def nan_scene(place, value):
    """Two objects and a detection on each. The better one, which is listed last, has `value` in its box."""
    boxes = [[10, 10, 40, 40], [100, 100, 40, 40]]
    shared = {"image_id": 1, "category_id": 1}
    objects = [
        shared | {"id": id_, "bbox": box, "area": 1600, "iscrowd": 0} for id_, box in enumerate(boxes, 1)
    ]
    found = [
        shared | {"bbox": list(box), "score": score} for box, score in zip(boxes, (0.5, 0.9), strict=True)
    ]
    found[1]["bbox"][place] = value
    return {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": objects}, found


def test_a_damaged_mask_is_an_error_and_not_a_hang(tmp_path):
    dataset, results = scene(0)
    results[2]["segmentation"]["counts"] = results[2]["segmentation"]["counts"][:20]
    truth, found = load(compat, save(tmp_path, dataset, results))
    for each in (found, truth.loadRes(results)):
        with pytest.raises(dv.InputError, match="detection with id 3: the mask is damaged"):
            compat.COCOeval(truth, each, "segm").evaluate()
