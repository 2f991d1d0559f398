import json
import math

import numpy as np
import pytest

from detectval import DetectvalWarning, InputError, classification
from detectval.classification import evaluate
from detectval.errors import Stop, suppress_warnings

TRUTH, SCORES = [0, 1, 1, 0, 1, 0], [0.1, 0.8, 0.4, 0.2, 0.7, 0.9]


def codes(result):
    return [notice.code for notice in result.warnings]


def test_worked_examples():
    assert classification.roc_auc(TRUTH, SCORES) == pytest.approx(2 / 3)
    truth = [1] * 10 + [0] * 90
    for flagged, expected in ((1, (1, 0.1)), (50, (0.2, 1))):
        predicted = np.arange(100) < flagged
        assert (
            classification.precision(truth, predicted),
            classification.recall(truth, predicted),
        ) == expected
    assert classification.confusion_matrix(["a", "a", "b"], ["b", "b", "b"]).tolist() == [[0, 2], [0, 1]]


def test_top_n_shares_out_a_tie():
    truth, scores = [1, 1, 0, 0, 1], [0.9, 0.5, 0.5, 0.5, 0.1]
    assert classification.precision_at_n(truth, scores, n=2) == pytest.approx((1 + 1 / 3) / 2)
    assert classification.recall_at_n(truth, scores, n=4) == pytest.approx(2 / 3)
    assert classification.precision_at_n(truth, scores, n=99) == 0.6


@pytest.mark.may_warn("target-not-reached")
def test_thresholds():
    result = evaluate(TRUTH, scores=SCORES, target_precision=0.9, target_recall=0.6)
    best = result.best_thresholds
    assert (best["fbeta"].threshold, best["fbeta"].fbeta) == (0.4, pytest.approx(6 / 7))
    assert (best["recall"].threshold, best["recall"].precision) == (0.4, 0.75)
    assert math.isnan(best["precision"].threshold) and "target-not-reached" in codes(result)
    assert [(point.tp, point.fp) for point in result.sweep if point.threshold == 0.7] == [(2, 1)]
    assert evaluate(TRUTH, scores=SCORES, threshold=0.4).metrics["recall"] == 1
    assert [row["id"] for row in result.worst] == [5, 2]


@pytest.mark.may_warn("undefined-metric")
def test_undefined_is_nan_with_a_warning():
    for function in (classification.pr_auc, classification.roc_auc):
        with pytest.warns(DetectvalWarning, match="undefined"):
            assert math.isnan(function([0, 0, 0], [0.1, 0.2, 0.3]))
    with pytest.warns(DetectvalWarning, match="never predicted"):
        assert classification.precision([0, 1, 2], [0, 0, 2], average="macro") == 0.75
    result = evaluate([0, 0, 0], scores=[0.1, 0.2, 0.6])
    assert "undefined-metric" in codes(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["pr_auc"] is None


@pytest.mark.may_warn("undefined-metric")
def test_only_positives():
    metrics = evaluate(["yes", "yes"], scores=[0.9, 0.3]).metrics
    assert metrics["recall"] == 0.5 and math.isnan(metrics["roc_auc"])


@pytest.mark.may_warn("failing-class", "scores-not-probabilities")
def test_101_classes():
    random = np.random.default_rng(0)
    truth = np.arange(101).repeat(20)
    scores = random.uniform(0, 0.5, (len(truth), 101))
    scores[np.arange(len(truth)), truth] = 0.8
    assert evaluate(truth, scores=scores).warnings == ()
    scores[:15, 7], scores[20:23, 1] = 0.9, -1
    result = evaluate(truth, scores=scores, scenario="action-recognition")
    assert result.top_k_errors == {
        "k": 5,
        "right_at_top_1": 2002,
        "right_within_top_k": 15,
        "wrong_at_top_k": 3,
    }
    assert result.confused_pairs[0] == {"truth": 0, "predicted": 7, "count": 15, "share_of_truth": 0.75}
    assert result.lowest_recall == (0, 1)
    assert result.worst[0]["true_rank"] == 101
    assert list(result.metrics)[:2] == ["top1_accuracy", "top5_accuracy"]
    assert codes(result) == ["scores-not-probabilities", "failing-class"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (([0] * 91 + [1] * 9, [0] * 91 + [1] * 9), "class-imbalance"),
        (([0, 1, 1], [0, 1, 1], [0, 1, 1]), "hard-labels-as-scores"),
        (([0, 1, 1], [1, 0, 1]), "baseline-not-beaten"),
        (([0, 1], None, [-2.5, 3]), "scores-not-probabilities"),
        (([0, 0, 1, 1], [0, 0, 1, 1], [0.9, 0.6, 0.8, 0.7]), "scores-disagree-with-labels"),
    ],
)
@pytest.mark.may_warn(
    "baseline-not-beaten",
    "class-imbalance",
    "hard-labels-as-scores",
    "scores-disagree-with-labels",
    "scores-not-probabilities",
)
def test_warnings(arguments, code):
    assert code in codes(evaluate(*arguments))


