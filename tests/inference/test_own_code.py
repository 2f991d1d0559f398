"""A user's decoder, and a user's function from an image to detections."""

import numpy as np
import pytest
from pycocotools.mask import area

import detectval as dv
from detectval.errors import suppress_warnings
from detectval.inference import load_detector, measure_speed, run
from detectval.timing import Schedule
from tests.support.networks import BOX, NAMES, SCORE, SIZE, grey, write_data_set, write_network

BRIEFLY = Schedule(warmup_calls=0, warmup_seconds=0, min_calls=3, min_seconds=0)
DECODER = """
import pathlib
pathlib.Path(__file__).with_name("ran").touch()

def decode(output, input_size):
    return output[:, 1:] * input_size[0], output[:, 0], [1]

def fails(output):
    raise KeyError("lost")
"""


@pytest.fixture
def run_with(cli, tmp_path):
    truth, images = write_data_set(tmp_path)
    (tmp_path / "head.py").write_text(DECODER)
    output = np.array([[SCORE, *np.divide(BOX, SIZE)]])
    model = write_network(tmp_path / "model.onnx", output, names=NAMES, decoder=f"{tmp_path}/head.py:decode")
    return lambda *flags: cli("run", model, truth, "--images", images, "--no-timing", "--no-resume", *flags)


def test_a_decoder_runs_and_the_labels_are_asked_what_the_flags_leave_open(run_with, tmp_path):
    def tried(*flags):
        document = run_with("--decoder", f"{tmp_path}/head.py:decode", "--json", *flags).document
        assert document["metrics"]["AP"] == pytest.approx(1)
        return set(document["settings"]["model"]["settled_by_labels"])

    assert tried() == {"resize", "channel_order", "divisor", "mean", "std"}
    assert tried("--resize", "stretch", "--divisor", "255") == {"channel_order"}
    assert not tried("--resize", "stretch", "--divisor", "255", "--channel-order", "bgr")


def test_only_the_command_line_may_name_a_decoder(run_with, tmp_path):
    for key in ("decoder", "head"):
        (tmp_path / "settings.yaml").write_text(f"{key}: {tmp_path}/head.py:decode")
        for flags in (["--config", tmp_path / "settings.yaml"], ["--preset", tmp_path / "settings.yaml"], []):
            assert run_with(*flags).status == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "words"),
    [("head.py:fails", "failed: 'lost'"), ("head.py:absent", "no function"), ("head.py", "FILE.py:FUNCTION")],
)
def test_a_faulty_decoder_is_bad_input(run_with, tmp_path, name, words):
    outcome = run_with("--decoder", tmp_path / name)
    assert outcome.status == 2 and words in outcome.stderr


def decoded(**parts):
    twins = {"boxes": [BOX, BOX], "scores": [SCORE, 0.5], "class_ids": [1, 1]}
    options = {"input_size": SIZE, "preprocessing": "centred", "decoder": lambda _: twins | parts}
    return load_detector(lambda tensor: tensor, **options)(grey(0, 128, 128))


def test_a_decoder_may_do_without_nms():
    assert (len(decoded()), len(decoded(nms=False))) == (1, 2)


def test_a_decoders_shapes_come_back_on_the_image():
    assert decoded(keypoints=[[[20, 30]], [[0, 0]]]).keypoints.tolist() == [[[40, 60, 1]]]
    diamond = np.array([[32, 0], [64, 32], [32, 64], [0, 32]])
    assert decoded(corners=[diamond, diamond]).corners.tolist() == [(2 * diamond).tolist()]
    assert area(decoded(masks=np.ones((2, 16, 16), bool)).masks[0]) == 64 * 32


FUNCTIONS = {
    "detections with the truth's ids": lambda image: dv.Detections(
        [[32, 48, 96, 80]], [image.mean() / 255], [20], 0
    ),
    "a tuple with names": lambda image: ([[32, 48, 96, 80]], [image.mean() / 255], ["Dog"]),
    "a dict with positions": lambda image: {
        "boxes": [[32, 48, 96, 80]],
        "scores": [image.mean() / 255],
        "labels": [1],
    },
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_is_run_timed_and_compared(tmp_path, function):
    path, images = write_data_set(tmp_path)
    truth = dv.io.read_ground_truth(path, images=images)
    result = run(truth, function, schedule=BRIEFLY)
    assert result.metrics["AP"] == pytest.approx(1) and "a Python callable" in dv.report.html(result)
    assert measure_speed(function, [grey(0)], schedule=BRIEFLY).timing.fps > 0
    with suppress_warnings():
        comparison = dv.analysis.compare_models(truth, {"one": function, "other": function}, schedule=BRIEFLY)
    assert "other" in dv.report.html(comparison)


def test_a_function_that_finds_nothing_on_some_images(tmp_path):
    path, images = write_data_set(tmp_path)

    def only_bright(image):
        return ([[32, 48, 96, 80]], [image.mean() / 255], ["dog"]) if image.mean() > 128 else ([], [], [])

    result = run(dv.io.read_ground_truth(path), only_bright, images=images, timed=False, checkpoints=tmp_path)
    assert result.metrics["AR100"] == pytest.approx(0.5)
