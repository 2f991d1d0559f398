"""The device's path on torch's CPU device, held against the host's path."""

import functools
import platform

import cv2
import numpy as np
import pytest

import detectval as dv
from detectval import DetectvalWarning, InputError, demo
from detectval.inference import load_detector, measure_speed
from detectval.inference._device import Resizer
from detectval.timing import Schedule
from tests.support.networks import BOX, CELLS, grey, raw_output, write_light_meter

BRIEF = Schedule(warmup_calls=1, warmup_seconds=0, min_calls=4, min_seconds=0)
PLACES = ("host", "device")
RANDOM = np.random.default_rng(0)


def test_only_torch_has_a_device_path(tmp_path):
    model = write_light_meter(tmp_path / "model.onnx")
    assert load_detector(model).record()["preprocess_on"] == "host"
    with pytest.raises(InputError, match="only torch"):
        load_detector(model, preprocess_on="device")


@pytest.fixture
def torch():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(before)


@pytest.fixture
def module(torch):
    class Module(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function, self.gain = function, torch.nn.Parameter(torch.ones(1))

        def forward(self, images):
            self.seen = images
            return self.function(self, images)

    return lambda function: Module(function).eval()


@pytest.fixture
def giving(torch, module):
    """A module with the same outputs for every image."""

    def giving(*outputs):
        tensors = [torch.tensor(each)[None] for each in outputs]
        return module(lambda _, images: [each.expand(len(images), *each.shape[1:]) for each in tensors])

    return giving


@pytest.fixture
def light_meter(torch, module):
    """It scores BOX by the brightness of its input."""
    output, mark = torch.tensor(raw_output("yolov8"))[None], torch.zeros(1, 7, CELLS)
    output[0, 5, 9], mark[0, 5, 9] = 0, 1
    return module(lambda self, images: output + mark * self.gain * images.mean((1, 2, 3))[:, None, None])


def photo(width, height):
    return cv2.resize(RANDOM.integers(0, 256, (9, 9, 3), np.uint8), (width, height))


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocessing": "yolox", "pad_value": 0},
        {"resize": "stretch", "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.4)},
        {"resize": "crop", "channel_order": "bgr", "mean": (0.4, 0.5, 0.6), "channels_last": True},
        {"resize": "short-side", "batch_size": 1},
        {"interpolation": "area"},
        {"precision": "fp16"},
    ],
    ids=str,
)
def test_the_network_gets_the_hosts_pixels_within_one_level(giving, options):
    locked = photo(40, 30)
    locked.flags.writeable = False
    images = [photo(64, 48), photo(37, 21), photo(100, 30), photo(300, 200), locked, photo(20, 50)[::-1]]
    seen = {}
    for place in PLACES:
        options = {"batch_size": 2} | options
        detector = load_detector(giving(raw_output("yolov8")), input_size=64, preprocess_on=place, **options)
        batches = (images[at : at + detector.batch_size] for at in range(0, 6, detector.batch_size))
        tensors = (detector.stages()["preprocess"](batch)[0].tensors["images"] for batch in batches)
        seen[place] = [np.asarray(tensor, np.float32) for tensor in tensors]
        assert detector.record()["preprocess_on"] == place
    level = 1 / detector.spec.divisor / min(detector.spec.std)
    for host, device in zip(*seen.values(), strict=True):
        assert host.shape == device.shape
        assert np.abs(host - device).max() <= 1.1 * level
        assert np.abs(host - device).mean() <= 0.2 * level


@pytest.mark.frameworks
def test_the_resize_is_opencvs(torch):
    resize, is_x86 = Resizer(torch.from_numpy), platform.machine().lower() in ("x86_64", "amd64")
    sides = [(1, 1, 9, 7), (64, 48, 32, 24), (90, 60, 30, 20), (640, 427, 608, 406), (500, 375, 640, 480)]
    for width, height, *size in [*sides, *RANDOM.integers(1, 200, (60, 4)).tolist()]:
        pixels = RANDOM.integers(0, 256, (height, width, 3), np.uint8)
        difference = resize(torch.from_numpy(pixels), tuple(size)).numpy() - cv2.resize(pixels, size)
        assert np.abs(difference).max() <= (0 if is_x86 else 1)  # its builds for Arm may round otherwise


def crowded(head, extra=0):
    """A table in which many rows and classes pass, some with the same score."""
    rows = CELLS * (3 if head == "yolov5" else 1)
    boxes = RANDOM.uniform(-1, 1.5, (rows, 4)) if head == "yolox" else RANDOM.uniform(8, 56, (rows, 4))
    scores = RANDOM.integers(0, 17, (rows, 3 if head == "yolov8" else 4)) / 16
    table = np.hstack([boxes, scores, RANDOM.uniform(-1, 1, (rows, extra))]).astype(np.float32)
    return np.ascontiguousarray(table.T) if head == "yolov8" else table


