"""Labels settle how a model is fed and read. These networks find coloured boxes, if fed right."""

import json
import shlex

import cv2
import numpy as np
import pytest
import yaml

import detectval as dv
from detectval.errors import Stop
from detectval.inference import load_detector, run
from tests.support.networks import (
    BOX,
    NAMES,
    QUICKLY,
    SCORE,
    SIZE,
    raw_output,
    write_data_set,
    write_light_meter,
    write_network,
)

pytestmark = pytest.mark.may_warn("few-images", "equal-scores", "scores-cut", "no-detections")

COLOURS = np.array([[220, 40, 40], [40, 220, 40], [40, 40, 220]])  # RGB, one for each class
IMAGENET = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
PIXELS = {"0..1": (0, 255), "imagenet": IMAGENET, "0..255": (0, 1), "-1..1": (127.5, 127.5)}


def write_scenes(folder, ids=(1, 2, 3), categories=None):
    """Return a truth of twelve images, each with a rectangle of every class."""
    random, images, objects = np.random.default_rng(0), [], []
    for number in range(12):
        pixels = np.full((SIZE, SIZE, 3), 120, np.uint8)
        for slot, label in enumerate(random.permutation(3)):
            x, y, width, height = 21 * slot, *random.integers([0, 8, 20], [30, 20, 34]).tolist()
            pixels[y : y + height, x : x + width] = COLOURS[label]
            box = {"bbox": [x, y, width, height], "category_id": ids[label]}
            objects.append({"id": len(objects) + 1, "image_id": number, **box})
        cv2.imwrite(str(folder / f"{number}.png"), pixels[..., ::-1])
        images.append({"id": number, "file_name": f"{number}.png", "width": SIZE, "height": SIZE})
    categories = categories or [{"id": each, "name": name} for each, name in zip(ids, NAMES, strict=True)]
    content = {"images": images, "annotations": objects, "categories": categories}
    (folder / "truth.json").write_text(json.dumps(content))
    return dv.io.read_ground_truth(folder / "truth.json", images=folder)


def finder(pack, pixels="0..1", order="rgb"):
    """Return a network that packs the corners, scores and classes of what it sees, and counts its calls."""

    def network(tensor):
        network.calls += 1
        mean, std = PIXELS[pixels]
        image = tensor[0].transpose(1, 2, 0)[..., :: 1 if order == "rgb" else -1] * std + mean
        boxes, scores = np.zeros((3, 4), np.float32), np.zeros(3, np.float32)
        for label, colour in enumerate(COLOURS):
            rows, columns = np.nonzero(np.abs(image - colour).max(axis=2) < 5)
            if len(rows):
                boxes[label] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                scores[label] = 0.9 - label / 10
        return pack(boxes, scores, np.arange(3))

    network.calls = 0
    return network


def torchvision(boxes, scores, classes, ids=(1, 2, 3)):
    kept = scores > 0
    return {"boxes": boxes[kept], "labels": np.take(ids, classes[kept]), "scores": scores[kept]}


def rows(*columns):
    return np.column_stack(columns).astype(np.float32)


def queries(boxes, scores, classes, columns):
    logits = np.full((1, 3, 4), -9, np.float32)
    logits[0, classes, columns] = np.where(scores > 0, scores, -9)
    centred = rows((boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]) / SIZE
    return np.where(centred.any(axis=1, keepdims=True), centred, np.float32(0.5))[None], logits


def ap_of(truth, network, **options):
    result = run(truth, load_detector(network, input_size=SIZE, purpose="validation", **options), timed=False)
    return result.metrics["AP"], result


@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize("pixels", PIXELS)
def test_the_pixels_that_a_model_needs_are_found(tmp_path, pixels, order):
    ap, result = ap_of(write_scenes(tmp_path), finder(torchvision, pixels, order))
    assert ap == pytest.approx(1)
    answers = [each for each in result.reading if each.question == "channel-order"]
    assert [each[1:] for each in answers] == [(order, "evidence", "", "")]


@pytest.mark.parametrize(
    "pack",
    [
        lambda b, s, c: rows(0 * c, b[:, [1, 0, 3, 2]], s, c + 1)[None],
        lambda b, s, c: rows(0 * c, b, s, c)[s > 0],
        lambda b, s, c: rows(0 * c, c + 1, s, b / SIZE)[None, None],
        lambda b, s, c: rows(c + 1, s, b / SIZE)[None],
        lambda b, s, c: (rows(b, s)[None], c[None]),
        lambda b, s, c: (s[None], c[None] * np.float32(1), rows(b[:, :2], b[:, 2:] - b[:, :2])[None]),
        lambda b, s, c: (b[None], np.diag(s)[None]),
        lambda b, s, c: queries(b, s, c, c),
        lambda b, s, c: queries(b, s, c, c + 1),
    ],
    ids="efficientdet yolo-nas caffe ncnn mmdeploy unnamed-lists boxes-scores spare background".split(),  # noqa: SIM905
)
def test_outputs_that_were_empty_at_first_are_read_by_the_labels(tmp_path, pack):
    assert ap_of(write_scenes(tmp_path), finder(pack))[0] == pytest.approx(1)


@pytest.mark.parametrize("names", [None, NAMES])
@pytest.mark.parametrize("ids", [(1, 2, 3), (4, 10, 30)])
def test_a_model_may_give_the_truths_own_ids(tmp_path, ids, names):
    network = finder(lambda *found: torchvision(*found, ids))
    assert ap_of(write_scenes(tmp_path, ids), network, class_names=names)[0] == pytest.approx(1)


