"""`inference.run` on a Ray cluster. Images go out as tasks, which Ray runs again if their worker is lost.

The model and the images travel as bytes, so no file system need be shared.
"""

from __future__ import annotations

import logging
import math
import os
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from detectval._document import Tabulated, plain
from detectval._files import reading
from detectval._jit import thread_count
from detectval._version import __version__
from detectval.data import GroundTruth
from detectval.errors import InputError, suppress_warnings, warn
from detectval.inference import Detector, ModelSpec, Run, load_detector, run
from detectval.inference._detector import files_of
from detectval.inference._journal import ImageResult
from detectval.inference._predict import Outcomes, detect_files

_IMAGES_PER_TASK = 8  # enough to hide the millisecond that Ray spends on a task
_TASKS_PER_SLOT = 2  # one running and one waiting, which also shows an autoscaler that there is more work
_RETRIES = 5
_CONNECT_SECONDS = 10
_GPU_DEVICES = ("cuda", "tensorrt")


@dataclass(frozen=True)
class Throughput(Tabulated):
    """From sending the model to the last result, so reading, transfer and the workers' start all count."""

    images: int
    seconds: float
    workers: int  # the processes that returned a result
    hosts: int

    @property
    def fps(self) -> float:
        return self.images / self.seconds if self.images else math.nan

    def to_dict(self) -> dict[str, Any]:
        return plain({"fps": self.fps, "mode": "cluster throughput", **asdict(self)})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RayRun(Run):
    """A Run with no `speed`: how long one image takes is a fact about one machine."""

    throughput: Throughput

    @property
    def metrics(self) -> dict[str, float]:
        return {**super().metrics, "fps": self.throughput.fps}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"timing": self.throughput.to_dict()}

    def __repr__(self) -> str:
        rate = f"{self.throughput.fps:,.1f} images a second on {self.throughput.workers:,} workers"
        return f"RayRun({self.model['name']}: AP {self.metrics['AP']:.3f}, {rate})"


def run_on_ray(
    truth: GroundTruth, detector: Detector, *, address: str = "auto", threads: int = 1, **options: Any
) -> RayRun:
    """Return what `inference.run` gives with these options, with throughput in place of latency.

    `address` is that of a running cluster, as for `ray.init`. Each worker takes `threads` of the cluster's
    CPUs, and one of its GPUs if the detector runs on CUDA or TensorRT.
    """
    threads = thread_count(threads)
    with ray_engine(address, threads) as engine:
        options |= {"timed": False, "engine": engine}
        local = run(truth, detector, **options)
    hosts = {host for host, _ in engine.workers}
    changes: dict[str, Any] = {
        "model": {**local.model, "threads": threads},
        "throughput": Throughput(engine.images, engine.seconds, len(engine.workers), len(hosts)),
    }
    return RayRun(**{field.name: getattr(local, field.name) for field in fields(local)} | changes)


@contextmanager
def ray_engine(address: str, threads: int) -> Iterator[RayEngine]:
    with _connected(address) as ray:
        yield RayEngine(ray, threads)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Yield the ray module, joined to a cluster. A connection that the caller made is used, and left open.

    No cluster is ever started here: a new one asks the clouds' metadata services where it runs.
    """
    try:
        import ray
    except ImportError as error:
        raise InputError(f"Ray is missing ({error}); it comes with the extra `ray`") from error
    if ray.is_initialized():
        if address != "auto":
            raise InputError(f"Ray is connected already; leave out the address {address!r}, or shut it down")
        yield ray
        return
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray would, but it is to be checked first
    try:
        if address != "auto":
            _require_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ImportError, OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot join a Ray cluster at {address!r}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _require_reachable(address: str) -> None:
    """Fail if nothing listens at the address. Ray itself retries a mistyped address for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 1 << 16:
        raise ValueError(
            "give HOST:PORT, ray://HOST:PORT or auto, for a cluster that `ray start` has started"
        )
    socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()


