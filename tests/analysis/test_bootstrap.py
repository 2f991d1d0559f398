import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detectval as dv
from detectval.analysis import compare
from detectval.analysis._bootstrap import Bootstrap
from detectval.analysis._reweighting import Reweighter
from detectval.detection._evaluation import match_table
from tests.support.oracles import PROTOCOLS, duplicated, scene, scored
from tests.support.reference import pycocotools_eval, stats_of
from tests.support.scenes import awkward_pairs

pytestmark = pytest.mark.may_warn("few-images")


def reweighted(result, copies):
    weights = np.array([[copies[image]] for image in sorted(copies)])
    scores = Reweighter(match_table(result), int(weights.max()))(weights)
    return {name: values.item() for name, values in scores.metrics.items()}


def drawn(dataset, seed):
    ids = sorted(each["id"] for each in dataset["images"])
    return dict(zip(ids, Bootstrap(1, seed).weights(len(ids), 0).ravel().tolist(), strict=True))


@settings(max_examples=60)
@given(awkward_pairs(), st.lists(st.integers(0, 3), min_size=4, max_size=4), st.booleans())
def test_weights_equal_duplicating_images_in_pycocotools(pair, counts, agnostic):
    dataset, results = pair
    copies = {each["id"]: count for each, count in zip(dataset["images"], counts, strict=False)}
    copies[results[0]["image_id"]] += 1  # pycocotools cannot score no results
    expected = pycocotools_eval(*duplicated(dataset, results, copies), useCats=not agnostic).stats
    ours = reweighted(scored(dataset, results, class_agnostic=agnostic), copies)
    assert stats_of(ours) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_weights_equal_duplicating_real_images_in_pycocotools(data, iou_type):
    paths = data / "coco2014-100/instances.json", data / f"coco2014-100/{iou_type}_results.json"
    dataset, results = (json.loads(path.read_bytes()) for path in paths)
    copies = drawn(dataset, seed=0)
    expected = pycocotools_eval(*duplicated(dataset, results, copies), iou_type).stats
    ours = reweighted(dv.evaluate(*paths, iou_type=iou_type), copies)
    assert stats_of(ours) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("digits", [None, 1])
def test_weights_equal_duplicating_images_under_every_protocol(protocol, digits):
    for seed in range(12):
        dataset, results = scene(seed, images=2 + 2 * seed, digits=digits)
        copies = drawn(dataset, seed)
        expected = scored(*duplicated(dataset, results, copies), protocol=protocol).metrics
        ours = reweighted(scored(dataset, results, protocol=protocol), copies)
        assert ours == pytest.approx({name: expected[name] for name in ours}, abs=1e-12, nan_ok=True)


def test_intervals_are_the_percentiles_of_pycocotools_on_the_same_draws():
    pairs = [scene(0, images=8, classes=2, skill=skill) for skill in (1, 1.5)]
    draws = [dict(enumerate(column, 1)) for column in Bootstrap(11, 3).weights(8, 0).T.tolist()]
    assert all(sum(copies.values()) == 8 for copies in draws)
    first, second = (
        np.array([pycocotools_eval(*duplicated(*pair, copies)).stats[0] for copies in draws])
        for pair in pairs
    )
    before, after = (pycocotools_eval(*pair).stats[0] for pair in pairs)
    ours = compare(*(scored(*pair) for pair in pairs), resamples=11, seed=3, confidence=0.8)
    change, own = ours.metrics["AP"], ours.contenders[1].metrics["AP"]
    assert change.difference == after - before
    assert [change.low, change.high] == pytest.approx(np.sort(second - first)[[1, 9]])
    assert [own.low, own.high] == pytest.approx(np.sort(second)[[1, 9]] - np.median(second) + after)


