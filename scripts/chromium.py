"""Chromium from PATH, and the explorer in a process of its own, for the scripts that look at pages."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@contextmanager
def explorer(*arguments: object) -> Iterator[tuple[str, int]]:
    """Its URL and its process id."""
    with TemporaryDirectory() as folder:
        own = ("--no-browser", "--marks", Path(folder, "marks.json"))
        command = [sys.executable, "-m", "detectval", "explore", *map(str, (*arguments, *own))]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                yield server.stdout.readline().strip(), server.pid
            finally:
                server.terminate()
