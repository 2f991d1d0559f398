"""Each evaluator's fastest documented way from COCO files to the 12 numbers.

    python scripts/evaluators.py NAME TRUTH RESULTS

runs one of them as a whole process, importing nothing of the others.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any


class Detectval:
    def load(self, truth_path: str, results_path: str) -> Any:
        import detectval as dv

        truth = dv.io.read_ground_truth(truth_path)
        return truth, dv.io.read_detections(results_path, truth)

    def score(self, truth: Any, results: Any) -> Sequence[float]:
        import detectval as dv

        return list(dv.evaluate(truth, results).metrics.values())

    def from_files(self, truth_path: str, results_path: str) -> Sequence[float]:
        return self.score(truth_path, results_path)


class CocoApi:
    """A library with pycocotools' interface."""

    def __init__(self, coco: str, evaluator: str) -> None:
        self.coco, self.evaluator = coco, evaluator

    def load(self, truth_path: str, results_path: str) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            truth = _imported(self.coco)(truth_path)
            return truth, truth.loadRes(results_path)

    def score(self, truth: Any, results: Any) -> Sequence[float]:
        with contextlib.redirect_stdout(io.StringIO()):
            evaluator = _imported(self.evaluator)(truth, results, "bbox")
            evaluator.evaluate()
            evaluator.accumulate()
            evaluator.summarize()
        return list(evaluator.stats[:12])

    def from_files(self, truth_path: str, results_path: str) -> Sequence[float]:
        return self.score(*self.load(truth_path, results_path))


class Vernier:
    """Through its native interface, which is faster than its drop-in."""

    def load(self, truth_path: str, results_path: str) -> Any:
        import json

        import numpy as np
        from vernier.instance import CocoDataset

        records = json.loads(_content(results_path))
        rows = [[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in records]
        return CocoDataset.from_json(_content(truth_path)), np.array(rows, np.float64)

    def score(self, truth: Any, results: Any) -> Sequence[float]:
        from vernier.instance import Bbox, Evaluator

        evaluator = Evaluator(iou=Bbox(), parity_mode="strict")
        return list(evaluator.evaluate(truth, results, num_threads=os.cpu_count()).stats)

    def from_files(self, truth_path: str, results_path: str) -> Sequence[float]:
        return self.score(_content(truth_path), _content(results_path))


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


EVALUATORS = {
    "detectval": Detectval(),
    "ultrafast-pycocotools": CocoApi("ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval"),
    "hotcoco": CocoApi("hotcoco.COCO", "hotcoco.COCOeval"),
    "vernier": Vernier(),
    "faster-coco-eval": CocoApi("faster_coco_eval.COCO", "faster_coco_eval.COCOeval_faster"),
    "pycocotools": CocoApi("pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval"),
}

if __name__ == "__main__":
    print(*EVALUATORS[sys.argv[1]].from_files(*sys.argv[2:]))
