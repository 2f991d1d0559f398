"""`run --ray`: the same run, with a Ray cluster to do the inference."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from detectval.cli._output import say

if TYPE_CHECKING:
    from detectval.data import GroundTruth
    from detectval.inference import ClassifierRun, Detector, Run


def run_on_cluster(address: str, threads: int, truth: GroundTruth, detector: Detector, **options: Any) -> Run:
    from detectval.distributed import run_on_ray

    with _joining(address):
        return run_on_ray(truth, detector, address=address, threads=threads, **options)


def classify_on_cluster(address: str, threads: int, *arguments: Any, **options: Any) -> ClassifierRun:
    from detectval.distributed.internal import ray_engine
    from detectval.inference import run_classifier

    with _joining(address), ray_engine(address, threads) as engine:
        return run_classifier(*arguments, engine=engine, **options)


@contextmanager
def _joining(address: str) -> Iterator[None]:
    say(f"Joining the Ray cluster at {address}")
    with redirect_stdout(sys.stderr):  # Ray prints its news of lost workers, which would spoil --json
        yield
