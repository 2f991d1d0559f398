import cv2
import numpy as np
import pytest

from detectval import InputError
from detectval.inference import load_detector, run_classifier
from tests.support.networks import QUICKLY, grey, write_network

NAMES = ["night", "dusk", "day", "a", "b", "c", "a"]
LEVELS = {"night": [0, 20, 128], "dusk": [120, 130], "day": [255]}  # one night is taken for dusk


def write_classifier(path, **metadata):
    """The logit of a class falls with the square of the distance from its brightness, 0, 0.5 or 1."""
    centres = np.array([0, 0.5, 1, 5, 6, 7, 8], np.float32)
    return write_network(path, -10 * centres**2, gain=20 * centres, **metadata)


@pytest.fixture
def model(tmp_path):
    return write_classifier(tmp_path / "model.onnx", names=NAMES, task="classify")


@pytest.fixture
def root(tmp_path):
    for name, levels in LEVELS.items():
        (folder := tmp_path / "set" / "val" / name).mkdir(parents=True)
        for level in levels:
            cv2.imwrite(str(folder / f"{level}.png"), grey(level, 100, 70))
    return tmp_path / "set"


def test_run_gives_top_1_top_5_the_confusions_and_fps(cli, model, root, tmp_path):
    flags = ["--save", tmp_path / "saved.json", "--html", tmp_path / "report.html", *QUICKLY]
    document = cli("run", model, root, *flags, "--json").document
    metrics = document["metrics"]
    assert (metrics["top1_accuracy"], metrics["top5_accuracy"]) == pytest.approx((5 / 6, 1)) and metrics[
        "fps"
    ] > 0
    assert document["classes"][:3] == NAMES[:3]
    assert {"question": "scenario", "answer": "image-classification", "by": "file"} in document["reading"]
    assert "action-recognition" not in (tmp_path / "report.html").read_text("utf-8")
    assert [row[:3] for row in document["confusion"][:3]] == [[2, 1, 0], [0, 2, 0], [0, 0, 1]]
    assert cli("classify", tmp_path / "saved.json", "--json").document["metrics"][
        "accuracy"
    ] == pytest.approx(5 / 6)


@pytest.mark.may_warn("undefined-metric")
def test_a_split_or_its_own_folder(model, root):
    classifier = load_detector(model, purpose="validation")
    for result in (
        run_classifier(root / "val", classifier, timed=False),
        run_classifier(root, classifier, split="val", timed=False),
    ):
        assert (result.report.count, result.class_rule) == (6, "name")
    with pytest.raises(InputError, match="no split 'test'"):
        run_classifier(root, classifier, split="test")
    with pytest.raises(InputError, match="a folder for each class"):
        run_classifier(root / "val" / "day", classifier)


def test_flags_for_boxes_are_refused(cli, model, root):
    outcome = cli("run", model, root, "--protocol", "voc07")
    assert outcome.status == 2 and "is a classifier" in outcome.stderr


def test_without_metadata_it_asks_for_a_preset(tmp_path):
    path = write_classifier(tmp_path / "model.onnx")
    with pytest.raises(InputError, match="--preset yolo-cls or --preset imagenet"):
        load_detector(path)
    assert load_detector(path, preset="yolo-cls")(grey(255)).class_ids[0] == 2


def test_logits_that_passed_for_probabilities_are_refused(tmp_path):
    # They are about 0.5 for the image at loading, whose brightness is middling, and -0.5 and 1.5 for white.
    path = write_network(tmp_path / "model.onnx", np.float32([1.5, -0.5]), gain=np.float32([-2, 2]))
    classifier = load_detector(path, preset="yolo-cls")
    with pytest.raises(InputError, match=r"-0\.5 to 1\.5; end it with a softmax"):
        classifier(grey(255))
