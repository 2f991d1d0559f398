"""`_prepare`, `computeIoU` and `evaluateImg`, called one by one as DETR and its kin do."""

import copy
import json
from itertools import product

import numpy as np
import pytest

from detectval import compat
from tests.support.drop_in import IOU_TYPES, PYCOCOTOOLS, assert_same_on_both, started, summarized

each_iou_type = pytest.mark.parametrize("iou_type", IOU_TYPES)


def classes_of(params):
    return params.catIds if params.useCats else [-1]


def compare_all(evaluation):
    params = evaluation.params
    compare = evaluation.computeOks if params.iouType == "keypoints" else evaluation.computeIoU
    evaluation.ious = {key: compare(*key) for key in product(params.imgIds, classes_of(params))}


def evaluate_all(evaluation):
    params = evaluation.params
    places = product(classes_of(params), params.areaRng, params.imgIds)
    return [evaluation.evaluateImg(image, label, area, params.maxDets[-1]) for label, area, image in places]


def batch_by_batch(api, files, iou_type, use_classes=1):
    truth, results = copy.deepcopy(api.COCO(files[0])), json.loads(files[1].read_bytes())
    evaluation, ids, gathered, ious = api.COCOeval(truth, iouType=iou_type), sorted(truth.imgs), [], []
    evaluation.params.useCats = use_classes
    for batch in (ids[:1], ids[1:3], ids[3:6], ids[6:]):
        own = [each for each in results if each["image_id"] in batch]
        evaluation.cocoDt = api.COCO.loadRes(truth, own) if own else api.COCO()
        evaluation.params.imgIds = list(np.unique(batch))
        evaluation._prepare()
        compare_all(evaluation)
        ious.append(evaluation.ious)
        gathered.append(
            np.asarray(evaluate_all(evaluation)).reshape(-1, len(evaluation.params.areaRng), len(batch))
        )
    evaluation.evalImgs, evaluation.params.imgIds = list(np.concatenate(gathered, 2).flatten()), ids
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    return summarized(evaluation), ious, evaluation.evalImgs


@each_iou_type
@pytest.mark.parametrize("use_classes", [0, 1])
def test_detrs_loop(files, iou_type, use_classes):
    assert_same_on_both(lambda api: batch_by_batch(api, files, iou_type, use_classes))


@each_iou_type
def test_detrs_loop_is_answered_by_the_matcher(files, monkeypatch, iou_type):
    def refuse(evaluation):
        raise AssertionError("pycocotools' steps need the annotations grouped")

    monkeypatch.setattr(compat.COCOeval, "_group_annotations", refuse)
    expected = batch_by_batch(PYCOCOTOOLS, files, iou_type)[0]["stats"]
    assert batch_by_batch(compat, files, iou_type)[0]["stats"].tolist() == expected.tolist()


def _square_in_place(evaluation):
    for matrix in filter(len, evaluation.ious.values()):
        matrix **= 2


def _drop_the_matrices(evaluation):
    evaluation.ious = {key: [] for key in evaluation.ious}


def _lower_thresholds(evaluation):
    evaluation.params.iouThrs -= 0.4


def _other_ranges(evaluation):
    evaluation.params.areaRng[1][1] = 5000


def _smaller_cap(evaluation):
    evaluation.params.maxDets = [1]


def _ignore_objects(evaluation):
    for objects in list(filter(None, evaluation._gts.values()))[::2]:
        objects[0]["ignore"] = 1


@each_iou_type
@pytest.mark.parametrize(
    "edit",
    [_square_in_place, _drop_the_matrices, _lower_thresholds, _other_ranges, _smaller_cap, _ignore_objects],
)
def test_what_is_changed_between_the_steps_counts(files, iou_type, edit):
    def use(api):
        evaluation = started(api, files, iou_type)
        evaluation._prepare()
        compare_all(evaluation)
        edit(evaluation)
        return evaluate_all(evaluation)

    assert_same_on_both(use)


def test_images_and_classes_in_any_order(files):
    def use(api):
        evaluation = started(api, files)
        evaluation.params.imgIds.reverse()
        evaluation.params.catIds = [7, 2, 1234]
        evaluation._prepare()
        compare_all(evaluation)
        return evaluation.ious, evaluate_all(evaluation), evaluation.computeIoU(4321, 2)

    assert_same_on_both(use)
