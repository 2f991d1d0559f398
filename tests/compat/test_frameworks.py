"""What training frameworks do with pycocotools' objects."""

import copy
import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest
from pycocotools import mask as coco_masks

from detectval import compat
from tests.support.drop_in import (
    IOU_TYPES,
    PYCOCOTOOLS,
    assert_identical,
    assert_same_on_both,
    finished,
    load,
    started,
    summarized,
)
from tests.support.shapes import scene

each_iou_type = pytest.mark.parametrize("iou_type", IOU_TYPES)


@each_iou_type
@pytest.mark.parametrize("plain_truth", [False, True])
def test_torchvision_evaluates_batch_by_batch(files, iou_type, plain_truth):
    def use(api):
        truth = copy.deepcopy((PYCOCOTOOLS if plain_truth else api).COCO(files[0]))
        evaluation, results = api.COCOeval(truth, iouType=iou_type), json.loads(files[1].read_bytes())
        ids = truth.getImgIds()
        seen, gathered = [], []
        for batch in (ids[:2], ids[2:4], ids[3:6], ids[6:]):
            own = [dict(each) for each in results if each["image_id"] in batch]
            evaluation.cocoDt = api.COCO.loadRes(truth, own) if own else api.COCO()
            evaluation.params.imgIds = list(batch)
            evaluation.evaluate()
            seen += evaluation.params.imgIds
            shape = -1, len(evaluation.params.areaRng), len(batch)
            gathered.append(pickle.loads(pickle.dumps(np.asarray(evaluation.evalImgs).reshape(shape))))
        seen, firsts = np.unique(seen, return_index=True)
        evaluation.evalImgs = list(np.concatenate(gathered, 2)[..., firsts].flatten())
        evaluation.params.imgIds = list(seen)
        evaluation._paramsEval = copy.deepcopy(evaluation.params)
        return summarized(evaluation)

    assert_identical(
        assert_same_on_both(use)["stats"], finished(started(PYCOCOTOOLS, files, iou_type))["stats"]
    )


@each_iou_type
def test_detectron2_brings_its_own_evaluate(files, iou_type):
    def use(api):
        class OwnLoop(api.COCOeval):
            def evaluate(self):
                self._prepare()
                compute = self.computeOks if iou_type == "keypoints" else self.computeIoU
                keys = [(image, label) for image in self.params.imgIds for label in self.params.catIds]
                self.ious = {key: compute(*key) for key in keys}
                return [(self._gts[key], self._dts[key], self.ious[key]) for key in keys]

        return OwnLoop(*load(api, files), iou_type).evaluate()

    assert_same_on_both(use)


@each_iou_type
def test_detectron2_overrides_summarize(files, iou_type):
    def use(api):
        class LargerCap(api.COCOeval):
            def summarize(self):
                precision = self.eval["precision"][..., 0, self.params.maxDets.index(300)]
                self.stats = np.array([precision[precision > -1].mean()])

        evaluation = LargerCap(*load(api, files), iou_type)
        evaluation.params.maxDets = [1, 10, 300]
        return finished(evaluation)

    assert_same_on_both(use)


@each_iou_type
@pytest.mark.parametrize("step", ["_prepare", "computeIoU", "computeOks", "evaluateImg"])
def test_an_overridden_step_is_called(files, iou_type, step):
    def use(api):
        calls = []

        def override(self, *arguments):
            calls.append(arguments)
            outcome = getattr(api.COCOeval, step)(self, *arguments)
            return outcome**2 if isinstance(outcome, np.ndarray) else outcome

        return finished(type("Own", (api.COCOeval,), {step: override})(*load(api, files), iou_type)), calls

    assert_same_on_both(use)


def test_a_patch_of_pycocotools_own_class_is_called(files, monkeypatch):
    original = PYCOCOTOOLS.COCOeval.computeIoU
    monkeypatch.setattr(PYCOCOTOOLS.COCOeval, "computeIoU", lambda *given: np.square(original(*given)))
    assert_same_on_both(lambda api: finished(started(api, files)))


@each_iou_type
@pytest.mark.parametrize("use_classes", [0, 1])
def test_mmdetection_subclasses_coco_and_sets_params(files, iou_type, use_classes):
    def use(api):
        class SnakeCase(api.COCO):
            def __init__(self, annotation_file=None):
                super().__init__(annotation_file=annotation_file)
                self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

            def get_cat_ids(self, cat_names):
                return self.getCatIds(cat_names, [], [])

        truth = SnakeCase(files[0])
        with pytest.raises(IndexError):
            truth.loadRes([])
        evaluation = api.COCOeval(truth, truth.loadRes(json.loads(files[1].read_bytes())), iou_type)
        evaluation.params.catIds = truth.get_cat_ids(["class 7", "class 5"])
        evaluation.params.maxDets = [100, 300, 1000]
        evaluation.params.iouThrs = np.linspace(0.5, 0.95, 10)
        evaluation.params.useCats = use_classes
        return finished(evaluation)

    assert_same_on_both(use)