@pytest.mark.frameworks
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("threshold", [0.25, 1])
@pytest.mark.parametrize(
    ("head", "task", "outputs"),
    [
        ("yolov8", "detect", [crowded("yolov8")]),
        ("yolov8", "detect", [crowded("yolov8").astype(np.float16)]),
        ("yolov5", "detect", [crowded("yolov5"), np.zeros((3, 8, 8, 8), np.float32)]),
        ("yolox", "detect", [crowded("yolox")]),
        ("yolov8", "pose", [crowded("yolov8", 6)]),
        ("yolov8", "obb", [crowded("yolov8", 1)]),
        ("yolov8", "segment", [crowded("yolov8", 8), RANDOM.normal(size=(8, 16, 16)).astype(np.float32)]),
        ("end2end", "detect", [raw_output("end2end")]),
    ],
)
def test_sifting_on_the_device_changes_no_detection(giving, head, task, outputs, threshold, multi_label):
    options = {"head": head, "task": task, "score_threshold": threshold, "multi_label": multi_label}
    options |= {"input_size": 64, "batch_size": 2, "class_names": list("abc")}
    images = [photo(64, 48), photo(30, 60), photo(90, 90)]
    found = [load_detector(giving(*outputs), preprocess_on=each, **options).detect(images) for each in PLACES]
    for host, device in zip(*found, strict=True):
        assert bool(len(host)) == (threshold < 1)
        assert device.boxes == pytest.approx(host.boxes, abs=1e-3)
        assert (device.scores.tolist(), device.class_ids.tolist()) == (
            host.scores.tolist(),
            host.class_ids.tolist(),
        )
        for shape in ("masks", "keypoints", "corners"):
            assert np.array_equal(getattr(device, shape), getattr(host, shape))


@pytest.mark.frameworks
def test_each_image_of_a_batch_keeps_its_own_boxes(light_meter):
    detector = load_detector(light_meter, input_size=64, batch_size=3, preprocess_on="device")
    found = detector.detect([grey(level) for level in (0, 102, 0, 204)])
    assert [each.scores.round(3).tolist() for each in found] == [[], [0.4], [], [0.8]]
    assert found[3].xyxy.tolist() == [BOX]


@pytest.mark.frameworks
def test_a_score_that_is_not_a_number_is_not_sifted_away(light_meter):
    detector = load_detector(light_meter, input_size=64, preprocess_on="device")
    light_meter.gain.data[0] = np.nan
    with pytest.raises(InputError, match=r"(?i)nan"):
        detector(grey(0))


@pytest.mark.frameworks
@pytest.mark.parametrize("size", [(640, 640), (639, 639), (500, 375), (1920, 1080)])
def test_little_goes_up_and_less_comes_back(torch, giving, monkeypatch, size):
    output = np.zeros((84, 8400), np.float32)
    output[:4], output[4, :1000] = RANDOM.uniform(20, 600, (4, 8400)), 0.9
    detector = load_detector(giving(output), input_size=640, preprocess_on="device")
    up, back = [], []
    from_numpy, to_numpy = torch.from_numpy, torch.Tensor.numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: up.append(array) or from_numpy(array))
    monkeypatch.setattr(torch.Tensor, "numpy", lambda tensor: back.append(tensor) or to_numpy(tensor))
    assert len(detector.candidates([photo(*size)])[0][0]) == 1000
    assert up[0].dtype == np.uint8
    assert sum(each.nbytes for each in up) <= 1.3e6
    assert 0 < sum(each.nbytes for each in back) <= 50e3


@pytest.mark.frameworks
def test_a_trained_network_keeps_its_ap(torch, module, tmp_path):
    import onnxruntime

    files = demo.write(tmp_path, scenes=12)
    truth, session = dv.io.read_ground_truth(files.truth), onnxruntime.InferenceSession(files.model)
    network = module(lambda _, images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0]))
    options = {
        "input_size": load_detector(files.model).spec.input_size,
        "class_names": list(truth.classes.names),
    }
    # Tiles are smaller than the input, so it is the device that resizes them.
    options |= {"purpose": "validation", "tile": 280}
    host, device = (
        dv.inference.run(
            truth, load_detector(network, preprocess_on=each, **options), images=files.images, timed=False
        )
        for each in PLACES
    )
    assert host.metrics["AP"] > 0.3
    assert device.metrics["AP"] == pytest.approx(host.metrics["AP"], abs=0.003)


@pytest.mark.frameworks
def test_precision_and_threads_are_those_in_effect(torch, light_meter):
    record = load_detector(light_meter, input_size=64, precision="fp16").record()
    assert (record["precision"], record["threads"], record["parameters"]) == ("fp16", 1, 1)
    assert light_meter.gain.dtype == torch.float32
    record = load_detector(light_meter, input_size=64, threads=3).record()
    assert (record["precision"], record["threads"], torch.get_num_threads()) == ("fp32", 3, 3)


