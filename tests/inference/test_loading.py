import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

from detectval import DetectvalWarning, InputError
from detectval.inference import load_detector
from tests.support.networks import (
    BOX,
    CELLS,
    NAMES,
    SCORE,
    grey,
    raw_output,
    write_light_meter,
    write_network,
)

HEADS = ["yolov5", "yolov8", "yolox", "end2end"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型.onnx"


@pytest.mark.parametrize("classes", [1, 2, 3, 200])
@pytest.mark.parametrize("head", HEADS)
def test_the_head_is_recognised_without_metadata(path, head, classes):
    detector = load_detector(write_network(path, raw_output(head, classes)))
    found = detector(grey(0))
    assert (detector.spec.head, detector.sources["head"]) == (head, "output")
    assert found.xyxy == pytest.approx(np.array([BOX]))
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([SCORE], [min(1, classes - 1)])


@pytest.mark.parametrize(
    ("head", "corner", "padding", "box"),
    [("yolov8", (16, 0), 114 / 255, [32, 16, 96, 48]), ("yolox", (0, 0), 114, [32, 48, 96, 80])],
)
def test_each_family_gets_its_own_preprocessing(head, corner, padding, box):
    inputs = []

    def network(tensor):
        inputs.append(tensor.copy())
        return raw_output(head)[None]

    found = load_detector(network, input_size=64)(np.tile(np.uint8([255, 0, 51]), (64, 128, 1)))
    tensor = inputs[-1][0]
    assert tensor[:, corner[0], corner[1]] == pytest.approx([255, 0, 51] if head == "yolox" else [0.2, 0, 1])
    assert tensor[:, -1, 0] == pytest.approx(padding)
    assert found.xyxy == pytest.approx(np.array([box]))


@pytest.mark.parametrize(
    ("head", "purpose", "expected"),
    [
        ("yolov8", "validation", (0.001, 0.7, True, True, "ultralytics-val")),
        ("yolov8", "deployment", (0.25, 0.7, False, True, "ultralytics")),
        ("yolox", "validation", (0.001, 0.65, False, False, "yolox")),
    ],
)
def test_family_defaults(path, head, purpose, expected):
    record = load_detector(write_network(path, raw_output(head)), purpose=purpose).record()
    keys = ("score_threshold", "iou_threshold", "multi_label", "clip", "letterbox")
    assert tuple(record[key] for key in keys) == expected


def test_metadata_gives_names_and_the_size_of_a_dynamic_export(path):
    write_light_meter(path, shape=("n", 3, "h", "w"), names=dict(enumerate(NAMES)), imgsz=[32, 96])
    detector = load_detector(path)
    assert (detector.spec.class_names, detector.input_shape) == (tuple(NAMES), (1, 3, 32, 96))
    overridden = load_detector(path, input_size=(64, 128), class_names=["a", "b", "c"])
    assert (overridden.spec.class_names, overridden.input_shape) == (("a", "b", "c"), (1, 3, 128, 64))
    assert overridden.sources["input_size"] == overridden.sources["class_names"] == "given"


def test_an_unknown_size_is_assumed_aloud(path):
    detector = load_detector(write_light_meter(path, shape=(1, 3, -1, -1)))
    assert detector.spec.input_size == (640, 640)
    assert [each[:3] for each in detector.reading if each.note] == [("input-size", "640x640", "default")]


def test_a_spec_loads_the_same_detector_elsewhere(path):
    detector = load_detector(write_light_meter(path), purpose="validation", nms="diou")
    twin = load_detector(pickle.loads(pickle.dumps(detector.spec)))
    assert twin.record() | {"sources": None} == detector.record() | {"sources": None}
    assert twin(grey(51)).scores == pytest.approx([0.2], abs=1e-4)


def test_candidates_and_adjusted_settings_need_no_second_load(path):
    detector = load_detector(write_light_meter(path), score_threshold=0.1)
    ((candidates, letterbox),) = detector.candidates([grey(51, 128, 128)])
    assert candidates.select(letterbox=letterbox).xyxy.tolist() == [[2 * side for side in BOX]]
    assert len(detector.adjusted(score_threshold=0.3)(grey(51))) == 0
    with pytest.raises(InputError, match="without loading again"):
        detector.adjusted(head="yolox")


def test_a_decoded_yolox_is_ambiguous_until_told(path):
    write_network(path, raw_output("yolov5")[:CELLS])
    with pytest.raises(InputError, match="does not say how its images are prepared"):
        load_detector(path)(grey(0))
    detector = load_detector(path, head="yolov5", preprocessing="yolox")
    assert (detector.spec.channel_order, detector.warnings) == ("bgr", ())
    assert detector(grey(0)).xyxy.tolist() == [BOX]


def test_a_head_that_is_given_against_the_evidence_is_obeyed_with_a_note(path):
    detector = load_detector(write_network(path, raw_output("yolox")), head="yolov5")
    (decision,) = (each for each in detector.reading if each.question == "head")
    assert (detector.spec.head, decision.by) == ("yolov5", "user") and "like a yolox head" in decision.note


def test_built_in_nms_is_pointed_out_for_validation(path):
    write_network(path, raw_output("end2end"), args={"nms": True})
    with pytest.warns(DetectvalWarning, match="NMS inside"):
        assert [each.code for each in load_detector(path, purpose="validation").warnings] == ["built-in-nms"]


@pytest.mark.parametrize(
    ("output", "export", "options", "words"),
    [
        (np.zeros(1000), {}, {}, "not a detector"),
        (np.zeros((21, 64, 64)), {}, {}, "not a detector"),
        (np.random.default_rng(0).normal(size=(197, 384)), {}, {}, "not a detector"),
        (np.tile([0.5, 0.5, -1, 2, 0.1, 0.1], (252, 1)), {}, {}, "undecoded"),
        (raw_output("yolov8") * 50, {}, {}, "scores in 0..1"),
        (raw_output("yolov8") * np.nan, {}, {}, "not finite"),
        (raw_output("yolov8"), {"task": "pose", "names": NAMES}, {}, "keypoints begin"),
        (raw_output("yolov8"), {"task": "depth"}, {}, "'depth'"),
        (raw_output("yolov8"), {"shape": (1, 5, 64, 64)}, {}, "5 channels"),
        (raw_output("yolov8"), {}, {"head": "end2end"}, "fits .*yolov8"),
        (raw_output("yolov8"), {}, {"class_names": ["cat"]}, "1 class names.*3 classes"),
        (raw_output("yolov8"), {}, {"input_size": 128}, "64x64, not 128x128"),
        (raw_output("yolov8"), {}, {"batch_size": 2}, "batches of 1, not 2"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(path, output, export, options, words):
    with pytest.raises(InputError, match=f"{path.name}.*{words}"):
        load_detector(write_network(path, output, **export), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"conf": 0.5},
        {"threads": 0},
        {"head": "v8"},
        {"score_threshold": float("nan")},
        {"divisor": float("inf")},
        {"std": [1, 0, 1]},
        {"input_size": 63.5},
        {"trust": "no"},
        {"class_names": "cat"},
        {"class_names": [True, "b", "c"]},
    ],
)
def test_bad_options(path, options):
    with pytest.raises(InputError):
        load_detector(write_light_meter(path), **options)


def test_one_image_is_not_taken_for_several(path):
    detector = load_detector(write_light_meter(path))
    for one in (grey(200), "street.jpg", path):
        with pytest.raises(InputError, match="list of images"):
            detector.detect(one)
    assert [len(found) for found in detector.detect(np.stack([grey(200), grey(0)]))] == [1, 0]


def test_a_callable_may_carry_its_class_names():
    def network(tensor):
        return raw_output("yolov8")[None]

    network.names = dict(enumerate(NAMES))
    assert load_detector(network, input_size=64).spec.class_names == tuple(NAMES)


def test_damaged_files(path):
    whole = write_light_meter(path).read_bytes()
    for content in (b"\xff" * 99, whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="the models that run are ONNX"):
            load_detector(path)
    with pytest.raises(InputError, match="is a folder"):
        load_detector(path.parent)


def test_weights_in_another_file_count_towards_the_hash(path):
    hashes = set()
    for output in (raw_output("yolov8"), raw_output("yolov8") * 0.9):
        path.with_name("weights").unlink(missing_ok=True)
        onnx.save(
            onnx.load(write_network(path, output)), path, save_as_external_data=True, location="weights"
        )
        hashes.add(load_detector(path).sha256)
    assert len(hashes) == 2


def test_a_decoder_of_ones_own_gets_every_output():
    def network(tensor):
        return np.float32([[BOX]]), np.float32([[[0.1, SCORE]]])

    detector = load_detector(network, head=lambda boxes, scores: (boxes, scores), input_size=64)
    guesses = [each.question for each in detector.reading if "is a guess" in each.note]
    assert guesses == ["resize", "channel-order", "divisor"]
    found = detector(grey(0))
    assert (found.xyxy.tolist(), found.class_ids.tolist()) == ([BOX], [1])


@pytest.mark.parametrize(
    ("name", "head", "size"), [("yolox_nano", "yolox", 416), ("yolov8n_int8", "yolov8", 640)]
)
def test_real_outputs_are_recognised(data, name, head, size):
    for output in np.load(data / "heads" / f"{name}.npz")["output"]:
        assert load_detector(lambda _, output=output: output[None], input_size=size).spec.head == head


def test_numpys_numbers_serve_as_options(path):
    options = {"threads": np.int64(1), "score_threshold": np.float32(0.5), "input_size": np.array([64, 64])}
    spec = load_detector(write_light_meter(path), **options, clip=np.False_, multi_label=1).spec
    assert (spec.threads, spec.score_threshold, spec.input_size) == (1, 0.5, (64, 64))
    assert (spec.clip, spec.multi_label) == (False, True)


def test_an_option_wins_over_a_preset_even_with_its_usual_value(path, tmp_path):
    (preset := tmp_path / "mine.yaml").write_text("nms: diou\nnms-iou: 0.4\ninput_size: 64x64\n")
    spec = load_detector(write_light_meter(path), preset=preset, nms="greedy").spec
    assert (spec.nms, spec.iou_threshold) == ("greedy", 0.4)


def test_help_loads_no_numpy():
    code = "import sys; from detectval.cli import main; main(['run', '-h'], standalone_mode=False); "
    assert not subprocess.run([sys.executable, "-c", code + "assert 'numpy' not in sys.modules"]).returncode
