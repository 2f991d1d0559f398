"""The one exception for bad input, and warnings that carry a stable code."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType
from typing import NamedTuple

__all__ = ["DetectvalWarning", "InputError", "Notice"]

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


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


def warn(code: str, message: str) -> Notice:
    """Issue a warning at the line that called into the package, and return it for the result to keep."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(DetectvalWarning(message, code), stacklevel=level)
    return Notice(code, message)
