import math
import os
import sys
import threading
import time

import pytest

from detectval.timing import Job, Schedule, _hardware, measure_interleaved
from detectval.timing._hardware import meter_for
from detectval.timing._harness import measure_energy, measure_overlapped
from tests.support.nvml import Card, Nvml

BRIEF = Schedule(warmup_calls=2, warmup_seconds=0, min_calls=12, min_seconds=0)


class Work:
    """Each call takes 10 ms of its own time."""

    now = 0.0

    def clock(self):
        return self.now

    def __call__(self, value):
        self.now += 0.01


def joules_on(device, work):
    with meter_for(device) as meter:
        return measure_energy(work, [0], meter, BRIEF, work.clock)


@pytest.fixture
def install(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def install(*cards):
        work = Work()
        monkeypatch.setitem(sys.modules, "pynvml", Nvml(work.clock, *cards))
        return work

    return install


def test_a_gpus_energy_is_its_power_times_the_length_of_a_call(install):
    assert joules_on(0, install(Card(watts=70))) == pytest.approx(0.7)
    assert sys.modules["pynvml"].users == 0


@pytest.mark.parametrize("watts", [None, 0])
def test_a_counter_that_is_absent_or_stands_still_gives_nothing(install, watts):
    assert math.isnan(joules_on(0, install(Card(watts=watts))))


@pytest.mark.parametrize(
    ("environment", "second_name", "number", "found"),
    [
        ({}, "A", 1, 1),
        ({}, "A", 2, None),
        ({"CUDA_VISIBLE_DEVICES": "1, 0"}, "A", 0, 1),
        ({"CUDA_VISIBLE_DEVICES": "GPU-b"}, "B", 0, 1),
        ({"CUDA_VISIBLE_DEVICES": "MIG-b"}, "A", 0, None),
        ({"CUDA_VISIBLE_DEVICES": ""}, "A", 0, None),
        ({}, "B", 0, None),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "B", 0, 0),
    ],
)
def test_the_gpu_is_the_one_that_cuda_means(install, monkeypatch, environment, second_name, number, found):
    install(Card("A", "GPU-aaaa", used=0), Card(second_name, "GPU-bbbb", used=1))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with meter_for(number) as meter:
        assert (meter and meter.memory()[0]) == found


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ({-1: 5, os.getpid(): 7}, (7, "this process")),
        ({-1: 5}, (20, "all processes")),
        ({os.getpid(): None}, (20, "all processes")),
    ],
)
def test_device_memory_says_whose_it_is(install, processes, expected):
    install(Card(used=20, processes=processes))
    with meter_for(0) as meter:
        assert meter.memory() == expected


def test_no_driver_no_library_and_no_known_device_give_no_meter(install, monkeypatch):
    install()
    with meter_for(0) as without_driver, meter_for(None) as unknown:
        monkeypatch.setitem(sys.modules, "pynvml", None)
        with meter_for(0) as without_library:
            assert without_driver is without_library is unknown is None


def test_rapl_counts_each_package_once_and_across_its_wrap(tmp_path, monkeypatch):
    monkeypatch.setattr(_hardware, "_POWERCAP", tmp_path)
    assert math.isnan(joules_on("cpu", Work()))
    if os.name == "nt":
        return  # no folder's name may hold a colon
    zones = {
        "intel-rapl:0": ("package-0", 30),
        "intel-rapl:1": ("package-1", 20),
        "intel-rapl:0:0": ("core", 25),
        "intel-rapl:2": ("psys", 90),
        "intel-rapl-mmio:0": ("package-0", 30),
    }
    wrap = 10**9

    class Heating(Work):
        def __call__(self, value):
            super().__call__(value)
            for zone, (name, watts) in zones.items():
                counted = (wrap - 1_000_000 + round(watts * self.now * 1e6)) % wrap
                (tmp_path / zone).mkdir(exist_ok=True)
                for file, text in (("name", name), ("max_energy_range_uj", wrap), ("energy_uj", counted)):
                    (tmp_path / zone / file).write_text(f"{text}\n")

    (work := Heating())(0)
    assert joules_on("cpu", work) == pytest.approx(0.5)
    (tmp_path / "intel-rapl:1/energy_uj").unlink()
    assert math.isnan(joules_on("cpu", Work()))


def test_the_networks_share_counts_the_timed_calls_only():
    now, inside = [0.0], [0.0]

    def call(value):
        inside[0] += 0.004 if now[0] else 9
        now[0] += 0.01

    jobs = {name: Job(call, [0], network_clock=lambda: inside[0]) for name in "ab"}
    for timing in measure_interleaved(jobs, schedule=BRIEF, clock=lambda: now[0]).values():
        assert (timing.metrics["network_ms"], timing.metrics["mean_ms"]) == pytest.approx((4, 10))


def test_streams_are_in_flight_together():
    lock, inside, most = threading.Lock(), [0], [0]

    def call(value):
        with lock:
            inside[0] += 1
            most[0] = max(most[0], inside[0])
        time.sleep(0.02)
        with lock:
            inside[0] -= 1

    found = measure_overlapped([call] * 3, [0], BRIEF, time.perf_counter)
    assert most == [3]
    assert found.latency >= 0.019
    assert found.calls_per_second * found.latency <= 3  # Little's law


def test_one_stream_gives_the_plain_rate():
    work = Work()
    assert measure_overlapped([work], [0], BRIEF, work.clock) == pytest.approx((100, 0.01))


@pytest.mark.parametrize("good_calls", [1, 5], ids=["in the warm-up", "later"])
def test_a_failing_stream_ends_the_others(good_calls):
    left = list(range(good_calls))
    endless = Schedule(warmup_calls=2, warmup_seconds=0, min_seconds=1000)
    with pytest.raises(IndexError):
        measure_overlapped([abs, lambda value: left.pop()], [0], endless, time.perf_counter)
