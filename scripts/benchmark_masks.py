#!/usr/bin/env python3
"""Time masks and keypoints from files to metrics, at val2017's size, against the other COCO evaluators.

Needs faster-coco-eval and hotcoco. The files are derived from the `coco` workload on first use.
"""

from __future__ import annotations

import argparse
import functools
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from benchmark_compat import PEERS, summarize
from benchmarking import OURS, interleaved, print_machine, print_table, workload
from make_workload import HEIGHT, WIDTH
from pycocotools import mask as coco_masks

import detectval as dv

POINTS = 17
PEOPLE_PER_IMAGE, POSES_PER_IMAGE = 3, 20  # which gives about as many people as val2017's 11,004
ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
ELLIPSE = (1 + np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])) / 2


def with_masks(truth: dict, results: list[dict]) -> tuple[dict, list[dict]]:
    """Each detection gets the ellipse in its box, as run lengths."""
    for record in results:
        box = np.array(record["bbox"])
        (mask,) = coco_masks.frPyObjects([(box[:2] + box[2:] * ELLIPSE).ravel()], HEIGHT, WIDTH)
        record["segmentation"] = {"size": mask["size"], "counts": mask["counts"].decode()}
    return truth, results


def with_keypoints(truth: dict, _: list[dict]) -> tuple[dict, list[dict]]:
    """A few objects of each image become people, and each gets guesses that are ever further off."""
    rng, by_image, results = np.random.default_rng(0), defaultdict(list), []
    for each in truth["annotations"]:
        by_image[each["image_id"]].append(each)
    groups = [objects[:PEOPLE_PER_IMAGE] for objects in by_image.values()]
    for people in groups:
        for person in people:
            box = np.array(person["bbox"])
            pose = box[:2] + box[2:] * rng.random((POINTS, 2))
            seen = rng.random(POINTS) < rng.choice([0, 0.6, 0.9])
            points = np.column_stack([pose, np.full(POINTS, 2)]).astype(int) * seen[:, None]
            person.update(category_id=1, keypoints=points.ravel().tolist(), num_keypoints=int(seen.sum()))
            for guess in range(1, POSES_PER_IMAGE // len(people) + 1):
                moved = pose + rng.normal(0, 0.03 * guess, pose.shape) * box[2:]
                results.append(
                    {
                        "image_id": person["image_id"],
                        "category_id": 1,
                        "keypoints": np.column_stack([moved, rng.random(POINTS)]).round(3).ravel().tolist(),
                        "score": round(rng.random() / guess, 5),
                    }
                )
    annotations = [person for people in groups for person in people]
    return truth | {"annotations": annotations, "categories": [{"id": 1, "name": "person"}]}, results


def derived(name: str, iou_type: str) -> tuple[Path, Path]:
    sources = workload(name)
    folder = sources[0].parent.with_name(f"{name}-{iou_type}")
    paths = folder / "gt.json", folder / "dt.json"
    if not paths[1].exists():
        folder.mkdir(exist_ok=True)
        derive = with_masks if iou_type == "segm" else with_keypoints
        contents = derive(*(json.loads(source.read_bytes()) for source in sources))
        for path, content in zip(paths, contents, strict=True):
            path.write_text(json.dumps(content))
    return paths


def native(truth: Path, results: Path, iou_type: str) -> np.ndarray:
    metrics = dv.evaluate(truth, results, iou_type=iou_type).metrics
    return np.nan_to_num(list(metrics.values()), nan=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the `small` workload, once")
    quick = parser.parse_args().quick
    print_machine([OURS, *PEERS])
    rows = []
    for iou_type in ("segm", "keypoints"):
        task = (*derived("small" if quick else "coco", iou_type), iou_type)
        jobs = {OURS: functools.partial(native, *task)}
        jobs |= {name: functools.partial(summarize, name, *task) for name in ("detectval.compat", *PEERS)}
        expected = jobs.pop("pycocotools")()
        for name, job in jobs.items():
            np.testing.assert_allclose(job(), expected, rtol=0, atol=1e-12 * (name in PEERS), err_msg=name)
        seconds = interleaved(jobs, rounds=1 if quick else 3)
        ratios = [f"{seconds[name] / seconds[OURS]:.2f}x" for name in ("faster-coco-eval", "hotcoco")]
        rows.append([iou_type, *(f"{value:.3f} s" for value in seconds.values()), *ratios])
    print_table(["IoU type", *seconds, "lead over faster-coco-eval", "lead over hotcoco"], rows)


if __name__ == "__main__":
    main()
