"""NMS, IoU and YOLO post-processing beside powerboxes, torchvision, OpenCV and Ultralytics.

    pip install powerboxes torchvision ultralytics
    python scripts/benchmark_kernels.py [--quick] [--head FILE.npz]

Post-processing is timed on real yolov8 output: the array `output` of FILE.npz.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

import cv2
import numpy as np
import powerboxes
import torch
import torchvision
from benchmarking import OURS, interleaved, lead, print_machine, print_table
from ultralytics.utils.nms import non_max_suppression

from detectval import ops, yolo

CANVAS = 640
BOXES_PER_OBJECT = 20
NMS_IOU = 0.5
REAL_HEAD = Path(__file__).resolve().parents[2] / "shared/data/heads/yolov8n_int8.npz"


class Contest(NamedTuple):
    name: str
    jobs: dict[str, Callable[[], Any]]
    calls: int = 1
    frames: int = 1
    rounds: int = 15


def clustered_boxes(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """float32 boxes that jitter around objects of 16 to 160 px, and scores that never tie."""
    random = np.random.default_rng(seed)
    objects = max(count // BOXES_PER_OBJECT, 1)
    owner = random.integers(objects, size=count)
    sizes = random.uniform(16, 160, (objects, 2))[owner]
    centres = random.uniform(0, CANVAS, (objects, 2))[owner] + sizes * random.normal(0, 0.08, (count, 2))
    sizes = sizes * np.exp(random.normal(0, 0.08, (count, 2)))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return boxes.astype(np.float32), ((random.permutation(count) + 1) / count).astype(np.float32)


def nms_contest(count: int) -> Contest:
    boxes, scores = clustered_boxes(count)
    tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
    wide_scores, xywh = scores.astype(np.float64), ops.convert_boxes(boxes.astype(np.float64), "xyxy", "xywh")
    jobs = {
        OURS: lambda: ops.nms(boxes, scores, iou_threshold=NMS_IOU),
        "powerboxes": lambda: powerboxes.nms(boxes, wide_scores, NMS_IOU, 0.0),
        "powerboxes R-tree": lambda: powerboxes.rtree_nms(boxes, wide_scores, NMS_IOU, 0.0),
        "torchvision": lambda: torchvision.ops.nms(*tensors, NMS_IOU),
        "OpenCV": lambda: cv2.dnn.NMSBoxes(xywh, scores, 0.0, NMS_IOU),
    }
    for name, job in jobs.items():
        np.testing.assert_array_equal(np.asarray(job()), jobs[OURS](), err_msg=name)
    rounds = 15 if count < 30_000 else 3  # there the slowest peers take seconds
    return Contest(f"NMS, {count:,} boxes", jobs, calls=max(30_000 // count, 1), rounds=rounds)


def iou_contest(count: int) -> Contest:
    a, b = np.split(clustered_boxes(2 * count)[0], 2)
    jobs = {
        OURS: lambda: ops.box_iou(a, b),
        "powerboxes": lambda: powerboxes.iou_distance(a, b),
        "powerboxes threaded": lambda: powerboxes.parallel_iou_distance(a, b),
        "torchvision": lambda: torchvision.ops.box_iou(torch.from_numpy(a), torch.from_numpy(b)),
    }
    for name, job in jobs.items():
        overlaps = 1 - job() if name.startswith("powerboxes") else np.asarray(job())
        np.testing.assert_allclose(overlaps, jobs[OURS](), atol=1e-5, err_msg=name)
    return Contest(f"IoU, {count:,} x {count:,}", jobs, calls=3)


def turned_boxes(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clustered oriented boxes with angles in radians, the same in degrees for powerboxes, and scores."""
    boxes, scores = clustered_boxes(count)
    upright = ops.convert_boxes(boxes.astype(np.float64), "xyxy", "cxcywh")
    angles = upright[:, 0] / 200 + np.random.default_rng(0).normal(0, 0.08, count)  # alike within a cluster
    ours, theirs = (np.column_stack([upright, each]) for each in (angles, np.degrees(angles)))
    return ours, theirs, scores.astype(np.float64)


