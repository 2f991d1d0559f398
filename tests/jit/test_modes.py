"""The fast path, plain Numba and Python give the same results."""

import ast
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SETTINGS = {"fast": {}, "numba": {"DETECTVAL_JIT": "numba"}, "python": {"NUMBA_DISABLE_JIT": "1"}}
# NumPy's exp and arctan may differ from the C library's in the last bit, and some heads work in float32.
TOLERANCES = {"numba": 0, "python": 1e-6}

pytestmark = pytest.mark.modes


def toured(mode, folder):
    inherited = {name: value for name, value in os.environ.items() if "_JIT" not in name}
    environment = inherited | SETTINGS[mode] | {"PYTHONPATH": str(ROOT)}
    subprocess.run(
        [sys.executable, "-m", "tests.jit.tour", "out.json"], cwd=folder, env=environment, check=True
    )
    outcome = json.loads((folder / "out.json").read_text())
    assert outcome["mode"] == mode
    return outcome


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        return {mode: pool.submit(toured, mode, tmp_path_factory.mktemp(mode)) for mode in SETTINGS}


@pytest.fixture
def fast(tours):
    return tours["fast"].result()


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, f"{path}/{key}")


@pytest.mark.parametrize("mode", TOLERANCES)
def test_the_modes_agree(fast, tours, mode):
    expected, found = dict(leaves(fast["results"])), dict(leaves(tours[mode].result()["results"]))
    assert found.keys() == expected.keys()
    differences = {
        path: (value, expected[path])
        for path, value in found.items()
        if value != expected[path]
        and value != pytest.approx(expected[path], TOLERANCES[mode], TOLERANCES[mode] / 10, nan_ok=True)
    }
    assert not differences


def test_the_tour_calls_every_kernel(fast):
    defined = {
        ".".join([*path.relative_to(ROOT).with_suffix("").parts, node.name])
        for path in (ROOT / "detectval").rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and "kernel" in map(ast.unparse, node.decorator_list)
    }
    assert sorted(defined - set(fast["kernels"])) == [], "add what calls these to tour.py"


def test_a_second_process_finds_every_kernel_in_the_cache(fast, tmp_path):
    assert not toured("fast", tmp_path)["imported_numba"]
