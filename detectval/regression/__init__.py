"""Metrics of regression and forecasts. `evaluate` returns all of them as one report."""

from detectval.regression._evaluate import RegressionResult, evaluate
from detectval.regression._metrics import bias, error_quantile, mae, mape, mse, r2, rmse, share_beyond, smape

__all__ = [
    "RegressionResult",
    "bias",
    "error_quantile",
    "evaluate",
    "mae",
    "mape",
    "mse",
    "r2",
    "rmse",
    "share_beyond",
    "smape",
]
