"""How long `detectval eval` takes with no kernel in its cache, as after an install, and the time after.

python scripts/benchmark_first_run.py [--quick]
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarking import print_machine, print_table, shaped_workload


def first_and_second(load: str, iou_type: str) -> list[float]:
    command = [sys.executable, "-m", "detectval", "eval", *shaped_workload(load, iou_type)]
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"DETECTVAL_CACHE_DIR": cache}
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run(
                [*command, "--iou-type", iou_type], env=environment, capture_output=True, check=True
            )
            seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="boxes of the `small` workload, once")
    quick = parser.parse_args().quick
    print_machine(["numpy", "numba"])
    rows = []
    for iou_type in ["bbox"] if quick else ["bbox", "segm", "keypoints"]:
        rounds = [first_and_second("small" if quick else "coco", iou_type) for _ in range(1 if quick else 3)]
        rows.append([iou_type, *(f"{statistics.median(each):.2f} s" for each in zip(*rounds, strict=True))])
    print_table(["IoU type", "first run", "second run"], rows)


if __name__ == "__main__":
    main()
