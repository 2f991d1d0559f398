"""How the time and the memory of whole commands grow, on inputs that are awkward for them.

Each input is run at one size, for which there may be a target, and at ten times that size.

python scripts/benchmark_growth.py [--quick] [WORD ...]
"""

from __future__ import annotations

import argparse
import csv
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from benchmarking import OURS, print_machine, print_table

LONG_ID = "y" * 2000
MAXRSS_PER_MB = 1 << (20 if sys.platform == "darwin" else 10)


def write_scene(
    folder: Path, ids: list, *, classes: int = 20, objects: int = 7, detections: int = 50, side: int = 640
) -> None:
    """truth.json, and two detectors' results in a.json and b.json. The counts are for each image."""
    random, count = np.random.default_rng(0), len(ids) * objects
    boxes = np.hstack([random.uniform(0, side - 100, (count, 2)), random.uniform(8, 100, (count, 2))])
    labels = random.integers(classes, size=count).tolist()

    def record(row: int, box: np.ndarray, **more: object) -> dict:
        return {"image_id": ids[row // objects], "category_id": labels[row], "bbox": box.tolist(), **more}

    truth = {
        "images": [{"id": id_, "file_name": f"seq{row}/img1/000000.jpg"} for row, id_ in enumerate(ids)],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(classes)],
        "annotations": [record(row, box, id=row + 1) for row, box in enumerate(boxes.round(1))],
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    for name in ("a.json", "b.json"):
        rows = np.repeat(np.arange(0, count, objects), detections)
        rows += random.integers(objects, size=len(rows))
        moved = (boxes[rows] + random.normal(0, 2, (len(rows), 4))).clip(1).round(1)
        found = zip(rows.tolist(), moved, random.random(len(rows)).round(5).tolist(), strict=True)
        (folder / name).write_text(json.dumps([record(row, box, score=score) for row, box, score in found]))


def score_columns(folder: Path, width: int) -> None:
    random = np.random.default_rng(0)
    rows = np.column_stack([random.integers(0, width, 50), random.dirichlet(np.ones(width), 50)])
    header = ",".join(["y_true", *(f"prob_{number}" for number in range(width))])
    np.savetxt(folder / "scores.csv", rows, "%.6g", ",", header=header, comments="")


def paths_that_end_alike(folder: Path, images: int) -> None:
    write_scene(folder, list(range(images)), objects=1, detections=1)
    found = json.loads((folder / "a.json").read_text())
    named = [each | {"image_id": f"seq{each['image_id']}/img1/000000.jpg"} for each in found]
    (folder / "a.json").write_text(json.dumps(named))


def one_long_id(folder: Path, images: int) -> None:
    write_scene(folder, [LONG_ID, *(f"image {row}" for row in range(1, images))])
    with open(folder / "a.csv", "w", newline="") as file:
        table = csv.DictWriter(file, ["image_id", "category_id", "bbox", "score"])
        table.writeheader()
        table.writerows(json.loads((folder / "a.json").read_text()))


def many_classes(folder: Path, classes: int) -> None:
    write_scene(folder, list(range(classes // 5)), classes=classes, objects=10, detections=25)


def one_dense_image(folder: Path, objects: int) -> None:
    write_scene(
        folder, [0], classes=1, objects=objects, detections=objects, side=int(115 * objects**0.5) + 200
    )


class Case(NamedTuple):
    counted: str
    size: int
    write: Callable[[Path, int], None]
    command: str
    target: str = "-"


CASES = (
    Case("score columns of 50 rows", 1000, score_columns, "classify scores.csv", "2 s"),
    Case("paths that end alike", 1000, paths_that_end_alike, "eval truth.json a.json", "0.5 s"),
    Case("images, one with a long id", 1000, one_long_id, "eval truth.json a.json"),
    Case("images in a table, one with a long id", 1000, one_long_id, "eval truth.json a.csv"),
    Case("classes", 10_000, many_classes, "compare truth.json a.json b.json --resamples 200", "400 MB"),
    Case("objects on one image", 3000, one_dense_image, "eval truth.json a.json --max-dets 30000 --analyze"),
)


def run(command: str, folder: str) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of the processors, and the peak of resident memory in MB."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", OURS, *command.split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        said = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command}: {said}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MAXRSS_PER_MB


def measure(case: Case, size: int, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child's peak memory starts from that of its parent.
        writer = multiprocessing.Process(target=case.write, args=(Path(folder), size))
        writer.start()
        writer.join()
        runs = [run(case.command, folder) for _ in range(rounds + 1)]
    return list(map(statistics.median, zip(*runs[1:], strict=True)))  # the first may compile kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the inputs that are described with one of these")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    options = parser.parse_args()
    shrink, rounds = (100, 1) if options.quick else (1, 3)
    print_machine(["numpy", "duckdb"])
    rows = []
    for case in CASES:
        if not options.words or any(word in case.counted for word in options.words):
            size = case.size // shrink
            small, large = measure(case, size, rounds), measure(case, size * 10, rounds)
            cells = ("{:.2f} s ({:.2f} s CPU), {:.0f} MB".format(*each) for each in (small, large))
            rows.append([f"`{case.command.split()[0]}`, {size:,} {case.counted}", case.target, *cells])
    print_table(["command and input", "target", "at that size", "at ten times the size"], rows)


if __name__ == "__main__":
    main()
