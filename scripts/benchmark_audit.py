"""How well and how fast `audit` finds copies and spoiled labels. It needs the reference data in ../shared."""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from benchmarking import print_machine, print_table

import detectval as dv
from detectval.analysis._leaks import ImageFiles, find_leaks
from detectval.analysis._thumbnails import SIDE, find_copies

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
from tests.support.spoiling import EDITS, edited, ranking_quality  # noqa: E402

MODELS = ("yolox_nano", "yolov8n_int8")
PLANTED_SHARE = 0.01


def split_of(paths: list[Path]) -> dv.GroundTruth:
    images = dv.data.Images(range(len(paths)), file_names=list(map(str, paths)), folder=ROOT)
    return dv.GroundTruth([], [], [], images=images)


def planted_copies(photos: list[Path]) -> None:
    rng, rows = np.random.default_rng(0), []
    with TemporaryDirectory() as folder:
        for name in (*EDITS, "three of these"):
            copies = [Path(folder, f"copy-{number}.jpg") for number in range(len(photos))]
            for photo, copy in zip(photos, copies, strict=True):
                edits = [name] if name in EDITS else rng.choice(list(EDITS), 3, replace=False)
                cv2.imwrite(str(copy), edited(cv2.imread(str(photo)), edits, rng))
            leaks = find_leaks({"val": split_of(copies), "train": split_of(photos)})
            found = sum(each.image_id == each.other_image_id for each in leaks)
            rows.append([name, f"{found / len(photos):.1%}", len(leaks) - found])
    print_table([f"copies of {len(photos)} photos", "found", "false pairs"], rows)


def synthetic_thumbnails(count: int) -> np.ndarray:
    """Return noise with the spectrum of photos, most of which are brighter at the top."""
    rng, thumbnails = np.random.default_rng(0), np.empty((count, SIDE, SIDE), np.uint8)
    steps = np.arange(SIDE)
    cosines = np.cos(np.pi / SIDE * np.outer(steps + 0.5, steps))
    strengths = 22 / np.hypot(steps[:, None], steps).clip(1) ** 1.2
    for part in np.array_split(thumbnails, count // 1000 + 1):
        waves = rng.standard_normal(part.shape) * strengths
        part[:] = (cosines @ waves @ cosines.T + 120 + 15 * cosines[:, 1:2]).clip(0, 255)
    return thumbnails


def speed(photos: list[Path], count: int) -> None:
    """Time the decoding on real files, read many times over, and the search on synthetic thumbnails."""
    files = (photos * 20)[:2000]
    thumbnails, planted = synthetic_thumbnails(count), int(count * PLANTED_SHARE)
    for row in range(planted):
        thumbnails[row] = np.rot90(cv2.resize(thumbnails[-1 - row, 1:, 1:], (SIDE, SIDE)), row)
    seconds = []
    for job in (
        lambda: ImageFiles({"val": split_of(files)}),
        lambda: find_copies(thumbnails, (np.arange(count) >= count // 10).astype(np.intp)),
    ):
        start = np.array([time.perf_counter(), time.process_time()])
        outcome = job()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    decoding, search = seconds[0] * count / len(files), seconds[1]
    rows = [
        [clock, f"{decoding[row]:.0f}", f"{search[row]:.0f}", f"{1 + search[row] / decoding[row]:.2f}"]
        for row, clock in enumerate(("wall", "CPU"))
    ]
    print_table([f"{count:,} images", "decoding, s", "search, s", "both over decoding"], rows)
    found = sum(one + other == count - 1 for one, other in outcome)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    print(f"{found} of {planted} copies, {len(outcome) - found} false pairs, {megabytes:.0f} MB at most\n")


def spoiled_labels(folder: Path, seeds: int) -> None:
    dataset = json.loads((folder / "instances.json").read_bytes())
    for each in dataset["annotations"]:
        del each["segmentation"]
    truth = dv.io.read_ground_truth(dataset)
    found = {name: [dv.io.read_detections(folder / "results" / f"{name}.json", truth)] for name in MODELS}
    rows = []
    for name, models in (found | {"both": found[MODELS[1]] + found[MODELS[0]]}).items():
        ours, rule = ranking_quality(dataset, models, range(seeds))  # the weights were set on seeds from 1000
        rows.append([name, f"{ours:.3f}", f"{rule:.3f}", f"{ours - rule:+.3f}"])
    print_table([f"spoiled labels, {seeds} seeds", "AP of the audit", "of the rule", "lead"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--quick", action="store_true", help="10,000 images and 10 seeds")
    options = parser.parse_args()
    print_machine(["detectval", "numpy", "opencv-python"])
    folders = (options.data / "coco2017-50/images", options.data / "yolo-128/images/val2017")
    photos = list({path.name: path for folder in folders for path in sorted(folder.glob("*.jpg"))}.values())
    speed(photos, 10_000 if options.quick else 100_000)
    planted_copies(photos)
    spoiled_labels(options.data / "coco2017-50", 10 if options.quick else 100)


if __name__ == "__main__":
    main()
