#!/usr/bin/env python3
"""Time the pycocotools API, from files to summarize(), in detectval.compat and the other drop-ins.

Needs faster-coco-eval and hotcoco. Every result is first checked against pycocotools.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
from benchmarking import OURS, interleaved, print_machine, print_table, workload

COMPAT = "detectval.compat"
PEERS = ("pycocotools", "faster-coco-eval", "hotcoco")
CLASSES = {
    COMPAT: ("detectval.compat:COCO", "detectval.compat:COCOeval"),
    "pycocotools": ("pycocotools.coco:COCO", "pycocotools.cocoeval:COCOeval"),
    "faster-coco-eval": ("faster_coco_eval:COCO", "faster_coco_eval:COCOeval_faster"),
    "hotcoco": ("hotcoco:COCO", "hotcoco:COCOeval"),
}


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Native code prints past sys.stdout."""
    sys.stdout.flush()
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(io.StringIO()):
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def summarize(tool: str, truth: Path, results: Path | list[dict], iou_type: str = "bbox") -> np.ndarray:
    places = (name.split(":") for name in CLASSES[tool])
    coco, cocoeval = (getattr(import_module(module), name) for module, name in places)
    with silenced():
        objects = coco(str(truth))
        found = objects.loadRes(results if isinstance(results, list) else str(results))
        evaluation = cocoeval(objects, found, iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return np.array(evaluation.stats)


def measure(truth: Path, results: Path | list[dict], expected: np.ndarray, rounds: int) -> list[str]:
    tools = (COMPAT, "hotcoco", "faster-coco-eval")
    jobs = {tool: functools.partial(summarize, tool, truth, results) for tool in tools}
    for tool, job in jobs.items():
        np.testing.assert_allclose(job(), expected, rtol=0, atol=1e-12 * (tool in PEERS), err_msg=tool)
    seconds = interleaved(jobs, rounds)
    return [*(f"{value:.3f} s" for value in seconds.values()), f"{seconds['hotcoco'] / seconds[COMPAT]:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the `small` workload, once")
    quick = parser.parse_args().quick
    print_machine([OURS, *PEERS])
    name, rounds = ("small", 1) if quick else ("coco", 5)
    truth, results = workload(name)
    expected = summarize("pycocotools", truth, results)
    rows = [
        [f"{name}, from files", *measure(truth, results, expected, rounds)],
        [f"{name}, results in a list", *measure(truth, json.loads(results.read_bytes()), expected, rounds)],
    ]
    print_table(["input", COMPAT, "hotcoco", "faster-coco-eval", "lead over hotcoco"], rows)


if __name__ == "__main__":
    main()
