"""What the benchmarks share: interleaved timing, generated workloads and Markdown tables."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

OURS = "detectval"
ROUNDING = 1e-12  # some peers sum in another order
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def interleaved(jobs: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1) -> dict[str, float]:
    """Each job's median seconds per call, after one call to warm up. Jobs take turns, so drift hits all."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for job in jobs.values():
        job()
    for _ in range(rounds):
        for name, job in jobs.items():
            gc.collect()
            start = time.perf_counter()
            for _ in range(calls):
                job()
            samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def lead(seconds: Mapping[str, float], ours: str = OURS) -> float:
    """How many times faster than the fastest peer we are."""
    return min(value for name, value in seconds.items() if name != ours) / seconds[ours]


def workload(name: str, skill: float = 1.0) -> tuple[Path, Path]:
    """The truth and results of a workload, generated on first use and kept in the temporary folder."""
    folder = Path(tempfile.gettempdir(), "detectval-workloads", name if skill == 1 else f"{name}-{skill}")
    if not (folder / "dt.json").exists():
        maker = Path(__file__).with_name("make_workload.py")
        subprocess.run([sys.executable, maker, name, folder, "--skill", str(skill)], check=True)
    return folder / "gt.json", folder / "dt.json"


def shaped_workload(name: str, task: str) -> tuple[Path, Path]:
    """A workload with the masks, keypoints or LVIS fields that a task needs: segm, keypoints or lvis."""
    plain = workload(name)[0].parent
    folder = plain if task == "bbox" else plain.with_name(f"{name}-{task}")
    if not (folder / "dt.json").exists():
        subprocess.run(
            [sys.executable, Path(__file__).with_name("add_shapes.py"), task, plain, folder], check=True
        )
    return folder / "gt.json", folder / "dt.json"


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Native code prints past sys.stdout."""
    sys.stdout.flush()
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def print_machine(packages: Iterable[str]) -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {_version(name)}" for name in packages), end="\n\n")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "(not installed)"  # as is a checkout on the path


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([headers, ["---"] * len(headers)], rows):  # each as soon as it is measured
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
