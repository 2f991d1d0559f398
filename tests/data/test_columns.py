import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detectval as dv
from detectval.data._ids import as_ids, distinct, positions


@pytest.mark.parametrize(
    ("box_format", "box"),
    [("xyxy", [10, 20, 40, 60]), ("xywh", [10, 20, 30, 40]), ("cxcywh", [25, 40, 30, 40])],
)
def test_boxes_are_xywh_inside(box_format, box):
    truth = dv.GroundTruth(np.array([box], np.uint8), [0], [1], box_format=box_format)
    assert (truth.boxes.tolist(), truth.xyxy.tolist()) == ([[10, 20, 30, 40]], [[10, 20, 40, 60]])
    assert truth.areas.tolist() == [1200]


def test_tables_never_change():
    boxes = np.array([[0.0, 0, 1, 1]])
    found = pickle.loads(pickle.dumps(dv.Detections(boxes, [0.5], 0, 1, box_format="xywh")))
    boxes[0, 0] = 9
    assert found.boxes[0, 0] == 0
    with pytest.raises(ValueError, match="read-only"):
        found.scores[0] = 1
    with pytest.raises(AttributeError, match="immutable"):
        found.scores = None


def test_rows_can_be_picked_and_joined():
    found = dv.Detections(np.ones((3, 4)), [0.1, 0.2, 0.3], 0, [1, 2, 3])
    joined = dv.Detections.concatenate(
        [found[::-2], found[[]], dv.Detections(np.ones((1, 4)), [0.4], 0, "a")]
    )
    assert (joined.scores.tolist(), joined.image_ids.tolist()) == ([0.3, 0.1, 0.4], ["3", "1", "a"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 0, 1]], [1], 0, 1), r"shape \(N, 4\)"),
        (([[0, 0, 1, 1], [0]], [1], 0, 1), "equal length"),
        (([[0, 0, 1, np.nan]], [1], 0, 1), r"boxes\[0\] is not finite"),
        (([[0, 0, 1, 1]], [1, 2], 0, 1), "2 entries for 1 boxes"),
        (([[0, 0, 1, 1]], ["high"], 0, 1), "real numbers"),
        (([[0, 0, 1, 1]], [1], [0.5], 1), "whole number"),
        (([[0, 0, 1, 1]] * 2, [1, 1], 0, [1]), "1 entries for 2 boxes"),
    ],
)
def test_bad_columns(arguments, cause):
    with pytest.raises(dv.InputError, match=cause):
        dv.Detections(*arguments)


@pytest.mark.parametrize(
    ("given_ids", "kept"),
    [
        ([1.0, 2], [1, 2]),
        ([2**64 - 1, -1], [str(2**64 - 1), "-1"]),
        ([2.0, "a"], ["2", "a"]),
        ([2**62 + 1, 1.0], [2**62 + 1, 1]),
    ],
)
def test_ids_lose_nothing(given_ids, kept):
    assert as_ids(given_ids, "ids").tolist() == kept


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, unique=True), st.sampled_from([1, 5000]))
def test_positions_agree_with_a_list(ids, repeats):
    known = ids[1:]
    found = positions(np.array(ids * repeats), np.array(known))
    assert found.tolist() == [known.index(id_) if id_ in known else -1 for id_ in ids] * repeats


def test_text_and_numbers_agree_unless_that_is_ambiguous():
    assert positions(np.array([7, 8]), np.array(["a", "007"])).tolist() == [1, -1]
    with pytest.raises(dv.InputError, match="could mean"):
        positions(np.array([7]), np.array(["7", "007"]))


@pytest.mark.frameworks
def test_tensors():
    import torch

    boxes = torch.tensor([[0.0, 0, 4, 4]], requires_grad=True)
    found = dv.Detections(
        boxes, torch.tensor([0.5], dtype=torch.bfloat16), [torch.tensor(3)], torch.tensor(1)
    )
    assert (found.scores.tolist(), found.class_ids.tolist(), found.image_ids.tolist()) == ([0.5], [3], [1])


@pytest.mark.parametrize("count", [0, 50, 5000])
@pytest.mark.parametrize("kind", [np.int64, str, object])
def test_distinct_gives_what_numpy_does(count, kind):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 3000, count).repeat(rng.integers(1, 4, count)).astype(kind)
    expected = np.unique(ids, return_index=True, return_inverse=True)
    assert [each.tolist() for each in distinct(ids)] == [each.tolist() for each in expected]
