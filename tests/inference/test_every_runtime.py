"""What each runtime of files must do. That of transformers runs folders, and has tests of its own."""

import sys

import numpy as np
import pytest

from detectval import InputError
from detectval.inference import load_detector
from detectval.inference._runtimes import RUNTIMES, is_model
from tests.support.exports import WRITERS, write_ncnn, write_onnx, write_tflite
from tests.support.networks import BOX, NAMES, QUICKLY, grey, write_data_set

OF_FILES = [name for name, runtime in RUNTIMES.items() if runtime.suffixes]


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.frameworks] * (name == "torch")) for name in OF_FILES]
)
def backend(request):
    return request.param


@pytest.fixture
def model(tmp_path, backend):
    (folder := tmp_path / "模型").mkdir()
    return WRITERS[backend](folder)


def test_it_runs_its_format_and_reads_its_metadata(model, backend):
    detector = load_detector(model, backend=backend, threads=1)
    found = detector.detect([grey(102), grey(204, 128, 128)])
    assert [each.scores.item() for each in found] == pytest.approx([0.4, 0.8], abs=1e-3)
    assert np.vstack([each.xyxy for each in found]).tolist() == [BOX, [2 * side for side in BOX]]
    record = detector.record()
    assert (record["backend"], record["device"], record["class_names"]) == (backend, "cpu", NAMES)
    assert record["backend_version"] and is_model(model) and not detector.warnings


def test_it_is_scored_and_timed_from_the_command_line(cli, model, backend, tmp_path):
    truth, images = write_data_set(tmp_path)
    flags = ["--images", images, "--backend", backend, "--no-resume", "--json", *QUICKLY]
    metrics = cli("run", model, truth, *flags).document["metrics"]
    assert metrics["AP"] == pytest.approx(1) and metrics["fps"] > 0


def test_a_missing_device_is_an_error(model, backend):
    with pytest.raises(InputError, match="'abacus'"):
        load_detector(model, backend=backend, device="abacus")


def test_a_file_that_is_cut_short_is_named(model, backend):
    model.write_bytes(model.read_bytes()[: model.stat().st_size // 2])
    with pytest.raises(InputError, match=model.name):
        load_detector(model, backend=backend)


@pytest.mark.parametrize("name", sorted(set(OF_FILES) - {"opencv", "torch"}))
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name):
    path = WRITERS[name](tmp_path)
    for module in {
        RUNTIMES[name].module,
        *(each for each in sys.modules if each.startswith("ai_edge_litert.")),
    }:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"{name} back end is missing.*extra"):
        load_detector(path, backend=name)


@pytest.mark.parametrize("member", ["metadata.json", "temp_meta.txt"])
def test_litert_with_integers_in_and_out(tmp_path, member):
    detector = load_detector(write_tflite(tmp_path, int8=True, member=member))
    found = detector(grey(153))
    assert (detector.input_dtype, detector.spec.channels_last) == ("int8", True)
    assert (found.xyxy.tolist(), detector.spec.class_names) == ([BOX], tuple(NAMES))
    assert found.scores == pytest.approx([0.6], abs=1 / 256)


def test_an_ncnn_export_is_named_by_its_folder_or_either_file(tmp_path):
    graph = write_ncnn(tmp_path)
    assert len({load_detector(each).sha256 for each in (graph, graph.with_suffix(".bin"), tmp_path)}) == 1
    graph.with_suffix(".bin").unlink()
    with pytest.raises(InputError, match="needs its weights beside it"):
        load_detector(graph)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("yolov4.weights", bytes(99), "Darknet model, which is not supported"),
        ("yolov4.cfg", b"[net]\n", "Darknet"),
        ("model.onnx", b"[net]\nbatch=1", "Darknet"),
        ("model.onnx", b"7767517\n1 1\n", "ncnn model; give it the suffix .param"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("model.tflite", b"\n<!DOCTYPE html>", "a web page"),
        ("model.onnx", b"", "is empty"),
        ("model.engine", bytes(99), "TensorRT engine; run the ONNX file"),
        ("model.rknn", bytes(99), "compiled for an NPU"),
        ("model.bin", bytes(99), "graph is missing"),
    ],
)
def test_a_file_that_cannot_run_is_told_for_what_it_is(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        load_detector(tmp_path / name)


def test_a_back_end_that_does_not_read_the_file_names_those_that_do(tmp_path):
    with pytest.raises(InputError, match="onnxruntime or opencv or openvino"):
        load_detector(write_onnx(tmp_path), backend="ncnn")
