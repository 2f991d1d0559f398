"""A Python function, which runs wherever it likes. It reads no file, so the table does not list it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from detectval._jit import thread_count
from detectval.inference._runtimes._runtime import Network, RuntimeConfig, Stopwatch, Tensors
from detectval.inference._runtimes._torch_module import EvalMode, on_host, tensors_in, wrap_module
from detectval.inference._runtimes.torch import described_by

RESULTS = "results"


def usual_threads(model: Any) -> int:
    """Return the default number of threads.

    A module keeps the user's `torch.set_num_threads`. Torch's own default ignores a container's quota.
    """
    return (
        min(thread_count(), sys.modules["torch"].get_num_threads()) if _is_module(model) else thread_count()
    )


def wrap_function(function: Callable[[Any], Any], config: RuntimeConfig, *, takes: str) -> Network:
    """Return a function as a network. It `takes` a "batch" as one tensor, or one "image" at a time."""
    if takes == "batch" and _is_module(function):
        return wrap_module(function, config, described_by(function))
    config.require_options_among("callable", ())
    stopwatch, eval_mode = Stopwatch(), EvalMode(function) if _is_module(function) else nullcontext

    def run_batch(inputs: Tensors) -> Tensors:
        (images,) = inputs.values()
        with stopwatch:
            outputs = tensors_in(function(images))
        if (torch := sys.modules.get("torch")) and (
            torch.cuda.is_initialized() or any(map(_is_away, outputs.values()))
        ):
            stopwatch.seconds = math.nan  # its copies, and its waiting, are its own affair
        return on_host(outputs)

    def run_each(inputs: Tensors) -> Any:
        (images,) = inputs.values()
        stopwatch.seconds = math.nan
        with eval_mode():
            return {RESULTS: [function(each) for each in images]}

    run = run_batch if takes == "batch" else run_each
    return Network(run, "callable", "", "its own", metadata=described_by(function), stopwatch=stopwatch)


def _is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def _is_away(tensor: Any) -> bool:
    return not getattr(tensor, "is_cpu", True)
