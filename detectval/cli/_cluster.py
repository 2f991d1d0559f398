"""`run --ray`: the same run, with a Ray cluster to do the inference."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from detectval.cli._output import say

if TYPE_CHECKING:
    from detectval.data import GroundTruth
    from detectval.inference import Detector, Run


def run_on_cluster(
    address: str, threads: int | None, truth: GroundTruth, detector: Detector, **options: Any
) -> Run:
    from detectval.distributed import run_on_ray

    say(f"Joining the Ray cluster at {address}")
    with redirect_stdout(sys.stderr):  # Ray prints its news of lost workers, which would spoil --json
        return run_on_ray(truth, detector, address=address, threads=threads or 1, **options)
