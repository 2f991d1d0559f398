"""A torch module at work on its own device, which may be the CPU."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from detectval._arrays import as_array
from detectval._decisions import decide
from detectval.errors import InputError
from detectval.inference._runtimes._runtime import (
    Network,
    RuntimeConfig,
    Stopwatch,
    Tensors,
    as_switch,
    float32_on_nvidia,
    precision_name,
)

_GRAPH_OPTION = "cuda_graph"
Outputs = dict[str, Any]
_WARMUP_CALLS = 3  # cuDNN and TorchScript choose their kernels during the first calls
_TOLERANCE = 1e-2


def tensors_in(outcome: Any) -> dict[str, Any]:
    """Return the tensors at the top level, or in its first part.

    Others are feature maps, not worth a copy.
    """
    if not isinstance(outcome, Mapping):
        parts = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
        if parts and isinstance(parts[0], list | tuple):
            parts[:1] = parts[0]
        outcome = dict(enumerate(parts))
    return {str(name): part for name, part in outcome.items() if hasattr(part, "shape")}


def on_host(tensors: Mapping[str, Any]) -> Tensors:
    return {name: as_array(tensor, "the model's output") for name, tensor in tensors.items()}


def torch_device(config: RuntimeConfig) -> Any:
    """Return the device that was asked for, or fail if it is missing."""
    torch = sys.modules["torch"]
    try:
        return torch.zeros(1, device=config.device.lower()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch has no device {config.device!r} here") from error


def wrap_module(module: Any, config: RuntimeConfig, metadata: Mapping[str, Any]) -> Network:
    """Return a torch module as a network.

    It is fed on its own device. Another precision takes a copy, so the user's module is left alone.
    """
    torch = sys.modules["torch"]
    config.require_options_among("torch", [_GRAPH_OPTION])
    wanted = {"fp32": torch.float32, "fp16": torch.float16}.get(config.precision or "")
    if wanted and _first_weight(module, config).dtype != wanted:
        module = copy.deepcopy(module).to(wanted)
    module_runner = ModuleRunner(module, config)
    device, precision = module_runner.device, precision_name(module_runner.dtype)
    if device.type == "cuda":
        module_runner.details["gpus"] = [torch.cuda.get_device_name(device)]
        if precision == "fp32":
            precision = float32_on_nvidia(is_tf32_allowed=not config.precision and bool(_tf32_switches()))
    return Network(
        module_runner.run,
        "torch",
        torch.__version__,
        str(device),
        module_runner.details,
        metadata,
        precision=precision,
        threads=config.threads,
        parameters=sum(weight.numel() for weight in module.parameters()) or None,
        stopwatch=module_runner.stopwatch,
        metered={"cpu": "cpu", "cuda": device.index}.get(device.type),
        module_runner=module_runner,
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


class ModuleRunner:
    """A torch module whose inputs and outputs can stay on its device."""

    def __init__(self, module: Any, config: RuntimeConfig) -> None:
        self.torch = sys.modules["torch"]
        self._module, self._threads, self._weight = module, config.threads, _first_weight(module, config)
        self._is_exact = config.precision == "fp32"
        self.stopwatch = Stopwatch()
        self.details: dict[str, Any] = {"precision": str(self.dtype), "threads": config.threads}
        self._may_replay = as_switch(_GRAPH_OPTION, config.options.get(_GRAPH_OPTION, "true"))
        self._eval_mode = EvalMode(module)
        self._graph_runner = CudaGraphRunner(module, self._forward, self._weight)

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
        """Yield the outputs, still on the device. The next run may overwrite them."""
        (images,) = inputs.values()
        with self._eval_mode(), self.working():
            images = self.torch.as_tensor(images).to(self.device, self.dtype)
            if self._is_cuda:
                yield from self._timed_by_events(images)
                return
            yield tensors_in(self.timed_call(images))

    def timed_call(self, *inputs: Any, **named: Any) -> Any:
        """Return what the module gives for inputs that are on its device, once it has finished."""
        self.wait()
        with self.stopwatch:
            outputs = self._call(*inputs, **named)
            self.wait()
        return outputs

    def wait(self) -> None:
        """Wait until the device has done all that it was given."""
        if self._is_cuda:
            self.torch.cuda.synchronize(self.device)
        elif synchronize := getattr(getattr(self.torch, self.device.type, None), "synchronize", None):
            synchronize()

    @property
    def _is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def _timed_by_events(self, images: Any) -> Iterator[dict[str, Any]]:
        """Yield the outputs, timed by CUDA events.

        The device keeps the time, so the host can queue what follows without waiting.
        """
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        outputs = self._graph_runner(images) if self._may_replay else self._forward(images)
        end.record()
        yield outputs
        end.synchronize()
        self.stopwatch.seconds += start.elapsed_time(end) / 1e3
        self.details[_GRAPH_OPTION] = self._graph_runner.is_recorded

    def _forward(self, images: Any) -> dict[str, Any]:
        return tensors_in(self._call(images))

    def _call(self, *inputs: Any, **named: Any) -> Any:
        with _without_tf32() if self._is_exact and self._is_cuda else nullcontext():
            return self._module(*inputs, **named)


def _first_weight(module: Any, config: RuntimeConfig) -> Any:
    """Return a tensor with the module's device and type.

    A frozen TorchScript file shows none, and is where it was loaded.
    """
    weights = (tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point())
    return next(weights, sys.modules["torch"].zeros(0, device=config.device.lower()))


def _tf32_switches() -> list[tuple[Any, str, object]]:
    """Return each of torch's settings that allows TF32 now, as its owner, its name and its value for off."""
    backends = sys.modules["torch"].backends
    try:
        return [
            (each, "allow_tf32", False) for each in (backends.cudnn, backends.cuda.matmul) if each.allow_tf32
        ]
    except RuntimeError:  # the older switches cannot be read once the user has set the newer ones
        newer = backends.cudnn.conv, backends.cuda.matmul
        return [(each, "fp32_precision", "ieee") for each in newer if each.fp32_precision == "tf32"]


@contextmanager
def _without_tf32() -> Iterator[None]:
    with ExitStack() as restoring:
        for owner, name, off in _tf32_switches():
            restoring.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, off)
        yield


class _Recording(NamedTuple):
    graph: Any
    images: Any
    outputs: Outputs
    address: int  # of the first weight, which moves with the rest
    held: list[Any]  # every tensor that the graph may read, lest its memory be given to another


class CudaGraphRunner:
    """Calls `forward`, or replays it as a CUDA graph, which saves a small network most of its time.

    A graph repeats the same kernels on the same addresses, and runs no Python. So it is used only for a
    module that never reads a value on the host, and only once a replay has given what the module gives.
    The shape of the first input is recorded when it comes again.
    """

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
                for _ in range(_WARMUP_CALLS):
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
        """Return whether a module cannot be replayed.

        Hooks must be called, and what is compiled or graphed already must not be captured again.
        """
        has_hooks = getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None)
        is_compiled = hasattr(module, "_orig_mod") or getattr(module, "_compiled_call_impl", None)
        has_graph = any(isinstance(each, self._torch.cuda.CUDAGraph) for each in _contents(vars(module)))
        return bool(has_hooks or is_compiled or has_graph)

    def _require_no_waiting(self, images: Any) -> None:
        """Raise RuntimeError where a capture would, but leave the device in order."""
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
    """Yield what a module keeps in its attributes, such as the grids that YOLO's heads make for each size."""
    if depth and isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _contents(each, depth - 1)
    else:
        yield value