def test_a_tenth_is_not_rare():
    truth = [0] * 90 + [1] * 10
    assert evaluate(truth, truth).warnings == ()


@pytest.mark.parametrize(
    ("scenario", "headline"),
    [
        ("balanced", ("accuracy", "roc_auc")),
        ("imbalanced", ("pr_auc", "f1", "recall")),
        ("screening", ("recall", "precision@2")),
    ],
)
def test_scenarios(scenario, headline):
    assert evaluate(TRUTH, scores=SCORES, top_n=2, scenario=scenario).headline == headline


@pytest.mark.may_warn("baseline-not-beaten")
def test_weights_are_repeats_and_groups_are_subsets():
    random = np.random.default_rng(1)
    truth, scores = random.integers(0, 3, 60), random.integers(0, 5, (60, 3)) / 4
    weights, groups = random.integers(0, 4, 60), random.choice(["x", "y"], 60)
    options = {"positive": 2, "top_n": 7}
    result = evaluate(truth, scores=scores, sample_weight=weights, groups=groups, **options)
    for name, group in result.groups.items():
        repeats = weights * (groups == name)
        alone = evaluate(truth.repeat(repeats), scores=scores.repeat(repeats, axis=0), **options)
        assert group.metrics == pytest.approx(alone.metrics)
        assert group.baseline == pytest.approx(alone.baseline, nan_ok=True)


@pytest.mark.may_warn("hard-labels-as-scores", "undefined-metric")
def test_a_group_without_weight_is_undefined():
    result = evaluate(
        [0, 1, 2, 1], scores=np.eye(3)[[0, 1, 2, 1]], sample_weight=[1, 1, 1, 0], groups=list("aaab")
    )
    assert all(map(math.isnan, result.groups["b"].metrics.values()))


def test_labels_of_different_types_agree():
    assert classification.accuracy([True, False], [1.0, 0.0]) == 1
    assert classification.accuracy([1, 2.0, "x"], np.array(["1", "2", "x"], object)) == 1
    assert classification.roc_auc(["b", "a"], [[0.9, 0.1], [0.2, 0.8]], classes=["b", "a"]) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1, 1], [0, 1]), {}, r"y_pred\[2\] is missing"),
        ((["a", math.nan], ["a", "b"]), {}, r"y_true\[1\] is missing"),
        (([0, 1], [0, None]), {}, r"y_pred\[1\] is missing"),
        ((np.ma.array([0, 1], mask=[0, 1]), [0, 1]), {}, r"y_true\[1\] is missing"),
        (([0, 1], None, [0.1, math.nan]), {}, r"scores\[1\] is not finite"),
        (([0, 1], [0.2, 0.9]), {}, "looks like a score"),
        (([], []), {}, "empty"),
        (([0, 1, 2], None, [0.1, 0.2, 0.3]), {}, "needs two classes"),
        ((["a", "b"], None, np.eye(3)[:2]), {}, "3 columns of scores and 2 classes"),
        (([0, 1], [0, 1]), {"sample_weight": [1, -1]}, r"sample_weight\[1\] is negative"),
        (([0, 1], [0, 1]), {"positive": 5}, "not one of the classes"),
        (([0, 1], [0, 1]), {"target_recall": 0.5}, "needs scores"),
        (([0, 1], [0, 1]), {"scenario": "search"}, "must be one of"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*arguments, **options)


@pytest.mark.frameworks
def test_tensors():
    import torch

    scores = torch.tensor(SCORES, dtype=torch.bfloat16, requires_grad=True)
    assert classification.roc_auc(torch.tensor(TRUTH), scores) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("function", "arguments", "code"),
    [
        (classification.precision, ([1, 2, 2], [1, 1, 2]), "positive-class-assumed"),
        (classification.recall, (["cat", "dog"], ["cat", "dog"]), "positive-class-assumed"),
        (classification.roc_auc, ([1, 2], [0.2, 0.7]), "positive-class-assumed"),
        (classification.accuracy, (["cat", "dog"], ["fox", "owl"]), "no-common-labels"),
        (classification.accuracy, (["cat", "cat"], ["cat", "NA"]), "missing-as-class"),
        (classification.accuracy, (["a", "A"], ["a", "a"]), "similar-labels"),
        # Both predictions are right, yet the second column alone has them in the wrong order.
        (classification.roc_auc, ([0, 1], [[5, 3], [-2, 1]]), "scores-not-probabilities"),
        (evaluate, ([0, 1], None, [[5, 3], [-2, 1]]), "scores-not-probabilities"),
    ],
)
def test_doubtful_input_is_not_scored_silently(function, arguments, code):
    with pytest.warns(DetectvalWarning) as caught:
        function(*arguments)
    assert code in [warning.message.code for warning in caught]


