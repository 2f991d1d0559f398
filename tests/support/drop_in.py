"""Runs the same code on pycocotools and on detectval.compat, and compares all that comes of it."""

import contextlib
import io
import re
from types import SimpleNamespace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detectval import compat

PYCOCOTOOLS = SimpleNamespace(COCO=COCO, COCOeval=COCOeval)
IOU_TYPES = ["bbox", "segm", "keypoints"]


def assert_identical(ours, theirs, place="result"):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), place
        for key in theirs:
            assert_identical(ours[key], theirs[key], f"{place}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs)), place
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_identical(*pair, f"{place}[{index}]")
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place
        assert np.array_equal(ours, theirs), place
    else:
        assert ours == theirs, place


def assert_same_on_both(use):
    """`use(api)` must return and print the same with either, times apart."""
    outcomes = []
    for api in (compat, PYCOCOTOOLS):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            outcomes.append([use(api), re.sub(r"t=[\d.]+s", "", printed.getvalue())])
    assert_identical(*outcomes)
    return outcomes[0][0]


def load(api, files):
    truth = api.COCO(str(files[0]))
    return truth, truth.loadRes(str(files[1]))


def started(api, files, iou_type="bbox", **params):
    evaluation = api.COCOeval(*load(api, files), iou_type)
    vars(evaluation.params).update(params)
    return evaluation


def accumulated(evaluation, *params):
    evaluation.accumulate(*params)
    return evaluation.eval | {"date": len(evaluation.eval["date"]), "params": vars(evaluation.eval["params"])}


def summarized(evaluation):
    arrays = accumulated(evaluation)
    evaluation.summarize()
    return {"eval": arrays, "stats": evaluation.stats, "params": vars(evaluation._paramsEval)}


def finished(evaluation):
    evaluation.evaluate()
    return summarized(evaluation)
