"""The time and peak memory of a new process with an empty cache, as in a CI job, against the peers'.

python scripts/benchmark_first_run.py [WHEEL] [--quick]

Without a wheel from build_wheel.py, it measures the installed detectval, which may have to compile.
"""

from __future__ import annotations

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from benchmarking import MAXRSS_PER_MB, print_machine, print_table, shaped_workload

SCRIPTS = Path(__file__).resolve().parent
SAMPLE = [SCRIPTS.parent / "assets/sample" / name for name in ("instances.json", "results.json")]
PEERS = [name for name in ("hotcoco", "ultrafast-pycocotools") if find_spec(name.replace("-", "_"))]
COMMAND, LIBRARY = "detectval eval", "detectval"


def seconds_and_megabytes(arguments: Sequence[object], site: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as empty:
        path = os.pathsep.join([site, os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {"DETECTVAL_CACHE_DIR": empty, "PYTHONPATH": path}
        command = [sys.executable, *map(str, arguments)]
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=empty, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"error: {' '.join(command)} failed")
        return time.perf_counter() - start, usage.ru_maxrss / MAXRSS_PER_MB


def rows_of(job: str, files: Sequence[Path], iou_type: str, rounds: int, site: str) -> Iterator[list[str]]:
    """Yield each tool's medians, with our leads over the best peer. The tools take turns."""
    tools = {COMMAND: ["-m", "detectval", "eval", *files, "--iou-type", iou_type]}
    tools |= {name: [SCRIPTS / "evaluators.py", name, iou_type, *files] for name in (LIBRARY, *PEERS)}
    samples = [
        {name: seconds_and_megabytes(each, site) for name, each in tools.items()} for _ in range(rounds)
    ]
    seconds, megabytes = (
        {name: statistics.median(sample[name][figure] for sample in samples) for name in tools}
        for figure in (0, 1)
    )
    for name in tools:
        leads = [
            f"{min(figures[peer] for peer in PEERS) / figures[name]:.2f}x"
            if PEERS and name not in PEERS
            else ""
            for figures in (seconds, megabytes)
        ]
        yield [job, name, f"{seconds[name]:.3f}", leads[0], f"{megabytes[name]:.0f}", leads[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", nargs="?", metavar="WHEEL")
    parser.add_argument("--quick", action="store_true", help="boxes only, once")
    options = parser.parse_args()
    jobs = [("boxes, the sample", SAMPLE, "bbox", 9)]
    for iou_type in ["bbox"] if options.quick else ["bbox", "segm", "keypoints"]:
        jobs.append((f"{iou_type}, `coco`", shaped_workload("coco", iou_type), iou_type, 9))
    print_machine(["numpy", "numba", *PEERS])
    with tempfile.TemporaryDirectory() as site:
        if options.wheel:
            with zipfile.ZipFile(options.wheel) as archive:
                archive.extractall(site)
            compileall.compile_dir(site, quiet=1)  # as pip does
        is_once = options.quick or not options.wheel
        rows = (row for *job, rounds in jobs for row in rows_of(*job, 1 if is_once else rounds, site))
        print_table(["job", "tool", "seconds", "lead", "peak MB", "lead"], rows)


if __name__ == "__main__":
    main()