@pytest.fixture
def cuda(torch, monkeypatch):
    from tests.support.cuda import Cuda

    return Cuda(monkeypatch)


def scores_of(detector, *levels):
    return [each.scores.round(3).item() for each in detector.detect([grey(level) for level in levels])]


@pytest.mark.frameworks
@pytest.mark.parametrize("place", PLACES)
def test_full_batches_are_replayed_from_one_graph(cuda, light_meter, place):
    detector = load_detector(light_meter, input_size=64, batch_size=2, preprocess_on=place)
    assert scores_of(detector, 102, 153, 204, 255, 102) == [0.4, 0.6, 0.8, 1.0, 0.4]
    assert (cuda.captures, cuda.replays, cuda.debugging) == (1, 3, None)  # one replay is the check
    assert detector.record()["backend_settings"]["cuda_graph"] is True
    with dv.errors.suppress_warnings():
        assert measure_speed(detector, [grey(0)], schedule=BRIEF).metrics["network_ms"] == pytest.approx(2)


@pytest.mark.frameworks
def test_a_graph_follows_the_weights(torch, cuda, light_meter):
    detector = load_detector(light_meter, input_size=64)
    assert scores_of(detector, 204) == [0.8]
    light_meter.gain.data *= 0.5
    assert (scores_of(detector, 204), cuda.captures) == ([0.4], 1)
    light_meter.gain.data = torch.tensor([0.75])
    assert (scores_of(detector, 204), cuda.captures) == ([0.6], 2)


@pytest.mark.frameworks
@pytest.mark.parametrize("reason", ["branches", "has a hook", "is graphed", "is told not to"])
def test_what_a_graph_would_get_wrong_is_never_captured(torch, cuda, light_meter, reason):
    plain, options = light_meter.function, {"cuda_graph": reason != "is told not to"}
    if reason == "branches":
        light_meter.function = lambda self, images: plain(self, images if images.max() > 0 else images + 1)
    elif reason == "has a hook":
        light_meter.register_forward_hook(lambda *_: None)
    elif reason == "is graphed":
        light_meter.graphs = {"one": torch.cuda.CUDAGraph()}
    detector = load_detector(light_meter, input_size=64, backend_options=options)
    assert (scores_of(detector, 102, 204), cuda.captures, cuda.debugging) == ([0.4, 0.8], 0, None)
    assert detector.record()["backend_settings"]["cuda_graph"] is False


@pytest.mark.frameworks
def test_a_graph_that_misses_part_of_the_work_is_dropped(torch, cuda, light_meter):
    plain = light_meter.function
    light_meter.function = lambda self, images: plain(self, torch.from_numpy(images.numpy()[..., :32].copy()))
    halves = np.hstack([grey(102, width=32), grey(204, width=32)])
    detector = load_detector(light_meter, input_size=64)
    assert [each.scores.round(3).item() for each in detector.detect([halves, halves[:, ::-1]])] == [0.4, 0.8]
    assert (cuda.captures, detector.record()["backend_settings"]["cuda_graph"]) == (1, False)


@pytest.mark.frameworks
def test_fp32_turns_tf32_off_for_the_call_only(torch, cuda, light_meter):
    plain, allowed = light_meter.function, []
    light_meter.function = lambda *given: allowed.append(torch.backends.cudnn.allow_tf32) or plain(*given)
    for precision in (None, "fp32"):
        load_detector(light_meter, input_size=64, precision=precision)
    assert (allowed, torch.backends.cudnn.allow_tf32) == ([True, False], True)


@pytest.mark.frameworks
def test_fp32_works_after_the_user_has_set_torchs_newer_switch(torch, cuda, light_meter, request):
    matmul, plain, seen = torch.backends.cuda.matmul, light_meter.function, []
    request.addfinalizer(functools.partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    light_meter.function = lambda *given: seen.append(matmul.fp32_precision) or plain(*given)
    load_detector(light_meter, input_size=64, precision="fp32")
    assert (seen, matmul.fp32_precision) == (["ieee"], "tf32")


@pytest.mark.frameworks
def test_a_frozen_file_cannot_change_its_precision(torch, tmp_path):
    class Constant(torch.nn.Module):
        def forward(self, images):
            return torch.tensor(raw_output("yolov8"))[None] + 0 * images.mean()

    with pytest.warns(Warning):  # that tracing keeps constants, and that TorchScript is deprecated
        torch.jit.freeze(torch.jit.trace(Constant().eval(), torch.zeros(1, 3, 64, 64))).save(
            tmp_path / "m.torchscript"
        )
    with pytest.warns((DetectvalWarning, DeprecationWarning)):
        detector = load_detector(
            tmp_path / "m.torchscript", input_size=64, precision="fp16", preprocess_on="device"
        )
    assert [notice.code for notice in detector.warnings] == ["precision-differs"]
    assert detector(grey(0)).xyxy.tolist() == [BOX]
