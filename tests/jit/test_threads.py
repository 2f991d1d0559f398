import threading

import numpy as np
import pytest

from detectval._jit import process, run_parallel, split_evenly, thread_count
from detectval.errors import suppress_warnings, warn


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_parallel(lambda value: 1 / value, [3, 2, 0, 1], threads=3)


def test_splitting_covers_every_group():
    assert split_evenly(np.array([0, 10, 10, 20, 20]), 2) == [(0, 1), (1, 4)]
    assert split_evenly(np.array([0]), 2) == []


def test_warnings_on_other_threads_reach_the_callers_listener():
    both_started = threading.Barrier(2)

    def task(code):
        both_started.wait(30)
        warn(code, "")

    with suppress_warnings() as log:
        run_parallel(task, ["a", "b"], threads=2)
    assert sorted(notice.code for notice in log.warnings) == ["a", "b"]


def test_the_work_is_done_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_parallel(abs, [-1, -2, -3], threads=3) == [1, 2, 3]


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": f"{quota}\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pods/a", {"pods/cpu.max": "250000 100000\n", "pods/a/cpu.max": "800000 100000\n"}, 3),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/", version_1(400000), 4),
        ("4:cpu,cpuacct:/", version_1(-1), 64),
        (None, {}, 64),
    ],
)
def test_the_default_thread_count_honours_quotas(membership, files, expected, tmp_path, monkeypatch):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = process.quotas(tmp_path)
    monkeypatch.setattr(process, "quotas", lambda: found)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.delenv("DETECTVAL_THREADS", raising=False)
    assert thread_count() == expected
    assert thread_count(8) == 8
