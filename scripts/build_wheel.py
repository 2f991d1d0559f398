"""Build a wheel for this Python and this kind of Linux machine, with the kernels compiled and linked.

python scripts/build_wheel.py [--out FOLDER]

It ships what tests/jit/tour.py calls, and fails unless the tour then gives the same bits from the wheel, with
nothing compiled. It needs `cc` (on x86-64, GCC 12 or later). If this Python lacks the test tools, they are
installed into .venv and the wheel is built there.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from detectval._jit.arguments import Signature
    from detectval._jit.marks import Marked

ROOT = Path(__file__).resolve().parents[1]
OLDEST_GLIBC = 17  # of 2.17, the oldest that pip knows on every processor


class Baseline(NamedTuple):
    processor: str  # as LLVM names it
    check: str  # in C: whether the processor that runs it is at least that


BASELINES = {
    "x86_64": Baseline("x86-64-v3", '__builtin_cpu_supports("x86-64-v3")'),
    "aarch64": Baseline("generic", "1"),
}


def write_library(calls: Iterable[tuple[Marked, Signature]], baseline: Baseline, folder: Path) -> Path:
    """Write the library and the index that `_jit.shipped` reads into `folder`, and return the library."""
    import llvmlite.binding as llvm

    from detectval._jit import collector_paused, shipped
    from detectval._jit.fast.compiler import compile_kernel

    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=baseline.processor, opt=3, reloc="pic", codemodel="small")
    by_symbol = {shipped.symbol(*call): call for call in calls}
    library, index = folder / shipped.LIBRARY, {}
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, collector_paused():
        for name, call in sorted(by_symbol.items()):
            code = compile_kernel(*call, machine, name)
            Path(scratch, f"{name}.o").write_bytes(code.object_file)
            index[name] = code.scalars, code.returns
        Path(scratch, "check.c").write_text(
            f"int processor_is_supported(void) {{ return {baseline.check}; }}"
        )
        # With `defs`, a kernel that calls one of Numba's own C functions fails here, not on a user's machine.
        options = ["-shared", "-fPIC", "-s", "-Wl,-z,defs,-z,noexecstack"]
        subprocess.run(["cc", *options, "-o", library, *sorted(Path(scratch).iterdir()), "-lm"], check=True)
    (folder / shipped.INDEX).write_text(json.dumps(index))
    return library


def wheel_tag(library: Path) -> str:
    """Return the tag for this Python, whose objects the entry points read, and the glibc that is needed."""
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    glibc = max([OLDEST_GLIBC, *map(int, re.findall(rb"GLIBC_2\.(\d+)", library.read_bytes()))])
    return f"{python}-{python}{getattr(sys, 'abiflags', '')}-manylinux_2_{glibc}_{platform.machine()}"


def pack(library: Path, folder: Path) -> Path:
    """Write the checkout's wheel, with the library's folder in it, into `folder`."""
    settings = {
        "HATCH_BUILD_HOOK_ENABLE_CUSTOM": "true",
        "DETECTVAL_WHEEL_KERNELS": str(library.parent),
        "DETECTVAL_WHEEL_TAG": wheel_tag(library),
    }
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--wheel-dir", folder]
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", *options, ROOT], env=os.environ | settings, check=True
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


def check(wheel: Path, expected: Path, folder: Path) -> None:
    """Exit unless the tour, run from the wheel, needs no compiler and gives the `expected` file's results."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "site"), str(ROOT)])}
    subprocess.run(
        [sys.executable, "-m", "tests.jit.tour", "out.json"], cwd=folder, env=environment, check=True
    )
    ours, theirs = (json.loads(path.read_text()) for path in (folder / "out.json", expected))
    if ours["imported_llvmlite"]:
        sys.exit("error: the tour did not find all of its kernels in the wheel")
    if json.dumps(ours["results"]) != json.dumps(theirs["results"]):  # as text, NaN equals NaN
        sys.exit("error: the wheel's kernels give other results than those compiled for this machine")


def build(out: Path) -> Path:
    from detectval._jit import kernels, shipped
    from tests.jit import tour

    for name in (*shipped.OVERRIDES, "DETECTVAL_JIT", "NUMBA_DISABLE_JIT"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.chdir(scratch)
        print("Running the tour, to learn which kernels are called", file=sys.stderr)
        tour.save("expected.json")
        os.chdir(ROOT)
        print(f"Compiling {len(kernels.called)} kernels", file=sys.stderr)
        library = write_library(kernels.called, BASELINES[platform.machine()], scratch / "lib")
        wheel = pack(library, scratch / "dist")
        check(wheel, scratch / "expected.json", scratch / "check")
        out.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(wheel, out))


def main() -> None:
    from local_environment import FOLDER, install, python

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="FOLDER", help="default: dist")
    out = parser.parse_args().out.resolve()
    if platform.libc_ver()[0] != "glibc" or platform.machine() not in BASELINES or not shutil.which("cc"):
        sys.exit(f"error: this needs Linux with glibc on {' or '.join(BASELINES)}, and a C compiler as `cc`")
    sys.path.insert(0, str(ROOT))
    try:
        print(build(out))
    except ModuleNotFoundError:
        if Path(sys.prefix) == FOLDER:
            raise
        install("test")
        sys.exit(python(__file__, "--out", str(out)))


if __name__ == "__main__":
    main()
