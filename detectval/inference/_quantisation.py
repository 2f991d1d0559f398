"""The usual way in which int8 breaks a detector: boxes in pixels and scores in 0..1 share one step."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError, warn
from detectval.inference._probe import Probe
from detectval.inference._runtimes import Header

_COARSE_STEP = 0.05
_LEVELS = range(16, 257)  # enough to show a step, and no more than a byte holds
_FIX = (
    "Quantise it again with the nodes after its last convolutions excluded (nodes_to_exclude of ONNX "
    "Runtime's quantize_static), or with boxes and scores as separate outputs"
)


def check_score_steps(probe: Probe, header: Header, model: str) -> None:
    if probe.table is None:
        return
    stated = next((port.step for port in header.outputs if port.name == probe.table), 0.0)
    step = stated or _step_of(probe.first[probe.table])
    cause = f"is quantised (int8) with one step of {step:.3g} for its boxes and its scores together"
    if step > 1:
        raise InputError(f"{cause}, so every score rounds to 0 and it finds nothing. {_FIX}")
    if step > _COARSE_STEP:
        warn("coarse-scores", f"{model} {cause}, so low scores round to 0, which lowers AP. {_FIX}")


def _step_of(table: Array) -> float:
    """The distance between its values, if they are few and evenly spaced; else 0."""
    levels = np.unique(table).astype(np.float64)
    if len(levels) not in _LEVELS or not np.isfinite(levels).all():
        return 0.0
    step = float(np.diff(levels).min())
    steps = levels / step
    return step if np.ptp(steps) < _LEVELS[-1] and np.abs(steps - np.rint(steps)).max() < 0.01 else 0.0
