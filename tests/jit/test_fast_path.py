"""The cache, and the ways out of the fast path. Each needs a new process."""

import os
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from detectval._jit.fast import cache, machine_code
from detectval._jit.fast.machine_code import undefined_symbols

PROGRAM = """
import sys, numpy as np
{before}
from detectval._jit import kernel
from callee import step

@kernel
def run(values, index):
    return step(values[index]) + 0 * values.size

def size():
    # The cache must not take this for the attribute, as its repr changes from process to process.
    pass

@kernel
def clear(values):
    for index in range(len(values)):
        values[index] = 0

print({call}, "numba" in sys.modules)
"""


@pytest.fixture
def program(tmp_path):
    """Runs a kernel whose helper is in another file; prints its result, and whether Numba was imported."""

    def run(increment=1, call="run(np.ones(8)[:2], 0)", before="", **environment):
        source = f"from detectval._jit import helper\nBY = {increment}\n@helper\ndef step(x): return x + BY"
        (tmp_path / "callee.py").write_text(source)
        (tmp_path / "main.py").write_text(PROGRAM.format(before=before, call=call))
        settings = {
            "DETECTVAL_CACHE_DIR": str(tmp_path / "cache"),
            "DETECTVAL_JIT": "",
            "NUMBA_DISABLE_JIT": "0",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        command = [sys.executable, "-B", tmp_path / "main.py"]
        done = subprocess.run(
            command, env=os.environ | settings | environment, capture_output=True, text=True
        )
        return (done.stdout + done.stderr).strip()

    return run


def test_the_cache_notices_edits_and_damage(program, tmp_path):
    assert [program(1), program(1), program(2)] == ["2.0 True", "2.0 False", "3.0 True"]
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-40])
    assert program(2) == "3.0 True"


def test_the_cache_key_holds_the_version_of_numba(monkeypatch):
    import numba

    assert numba.__version__ in cache._numba_version()
    before = cache._toolchain.__wrapped__()
    monkeypatch.setattr(cache, "_numba_version", lambda: "0.99")
    assert cache._toolchain.__wrapped__() != before


def test_works_with_no_writable_cache(program, tmp_path):
    assert program(DETECTVAL_CACHE_DIR=str(tmp_path / "main.py/cache")) == "2.0 True"


def test_bounds_are_checked_on_request(program):
    assert "IndexError: index is out of bounds" in program(
        call="run(np.ones(8)[:2], 5)", NUMBA_BOUNDSCHECK="1"
    )


def test_disabling_numba_runs_python(program):
    assert program(NUMBA_DISABLE_JIT="1") == "2.0 False"


@pytest.mark.parametrize(
    "breakage",
    [
        "import numba; numba.njit(lambda: 0)(); del numba.core.codegen.JITCodeLibrary",
        "from detectval._jit.fast import compiler; compiler._SHAPE_OFFSET += 8",
    ],
    ids=["a class moved", "arrays changed their layout"],
)
def test_a_failed_self_test_leads_to_plain_numba_with_one_warning(program, breakage):
    show_codes = "import warnings; warnings.formatwarning = lambda text, *_: f'[{text.code}] {text}'"
    said = program(before=f"{breakage}; {show_codes}", call="run(np.ones(2), 0), run(np.ones(2, int), 0)")
    assert said.startswith("2.0 2 True")
    assert said.count("[jit-fallback]") == 1
    assert "self-test" in said and "DETECTVAL_JIT=numba" in said


def test_a_missing_function_that_llvm_adds_leads_to_plain_numba(program):
    hide = "import llvmlite.binding as llvm; llvm.address_of_symbol = lambda name: name != 'memset'"
    said = program(before=hide, call="clear(np.ones(99))")
    assert said.startswith("None True") and "clear calls memset" in said


@pytest.mark.parametrize("system", ["unknown-linux-gnu", "apple-darwin", "pc-windows-msvc-elf"])
def test_undefined_symbols_include_those_that_llvm_adds(system):
    triple = f"{llvm.get_process_triple().split('-')[0]}-{system}"
    module = llvm.parse_assembly(f"""
        declare double @exp(double)
        declare void @llvm.memset.p0i8.i64(i8*, i8, i64, i1)
        define double @{machine_code.ENTRY}(i8* %bytes, i64 %size, double %value) {{
            call void @llvm.memset.p0i8.i64(i8* %bytes, i8 1, i64 %size, i1 0)
            %power = call double @exp(double %value)
            ret double %power
        }}""")
    object_file = llvm.Target.from_triple(triple).create_target_machine(codemodel="small").emit_object(module)
    assert set(undefined_symbols(object_file)) - {"_fltused"} == {"exp", "memset"}


def test_with_executable_memory_denied_a_warm_cache_leads_to_python(program):
    deny = "import llvmlite.binding as l; l.ffi.lib._fntab['LLVMPY_TryAllocateExecutableMemory'] = lambda: 13"
    assert program() == "2.0 True"
    said = program(before=deny)
    assert said.startswith("2.0 False") and "denied executable memory" in said
