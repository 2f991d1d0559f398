"""Classification metrics at a million rows, beside scikit-learn."""

from __future__ import annotations

import argparse
import math
import warnings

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


if __name__ == "__main__":
    main()