class RayEngine:
    """An engine for `inference.predict`, which notes how much it did and how long that took."""

    def __init__(self, ray: Any, threads: int) -> None:
        self._ray, self._threads = ray, threads
        self.images, self.seconds = 0, 0.0
        self.workers: set[tuple[str, int]] = set()

    def __call__(self, detector: Detector, paths: Sequence[Path]) -> Outcomes:
        ray, start = self._ray, time.perf_counter()
        on_gpu = detector.record()["device"].startswith(_GPU_DEVICES)
        needs = {"CPU": self._threads} | ({"GPU": 1} if on_gpu else {})
        self._warn_if_no_node_has(needs)
        # max_calls=0 keeps a GPU's worker, and the model in it, from one task to the next.
        task = ray.remote(num_cpus=self._threads, num_gpus=int(on_gpu), max_retries=_RETRIES, max_calls=0)(
            detect_chunk
        )
        try:
            model = ray.put(_pack_model(detector, self._threads, on_gpu))
        except TypeError as error:
            raise InputError(
                f"{detector.name} cannot be sent to the workers: {error.__cause__ or error}"
            ) from error
        # Whole batches, the same as in a local run: some int8 models scale each batch by its own range.
        size = -(-_IMAGES_PER_TASK // detector.batch_size) * detector.batch_size
        running: dict[Any, list[Path]] = {}
        try:
            for first in range(0, len(paths), size):
                contents = {path: _try_reading(path) for path in paths[first : first + size]}
                yield from (
                    (path, error) for path, error in contents.items() if isinstance(error, InputError)
                )
                readable = {path: content for path, content in contents.items() if isinstance(content, bytes)}
                if readable:
                    running[task.remote(model, list(readable.values()))] = list(readable)
                while len(running) >= _TASKS_PER_SLOT * self._slots(needs):
                    yield from self._next_finished(running)
            while running:
                yield from self._next_finished(running)
        finally:
            for reference in running if ray.is_initialized() else ():
                ray.cancel(reference)
        self.seconds += time.perf_counter() - start

    def _slots(self, needs: dict[str, int]) -> int:
        """Return how many tasks can run at once, which changes as nodes come and go."""
        resources = self._ray.cluster_resources()
        return max(1, min(int(resources.get(name, 0) // amount) for name, amount in needs.items()))

    def _warn_if_no_node_has(self, needs: dict[str, int]) -> None:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        if not any(all(node.get(name, 0) >= amount for name, amount in needs.items()) for node in nodes):
            wanted = " and ".join(f"{amount} {name}" for name, amount in needs.items())
            message = f"no node of the cluster has {wanted}, so the run waits until one joins"
            warn("waiting-for-a-node", message)

    def _next_finished(self, running: dict[Any, list[Path]]) -> Outcomes:
        (reference,), _ = self._ray.wait(list(running))
        paths = running.pop(reference)
        try:
            chunk = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause = " ".join(str(getattr(error, "cause", None) or error).split())
            raise InputError(f"a Ray worker failed on the images from {paths[0]} on: {cause}") from error
        self.workers.add(chunk.worker)
        for path, outcome in zip(paths, chunk.outcomes, strict=True):
            self.images += not isinstance(outcome, str)
            yield path, InputError(f"{path}: {outcome}") if isinstance(outcome, str) else outcome


def _pack_model(detector: Detector, threads: int, on_gpu: bool) -> Model:
    spec = detector.spec.changed(threads=threads, preset=None)  # what the preset says is in the spec by now
    if on_gpu and spec.device:
        spec = spec.changed(device=spec.device.partition(":")[0])  # Ray shows each task one GPU, as number 0
    files = {}
    if not callable(spec.model):
        path, *others = files_of(detector)
        for file in filter(Path.is_file, (path, *others)):
            name = os.path.relpath(file, path.parent)
            if Path(name).parts[0] == os.pardir and file in detector.file_header.sidecars:
                name = file.name  # the configs above an export's folder are also read beside it
            elif Path(name).parts[0] == os.pardir:
                raise InputError(f"{path}: keeps weights outside its folder, in {file}")
            with reading(file):
                files[name] = file.read_bytes()
    return Model(uuid.uuid4().hex, spec, files, detector.merged_classes)


def _try_reading(path: Path) -> bytes | InputError:
    try:
        with reading(path):
            return path.read_bytes()
    except InputError as error:
        return error


class Model(NamedTuple):
    key: str  # new for each run
    spec: ModelSpec
    files: dict[str, bytes]  # by relative path, the model's own first; none for a callable
    merged: tuple[tuple[int, ...], ...] = ()  # the classes that --map merges before NMS
    version: str = __version__


class Chunk(NamedTuple):
    worker: tuple[str, int]  # host and process
    outcomes: list[ImageResult | str]  # for each image its detections, or why it cannot be read


_loaded: dict[str, Detector] = {}  # Ray reuses its processes, so each loads a model once


def detect_chunk(model: Model, images: list[bytes]) -> Chunk:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if model.key not in _loaded:
            _loaded.clear()
            _loaded[model.key] = _load(model, Path(folder, "model"))
        paths = [Path(folder, str(place)) for place in range(len(images))]
        for path, content in zip(paths, images, strict=True):
            path.write_bytes(content)
        by_path = dict(detect_files(_loaded[model.key], paths))
    outcomes = [
        outcome
        if isinstance(outcome := by_path[path], ImageResult)
        else str(outcome).removeprefix(f"{path}: ")
        for path in paths
    ]
    return Chunk((socket.gethostname(), os.getpid()), outcomes)


def _load(model: Model, folder: Path) -> Detector:
    if model.version != __version__:
        raise InputError(f"it has detectval {__version__}, and this machine has {model.version}")
    for name, content in model.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    spec = model.spec.changed(model=folder / next(iter(model.files))) if model.files else model.spec
    with suppress_warnings():  # the driver has loaded it too, and has warned
        return replace(load_detector(spec), merged_classes=model.merged)
