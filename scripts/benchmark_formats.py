"""How long a YOLO data set takes to load, and whether the time grows in step with the number of files.

python scripts/benchmark_formats.py [--quick]
"""

from __future__ import annotations

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from benchmarking import interleaved, print_machine, print_table
from PIL import Image

import detectval as dv

SIZE = (640, 480)
CLASSES = 80
OBJECTS_PER_IMAGE = 7
DETECTIONS_PER_IMAGE = 100


def write_rows(path: Path, random: np.random.Generator, count: int, *, scored: bool) -> np.ndarray:
    """Write YOLO rows, and give their boxes as xywh in pixels."""
    boxes = np.hstack([random.uniform(0.2, 0.8, (count, 2)), random.uniform(0.02, 0.4, (count, 2))]).round(6)
    rows = np.hstack([random.integers(CLASSES, size=(count, 1)), boxes, random.random((count, int(scored)))])
    path.write_text("".join(" ".join(f"{value:g}" for value in row) + "\n" for row in rows.tolist()))
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]) * np.tile(SIZE, 2)


def make_jobs(root: Path, images: int) -> dict[str, Callable[[], object]]:
    """Write a data set, check that it reads back as written, and give the jobs to time."""
    for folder in ("images/val", "labels/val", "predictions"):
        (root / folder).mkdir(parents=True)
    (root / "data.yaml").write_text(f"val: images/val\nnames: {[f'class {n}' for n in range(CLASSES)]}\n")
    picture, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 1  # upright, but the reader must parse the EXIF block to know
    Image.new("RGB", SIZE).save(picture, "JPEG", exif=exif)
    random, objects, detections = np.random.default_rng(0), [], []
    for name in (f"{number:012}" for number in range(images)):
        (root / f"images/val/{name}.jpg").write_bytes(picture.getvalue())
        objects.append(write_rows(root / f"labels/val/{name}.txt", random, OBJECTS_PER_IMAGE, scored=False))
        detections.append(
            write_rows(root / f"predictions/{name}.txt", random, DETECTIONS_PER_IMAGE, scored=True)
        )
    truth = dv.io.read_ground_truth(root / "data.yaml")
    found = dv.io.read_detections(root / "predictions", truth)
    np.testing.assert_allclose(truth.boxes, np.vstack(objects), atol=1e-9)
    np.testing.assert_allclose(found.boxes, np.vstack(detections), atol=1e-9)
    return {
        f"truth {images}": lambda: dv.io.read_ground_truth(root / "data.yaml"),
        f"predictions {images}": lambda: dv.io.read_detections(root / "predictions", truth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    few, many, rounds = (10, 100, 1) if parser.parse_args().quick else (500, 5000, 7)
    print_machine(["detectval", "numpy", "pillow"])
    with tempfile.TemporaryDirectory() as folder:
        seconds = interleaved(
            make_jobs(Path(folder, "few"), few) | make_jobs(Path(folder, "many"), many), rounds
        )
    parts = {
        "truth": (
            f"data.yaml, image headers, {OBJECTS_PER_IMAGE} labels an image",
            "about 1 s for 5,000; 10x",
        ),
        "predictions": (f"saved predictions, {DETECTIONS_PER_IMAGE} an image", "10x"),
    }
    rows = []
    for part, (description, target) in parts.items():
        short, long = seconds[f"{part} {few}"], seconds[f"{part} {many}"]
        rows.append([description, f"{short:.3f} s", f"{long:.3f} s", f"{long / short:.1f}x", target])
    print_table(["reading", f"{few:,} images", f"{many:,} images", "growth", "target"], rows)


if __name__ == "__main__":
    main()
