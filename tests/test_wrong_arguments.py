"""An argument of the wrong type gets an InputError that names it."""

import numpy as np
import pytest

import detectval as dv

CALLS = {
    "split": lambda: dv.io.read_ground_truth("truth.json", split=3),
    "images": lambda: dv.io.read_ground_truth("truth.json", images=["a.jpg"]),
    "names": lambda: dv.io.read_ground_truth("truth.json", names=3),
    "iou_type": lambda: dv.io.read_ground_truth("truth.json", iou_type=5),
    "hierarchy": lambda: dv.io.read_ground_truth("truth.json", hierarchy={}),
    "target": lambda: dv.io.convert("truth.json", None),
    "detections": lambda: dv.io.write_detections("found.json", [{"score": 1}]),
    "model": lambda: dv.inference.load_detector(None),
    "decoder": lambda: dv.inference.load_detector("model.onnx", decoder=3),
    "head": lambda: dv.inference.load_detector("model.onnx", head=3),
    "truth": lambda: dv.inference.predict("truth.json", np.negative),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_error_names_the_argument(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.json").write_text('{"images": [{"id": 1}], "annotations": [], "categories": []}')
    with pytest.raises(dv.InputError, match=f"^{name} must be"):
        CALLS[name]()


def test_a_decoder_that_exits_does_not_set_the_exit_status(tmp_path):
    (tmp_path / "mine.py").write_text("import sys\nsys.exit(1)")
    with pytest.raises(dv.InputError, match=r"called exit\(1\)"):
        dv.inference.load_detector(np.negative, input_size=32, decoder=f"{tmp_path / 'mine.py'}:decode")
