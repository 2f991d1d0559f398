"""Errors for bad input, warnings that carry a stable code, and the record of how an input was read.

Warnings and decisions take one path: `record` hands them to the innermost listener. By default, warnings go
to Python's `warnings` module. A command prints them itself; a result keeps its own by `collecting`.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Literal, NamedTuple, TypeAlias

__all__ = ["Decision", "DetectvalWarning", "InputError", "Notice", "Stop"]

DecidedBy: TypeAlias = Literal["user", "file", "evidence", "default"]

# Where our own frames are. contextlib's stand between those of a function that it decorates.
_OWN_CODE = (os.path.dirname(__file__) + os.sep, contextmanager.__code__.co_filename)


class InputError(ValueError):
    """The input cannot be used. The message names the file, the record and the cause."""


class Stop(InputError):
    """The input could be scored, but the number would probably be wrong. `accept=code` scores it anyway."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Decision(NamedTuple):
    """The answer to one question about what an input means, and what settled it."""

    question: str
    answer: str
    by: DecidedBy
    note: str = ""  # the reason, for people, where the answer may surprise them
    input: str = ""  # which of several compared inputs it is about

    def to_dict(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value or key == "answer"}


class Notice(NamedTuple):
    """A warning as results keep it. Programs may rely on `code`; `message` is for people."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return self._asdict()


class DetectvalWarning(UserWarning):
    """The number is right by the rules, but something about the input is worth knowing."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


Entry: TypeAlias = Notice | Decision


class Log:
    """The distinct warnings and decisions of a piece of work, in order."""

    def __init__(self) -> None:
        self.entries: dict[Entry, None] = {}

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(each for each in self.entries if isinstance(each, Notice))

    @property
    def reading(self) -> tuple[Decision, ...]:
        return tuple(each for each in self.entries if isinstance(each, Decision))


def _issue(notice: Entry) -> None:
    """Issue a Python warning at the line that called into the package."""
    if isinstance(notice, Decision):
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_CODE):
        frame, level = frame.f_back, level + 1
    warnings.warn(DetectvalWarning(notice.message, notice.code), stacklevel=level)


_listener: ContextVar[Callable[[Entry], None]] = ContextVar("listener", default=_issue)


def record(*entries: Entry) -> None:
    for entry in entries:
        _listener.get()(entry)


def warn(code: str, message: str) -> None:
    record(Notice(code, message))


@contextmanager
def collecting(listener: Callable[[Entry], None] | None = None) -> Iterator[Log]:
    """Keep the warnings and decisions made inside. Each goes on to `listener`, or else outwards, once."""
    log, onwards = Log(), listener or _listener.get()

    def keep(entry: Entry) -> None:
        if entry not in log.entries:
            log.entries[entry] = None
            onwards(entry)

    token = _listener.set(keep)
    try:
        yield log
    finally:
        _listener.reset(token)


def suppress_warnings() -> AbstractContextManager[Log]:
    """Collect, and pass nothing on. This is for work that the user did not ask for, such as trying a fix."""
    return collecting(lambda entry: None)
