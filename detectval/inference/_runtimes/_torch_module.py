"""A torch module at work on its own device, which may be the CPU."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from detectval._arrays import as_array
from detectval._decisions import decide
from detectval.inference._runtimes._contract import Network, Tensors
from detectval.inference._runtimes._cuda_graph import Replayer
from detectval.inference._runtimes._engine import (
    Engine,
    Stopwatch,
    as_switch,
    float32_on_nvidia,
    precision_name,
)

_GRAPH_OPTION = "cuda_graph"


def tensors_in(outcome: Any) -> dict[str, Any]:
    """The tensors at the top level, or in its first part. Others are feature maps, not worth a copy."""
    if not isinstance(outcome, Mapping):
        parts = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
        if parts and isinstance(parts[0], list | tuple):
            parts[:1] = parts[0]
        outcome = dict(enumerate(parts))
    return {str(name): part for name, part in outcome.items() if hasattr(part, "shape")}


def on_host(tensors: Mapping[str, Any]) -> Tensors:
    return {name: as_array(tensor, "the model's output") for name, tensor in tensors.items()}


def wrap_module(module: Any, engine: Engine, metadata: Mapping[str, Any]) -> Network:
    """It is fed on its own device. Another precision takes a copy, so the user's module is left alone."""
    torch = sys.modules["torch"]
    engine.require_options_among("torch", [_GRAPH_OPTION])
    wanted = {"fp32": torch.float32, "fp16": torch.float16}.get(engine.precision or "")
    if wanted and _first_weight(module, engine).dtype != wanted:
        module = copy.deepcopy(module).to(wanted)
    resident = ResidentModule(module, engine)
    device, precision = resident.device, precision_name(resident.dtype)
    if device.type == "cuda":
        resident.details["gpus"] = [torch.cuda.get_device_name(device)]
        if precision == "fp32":
            precision = float32_on_nvidia(is_tf32_allowed=not engine.precision and _allows_tf32())
    return Network(
        resident.run,
        "torch",
        torch.__version__,
        str(device),
        resident.details,
        metadata,
        precision=precision,
        threads=engine.threads,
        parameters=sum(weight.numel() for weight in module.parameters()) or None,
        stopwatch=resident.stopwatch,
        metered={"cpu": "cpu", "cuda": device.index}.get(device.type),
        resident=resident,
    )


class EvalMode:
    """Puts a module in eval mode for each call, and then gives every layer its own mode back."""

    def __init__(self, module: Any) -> None:
        # Frozen TorchScript has no mode.
        self._module, self._layers = module, [each for each in module.modules() if hasattr(each, "training")]
        if any(layer.training for layer in self._layers):
            note = "the torch module is in training mode; it is run in eval mode, and handed back as it was"
            decide("module-mode", "eval", "default", note)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        modes = [layer.training for layer in self._layers]
        if not any(modes):
            yield
            return
        self._module.eval()
        try:
            yield
        finally:
            self._module.train(modes[0])  # a module may do more in this method than set its flags
            for layer, mode in zip(self._layers, modes, strict=True):
                layer.training = mode


class ResidentModule:
    """A torch module whose inputs and outputs can stay on its device."""

    def __init__(self, module: Any, engine: Engine) -> None:
        self.torch = sys.modules["torch"]
        self._module, self._threads, self._weight = module, engine.threads, _first_weight(module, engine)
        self._is_exact = engine.precision == "fp32"
        self.stopwatch = Stopwatch()
        self.details: dict[str, Any] = {"precision": str(self.dtype), "threads": engine.threads}
        self._may_replay = as_switch(_GRAPH_OPTION, engine.options.get(_GRAPH_OPTION, "true"))
        self._eval_mode = EvalMode(module)
        self._replayer = Replayer(module, self._forward, self._weight)

    @property
    def device(self) -> Any:
        return self._weight.device

    @property
    def dtype(self) -> Any:
        return self._weight.dtype

    def run(self, inputs: Tensors) -> Tensors:
        with self.running(inputs) as outputs:
            return on_host(outputs)

    @contextmanager
    def working(self) -> Iterator[None]:
        torch = self.torch
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)  # for good, since each change empties oneDNN's cache
        with torch.inference_mode(), torch.cuda.device(self.device) if self._is_cuda else nullcontext():
            yield

    @contextmanager
    def running(self, inputs: Tensors) -> Iterator[dict[str, Any]]:
        """The outputs, still on the device. The next run may overwrite them."""
        (images,) = inputs.values()
        with self._eval_mode(), self.working():
            images = self.torch.as_tensor(images).to(self.device, self.dtype)
            if self._is_cuda:
                yield from self._timed_by_events(images)
                return
            self.wait()
            with self.stopwatch:
                outputs = self._forward(images)
                self.wait()
            yield outputs

    def wait(self) -> None:
        """Until the device has done all that it was given."""
        if self._is_cuda:
            self.torch.cuda.synchronize(self.device)
        elif synchronize := getattr(getattr(self.torch, self.device.type, None), "synchronize", None):
            synchronize()

    @property
    def _is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def _timed_by_events(self, images: Any) -> Iterator[dict[str, Any]]:
        """The device keeps the time, so the host can queue what follows without waiting."""
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        outputs = self._replayer(images) if self._may_replay else self._forward(images)
        end.record()
        yield outputs
        end.synchronize()
        self.stopwatch.seconds += start.elapsed_time(end) / 1e3
        self.details[_GRAPH_OPTION] = self._replayer.is_recorded

    def _forward(self, images: Any) -> dict[str, Any]:
        with _without_tf32() if self._is_exact and self._is_cuda else nullcontext():
            return tensors_in(self._module(images))


def _first_weight(module: Any, engine: Engine) -> Any:
    """A frozen TorchScript file shows none, and is where it was loaded."""
    weights = (tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point())
    return next(weights, sys.modules["torch"].zeros(0, device=engine.device.lower()))


def _tf32_switches() -> list[Any]:
    backends = sys.modules["torch"].backends
    return [backends.cudnn, backends.cuda.matmul]


def _allows_tf32() -> bool:
    with suppress(RuntimeError):  # it will not say once the user has set `fp32_precision`
        return any(each.allow_tf32 for each in _tf32_switches())
    return True


@contextmanager
def _without_tf32() -> Iterator[None]:
    allowing = [each for each in _tf32_switches() if each.allow_tf32]
    for each in allowing:
        each.allow_tf32 = False
    try:
        yield
    finally:
        for each in allowing:
            each.allow_tf32 = True
