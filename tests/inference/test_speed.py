import time

import numpy as np
import pytest

from detectval import Detections, InputError
from detectval.inference import load_detector, measure_speed
from detectval.inference._agreement import agreement
from detectval.report._show import text_of
from detectval.timing import Schedule
from tests.support.networks import grey, raw_output


def test_throughput_counts_every_image_of_full_batches():
    now, batches = [0.0], []

    def network(tensor):
        now[0] += 0.01 + 0.01 * len(tensor)
        batches.append(len(tensor))
        return np.repeat(raw_output("yolov8")[None], len(tensor), axis=0)

    detectors = {f"batch {size}": load_detector(network, input_size=64, batch_size=size) for size in (1, 4)}
    schedule = Schedule(min_calls=20, min_seconds=0)
    speed = measure_speed(detectors, [grey(0)] * 3, schedule=schedule, clock=lambda: now[0])
    assert [row.timing.fps for row in speed.rows] == pytest.approx([50, 80])
    assert [row.mode for row in speed.rows] == ["single-stream", "batched"]
    assert (speed.fastest.label, speed.metrics["inference_ms"]) == ("batch 4", pytest.approx(50))
    assert (speed.rows[0].boxes_per_frame, speed.rows[1].agreement, speed.warnings) == (1, None, ())


@pytest.mark.parametrize(("slower", "has_winner"), [(0.01001, False), (0.1, True)])
def test_a_sweep_has_a_winner_only_if_the_intervals_part(slower, has_winner):
    now, jitter = [0.0], np.random.default_rng(0)

    def detector(seconds):
        def network(tensor):
            now[0] += seconds + jitter.uniform(0, 0.005)
            return raw_output("yolov8")[None]

        return load_detector(network, input_size=64)

    detectors, schedule = (
        {"one": detector(0.01), "other": detector(slower)},
        Schedule(min_calls=20, min_seconds=0),
    )
    text = text_of(measure_speed(detectors, [grey(0)], schedule=schedule, clock=lambda: now[0]))
    assert ("The fastest of 2 settings is one." in text) == has_winner
    assert ("None of the 2 settings is measurably the fastest" in text) != has_winner


def one(box=(0, 0, 100, 100), score=0.9, label=1):
    return Detections(box, [score], label, 0)


NOTHING = Detections([], [], [], [])


@pytest.mark.parametrize(
    ("first", "second", "agrees"),
    [
        (one(), one(box=(0, 0, 100, 101), score=0.895), True),
        (one(box=(0, 0, 0, 9)), one(box=(0, 0, 0, 9)), True),
        (one(), one(box=(0, 0, 100, 110)), False),
        (one(box=(5, 0, 2, 9)), one(box=(5, 0, 2, 9)), True),
        (one(), one(score=0.8), False),
        (one(), one(label=2), False),
        (one(), NOTHING, False),
        (one(score=0.251), NOTHING, None),
        (NOTHING, NOTHING, None),
    ],
)
@pytest.mark.filterwarnings("error")
def test_agreement(first, second, agrees):
    assert agreement("first", [first], [second], score_threshold=0.25).agrees is agrees


def test_a_batch_is_prepared_alike_on_any_number_of_threads():
    images = list(np.random.default_rng(0).integers(0, 256, (5, 90, 120, 3), np.uint8))
    seen = []

    def network(tensor):
        seen.append(tensor.copy())
        return np.repeat(raw_output("yolov8")[None], len(tensor), axis=0)

    for threads in (1, 3):
        load_detector(network, input_size=512, batch_size=5, threads=threads).detect(images)
    assert np.array_equal(seen[1], seen[3])
    assert len(np.unique(seen[3][:, 0, 256].sum(axis=1))) == 5


@pytest.mark.may_warn("host-bound")
def test_streams_never_call_a_function_twice_at_once():
    inside = []

    def network(tensor):
        inside.append(tensor)
        time.sleep(0.002)
        assert len(inside) == 1
        return raw_output("yolov8")[None] + 0 * inside.pop().mean()

    schedule = Schedule(warmup_seconds=0, min_calls=20, min_seconds=0)
    speed = measure_speed(load_detector(network, input_size=64), [grey(0)], schedule=schedule, streams=3)
    assert 0 < speed.metrics["throughput_fps"] <= 500
    assert speed.to_dict()["timing"]["stream_networks"] == 1
    with pytest.raises(InputError, match="streams must be"):
        measure_speed(network, [grey(0)], streams=0)
