"""After `install()`, code that imports faster-coco-eval gets that library's own results, bit for bit."""

import json
import re

import pytest

from detectval import compat
from tests.support.drop_in import IOU_TYPES, assert_identical
from tests.support.shapes import save, scene

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


def evaluated(files, iou_type="bbox", **options):
    from faster_coco_eval import COCO, COCOeval_faster

    truth, lines = COCO(files[0]), []
    evaluation = COCOeval_faster(
        truth, truth.loadRes(files[1]), iou_type, print_function=lines.append, **options
    )
    evaluation.run()
    arrays = {key: evaluation.eval[key] for key in ("counts", "precision", "recall", "scores")}
    return evaluation, [arrays, evaluation.stats_as_dict, re.sub(r"t=[\d.]+s", "", "\n".join(lines))]


def with_and_without(use):
    theirs = use()
    compat.install()
    try:
        assert_identical(use(), theirs)
    finally:
        compat.uninstall()


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("seed", range(12))
def test_the_results_and_the_summary(tmp_path, iou_type, seed):
    files = save(tmp_path, *scene(seed))
    with_and_without(lambda: evaluated(files, iou_type)[1])


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_native_matcher_does_the_work(files, installed, monkeypatch, iou_type):
    monkeypatch.delattr("faster_coco_eval.faster_eval_api_cpp.COCOevalEvaluateAccumulate")
    assert evaluated(files, iou_type)[0].stats[0] > 0


def test_what_only_it_works_out_is_there_when_asked_for(files):
    def use():
        evaluation, _ = evaluated(files)
        first = [evaluation.compute_mIoU(), evaluation.eval["matched"], evaluation.ious]
        evaluation.params.catIds = evaluation.params.catIds[:1]
        evaluation.run()
        evaluation.params.useCats = 0
        evaluation.run()
        return first, evaluation.ious, evaluation.stats

    with_and_without(use)


@pytest.mark.parametrize(
    "options", [{"separate_eval": True}, {"extra_calc": True}, {"ranges": {"tiny": [0, 900]}}], ids=str
)
def test_its_options(files, options):
    with_and_without(lambda: evaluated(files, **options)[1])


@pytest.mark.parametrize("new_id", [lambda row: row, lambda row: row // 2 + 1], ids=["from-zero", "repeated"])
def test_its_own_rules_for_odd_ids(files, new_id):
    dataset = json.loads(files[0].read_bytes())
    for row, annotation in enumerate(dataset["annotations"]):
        annotation["id"] = new_id(row)
    files[0].write_text(json.dumps(dataset))
    with_and_without(lambda: evaluated(files)[1])


def test_a_nan_box_is_no_hit(tmp_path, installed):
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    objects = [box | {"id": 1, "area": 1600, "iscrowd": 0}]
    truth = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": objects}
    found = [box | {"bbox": [float("nan"), 10, 40, 40], "score": 0.9}]
    assert evaluated(save(tmp_path, truth, found))[0].stats[0] == 0
