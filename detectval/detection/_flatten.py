"""An Evaluation as loggers take it."""

from __future__ import annotations

from detectval.detection._result import Evaluation


def flatten(result: Evaluation, *, prefix: str = "", per_class: bool = False) -> dict[str, float]:
    """The metrics and, if asked, each class's AP, as plain floats under names that start with `prefix`."""
    flat = dict(result.metrics)
    if per_class:
        # Not under "AP/": loggers that keep a file for each name cannot have a folder of that name too.
        flat |= {f"class_AP/{name}": scores.ap for name, scores in result.per_class.items()}
    return {prefix + name: float(value) for name, value in flat.items()}
