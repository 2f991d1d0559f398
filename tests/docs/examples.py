"""Follows a page of the docs as a reader would: `python -m tests.docs.examples PAGE [MARKER]`.

Its commands and Python blocks run in order, in the current folder, and the blocks share their variables.
"""

import re
import shlex
import sys
from os import chdir
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from detectval.cli import main

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# An example that matches runs only under this marker.
NEEDS = {
    "peers": re.compile(r"^(import|from) (ultralytics|supervision)|\.pt\b", re.MULTILINE),
    "frameworks": re.compile(r"^(import|from) (torch|ray)|\.torchscript\b", re.MULTILINE),
}
# No test may depend on the machine's speed: a budget is lifted, and a gate on speed may fail.
BUDGET = re.compile(r"(?<=--min-fps )\S+")
GATES_ON_SPEED = re.compile(r"--require \S*(fps|_ms)")
WRITTEN = re.compile(r"--(?:html|save|csv|plots|matches|draw) (\S+)")
BRIEF_TIMING = {"warmup_calls": 1, "warmup_seconds": 0, "min_calls": 3, "min_seconds": 0}


def examples_of(page):
    """The line, language and text of each. Shell lines that install or test are left out."""
    text = Path(page).read_text("utf-8")
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        if match[1] == "python":
            yield line, "python", match[2]
        else:
            commands = match[2].replace("\\\n", " ").splitlines()
            yield from ((line, "sh", each) for each in commands if each.startswith(("detectval ", "cd ")))


def marker_of(example):
    return next((marker for marker, pattern in NEEDS.items() if pattern.search(example)), "")


def run_command(command):
    program, *arguments = shlex.split(BUDGET.sub("0.001", command), comments=True)
    if program == "cd":
        chdir(*arguments)
        return
    if arguments[0] == "explore":
        with mock.patch("detectval.explorer._server.serve"), mock.patch("webbrowser.open"):
            outcome = CliRunner().invoke(main, [*arguments, "--no-browser"])
    else:
        outcome = CliRunner().invoke(main, arguments)
    statuses = (0, 1) if GATES_ON_SPEED.search(command) else (0,)
    assert outcome.exit_code in statuses, f"{command}\n{outcome.stderr}"
    assert outcome.output, command
    assert outcome.exit_code or all(Path(path).exists() for path in WRITTEN.findall(command)), command


def follow(page, marker=""):
    from detectval.timing import Schedule

    whole, variables = Schedule.__init__, {"__name__": "__main__"}
    Schedule.__init__ = lambda self, **given: whole(self, **given or BRIEF_TIMING)
    for line, language, example in examples_of(page):
        if marker_of(example) not in ("", marker):
            continue
        if language == "python":
            exec(compile("\n" * line + example, page, "exec"), variables)
        else:
            run_command(example)


if __name__ == "__main__":
    follow(*sys.argv[1:])
