"""COCO scoring beside the fastest evaluators: time in a warm process, as a command, and peak memory.

    pip install ultrafast-pycocotools hotcoco vernier faster-coco-eval
    python scripts/benchmark_eval.py [--quick] [--only PART]

Needs Linux or macOS, for the peak memory of a child process.
"""

from __future__ import annotations

import argparse
import compileall
import functools
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmarking import OURS, interleaved, lead, print_machine, print_table, workload
from evaluators import EVALUATORS

FAST = [OURS, "ultrafast-pycocotools", "hotcoco", "vernier"]
SLOW = ["faster-coco-eval", "pycocotools"]
WORKLOADS = ["coco", "coco-unrounded", "dense", "many-classes", "coco-x10"]
FEWER_ROUNDS = {"coco-x10": 3}  # a round takes most of a minute
ROUNDING = 1e-12  # some peers sum in another order
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def paths(name: str) -> list[str]:
    return list(map(str, workload(name)))


def command_line(name: str, load: str) -> list[str]:
    if name == OURS:
        return [str(Path(sys.executable).with_name("detectval")), "eval", *paths(load)]
    return [sys.executable, str(Path(__file__).with_name("evaluators.py")), name, *paths(load)]


def peak_megabytes(command: Sequence[str], **environment: str) -> float:
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"failed: {' '.join(command)}")
    return usage.ru_maxrss / MAXRSS_PER_MB


def timed_and_checked(jobs: Mapping[str, Callable[[], Sequence[float]]], rounds: int) -> dict[str, float]:
    numbers: dict[str, Sequence[float]] = {}

    def keep(name: str) -> None:
        numbers[name] = [-1 if math.isnan(value) else value for value in jobs[name]()]

    seconds = interleaved({name: functools.partial(keep, name) for name in jobs}, rounds)
    for name, theirs in numbers.items():
        gap = max(abs(a - b) for a, b in zip(numbers[OURS], theirs, strict=True))
        if gap > (0 if name == "pycocotools" else ROUNDING):
            raise SystemExit(f"{name} differs by {gap}")
    return seconds


def row(title: str, seconds: Mapping[str, float]) -> list[str]:
    return [title, *(f"{value:.3f}" for value in seconds.values()), f"{lead(seconds):.2f}x"]


def from_files(load: str, names: Sequence[str], rounds: int) -> list[str]:
    jobs = {name: functools.partial(EVALUATORS[name].from_files, *paths(load)) for name in names}
    return row(f"files, `{load}`", timed_and_checked(jobs, rounds))


def from_memory(load: str, rounds: int) -> list[str]:
    loaded = {name: EVALUATORS[name].load(*paths(load)) for name in FAST}
    jobs = {name: functools.partial(EVALUATORS[name].score, *loaded[name]) for name in FAST}
    return row(f"loaded, `{load}`", timed_and_checked(jobs, rounds))


def commands(loads: Sequence[str], rounds: int) -> None:
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(importlib.util.find_spec(OURS).origin).parent, quiet=1)
    jobs = {name: functools.partial(peak_megabytes, command_line(name, loads[0])) for name in FAST}
    print_table(["seconds", *FAST, "lead"], [row(f"command, `{loads[0]}`", interleaved(jobs, rounds))])

    rows = []
    for load in dict.fromkeys([loads[0], loads[-1]]):
        ours, *theirs = (peak_megabytes(command_line(name, load)) for name in FAST)
        rows.append([f"`{load}`", *(f"{size:.0f}" for size in (ours, *theirs)), f"{ours / min(theirs):.2f}"])
    print_table(["peak MB", *FAST, "share of the leanest"], rows)

    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        peak_megabytes(command_line(OURS, loads[0]), DETECTVAL_CACHE_DIR=empty)
        print(f"First run, compiling: {time.perf_counter() - start:.1f} s\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a small workload, to try the script")
    parser.add_argument("--only", choices=["commands", "warm", "slow-peers"])
    options = parser.parse_args()
    loads, rounds = (["small"], 1) if options.quick else (WORKLOADS, 9)
    warnings.simplefilter("ignore")  # `dense` has more objects an image than COCO's cap

    print_machine(FAST + SLOW)
    # Commands go first: a child's peak memory starts from that of its parent.
    if options.only in (None, "commands"):
        commands(loads, rounds)
    if options.only in (None, "warm"):
        rows = [from_files(load, FAST, FEWER_ROUNDS.get(load, rounds)) for load in loads]
        print_table(["seconds", *FAST, "lead"], [*rows, from_memory(loads[0], rounds)])
    if options.only in (None, "slow-peers"):
        print_table(["seconds", OURS, *SLOW, "lead"], [from_files(loads[0], [OURS, *SLOW], 1)])


if __name__ == "__main__":
    main()
