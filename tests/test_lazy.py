"""Names that are imported on first use."""

import subprocess
import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize("package", ["", ".analysis", ".detection", ".io", ".report"])
def test_every_listed_name_is_found_and_no_other(package):
    module = import_module(f"detectval{package}")
    assert all(hasattr(module, name) for name in module.__all__)
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "no_such_name")


def test_importing_the_package_loads_no_library():
    code = "import sys, detectval; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "detectval.data", "detectval.report"} & set(loaded.split())
