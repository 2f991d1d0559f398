import json
import os
import pickle

import cv2
import numpy as np
import pytest

from detectval import DetectvalWarning, InputError
from detectval.errors import Stop
from detectval.inference import load_detector, predict, run
from detectval.inference._predict import detect_files
from detectval.io import read_ground_truth
from tests.support.networks import grey, write_data_set, write_light_meter

SCORES = [0.2, 0.4, 0.6, 0.8]


@pytest.fixture
def truth(tmp_path):
    file, images = write_data_set(tmp_path)
    return read_ground_truth(file, images=images)


@pytest.fixture
def detector(tmp_path):
    model = write_light_meter(tmp_path / "model.onnx", shape=("n", 3, 64, 64))
    return load_detector(model, purpose="validation", batch_size=3)


def picture(truth, row):
    return truth.images.folder / truth.images.file_names[row]


def interrupt(truth, detector, folder, after=2):
    def progress(done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predict(truth, detector, checkpoints=folder, progress=progress)


def test_detections_carry_the_truths_ids_in_whatever_order_they_are_made(truth, detector):
    found = predict(truth, detector, engine=lambda model, paths: detect_files(model, paths[::-1])).detections
    assert (found.image_ids.tolist(), found.class_ids.tolist()) == ([1, 2, 3, 4], [20] * 4)
    assert found.boxes.tolist() == [[32, 48, 64, 32]] * 4
    assert found.scores == pytest.approx(SCORES, abs=1e-4)


def test_an_interrupted_run_goes_on_to_the_same_result(truth, detector, tmp_path):
    interrupt(truth, detector, tmp_path)
    (checkpoint,) = tmp_path.glob("*.partial")
    with checkpoint.open("ab") as file:
        file.write(b'\n{"image": "cut off by a cra')
    worked_on = []

    def engine(model, paths):
        worked_on.extend(paths)
        return detect_files(model, paths)

    resumed = predict(truth, detector, checkpoints=tmp_path, engine=engine)
    assert (resumed.resumed, worked_on) == (2, [picture(truth, 2), picture(truth, 3)])
    whole = predict(truth, detector).detections
    for column in ("boxes", "scores", "class_ids", "image_ids"):
        assert np.array_equal(getattr(resumed.detections, column), getattr(whole, column))
    assert predict(truth, detector, checkpoints=tmp_path).resumed == 4


def test_nothing_stale_is_resumed(truth, detector, tmp_path):
    interrupt(truth, detector, tmp_path)
    assert predict(truth, detector.adjusted(iou_threshold=0.5), checkpoints=tmp_path).resumed == 0
    write_light_meter(detector.spec.model, shape=("n", 3, 64, 64), retrained=True)
    assert predict(truth, load_detector(detector.spec), checkpoints=tmp_path).resumed == 0
    picture(truth, 0).write_bytes(cv2.imencode(".bmp", grey(255, 128, 128))[1])
    result = predict(truth, detector, checkpoints=tmp_path)
    assert (result.resumed, result.detections.scores[0]) == (1, pytest.approx(1))


def test_run_keeps_its_checkpoint_until_the_results_are_saved(truth, detector, tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        run(truth, detector, checkpoints=tmp_path, save=tmp_path / "model.onnx" / "out.json", timed=False)
    result = run(truth, detector, checkpoints=tmp_path, timed=False)
    assert (result.predictions.resumed, list(tmp_path.glob("*.partial"))) == (4, [])
    assert pickle.loads(pickle.dumps(result)).metrics["AP"] == pytest.approx(1)


def test_images_of_another_size_than_the_truth_says_stop_but_the_work_is_kept(truth, detector, tmp_path):
    picture(truth, 1).write_bytes(cv2.imencode(".png", grey(9, 64, 32))[1])
    with pytest.raises(Stop, match=r"图2\.png is 64x32, not 128x128"):
        run(truth, detector, checkpoints=tmp_path, save=tmp_path / "found.json", timed=False)
    assert len(json.loads((tmp_path / "found.json").read_text())) == 4
    with pytest.warns(DetectvalWarning):
        result = predict(truth, detector, checkpoints=tmp_path, accept="image-sizes-differ")
    assert (result.resumed, [each.code for each in result.warnings]) == (4, ["image-sizes-differ"])


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_resume_files_are_private(truth, detector, tmp_path):
    checkpoint = predict(truth, detector, checkpoints=tmp_path / "runs").checkpoint
    assert [each.stat().st_mode & 0o777 for each in (checkpoint, checkpoint.parent)] == [0o600, 0o700]


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_one_bit_depth_serves_the_whole_data_set(truth, detector, suffix):
    for row, score in enumerate(SCORES):  # alone, the darkest would pass for a 10-bit image
        deep = grey(round(score * 255), 128, 128).astype(np.uint16) << 4
        picture(truth, row).write_bytes(cv2.imencode(suffix, deep)[1])
    result = predict(truth, detector)
    assert result.detections.scores == pytest.approx(SCORES, abs=1e-4)
    assert ("bit-depth", "12", "evidence") in [each[:3] for each in result.reading]
    assert predict(truth, detector, image_ids=[1]).detections.scores == pytest.approx([0.2], abs=1e-4)
    stated = predict(truth, detector.adjusted(bit_depth=11))
    assert stated.detections.scores == pytest.approx([0.4, 0.8, 1, 1], abs=1e-4)
