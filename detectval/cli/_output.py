"""What every command does with its result: print it, gate on it, and report warnings."""

from __future__ import annotations

import errno
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

import click

from detectval._decisions import ANSWERED_BY, StopCode, is_accepted, stop
from detectval._files import (
    cache_folder,
    distinct_names,
    protect,
    require_writable,
    write_atomically,
    writing,
)
from detectval._text import printable
from detectval.cli._gates import Gate, Outcome
from detectval.errors import Decision, Entry, InputError, Log, Notice, collecting

EXIT_GATE_FAILED = 1
EXIT_BAD_INPUT = 2
_LOG_KEY = "detectval.log"
_OUTPUT_FLAGS = ("html", "markdown", "plots", "csv", "save", "matches", "draw")


def say(message: str) -> None:
    """Print a line on standard error. If that fails, the result and the exit status still stand."""
    try:
        click.echo(printable(message), err=True)
    except OSError:
        abandon(sys.stderr)


@contextmanager
def printing() -> Iterator[None]:
    """Keep a failure of standard output from ending in status 1, which means a failed gate."""
    try:
        yield
    except OSError as error:
        abandon(sys.stdout)
        if not is_closed_pipe(error):
            raise InputError(f"standard output cannot be written: {error.strerror or error}") from error


def is_closed_pipe(error: OSError) -> bool:
    """Return whether a reader such as `head` has had enough. Windows calls that an invalid argument."""
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)


def abandon(stream: TextIO | None) -> None:
    """Point a broken stream at nothing, or Python would fail again when it flushes at exit."""
    if stream is None:  # it was closed from the start
        return
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def collecting_warnings(context: click.Context) -> Iterator[None]:
    """Print each warning once, and keep all warnings and decisions for the result."""

    def show(entry: Entry) -> None:
        if isinstance(entry, Notice):
            say(f"warning: {entry.message} [{entry.code}]")

    with collecting(show) as log:
        context.meta[_LOG_KEY] = log
        yield


@contextmanager
def announcing_compilation() -> Iterator[None]:
    from detectval._jit import compile_listeners

    @functools.cache
    def announce() -> None:
        say("Compiling kernels that are not in the cache yet.")
        try:
            require_writable(cache_folder() / "kernel")
        except InputError:
            say(f"{cache_folder()} cannot be written to; set DETECTVAL_CACHE_DIR to keep them.")

    compile_listeners.append(announce)
    try:
        yield
    finally:
        compile_listeners.remove(announce)


@dataclass(frozen=True)
class Output:
    as_json: bool
    gates: tuple[Gate, ...]
    html: str | None = None
    plots: str | None = None
    csv: str | None = None
    markdown: str | None = None
    title: str | None = None  # by default, the names of the inputs

    def finish(
        self, result: Any, text: Callable[[], str] | None = None, metrics: Mapping[str, Any] | None = None
    ) -> None:
        """Print the result, write what was asked for, and exit 1 if a gate fails.

        `text` replaces the report's own. Gates read `metrics`, by default those of the result.
        """
        context = click.get_current_context()
        log: Log = context.meta[_LOG_KEY]
        for code, _ in log.warnings if self.gates else ():
            if code in ANSWERED_BY and not is_accepted(cast(StopCode, code)):
                stop(cast(StopCode, code), f"No gate is decided while --{ANSWERED_BY[code]} looks wrong")
        outcomes = [gate.check(result.metrics if metrics is None else metrics) for gate in self.gates]
        if self.html or self.markdown or self.plots or self.csv:
            self._write_reports(result, log, outcomes, self.title or _title(context))
        if self.as_json:
            content = result.to_dict()
            for key, entries in (("reading", log.reading), ("warnings", log.warnings)):
                made = [entry.to_dict() for entry in entries]
                content[key] = made + [kept for kept in content[key] if kept not in made]
            content |= {"gates": [each.to_dict() for each in outcomes]} if outcomes else {}
            shown = json.dumps(content, indent=2, allow_nan=False)
        else:
            shown = text() if text else _text_of(result, log.reading)
        with printing():
            click.echo(shown)
        for outcome in outcomes:
            say(_gate_text(outcome))
        if not all(outcome.passed for outcome in outcomes):
            context.exit(EXIT_GATE_FAILED)

    def _write_reports(self, result: Any, log: Log, outcomes: Sequence[Outcome], title: str) -> None:
        from detectval import report

        if self.html:
            failed = [Notice("gate-failed", _gate_text(each)) for each in outcomes if not each.passed]
            page = report.html(result, title=title, warnings=[*failed, *log.warnings], reading=log.reading)
            write_atomically(self.html, page)
            say(f"Wrote {self.html}")
        if self.markdown:
            gates = {str(each): each.passed for each in outcomes}
            summary = report.markdown(
                result, title=title, warnings=log.warnings, reading=log.reading, gates=gates
            )
            _write_summary(self.markdown, summary)
            say(f"Wrote {self.markdown}")
        if self.plots:
            report.save_plots(result, self.plots)
            say(f"Wrote the figures to {self.plots}")
        if self.csv:
            report.save_csv(result, self.csv)
            say(f"Wrote {self.csv}")