@pytest.mark.parametrize("method", ["createIndex", "getAnnIds", "annToRLE"])
def test_overridden_methods_of_coco_decide_what_is_scored(files, method):
    def use(api):
        def createIndex(self):
            del self.dataset["annotations"][::2]
            api.COCO.createIndex(self)

        def getAnnIds(self, **filters):
            return api.COCO.getAnnIds(self, **filters)[::2]

        def annToRLE(self, annotation):
            return coco_masks.frPyObjects(np.array([annotation["bbox"]]), 150, 200)[0]

        truth = type("Own", (api.COCO,), {method: locals()[method]})(files[0])
        return finished(api.COCOeval(truth, truth.loadRes(str(files[1])), "segm"))

    assert_same_on_both(use)


@each_iou_type
def test_torchmetrics_assigns_datasets_edits_areas_and_reruns_per_class(iou_type):
    def use(api):
        dataset, results = scene(3)
        truth, found = api.COCO(), api.COCO()
        records = [each | {"id": number, "area": 1} for number, each in enumerate(results, 1)]
        truth.dataset, found.dataset = dataset, dataset | {"annotations": records}
        truth.createIndex(), found.createIndex()
        for each in found.dataset["annotations"]:
            each["area"] = each["bbox"][2] * each["bbox"][3]
        evaluation = api.COCOeval(truth, found, iouType=iou_type)
        evaluation.params.iouThrs = np.linspace(0.5, 0.95, 10, dtype=np.float32).astype(np.float64)
        evaluation.params.recThrs = np.linspace(0, 1, 101, dtype=np.float32).astype(np.float64)
        outcomes = [copy.deepcopy(finished(evaluation)), evaluation.ious]
        for label in (2, 5, 7):
            evaluation.params.catIds = [label]
            outcomes.append(copy.deepcopy(finished(evaluation)))
        return outcomes

    assert_same_on_both(use)


def test_install_and_uninstall(files, installed):
    compat.install()
    assert (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval) == (compat.COCO, compat.COCOeval)
    truth = pycocotools.coco.COCO(files[0])
    found = pickle.loads(pickle.dumps(truth.loadRes(json.loads(files[1].read_bytes()))))
    ours = finished(pycocotools.cocoeval.COCOeval(truth, found, "bbox"))
    assert len(truth.loadRes(files[1]).anns) == len(found.anns)
    compat.uninstall()
    assert (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval) == (PYCOCOTOOLS.COCO, PYCOCOTOOLS.COCOeval)
    assert_identical(ours, finished(started(PYCOCOTOOLS, files)))


def test_importing_installs_nothing():
    program = "import detectval.compat, pycocotools.coco as coco; print(coco.COCO.__module__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "pycocotools.coco"


def _tensors(records, image_id, torch):
    own = [each for each in records if each["image_id"] == image_id]
    masks = [coco_masks.decode(coco_masks.frPyObjects(np.array([each["bbox"]]), 150, 200)[0]) for each in own]
    return {
        "boxes": torch.tensor([each["bbox"] for each in own]).reshape(-1, 4),
        "masks": torch.tensor(np.array(masks, bool).reshape(-1, 150, 200)),
        "labels": torch.tensor([each["category_id"] for each in own], dtype=torch.int64),
        "scores": torch.tensor([each.get("score", 1.0) for each in own]),
        "iscrowd": torch.tensor([each.get("iscrowd", 0) for each in own], dtype=torch.int64),
    }


@pytest.mark.frameworks
@pytest.mark.filterwarnings("ignore:__array__")  # from inside pycocotools
@pytest.mark.parametrize("iou_type", ["bbox", "segm", ("bbox", "segm")], ids=str)
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_the_real_torchmetrics(monkeypatch, installed, iou_type, average):
    import torch
    from torchmetrics.detection import mean_ap

    # All that the metric wants of torchvision is to convert boxes to xywh, which these are already.
    boxes_as_they_are = SimpleNamespace(box_convert=lambda boxes, in_fmt, out_fmt: boxes)
    monkeypatch.setitem(sys.modules, "torchvision.ops", boxes_as_they_are)
    monkeypatch.setattr(mean_ap, "_TORCHVISION_AVAILABLE", True)
    dataset, results = scene(4)
    ids = [image["id"] for image in dataset["images"]]

    def compute():
        metric = mean_ap.MeanAveragePrecision(
            "xywh", iou_type, class_metrics=True, extended_summary=True, average=average
        )
        metric.update(
            *([_tensors(side, id_, torch) for id_ in ids] for side in (results, dataset["annotations"]))
        )
        return metric.compute()

    with monkeypatch.context() as patch:
        for name in ("evaluate", "accumulate"):
            patch.delattr(PYCOCOTOOLS.COCOeval, name)  # so it cannot be pycocotools that does the work
        ours = compute()
    compat.uninstall()
    torch.testing.assert_close(ours, compute(), rtol=0, atol=0)
    assert ours["map" if isinstance(iou_type, str) else "segm_map"] > 0
