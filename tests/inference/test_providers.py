"""ONNX Runtime's providers, on a mock that follows its interface, and the options of every back end."""

import os
import shutil
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest

from detectval import DetectvalWarning, InputError
from detectval.errors import suppress_warnings
from detectval.inference import load_detector, measure_speed
from detectval.inference._journal import journal_name
from detectval.inference._runtimes._onnx_file import read_onnx_header
from detectval.timing import Schedule
from tests.support.exports import write_ncnn, write_tflite
from tests.support.networks import BOX, CELLS, NAMES, grey, raw_output, write_light_meter
from tests.support.nvml import Card, Nvml

BRIEF = Schedule(warmup_calls=1, warmup_seconds=0, min_calls=4, min_seconds=0)
CPU = "CPUExecutionProvider"


@pytest.fixture
def model(tmp_path):
    """It reads the size of its batch from its input, as dynamic exports do."""
    path = write_light_meter(tmp_path / "model.onnx", shape=("n", 3, 64, 64), names=NAMES)
    network = onnx.load(path)
    for place, node in enumerate(network.graph.node):
        node.name = f"{node.op_type}_{place}"
    network.graph.node.extend(
        [
            onnx.helper.make_node("Shape", ["images"], ["shape"], "sizes"),
            onnx.helper.make_node("Mul", ["shape", "shape"], ["squares"], "squares"),
        ]
    )
    onnx.save(network, path)
    return path


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """The network takes 4 ms of the mock's own time, and each copy 3 ms."""
    state = SimpleNamespace(works=True, binds=True, on_cpu=[], sessions=[], preloaded=False, now=0.0)

    class Options(dict):
        add_session_config_entry = dict.__setitem__

    class Binding:
        def bind_cpu_input(self, name, array):
            state.now += 0.003

        def bind_output(self, name, device_type="cpu", device_id=0):
            if not state.binds:
                raise RuntimeError("no allocator for this device")
            state.bound_to = device_type, device_id

        def synchronize_inputs(self):
            pass

        def synchronize_outputs(self):
            state.now += 0.004

        def copy_outputs_to_cpu(self):
            state.now += 0.003
            return [raw_output("yolov8")[None]]

    class Session:
        io_binding = Binding

        def __init__(self, path, options, providers, enable_fallback):
            self.options, self.falls_back, self.was_preloaded = options, enable_fallback, state.preloaded
            self.providers = {name.removesuffix("ExecutionProvider"): each for name, each in providers}
            state.sessions.append(self)

        def disable_fallback(self):
            self.falls_back = False

        def get_providers(self):
            return [f"{name}ExecutionProvider" for name in self.providers if state.works] + [CPU]

        def get_provider_graph_assignment_info(self):
            assert self.options["session.record_ep_graph_assignment_info"] == "1"
            nodes = [SimpleNamespace(name=name, op_type=operator) for name, operator in state.on_cpu]
            return [SimpleNamespace(ep_name=CPU, get_nodes=lambda: nodes)]

        def run(self, names, feed):
            state.now += 0.010
            return [raw_output("yolov8")[None]]

        def run_with_iobinding(self, binding):
            pass

    def preload_dlls():
        print("Failed to load libcudnn.so.9")
        state.preloaded = True

    state.library = SimpleNamespace(
        __version__="1.30.0",
        get_available_providers=lambda: [
            f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CoreML", "Dml", "CPU")
        ],
        preload_dlls=preload_dlls,
        SessionOptions=Options,
        InferenceSession=Session,
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", state.library)
    monkeypatch.setitem(sys.modules, "pynvml", Nvml(lambda: state.now))
    monkeypatch.setattr("detectval.inference._runtimes._runtime.cache_folder", lambda: tmp_path / "cache")
    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_TF32_OVERRIDE"):
        monkeypatch.delenv(name, raising=False)
    return state


def test_a_gpu_is_loaded_once_with_its_libraries_and_no_fallback(model, gpu, capsys):
    assert load_detector(model, device="TensorRT:1", threads=3).record()["device"] == "tensorrt:1"
    (session,) = gpu.sessions
    assert [(name, each["device_id"]) for name, each in session.providers.items()] == [
        ("Tensorrt", "1"),
        ("CUDA", "1"),
    ]
    assert (session.falls_back, session.options.intra_op_num_threads, session.was_preloaded) == (
        False,
        3,
        True,
    )
    assert (gpu.bound_to, capsys.readouterr().out) == (("cuda", 1), "")


def test_a_fallback_on_loading_or_later_is_an_error(model, gpu):
    detector = load_detector(model, device="cuda")
    gpu.works = False
    for attempt in (lambda: detector(grey(0)), lambda: load_detector(model, device="cuda")):
        with pytest.raises(InputError, match="cannot use 'cuda', and fell back"):
            attempt()


def test_nodes_on_shapes_belong_on_the_cpu(model, gpu):
    gpu.on_cpu = [("sizes", "Shape"), ("squares", "Mul"), ("inserted", "Cast")]
    assert load_detector(model, device="cuda").record()["backend_settings"]["work_on_cpu"] == {}


@pytest.mark.parametrize("node", [("Mul_2", "Mul"), ("fused", "FusedConv")])
def test_work_that_is_left_on_the_cpu_is_announced(model, gpu, node):
    gpu.on_cpu = [("squares", "Mul"), node]
    with pytest.warns(DetectvalWarning, match=f"instead of 'cuda': 1 {node[1]}$"):
        assert [notice.code for notice in load_detector(model, device="cuda").warnings] == ["partly-on-cpu"]
    assert len(gpu.sessions) == 1


@pytest.mark.parametrize(
    ("device", "options", "precision", "passed"),
    [
        ("cuda", {}, "tf32", {}),
        ("cuda", {"precision": "fp32"}, "fp32", {"use_tf32": "0"}),
        ("cuda", {"backend_options": ["use_tf32=0", "prefer_nhwc=1"]}, "fp32", {"prefer_nhwc": "1"}),
        ("tensorrt", {}, "tf32", {"trt_fp16_enable": "False", "trt_engine_cache_enable": "True"}),
        ("tensorrt", {"precision": "fp16"}, "fp16", {"trt_fp16_enable": "True"}),
        ("tensorrt", {"backend_options": {"trt_int8_enable": 1}}, "int8", {"trt_int8_enable": "True"}),
        ("coreml", {}, "fp16", {}),
        ("coreml", {"precision": "fp32"}, "fp32", {"ModelFormat": "MLProgram"}),
        ("dml", {"backend_options": "performance_preference=high"}, None, {"performance_preference": "high"}),
    ],
)
def test_the_precision_in_effect(model, gpu, device, options, precision, passed):
    assert load_detector(model, device=device, **options).record()["precision"] == precision
    assert next(iter(gpu.sessions[0].providers.values())).items() >= passed.items()


@pytest.mark.parametrize(("device", "asked"), [("cuda", "fp16"), ("tensorrt", "fp32")])
def test_a_precision_that_cannot_be_had_is_announced(model, gpu, device, asked):
    with pytest.warns(DetectvalWarning, match=f"runs in tf32 .* not in {asked}"):
        load_detector(model, device=device, precision=asked)


def test_options_go_to_the_provider_that_has_them(model, gpu):
    load_detector(model, device="tensorrt", backend_options={"trt_max_workspace_size": 9, "gpu_mem_limit": 8})
    tensorrt, cuda = gpu.sessions[0].providers.values()
    assert (tensorrt["trt_max_workspace_size"], "gpu_mem_limit" in tensorrt) == ("9", False)
    assert cuda == {"gpu_mem_limit": "8"}
    with pytest.raises(InputError, match="stale boxes"):
        load_detector(model, device="cuda", backend_options={"enable_cuda_graph": True})


@pytest.mark.parametrize(
    ("device", "key"), [("tensorrt", "trt_engine_cache_path"), ("coreml", "ModelCacheDirectory")]
)
def test_an_engine_is_reused_only_for_the_same_model_and_settings(model, gpu, device, key):
    def folder(path=model, **options):
        load_detector(path, device=device, **options)
        return next(iter(gpu.sessions[-1].providers.values()))[key]

    first = folder()
    assert os.path.isdir(first)
    assert first == folder() == folder(shutil.copy(model, model.with_name("copy.onnx")), score_threshold=0.5)
    others = [folder(precision="fp16"), folder(batch_size=1), folder(write_light_meter(model, names=NAMES))]
    gpu.library.__version__ = "1.31.0"
    assert len({first, *others, folder()}) == 5


def test_a_cache_that_cannot_be_made_is_done_without(model, gpu, tmp_path):
    (tmp_path / "cache").touch()
    load_detector(model, device="tensorrt")
    assert gpu.sessions[0].providers["Tensorrt"] == {"trt_fp16_enable": "False"}


def test_a_gpus_network_time_energy_and_memory(model, gpu):
    sys.modules["pynvml"].cards = [Card(watts=70, processes={os.getpid(): 500_000_000})]
    with pytest.warns(DetectvalWarning, match="takes 4 of 10 ms a call; most of the rest is copying"):
        speed = measure_speed(
            load_detector(model, device="cuda"), [grey(0)], schedule=BRIEF, clock=lambda: gpu.now
        )
    figures = [
        speed.metrics[key] for key in ("inference_ms", "network_ms", "joules_per_frame", "device_memory_mb")
    ]
    assert figures == pytest.approx([10, 4, 0.7, 500])
    assert [notice.code for notice in speed.warnings] == ["host-bound"]
    assert speed.to_dict()["timing"]["energy_of"] == "NVIDIA T4 (NVML)"
    assert "joules a frame" in speed._repr_html_()


@pytest.mark.parametrize("device", ["cuda", "coreml"])
def test_what_cannot_be_measured_is_undefined(model, gpu, device):
    gpu.binds = False
    detector = load_detector(model, device=device)
    metrics = measure_speed(detector, [grey(0)], schedule=BRIEF, clock=lambda: gpu.now).to_dict()["metrics"]
    assert [metrics[key] for key in ("network_ms", "joules_per_frame", "device_memory_mb")] == [None] * 3
    assert (metrics["fps"], detector(grey(0)).xyxy.tolist()) == (pytest.approx(100), [BOX])


def test_the_real_onnx_runtime_takes_its_sessions_options(model, monkeypatch):
    import onnxruntime

    create, seen = onnxruntime.InferenceSession, []
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda path, given, **rest: seen.append(given) or create(path, given, **rest),
    )
    options = [
        "graph_optimization_level=ORT_DISABLE_ALL",
        "enable_mem_pattern=no",
        "session.disable_prepacking=true",
    ]
    load_detector(model, backend_options=options)
    assert seen[0].graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert (seen[0].enable_mem_pattern, seen[0].get_session_config_entry("session.disable_prepacking")) == (
        False,
        "1",
    )
    with pytest.warns(DetectvalWarning, match="ignores use_tf32 on the CPU"):
        assert load_detector(model, backend_options="use_tf32=0").warnings[0].code == "option-ignored"


