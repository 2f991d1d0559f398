import numpy as np
import pytest

from detectval import InputError, yolo

TRUTH = [[0, 0, 10, 10], [6, 0, 10, 10]]  # centres (5, 5) and (8, 5)
BOXES = [
    [0, 0, 10, 10],  # holds both centres
    [4, 0, 10, 10],  # holds both, and fits the second better
    [0, 0, 5, 10],  # has the first on its edge
    [0, 0, 4, 10],  # overlaps, but holds no centre
    [5.5, 0, 7.9, 10],  # lies between the centres
]


def test_objectness_asks_for_a_centre():
    assert yolo.objectness(TRUTH, BOXES).tolist() == [1, 1, 1, 0, 0]


def test_confidence_is_the_best_iou_among_those_objects():
    assert yolo.confidence(TRUTH, BOXES) == pytest.approx([1, 4 / 6, 0.5, 0, 0])


def test_a_closer_object_whose_centre_is_outside_does_not_count():
    assert yolo.confidence([[0, 0, 22, 10], [1, 1, 2, 2]], [[0, 0, 10, 10]]) == pytest.approx([0.01])


def test_an_object_without_area_still_has_a_centre():
    assert yolo.objectness([[5, 5, 0, 0]], [[5, 5, 2, 2]], box_format="cxcywh").tolist() == [1]


def test_no_objects_or_no_boxes():
    assert yolo.confidence([], BOXES).tolist() == [0] * 5
    assert yolo.confidence(TRUTH, []).shape == (0,)
    assert yolo.true_class_scores([], [], BOXES, class_count=2).tolist() == [[0, 0]] * 5


def test_true_class_scores_put_the_confidence_under_the_class():
    expected = [[0, 0, 1], [4 / 6, 0, 0], [0, 0, 0.5], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(yolo.true_class_scores(TRUTH, [2, 0], BOXES, class_count=3), expected)


@pytest.mark.parametrize(
    ("confidence", "probabilities", "expected"),
    [
        ([0.8, 0.5], [[0.5, 0.25], [1, 0]], [[0.4, 0.2], [0.5, 0]]),
        ([[0.8], [0.5]], [[0.5, 0.25], [1, 0]], [[0.4, 0.2], [0.5, 0]]),
        ([0.8, 0.5], [0.5, 1], [0.4, 0.5]),
        (0.8, [0.5, 0.25], [0.4, 0.2]),
    ],
)
def test_class_scores(confidence, probabilities, expected):
    assert yolo.class_scores(confidence, probabilities).tolist() == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: yolo.class_scores([0.5], [[2.5, -1]]), "sigmoid"),
        (lambda: yolo.class_scores([0.5, 0.5], np.zeros((3, 2))), "a row for each"),
        (lambda: yolo.true_class_scores(TRUTH, [0, 3], BOXES, class_count=3), "from 0 to 2"),
        (lambda: yolo.true_class_scores(TRUTH, [0], BOXES, class_count=3), "1 entries for 2 boxes"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
