import numpy as np
import pytest

import detectval as dv
from detectval import demo
from detectval.analysis import tune
from tests.support.networks import NAMES, raw_output, write_data_set, write_network
from tests.support.oracles import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::detectval.errors.DetectvalWarning")
GRID = {"iou_thresholds": [0.3], "sigmas": [0.3], "score_thresholds": [0.05, 0.4, 0.7]}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """The demo's truth and images, and its network behind a cache that counts the calls."""
    import onnxruntime

    files = demo.write(tmp_path_factory.mktemp("shapes"), scenes=8)
    session, outputs, calls = onnxruntime.InferenceSession(files.model), {}, []

    def network(batch):
        calls.append(len(batch))
        if (key := hash(batch.tobytes())) not in outputs:
            outputs[key] = session.run(None, {"images": batch})[0]
        return outputs[key]

    truth = dv.io.read_ground_truth(files.truth)
    options = {"head": "yolov8", "input_size": 320, "class_names": truth.classes.names}
    return truth, files.images, dv.inference.load_detector(network, purpose="validation", **options), calls


def really_run(shapes, trial, image_ids, scoring):
    truth, images, detector, _ = shapes
    detector = detector.adjusted(score_threshold=trial.score_threshold, **trial.suppression.options)
    found = dv.inference.predict(truth, detector, images=images, image_ids=image_ids).detections
    result = dv.evaluate(truth, found, **scoring | {"images": image_ids, "diagnose": False})
    point = result.operating_point(0)
    metrics = {
        "AP": result.metrics["AP"],
        "F1": point.f1,
        "precision": point.precision,
        "recall": point.recall,
    }
    return pytest.approx(metrics, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    "scoring",
    [
        *({"protocol": protocol} for protocol in PROTOCOLS),
        {"class_agnostic": True, "max_detections": 3},
        {"classes": ["circle"], "images": [1, 2, 3, 5, 8], "iou_thresholds": 0.8},
    ],
    ids=str,
)
def test_every_promise_equals_running_the_detector_with_those_settings(shapes, scoring):
    truth, images, detector, _ = shapes
    result = tune(truth, detector, images=images, scoring=scoring, holdout=0.5, **GRID)
    for number, sweep in enumerate(result.sweeps):
        trial = sweep.at(number % len(sweep.score_thresholds))
        assert trial.metrics == really_run(shapes, trial, result.search.image_ids, scoring)
    for trial in (result.held_out.default, result.held_out.tuned):
        assert trial.metrics == really_run(shapes, trial, result.held_out.image_ids, scoring)


@pytest.mark.parametrize("objective", ["F1", "AP"])
def test_the_network_runs_once_and_the_best_of_the_search_is_tested_on_other_images(shapes, objective):
    truth, images, detector, calls = shapes
    calls.clear()
    result = tune(truth, detector, images=images, objective=objective, **GRID)
    assert sum(calls) == 8
    assert sorted([*result.search.image_ids, *result.held_out.image_ids]) == list(range(1, 9))
    assert len(result.held_out.image_ids) == 2
    assert result.search.tuned.metrics[objective] == np.max(
        [each.metrics[objective] for each in result.sweeps]
    )
    gain = result.metrics[objective] - result.held_out.default.metrics[objective]
    assert result.gain.difference == pytest.approx(gain)


def test_the_held_out_labels_have_no_say_in_the_winner(shapes):
    truth, images, detector, _ = shapes
    honest = tune(truth, detector, images=images, **GRID)
    is_held = np.isin(truth.image_ids, honest.held_out.image_ids)
    spoilt = tune(truth._with(boxes=truth.boxes + 15 * is_held[:, None]), detector, images=images, **GRID)
    assert spoilt.search.tuned == honest.search.tuned
    assert spoilt.metrics["AP"] < honest.metrics["AP"] / 2


def tune_network(folder, output, **options):
    truth, images = write_data_set(folder)
    model = write_network(folder / "model.onnx", output, names=dict(enumerate(NAMES)))
    detector = dv.inference.load_detector(model, purpose="validation")
    return tune(dv.io.read_ground_truth(truth), detector, images=images, **options)


def test_it_finds_the_only_settings_that_remove_both_false_alarms(tmp_path):
    output = raw_output("yolov8")  # the hit scores 0.75
    output[:, 10] = [32, 32, 14, 16, 0, 0.75 - 1e-4, 0]  # its IoU with the hit is 0.44
    output[:, 11] = [8, 8, 8, 8, 0, 0.6, 0]
    result = tune_network(tmp_path, output, methods="greedy", iou_thresholds=[0.5, 0.4])
    assert result.options["iou_threshold"] == 0.4
    assert 0.6 < result.options["score_threshold"] < 0.75
    assert (result.metrics["F1"], result.held_out.default.metrics["F1"]) == (1, 0.5)


def test_a_head_without_nms_has_only_its_score_threshold_tuned(tmp_path):
    result = tune_network(tmp_path, raw_output("end2end"))
    assert len(result.sweeps) == 1
    assert "nms" not in result.options
    assert "nothing better than the default" in result.verdict


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"holdout": 30}, "holdout"),
        ({"objective": "speed"}, "objective"),
        ({"methods": ["fast"]}, "NMS method"),
        ({"score_thresholds": [25]}, "score threshold"),
        ({"scoring": {"images": [1]}}, "at least two images"),
        ({"scoring": {"area_ranges": {"all": (0, 1)}}}, "at least two images"),
        ({"scoring": {"protocol": "kitti"}}, "protocol"),
    ],
)
def test_bad_options_are_refused_before_the_network_runs(shapes, options, cause):
    truth, images, detector, calls = shapes
    calls.clear()
    with pytest.raises(dv.InputError, match=cause):
        tune(truth, detector, images=images, **options)
    assert not calls
