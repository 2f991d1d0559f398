#!/usr/bin/env python3
"""A validation epoch in batches of 16, with the final scores, beside hotcoco and torchmetrics.

Each tool gets its batches ready-made, in the form that suits it best. torchmetrics runs once, since it takes
most of a minute.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import time
import warnings
from collections import defaultdict

import hotcoco
import numpy as np
import torch
from benchmarking import interleaved, print_machine, print_table, workload
from torchmetrics.detection import MeanAveragePrecision

import detectval as dv

BATCH_SIZE = 16
TORCHMETRICS_TOLERANCE = 1e-3  # it keeps its thresholds in float32, and breaks ties by arrival


def grouped(records):
    by_image = defaultdict(list)
    for record in records:
        by_image[record["image_id"]].append(record)
    return by_image


def tensors(records, **keys):
    """float64, so that every tool sees the file's numbers."""
    image = {
        key: torch.from_numpy(np.array([each[field] for each in records])) for key, field in keys.items()
    }
    return image | {"boxes": image["boxes"].reshape(-1, 4), "labels": image["labels"].long()}


def prepare(name):
    """The epoch's batches in each form."""
    paths = workload(name)
    dataset, results = (json.loads(path.read_bytes()) for path in paths)
    for record in dataset["annotations"]:
        del record["segmentation"]  # hotcoco would spend time on reading the polygons
    objects, detections = grouped(dataset["annotations"]), grouped(results)
    truth = dv.io.read_ground_truth(paths[0])
    found = dv.io.read_detections(paths[1], truth)
    forms = defaultdict(list)
    for first in range(0, len(dataset["images"]), BATCH_SIZE):
        images = dataset["images"][first : first + BATCH_SIZE]
        ids = [image["id"] for image in images]
        forms["columns"].append((truth[np.isin(truth.image_ids, ids)], found[np.isin(found.image_ids, ids)]))

        shared = {"boxes": "bbox", "labels": "category_id"}
        targets = [tensors(objects[id_], **shared, area="area", iscrowd="iscrowd") for id_ in ids]
        predictions = [tensors(detections[id_], **shared, scores="score") for id_ in ids]
        forms["dicts"].append(
            ([each | {"image_id": id_} for id_, each in zip(ids, targets, strict=True)], predictions)
        )
        forms["dicts without ids"].append((targets, predictions))

        records = [each for id_ in ids for each in objects[id_]]
        rows = [
            [id_, *each["bbox"], each["score"], each["category_id"]]
            for id_ in ids
            for each in detections[id_]
        ]
        forms["hotcoco"].append((images, records, np.array(rows).reshape(-1, 7)))
    return forms, dataset["categories"]


def with_detectval(batches):
    evaluator = dv.Evaluator(box_format="xywh")
    for truth, found in batches:
        evaluator.update(truth, found)
    return list(evaluator.compute().metrics.values())


def with_hotcoco(batches, categories):
    stream = hotcoco.StreamingEval(categories, iou_type="bbox")
    for batch in batches:
        stream.update(*batch)
    evaluation = stream.finalize()
    evaluation.accumulate()
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.summarize()
    return list(evaluation.stats)


def with_torchmetrics(batches):
    metric = MeanAveragePrecision(box_format="xywh")
    for targets, predictions in batches:
        metric.update(predictions, targets)
    return float(metric.compute()["map"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small workload, to see that this works")
    name, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 5)
    warnings.simplefilter("ignore")
    print_machine(["detectval", "hotcoco", "torchmetrics", "torch"])
    forms, categories = prepare(name)

    ours = ["columns", "dicts", "dicts without ids"]
    jobs = {form: lambda form=form: with_detectval(forms[form]) for form in ours}
    jobs["hotcoco"] = lambda: with_hotcoco(forms["hotcoco"], categories)
    seconds = interleaved(jobs, rounds)
    start = time.perf_counter()
    torchmetrics_ap = with_torchmetrics(forms["dicts"])
    seconds["torchmetrics"] = time.perf_counter() - start

    expected = jobs["hotcoco"]()
    for form in ("columns", "dicts"):
        np.testing.assert_allclose(jobs[form](), expected, rtol=0, atol=1e-12)
    for ap in (torchmetrics_ap, jobs["dicts without ids"]()[0]):
        np.testing.assert_allclose(ap, expected[0], rtol=0, atol=TORCHMETRICS_TOLERANCE)

    print(
        f"`{name}` in batches of {BATCH_SIZE}: AP {expected[0]:.6f}, and torchmetrics {torchmetrics_ap:.6f}\n"
    )
    peers = ("hotcoco", "torchmetrics")
    print_table(
        ["input", "detectval, s", *(f"{peer}, s" for peer in peers), "lead", "lead"],
        [
            [
                form,
                *(f"{seconds[job]:.3f}" for job in (form, *peers)),
                *(f"{seconds[peer] / seconds[form]:.1f}x on {peer}" for peer in peers),
            ]
            for form in ours
        ],
    )


if __name__ == "__main__":
    main()
