import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets, linear_model
from sklearn import metrics as sk

from detectval import DetectvalWarning, InputError, regression

ORACLES = {
    "mae": sk.mean_absolute_error,
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "r2": sk.r2_score,
    "mape": sk.mean_absolute_percentage_error,
}


def codes(result):
    return [notice.code for notice in result.warnings]


def assert_agrees(truth, predicted):
    result = regression.evaluate(truth, predicted)
    for name, oracle in ORACLES.items():
        expected = pytest.approx(oracle(truth, predicted), abs=1e-12, rel=1e-12)
        assert result.metrics[name] == expected
        assert getattr(regression, name)(truth, predicted) == expected
        assert result.baseline[name] == pytest.approx(
            oracle(truth, [np.mean(truth)] * len(truth)), abs=1e-12, rel=1e-12
        )
    assert result.metrics["error_p50"] == pytest.approx(sk.median_absolute_error(truth, predicted), abs=1e-12)
    assert result.metrics["max_error"] == sk.max_error(truth, predicted)
    assert result.histogram["counts"].sum() == len(truth)
    return result


def test_real_data():
    features, truth = datasets.load_diabetes(return_X_y=True)
    predicted = linear_model.LinearRegression().fit(features, truth).predict(features)
    assert assert_agrees(truth, predicted).warnings == ()


@settings(max_examples=50)
@given(st.lists(st.tuples(st.floats(0.01, 1e4), st.floats(-1e4, 1e4)), max_size=30))
@pytest.mark.may_warn("baseline-not-beaten", "heavy-tailed-errors", "targets-near-zero")
def test_any_values(rows):
    assert_agrees(*zip(*rows, (-1, 0), (2, 2), strict=True))


@pytest.mark.may_warn("heavy-tailed-errors")
def test_one_large_error():
    result = regression.evaluate([10, 20, 30, 40], [11, 19, 31, 50], ids=list("abcd"), tolerance=8)
    metrics = result.metrics
    assert (metrics["mae"], metrics["mse"], round(metrics["rmse"], 2)) == (3.25, 25.75, 5.07)
    assert (metrics["bias"], metrics["beyond_tolerance"]) == (2.75, 0.25)
    assert (codes(result), result.outliers) == (["heavy-tailed-errors"], ("d",))
    assert "'d'" in result.warnings[0].message
    assert result.worst[0] == {"id": "d", "truth": 40, "predicted": 50, "error": 10}


def test_gaussian_errors_raise_no_warning():
    random = np.random.default_rng(0)
    truth = random.normal(100, 10, 5000)
    result = regression.evaluate(truth, truth + random.normal(size=5000))
    assert result.warnings == () and len(result.worst) == 10


def test_plain_functions():
    assert regression.smape([0, 1, 100], [0, 3, 0]) == 1
    assert regression.bias([1, 2], [0, 0]) == -1.5
    assert regression.error_quantile([0, 0], [1, -3], q=0.25) == 1.5
    assert regression.share_beyond([8.1, 8.1], [16.1, 16.2], tolerance=8) == 0.5


def test_nearly_constant_float32_targets():
    truth = np.arange(100_000, 100_004, dtype=np.float32)
    assert regression.r2(truth, truth + 0.5) == pytest.approx(0.8, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "truth", "predicted"),
    [
        ("r2", [3, 3, 3], [3, 3, 3]),
        ("r2", [3, 3, 3], [3, 3, 4]),
        ("r2", [0.1] * 3, [0] * 3),
        ("mape", [0, 2], [1, 3]),
    ],
)
@pytest.mark.may_warn("baseline-not-beaten", "heavy-tailed-errors", "targets-near-zero", "undefined-metric")
def test_undefined(name, truth, predicted):
    with pytest.warns(DetectvalWarning, match="undefined"):
        assert math.isnan(getattr(regression, name)(truth, predicted))
    result = regression.evaluate(truth, predicted)
    assert result.to_dict()["metrics"][name] is None
    assert any("undefined" in notice.message for notice in result.warnings)


@pytest.mark.may_warn("similar-labels")
def test_groups_that_differ_only_in_case_are_pointed_out():
    result = regression.evaluate([1, 2, 3, 4], [1, 2, 3, 4], groups=["north", "north", "North", "North"])
    assert codes(result) == ["similar-labels"]


@pytest.mark.may_warn("targets-near-zero")
def test_targets_near_zero():
    assert codes(regression.evaluate([0.001, 10, 20], [1, 11, 21])) == ["targets-near-zero"]


@pytest.mark.may_warn("baseline-not-beaten")
def test_last_value_follows_time_within_each_series():
    options = {"time": ["2024-01-02", "2024-01-01", "2024-01-01", "2024-01-02"]}
    truth, predicted = [12, 10, 100, 104], [15, 13, 103, 110]
    for named in ({"series": list("aabb")}, {"groups": list("aabb")}):
        result = regression.evaluate(truth, predicted, **options, **named)
        assert (result.last_value_baseline["mae"], result.last_value_baseline["bias"]) == (3, -3)
        assert result.metrics["mae_over_last_value"] == 1.5
        assert codes(result) == ["baseline-not-beaten"]
    assert [group.metrics["mae"] for group in result.groups.values()] == [3, 4.5]
    with pytest.raises(InputError, match="occurs twice"):
        regression.evaluate(truth, predicted, **options)


@pytest.mark.may_warn("undefined-metric")
def test_a_single_step_has_no_last_value():
    assert math.isnan(regression.evaluate([1], [2], scenario="forecasting").metrics["mae_over_last_value"])


@pytest.mark.parametrize(
    ("predicted", "options", "message"),
    [
        ([1, math.nan], {}, r"y_pred\[1\] is not finite"),
        ([1, None], {}, r"y_pred\[1\] is not finite"),
        ([1], {}, r"y_pred\[1\] is missing"),
        ([1, 1e200], {}, "too large"),
        ([1, 2], {"tolerance": -1}, "tolerance"),
        ([1, 2], {"time": ["01/02/2024", "02/02/2024"]}, "2024-01-31"),
    ],
)
def test_bad_input(predicted, options, message):
    with pytest.raises(InputError, match=message):
        regression.evaluate([1, 2], predicted, **options)