@pytest.mark.parametrize(
    ("backend", "option", "words"),
    [
        ("onnxruntime", "graph_optimization_level=most", "ORT_ENABLE_ALL"),
        ("onnxruntime", "inter_op_num_threads=two", "whole number"),
        ("onnxruntime", "enable_mem_pattern=maybe", "true or false"),
        ("onnxruntime", "intra_op_num_threads=2", "--threads"),
        ("onnxruntime", "fast", "KEY=VALUE"),
        ("openvino", "SPEED=high", "SPEED"),
        ("opencv", "speed=high", "no option 'speed'"),
    ],
)
def test_a_wrong_option_is_refused_by_name(model, backend, option, words):
    with pytest.raises(InputError, match=words):
        load_detector(model, backend=backend, backend_options=[option])


def test_openvino_is_asked_for_the_threads_that_it_really_has(model):
    assert load_detector(model, backend="openvino", threads=4096).record()["threads"] <= os.cpu_count()
    record = load_detector(model, backend="openvino", backend_options="inference_num_threads=1").record()
    assert (record["threads"], record["threads_confirmed"], record["precision"]) == (1, True, "fp32")


def test_opencv_on_macos_whose_count_cannot_be_read_back(model, monkeypatch):
    asked = []
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 8)
    monkeypatch.setattr(cv2, "setNumThreads", asked.append)
    record = load_detector(model, backend="opencv", threads=1).record()
    assert (record["threads"], record["threads_confirmed"]) == (1, False)
    assert asked[-2:] == [1, 8]


