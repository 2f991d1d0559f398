"""The shipped network, run and scored by other libraries alone."""

import ast
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from pycocotools.coco import COCO

from detectval import demo
from tests.support.demo import letterboxed, reference_metrics

TRAINING_SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "train_demo_model.py"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return demo.write(tmp_path_factory.mktemp("demo"), scenes=30)


@pytest.fixture(scope="module")
def batch(files):
    return np.stack([letterboxed(path) for path in sorted(files.images.iterdir())[:3]])


def with_onnxruntime(model, batch):
    import onnxruntime

    return onnxruntime.InferenceSession(model).run(None, {"images": batch})[0]


def with_opencv(model, batch):
    network = cv2.dnn.readNetFromONNX(str(model))
    network.setInput(batch)
    return network.forward()


def with_openvino(model, batch):
    import openvino

    return openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(batch)[0]


def interface(path):
    model = onnx.load(path)
    return list(model.graph.input), list(model.graph.output), list(model.metadata_props)


def test_it_is_under_500_kb(files):
    assert files.model.stat().st_size < 500_000


def test_its_metadata_describes_it(files):
    metadata = {entry.key: entry.value for entry in onnx.load(files.model).metadata_props}
    assert metadata["task"] == "detect"
    assert ast.literal_eval(metadata["imgsz"]) == [320, 320]
    names = [category["name"] for category in COCO(files.truth).cats.values()]
    assert ast.literal_eval(metadata["names"]) == dict(enumerate(names))


@pytest.mark.parametrize("run", [with_opencv, with_openvino])
@pytest.mark.parametrize("size", [1, 3])
def test_back_ends_agree_at_any_batch_size(files, batch, run, size):
    expected = np.concatenate([with_onnxruntime(files.model, image[None]) for image in batch[:size]])
    assert expected.shape == (size, 4 + 6, 40**2 + 20**2 + 10**2)
    np.testing.assert_allclose(run(files.model, batch[:size]), expected, rtol=1e-4, atol=1e-3)


def test_it_is_good_but_imperfect(files):
    metrics = reference_metrics(files)
    assert 0.6 < metrics["AP"] < 0.85
    assert metrics["APs"] < metrics["APm"]


@pytest.mark.frameworks
def test_the_training_script_exports_the_same_kind_of_network(files, batch, tmp_path):
    trained = tmp_path / "trained.onnx"
    options = ["--steps=20", "--scenes=4", f"--output={trained}"]
    subprocess.run([sys.executable, TRAINING_SCRIPT, *options], check=True)
    assert interface(trained) == interface(files.model)
    assert with_opencv(trained, batch).shape == with_opencv(files.model, batch).shape
