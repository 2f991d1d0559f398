import math

import numpy as np
import pytest

import detectval as dv
from detectval.analysis import confusion_matrix, operating_points
from tests.support.oracles import Verdicts, by_hand, scene, scored

FIRST, SECOND, ELSEWHERE = [0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]


@pytest.fixture(scope="module")
def two_hits_then_two_alarms():
    found = [(0, FIRST, 0.9), (0, SECOND, 0.8), (0, ELSEWHERE, 0.7), (0, ELSEWHERE, 0.6)]
    return by_hand([(0, FIRST), (0, SECOND)], found)


def test_best_f1_comes_from_the_raw_counts(two_hits_then_two_alarms):
    points = operating_points(two_hits_then_two_alarms)
    assert (points.overall.score_threshold, points.overall.f1) == (0.8, 1)
    curve, half = points.curve, points.curve.scores.tolist().index(0.5)
    assert (curve.precision[half], curve.recall[half], curve.f1[half]) == (0.5, 1, 2 / 3)


def test_the_matrix_states_its_cut_and_agrees_with_the_counts_there(two_hits_then_two_alarms):
    confusion = confusion_matrix(two_hits_then_two_alarms, score_threshold=0.5)
    assert confusion.score_threshold == 0.5
    assert confusion.matrix.tolist() == [[2, 0, 0], [0, 0, 0], [2, 0, 0]]


def every_cut(verdicts, label):
    """(cut, TP, FP, FN) from the highest score down."""
    for cut in sorted({each["score"] for each in verdicts.detections}, reverse=True):
        yield cut, *(sum(label in (None, each["category_id"]) for each in part) for part in verdicts.at(cut))


@pytest.mark.parametrize("digits", [None, 1])
@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ({}, lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn)),
        ({"beta": 2}, lambda tp, fp, fn: 5 * tp / (5 * tp + fp + 4 * fn)),
        ({"target_precision": 0.6}, lambda tp, fp, fn: tp if tp and tp / (tp + fp) >= 0.6 else 0),
        ({"target_recall": 0.5}, lambda tp, fp, fn: tp / (tp + fp) if tp / (tp + fn) >= 0.5 else 0),
    ],
)
def test_no_other_threshold_is_better(goal, merit, digits):
    records = scene(1, images=20, digits=digits)
    points, verdicts = operating_points(scored(*records), **goal), Verdicts(*records)
    for label in (None, 0, 1, 2):
        choice = points.overall if label is None else points.per_class[label]
        best = max(every_cut(verdicts, label), key=lambda row: merit(*row[1:]))
        if merit(*best[1:]):
            assert (choice.score_threshold, choice.tp, choice.fp, choice.fn) == best
        else:
            assert math.isnan(choice.score_threshold)


def test_a_target_out_of_reach_is_undefined_and_warned_of():
    result = by_hand([(0, FIRST), (0, SECOND)], [(0, FIRST, 0.9)])
    with pytest.warns(dv.errors.DetectvalWarning, match="recall >= 0.9"):
        analysis = dv.analysis.analyze(result, target_recall=0.9)
    assert math.isnan(analysis.for_recall.overall.score_threshold)
    assert math.isnan(analysis.metrics["precision_at_recall"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beta": 0}, "beta"),
        ({"beta": np.nan}, "beta"),
        ({"beta": 1e200}, "beta"),
        ({"target_precision": 90}, "fraction"),
        ({"target_precision": 0.9, "target_recall": 0.9}, "not both"),
        ({"iou_threshold": 50}, "fraction"),
        ({"iou_threshold": [0.5, 0.75]}, "one IoU threshold"),
    ],
)
def test_bad_goals_are_named(two_hits_then_two_alarms, options, cause):
    with pytest.raises(dv.InputError, match=cause):
        operating_points(two_hits_then_two_alarms, **options)


@pytest.mark.parametrize(
    ("scores", "shown"), [([0.9606789, 0.2], 0.96067), ([0.9606789, 0.960671], 0.960678), ([0.57, 0.1], 0.57)]
)
def test_a_threshold_is_shown_so_that_it_keeps_the_same_detections(scores, shown):
    truth = dv.GroundTruth([[0, 0, 9, 9]], 1, 1)
    found = dv.Detections([[0, 0, 9, 9], [20, 20, 30, 30]], scores, 1, 1)
    result = dv.evaluate(truth, found, diagnose=False)
    assert dv.analysis.operating_points(result).overall.rounded_threshold == shown
