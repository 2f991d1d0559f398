"""The time and size of `eval --html`, whole process, against its budget of 10 s and 5 MB at COCO size."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from benchmarking import interleaved, print_machine, print_table, workload
from PIL import Image

BUDGET_SECONDS, BUDGET_MEGABYTES = 10, 5


def run_eval(*arguments: object) -> dict:
    command = [sys.executable, "-m", "detectval", "eval", "--json", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def add_pictures(files: tuple[Path, Path], folder: Path) -> None:
    """Noise, which JPEG compresses worst, for each image that the report shows."""
    analysis = run_eval(*files, "--analyze")["analysis"]
    random = np.random.default_rng(0)
    for each in (*analysis["worst_images"]["images"], *analysis["missing_labels"]["suspects"]):
        width, height = map(int, each["image"]["size"])
        noise = random.integers(0, 256, (height, width, 3), np.uint8)
        Image.fromarray(noise).save(folder / each["image"]["file_name"])


def measure(name: str, rounds: int) -> list[object]:
    files = workload(name)
    with TemporaryDirectory() as scratch:
        folder, page = Path(scratch), Path(scratch, "report.html")
        add_pictures(files, folder)
        flags = {"plain": (), "html": ("--html", page), "plots": ("--plots", folder / "plots")}
        jobs = {job: partial(run_eval, *files, "--images", folder, *more) for job, more in flags.items()}
        seconds = interleaved(jobs, rounds)
        text = page.read_text(encoding="utf-8")
        assert f"<b>{jobs['plain']()['metrics']['AP']:.3f}</b>" in text, "the page shows another AP"
        assert "data:image/jpeg" in text, "the page has no pictures"
        megabytes = page.stat().st_size / 1e6
    fits = seconds["html"] < BUDGET_SECONDS and megabytes < BUDGET_MEGABYTES
    return [name, *(f"{each:.2f}" for each in seconds.values()), f"{megabytes:.2f}", "yes" if fits else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round on the small workload")
    quick = parser.parse_args().quick
    print_machine(["detectval", "matplotlib", "jinja2", "pillow"])
    rows = [
        measure(name, 1 if quick else 3)
        for name in (["small"] if quick else ["coco", "many-classes", "dense"])
    ]
    print_table(
        ["workload", "eval, s", "with --html, s", "with --plots, s", "page, MB", "within budget"], rows
    )


if __name__ == "__main__":
    main()
