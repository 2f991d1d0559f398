"""The checkout's own virtual environment, made with nothing but Python."""

from __future__ import annotations

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv"
PYTHON = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python(*arguments: str, quiet: bool = False) -> int:
    return subprocess.run([PYTHON, *arguments], cwd=ROOT, capture_output=quiet).returncode


def install(extra: str) -> None:
    """Install this checkout, editable, with one of its extras."""
    print(f"Installing into {FOLDER}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
    _pip_install("--editable", f".[{extra}]")
    if python("-c", "import cv2", quiet=True):
        # Servers often lack libGL. In this private environment the headless build displaces nobody's.
        _pip_install("--force-reinstall", "--no-deps", "opencv-python-headless")


def _pip_install(*arguments: str) -> None:
    if status := python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments):
        sys.exit(status)
