"""Seeded faults for the audit to find: spoiled labels and edited copies of photos, and a rule to beat."""

import copy

import cv2
import numpy as np

import detectval as dv
from detectval.analysis._suspects import find_suspects

KINDS = ("missing", "wrong_class", "shifted")


def spoil(dataset, seed, share=0.2):
    """Return a COCO dict with one fault on this share of the labelled images, and those images' ids."""
    rng, dataset = np.random.default_rng(seed), copy.deepcopy(dataset)
    images, objects = {image["id"]: image for image in dataset["images"]}, {}
    for each in dataset["annotations"]:
        if not each.get("iscrowd"):
            objects.setdefault(each["image_id"], []).append(each)
    classes, ids = sorted({each["category_id"] for each in dataset["annotations"]}), sorted(objects)
    spoiled = [ids[index] for index in rng.permutation(len(ids))[: round(share * len(ids))]]
    for image_id in spoiled:
        label, kind = objects[image_id][rng.integers(len(objects[image_id]))], KINDS[rng.integers(len(KINDS))]
        if kind == "missing":
            dataset["annotations"].remove(label)
        elif kind == "wrong_class":
            label["category_id"] = int(rng.choice([each for each in classes if each != label["category_id"]]))
        else:
            label["bbox"] = _shifted(label["bbox"], images[image_id], rng)
    return dataset, spoiled


def _shifted(box, image, rng):
    """Move a box by 0.2 to 0.5 of its size in some direction, and cut it to the image."""
    x, y, width, height = box
    angle, step = rng.uniform(0, 2 * np.pi), rng.uniform(0.2, 0.5)
    x, y = x + step * width * np.cos(angle), y + step * height * np.sin(angle)
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, image["width"]), min(y + height, image["height"])
    return [round(float(value), 2) for value in (left, top, right - left, bottom - top)]


def simple_rule(truth, detections):
    """Return each image's greatest score x (1 - best IoU with a label of that class)."""
    overlaps = dv.ops.box_iou(detections.xyxy, truth.xyxy)
    overlaps *= (detections.image_ids[:, None] == truth.image_ids) & (
        detections.class_ids[:, None] == truth.class_ids
    )
    values = detections.scores * (1 - overlaps.max(axis=1))
    return {
        image: values[detections.image_ids == image].max(initial=0) for image in truth.images.ids.tolist()
    }


def average_precision(ranked, wanted):
    """Return the AP of a map from image to value. Tied images are ranked together."""
    values, is_wanted = np.array(list(ranked.values())), np.isin(list(ranked), wanted)
    return float(np.mean([is_wanted[values >= value].mean() for value in values[is_wanted]]))


def ranking_quality(dataset, models, seeds):
    """Return the mean AP with which the audit, and the rule on the first model, find the spoiled images."""
    rows = []
    for seed in seeds:
        spoiled, wanted = spoil(dataset, seed)
        truth = dv.io.read_ground_truth(spoiled)
        ours = dict.fromkeys(truth.images.ids.tolist(), 0.0)
        suspects = find_suspects([dv.evaluate(truth, each, diagnose=False) for each in models])
        ours |= {each.image_id: each.suspicion for each in reversed(suspects)}
        rows.append([average_precision(each, wanted) for each in (ours, simple_rule(truth, models[0]))])
    return np.mean(rows, axis=0)


def _cropped(image, rng):
    top, bottom, left, right = (rng.uniform(0, 0.05, 4) * np.repeat(image.shape[:2], 2)).astype(int)
    return image[top : image.shape[0] - bottom, left : image.shape[1] - right]


def _recoloured(image, rng):
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(int) + rng.integers(10, 30)) % 180
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)


EDITS = {
    "re-encoded": lambda image, rng: cv2.imdecode(cv2.imencode(".jpg", image, [1, 20])[1], cv2.IMREAD_COLOR),
    "stretched": lambda image, rng: cv2.resize(image, rng.integers(200, 700, 2).tolist()),
    "flipped": lambda image, rng: np.flip(image, rng.integers(2)),
    "turned": lambda image, rng: np.rot90(image, rng.integers(1, 4)),
    "brightness": lambda image, rng: cv2.convertScaleAbs(image, alpha=rng.choice([0.5, 0.7, 1.3, 1.5])),
    "recoloured": _recoloured,
    "blurred": lambda image, rng: cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 4)),
    "cropped": _cropped,
}


def edited(image, names, rng):
    for name in names:
        image = np.ascontiguousarray(EDITS[name](image, rng))
    return image
