import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import detectval as dv
from detectval import demo
from detectval.analysis import tune
from tests.support.networks import BOX, CELLS, NAMES, SIZE, grey, raw_output, write_data_set, write_network
from tests.support.oracles import PROTOCOLS
from tests.support.reports import legend_of

pytestmark = pytest.mark.may_warn("few-images", "equal-scores", "objects-over-cap", "objects-shrunk")
ONE_CALL = dv.timing.Schedule(warmup_calls=0, warmup_seconds=0, min_calls=1, min_seconds=0)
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
    spoilt = tune(
        truth.replace_unchecked(boxes=truth.boxes + 15 * is_held[:, None]), detector, images=images, **GRID
    )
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
        ({"min_fps": 0}, "min_fps"),
        ({"input_sizes": [-1]}, "input size"),
        ({"holdout": 30}, "holdout"),
        ({"objective": "speed"}, "objective"),
        ({"methods": ["fast"]}, "NMS method"),
        ({"score_thresholds": [25]}, "score threshold"),
        ({"scoring": {"images": [1]}}, "at least two images"),
        ({"scoring": {"area_ranges": {"all": (0, 1)}}}, "at least two images"),
        ({"scoring": {"protocol": "kitty"}}, "protocol must be one of"),
    ],
)
def test_bad_options_are_refused_before_the_network_runs(shapes, options, cause):
    truth, images, detector, calls = shapes
    calls.clear()
    with pytest.raises(dv.InputError, match=cause):
        tune(truth, detector, images=images, **options)
    assert not calls


@pytest.fixture
def sized(tmp_path, monkeypatch):
    """A network that misses the dog below 64 pixels, and a clock by which a frame takes its width in ms."""
    truth, images = write_data_set(tmp_path)
    now = [0.0]

    def network(batch):
        side, output = batch.shape[-1], np.zeros((1, 300, 6), np.float32)
        now[0] += side / 1000
        output[0, 0] = [*np.multiply(BOX, side / SIZE), 0.75, 1 if side >= SIZE else 0]
        output[0, 1] = [0, 0, 4, 4, 0.9 if side < 128 else 0, 1]  # a false alarm that only the largest avoids
        return output

    timed = partial(dv.inference.measure_speed, clock=lambda: now[0])
    monkeypatch.setattr(sys.modules[tune.__module__], "measure_speed", timed)
    options = {"head": "end2end", "input_size": SIZE, "class_names": NAMES, "purpose": "validation"}
    detector, truth = dv.inference.load_detector(network, **options), dv.io.read_ground_truth(truth)
    return partial(
        tune,
        truth,
        detector,
        images=images,
        input_sizes=[32, 64, 96, 128],
        schedule=ONE_CALL,
        scoring={"diagnose": False},
    )


@pytest.mark.parametrize(
    ("min_fps", "side", "f1"), [(None, 128, 1), (7, 128, 1), (8, 64, 2 / 3), (20, 32, 0)]
)
def test_the_most_accurate_size_within_the_budget_wins_and_the_faster_of_equals(sized, min_fps, side, f1):
    result = sized(min_fps=min_fps)
    assert result.meets_budget and result.options["input_size"] == (side, side)
    assert (result.metrics["F1"], result.metrics["fps"]) == pytest.approx((f1, 1000 / side))
    assert [each.search.input_size[0] for each in result.front] == [128, 64, 32]
    assert result.held_out.default.input_size == (SIZE, SIZE)
    assert result.gain.difference == pytest.approx(f1 - 2 / 3)


def test_a_speed_that_may_fall_below_the_budget_is_warned_of(sized, monkeypatch):
    monkeypatch.setattr(dv.timing.Timing, "fps_interval", (10.0, 40.0))
    with pytest.warns(dv.DetectvalWarning):
        assert "fps-near-budget" in [each.code for each in sized(min_fps=20).warnings]


def test_a_budget_that_nothing_meets(sized):
    result = sized(min_fps=40)
    assert not result.meets_budget
    assert result.verdict.startswith(
        "No setting that was timed reaches 40 FPS here. The fastest of those 4 is 32x32"
    )
    alone = sized(min_fps=40, input_sizes=()).verdict
    assert "The only one timed is" in alone and "fastest" not in alone
    assert "under 40 FPS" in legend_of(dv.report.plot_ap_against_fps(result))


