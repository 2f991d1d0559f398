"""As much of torch.cuda as the device path uses, acted out on the CPU.

A graph here is what it is there: the operators of one call, run again on the same tensors without any Python.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from detectval.inference._runtimes import ModuleRunner

_WAITING = ("item", "is_nonzero", "_local_scalar_dense", "nonzero")


class Watching(TorchDispatchMode):
    """Refuses what would make the host wait for the device, and notes the rest."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in _WAITING:
            raise RuntimeError("called a synchronizing CUDA operation")
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, result))
        return result


class Cuda:
    def __init__(self, monkeypatch):
        self.captures, self.replays, self.debugging = 0, 0, None
        device = self

        class Graph:
            def replay(self):
                device.replays += 1
                for operator, args, kwargs, result in self.calls:
                    fresh = operator(*args, **kwargs)
                    for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                        if old.data_ptr() != new.data_ptr():
                            old.copy_(new)

        class Event:
            def __init__(self, enable_timing):
                self.is_recorded = self.is_done = False

            def record(self):
                self.is_recorded = True

            def synchronize(self):
                self.is_done = self.is_recorded

            def elapsed_time(self, end):
                assert self.is_recorded and end.is_done
                return 2.0  # milliseconds

        parts = {
            "CUDAGraph": Graph,
            "Event": Event,
            "Stream": object,
            "graph": self.capturing,
            "stream": nullcontext,
            "device": nullcontext,
            "synchronize": lambda device=None: None,
            "get_sync_debug_mode": lambda: 0,
            "set_sync_debug_mode": self.set_debugging,
        }
        for name, part in parts.items():
            monkeypatch.setattr(torch.cuda, name, part)
        monkeypatch.setattr(ModuleRunner, "_is_cuda", True)

    @contextmanager
    def capturing(self, graph, stream, capture_error_mode):
        self.captures, graph.calls = self.captures + 1, []
        with Watching(graph.calls):
            yield

    def set_debugging(self, mode):
        if mode == "error":
            self.debugging = Watching([]).__enter__()
        else:
            self.debugging = self.debugging.__exit__(None, None, None)