@pytest.mark.parametrize("first", [0, 1])
def test_roboflows_parent_class_may_have_a_column_or_not(tmp_path, first):
    children = [{"id": n, "name": name, "supercategory": "pets"} for n, name in enumerate(NAMES, 1)]
    truth = write_scenes(tmp_path, categories=[{"id": 0, "name": "pets", "supercategory": "none"}, *children])
    network = finder(lambda b, s, c: queries(b, s, c, c + first), "imagenet")
    ap, result = ap_of(truth, network, preset="rf-detr")
    again, _ = ap_of(truth, network, preset="rf-detr", **result.model["settled_by_labels"])
    assert (ap, again) == pytest.approx((1, 1))


def test_a_flag_is_obeyed_though_another_answer_is_better(tmp_path):
    truth, network = write_scenes(tmp_path), finder(torchvision, "0..255")
    assert ap_of(truth, network)[0] == pytest.approx(1)
    with pytest.raises(Stop, match="RGB / 255"):
        ap_of(truth, network, divisor=255)


def test_a_gain_on_one_object_does_not_overturn_the_usual_answer(tmp_path):
    truth = write_scenes(tmp_path)
    rgb, bgr = finder(torchvision), finder(torchvision, order="bgr")
    first = truth.boxes[0]

    def network(tensor):
        """Takes either order, but misses the first image's first object in RGB."""
        as_bgr = tensor[0, :, SIZE - 1, 0].argmax() == 0
        found = (bgr if as_bgr else rgb)(tensor)
        found["scores"] *= as_bgr | (found["boxes"][:, :2] != first[:2]).any(axis=1)
        return found

    for path in tmp_path.glob("*.png"):
        pixels = cv2.imread(str(path))
        pixels[SIZE - 1, 0] = 255, 0, 0  # a blue pixel shows the order
        cv2.imwrite(str(path), pixels)
    usual, result = ap_of(truth, network)
    assert usual < ap_of(truth, network, channel_order="bgr")[0] == pytest.approx(1)
    assert ("channel-order", "rgb", "default") in [each[:3] for each in result.reading]


def test_a_model_that_finds_nothing_in_any_way_stops(tmp_path):
    network = finder(lambda boxes, scores, classes: torchvision(boxes + SIZE, scores, classes))
    with pytest.raises(Stop, match=r"next to nothing in any of \d+ ways.*--decoder"):
        ap_of(write_scenes(tmp_path), network)


def test_a_model_that_describes_itself_is_not_tried(tmp_path):
    def network(tensor):
        network.calls += 1
        return raw_output("yolov8")[None]

    network.calls, network.names = 0, NAMES
    truth = dv.io.read_ground_truth(write_data_set(tmp_path)[0], images=tmp_path / "pictures")
    assert (ap_of(truth, network)[0], network.calls) == (pytest.approx(1), 1 + len(truth.images))


def test_rf_detrs_metadata_gives_its_names_and_pixels(tmp_path):
    stated = {"class_names": NAMES, "class_id_to_name": dict(enumerate(NAMES)), "resize_antialias": False}
    stated |= {"means": [0.1, 0.2, 0.3], "stds": [0.5] * 3}
    boxes, logits = np.array([[0.5, 0.5, 0.5, 0.25]]), np.array([[-9, 2, -9, 5]])
    model = write_network(tmp_path / "rf.onnx", boxes, beside=logits, rfdetr_inference=json.dumps(stated))
    detector = load_detector(model)
    found, spec = detector(np.zeros((SIZE, SIZE, 3), np.uint8)), detector.spec
    assert (spec.class_names, spec.mean, spec.divisor) == (tuple(NAMES), (0.1, 0.2, 0.3), 255)
    assert (found.xyxy.tolist(), found.class_ids.tolist()) == ([BOX], [1])


@pytest.fixture
def efficientdet(tmp_path):
    """Return the arguments for a file whose rows have y before x, and classes from 1."""
    truth, images = write_data_set(tmp_path, 6)
    table = np.outer(np.eye(9)[0], [0, *np.take(BOX, [1, 0, 3, 2]), SCORE, 2])
    return write_network(tmp_path / "model.onnx", table), truth, "--images", images


def test_the_printed_flags_serve_predict(cli, efficientdet, tmp_path):
    model, *_, images = efficientdet
    assert "`detectval run` on a few labelled images" in cli("predict", model, images).stderr
    assert cli("fps", model, *QUICKLY).status == 0
    document = cli("run", *efficientdet, "--no-timing", "--no-resume", "--json").document
    (flags,) = (each["answer"] for each in document["reading"] if each["question"] == "model-flags")
    questions = [each["question"] for each in document["reading"]]
    assert len(questions) == len(set(questions))
    assert cli("predict", model, images, *shlex.split(flags), "--save", tmp_path / "found.json").status == 0
    first = json.loads((tmp_path / "found.json").read_text())[0]
    assert (first["bbox"], first["category_id"]) == ([32, 48, 64, 32], 1)


def test_compare_and_tune_ask_the_labels_too(cli, efficientdet, tmp_path):
    model, truth, *images = efficientdet
    other = write_light_meter(tmp_path / "other.onnx", names=NAMES)
    document = cli("compare", truth, other, model, *images, "--no-timing", "--json").document
    assert [each["metrics"]["AP"]["value"] for each in document["contenders"]] == pytest.approx([1, 1])
    layouts = [each for each in document["reading"] if each["question"] == "model-layout"]
    assert [each["answer"] for each in layouts] == ["image,yxyx,score,class"]
    document = cli("tune", *efficientdet, "--save", tmp_path / "tuned.yaml", "--json").document
    assert [each["by"] for each in document["reading"] if each["question"] == "first-class"] == ["evidence"]
    config = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert (config["model_layout"], config["first_class"]) == ("image,yxyx,score,class", 1)
    assert cli("predict", model, images[1], "--config", tmp_path / "tuned.yaml").status == 0