@pytest.mark.may_warn("host-bound")
def test_where_postprocessing_breaks_the_budget_a_lighter_setting_is_timed(shapes, monkeypatch):
    truth, images, detector, _ = shapes

    def measure(detectors, **_):
        """The network takes 10 ms, and all else 40 ms below a score of 0.25."""
        speed = dv.inference.measure_speed(detectors, [grey(0)], schedule=ONE_CALL)
        rows = []
        for row in speed.rows:
            after = np.array([0.04 if row.model["score_threshold"] < 0.25 else 0])
            rows.append(
                replace(
                    row, timing=replace(row.timing, latencies=after + 0.01, stages={"postprocess": after})
                )
            )
        return replace(speed, rows=tuple(rows))

    monkeypatch.setattr(sys.modules[tune.__module__], "measure_speed", measure)
    result = tune(truth, detector, images=images, objective="AP", min_fps=50, **GRID)
    assert [each.fps for each in result.finalists] == pytest.approx([20, 100])
    assert result.meets_budget and result.options["score_threshold"] >= 0.25


def finds_the_dog_and_a_ghost(image):
    return dv.Detections([[32, 48, 96, 80], [0, 0, 9, 9]], [0.8, 0.4], 1, 0, box_format="xyxy")


@pytest.mark.may_warn("next-to-nothing-found")
def test_a_function_is_tuned_and_compared(tmp_path):
    path, images = write_data_set(tmp_path)
    truth = dv.io.read_ground_truth(path)
    result = tune(truth, finds_the_dog_and_a_ghost, images=images)
    assert 0.4 <= result.options["score_threshold"] < 0.8
    assert (result.metrics["F1"], result.held_out.default.metrics["F1"]) == (1, 2 / 3)
    with pytest.raises(dv.InputError, match="no input size"):
        tune(truth, finds_the_dog_and_a_ghost, images=images, input_sizes=[32, 64])

    functions = {
        "both": finds_the_dog_and_a_ghost,
        "ghost": lambda image: finds_the_dog_and_a_ghost(image)[1:],
    }
    comparison = dv.analysis.compare_models(
        truth,
        functions,
        images=images,
        accept="next-to-nothing-found",
        scoring={"diagnose": False},
        schedule=ONE_CALL,
        resamples=9,
    )
    assert (comparison.metrics["AP"].difference, comparison.changes.lost) == (pytest.approx(-1), 4)
    assert all(each.fps > 0 for each in comparison.contenders)


def test_with_tiles_the_held_out_score_is_that_of_really_running(shapes):
    truth, images, detector, calls = shapes
    tiled = truth, images, detector.adjusted(tile=400), calls
    result = tune(truth, tiled[2], images=images, methods="greedy", **GRID)
    assert result.metrics == really_run(tiled, result.held_out.tuned, result.held_out.image_ids, {})


@pytest.mark.parametrize(("iou_type", "f1"), [("bbox", 1), ("obb", 0)])
def test_a_model_with_shapes_is_tuned_and_compared_by_them(tmp_path, iou_type, f1):
    """The model's thin box crosses the object's in an X, so only their upright bounds agree."""

    def model(angle):
        output = np.zeros((1, 8, CELLS), np.float32)
        output[0, :, 9] = [32, 32, 40, 4, 0, 0.75, 0, angle]
        options = {"head": "yolov8", "task": "obb", "input_size": SIZE, "class_names": NAMES}
        return dv.inference.load_detector(lambda batch: output, purpose="validation", **options)

    path, images = write_data_set(tmp_path)
    upright = dv.io.read_ground_truth(path)
    turned = np.array([[-40, -4], [40, -4], [40, 4], [-40, 4]]) @ np.array([[1, 1], [-1, 1]]) / 2**0.5 + 64
    box = [*turned.min(axis=0), *np.ptp(turned, axis=0)]
    truth = upright.replace_unchecked(corners=[turned] * len(upright), boxes=np.array([box] * len(upright)))
    options = {"images": images, "scoring": {"iou_type": iou_type, "diagnose": False}}
    assert tune(truth, model(-np.pi / 4), **options).metrics["F1"] == f1
    models = {"along": model(np.pi / 4), "across": model(-np.pi / 4)}
    comparison = dv.analysis.compare_models(truth, models, timed=False, resamples=9, **options)
    assert [each.ap for each in comparison.contenders] == pytest.approx([1, f1])
