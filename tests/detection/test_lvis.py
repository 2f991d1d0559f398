"""Bit for bit with the lvis package."""

import copy
from unittest import mock

import lvis
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import detectval as dv
from tests.support import shapes
from tests.support.reference import stats_of
from tests.support.scenes import awkward_pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*'warn' method is deprecated:DeprecationWarning")


def lvis_eval(dataset, results, iou_type, cap):
    with mock.patch.object(lvis.LVIS, "_load_json", return_value=copy.deepcopy(dataset)):
        truth = lvis.LVIS("")
    evaluation = lvis.LVISEval(truth, lvis.LVISResults(truth, copy.deepcopy(results), cap), iou_type)
    with mock.patch.dict(vars(np), float=float):  # its last release uses a name that NumPy has dropped
        evaluation.run()
    return evaluation


def best_of_each_class(results, cap):
    """The cut that fixed AP makes before the usual evaluation."""
    ranked = sorted(results, key=lambda result: -result["score"])
    classes = dict.fromkeys(result["category_id"] for result in results)
    return [each for id_ in classes for each in [one for one in ranked if one["category_id"] == id_][:cap]]


@st.composite
def federated(draw, pairs):
    dataset, results = draw(pairs)
    some_classes = st.lists(st.sampled_from([each["id"] for each in dataset["categories"]]), unique=True)
    for image in dataset["images"]:
        image.update(neg_category_ids=draw(some_classes), not_exhaustive_category_ids=draw(some_classes))
    for category in dataset["categories"]:
        category["frequency"] = draw(st.sampled_from("rcf"))
    for annotation in dataset["annotations"]:
        annotation["ignore"] = draw(st.sampled_from([0, 0, 0, 1]))
    return dataset, results


def assert_agrees(folder, pair, iou_type, cap, fixed):
    dataset, results = pair
    if fixed:
        unboxed = [{key: each[key] for key in each.keys() - {"bbox"}} for each in results]
        cut = best_of_each_class(results if iou_type == "bbox" else unboxed, cap)
        reference = lvis_eval(dataset, cut, iou_type, -1)
    else:
        reference = lvis_eval(dataset, results, iou_type, cap)
    options = {"protocol": "lvis-fixed" if fixed else "lvis", "iou_type": iou_type, "max_detections": cap}
    result = dv.evaluate(*shapes.save(folder, *pair), diagnose=False, **options)
    np.testing.assert_array_equal(result.precision[..., 0], reference.eval["precision"])
    np.testing.assert_array_equal(result.recall[..., 0], reference.eval["recall"])
    assert stats_of(result.metrics) == pytest.approx(list(reference.results.values()), abs=1e-15)


@settings(max_examples=120)
@given(pair=federated(awkward_pairs()), cap=st.sampled_from([2, 5, 300]), fixed=st.booleans())
def test_boxes(tmp_path, pair, cap, fixed):
    assume(pair[0]["annotations"])
    assert_agrees(tmp_path, pair, "bbox", cap, fixed)


_fields = st.sampled_from([("segmentation",), ("bbox", "segmentation")])


@settings(max_examples=30)
@given(
    pair=federated(st.builds(shapes.scene, st.integers(0, 99), _fields, images=st.just(3))),
    cap=st.sampled_from([4, 300]),
    fixed=st.booleans(),
)
def test_masks(tmp_path, pair, cap, fixed):
    assume(pair[1])
    assert_agrees(tmp_path, pair, "segm", cap, fixed)


@pytest.mark.parametrize(
    ("part", "field"),
    [("images", "neg_category_ids"), ("images", "not_exhaustive_category_ids"), ("categories", "frequency")],
)
def test_a_missing_field_is_named(tmp_path, part, field):
    dataset, results = shapes.scene(0, ("bbox",))
    for image in dataset["images"]:
        image.update(neg_category_ids=[], not_exhaustive_category_ids=[])
    for category in dataset["categories"]:
        category["frequency"] = "c"
    del dataset[part][1][field]
    with pytest.raises(dv.InputError, match=field):
        dv.evaluate(*shapes.save(tmp_path, dataset, results), protocol="lvis")
