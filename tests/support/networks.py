"""Networks whose right answer is known by construction, and a data set to match."""

import json

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZE = 64
CELLS = 8 * 8 + 4 * 4 + 2 * 2
NAMES = ["cat", "dog", "bird"]
BOX = [16, 24, 48, 40]  # what every network finds on its input, as a dog
SCORE = 0.75
QUICKLY = ["--warmup-calls", 0, "--warmup-seconds", 0, "--min-calls", 3, "--min-seconds", 0]


def raw_output(head, classes=3):
    """One image's output, holding BOX with SCORE for class 1, or for the only class."""
    scores = np.eye(classes)[min(1, classes - 1)]
    if head == "end2end":
        rows = np.zeros((300, 6))
        rows[0] = [*BOX, SCORE, scores.argmax()]
    elif head == "yolov8":
        rows = np.zeros((4 + classes, CELLS))
        rows[:, 9] = [32, 32, 32, 16, *scores * SCORE]
    elif head == "yolov5":
        rows = np.zeros((3 * CELLS, 5 + classes))
        rows[:, 5:] = scores
        rows[9, :5] = [32, 32, 32, 16, SCORE]
    else:
        rows = np.zeros((CELLS, 5 + classes))
        rows[:, 5:] = scores
        rows[3 * 8 + 4, :5] = [0, 1, np.log(4), np.log(2), SCORE]  # row 3, column 4 at stride 8
    return rows.astype(np.float32)


def write_network(
    path, output, *, shape=(1, 3, SIZE, SIZE), dtype=np.float32, gain=None, beside=None, **metadata
):
    """An ONNX file that gives `output + gain * mean of the image` for each image, and perhaps `beside`."""
    gain = np.zeros_like(output) if gain is None else gain
    constants = {"bias": output[None].astype(dtype), "gain": gain[None].astype(dtype)}
    constants["column"] = np.array([-1, *[1] * output.ndim])
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["mean"], axes=[1, 2, 3]),
        helper.make_node("Reshape", ["mean", "column"], ["brightness"]),
        helper.make_node("Mul", ["brightness", "gain"], ["scaled"]),
        helper.make_node("Add", ["scaled", "bias"], ["output"]),
    ]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    outputs = [helper.make_tensor_value_info("output", element, [shape[0], *output.shape])]
    if beside is not None:
        constants["second"] = beside[None].astype(dtype)
        nodes.append(helper.make_node("Identity", ["second"], ["beside"]))
        outputs.append(helper.make_tensor_value_info("beside", element, [1, *beside.shape]))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("images", element, shape)],
        outputs,
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def write_light_meter(path, **options):
    """A yolov8 network that scores BOX by the brightness of its input."""
    output, gain = raw_output("yolov8"), np.zeros((7, CELLS), np.float32)
    output[5, 9], gain[5, 9] = 0, 1
    return write_network(path, output, gain=gain, **options)


def grey(level, width=SIZE, height=SIZE):
    return np.full((height, width, 3), level, np.uint8)


def write_data_set(folder, count=4):
    """Ever brighter images of twice the input's size, each with a dog where the networks find one."""
    (folder / "pictures").mkdir()
    images, annotations = [], []
    for number in range(1, count + 1):
        name = f"größe 图{number}.png"
        (folder / "pictures" / name).write_bytes(cv2.imencode(".png", grey(51 * min(number, 5), 128, 128))[1])
        images.append({"id": number, "file_name": name, "width": 128, "height": 128})
        annotations.append({"id": number, "image_id": number, "category_id": 20, "bbox": [32, 48, 64, 32]})
    categories = [{"id": 10 * (index + 1), "name": name} for index, name in enumerate(NAMES)]
    truth = folder / "truth.json"
    annotations = [{**each, "area": 2048, "iscrowd": 0} for each in annotations]
    truth.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return truth, folder / "pictures"
