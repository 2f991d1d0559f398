"""Status 1 means a failed gate and nothing else, and no command replaces what it has read."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from detectval._jit import compile_listeners
from detectval.cli import main
from detectval.cli._output import announcing_compilation

SAMPLE = Path(__file__).parents[2] / "assets" / "sample"
# As an extension module does with whatever is raised while it loads.
INTERRUPTED_IMPORT = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except BaseException as error:
    raise ImportError("initialization failed") from error
"""


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(MemoryError, 2, "more memory than there is"), (ZeroDivisionError, 70, "detectval itself failed")],
)
def test_other_failures_have_their_own_status(monkeypatch, error, status, words):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr("detectval.cli._inputs.Inputs.truth", fail)
    outcome = CliRunner().invoke(main, ["eval", "truth.json", "results.json"])
    assert outcome.exit_code == status
    assert words in outcome.stderr


def test_an_interrupt_while_a_library_loads_is_an_interrupt(tmp_path):
    (tmp_path / "duckdb.py").write_text(INTERRUPTED_IMPORT)
    (tmp_path / "table.csv").write_text("truth,prediction\na,a\n")
    program = (
        f"import signal, sys; sys.path.insert(0, {str(tmp_path)!r});"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"  # a background job ignores it
        "from detectval.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "classify", tmp_path / "table.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted.")


def test_sigterm_leaves_no_draft(tmp_path):
    program = """
import signal, sys
from detectval._files import replacing
from detectval.cli._exits import exiting_on_errors

with exiting_on_errors(), replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "out.mp4"], capture_output=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (143, [])


@pytest.mark.parametrize(
    "arguments",
    [
        "ds/instances.json ds --to coco",
        "ds/instances.json ds/../ds/instances.json",
        "other.json ds/instances.json --names ds/instances.json",
    ],
)
def test_convert_does_not_replace_what_it_reads(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "ds")
    shutil.copy(SAMPLE / "instances.json", "other.json")
    outcome = cli("convert", *arguments.split())
    assert outcome.status == 2
    assert "the source itself" in outcome.stderr
    assert Path("ds/instances.json").read_bytes() == (SAMPLE / "instances.json").read_bytes()


def test_a_cache_that_cannot_be_written_is_named_with_its_variable(tmp_path, monkeypatch, capsys):
    (tmp_path / "home").touch()  # not even root can make a folder here
    monkeypatch.setenv("DETECTVAL_CACHE_DIR", str(tmp_path / "home" / "cache"))
    with announcing_compilation():
        compile_listeners[-1]()
    assert "set DETECTVAL_CACHE_DIR" in capsys.readouterr().err
