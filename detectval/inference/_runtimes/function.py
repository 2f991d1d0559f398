"""A Python function, which runs wherever it likes. It reads no file, so the table does not list it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from detectval.inference._runtimes._contract import Network, Tensors
from detectval.inference._runtimes.torch import described_by, named_tensors, wrap_module

RESULTS = "results"


def wrap_function(function: Callable[[Any], Any], *, takes: str) -> Network:
    """It `takes` a "batch", as one tensor, or one "image" at a time, for which it gives any object."""
    torch = sys.modules.get("torch")
    if takes == "batch" and torch is not None and isinstance(function, torch.nn.Module):
        return wrap_module(function)

    def run(inputs: Tensors) -> Any:
        (images,) = inputs.values()
        return (
            named_tensors(function(images))
            if takes == "batch"
            else {RESULTS: [function(each) for each in images]}
        )

    return Network(run, "callable", "", "its own", metadata=described_by(function))