def oriented_iou_contest(count: int) -> Contest:
    ours, theirs = (np.split(boxes, 2) for boxes in turned_boxes(2 * count)[:2])
    jobs = {
        OURS: lambda: ops.oriented_iou(*ours),
        "powerboxes": lambda: powerboxes.rotated_iou_distance(*theirs),
        "powerboxes threaded": lambda: powerboxes.parallel_rotated_iou_distance(*theirs),
    }
    np.testing.assert_allclose(1 - jobs["powerboxes"](), jobs[OURS](), atol=1e-6)
    return Contest(f"oriented IoU, {count:,} x {count:,}", jobs, calls=3)


def oriented_nms_contest(count: int) -> Contest:
    ours, theirs, scores = turned_boxes(count)
    jobs = {
        OURS: lambda: ops.oriented_nms(ours, scores, iou_threshold=NMS_IOU),
        "powerboxes": lambda: powerboxes.rotated_nms(theirs, scores, NMS_IOU, 0.0),
        "powerboxes R-tree": lambda: powerboxes.rtree_rotated_nms(theirs, scores, NMS_IOU, 0.0),
    }
    np.testing.assert_array_equal(jobs["powerboxes"](), jobs[OURS]())
    return Contest(f"oriented NMS, {count:,} boxes", jobs, calls=3)


def postprocess_contest(output: np.ndarray, threshold: float, multi_label: bool) -> Contest:
    frames = np.split(output, len(output))
    tensors = [torch.from_numpy(frame.copy()) for frame in frames]
    jobs = {
        OURS: lambda: [
            yolo.postprocess(frame, head="yolov8", score_threshold=threshold, multi_label=multi_label)[0]
            for frame in frames
        ],
        "Ultralytics": lambda: [
            non_max_suppression(tensor, threshold, 0.7, multi_label=multi_label)[0] for tensor in tensors
        ],
    }
    for ours, theirs in zip(jobs[OURS](), jobs["Ultralytics"](), strict=True):
        np.testing.assert_allclose(
            np.column_stack([ours.xyxy, ours.scores, ours.class_ids]), theirs, atol=1e-3
        )
    # A peer that overwrote its input would change the work from call to call.
    np.testing.assert_array_equal(torch.cat(tensors), output)
    name = f"yolov8 frame, score {threshold}{', multi-label' if multi_label else ''}"
    return Contest(name, jobs, calls=50, frames=len(frames))


def reading_contest(output: np.ndarray) -> Contest:
    """Against the least that any postprocessing must do, which is to read every score."""
    frames = [frame[None].copy() for frame in output]
    jobs = {
        OURS: lambda: [yolo.postprocess(frame) for frame in frames],
        "one max over the tensor": lambda: [frame.max() for frame in frames],
    }
    return Contest("yolov8 frame, score 0.25", jobs, calls=200, frames=len(frames))


def box_contests(quick: bool) -> Iterator[Contest]:
    yield from map(nms_contest, [300] if quick else [300, 3_000, 30_000])
    yield iou_contest(100 if quick else 2_000)
    yield oriented_iou_contest(100 if quick else 1_000)
    yield oriented_nms_contest(300 if quick else 3_000)


def yolo_contests(head: Path) -> Iterator[Contest]:
    output = np.load(head)["output"]
    yield postprocess_contest(output, 0.25, False)
    yield reading_contest(output)
    yield postprocess_contest(output, 0.001, True)


def row(contest: Contest, rounds: int) -> list[str]:
    seconds = interleaved(contest.jobs, rounds, contest.calls)
    shown = {name: f"{value * 1000 / contest.frames:.3g}" for name, value in seconds.items()}
    peers = ", ".join(f"{name} {shown[name]}" for name in sorted(seconds, key=seconds.get) if name != OURS)
    return [contest.name, shown[OURS], peers, f"{lead(seconds):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the script works")
    parser.add_argument("--yolo", action="store_true", help="only the post-processing")
    parser.add_argument("--head", type=Path, default=REAL_HEAD, help="raw yolov8 output")
    options = parser.parse_args()
    if not options.head.is_file():
        parser.error(f"{options.head} is absent; give --head")
    print_machine(["numpy", "numba", "powerboxes", "torchvision", "opencv-python", "ultralytics"])
    contests = chain([] if options.yolo else box_contests(options.quick), yolo_contests(options.head))
    rows = (row(each, 1 if options.quick else each.rounds) for each in contests)
    print_table(["job", f"{OURS}, ms", "peers, ms", "lead"], rows)


if __name__ == "__main__":
    main()
