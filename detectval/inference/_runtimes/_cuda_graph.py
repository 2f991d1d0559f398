"""Replaying a module as a CUDA graph. A small network spends most of its time on launching its kernels.

A graph repeats the same kernels on the same addresses, and runs no Python. So it is used only for a module
that never looks at a value on the host, and only once a replay has given what the module itself gives.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

Outputs = dict[str, Any]

_REHEARSALS = 3  # cuDNN and TorchScript choose their kernels during the first calls
_TOLERANCE = 1e-2


class _Recording(NamedTuple):
    graph: Any
    images: Any
    outputs: Outputs
    address: int  # of the first weight, which moves with the rest
    held: list[Any]  # every tensor that the graph may read, lest its memory be given to another


class Replayer:
    """Calls `forward`, or replays it. The shape of the first input is recorded when it comes again."""

    def __init__(self, module: Any, forward: Callable[[Any], Outputs], weight: Any) -> None:
        self._torch = sys.modules["torch"]
        self._module, self._forward, self._weight = module, forward, weight
        self._shape: Any = None
        self._has_tried = False
        self._recording: _Recording | None = None

    @property
    def is_recorded(self) -> bool:
        return self._recording is not None

    def __call__(self, images: Any) -> Outputs:
        if self._recording and self._recording.address != self._weight.data_ptr():
            self._recording, self._has_tried = None, False
        if images.shape != self._shape:
            self._shape = self._shape or images.shape
            return self._forward(images)
        if not self._has_tried:
            self._has_tried = True
            with suppress(RuntimeError):
                self._recording = self._record(images)
        return _replay(self._recording, images) if self._recording else self._forward(images)

    def _record(self, images: Any) -> _Recording | None:
        torch, cuda = self._torch, self._torch.cuda
        if any(map(self._needs_python, self._module.modules())):
            return None
        own, stream, graph = images.flip(-1, -2), cuda.Stream(), cuda.CUDAGraph()
        cuda.synchronize()
        try:
            # A capture that fails does not put the stream back, so this outer context does.
            with cuda.stream(stream):
                for _ in range(_REHEARSALS):
                    self._forward(own)
                self._require_no_waiting(own)
                with cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    outputs = self._forward(own)
        finally:
            cuda.synchronize()
        parts = [each for module in self._module.modules() for each in _contents(vars(module))]
        held = [
            each.detach() for each in (*self._module.state_dict().values(), *parts) if torch.is_tensor(each)
        ]
        recording = _Recording(graph, own, outputs, self._weight.data_ptr(), held)
        replayed = {name: torch.as_tensor(each).clone() for name, each in _replay(recording, images).items()}
        expected = {name: torch.as_tensor(each) for name, each in self._forward(images).items()}
        is_faithful = replayed.keys() == expected.keys() and all(
            each.shape == expected[name].shape
            and torch.allclose(each, expected[name], _TOLERANCE, _TOLERANCE / 10)
            for name, each in replayed.items()
        )
        return recording if is_faithful else None

    def _needs_python(self, module: Any) -> bool:
        """Hooks must be called, and what is compiled or graphed already must not be captured again."""
        has_hooks = getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None)
        is_compiled = hasattr(module, "_orig_mod") or getattr(module, "_compiled_call_impl", None)
        has_graph = any(isinstance(each, self._torch.cuda.CUDAGraph) for each in _contents(vars(module)))
        return bool(has_hooks or is_compiled or has_graph)

    def _require_no_waiting(self, images: Any) -> None:
        """Raises RuntimeError where a capture would, but leaves the device in order."""
        cuda = self._torch.cuda
        before = cuda.get_sync_debug_mode()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the mode is a prototype
            cuda.set_sync_debug_mode("error")
            try:
                self._forward(images)
            finally:
                cuda.set_sync_debug_mode(before)


def _replay(recording: _Recording, images: Any) -> Outputs:
    recording.images.copy_(images)
    recording.graph.replay()
    return recording.outputs


def _contents(value: Any, depth: int = 3) -> Iterator[Any]:
    """What a module keeps in its attributes, such as the grids that YOLO's heads make for each size."""
    if depth and isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _contents(each, depth - 1)
    else:
        yield value
