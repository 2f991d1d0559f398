"""The `detectval` command. Each subcommand lives in the file of its name, as `command`."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import Any

import click

from detectval._files import protecting_inputs
from detectval._version import __version__
from detectval.cli._exits import exiting_on_errors
from detectval.cli._output import collecting_warnings

__all__ = ["main"]

_COMMANDS = (
    "demo",
    "eval",
    "track",
    "explore",
    "run",
    "predict",
    "fps",
    "compare",
    "tune",
    "audit",
    "convert",
    "classify",
    "rank",
    "regress",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with exiting_on_errors():  # --help and --version print here
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a class name must not crash a console
        with exiting_on_errors(), protecting_inputs(), collecting_warnings(ctx):
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="detectval")
def main() -> None:
    """How good is my detector, how fast is it, what goes wrong, and which one do I ship?

    Exit status: 0 on success, 1 when a --require gate fails, 2 on bad input.
    """
