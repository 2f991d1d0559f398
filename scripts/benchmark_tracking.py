"""Time `dv.tracking.evaluate` from files to figures, against TrackEval and, if it is installed, boxmot.

    python scripts/benchmark_tracking.py [mot17 | mot20] [--peers trackeval,boxmot]

Each evaluator runs in a process of its own, without its imports. boxmot's evaluator needs no torch, so
`pip install --no-deps boxmot==25.0.0` is enough.
"""

from __future__ import annotations

import argparse
import configparser
import importlib
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarking import MAXRSS_PER_MB, OURS, print_machine, print_table, silenced
from make_tracks import write

_ROUNDS = 5  # of ours, after one that warms the kernels' cache


def ours(tracking: Any, folder: Path) -> list[float]:
    metrics = tracking.evaluate(folder / "gt", folder / "tracker").metrics
    return [metrics[name] for name in ("HOTA", "MOTA", "IDF1")]


def trackeval(package: Any, folder: Path) -> list[float]:
    data = package.datasets.MotChallenge2DBox(
        {"GT_FOLDER": f"{folder}/gt", "TRACKERS_FOLDER": str(folder), "TRACKERS_TO_EVAL": ["tracker"]}
        | {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "SEQMAP_FILE": f"{folder}/seqmap.txt"}
        | {"BENCHMARK": folder.name.upper()}
    )
    quiet = dict.fromkeys(["PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"], False)
    families = [package.metrics.HOTA(), package.metrics.CLEAR(), package.metrics.Identity()]
    results, _ = package.Evaluator(quiet).evaluate([data], families)
    return _leading(results["MotChallenge2DBox"]["tracker"]["COMBINED_SEQ"]["pedestrian"])


def boxmot(package: Any, folder: Path) -> list[float]:
    """Go through its private functions, since its command wants a whole project round the files."""
    distractors, results = frozenset({2, 7, 8, 12} | ({6} if folder.name == "mot20" else set())), {}
    for home in sorted((folder / "gt").iterdir()):
        about = configparser.ConfigParser()
        about.read(home / "seqinfo.ini")
        task = package.AABBSequenceEvaluationTask(
            seq_name=home.name,
            gt_path=home / "gt/gt.txt",
            tracker_path=folder / f"with_classes/{home.name}.txt",
            class_pairs=(("pedestrian", 1),),
            num_timesteps=int(about["Sequence"]["seqLength"]),
            distractor_ids=distractors,
        )
        results[home.name] = package._evaluate_sequence_task(task)[1]["pedestrian"]
    return _leading(package._combine_bundles(results))


def _leading(families: dict[str, Any]) -> list[float]:
    return [families["HOTA"]["HOTA"].mean(), families["CLEAR"]["MOTA"], families["Identity"]["IDF1"]]


EVALUATORS = {
    OURS: ("detectval.tracking", ours),
    "trackeval": ("trackeval", trackeval),
    "boxmot": ("boxmot.engine.eval.motmetrics", boxmot),
}


def measure(name: str, folder: Path) -> None:
    """Print one evaluator's seconds, peak memory and figures."""
    with silenced():
        module, evaluate = importlib.import_module(EVALUATORS[name][0]), EVALUATORS[name][1]
        start = time.perf_counter()
        figures = evaluate(module, folder)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MB
    print(json.dumps([seconds, peak, list(map(float, figures))]))


def tracks(workload: str) -> Path:
    """Return a workload's folder, which is generated on first use."""
    folder = Path(tempfile.gettempdir(), "detectval-workloads", workload)
    if not (folder / "with_classes").exists():
        write(workload, folder)
        (folder / "with_classes").mkdir()  # boxmot wants nine columns
        for file in (folder / "tracker").iterdir():
            (folder / "with_classes" / file.name).write_text(file.read_text().replace(",-1,-1,-1", ",1,-1"))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="mot17", choices=["mot17", "mot20"])
    parser.add_argument("--peers", default="trackeval,boxmot")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:  # a process inherits its parent's peak, so the first child makes the workload
        measure(options.measure, tracks(options.workload))
        return

    def run(name: str) -> list[Any]:
        command = [sys.executable, __file__, options.workload, "--measure", name]
        return list(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))

    peers = [name for name in options.peers.split(",") if name and importlib.util.find_spec(name)]
    print_machine([OURS, *peers])
    own = sorted([run(OURS) for _ in range(_ROUNDS + 1)][1:])[_ROUNDS // 2]

    def row(name: str) -> list[str]:
        seconds, peak, figures = own if name == OURS else run(name)
        gap = max(abs(one - other) for one, other in zip(figures, own[2], strict=True))
        costs = f"{seconds:.2f}", f"{seconds / own[0]:.1f}", f"{peak:.0f}", f"{peak / own[1]:.1f}"
        return [name, *costs, f"{gap:.0e}"]

    headers = ["evaluator", "seconds", "times ours", "peak MB", "times ours", "largest difference"]
    print_table(headers, map(row, [OURS, *peers]))


if __name__ == "__main__":
    main()
