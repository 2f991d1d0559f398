import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

from detectval import classification

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


def close(expected):
    return pytest.approx(expected, abs=1e-12, rel=0, nan_ok=True)


def assert_labels_agree(metrics, truth, predicted, weights):
    options = {"sample_weight": weights}
    assert metrics["accuracy"] == close(sk.accuracy_score(truth, predicted, **options))
    assert metrics["balanced_accuracy"] == close(sk.balanced_accuracy_score(truth, predicted, **options))
    is_defined = len(set(truth)) > 1 and len(set(predicted)) > 1
    assert metrics["mcc"] == close(
        sk.matthews_corrcoef(truth, predicted, **options) if is_defined else np.nan
    )
    for average in ("macro", "micro", "weighted"):
        options |= {"average": average, "zero_division": np.nan}
        precision, recall, f2, _ = sk.precision_recall_fscore_support(truth, predicted, beta=2, **options)
        if average == "weighted" and not set(truth) & set(predicted):
            precision = np.nan  # every class with a precision has no weight
        expected = [precision, recall, f2, sk.f1_score(truth, predicted, **options)]
        assert [metrics[f"{name}_{average}"] for name in ("precision", "recall", "fbeta", "f1")] == close(
            expected
        )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
def test_real_data(name, weighted):
    data = getattr(datasets, f"load_{name}")()
    features, labels = data.data[:, :30], data.target_names[data.target]
    truth = labels[1::2]
    weights = np.random.default_rng(0).uniform(0.1, 3, len(truth)) if weighted else None
    options = {"sample_weight": weights}
    model = GaussianNB().fit(features[::2], labels[::2])
    scores, predicted = model.predict_proba(features[1::2]), model.predict(features[1::2])
    result = classification.evaluate(truth, scores=scores, beta=2, **options)
    metrics = result.metrics

    assert_labels_agree(metrics, truth, predicted, weights)
    dummy = DummyClassifier().fit(features[1::2], truth, **options)
    assert_labels_agree(result.baseline, truth, dummy.predict(features[1::2]), weights)
    assert result.confusion == close(sk.confusion_matrix(truth, predicted, **options))
    outcomes = [[[own.tn, own.fp], [own.fn, own.tp]] for own in result.per_class.values()]
    np.testing.assert_allclose(
        outcomes, sk.multilabel_confusion_matrix(truth, predicted, **options), atol=1e-10
    )
    for values, scored in ((metrics, scores), (result.baseline, dummy.predict_proba(features[1::2]))):
        if name == "breast_cancer":
            assert values["roc_auc"] == close(sk.roc_auc_score(truth, scored[:, 1], **options))
            ap = sk.average_precision_score(truth, scored[:, 1], pos_label="malignant", **options)
            assert values["pr_auc"] == close(ap)
            continue
        assert values["top1_accuracy"] == close(sk.top_k_accuracy_score(truth, scored, k=1, **options))
        for average in ("macro", "weighted"):
            ap = sk.average_precision_score(truth, scored, average=average, **options)
            assert values[f"pr_auc_{average}"] == close(ap)
            for scheme in ("ovr",) if weighted else ("ovr", "ovo"):
                auc = sk.roc_auc_score(truth, scored, average=average, multi_class=scheme, **options)
                assert values[f"roc_auc_{scheme}_{average}"] == close(auc)


def rows(*columns):
    return st.lists(st.tuples(*columns), min_size=1, max_size=30).map(
        lambda rows: map(list, zip(*rows, strict=True))
    )


WEIGHTS = st.sampled_from([1, 0.1, 2.5])
TIED_SCORES = st.sampled_from([0, 0.25, 0.5, 1]) | st.floats(-9, 9)


@settings(max_examples=40)
@given(
    rows(st.integers(0, 4), st.integers(0, 4), WEIGHTS),
    st.sampled_from(["abcde", (-7, 0, 3, 4, 2**40), range(5)]),
)
@pytest.mark.may_warn(
    "baseline-not-beaten", "class-imbalance", "failing-class", "no-common-labels", "undefined-metric"
)
def test_any_labels(columns, names):
    truth, predicted, weights = columns
    truth, predicted = [names[code] for code in truth], [names[code] for code in predicted]
    metrics = classification.evaluate(truth, predicted, beta=2, sample_weight=weights).metrics
    assert_labels_agree(metrics, truth, predicted, weights)
    for name in ("accuracy", "balanced_accuracy", "mcc"):
        assert getattr(classification, name)(truth, predicted, sample_weight=weights) == close(metrics[name])
    for name in ("precision", "recall", "f1"):
        for average in ("macro", "micro", "weighted"):
            value = getattr(classification, name)(truth, predicted, average=average, sample_weight=weights)
            assert value == close(metrics[f"{name}_{average}"])


@settings(max_examples=60)
@given(rows(st.integers(0, 1), TIED_SCORES, WEIGHTS), st.booleans())
@pytest.mark.may_warn(
    "baseline-not-beaten",
    "failing-class",
    "hard-labels-as-scores",
    "scores-not-probabilities",
    "tied-scores",
    "undefined-metric",
)
def test_any_binary_scores(columns, weighted):
    truth, scores, weights = (
        [*column, *extra] for column, extra in zip(columns, [(0, 1), (0.5, 0.5), (1, 1)], strict=True)
    )
    options = {"sample_weight": weights if weighted else None}
    assert classification.roc_auc(truth, scores, **options) == close(
        sk.roc_auc_score(truth, scores, **options)
    )
    assert classification.pr_auc(truth, scores, **options) == close(
        sk.average_precision_score(truth, scores, **options)
    )
    reported = classification.evaluate(truth, scores=scores, **options).metrics["roc_auc"]
    assert reported == close(sk.roc_auc_score(truth, scores, **options))
    curve = classification.curve(truth, scores, **options)
    rates, recalls, thresholds = sk.roc_curve(truth, scores, drop_intermediate=False, **options)
    assert curve.thresholds.tolist() == thresholds.tolist()
    assert (curve.false_positive_rate, curve.recall) == (close(rates), close(recalls))
    precision, recall, _ = sk.precision_recall_curve(truth, scores, **options)
    assert curve.precision[:0:-1] == close(precision[:-1])
    best = classification.best_threshold(truth, scores, **options)
    assert best.fbeta == close(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)))
    assert best.fbeta == close(sk.f1_score(truth, np.array(scores) >= best.threshold, **options))
    at_recall = classification.best_threshold(truth, scores, target_recall=0.77, **options)
    assert at_recall.precision == close(precision[recall >= 0.77].max())


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(3, 6))
def test_any_tied_score_matrix(seed, size):
    random = np.random.default_rng(seed)
    truth = np.append(np.arange(size), random.integers(0, size, 15))
    scores = random.multinomial(8, np.ones(size) / size, len(truth)) / 8
    assert classification.top_k_accuracy(truth, scores, k=2) == close(
        sk.top_k_accuracy_score(truth, scores, k=2)
    )
    repeats = random.integers(1, 4, len(truth))
    for scheme in ("ovr", "ovo"):
        options = {"multi_class": scheme, "average": "weighted"}
        expected = sk.roc_auc_score(truth.repeat(repeats), scores.repeat(repeats, axis=0), **options)
        assert classification.roc_auc(truth, scores, sample_weight=repeats, **options) == close(expected)
