"""How a command ends when something goes wrong. Status 1 is kept for a failed gate."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import click

from detectval.cli._output import EXIT_BAD_INPUT, abandon, is_closed_pipe, say
from detectval.errors import InputError

_EXIT_OUR_FAULT = 70  # EX_SOFTWARE of sysexits.h
_EXIT_BY_SIGNAL = 128  # plus its number, as a shell reports it
# Ctrl-C, and what `timeout`, Docker and job schedulers send, each with Python's own handling.
_SIGNALS: dict[int, Callable[..., object] | signal.Handlers] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that drafts are removed and progress is kept as on Ctrl-C."""


@contextmanager
def exiting_on_errors() -> Iterator[None]:
    """Turn errors into messages and exit statuses. Python and click would give 1 for most."""
    try:
        with _safe_interrupts():
            yield
    except (click.exceptions.Exit, click.UsageError):
        raise
    except InputError as error:
        say(f"error: {error}")
        sys.exit(EXIT_BAD_INPUT)
    except MemoryError as error:
        say(f"error: this input needs more memory than there is{f' ({error})' if str(error) else ''}")
        sys.exit(EXIT_BAD_INPUT)
    except OSError as error:  # such as a full disk under what click itself prints
        abandon(sys.stdout)
        if is_closed_pipe(error):
            sys.exit(0)
        say(f"error: {error}")
        sys.exit(EXIT_BAD_INPUT)
    except KeyboardInterrupt as error:
        say("Interrupted.")
        sys.exit(_EXIT_BY_SIGNAL + (signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT))
    except Exception:
        traceback.print_exc()
        say("error: detectval itself failed; please report this with the lines above")
        sys.exit(_EXIT_OUR_FAULT)


@contextmanager
def _safe_interrupts() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number, usual in _SIGNALS.items() if is_main and signal.getsignal(number) is usual]
    for number in ours:
        signal.signal(number, _interrupt)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, _SIGNALS[number])


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, but exit at once during an import, which it could make abort."""
    if any("importlib._bootstrap" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
        say("Interrupted.")
        os._exit(_EXIT_BY_SIGNAL + number)
    raise _Terminated if number == signal.SIGTERM else KeyboardInterrupt