def _text_of(result: Any, reading: Sequence[Decision]) -> str:
    from detectval.report._show import text_of

    return text_of(result, reading)


def _gate_text(outcome: Outcome) -> str:
    return f"gate {'passed' if outcome.passed else 'FAILED'}: {outcome}"


def _write_summary(path: str, summary: str) -> None:
    """Write the file. GitHub's summary of a step is added to, since other commands write there too."""
    shared = os.environ.get("GITHUB_STEP_SUMMARY")
    if not shared or os.path.realpath(shared) != os.path.realpath(path):
        write_atomically(path, summary)
        return
    require_writable(path)
    with writing(path), open(path, "a", encoding="utf-8") as file:
        file.write(f"\n\n{summary}\n")


def _paths(context: click.Context) -> Iterator[tuple[click.Parameter, Path]]:
    """Return the files and folders that the command was given."""
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if isinstance(parameter, click.Argument) or isinstance(parameter.type, click.Path):
            yield from (
                (parameter, Path(each)) for each in (value if isinstance(value, tuple) else [value]) if each
            )


def _title(context: click.Context) -> str:
    """Return a title such as "exp1/results.json on instances.json", which tells runs of a tool apart."""
    arguments = [(each, path) for each, path in _paths(context) if isinstance(each, click.Argument)]
    roles = [each.name or "" for each, _ in arguments]
    paths = [path for _, path in arguments]
    named = list(zip(roles, paths, distinct_names(paths), strict=True))
    scored = ", ".join(
        max(name, _as_typed(path), key=len) for role, path, name in named if not role.startswith("truth")
    )
    return " on ".join(filter(None, [scored, *(name for role, _, name in named if role.startswith("truth"))]))


def _as_typed(path: Path) -> str:
    """Return a path's last parts, such as exp1/weights/best.onnx. An absolute path keeps one folder."""
    return Path(*path.parts[-2 if path.is_absolute() else -3 :]).as_posix()


def settings_file(path: str) -> str:
    """Protect a file that is read with the flags from being overwritten. This serves as a click type."""
    protect(path)
    return path


def _check_targets(context: click.Context) -> None:
    """Fail before the work starts if an output cannot be written."""
    targets = []
    for parameter, path in _paths(context):
        if parameter.name not in _OUTPUT_FLAGS:
            protect(path)
        elif os.path.isfile(path) or not os.path.exists(path):
            targets.append((parameter.name, path))
    writers: dict[str, str] = {}
    for flag, path in targets:
        if (other := writers.setdefault(os.path.realpath(path), flag)) != flag:
            raise InputError(f"--{flag} would overwrite {path}, which --{other} writes")
        require_writable(path)


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --json, --require and the flags that write reports; the command receives them as `output`."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of tables.")
    @click.option(
        "--require", multiple=True, metavar='"NAME>=X"', help="Exit 1 unless this holds. Repeatable."
    )
    @click.option("--html", type=click.Path(dir_okay=False), help="Write a self-contained report.")
    @click.option("--markdown", type=click.Path(dir_okay=False), help="Write a summary for a pull request.")
    @click.option("--plots", type=click.Path(file_okay=False), help="Write the figures into this folder.")
    @click.option(
        "--csv",
        type=click.Path(dir_okay=False),
        help="Write the main table: per class, if there are classes.",
    )
    @functools.wraps(command)
    def with_output(
        as_json: bool,
        require: tuple[str, ...],
        html: str | None,
        markdown: str | None,
        plots: str | None,
        csv: str | None,
        **options: Any,
    ) -> None:
        output = Output(as_json, tuple(map(Gate.parse, require)), html, plots, csv, markdown)
        _check_targets(click.get_current_context())
        with announcing_compilation():
            command(output=output, **options)

    return with_output
