"""What mIoU and oLRP add to the time of mask AP, on a workload of COCO's size."""

from __future__ import annotations

import argparse
import warnings

from benchmarking import OURS, interleaved, print_machine, print_table, shaped_workload

import detectval as dv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the script works")
    name, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 3)

    warnings.simplefilter("ignore")
    print_machine([OURS, "numpy"])
    files = shaped_workload(name, "segm")
    result = dv.evaluate(*files, iou_type="segm")
    jobs = {
        "mask AP, from files": lambda: dv.evaluate(*files, iou_type="segm"),
        "mask AP, in memory": lambda: dv.evaluate(result.truth, result.detections, iou_type="segm"),
        "pixel scores": lambda: dv.analysis.pixel_scores(result),
        "oLRP": lambda: dv.analysis.optimal_lrp(result),
    }
    seconds = interleaved(jobs, rounds)
    whole = seconds["mask AP, from files"]
    rows = ([job, f"{time:.3f}", f"{time / whole:.2f}"] for job, time in seconds.items())
    print_table(["job", "seconds", "share of mask AP from files"], rows)


if __name__ == "__main__":
    main()
