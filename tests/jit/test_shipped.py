"""The library that a platform wheel ships, made of one small kernel. Stale code must never be used."""

import importlib.util
import platform
import shutil
import sys
from typing import NamedTuple

import numpy as np
import pytest

from detectval._jit import modes, shipped
from detectval._jit.arguments import describe
from scripts.build_wheel import BASELINES, wheel_tag, write_library

CALLEE = """
from detectval._jit import helper
@helper
def step(value):
    return value + 1
"""
CALLER = """
import numpy as np
from detectval._jit import kernel
@kernel
def run(values, index):
    if index < 0:
        raise ValueError("below zero")
    return step(np.exp(values[index])) * FACTOR + TABLE[index] + settings.OFFSET
"""

needs_linker = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not shutil.which("cc"), reason="a wheel is built on Linux, with cc"
)


@pytest.fixture
def define(tmp_path_factory):
    """Returns the kernel anew, as another process would import it."""

    def module_of(source):
        path = tmp_path_factory.mktemp("source") / "module.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location("module", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    def run(caller=CALLER, callee=CALLEE, factor=10, table=(0.5, 0.25), offset=100):
        module = module_of(caller)
        module.step, module.settings = module_of(callee).step, module_of(f"OFFSET = {offset}")
        module.FACTOR, module.TABLE = factor, np.array(table)
        return module.run

    return run


SIGNATURE = describe((np.zeros(2), 0), [], [])


@pytest.mark.parametrize(
    "edit",
    [
        {"caller": CALLER.replace("* FACTOR", "/ FACTOR")},
        {"callee": CALLEE.replace("+ 1", "+ 2")},
        {"factor": 10.0},
        {"factor": np.int32(10)},
        {"table": (0.5, 0.75)},
        {"offset": 101},
    ],
)
def test_any_edit_changes_the_symbol(define, edit):
    original, elsewhere, edited = (shipped.symbol(define(**each), SIGNATURE) for each in ({}, {}, edit))
    assert original == elsewhere != edited


def test_each_type_of_argument_has_its_own_symbol(define):
    records = [np.zeros(2, [(name, "f8") for name in names]) for names in ("xy", "yx")]
    pairs = [NamedTuple("Pair", [(name, int) for name in names])(1, 2) for names in ("xy", "yx")]
    arrays = [np.zeros(2), np.zeros(2, "f4"), np.zeros(2, ">f8"), np.zeros((2, 1)), *records]
    arguments = [*arrays, *pairs, (1, 2), 1, 1.0, True, np.uint64(1), np.float32(1)]
    run = define()
    assert len({shipped.symbol(run, describe((each,), [], [])) for each in arguments}) == len(arguments)


@pytest.fixture
def ship(define, tmp_path, monkeypatch):
    """Builds the library, and returns it with a list that grows whenever something has to be compiled."""

    def run(**changes):
        baseline = BASELINES[platform.machine()]._replace(**changes)
        return write_library([(define(), SIGNATURE)], baseline, shipped.FOLDER), compilations

    compilations = []
    for name in (*shipped.OVERRIDES, "DETECTVAL_JIT", "NUMBA_DISABLE_JIT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DETECTVAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(modes, "compile_listeners", [lambda: compilations.append(1)])
    monkeypatch.setattr(shipped, "FOLDER", tmp_path / "lib")
    shipped._open.cache_clear()
    yield run
    shipped._open.cache_clear()


@pytest.mark.slow
@needs_linker
class TestLibrary:
    def test_it_runs_and_raises_with_no_compiler(self, ship, define, monkeypatch):
        ship()
        monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
        run = define()
        assert run(np.zeros(2), 1) == (1 + 1) * 10 + 0.25 + 100
        with pytest.raises(ValueError, match=r"^below zero$"):
            run(np.zeros(2), -1)

    def test_an_edit_or_another_dtype_is_compiled(self, ship, define):
        _, compilations = ship()
        assert define(callee=CALLEE.replace("+ 1", "+ 2"))(np.zeros(2), 1) == 130.25
        assert define()(np.zeros(2, np.float32), 1) == 120.25
        assert len(compilations) == 2

    def test_an_older_processor_compiles(self, ship, define):
        _, compilations = ship(check="0")
        assert define()(np.zeros(2), 1) == 120.25
        assert compilations

    def test_a_library_that_does_not_load_is_passed_over(self, ship, define):
        library, compilations = ship()
        library.write_bytes(b"")
        assert define()(np.zeros(2), 1) == 120.25
        assert compilations

    def test_it_is_not_used_where_bounds_are_checked(self, ship, define, monkeypatch):
        ship()
        assert shipped.load(define(), SIGNATURE)
        monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
        assert not shipped.load(define(), SIGNATURE)

    def test_this_python_accepts_its_tag(self, ship):
        from packaging.tags import sys_tags

        assert wheel_tag(ship()[0]) in map(str, sys_tags())


def test_the_tag_names_the_newest_glibc_that_is_needed(tmp_path):
    (tmp_path / "library").write_bytes(b"\0GLIBC_2.2.5\0GLIBC_2.29\0GLIBC_2.4\0")
    assert "-manylinux_2_29_" in wheel_tag(tmp_path / "library")
