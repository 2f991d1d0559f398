"""Classification metrics at a million rows, beside scikit-learn; and how a table's width adds to the time."""

from __future__ import annotations

import argparse
import math
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from benchmarking import OURS, interleaved, lead, print_machine, print_table
from sklearn import metrics

from detectval import classification

PEER = "scikit-learn"
CLASSES = 101


def report_jobs(truth: np.ndarray, predicted: np.ndarray) -> dict:
    """Each job returns the macro F1. Ours also makes the confusion matrix, the baseline and the failures."""
    return {
        OURS: lambda: classification.evaluate(truth, predicted).metrics["f1_macro"],
        PEER: lambda: metrics.classification_report(truth, predicted, output_dict=True)["macro avg"][
            "f1-score"
        ],
    }


def auc_jobs(truth: np.ndarray, scores: np.ndarray) -> dict:
    return {
        OURS: lambda: classification.roc_auc(truth, scores),
        PEER: lambda: metrics.roc_auc_score(truth, scores),
    }


def print_growth(widths: tuple[int, int], rounds: int) -> None:
    """The whole command, on 50 rows with a column of scores for each class."""
    random, jobs = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        for width in widths:
            path = Path(folder, f"{width}.csv")
            rows = np.column_stack([random.integers(0, width, 50), random.dirichlet(np.ones(width), 50)])
            header = ",".join(["y_true", *(f"prob_{number}" for number in range(width))])
            np.savetxt(path, rows, "%.6g", ",", header=header, comments="")
            command = [sys.executable, "-m", "detectval", "classify", path]
            jobs[f"{width:,}"] = partial(subprocess.run, command, capture_output=True, check=True)
        seconds = interleaved(jobs, rounds)
    print_table(
        ["columns of scores", "classify"], [[name, f"{each:.2f} s"] for name, each in seconds.items()]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the script works")
    rows, rounds = (5_000, 1) if parser.parse_args().quick else (1_000_000, 9)

    random = np.random.default_rng(0)
    truth = random.integers(0, CLASSES, rows)
    predicted = np.where(random.random(rows) < 0.8, truth, random.integers(0, CLASSES, rows))
    names = np.array([f"action {number}" for number in range(CLASSES)])
    is_positive = random.integers(0, 2, rows)
    scores = 1 / (1 + np.exp(-random.normal(is_positive - 0.5)))
    cases = [
        (f"{CLASSES}-class report from labels", report_jobs(truth, predicted), "5x"),
        (f"{CLASSES}-class report from text labels", report_jobs(names[truth], names[predicted]), "-"),
        ("binary AUC", auc_jobs(is_positive, scores), "3x"),
        ("binary AUC, scores of two decimals", auc_jobs(is_positive, scores.round(2)), "-"),
    ]

    warnings.simplefilter("ignore")
    print_machine([OURS, PEER, "numpy"])
    lines = []
    for name, jobs, target in cases:
        if not math.isclose(jobs[OURS](), jobs[PEER](), rel_tol=0, abs_tol=1e-12):
            raise SystemExit(f"{name}: the results differ")
        seconds = interleaved(jobs, rounds)
        lines.append(
            [name, *(f"{seconds[tool] * 1000:.1f} ms" for tool in jobs), f"{lead(seconds):.1f}x", target]
        )
    print_table([f"job, {rows:,} rows", OURS, PEER, "lead", "target"], lines)
    print_growth((10, 100) if rounds == 1 else (100, 1000), min(rounds, 3))


if __name__ == "__main__":
    main()
