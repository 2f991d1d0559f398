"""Follows a page of the docs as a reader would: `python -m tests.docs.examples PAGE [MARKER]`.

Its commands and Python blocks run in order, in the current folder, and the blocks share their variables.

The results that the page shows are checked: a comment that is a literal gives the value of the expression
before it, and a `text` block directly after commands gives lines that they print.
"""

import ast
import re
import shlex
import sys
from os import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from click.testing import CliRunner

from detectval.cli import main

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# An example that matches runs only under this marker.
NEEDS = {
    "peers": re.compile(
        r"^(import|from) (ultralytics|supervision|lightning|transformers)|\.pt\b", re.MULTILINE
    ),
    "frameworks": re.compile(r"^(import|from) (torch|ray)|\.torchscript\b", re.MULTILINE),
}
# No test may depend on the machine's speed: a budget is lifted, and a gate on speed may fail.
BUDGET = re.compile(r"(?<=--min-fps )\S+")
GATES_ON_SPEED = re.compile(r"--require \S*(fps|_ms)")
WRITTEN = re.compile(r"--(?:html|save|csv|plots|matches|draw) (\S+)")
DECIMAL = r"(\d+\.\d+)"
TOLERANCE = 0.002  # the demo's last digit varies with the back end and the JPEG library
BRIEF_TIMING = {"warmup_calls": 1, "warmup_seconds": 0, "min_calls": 3, "min_seconds": 0}


def examples_of(page):
    """Yield the line, language and text of each. Shell lines that install or test are left out."""
    text, end_of_commands = Path(page).read_text("utf-8"), 0
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        if match[1] == "python":
            yield line, "python", match[2]
        elif match[1] == "text" and not text[end_of_commands : match.start()].strip():
            yield line, "output", match[2]
        else:
            commands = match[2].replace("\\\n", " ").splitlines()
            yield from ((line, "sh", each) for each in commands if each.startswith(("detectval ", "cd ")))
            end_of_commands = match.end()


def marker_of(example):
    return next((marker for marker, pattern in NEEDS.items() if pattern.search(example)), "")


def run_command(command):
    """Run a command, check its exit status and the files that it names, and return what it printed."""
    program, *arguments = shlex.split(BUDGET.sub("0.001", command), comments=True)
    if program == "cd":
        chdir(*arguments)
        return ""
    if arguments[0] == "explore":
        with mock.patch("detectval.explorer._server.serve"), mock.patch("webbrowser.open"):
            outcome = CliRunner().invoke(main, [*arguments, "--no-browser"])
    else:
        outcome = CliRunner().invoke(main, arguments)
    statuses = (0, 1) if GATES_ON_SPEED.search(command) else (0,)
    assert outcome.exit_code in statuses, f"{command}\n{outcome.stderr}"
    assert outcome.output, command
    assert outcome.exit_code or all(Path(path).exists() for path in WRITTEN.findall(command)), command
    return outcome.output


def is_printed(shown, output):
    """Return whether the output has this line, but for spacing, `...` and the last digit of decimals."""
    parts = re.split(DECIMAL, " ".join(shown.split()))
    pattern = DECIMAL.join(re.escape(part).replace(re.escape("..."), ".*?") for part in parts[::2])
    matches = (re.fullmatch(pattern, " ".join(line.split())) for line in output.splitlines())
    return any(
        is_same([float(each) for each in match.groups()], [float(each) for each in parts[1::2]])
        for match in matches
        if match
    )


def is_same(value, shown):
    """Return whether a value is the literal that the page shows, but for the last digit of decimals."""
    if isinstance(shown, list | tuple):
        return len(value) == len(shown) and all(map(is_same, value, shown))
    return (
        np.isclose(value, shown, rtol=0, atol=TOLERANCE) if isinstance(shown, int | float) else value == shown
    )


def run_python(source, page, variables):
    """Run a block, and check each expression whose comment is a literal."""
    lines = source.splitlines()
    for statement in ast.parse(source).body:
        comment = lines[statement.end_lineno - 1].partition("  # ")[2]
        try:
            shown = ast.literal_eval(comment)
        except (SyntaxError, ValueError):
            exec(compile(ast.Module([statement], []), page, "exec"), variables)
        else:
            assert isinstance(statement, ast.Expr), (
                f"{page}:{statement.lineno}: only an expression has a value"
            )
            value = eval(compile(ast.Expression(statement.value), page, "eval"), variables)
            assert is_same(value, shown), (
                f"{page}:{statement.lineno}: {value!r}, but the page shows {comment}"
            )


def follow(page, marker=""):
    from detectval.timing import Schedule

    whole, variables = Schedule.__init__, {"__name__": "__main__"}
    Schedule.__init__ = lambda self, **given: whole(self, **given or BRIEF_TIMING)
    printed = {}  # by the first line of each block of commands
    for line, language, example in examples_of(page):
        if marker_of(example) not in ("", marker):
            printed[line] = None
        elif language == "python":
            run_python("\n" * line + example, page, variables)
        elif language == "sh":
            printed[line] = (printed.get(line) or "") + run_command(example)
        elif (output := printed[max(printed)]) is not None:
            missing = [shown for shown in example.splitlines() if not is_printed(shown, output)]
            assert not missing, f"{page}:{line}: {missing} is not in\n{output}"


if __name__ == "__main__":
    follow(*sys.argv[1:])
