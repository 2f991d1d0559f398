import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detectval import InputError, yolo

sizes = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


@pytest.mark.parametrize(
    ("image_size", "convention", "resized_size", "offset"),
    [
        ((500, 333), "ultralytics", (640, 426), (0, 107)),  # 426.24
        ((500, 333), "ultralytics-val", (640, 427), (0, 106)),
        ((335, 500), "ultralytics", (429, 640), (105, 0)),  # 428.8
        ((335, 500), "yolox", (428, 640), (0, 0)),
        ((5000, 1), "yolox", (640, 1), (0, 0)),
    ],
)
def test_each_convention_rounds_and_pads_its_own_way(image_size, convention, resized_size, offset):
    frame = yolo.letterbox(image_size, 640, convention=convention)
    assert (frame.resized_size, frame.offset) == (resized_size, offset)


def test_the_whole_image_maps_to_its_place():
    frame = yolo.letterbox((500, 333), 640)
    np.testing.assert_allclose(frame.to_input([0, 0, 500, 333]), [[0, 107, 640, 533]])
    assert frame.to_image([-5, 0, 700, 640], clip=True).tolist() == [[0, 0, 500, 333]]


@given(sizes, sizes, st.sampled_from(yolo.CONVENTIONS))
def test_the_image_fits_and_the_inverse_is_exact(image_size, input_size, convention):
    frame = yolo.letterbox(image_size, input_size, convention=convention)
    assert (np.add(frame.offset, frame.resized_size) <= input_size).all()
    boxes = np.random.default_rng(0).uniform(0, 1, (5, 4)) * (image_size * 2)
    np.testing.assert_allclose(frame.to_image(frame.to_input(boxes)), boxes, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("convention", yolo.CONVENTIONS)
@pytest.mark.parametrize("shape", [(47, 131), (200, 75), (64, 96), (1, 1)])
def test_preprocess_equals_the_numpy_formula(shape, convention, dtype):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)[:, ::-1]
    batch = np.full((3, 3, 64, 96), 7, dtype)
    frame = yolo.preprocess(image, batch[1], convention=convention)
    assert frame == yolo.letterbox(shape[::-1], (96, 64), convention=convention)

    (left, top), (width, height) = frame.offset, frame.resized_size
    canvas = np.full((64, 96, 3), 114, np.float32)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
    if convention != "yolox":
        canvas = canvas[..., ::-1] / np.float32(1 if dtype is np.uint8 else 255)
    np.testing.assert_array_equal(batch[1], canvas.transpose(2, 0, 1).astype(dtype))
    assert (batch[::2] == 7).all()


@pytest.mark.parametrize("ratio", [2, 3, 4, 5, 7, 9])
@pytest.mark.parametrize("size", [(640, 36), (416, 23), (1280, 7), (333, 9), (4099, 2)])
def test_a_whole_ratio_gives_the_pixels_of_a_bilinear_resize(size, ratio):
    image = np.random.default_rng(0).integers(0, 256, (size[1] * ratio, size[0] * ratio, 3), np.uint8)
    out = np.empty((3, *size[::-1]), np.uint8)
    yolo.preprocess(image, out, channel_order="bgr")
    np.testing.assert_array_equal(out, cv2.resize(image, size).transpose(2, 0, 1))


def test_a_missing_libgl_comes_with_advice(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match="apt-get install libgl1"):
        yolo.preprocess(np.zeros((9, 9, 3), np.uint8), np.empty((3, 8, 8), np.uint8))


@pytest.mark.parametrize("divisor", [1, 127.5, 255, 256, 2**14])
def test_every_pixel_value_rounds_to_float16_as_in_numpy(divisor):
    image = np.arange(768).astype(np.uint8).reshape(16, 16, 3)
    out = np.empty((3, 16, 16), np.float16)
    yolo.preprocess(image, out, channel_order="bgr", divisor=divisor)
    np.testing.assert_array_equal(out, (image.transpose(2, 0, 1) / np.float32(divisor)).astype(np.float16))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": np.zeros((8, 8, 3))}, "uint8"),
        ({"image": np.zeros((8, 8), np.uint8)}, "height, width, 3"),
        ({"image": None}, "image must be"),
        ({"out": np.empty((1, 3, 8, 8), np.float32)}, "3, height, width"),
        ({"out": np.empty((3, 8, 8))}, "float32"),
        ({"out": np.empty((3, 8, 16), np.float32)[..., ::2]}, "contiguous"),
        ({"out": np.frombuffer(bytes(192), np.uint8).reshape(3, 8, 8)}, "writable"),
        ({"convention": "ssd"}, "convention"),
        ({"channel_order": "gbr"}, "channel_order"),
        ({"divisor": 1e9}, "divisor"),
        ({"divisor": 1 / 255}, "divisor"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        yolo.preprocess(**{"image": np.zeros((8, 8, 3), np.uint8), "out": np.empty((3, 8, 8), "f"), **change})
