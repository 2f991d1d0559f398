"""The networks of `networks` with a mask, a pose or an angle for their box, and data sets to match."""

import json
import math

import numpy as np

from tests.support.networks import CELLS, NAMES, raw_output, write_data_set, write_network

POINTS = np.array([[20, 26], [44, 28], [30, 38], [18, 39]])
SIGMAS = "0.05,0.05,0.05,0.05"
ANGLE = -math.pi / 6


def shaped_output(task, head):
    """One image's table, and the prototypes of its masks or None."""
    prototypes = None
    if task == "segment":  # the left half of the box
        prototypes = np.zeros((32, 16, 16), np.float32)
        prototypes[3] = np.where(np.arange(16) < 8, 1, -1)
    extra = {
        "detect": [],
        "segment": np.eye(32)[3] * 2,
        "pose": np.column_stack([POINTS, np.full(len(POINTS), 0.9)]).ravel(),
        "obb": [ANGLE],
    }[task]
    if head == "yolov8":
        return np.vstack([raw_output(head), np.outer(extra, np.ones(CELLS))]).astype(np.float32), prototypes
    rows = np.hstack([raw_output(head), np.outer(np.ones(300), extra)]).astype(np.float32)
    if task == "obb":
        rows[0, :4] = [32, 32, 32, 16]  # these rows have a centre and a size
    return rows, prototypes


def write_shaped_network(path, task, head, *, metadata=True):
    output, prototypes = shaped_output(task, head)
    stated = {"task": task, "names": NAMES, "end2end": head == "end2end", "kpt_shape": [len(POINTS), 3]}
    return write_network(path, output, beside=prototypes, **(stated if metadata else {}))


def write_shaped_data_set(folder, task):
    """Its images are twice the size of the input."""
    truth, images = write_data_set(folder)
    turn = np.array([[math.cos(ANGLE), math.sin(ANGLE)], [-math.sin(ANGLE), math.cos(ANGLE)]])
    corners = np.array([[-32, -16], [32, -16], [32, 16], [-32, 16]]) @ turn + 64
    low, high = corners.min(axis=0), corners.max(axis=0)
    points = np.column_stack([2 * POINTS, np.full(len(POINTS), 2)])
    shape = {
        "detect": {},
        "segment": {"segmentation": [[32, 48, 64, 48, 64, 80, 32, 80]]},
        "pose": {"keypoints": points.ravel().tolist(), "num_keypoints": len(POINTS)},
        "obb": {"poly": corners.ravel().tolist(), "bbox": [*low, *(high - low)]},
    }[task]
    content = json.loads(truth.read_text())
    content["annotations"] = [each | shape for each in content["annotations"]]
    truth.write_text(json.dumps(content))
    return truth, images