def test_a_files_size_and_parameters(model, tmp_path):
    record = load_detector(model).record()
    assert (record["file_size_mb"], record["parameters"]) == (model.stat().st_size / 1e6, 2 * 7 * CELLS)
    network = onnx.load(model)
    weights = onnx.numpy_helper.from_array(np.zeros((300, 200), np.float16))
    network.graph.node.append(onnx.helper.make_node("Constant", [], ["kept in a node"], value=weights))
    onnx.save(network, model)
    assert read_onnx_header(model).weights == (2 * 7 * CELLS + 60_000, "fp16")


@pytest.mark.parametrize(
    ("write", "parameters"), [(write_tflite, pytest.approx(2 * 7 * CELLS, abs=3)), (write_ncnn, None)]
)
def test_the_other_runtimes_say_as_much(tmp_path, write, parameters):
    detector = load_detector(write(tmp_path), threads=2)
    record = detector.record()
    assert (record["precision"], record["threads"], record["parameters"]) == ("fp32", 2, parameters)
    with suppress_warnings():
        metrics = measure_speed(detector, [grey(0)], schedule=BRIEF, streams=2).metrics
    assert 0 < metrics["network_ms"] < metrics["inference_ms"]
    assert metrics["throughput_fps"] > 0
    with pytest.raises(InputError, match="no option 'use_vulkan_compute'"):
        load_detector(write(tmp_path), backend_options="use_vulkan_compute=1")


def test_ncnn_takes_its_own_switches(tmp_path):
    detector = load_detector(write_ncnn(tmp_path), backend_options={"use_bf16_storage": True})
    assert detector.record()["precision"] == "bf16"
    assert detector(grey(102)).scores == pytest.approx([0.4], abs=0.01)


def test_a_run_is_not_resumed_under_other_arithmetic(model):
    settings = [{}, {"precision": "fp32"}, {"backend_options": "enable_mem_pattern=0"}]
    assert len({journal_name(load_detector(model, **each).record(), []) for each in settings}) == 3
