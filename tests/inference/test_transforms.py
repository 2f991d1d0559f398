"""Preprocessing, its inverse, and tiles."""

import json

import cv2
import numpy as np
import pytest

import detectval as dv
from detectval.inference import load_detector
from detectval.inference._preprocessing import _auxiliary_input, find_image_input
from detectval.inference._runtimes import Port
from tests.support.networks import grey, raw_output, write_data_set, write_light_meter

PLAINLY = {"channel_order": "rgb", "divisor": 255}


def bright_patches(tensor):
    """A network that finds each white region of its input."""
    count, _, stats, _ = cv2.connectedComponentsWithStats((tensor[0, 0] > 0.75).astype(np.uint8))
    boxes = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]).astype(np.float32)
    return boxes[None], np.full((1, count - 1, 1), 0.9, np.float32)


def patch_finder(**options):
    return load_detector(bright_patches, decoder=lambda boxes, scores: (boxes, scores), **PLAINLY, **options)


@pytest.mark.parametrize("resize", ["letterbox", "stretch", "short-side", "crop"])
@pytest.mark.parametrize("size", [(300, 200), (150, 400)])
def test_boxes_come_back_where_the_object_is(resize, size):
    image, (x, y) = grey(0, *size), np.array(size) // 2
    image[y - 30 : y + 20, x - 40 : x + 10] = 255
    found = patch_finder(resize=resize, input_size=640)(image)
    assert found.xyxy == pytest.approx(np.array([[x - 40, y - 30, x + 10, y + 20]]), abs=0.7)


def seen_by_the_network(image, **options):
    inputs = []

    def network(tensor):
        inputs.append(tensor.copy())
        return raw_output("yolov8")[None]

    load_detector(network, input_size=64, **options)(image)
    return inputs[-1][0]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize(
    ("mean", "std"), [("0.2,0.4,0.6", "0.5,0.25,1"), ([51, 102, 153], [127.5, 63.75, 255])]
)
def test_mean_and_std_are_red_green_and_blue_on_either_scale(mean, std, order, channels_last):
    blue_green_red = np.tile(np.uint8([255, 0, 102]), (9, 20, 1))
    options = {"mean": mean, "std": std, "channel_order": order, "channels_last": channels_last}
    tensor = seen_by_the_network(blue_green_red, resize="stretch", **options)
    pixel = tensor[5, 7] if channels_last else tensor[:, 5, 7]
    assert (pixel if order == "rgb" else pixel[::-1]) == pytest.approx([0.4, -1.6, 0.4], abs=1e-6)


@pytest.mark.parametrize(("size", "shape"), [((640, 480), (800, 1067)), ((2000, 500), (333, 1333))])
def test_detr_gets_a_short_side_of_800_and_a_long_one_of_at_most_1333(size, shape):
    shapes = []

    def network(tensor):
        shapes.append(tensor.shape[2:])
        return np.zeros((1, 10, 5), np.float32), np.full((1, 10, 4), 0.5, np.float32)

    load_detector(network, preset="detr")(grey(0, *size))
    assert shapes[-1] == shape


def test_a_second_input_is_told_the_size_in_its_own_order():
    names = ("orig_target_sizes", "im_shape", "scale_factor")
    ports = [Port("images", (1, 3, 32, 64), "float32"), *(Port(name, (None, 2), "int64") for name in names)]
    others = find_image_input(ports, None).others
    assert [_auxiliary_input(port, 1, (64, 32)).tolist() for port in others] == [
        [[64, 32]],
        [[32, 64]],
        [[1, 1]],
    ]


@pytest.mark.parametrize("overlap", [0.1, 0.2, 0.5])
def test_tiles_find_each_object_once_and_whole(overlap):
    image = grey(0, 300, 200)
    boxes = [
        [5, 5, 15, 15],
        [55, 50, 75, 70],
        [100, 120, 190, 140],
        [280, 180, 300, 200],
    ]  # one is over a tile wide
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    found = patch_finder(input_size=64, resize="stretch", tile=64, tile_overlap=overlap)(image)
    assert sorted(found.xyxy.tolist()) == boxes


def test_tiles_run_in_full_batches_across_images():
    sizes = []

    def network(tensor):
        sizes.append(len(tensor))
        return np.stack([raw_output("yolov8")] * len(tensor))

    detector = load_detector(network, input_size=64, batch_size=4, tile=64, tile_overlap=0)
    assert list(map(len, detector.detect([grey(0, 192, 64), grey(0, 128, 64)]))) == [3, 2]
    assert sizes[1:] == [4, 1]


def test_tiles_are_suggested_where_objects_shrink_to_a_few_pixels(cli, tmp_path):
    truth, images = write_data_set(tmp_path, count=1)
    content = json.loads(truth.read_text())
    content["images"][0] |= {"width": 640, "height": 640, "file_name": "large.png"}
    truth.write_text(json.dumps(content))
    cv2.imwrite(str(images / "large.png"), grey(200, 640, 640))
    model = write_light_meter(tmp_path / "model.onnx")
    told = cli("run", model, truth, "--images", images, "--no-timing", "--no-resume").stderr
    assert "--tile 64" in told and "[objects-shrunk]" in told


def test_an_input_that_memory_cannot_hold_is_refused(tmp_path):
    path = write_light_meter(tmp_path / "model.onnx", shape=("n", 3, "h", "w"))
    for options in ({"batch_size": 10**9, "input_size": 640}, {"input_size": 10**6}):
        with pytest.raises(dv.InputError, match="lower --batch or --input-size"):
            load_detector(path, **options)