def test_log_probabilities_are_not_taken_for_logits():
    assert evaluate([0, 1], scores=np.log([[0.9, 0.1], [0.3, 0.7]])).warnings == ()


@pytest.mark.may_warn("positive-class-assumed")
def test_of_1_and_2_the_greater_is_positive_as_numbers_and_as_text():
    assert [classification.roc_auc(truth, [0.2, 0.7]) for truth in ([1, 2], ["1", "2"])] == [1, 1]


def test_the_columns_of_a_data_frame_name_their_classes():
    class Frame(list):
        columns = ("dog", "cat")

    result = evaluate(["cat", "dog"], scores=Frame([[0.2, 0.8], [0.9, 0.1]]))
    assert (result.metrics["accuracy"], result.metrics["roc_auc"]) == (1, 1)


@pytest.mark.parametrize(
    ("truth", "predicted", "code", "as_written"),
    [
        (["cat", "dog"], ["Cat", "dog"], "labels-differ", 0.5),
        (["cat", "dog"], [0, 1], "labels-differ", 0),
        (["01", "10"], [1, 10], "labels-differ", 0.5),
        (["cat", "dog"] * 10, ["Katze", "Hund"] * 10, "labels-differ", 0),
        (["cat", "NA"], ["cat", "cat"], "missing-labels", 0.5),
        (["cat;dog", "cat"], ["dog;cat", "cat"], "several-labels", 0.5),
    ],
)
def test_labels_that_would_be_misread_stop(truth, predicted, code, as_written):
    for function in (evaluate, classification.accuracy, classification.mcc, classification.f1):
        with pytest.raises(Stop) as stop:
            function(truth, predicted)
        assert stop.value.code == code
    with suppress_warnings():
        assert classification.accuracy(truth, predicted, accept=code) == as_written
        result = evaluate(truth, predicted, accept=code)
    assert ("accept", code, "user") in [each[:3] for each in result.reading]


@pytest.mark.may_warn("baseline-not-beaten", "undefined-metric")
def test_classes_that_the_user_lists_are_taken_as_they_are():
    assert evaluate(["cat", "NA"], ["Cat", "cat"], classes=["cat", "Cat", "NA"]).metrics["accuracy"] == 0


@pytest.mark.parametrize("scores", [[0.9, 0.6, 0.7, 0.8], [0.1, 0.2, 0.9, 0.8]], ids=["winner", "other"])
def test_scores_of_another_class_stop(scores):
    with pytest.raises(Stop, match="scores-of-another-class"):
        evaluate([1, 0, 1, 0] * 5, [1, 1, 0, 0] * 5, scores * 5)


def test_a_weak_model_is_never_stopped():
    random = np.random.default_rng(0)
    names = np.array(["cat", "dog", "fox", "owl", "hen", "elk"])
    for _ in range(300):
        count, true, known = random.integers(1, 60), random.integers(1, 7), random.integers(1, 7)
        truth, predicted = random.choice(names[:true], count), random.choice(names[-known:], count)
        scores = random.random(count) ** random.uniform(0.1, 5)
        with suppress_warnings():
            assert evaluate(truth, predicted).metrics["accuracy"] == pytest.approx(
                (truth == predicted).mean()
            )
            assert evaluate(truth == "cat", scores > 0.5, scores).count == count


def test_the_reading_says_what_was_chosen():
    assumed = evaluate(["a", "b"], scores=[0.1, 0.9])
    assert [each[:3] for each in assumed.reading] == [
        ("positive", "b", "default"),
        ("threshold", "0.5", "default"),
        ("scenario", "balanced", "default"),
    ]
    assert "--positive" in assumed.to_dict()["reading"][0]["note"]
    given = evaluate(["a", "b"], scores=[0.9, 0.1], positive="a", threshold=0.3, scenario="risk")
    assert {each.by for each in given.reading} == {"user"}


@pytest.mark.may_warn("scores-not-probabilities")
def test_scores_in_percent_leave_the_metrics_of_labels_undefined():
    percent = [100 * score for score in SCORES]
    result = evaluate(TRUTH, scores=percent, groups=list("aaabbb"))
    assert result.metrics["roc_auc"] == pytest.approx(2 / 3)
    assert all(math.isnan(result.metrics[name]) for name in ("accuracy", "recall", "f1_macro", "mcc"))
    assert np.isnan(result.confusion).all() and result.worst == result.confused_pairs == ()
    assert evaluate(TRUTH, scores=percent, threshold=50).metrics["recall"] == pytest.approx(2 / 3)
