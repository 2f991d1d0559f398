"""Overlaps and NMS as the papers state them, with no pruning."""

import numpy as np


def clustered(count, seed=0, dtype=np.float32):
    """Boxes that jitter around objects of very different sizes, and scores that never tie."""
    random = np.random.default_rng(seed)
    objects = count // 20 + 1
    owner = random.integers(objects, size=count)
    sizes = np.exp(random.uniform(1, 6, (objects, 2)))[owner] * random.uniform(0.6, 1.4, (count, 2))
    centres = random.uniform(-100, 640, (objects, 2))[owner] + sizes * random.normal(0, 0.15, (count, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return boxes.astype(dtype), ((random.permutation(count) + 1) / count).astype(dtype)


def _ratio(part, whole):
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def overlaps(a, b, kind="iou"):
    a, b = a[:, None], b[None]
    size_a, size_b = a[..., 2:] - a[..., :2], b[..., 2:] - b[..., :2]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = size_a.prod(-1) + size_b.prod(-1) - shared
    iou = _ratio(shared, union)
    if kind in ("iou", "ioa"):
        return iou if kind == "iou" else _ratio(shared, size_a.prod(-1))
    hull = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    if kind == "giou":
        return iou - _ratio(hull.prod(-1) - union, hull.prod(-1))
    apart = (a[..., :2] + a[..., 2:]) / 2 - (b[..., :2] + b[..., 2:]) / 2
    diou = iou - _ratio((apart**2).sum(-1), (hull**2).sum(-1))
    if kind == "diou":
        return diou
    v = (np.arctan(size_a[..., 0] / size_a[..., 1]) - np.arctan(size_b[..., 0] / size_b[..., 1])) ** 2
    v *= 4 / np.pi**2
    return diou - v * _ratio(v, 1 - iou + v)


def _rivalry(boxes, class_ids, kind):
    matrix = overlaps(boxes, boxes, kind)
    return matrix if class_ids is None else matrix * (class_ids[:, None] == class_ids)


def greedy(boxes, scores, threshold, class_ids=None, kind="iou"):
    suppresses = _rivalry(boxes, class_ids, kind) > boxes.dtype.type(threshold)
    kept, gone = [], np.zeros(len(boxes), bool)
    for row in np.argsort(-scores, kind="stable"):
        if not gone[row]:
            kept.append(row)
            gone |= suppresses[row]
    return kept


def soft(boxes, scores, method, threshold, sigma, floor, class_ids=None):
    matrix, scores = _rivalry(boxes, class_ids, "iou"), scores.astype(np.float64)
    kept, kept_scores = [], []
    while len(scores) and scores.max() > floor:
        row = scores.argmax()
        kept.append(row)
        kept_scores.append(scores[row])
        iou, above = matrix[row].astype(np.float64), matrix[row] > boxes.dtype.type(threshold)
        scores *= np.exp(-(iou**2) / sigma) if method == "gaussian" else np.where(above, 1 - iou, 1)
        scores[row] = 0
    return kept, kept_scores
