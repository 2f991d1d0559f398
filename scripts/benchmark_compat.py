#!/usr/bin/env python3
"""Time pycocotools' interface in detectval.compat: whole runs beside the other drop-ins, and the per-batch
loops of training code beside pycocotools itself.

    pip install ultrafast-pycocotools hotcoco faster-coco-eval
    python scripts/benchmark_compat.py [--quick] [--only PART]

Every result is checked against that of pycocotools. Needs Linux or macOS, for peak memory.
"""

from __future__ import annotations

import argparse
import copy
import gc
import json
import multiprocessing
import resource
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from multiprocessing import forkserver
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from benchmarking import (
    MAXRSS_PER_MB,
    OURS,
    ROUNDING,
    lead,
    print_machine,
    print_table,
    shaped_workload,
    silenced,
)
from evaluators import EVALUATORS, imported

COMPAT, PLAIN = "detectval.compat", "pycocotools"
DROP_INS = ("ultrafast-pycocotools", "hotcoco", "faster-coco-eval")
LOOP_IMAGES = 400  # a loop's time is in step with its images, and pycocotools is slow


class Job(NamedTuple):
    title: str
    given: Callable[[], Any]  # called before each run, as loadRes adds to the dicts
    run: Callable[[str, Any], Sequence[float]]  # takes a library's name, and what was given
    rounds: int


def timed(job: Job, names: Sequence[str], expected: Sequence[float] | None = None) -> dict[str, float]:
    """Median seconds, after a round to warm up. Without `expected`, the last library gives the numbers."""
    samples, numbers = defaultdict(list), {}
    for _, name in product(range(job.rounds + 1), names):
        fresh = job.given()
        gc.collect()
        with silenced():
            start = time.perf_counter()
            numbers[name] = job.run(name, fresh)[:12]
            samples[name].append(time.perf_counter() - start)
    for name, stats in numbers.items():
        right = numbers[names[-1]] if expected is None else expected
        np.testing.assert_allclose(stats, right, rtol=0, atol=ROUNDING * (name != COMPAT), err_msg=name)
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}


def _own_peak(job: Job, name: str) -> float:
    with silenced():
        job.run(name, job.given())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MB


def peak_megabytes(job: Job, name: str) -> float:
    """Of a process of its own. Ours is run twice, so that compiling is no part of it."""
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        return [pool.apply(_own_peak, (job, name)) for _ in range(1 + (name == COMPAT))][-1]


def report(jobs: Sequence[Job], names: Sequence[str], expected: Sequence[float] | None = None) -> None:
    def row(job: Job) -> list[str]:
        seconds, sizes = timed(job, names, expected), {name: peak_megabytes(job, name) for name in names}
        cells = (f"{seconds[name]:.3f} s, {sizes[name]:.0f} MB" for name in names)
        return [job.title, *cells, f"{lead(seconds, COMPAT):.2f}x", f"{1 / lead(sizes, COMPAT):.2f}"]

    print_table(["job", *names, "lead", "share of the leanest's memory"], map(row, jobs))


def parsed(path: Path) -> Any:
    return json.loads(path.read_bytes())


def whole_run(truth: Path, name: str, results: Any) -> Sequence[float]:
    return EVALUATORS[name].run(str(truth), results)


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


def batch_by_batch(truth_path: Path, task: str, step: Any, name: str, batches: list[dict[int, list]]) -> Any:
    coco = imported(EVALUATORS[name].coco)
    truth = copy.deepcopy(coco(str(truth_path)))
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


def batches_of(text: str, size: int) -> list[dict[int, list]]:
    pairs = [(own[0]["image_id"], own) for own in json.loads(text)]
    return [dict(pairs[start : start + size]) for start in range(0, len(pairs), size)]


def loop(title: str, load: str, task: str, step: Any, size: int) -> Job:
    truth, results = shaped_workload(load, task)
    by_image = defaultdict(list)
    for result in parsed(results):
        by_image[result["image_id"]].append(result)
    chosen = [by_image[id_] for id_ in sorted(by_image)[:LOOP_IMAGES]]
    title = f"{title}, {task}, {len(chosen):,} images in batches of {size}"
    return Job(
        title, partial(batches_of, json.dumps(chosen), size), partial(batch_by_batch, truth, task, step), 1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the `small` workload, once")
    parser.add_argument("--only", choices=["whole", "loops", "keypoints"])
    options = parser.parse_args()
    load, rounds = ("small", 1) if options.quick else ("coco", 3)
    forkserver.ensure_running()  # while this process is small: a child's peak starts from its parent's
    print_machine([OURS, PLAIN, *DROP_INS])
    if options.only in (None, "whole"):
        truth, results = shaped_workload(load, "bbox")
        inputs = {"from files": partial(str, results), "results in a list": partial(parsed, results)}
        jobs = [
            Job(f"`{load}`, {title}", given, partial(whole_run, truth), rounds)
            for title, given in inputs.items()
        ]
        with silenced():
            expected = whole_run(truth, PLAIN, str(results))
        report(jobs, [COMPAT, *DROP_INS], expected)
    if options.only != "whole":
        loops = [
            ("DETR's loop", "bbox", step_by_step, 2),
            ("DETR's loop", "bbox", step_by_step, 8),
            ("torchvision's loop", "bbox", by_evaluate, 1),
            ("torchvision's loop", "keypoints", by_evaluate, 1),
        ]
        loops = loops[-1:] if options.only == "keypoints" else loops
        report([loop(title, load, *others) for title, *others in loops], [COMPAT, PLAIN])


if __name__ == "__main__":
    main()
