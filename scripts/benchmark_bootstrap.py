"""Paired bootstrap resamples a second, beside hotcoco, on two detectors of COCO's size."""

from __future__ import annotations

import argparse
import math
import warnings
from pathlib import Path

import hotcoco
from benchmarking import OURS, interleaved, print_machine, print_table, workload

import detectval as dv

PEER = "hotcoco"
SINGLE = f"{OURS}, one thread"
BETTER_SKILL = 1.1
# hotcoco's resamples are its own and are few, so the two intervals agree only roughly.
WIDTH_TOLERANCE = 2


def peer_evaluation(truth: hotcoco.COCO, results: Path) -> hotcoco.COCOeval:
    evaluation = hotcoco.COCOeval(truth, truth.load_res(str(results)), "bbox")
    evaluation.evaluate()
    return evaluation


def require_agreement(ours: dv.analysis.Comparison, theirs: dict) -> None:
    for name, change in ours.metrics.items():
        if not math.isclose(change.difference, theirs["deltas"][name], rel_tol=0, abs_tol=1e-12):
            raise SystemExit(f"the differences in {name} are not the same")
    change, interval = ours.metrics["AP"], theirs["ci"]["AP"]
    ratio = (change.high - change.low) / (interval["upper"] - interval["lower"])
    print(f"AP: {change!r}; {PEER}'s interval is {interval['lower']:+.3f} to {interval['upper']:+.3f}\n")
    if not 1 / WIDTH_TOLERANCE < ratio < WIDTH_TOLERANCE:
        raise SystemExit("the intervals differ in width")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the script works")
    name, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 3)
    resamples = {OURS: 1000, SINGLE: 1000, PEER: 50}

    warnings.simplefilter("ignore")
    print_machine([OURS, PEER, "numpy"])
    (truth_path, first), (_, second) = workload(name), workload(name, BETTER_SKILL)
    truth, peer_truth = dv.io.read_ground_truth(truth_path), hotcoco.COCO(str(truth_path))
    ours = [dv.evaluate(truth, path) for path in (first, second)]
    theirs = [peer_evaluation(peer_truth, path) for path in (first, second)]
    # Both start from matched detections, and give the 12 metrics. Ours also has an interval for each class.
    jobs = {
        OURS: lambda: dv.analysis.compare(*ours, resamples=resamples[OURS]),
        SINGLE: lambda: dv.analysis.compare(*ours, resamples=resamples[SINGLE], threads=1),
        PEER: lambda: hotcoco.compare(*theirs, n_bootstrap=resamples[PEER]),
    }
    require_agreement(jobs[OURS](), jobs[PEER]())
    # The peer's fixed cost would weigh more on its few resamples than ours does on many, so it is let off.
    seconds = interleaved(jobs | {"fixed": lambda: hotcoco.compare(*theirs)}, rounds)
    seconds[PEER] -= seconds.pop("fixed")
    rates = {tool: resamples[tool] / seconds[tool] for tool in jobs}
    rows = [
        [tool, resamples[tool], f"{seconds[tool]:.2f} s", f"{rate:,.1f}", f"{rate / rates[PEER]:.1f}x"]
        for tool, rate in rates.items()
    ]
    print_table([f"{name} against {name}-{BETTER_SKILL}", "resamples", "time", "a second", "lead"], rows)
    print(f"The target is 25x on coco. The time of {PEER} leaves out its time for no resamples.")


if __name__ == "__main__":
    main()
