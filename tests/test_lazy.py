"""Names that are imported on first use."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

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


def test_a_clean_eval_loads_only_what_it_needs():
    code = "import sys; from detectval.cli import main; main(standalone_mode=False); print(*sys.modules)"
    sample = Path(__file__).parents[1] / "assets/sample"
    command = [sys.executable, "-c", code, "eval", sample / "instances.json", sample / "results.json"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    libraries = {"PIL", "cv2", "duckdb", "jinja2", "matplotlib", "msgspec", "pycocotools", "rich"}
    ours = {"_tabular", "analysis", "detection._streaming", "explorer", "inference", "ops._nms", "yolo"}
    assert "detectval.detection" in loaded
    assert not loaded & (libraries | {f"detectval.{name}" for name in ours})
