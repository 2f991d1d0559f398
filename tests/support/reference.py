"""pycocotools as the oracle."""

import contextlib
import copy
import io
import json

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

COCO_KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def pycocotools_eval(dataset, results, iou_type="bbox", **params):
    """A finished COCOeval of a dataset and a list of results, or of paths to them."""
    dataset, results = (
        copy.deepcopy(item) if isinstance(item, dict | list) else json.loads(item.read_bytes())
        for item in (dataset, results)
    )
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = dataset
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results), iou_type)
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        if len(evaluation.params.maxDets) == 3 or iou_type == "keypoints":
            evaluation.summarize()
    return evaluation


def stats_of(metrics):
    """Our metrics as pycocotools lists them, with -1 for undefined."""
    return [-1 if value is None or np.isnan(value) else value for value in metrics.values()]


def assert_same_arrays(result, reference):
    for name in ("precision", "recall", "scores"):
        np.testing.assert_array_equal(getattr(result, name), reference.eval[name], err_msg=name, strict=True)
