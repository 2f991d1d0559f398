#!/usr/bin/env python3
"""Time pycocotools' interface in detectval.compat: whole runs beside the other drop-ins, and the per-batch
loops of training code beside pycocotools itself.

    pip install ultrafast-pycocotools hotcoco faster-coco-eval
    python scripts/benchmark_compat.py [--quick]

Every result is checked against that of pycocotools.
"""

from __future__ import annotations

import argparse
import copy
import functools
import gc
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from benchmarking import OURS, print_machine, print_table, shaped_workload, silenced
from evaluators import EVALUATORS, imported

COMPAT, PLAIN = "detectval.compat", "pycocotools"
DROP_INS = ("ultrafast-pycocotools", "hotcoco", "faster-coco-eval")
LOOP_IMAGES = 1000  # a loop's time is in step with its images, and pycocotools is slow


def timed(
    runs: Mapping[str, Callable[[Any], Sequence[float]]], given: Callable[[], Any], rounds: int
) -> tuple[dict[str, float], dict[str, Sequence[float]]]:
    """Median seconds, and the numbers. Each call gets fresh input, as loadRes adds to the dicts."""
    samples, numbers = defaultdict(list), {}
    for _, (name, run) in product(range(rounds + 1), runs.items()):
        fresh = given()
        gc.collect()
        with silenced():
            start = time.perf_counter()
            numbers[name] = run(fresh)
            samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}, numbers


def row(title: str, seconds: Mapping[str, float]) -> list[str]:
    fastest_other = min(value for name, value in seconds.items() if name != COMPAT)
    return [title, *(f"{value:.3f}" for value in seconds.values()), f"{fastest_other / seconds[COMPAT]:.2f}x"]


def whole_runs(load: str, rounds: int) -> list[list[str]]:
    truth, results = shaped_workload(load, "bbox")
    with silenced():
        expected = EVALUATORS[PLAIN].run(str(truth), str(results))
    runs = {name: functools.partial(EVALUATORS[name].run, str(truth)) for name in (COMPAT, *DROP_INS)}
    inputs = {
        "from files": lambda: str(results),
        "results in a list": lambda: json.loads(results.read_bytes()),
    }
    rows = []
    for title, given in inputs.items():
        seconds, numbers = timed(runs, given, rounds)
        for name, stats in numbers.items():
            np.testing.assert_allclose(
                stats[:12], expected, rtol=0, atol=1e-12 * (name != COMPAT), err_msg=name
            )
        rows.append(row(f"`{load}`, {title}", seconds))
    return rows


def by_evaluate(evaluation: Any) -> list[Any]:
    """As torchvision's reference does."""
    evaluation.evaluate()
    return evaluation.evalImgs


def step_by_step(evaluation: Any) -> list[Any]:
    """As DETR, RT-DETR and rf-detr do."""
    params = evaluation.params
    params.imgIds, params.catIds = (list(np.unique(ids)) for ids in (params.imgIds, params.catIds))
    evaluation._prepare()
    compare = evaluation.computeOks if params.iouType == "keypoints" else evaluation.computeIoU
    evaluation.ious = {key: compare(*key) for key in product(params.imgIds, params.catIds)}
    places = product(params.catIds, params.areaRng, params.imgIds)
    records = [
        evaluation.evaluateImg(image, label, area, params.maxDets[-1]) for label, area, image in places
    ]
    evaluation._paramsEval = copy.deepcopy(params)
    return records


def batch_by_batch(name: str, truth_path: str, task: str, step: Any, batches: list[dict[int, list]]) -> Any:
    coco = imported(EVALUATORS[name].coco)
    truth = copy.deepcopy(coco(truth_path))
    evaluation, gathered = imported(EVALUATORS[name].evaluator)(truth, iouType=task), []
    for batch in batches:
        results = [result for own in batch.values() for result in own]
        evaluation.cocoDt, evaluation.params.imgIds = coco.loadRes(truth, results), list(batch)
        gathered.append(np.asarray(step(evaluation)).reshape(-1, len(evaluation.params.areaRng), len(batch)))
    evaluation.evalImgs = list(np.concatenate(gathered, axis=2).flatten())
    evaluation.params.imgIds = [image for batch in batches for image in batch]
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


def loop(title: str, load: str, task: str, step: Any, size: int, rounds: int) -> list[str]:
    truth, results = shaped_workload(load, task)
    by_image = defaultdict(list)
    for result in json.loads(results.read_bytes()):
        by_image[result["image_id"]].append(result)
    ids = sorted(by_image)[:LOOP_IMAGES]
    text = json.dumps([by_image[id_] for id_ in ids])
    by_image.clear()

    def batches() -> list[dict[int, list]]:
        pairs = list(zip(ids, json.loads(text), strict=True))
        return [dict(pairs[start : start + size]) for start in range(0, len(ids), size)]

    runs = {name: functools.partial(batch_by_batch, name, str(truth), task, step) for name in (COMPAT, PLAIN)}
    seconds, numbers = timed(runs, batches, rounds)
    np.testing.assert_array_equal(numbers[COMPAT], numbers[PLAIN])
    return row(f"{title}, {task}, {len(ids):,} images in batches of {size}", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the `small` workload, once")
    load, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 3)
    print_machine([OURS, PLAIN, *DROP_INS])
    print_table(["seconds", COMPAT, *DROP_INS, "lead"], whole_runs(load, rounds))
    loops = [
        ("DETR's loop", "bbox", step_by_step, 2),
        ("DETR's loop", "bbox", step_by_step, 8),
        ("torchvision's loop", "bbox", by_evaluate, 1),
        ("torchvision's loop", "keypoints", by_evaluate, 1),
    ]
    rows = (loop(title, load, task, step, size, 1) for title, task, step, size in loops)
    print_table(["seconds", COMPAT, PLAIN, "lead"], rows)


if __name__ == "__main__":
    main()
