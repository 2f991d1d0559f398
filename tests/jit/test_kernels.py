import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from detectval._jit import helper, kernel, load_word, run_parallel, store_word, subroutine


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_from_several_threads_and_after_a_fork():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sum_on_threads, [10] * 8)) == [45] * 8
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int(sum_on_threads(10))))
    child.start()
    child.join(60)
    assert child.exitcode == 45


@pytest.fixture(params=["fast", "numba", "python"])
def in_each_mode(request, monkeypatch):
    """Makes a kernel of a function."""
    monkeypatch.setenv("DETECTVAL_JIT", request.param)
    return kernel


@helper
def doubled(value, factor=2):
    return value * factor


@subroutine
def checked(value):
    if value < 0:
        raise ValueError("below zero")
    return value


def fill_doubled(source, start, stop, target):
    for index in range(start, stop):
        target[index] = doubled(checked(source[index]))


def test_an_exception_keeps_its_class_and_message(in_each_mode):
    with pytest.raises(ValueError, match=r"^below zero$"):
        in_each_mode(fill_doubled)(np.array([1.0, -1.0]), 0, 2, np.empty(2))


def unaligned(values):
    array = np.zeros(8 * len(values) + 1, np.uint8)[1:].view(np.float64)
    array[:] = values
    assert not array.flags.aligned
    return array


def test_unaligned_arrays_are_read_and_written(in_each_mode):
    source, target = unaligned([1, 2, 3]), unaligned([7, 7, 7])
    source.flags.writeable = False
    in_each_mode(fill_doubled)(source, 1, 3, target)
    assert target.tolist() == [7, 4, 6]


def test_threads_fill_one_unaligned_array():
    fill, source, target = kernel(fill_doubled), np.arange(80_000.0), unaligned(np.zeros(80_000))
    run_parallel(lambda start: fill(source, start, start + 1000, target), range(0, 80_000, 1000), threads=4)
    assert np.array_equal(target, 2 * source)


def ratio(numerators, factor, denominator):
    return numerators[0] * factor / denominator


def test_arithmetic_is_in_float64_and_never_raises(in_each_mode):
    divide, third = in_each_mode(ratio), np.array([1 / 3], np.float32)
    assert divide(third, 0.1, 1) == float(third[0]) * 0.1
    assert divide(third, 0.1, 0) == np.inf
    assert type(divide(third, 0.1, 1)) is float


def test_an_unknown_mode_is_refused(monkeypatch):
    monkeypatch.setenv("DETECTVAL_JIT", "turbo")
    with pytest.raises(ValueError, match="fast, numba, python"):
        kernel(ratio)(np.ones(1), 1.0, 1)


def move_word(data, source, target):
    store_word(data, target, load_word(data, source))


def test_words_move_between_any_bytes(in_each_mode):
    data = np.frombuffer(bytearray(b"-abcdefgh----------"), np.uint8)
    in_each_mode(move_word)(data, 1, 10)
    assert data.tobytes() == b"-abcdefgh-abcdefgh-"
