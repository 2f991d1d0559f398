"""What every member of the table of shapes must do."""

import pickle

import numpy as np
import pytest

import detectval as dv
from detectval._shapes import IOU_TYPES, Comparing
from detectval.data._rows import shape_of

IMAGE = np.array([100.0, 80.0])
BOXES = np.array([[10, 10, 20, 30], [14, 12, 20, 30], [70, 50, 10, 20], [10, 10, 10, 30]], np.float64)
CORNERS = BOXES[:, None, :2] + BOXES[:, None, 2:] * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
# Each shape's way to say the same four rectangles.
SAMPLES = {
    "boxes": BOXES,
    "corners": CORNERS,
    "keypoints": np.insert(CORNERS, 2, 2, axis=2),
    "masks": [[ring.ravel().tolist()] for ring in CORNERS],
}
HOW = Comparing(IMAGE, IMAGE, sigmas=[0.1] * 4)
ROWS, OTHER_ROWS = np.divmod(np.arange(16), 4)


@pytest.fixture(params=IOU_TYPES.values(), ids=list(IOU_TYPES))
def kind(request):
    return request.param


@pytest.fixture
def shapes(kind):
    return kind.shape.of(SAMPLES[kind.shape.field]).checked(IMAGE)


def tables(kind):
    columns = {"boxes": BOXES, kind.shape.field: SAMPLES[kind.shape.field]}
    columns |= {"class_ids": 0, "image_ids": 0, "box_format": "xywh"}
    truth = dv.GroundTruth(**columns, images=dv.Images([0], sizes=[IMAGE]))
    return truth, dv.Detections(**columns, scores=[0.9, 0.8, 0.7, 0.6])


def test_bounds_and_areas_are_those_of_the_rectangles(shapes):
    np.testing.assert_array_equal(shapes.bounds(), BOXES)
    np.testing.assert_array_equal(shapes.areas(), [600, 600, 200, 300])


@pytest.mark.parametrize("rows", [slice(None, None, -2), [3, 0, 0], BOXES[:, 0] == 10, slice(0)])
def test_rows_can_be_taken_joined_and_pickled(shapes, rows):
    joined = pickle.loads(pickle.dumps(shapes.concatenate([shapes[rows], shapes[:0], shapes[1:2]])))
    np.testing.assert_array_equal(joined.bounds(), np.vstack([BOXES[rows], BOXES[1:2]]))
    assert len(joined) == len(joined.public()) == len(BOXES[rows]) + 1


def test_the_public_column_is_what_was_given_and_cannot_be_changed(kind, shapes):
    assert shapes.public().tolist() == np.array(SAMPLES[kind.shape.field]).tolist()
    assert not shapes.public().flags.writeable


def test_fingerprints_tell_rows_apart(shapes):
    first, second, again = shapes[[0, 1, 0]].fingerprints()
    assert first == again != second


def test_an_outline_passes_through_the_corners(shapes):
    assert set(map(tuple, np.vstack(shapes.outline(2)))) == set(map(tuple, CORNERS[2]))


def test_a_pose_with_no_sure_point_is_drawn_whole():
    poses = IOU_TYPES["keypoints"].shape.of(
        [[[1, 2, 0.1], [3, 4, 0]], [[1, 2, 0.1], [3, 4, 0.9]], [[0] * 3] * 2]
    )
    assert [len(poses.outline(row)) for row in range(3)] == [2, 1, 0]


def test_mapping_to_another_frame_and_back(shapes):
    moved = shapes.mapped([2, 3], [[5, 7]] * 3 + [[0, 0]], [300, 300])
    np.testing.assert_array_equal(moved.bounds()[2:], [[145, 157, 20, 60], [20, 30, 20, 90]])
    np.testing.assert_allclose(moved[:3].mapped([1 / 2, 1 / 3], [-5 / 2, -7 / 3], IMAGE).bounds(), BOXES[:3])


@pytest.mark.parametrize("convention", ["coco", "ultralytics"])
def test_similarity_is_one_for_twins_and_nothing_out_of_reach(kind, convention):
    similarity = kind.similarity(*tables(kind), HOW._replace(convention=convention))
    matrix = similarity(ROWS, OTHER_ROWS, np.zeros(16, bool)).reshape(4, 4)
    np.testing.assert_allclose(matrix.diagonal(), 1, atol=1e-3)
    assert 0.05 < matrix[0, 1] < 0.95
    assert matrix[0, 2] < 0.01
    assert (dv.ops.box_iou(*similarity.reach(), box_format="xywh")[matrix >= 0.01] > 0).all()


@pytest.mark.parametrize("floor", [0.1, 0.5, 1.0])
def test_a_floor_changes_nothing_that_reaches_it(kind, floor):
    similarity, is_region = kind.similarity(*tables(kind), HOW), OTHER_ROWS == 1
    exact, quick = (similarity(ROWS, OTHER_ROWS, is_region, each) for each in (0, floor))
    assert ((quick == exact) | ((quick == 0) & (exact < floor))).all()


def test_shapes_that_were_checked_can_be_taken_backwards(kind, shapes):
    truth, found = (
        table.replace_unchecked(**{kind.shape.field: shapes}) if kind.name != "bbox" else table
        for table in tables(kind)
    )
    forwards, backwards = (kind.similarity(truth, each, HOW) for each in (found, found[::-1]))
    np.testing.assert_array_equal(forwards(ROWS, OTHER_ROWS, False), backwards(3 - ROWS, OTHER_ROWS, False))


def test_empty_tables_need_no_shapes(kind):
    similarity = kind.similarity(dv.GroundTruth([], [], []), dv.Detections([], [], [], []), HOW)
    assert similarity(ROWS[:0], ROWS[:0], np.zeros(0, bool)).shape == (0,)


def test_tables_keep_their_shapes_row_for_row(kind):
    _, found = tables(kind)
    joined = dv.Detections.concatenate([found[[2]], found[:0], found[:2]])
    np.testing.assert_array_equal(shape_of(joined, kind.name).checked(IMAGE).bounds(), BOXES[[2, 0, 1]])


def test_perfect_detections_score_one(kind):
    sigmas = {"keypoint_sigmas": HOW.sigmas} if kind.similarity_name == "OKS" else {}
    assert dv.evaluate(*tables(kind), iou_type=kind.name, **sigmas).metrics["AP"] == pytest.approx(1)
