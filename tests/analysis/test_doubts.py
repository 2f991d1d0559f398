"""A comparison stops on a side that is not whole, and the analyses leave undefined counts out."""

import doctest
import math
import sys
from dataclasses import replace

import numpy as np
import pytest

import detectval as dv
from detectval.analysis import analyze, compare, compare_models
from detectval.errors import Stop, suppress_warnings
from tests.support.oracles import scene, scored


def street(seed, images=60):
    """The truth of busy and quiet images, and two detectors whose scores are lower on hard ones."""
    random = np.random.default_rng(seed)
    ids = np.arange(images).repeat(random.integers(1, 25, images))
    boxes = np.hstack([random.uniform(0, 900, (len(ids), 2)), np.full((len(ids), 2), 30)])
    labels, ease = random.integers(3, size=len(ids)), random.uniform(0.5, 1, images)[ids]
    found = [
        dv.Detections(boxes, ease * random.random(len(ids)), labels, ids, box_format="xywh") for _ in "AB"
    ]
    return dv.GroundTruth(boxes, labels, ids, box_format="xywh"), *found


def compared(truth, old, new, **options):
    sides = {"old": old, "new": new}
    return compare_models(
        truth, sides, scoring={"diagnose": False, "iou_thresholds": 0.5}, resamples=1, **options
    )


@pytest.mark.parametrize("lost", [2, 60])
def test_a_side_that_lacks_images_is_a_stop(lost):
    truth, old, new = street(0)
    old = old[~np.isin(old.image_ids, np.argsort(-np.bincount(old.image_ids))[:lost])]
    for name, sides in (("old", (old, new)), ("new", (new, old))):
        with pytest.raises(Stop, match=f"^{name} has no detections") as caught:
            compared(truth, *sides)
        assert caught.value.code == "partial-results"
    with pytest.warns(dv.DetectvalWarning):
        result = compared(truth, old, new, accept="partial-results")
    assert "partial-results" in [each.code for each in result.warnings]
    assert result.metrics["AP"].difference > 0


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 150), marks=pytest.mark.slow)])
def test_weak_strict_and_one_class_models_are_compared(seeds):
    for seed in seeds:
        truth, old, new = street(seed)
        for rows in (old.scores > 0.5, old.scores > 0.8, old.class_ids == 0, slice(None, None, 9)):
            assert compared(truth, old[rows], new).metrics["AP"].difference > 0


def test_each_side_keeps_its_decisions():
    truth, old, new = street(0)
    decision = dv.errors.Decision("box-format", "xyxy", "evidence")
    result = compared(truth, old.replace_unchecked(reading=(decision,)), new)
    assert decision._replace(input="old") in result.reading
    assert {"question": "group-by", "answer": "none", "by": "default"} in result.to_dict()["reading"]


def test_without_a_score_threshold_nothing_is_counted_at_one():
    result = replace(scored(*scene(0, images=40)), score_threshold=math.nan)
    with suppress_warnings():
        analysis = analyze(result, tags={"first": [1, 2]})
    assert [each.code for each in analysis.warnings] == ["scores-not-probabilities"]
    assert analysis.confusion is analysis.worst_images is analysis.slices.per_slice["first"].counts is None
    assert compare(result, result, resamples=9).changes is None
    with pytest.raises(dv.InputError, match="--at-score"):
        dv.analysis.matches(result)


@pytest.mark.parametrize("name", ["analyze", "compare", "compare_models", "tune"])
def test_the_examples_in_docstrings_run(name):
    function = getattr(dv.analysis, name)
    (example,) = doctest.DocTestFinder().find(function, globs=vars(sys.modules[function.__module__]).copy())
    with suppress_warnings():
        failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_a_target_that_no_threshold_reaches_is_undefined():
    with suppress_warnings():
        analysis = analyze(scored(*scene(0)), target_recall=1)
    assert [each.code for each in analysis.warnings] == ["target-out-of-reach"]
    assert math.isnan(analysis.for_recall.overall.score_threshold)


def test_tags_that_differ_only_in_case_are_warned_of(tmp_path):
    (tmp_path / "tags.csv").write_text("image_id,tag\n0,Rain\n1,rain\n")
    with suppress_warnings() as log:
        assert dv.analysis.read_tags(tmp_path / "tags.csv", street(0)[0]) == {"Rain": [0], "rain": [1]}
    assert [each.code for each in log.warnings] == ["similar-tags"]
