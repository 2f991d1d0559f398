"""The `detectval` command. Each subcommand lives in the file of its name, as `command`."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import Any

import click

from detectval._version import __version__
from detectval.cli._output import EXIT_BAD_INPUT, abandon, collecting_warnings, say
from detectval.errors import InputError

__all__ = ["main"]

_EXIT_INTERRUPTED = 130  # as a shell reports SIGINT
_COMMANDS = ("demo", "eval", "run", "fps", "compare", "tune", "convert", "classify", "rank", "regress")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def main(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # such as a full disk under what click itself prints
            abandon(sys.stdout)
            say(f"error: {error}")
            sys.exit(EXIT_BAD_INPUT)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a class name must not crash a console
        try:
            with collecting_warnings(ctx):
                return super().invoke(ctx)
        except InputError as error:
            say(f"error: {error}")
            ctx.exit(EXIT_BAD_INPUT)
        except KeyboardInterrupt:  # click would exit with 1, which means a failed gate
            say("Interrupted.")
            ctx.exit(_EXIT_INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="detectval")
def main() -> None:
    """How good is my detector, how fast is it, what goes wrong, and which one do I ship?

    Exit status: 0 on success, 1 when a --require gate fails, 2 on bad input.
    """
