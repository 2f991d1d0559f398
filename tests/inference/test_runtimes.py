import subprocess
import sys

import numpy as np
import onnx
import pytest

from detectval import DetectvalWarning, InputError
from detectval.inference import load_detector
from detectval.inference._runtimes import RUNTIMES
from tests.support.networks import BOX, NAMES, grey, raw_output, write_light_meter

BACKENDS = ["onnxruntime", "opencv", "openvino"]


@pytest.fixture
def model(tmp_path):
    return write_light_meter(tmp_path / "größe.onnx", names=NAMES)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("export", "options"),
    [
        ({}, {}),
        ({"shape": (2, 3, 64, 64)}, {}),
        ({"shape": ("n", 3, "h", "w")}, {"batch_size": 2, "input_size": 64}),
        ({"dtype": np.float16}, {}),
    ],
    ids=["static", "static batch", "dynamic", "float16"],
)
def test_each_back_end_runs_each_kind_of_export(tmp_path, backend, export, options):
    path = write_light_meter(tmp_path / "größe.onnx", names=NAMES, **export)
    detector = load_detector(path, backend=backend, threads=1, **options)
    found = detector.detect([grey(102), grey(153), grey(204)])
    assert [each.scores.item() for each in found] == pytest.approx([0.4, 0.6, 0.8], abs=2e-3)
    assert [each.xyxy.tolist() for each in found] == [[BOX]] * 3
    record = detector.record()
    assert (record["backend"], record["device"], record["class_names"]) == (backend, "cpu", NAMES)


def test_openvinos_own_format(model):
    openvino = RUNTIMES["openvino"].load_library()
    openvino.save_model(openvino.Core().read_model(model), model.with_suffix(".xml"), compress_to_fp16=False)
    model.with_name("metadata.yaml").write_text("task: detect\nnames:\n  0: cat\n  1: dog\n  2: bird\n")
    detector = load_detector(model.with_suffix(".xml"))
    assert (detector.spec.backend, list(detector.spec.class_names)) == ("openvino", NAMES)
    assert detector(grey(102)).scores == pytest.approx([0.4], abs=1e-4)
    assert load_detector(model.parent).sha256 == detector.sha256
    with pytest.raises(InputError, match="only the openvino"):
        load_detector(model.with_suffix(".xml"), backend="opencv")


def test_openvino_is_loaded_without_its_telemetry(model):
    code = (
        "import sys, detectval; detectval.inference.load_detector(sys.argv[1], backend='openvino');"
        "assert not [name for name in sys.modules if name.startswith('openvino_telemetry')];"
        "assert sys.modules['openvino'].convert_model"
    )
    assert subprocess.run([sys.executable, "-c", code, model], check=False).returncode == 0


def test_a_plain_install_uses_opencv_unless_more_is_asked_for(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert load_detector(model).spec.backend == "opencv"
    for options in ({"backend": "onnxruntime"}, {"device": "cuda"}):
        with pytest.raises(InputError, match=r"onnxruntime back end is missing.*`gpu`"):
            load_detector(model, **options)


def test_a_quantised_model_does_not_land_on_opencv_unannounced(model, monkeypatch):
    network = onnx.load(model)
    network.graph.node[0].input[0] = "rounded"
    for operator, source, target in (("Dequantize", "steps", "rounded"), ("Quantize", "images", "steps")):
        node = onnx.helper.make_node(f"{operator}Linear", [source, "step", "zero"], [target])
        network.graph.node.insert(0, node)
    for name, value in (("step", np.float32(1 / 255)), ("zero", np.uint8(0))):
        network.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value), name))
    onnx.save(network, model)
    assert load_detector(model).warnings == load_detector(model, backend="opencv").warnings == ()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.warns(DetectvalWarning, match="is quantised"):
        assert [each.code for each in load_detector(model).warnings] == ["quantised-on-opencv"]


@pytest.mark.frameworks
def test_a_torch_module_gets_tensors_of_its_own_precision():
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.output = torch.nn.Parameter(torch.from_numpy(raw_output("yolov8"))[None])

        def forward(self, images):
            assert images.dtype == torch.bfloat16
            return self.output * 1, [images]

    detector = load_detector(Network().bfloat16().eval(), input_size=64)
    assert (detector(grey(0)).xyxy.tolist(), detector.record()["backend"]) == ([BOX], "torch")


@pytest.mark.frameworks
def test_a_module_in_training_runs_in_eval_mode_and_is_handed_back_as_it_was():
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.frozen = torch.nn.BatchNorm2d(3), torch.nn.BatchNorm2d(3).eval()
            self.dropout = torch.nn.Dropout(1.0)

        def forward(self, images):
            self.frozen(self.norm(images))
            return self.dropout(torch.from_numpy(raw_output("yolov8"))[None])

    network = Network()
    detector = load_detector(network, input_size=64)
    assert detector(grey(9)).xyxy.tolist() == [BOX]
    assert [layer.training for layer in network.modules()] == [True, True, False, True]
    assert network.norm.num_batches_tracked == 0
    assert detector.reading[0][:2] == ("module-mode", "eval")
