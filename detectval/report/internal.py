"""What `report` offers the other packages of detectval. None of it is public."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from detectval.errors import InputError

_TEXTS = {
    "Evaluation": ("detection", "evaluation_text"),
    "ProtocolComparison": ("detection", "protocols_text"),
    "Run": ("timing", "run_text"),
    "Speed": ("timing", "speed_text"),
    "Comparison": ("comparison", "comparison_text"),
    "Tuning": ("tuning", "tuning_text"),
    "ClassificationResult": ("classification", "describe"),
    "RankingResult": ("ranking", "describe"),
    "RegressionResult": ("regression", "describe"),
}
_SINGLE_TEXTS = {name: (module, name) for module, name in _TEXTS.values()} | {
    "analysis_text": ("analysis", "analysis_text"),
    **{f"{kind}_text": (kind, "describe") for kind in ("classification", "ranking", "regression")},
}


def _load(module: str, name: str) -> Any:
    return getattr(import_module(f"detectval.report._text_{module}"), name)


def text_of(result: Any) -> str:
    """Any result, as a terminal shows it."""
    for kind in type(result).__mro__:
        if kind.__name__ in ("Analysis", "AnalyzedRun"):
            scored = result.run if hasattr(result, "run") else result.evaluation
            analysis = _load("analysis", "analysis_text")(getattr(result, "analysis", result))
            return f"{text_of(scored)}\n\n{analysis}"
        if kind.__name__ in _TEXTS:
            return str(_load(*_TEXTS[kind.__name__])(result)) + _throughput(result)
    raise InputError(f"there is no report for {type(result).__name__}")


def _throughput(result: Any) -> str:
    rate = getattr(result, "throughput", None)
    if type(result).__name__ == "Speed" or rate is None or not rate.images:
        return ""
    return (
        f"\n\nthroughput  {rate.fps:,.1f} images a second at score {result.model['score_threshold']:g}, "
        f"with reading, transfer and the workers' start\n"
        f"cluster     images {rate.images:,}, seconds {rate.seconds:,.1f}, workers {rate.workers:,}, "
        f"hosts {rate.hosts:,}; for latency, use `detectval fps`"
    )


def __getattr__(name: str) -> Any:
    if name in _SINGLE_TEXTS:
        return _load(*_SINGLE_TEXTS[name])
    raise AttributeError(name)
