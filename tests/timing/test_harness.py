import json
import math
import pickle
import sys
from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest

from detectval import DetectvalWarning, InputError
from detectval.timing import Job, Schedule, measure, measure_interleaved


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now

    def taking(self, milliseconds):
        """A function that takes this long, or as long as each item of an iterable in turn."""
        durations = repeat(milliseconds) if np.isscalar(milliseconds) else iter(milliseconds)

        def function(value=None):
            self.now += next(durations) / 1000
            return value

        return function


def calls(count):
    return Schedule(warmup_calls=0, warmup_seconds=0, min_calls=count, min_seconds=0)


def timing_of(milliseconds):
    clock = Clock()
    return measure(clock.taking([1, *milliseconds]), [0], schedule=calls(len(milliseconds)), clock=clock)


def test_the_device_is_waited_for():
    clock = Clock()
    timing = measure(clock.taking(1), [0], synchronize=clock.taking(9), clock=clock)
    assert timing.fps == pytest.approx(100)
    assert timing.first_call == pytest.approx(0.010)
    assert timing.synchronized


def test_the_first_call_is_reported_apart():
    clock = Clock()
    timing = measure(clock.taking([500] + [10] * 10), [0], schedule=calls(10), clock=clock)
    assert (timing.fps, timing.first_call) == pytest.approx((100, 0.5))


def test_stages_are_chained_and_add_up():
    clock, seen = Clock(), set()
    stages = {
        "preprocess": lambda value: clock.taking(2)(value + 1),
        "inference": lambda value: clock.taking(5)(value * 10),
        "postprocess": lambda value: seen.add(clock.taking(3)(value)),
    }
    metrics = measure(stages, iter([1, 2]), clock=clock).metrics
    assert seen == {20, 30}
    assert [metrics[f"{name}_ms"] for name in stages] == pytest.approx([2, 5, 3])
    assert metrics["fps"] == pytest.approx(100)


@pytest.mark.parametrize(("count", "seconds", "expected"), [(8, 0.25, 8), (2, 1, 8)])
def test_warm_up_and_measurement_reach_both_count_and_time(count, seconds, expected):
    clock = Clock()
    schedule = Schedule(warmup_calls=count, warmup_seconds=seconds, min_calls=count, min_seconds=seconds)
    timing = measure(clock.taking(125), [0], schedule=schedule, clock=clock)
    assert len(timing.latencies) == expected
    assert clock.now == (1 + 2 * expected) * 0.125


def test_fps_is_items_over_wall_time_with_no_outlier_dropped():
    assert timing_of([10] * 9 + [910]).fps == pytest.approx(10)
    clock = Clock()
    assert measure(clock.taking(20), [0], batch_size=8, clock=clock).fps == pytest.approx(400)


@pytest.mark.parametrize(("percent", "needed"), [(50, 11), (90, 64), (95, 130), (99, 662)])
def test_a_percentile_is_withheld_until_there_are_enough_samples(percent, needed):
    assert math.isnan(timing_of([10] * (needed - 1)).percentile(percent))
    assert timing_of([10] * needed).percentile(percent) == pytest.approx(0.010)


def test_percentiles_are_those_of_the_samples():
    timing = timing_of(np.random.default_rng(0).permutation(np.linspace(100, 110, 1001)))
    assert [timing.percentile(p) for p in (0, 50, 90, 99, 100)] == pytest.approx(
        [0.1, 0.105, 0.109, 0.1099, 0.11]
    )


@pytest.mark.may_warn("timing-drift", "timing-noise")
def test_the_interval_covers_the_true_rate_when_neighbouring_calls_are_alike():
    random = np.random.default_rng(0)
    intervals = [timing_of(np.repeat(random.normal(10, 1, 40), 5)).fps_interval for _ in range(300)]
    assert 0.92 <= np.mean([low <= 100 <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize(
    ("milliseconds", "code", "words"),
    [
        (np.linspace(10, 14, 200), "timing-drift", "heat"),
        (np.linspace(14, 10, 200), "timing-drift", "warm-up"),
        ([10] * 90 + [40] * 20 + [10] * 90, "timing-noise", "noisy"),
    ],
)
def test_an_unsteady_run_warns(milliseconds, code, words):
    with pytest.warns(DetectvalWarning, match=words):
        assert [notice.code for notice in timing_of(milliseconds).warnings] == [code]


def test_inputs_of_unequal_cost_are_not_noise():
    assert timing_of([5, 10, 30, 8] * 50).warnings == ()


@pytest.mark.may_warn("timing-drift", "timing-noise")
def test_interleaving_shares_a_slowdown_between_jobs():
    clock = Clock()

    def slowing(milliseconds):
        return lambda _: clock.taking(milliseconds * (1 + clock.now / 10))()

    jobs = {"a": Job(slowing(10), [0], load_time=2.0), "b": Job(slowing(20), [0])}
    timings = measure_interleaved(jobs, schedule=calls(200), clock=clock)
    assert clock.now > 8  # by now the machine runs at half its first speed
    assert timings["a"].fps / timings["b"].fps == pytest.approx(2, rel=0.05)
    assert [len(timing.latencies) for timing in timings.values()] == [200, 200]
    assert timings["a"].metrics["load_ms"] == 2000


def test_cuda_is_synchronised_once_the_function_has_started_it(monkeypatch):
    clock, queued, waited_for = Clock(), [], set()

    def synchronize(device):
        waited_for.add(device)
        clock.now += sum(queued)
        queued[:] = [0]

    cuda = SimpleNamespace(
        is_initialized=lambda: bool(queued),
        device_count=lambda: 2,
        memory_reserved=lambda device: 1024 * device,
        synchronize=synchronize,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert not measure(clock.taking(1), [0], clock=clock).synchronized
    timing = measure(lambda _: queued.append(0.01), [0], schedule=calls(20), clock=clock)
    assert (timing.fps, timing.first_call) == pytest.approx((100, 0.01))
    assert waited_for == {1}


def test_the_record_is_json_with_every_sample():
    timing = pickle.loads(pickle.dumps(timing_of(list(chain(*repeat([9, 11], 10))))))
    record = json.loads(json.dumps(timing.to_dict(), allow_nan=False))["timing"]
    assert record["latencies_ms"] == [9, 11] * 10
    assert record["p99_ms"] is None
    assert record["machine"]["cores"] >= 1
    assert sys.platform == "win32" or record["peak_memory_mb"] > 10
    assert repr(timing) == "Timing(100.0 FPS, 10 ms a call, 20 calls)"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: measure(abs, []),
        lambda: measure(3, [0]),
        lambda: measure({}, [0]),
        lambda: measure(abs, [0], batch_size=0),
        lambda: Schedule(min_calls=0),
        lambda: Schedule(min_seconds=math.nan),
        lambda: timing_of([1]).percentile(101),
    ],
)
def test_bad_input(mistake):
    with pytest.raises(InputError):
        mistake()
