"""The one exception for bad input, and warnings that carry a stable code.

A warning takes one path: `warn` hands it to the innermost listener. That is Python's `warnings` module unless
a command prints them itself, and a result keeps its own by `collecting` them on their way.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

__all__ = ["DetectvalWarning", "InputError", "Notice"]

# Where our own frames are. contextlib's stand between those of a function that it decorates.
_OWN_CODE = (os.path.dirname(__file__) + os.sep, contextmanager.__code__.co_filename)


class InputError(ValueError):
    """The input cannot be used. The message names the file, the record and the cause."""


class Notice(NamedTuple):
    """A warning as results keep it. Programs may rely on `code`; `message` is for people."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return self._asdict()


class DetectvalWarning(UserWarning):
    """The input is legal, but the result probably does not mean what was intended."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


def _issue(notice: Notice) -> None:
    """As a Python warning, at the line that called into the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_CODE):
        frame, level = frame.f_back, level + 1
    warnings.warn(DetectvalWarning(notice.message, notice.code), stacklevel=level)


_listener: ContextVar[Callable[[Notice], None]] = ContextVar("listener", default=_issue)


def warn(code: str, message: str) -> None:
    _listener.get()(Notice(code, message))


@contextmanager
def collecting(listener: Callable[[Notice], None] | None = None) -> Iterator[list[Notice]]:
    """The list of the distinct warnings given inside. Each goes on to `listener`, or else outwards."""
    notices: list[Notice] = []
    onwards = listener or _listener.get()

    def keep(notice: Notice) -> None:
        if notice not in notices:
            notices.append(notice)
            onwards(notice)

    token = _listener.set(keep)
    try:
        yield notices
    finally:
        _listener.reset(token)


def unheard(notice: Notice) -> None:
    """The listener for work that the user did not ask for, such as the trial of a fix."""
