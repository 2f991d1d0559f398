import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from detectval._jit import kernel, run_parallel, split_evenly


class Line(NamedTuple):
    slope: float
    points: np.ndarray


@kernel
def scaled_sum(line, negate):
    total = 0.0
    for row in range(line.points.shape[0]):
        total += line.slope * line.points[row, 1]
    return -total if negate else total


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_arrays_scalars_and_tuples_arrive(dtype):
    assert scaled_sum(Line(0.5, np.arange(6, dtype=dtype).reshape(2, 3)), True) == -2.5


def test_strided_arrays_are_refused():
    with pytest.raises(TypeError, match="contiguous"):
        scaled_sum(Line(1.0, np.ones((3, 4))[:, ::2]), False)


def sum_on_threads(count):
    return sum(run_parallel(lambda rows: scaled_sum(Line(1.0, np.ones((rows, 2))), False), range(count), 3))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_from_several_threads_and_after_a_fork():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sum_on_threads, [10] * 8)) == [45] * 8
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int(sum_on_threads(10))))
    child.start()
    child.join(60)
    assert child.exitcode == 45


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_parallel(lambda value: 1 / value, [3, 2, 0, 1], threads=3)


def test_splitting_covers_every_group():
    assert split_evenly(np.array([0, 10, 10, 20, 20]), 2) == [(0, 1), (1, 4)]
    assert split_evenly(np.array([0]), 2) == []


@pytest.fixture
def program(tmp_path):
    """Runs a kernel whose helper is in another file, in a new process; says whether it compiled."""
    (tmp_path / "main.py").write_text(
        "import sys, numpy as np\nfrom detectval._jit import kernel\nfrom callee import step\n"
        "@kernel\ndef run(values, index): return step(values[index])\n"
        "print(run(np.ones(8)[:2], int(sys.argv[1])), 'numba' in sys.modules)"
    )

    def run(increment=1, index=0, **environment):
        source = f"from detectval._jit import helper\nBY = {increment}\n@helper\ndef step(x): return x + BY"
        (tmp_path / "callee.py").write_text(source)
        environment = os.environ | {"DETECTVAL_CACHE_DIR": str(tmp_path / "cache")} | environment
        command = [sys.executable, "-B", tmp_path / "main.py", str(index)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return (done.stdout or done.stderr).strip()

    return run


def test_the_cache_notices_edits_and_damage(program, tmp_path):
    assert [program(1), program(1), program(2)] == ["2.0 True", "2.0 False", "3.0 True"]
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-40])
    assert program(2) == "3.0 True"


def test_works_with_no_writable_cache(program, tmp_path):
    assert program(DETECTVAL_CACHE_DIR=str(tmp_path / "main.py/cache")) == "2.0 True"


def test_bounds_are_checked_on_request(program):
    assert "IndexError" in program(index=5, NUMBA_BOUNDSCHECK="1")