@pytest.mark.slow
def test_intervals_cover_what_fresh_sets_of_images_give_on_average():
    trials, size = 150, 50
    pool = [scene(0, images=trials * size, classes=2, skill=skill) for skill in (1, 1.3)]
    pool = [scored(*pair, iou_thresholds=0.5, area_ranges={}) for pair in pool]
    own, changes = [], []
    for trial in range(trials):
        options = {"images": range(trial * size + 1, (trial + 1) * size + 1), "diagnose": False}
        results = [
            dv.evaluate(each.truth, each.detections, iou_thresholds=0.5, area_ranges={}, **options)
            for each in pool
        ]
        comparison = compare(*results, resamples=256, seed=trial, threads=1)
        own.append(list(vars(comparison.contenders[0].metrics["AP"]).values()))
        changes.append(list(vars(comparison.metrics["AP"]).values())[:3])
    for values, low, high in (np.transpose(own), np.transpose(changes)):
        # 95% of 150 trials has a standard error of 1.8%.
        assert 0.9 <= np.mean((low <= values.mean()) & (values.mean() <= high)) <= 0.99
        assert np.mean(high - low) == pytest.approx(2 * 1.96 * values.std(), rel=0.15)


@pytest.fixture(scope="module")
def rivals():
    return [scored(*scene(0, images=60, skill=skill)) for skill in (1, 3, 1.01)]


def test_only_the_seed_changes_the_numbers(rivals):
    def numbers(**options):
        return compare(*rivals, resamples=300, **options).to_dict()["pairs"]

    assert numbers(threads=1) == numbers(threads=3) != numbers(seed=1)


def test_swapping_the_sides_mirrors_the_interval(rivals):
    one, other = (compare(*pair).metrics["AP"] for pair in (rivals[:2], rivals[1::-1]))
    assert (one.difference, one.low, one.high) == pytest.approx((-other.difference, -other.high, -other.low))


def test_the_verdict_tells_a_real_gain_from_chance(rivals):
    verdict = compare(*rivals, names=["old", "sharp", "twin"]).verdict
    assert "The AP of sharp is higher than that of old (+0." in verdict
    assert "The AP of twin is not measurably " in verdict
    assert verdict.endswith("sharp has the highest AP, measurably above every other.")


def test_a_few_images_prove_nothing():
    comparison = compare(*(scored(*scene(0, images=2, skill=skill)) for skill in (1, 3, 9)))
    assert "too few independent images" in comparison.verdict
    assert "measurably" not in comparison.verdict
    assert [each.code for each in comparison.warnings] == ["few-images"]
    assert all(math.isnan(each.low) for each in comparison.per_class.values())


@pytest.mark.may_warn("equal-scores")
def test_an_image_that_only_one_side_names_is_drawn_for_both():
    boxes = [[0, 0, 9, 9]] * 6
    truth = dv.GroundTruth(boxes[:5], [0] * 5, range(1, 6), box_format="xyxy")
    exact = dv.Detections(boxes[:5], [0.5] * 5, [0] * 5, range(1, 6), box_format="xyxy")
    noisy = dv.Detections(boxes, [0.9] + [0.5] * 5, [0] * 6, range(6), box_format="xyxy")
    comparison = compare(dv.evaluate(truth, exact), dv.evaluate(truth, noisy))
    change = comparison.metrics["AP"]
    assert (comparison.images, change.difference, change.high) == pytest.approx((6, -1 / 6, 0))


@pytest.mark.parametrize(
    ("seed", "options", "cause"),
    [
        (0, {"protocol": "voc12"}, "protocol"),
        (0, {"iou_thresholds": 0.5}, "iou_thresholds"),
        (0, {"images": [1, 2]}, "different images"),
        (0, {"classes": [1]}, "different objects"),
        (1, {}, "different objects"),
    ],
)
def test_different_tests_cannot_be_paired(seed, options, cause):
    with pytest.raises(dv.InputError, match=cause):
        compare(scored(*scene(0)), scored(*scene(seed), **options))


@pytest.mark.parametrize("bad", [{"resamples": 0}, {"seed": -1}, {"confidence": 95}, {"names": ["a", "a"]}])
def test_bad_options_are_named(rivals, bad):
    with pytest.raises(dv.InputError, match=next(iter(bad))):
        compare(*rivals[:2], **bad)
