"""Each evaluator's fastest documented way from COCO files, or a list of results, to the summary's numbers.

    python scripts/evaluators.py NAME TASK TRUTH RESULTS

runs one of them as a whole process, importing nothing of the others. TASK is bbox, segm, keypoints or lvis.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

LVIS_CAP = 300


class Detectval:
    def load(self, truth_path: str, results_path: str) -> Any:
        import detectval as dv

        truth = dv.io.read_ground_truth(truth_path)
        return truth, dv.io.read_detections(results_path, truth)

    def score(self, truth: Any, results: Any, task: str = "bbox") -> Sequence[float]:
        import detectval as dv

        options = {"protocol": "lvis"} if task == "lvis" else {"iou_type": task}
        return list(dv.evaluate(truth, results, **options).metrics.values())

    def run(self, truth_path: str, results: str | list[dict], task: str = "bbox") -> Sequence[float]:
        return self.score(truth_path, results, task)


class CocoApi:
    """A library with pycocotools' interface."""

    def __init__(self, coco: str, evaluator: str) -> None:
        self.coco, self.evaluator = coco, evaluator

    def load(self, truth_path: str, results: str | list[dict]) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            truth = imported(self.coco)(truth_path)
            return truth, truth.loadRes(results)

    def score(self, truth: Any, results: Any, task: str = "bbox") -> Sequence[float]:
        options = {"lvis_style": True} if task == "lvis" else {}
        with contextlib.redirect_stdout(io.StringIO()):
            evaluator = imported(self.evaluator)(truth, results, "bbox" if options else task, **options)
            evaluator.evaluate()
            evaluator.accumulate()
            evaluator.summarize()
        return list(evaluator.stats)

    def run(self, truth_path: str, results: str | list[dict], task: str = "bbox") -> Sequence[float]:
        return self.score(*self.load(truth_path, results), task)


class Vernier:
    """Through its native interface, which is faster than its drop-in."""

    def load(self, truth_path: str, results_path: str) -> Any:
        import json

        import numpy as np
        from vernier.instance import CocoDataset

        records = json.loads(_content(results_path))
        rows = [[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in records]
        return CocoDataset.from_json(_content(truth_path)), np.array(rows, np.float64)

    def score(self, truth: Any, results: Any, task: str = "bbox") -> Sequence[float]:
        from vernier import _core, instance

        options = {"parity_mode": "strict"}
        if task == "lvis":
            truth = instance.CocoDataset.from_lvis_json(truth)
            grid = _core.evaluate_bbox_grid(
                truth,
                results,
                max_dets_per_image=LVIS_CAP,
                use_cats=True,
                num_threads=os.cpu_count(),
                **options,
            )
            return list(grid.accumulate([LVIS_CAP]).summarize_lvis(truth).stats)
        evaluator = instance.Evaluator(iou=getattr(instance, task.title())(), **options)
        return list(evaluator.evaluate(truth, results, num_threads=os.cpu_count()).stats)

    def run(self, truth_path: str, results: str | list[dict], task: str = "bbox") -> Sequence[float]:
        return self.score(
            _content(truth_path), _content(results) if isinstance(results, str) else results, task
        )


def imported(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


EVALUATORS = {
    "detectval": Detectval(),
    "detectval.compat": CocoApi("detectval.compat.COCO", "detectval.compat.COCOeval"),
    "ultrafast-pycocotools": CocoApi("ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval"),
    "hotcoco": CocoApi("hotcoco.COCO", "hotcoco.COCOeval"),
    "vernier": Vernier(),
    "faster-coco-eval": CocoApi("faster_coco_eval.COCO", "faster_coco_eval.COCOeval_faster"),
    "pycocotools": CocoApi("pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval"),
}

if __name__ == "__main__":
    name, task, *paths = sys.argv[1:]
    print(*EVALUATORS[name].run(*paths, task))
