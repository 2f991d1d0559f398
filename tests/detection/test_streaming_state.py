"""Pickled evaluators live in checkpoints. A state here is never edited: a new version gets one beside it."""

import io
import pickle
import pickletools
import struct
from pathlib import Path

import numpy as np
import pytest

import detectval as dv
from tests.support.epochs import NAMES, as_columns, epoch, fed, oracle
from tests.support.reference import stats_of


def floats(shape, *values):
    return ["<f8", shape, struct.pack(f"<{len(values)}d", *values) or None]


def integers(*values):
    return ["<i8", [len(values)], struct.pack(f"<{len(values)}q", *values) or None]


def flags(*values):
    return ["|b1", [len(values)], bytes(values) or None]


def version_1(iou_type="bbox", on_object=(), on_detections=(), **options):
    """One dog on image "a". It is found, after a false alarm on image "b" that scores higher."""
    objects = {
        "boxes_xywh": floats([1, 4], 0, 0, 2, 2),
        "labels": integers(7),
        "image_positions": integers(0),
        "areas": floats([1], 4),
        "crowd": flags(0),
        "difficult": flags(0),
    }
    detections = {
        "boxes_xywh": floats([2, 4], 0, 0, 2, 2, 0, 0, 2, 2),
        "scores": floats([2], 0.5, 0.75),
        "labels": integers(7, 7),
        "image_positions": integers(0, 1),
    }
    defaults = dict.fromkeys(
        ["keypoint_sigmas", "iou_thresholds", "area_ranges", "images", "classes", "threads"]
    )
    defaults |= {"box_format": "xywh", "protocol": "coco", "iou_type": iou_type, "max_detections": [5, 50]}
    return {
        "version": 1,
        "options": defaults | {"class_agnostic": False, "score_threshold": 0.6, "diagnose": False} | options,
        "classes": {"ids": [3, 7], "names": ["cat", "dog"]},
        "image_lists": [
            {
                "ids": ["<U1", [3], "abc".encode("utf-32-le")],
                "sizes": floats([3, 2], *[2] * 6),
                "file_names": ["a.jpg", "b.jpg", "c.jpg"],
                "folder": "pictures",
                "fields": {"light": ["day", "night", None]},
                "complete": True,
            }
        ],
        "batches": [
            {
                "image_count": 2,
                "image_ids": ["<U1", [2], "ab".encode("utf-32-le")],
                "image_list": 0,
                "objects": objects | dict(on_object),
                "detections": detections | dict(on_detections),
                "class_names": {7: "dog"},
                "warnings": [["a-code", "from reading"]],
            }
        ],
    }


FULL_MASK = {"size": [2, 2], "counts": b"04"}
SAVED = {
    "1, boxes": version_1(),
    "1, masks": version_1(
        "segm", {"masks": [FULL_MASK]}, {"masks": [FULL_MASK] * 2, "areas": floats([2], 4, 4)}
    ),
    "1, keypoints": version_1(
        "keypoints",
        {"keypoints": floats([1, 1, 3], 1, 1, 2), "keypoint_counts": integers(1)},
        {"keypoints": floats([2, 1, 3], *[1] * 6)},
        keypoint_sigmas=[0.1],
    ),
}


def pickled(state):
    """As pickle writes an object: its class, an empty instance, the state, and the order to apply it."""
    head = pickle.PROTO + b"\2" + pickle.GLOBAL + b"detectval.detection\nEvaluator\n"
    body = pickle.dumps(state, 2)[2:-1]
    return head + pickle.EMPTY_TUPLE + pickle.NEWOBJ + body + pickle.BUILD + pickle.STOP


@pytest.mark.parametrize("name", SAVED)
def test_every_version_opens(name):
    evaluator = pickle.loads(pickled(SAVED[name]))
    result = evaluator.compute()
    assert result.per_class["dog"].ap == pytest.approx(0.5)
    assert list(result.per_class) == ["cat", "dog"]
    assert (result.score_threshold, result.precision.shape[-1]) == (0.6, 2)
    assert ("a-code", "from reading") in result.warnings
    images = result.truth.images
    assert (images.file_names, images.folder) == (("a.jpg", "b.jpg", "c.jpg"), Path("pictures"))
    assert images.fields == {"light": ("day", "night", None)}


@pytest.mark.parametrize("name", SAVED)
def test_the_layout_does_not_change_under_its_version(name):
    state, options = pickle.loads(pickled(SAVED[name])).__getstate__(), SAVED[name]["options"]
    assert state | {"options": {key: state["options"][key] for key in options}} == SAVED[name]


def test_a_state_from_a_big_endian_machine_opens():
    state = version_1(on_detections={"scores": [">f8", [2], struct.pack(">2d", 0.5, 0.75)]})
    assert pickle.loads(pickled(state)).compute().metrics["AP"] == pytest.approx(0.5)


def test_a_state_from_a_later_release_is_refused():
    with pytest.raises(dv.InputError, match="later release"):
        pickle.loads(pickled({"version": 1000}))


def test_a_pickle_names_the_evaluator_and_no_other_class():
    options = {"iou_thresholds": np.linspace(0.5, 0.9, 3), "area_ranges": {"tiny": np.array([0, 9])}}
    listed = dv.Images(range(1000), folder="pictures", fields={"rank": np.arange(1000)})
    evaluator = fed(
        epoch(),
        form=lambda pairs: as_columns(pairs, classes=NAMES, images=listed),
        class_names=NAMES,
        classes=np.arange(2),
        **options,
    )
    content = pickle.dumps(evaluator, 3)
    named = [text for operation, text, _ in pickletools.genops(content) if operation.name == "GLOBAL"]
    assert named == ["detectval.detection Evaluator"]
    assert pickle.loads(content).merge(evaluator).compute().metrics["AP"] == evaluator.compute().metrics["AP"]


@pytest.mark.frameworks
def test_an_epoch_goes_on_from_a_checkpoint_that_torch_loads_with_weights_only():
    import torch

    pairs, checkpoint = epoch(), io.BytesIO()
    torch.save({"evaluator": fed(pairs[:10], batch_size=1)}, checkpoint)
    checkpoint.seek(0)
    with torch.serialization.safe_globals([dv.Evaluator]):
        evaluator = torch.load(checkpoint, weights_only=True)["evaluator"]
    assert stats_of(evaluator.merge(fed(pairs[10:])).compute().metrics) == oracle(pairs).stats.tolist()
