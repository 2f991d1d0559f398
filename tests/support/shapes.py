"""Seeded COCO files with boxes, masks and keypoints that are full of ties, crowds and near misses."""

import json
import warnings

import numpy as np
from pycocotools import mask as coco_masks

from tests.support.reference import assert_same_arrays, stats_of

WIDTH, HEIGHT = 200, 150


def run_lengths(polygons, height=HEIGHT, width=WIDTH):
    mask = coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def decode(mask):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of the way in which pycocotools calls NumPy
        return coco_masks.decode(mask)


def plain_run_lengths(polygons):
    pixels = decode(run_lengths(polygons)).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=0))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff([0, *edges, len(pixels)]).tolist()}


def _outline(rng, box):
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 12), endpoint=False)
    points = box[:2] + box[2:] / 2 * (1 + np.column_stack([np.cos(angles), np.sin(angles)]))
    return points.round(2).ravel().tolist()


def _annotation(rng, box, pose):
    polygons = [_outline(rng, box), _outline(rng, box / 2)][: 1 + (rng.random() < 0.2)]
    crowd = int(rng.random() < 0.1)
    visibility = rng.integers(1, 3, len(pose)) * (rng.random(len(pose)) < rng.choice([0, 0.3, 0.7, 1]))
    return {
        "bbox": box.tolist(),
        "area": float(box[2] * box[3] * 0.7),
        "iscrowd": crowd,
        "segmentation": plain_run_lengths(polygons) if crowd else polygons,
        "keypoints": np.column_stack([pose.round(), visibility]).astype(int).ravel().tolist(),
        "num_keypoints": int(np.count_nonzero(visibility)),
    }


def scene(seed, fields=("bbox", "segmentation", "keypoints"), *, images=6, points=17):
    """A dataset, and results that have these fields."""
    rng = np.random.default_rng(seed)
    image_ids, classes = (rng.permutation(50)[:images] + 1).tolist(), [7, 2, 5]
    annotations, results = [], []
    for image_id in image_ids:
        for _ in range(rng.integers(1, 7)):
            box = np.concatenate([rng.uniform(0, 60, 2), rng.uniform(10, 140, 1) * [1, 0.9]]).round(1)
            pose = box[:2] + box[2:] * rng.random((points, 2))
            where = {"image_id": image_id, "category_id": int(rng.choice(classes))}
            annotations.append({"id": len(annotations) + 1, **where, **_annotation(rng, box, pose)})
            for _ in range(rng.integers(0, 5)):
                spread = box[2] * rng.choice([0.01, 0.05, 0.2])
                guess = np.abs(box + rng.normal(0, spread, 4))
                moved = np.column_stack([pose + rng.normal(0, spread, pose.shape), np.ones(points)])
                shapes = {
                    "bbox": guess.tolist(),
                    "segmentation": run_lengths([_outline(rng, guess)]),
                    "keypoints": moved.ravel().tolist(),
                }
                label = {"category_id": int(rng.choice(classes))} if rng.random() < 0.2 else {}
                score = {"score": round(rng.random(), 1)}
                results.append(where | label | score | {name: shapes[name] for name in fields})
    dataset = {
        "info": {"description": "scene"},
        "images": [{"id": id_, "width": WIDTH, "height": HEIGHT} for id_ in [*image_ids, 99]],
        "annotations": [annotations[row] for row in rng.permutation(len(annotations))],
        "categories": [{"id": id_, "name": f"class {id_}", "supercategory": "all"} for id_ in [*classes, 9]],
    }
    return dataset, [results[row] for row in rng.permutation(len(results))]


def save(folder, dataset, results):
    paths = folder / "gt.json", folder / "dt.json"
    for path, content in zip(paths, (dataset, results), strict=True):
        path.write_text(json.dumps(content))
    return paths


def assert_agrees(result, reference):
    assert_same_arrays(result, reference)
    assert stats_of(result.metrics) == list(reference.stats)
