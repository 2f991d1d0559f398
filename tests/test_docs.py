"""The docs' examples, run as typed in a folder that holds the sample and the demo's files."""

import functools
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from detectval._jit.fast.cache import folder as kernel_cache

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMPORTS_A_FRAMEWORK = re.compile(r"^(import|from) (torch|ray)", re.MULTILINE)


def blocks(page):
    """Each fenced block's place, language and text."""
    text = (ROOT / page).read_text("utf-8")
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield f"{page}:{line}", match[1], match[2]


def programs(page):
    found = [
        pytest.param(
            text, id=place, marks=[pytest.mark.frameworks] if IMPORTS_A_FRAMEWORK.search(text) else []
        )
        for place, language, text in blocks(page)
        if language == "python"
    ]
    assert found, f"{page} has no Python example"
    return found


def scripts(page):
    """Each block's detectval commands. Those that install or test are left out."""
    found = []
    for place, language, text in blocks(page):
        lines = text.replace("\\\n", " ").splitlines() if language != "python" else []
        if commands := [line for line in lines if line.startswith("detectval ")]:
            found.append(pytest.param(commands, id=place))
    assert found, f"{page} has no command"
    return found


@pytest.fixture(scope="module")
def shell(cli, tmp_path_factory):
    """Runs a command in the examples' folder, once however often it is shown."""
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(ROOT / "assets" / "sample", folder / "assets" / "sample")
    run = functools.cache(lambda line: cli(*shlex.split(line, comments=True)[1:]))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("DETECTVAL_CACHE_DIR", str(kernel_cache()))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        assert run("detectval demo").status == 0
        yield run


@pytest.mark.parametrize("commands", [*scripts("README.md"), *scripts("docs/migration.md")])
def test_commands(shell, commands):
    for command in commands:
        outcome = shell(command)
        assert outcome.status == 0, f"{command}\n{outcome.stderr}"
        assert outcome.stdout or outcome.stderr, command
        for path in re.findall(r"--(?:html|save|csv|plots) (\S+)", command):
            assert Path(path).exists(), command


@pytest.mark.parametrize(
    "program", [*programs("README.md"), *programs("docs/migration.md"), *programs("docs/training.md")]
)
def test_python(shell, program):
    """Each in a process of its own: it must stand alone, and may change the process for good."""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
