"""Boxes, masks, keypoints and LVIS beside the fastest evaluators: warm, as a command, and peak memory.

    pip install ultrafast-pycocotools hotcoco vernier faster-coco-eval
    python scripts/benchmark_eval.py [--quick] [--largest] [--only PART] [--main]

Needs Linux or macOS, for the peak memory of a child process.
"""

from __future__ import annotations

import argparse
import compileall
import functools
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarking import (
    MAXRSS_PER_MB,
    OURS,
    ROUNDING,
    interleaved,
    lead,
    print_machine,
    print_table,
    shaped_workload,
    silenced,
)
from evaluators import EVALUATORS

FAST = [OURS, "ultrafast-pycocotools", "hotcoco", "vernier"]
SLOW = ["faster-coco-eval", "pycocotools"]
UNABLE = {("vernier", "keypoints")}  # it refuses poses that come without a box
FLAGS = {"lvis": ["--protocol", "lvis"]}


class Job(NamedTuple):
    task: str
    load: str
    rounds: int = 9

    @property
    def paths(self) -> list[str]:
        return list(map(str, shaped_workload(self.load, self.task)))

    def able(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if (name, self.task) not in UNABLE]

    def __str__(self) -> str:
        return f"{self.task}, `{self.load}`"


JOBS = [
    Job("bbox", "coco"),
    Job("segm", "coco", 5),
    Job("keypoints", "coco"),
    Job("bbox", "dense", 5),
    Job("lvis", "many-classes", 5),
    Job("bbox", "coco-unrounded", 5),
    Job("bbox", "many-classes", 5),
    Job("bbox", "coco-x10", 3),  # a round takes most of a minute
]
QUICK_JOBS = [Job(task, "small", 1) for task in ("bbox", "segm", "keypoints", "lvis")]


def command_line(name: str, job: Job) -> list[str]:
    if name == OURS:
        return [
            sys.executable,
            "-m",
            OURS,
            "eval",
            *job.paths,
            *FLAGS.get(job.task, ["--iou-type", job.task]),
        ]
    return [sys.executable, str(Path(__file__).with_name("evaluators.py")), name, job.task, *job.paths]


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

    with silenced():
        seconds = interleaved({name: functools.partial(keep, name) for name in jobs}, rounds)
    for name, theirs in numbers.items():
        gap = max(abs(a - b) for a, b in zip(numbers[OURS], theirs[: len(numbers[OURS])], strict=True))
        if gap > (0 if name == "pycocotools" else ROUNDING):
            raise SystemExit(f"{name} differs by {gap}")
    return seconds


def row(title: str, seconds: Mapping[str, float], names: Sequence[str] = FAST) -> list[str]:
    cells = (f"{seconds[name]:.3f}" if name in seconds else "-" for name in names)
    return [title, *cells, f"{lead(seconds):.2f}x"]


def from_files(job: Job, names: Sequence[str]) -> list[str]:
    runs = {name: functools.partial(EVALUATORS[name].run, *job.paths, job.task) for name in job.able(names)}
    return row(f"files, {job}", timed_and_checked(runs, job.rounds), names)


def from_a_list(job: Job) -> list[str]:
    """The truth is a file. Each evaluator has a list of its own, since some add to the dicts."""
    truth, content = job.paths[0], Path(job.paths[1]).read_bytes()
    runs = {
        name: functools.partial(EVALUATORS[name].run, truth, json.loads(content), job.task) for name in FAST
    }
    return row(f"a list of dicts, {job}", timed_and_checked(runs, job.rounds))


def already_loaded(job: Job) -> list[str]:
    loaded = {name: EVALUATORS[name].load(*job.paths) for name in FAST}
    runs = {name: functools.partial(EVALUATORS[name].score, *loaded[name]) for name in FAST}
    return row(f"loaded, {job}", timed_and_checked(runs, job.rounds))


def commands(jobs: Sequence[Job]) -> None:
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(importlib.util.find_spec(OURS).origin).parent, quiet=1)
    runs = {name: functools.partial(peak_megabytes, command_line(name, jobs[0])) for name in FAST}
    print_table(["seconds", *FAST, "lead"], [row(f"command, {jobs[0]}", interleaved(runs, jobs[0].rounds))])

    rows = []
    for job in jobs:
        peak_megabytes(command_line(OURS, job))  # compiling is not part of it
        sizes = {name: peak_megabytes(command_line(name, job)) for name in job.able(FAST)}
        cells = (f"{sizes[name]:.0f}" if name in sizes else "-" for name in FAST)
        rows.append([job, *cells, f"{1 / lead(sizes):.2f}"])
    print_table(["peak MB", *FAST, "share of the leanest"], rows)

    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        peak_megabytes(command_line(OURS, jobs[0]), DETECTVAL_CACHE_DIR=empty)
        print(f"First run, compiling: {time.perf_counter() - start:.1f} s\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a small workload, to try the script")
    parser.add_argument("--largest", action="store_true", help="add `coco-x10`, which takes minutes")
    parser.add_argument("--only", choices=["commands", "warm", "slow-peers"])
    parser.add_argument(
        "--main", action="store_true", help="only boxes, masks, keypoints and `dense`, from files"
    )
    options = parser.parse_args()
    jobs = QUICK_JOBS if options.quick else JOBS if options.largest else JOBS[:-1]
    warnings.simplefilter("ignore")  # `dense` has more objects an image than COCO's cap

    print_machine(FAST + SLOW)
    if options.main:
        print_table(["seconds", *FAST[:3], "lead"], (from_files(job, FAST[:3]) for job in jobs[:4]))
        return
    # Commands go first: a child's peak memory starts from that of its parent.
    if options.only in (None, "commands"):
        commands(jobs)
    if options.only in (None, "warm"):
        rows = [from_files(job, FAST) for job in jobs]
        print_table(["seconds", *FAST, "lead"], [*rows, from_a_list(jobs[0]), already_loaded(jobs[0])])
    if options.only in (None, "slow-peers"):
        print_table(["seconds", OURS, *SLOW, "lead"], [from_files(jobs[0]._replace(rounds=1), [OURS, *SLOW])])


if __name__ == "__main__":
    main()
