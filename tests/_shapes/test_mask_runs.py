"""The mask kernels against pycocotools, and against plain pixels."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks

import detectval as dv
from detectval._shapes import IOU_TYPES, Comparing, Masks, Ragged
from tests.support.shapes import decode, run_lengths

WIDTH, HEIGHT = 37, 29
coordinates = st.floats(-15, 55) | st.integers(-30, 500).map(lambda n: n / 10) | st.floats(-3000, 3000)
rings = st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=8).map(
    lambda ring: [*sum(ring, ())]
)
stacks = arrays(bool, st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 9)))


def encoded(stack):
    masks = coco_masks.encode(np.asfortranarray(stack.transpose(1, 2, 0), np.uint8))
    return [mask | {"counts": mask["counts"].decode()} for mask in masks]


def all_pairs(iou_type, masks, is_region):
    truth, found = (
        dv.GroundTruth(None, 0, 0, masks=masks),
        dv.Detections(None, np.ones(len(masks)), 0, 0, masks=masks),
    )
    rows, others = np.divmod(np.arange(len(masks) ** 2), len(masks))
    similarity = IOU_TYPES[iou_type].similarity(truth, found, Comparing())
    return similarity(rows, others, is_region[others]).reshape(len(masks), -1)


@settings(max_examples=150)
@given(st.lists(st.lists(rings, min_size=1, max_size=3), min_size=1, max_size=4))
def test_polygons_are_drawn_as_pycocotools_draws_them(polygons):
    masks = Masks.of(polygons).checked([WIDTH, HEIGHT])
    assert masks.run_lengths() == [run_lengths(each, HEIGHT, WIDTH) for each in polygons]


def test_steep_sides_that_pass_exactly_between_two_steps():
    polygons = [[ring.tolist()] for ring in np.random.default_rng(0).integers(-20, 200, (3000, 6)) / 5]
    drawn = Masks.of(polygons).checked([WIDTH, HEIGHT]).run_lengths()
    assert drawn == [run_lengths(each, HEIGHT, WIDTH) for each in polygons]


@pytest.mark.parametrize(("ring_count", "corners"), [(1, 400), (30, 12), (300, 3)])
def test_tangles_that_cross_each_column_many_times(ring_count, corners):
    polygons = np.random.default_rng(0).uniform(-30, 330, (4, ring_count, 1, 2)) + np.random.default_rng(
        1
    ).normal(0, 400 / ring_count**0.7, (4, ring_count, corners, 2))
    polygons = polygons.reshape(4, ring_count, -1).tolist()
    expected = [run_lengths(each, 280, 300) for each in polygons]
    masks, crowd = Masks.of(polygons).checked([300, 280]), np.array([0, 0, 0, 1], bool)
    assert masks.run_lengths() == expected
    np.testing.assert_array_equal(masks.areas(), coco_masks.area(expected))
    np.testing.assert_array_equal(all_pairs("segm", masks, crowd), coco_masks.iou(expected, expected, crowd))


def test_damage_is_found_wherever_it_lies_in_a_long_text():
    mask = run_lengths([[2, 10, 18, 1, 35, 12, 20, 27]], HEIGHT, WIDTH)
    text = mask["counts"]
    assert Masks.of([mask]).areas() == coco_masks.area([mask])
    for at in range(len(text)):
        for character in "/p\x10\x7f":  # none is in the alphabet
            with pytest.raises(dv.InputError, match="damaged"):
                Masks.of([mask | {"counts": text[:at] + character + text[at + 1 :]}]).areas()
    negative = "111" + "0000MM0000660000MM00"  # the differences take runs below 0, and the sum stays right
    runs = [1, 1, 1]
    for character in negative[3:]:
        runs.append(runs[-2] + (ord(character) - 48 ^ 16) - 16)
    assert min(runs) < 0 < sum(runs)
    with pytest.raises(dv.InputError, match="damaged"):
        Masks.of([{"size": [1, sum(runs)], "counts": negative}]).areas()


@given(stacks)
def test_text_areas_bounds_and_iou_are_pycocotools(stack):
    expected, masks, crowd = encoded(stack), Masks.from_pixels(stack), np.arange(len(stack)) % 2 == 1
    assert masks.run_lengths() == expected
    np.testing.assert_array_equal(masks.areas(), stack.sum(axis=(1, 2)))
    np.testing.assert_array_equal(masks.bounds(), coco_masks.toBbox(expected))
    np.testing.assert_array_equal(all_pairs("segm", masks, crowd), coco_masks.iou(expected, expected, crowd))


@given(stacks)
def test_bitmaps_go_out_and_come_back(stack):
    masks = Masks.from_pixels(stack)
    placed = [masks.bitmap(row) for row in range(len(stack))]
    back = Masks.from_bitmaps([each[0] for each in placed], [each[1:] for each in placed], stack.shape[:0:-1])
    assert back.run_lengths() == encoded(stack)


def test_a_bitmap_is_cut_at_the_edges_of_its_image():
    masks = Masks.from_bitmaps([np.ones((4, 4), bool)] * 3, [[-1, -2], [8, 5], [-9, 0]], [10, 6])
    np.testing.assert_array_equal(masks.bounds(), [[0, 0, 3, 2], [8, 5, 2, 1], [0, 0, 0, 0]])


def test_traced_polygons_draw_the_same_pixels():
    stack = np.zeros((1, HEIGHT, WIDTH), np.uint8)
    cv2.ellipse(stack[0], (12, 14), (10, 5), 40, 0, 360, 1, -1)
    stack[0, 0, 36] = stack[0, 20:29, 30] = 1
    traced = [ring.ravel().tolist() for ring in Masks.from_pixels(stack).polygons(0)]
    np.testing.assert_array_equal(decode(run_lengths(traced, HEIGHT, WIDTH)), stack[0])


@given(stacks)
def test_scaling_run_lengths_repeats_their_pixels(stack):
    assert Masks.from_pixels(stack).mapped([2, 3], 0).run_lengths() == encoded(
        stack.repeat(3, 1).repeat(2, 2)
    )


@pytest.mark.parametrize(("height", "width"), [(12, 9), (60, 100), (150, 170), (90, 400)])
def test_boundary_iou_is_that_of_eroded_pixels(height, width):
    noise = np.random.default_rng(height).random((6, 4, 5))
    stack = np.array(
        [cv2.resize(each, (width, height), interpolation=cv2.INTER_CUBIC) > 0.4 for each in noise]
    )
    stack[0] = True
    side = 2 * max(1, round(0.02 * np.hypot(height, width))) + 1
    cores = [cv2.erode(each.view(np.uint8), np.ones((side, side)), borderValue=0) for each in stack]
    whole, edges, crowd = encoded(stack), encoded(stack & ~np.array(cores, bool)), np.arange(6) == 5
    of_masks, of_edges = (coco_masks.iou(each, each, crowd) for each in (whole, edges))
    expected = np.where(crowd, of_masks, np.minimum(of_masks, of_edges))
    np.testing.assert_array_equal(all_pairs("boundary", whole, crowd), expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "bfloat16"])
@pytest.mark.frameworks
def test_only_the_runs_of_a_tensor_come_to_the_host(dtype, monkeypatch):
    import torch

    stack = np.zeros((5, 480, 640), bool)
    stack[1:, 100:300, 50:90] = stack[4, 400:, 600:] = True
    fetched, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: fetched.append(tensor.nbytes) or to_host(tensor))
    masks = Masks.from_pixels(torch.from_numpy(stack).to(getattr(torch, dtype))[:, None])
    assert masks.run_lengths() == encoded(stack)
    assert sum(fetched) == 5 * 40 * 2 * 8


def test_every_form_is_handed_back_as_it_came():
    text = {"size": (2, 3), "counts": "123"}
    parts = [
        Masks.from_text(Ragged(np.frombuffer(b"..123.", np.uint8), np.array([2]), np.array([5])), [[2, 3]]),
        Masks.from_counts(Ragged.of_rows([[1, 0, 0, 2, 3]], np.int64), [[2, 3]]),
        Masks.from_polygons(np.array([0, 0, 3, 0, 3, 2, 0, 2, 1, 1.0]), [8, 2], [2]),
    ]
    mixed = Masks.concatenate(parts)[[2, 0, 1]].checked([3, 2])
    plain = {"size": (2, 3), "counts": [1, 0, 0, 2, 3]}
    assert mixed.public().tolist() == [[[0, 0, 3, 0, 3, 2, 0, 2], [1, 1]], text, plain]
    assert [mask["counts"] for mask in mixed.run_lengths()] == ["06", "123", "123"]


@given(st.text("0123:?@OPQ_`o/pé", max_size=10), st.integers(0, 4))
def test_any_text_is_either_refused_or_fills_its_image(counts, width):
    masks = Masks.of([{"size": [3, width], "counts": counts}])
    try:
        (area,) = masks.areas()
    except dv.InputError:
        return
    assert area == decode({"size": [3, width], "counts": counts}).sum()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (None, "2-D array"),
        ([], "no polygon"),
        ([[0, 0, 5, 0, np.nan, 5]], "NaN"),
        ([[0, 0, "a", 0, 5, 5]], "neither"),
        ({"counts": "123"}, "height and width"),
        ({"size": [2, 3], "counts": [7, -1]}, "do not add up"),
        ({"size": [2, 3], "counts": "12"}, "damaged"),
        ({"size": [2**16, 2**16], "counts": [2**32]}, "pixels"),
        ([[0, 0, 40_000, 1] * 300], "outline that is over"),
    ],
)
def test_a_bad_mask_is_named_but_only_if_it_is_scored(mask, cause):
    masks, sizes = Masks.of([[[0, 0, 4, 0, 4, 4]], mask]), np.array([[40_000, 10.0]] * 2)
    with pytest.raises(dv.InputError, match=f"line 1: the mask .*{cause}"):
        masks.checked(sizes, "line {}".format)
    sizes[1] = np.nan
    assert len(masks.checked(sizes)) == 2


def test_cost_grows_with_neither_the_image_nor_what_lies_outside_it():
    far_apart = [[410, 10, 460, 10, 460, 60, 410, 60], [40800, 10, 40850, 10, 40850, 60, 40800, 60]]
    far_outside = [[-1e6, -1e6, 1e6, -1e6, 1e6, 1e6, -1e6, 1e6]]
    masks = Masks.of([far_apart, far_outside]).checked(np.array([[41_000, 41_000], [200, 150.0]]))
    assert masks.areas().tolist() == [5_000, 30_000]


def test_a_mask_with_huge_bounds_is_outlined_roughly():
    corners = [[0, 0, 500, 0, 500, 500, 0, 500], [40500, 40500, 41000, 40500, 41000, 41000, 40500, 41000]]
    rings = Masks.of([corners]).checked([41_000, 41_000]).drawn().outline(0)
    extents = sorted([*ring.min(axis=0), *ring.max(axis=0)] for ring in rings)
    np.testing.assert_allclose(extents, [[0, 0, 500, 500], [40500, 40500, 41000, 41000]], atol=21)


def test_an_outline_goes_round_holes_too():
    frame = np.ones((1, 6, 7), bool)
    frame[0, 2:4, 2:5] = False
    extents = sorted([*ring.min(axis=0), *ring.max(axis=0)] for ring in Masks.from_pixels(frame).outline(0))
    assert extents == [[0, 0, 7, 6], [2, 2, 5, 4]]
    assert Masks.from_pixels(frame & False).outline(0) == []
