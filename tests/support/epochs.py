"""A seeded validation epoch, rich in tied scores, in each form that an Evaluator or its oracle takes."""

import numpy as np

import detectval as dv
from tests.support.reference import pycocotools_eval

NAMES = ["cat", "dog", "größe"]


def epoch(seed=0, images=24):
    """Pairs of a target and a prediction. Some images have no objects, no detections or neither."""
    rng = np.random.default_rng(seed)
    pairs = []
    for place, image_id in enumerate(rng.choice(1000, images, replace=False).tolist()):
        corners = rng.integers(0, 200, (0 if place % 5 == 0 else rng.integers(1, 6), 2))
        boxes = np.hstack([corners, corners + rng.integers(16, 140, corners.shape)]).astype(np.float32)
        labels = rng.integers(0, len(NAMES), len(boxes))
        target = {
            "image_id": image_id,
            "boxes": boxes,
            "labels": labels,
            "iscrowd": (rng.random(len(boxes)) < 0.1).astype(np.int64),
            "area": (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) * np.float32(0.75),
        }
        guesses = np.vstack([boxes, boxes, [[0, 0, 50, 50]]])[: 0 if place % 7 == 0 else None]
        prediction = {
            "boxes": (guesses + rng.integers(-6, 7, guesses.shape)).astype(np.float32),
            "scores": (rng.integers(1, 8, len(guesses)) / 8).astype(np.float32),
            "labels": np.concatenate([labels, labels, [place % len(NAMES)]])[: len(guesses)],
        }
        pairs.append((target, prediction))
    return pairs


def without(pairs, *keys):
    return [
        ({key: value for key, value in target.items() if key not in keys}, found) for target, found in pairs
    ]


def as_dicts(pairs):
    return [target for target, _ in pairs], [prediction for _, prediction in pairs]


def as_columns(pairs, **declared):
    targets, predictions = as_dicts(pairs)

    def column(side, key):
        return np.concatenate([image[key] for image in side])

    def ids(side):
        return np.repeat([target["image_id"] for target in targets], [len(each["labels"]) for each in side])

    options = {"areas": column(targets, "area"), "crowd": column(targets, "iscrowd"), **declared}
    return (
        dv.GroundTruth(column(targets, "boxes"), column(targets, "labels"), ids(targets), **options),
        dv.Detections(*(column(predictions, key) for key in ("boxes", "scores", "labels")), ids(predictions)),
    )


def fed(pairs, batch_size=4, form=as_dicts, **options):
    evaluator = dv.Evaluator(**options)
    for first in range(0, len(pairs), batch_size):
        evaluator.update(*form(pairs[first : first + batch_size]))
    return evaluator


def oracle(pairs, **params):
    def records(image_id, side, **keys):
        for row, (left, top, right, bottom) in enumerate(side["boxes"].tolist()):
            fields = {name: side[key][row].item() for name, key in keys.items()}
            yield {"image_id": image_id, "bbox": [left, top, right - left, bottom - top], **fields}

    objects, results = [], []
    for target, prediction in pairs:
        objects += records(target["image_id"], target, category_id="labels", area="area", iscrowd="iscrowd")
        results += records(target["image_id"], prediction, category_id="labels", score="scores")
    dataset = {
        "images": [{"id": target["image_id"]} for target, _ in pairs],
        "annotations": [record | {"id": number} for number, record in enumerate(objects, start=1)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(NAMES)],
    }
    return pycocotools_eval(dataset, results, **params)
