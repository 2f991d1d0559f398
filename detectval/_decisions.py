"""Settling what an input means: a decision is recorded, and a doubt that can move a number stops the work.

Every reader, model loader and check goes through `settle`, `decide` and `stop`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias, TypeVar, get_args

from detectval.errors import DecidedBy, Decision, InputError, Stop, record, warn

Answer = TypeVar("Answer")

# docs/diagnosis.md explains each of them.
StopCode: TypeAlias = Literal[
    # Boxes and shapes
    "box-format",
    "boxes-as-masks",
    "keypoints-look-normalised",
    "mask-sizes-differ",
    "network-scale",
    "normalised-boxes",
    "shapes-unused",
    "truth-box-format",
    "truth-normalised-boxes",
    # Classes
    "class-names-alike",
    "class-numbering",
    "names-header",
    "single-class",
    "undeclared-truth-classes",
    "unknown-class-names",
    # Images and results
    "file-names-differ",
    "image-id-reused",
    "image-ids-or-stems",
    "image-sizes-differ",
    "partial-results",
    "repeated-detections",
    "repeated-json-keys",
    # Truth
    "converted-labels",
    "expanded-twice",
    "many-crowds",
    "marks-unmatched",
    "no-hierarchy",
    "no-image-labels",
    "unfinished-tasks",
    "placeholder-areas",
    # Tracks
    "frame-numbering",
    "missing-track-ids",
    "unlabelled-frames",
    # Models
    "next-to-nothing-found",
    # Tables
    "labels-differ",
    "missing-labels",
    "repeated-rows",
    "row-of-sums",
    "rows-inside-a-cell",
    "scores-of-another-class",
    "several-labels",
    "time-order",
]
STOP_CODES: tuple[str, ...] = get_args(StopCode)
# The flags that answer the question behind a stop. A flag is obeyed, so the doubt is then only a warning.
ANSWERED_BY: dict[str, str] = {
    "box-format": "box-format",
    "truth-box-format": "truth-box-format",
    "class-numbering": "class-ids",
}

Accept: TypeAlias = str | Iterable[str]

_accepted: ContextVar[frozenset[str]] = ContextVar("accepted", default=frozenset())


def decide(question: str, answer: object, by: DecidedBy, note: str = "") -> None:
    """Record an answer. Where a flag can give it, `question` and `answer` are spelt as that flag."""
    record(Decision(question, str(answer), by, note))


def settle(
    question: str,
    *,
    user: Answer | None = None,
    file: Answer | None = None,
    evidence: Callable[[], Answer | None] = lambda: None,
    default: Answer,
    note: str = "",
) -> Answer:
    """Return and record the first answer there is: the user's, the file's, the evidence's or the default.

    `evidence` is called only if it is needed. It returns None if nothing speaks for any answer, and calls
    `stop` if several are left. `note` explains an answer of the file or the evidence, given for `{}`.
    """
    by: DecidedBy
    if user is not None:
        answer, by = user, "user"
    elif file is not None:
        answer, by = file, "file"
    elif (found := evidence()) is not None:
        answer, by = found, "evidence"
    else:
        answer, by = default, "default"
    decide(question, answer, by, note.replace("{}", str(answer)) if by in ("file", "evidence") else "")
    return answer


def stop(code: StopCode, message: str) -> None:
    """Raise `Stop`, or only warn if the user has accepted this code. The message gives cause and fix."""
    message = message.rstrip(".") + "."
    if not is_accepted(code):
        raise Stop(f"{message} To go on with the input as it is, pass --accept {code}. [{code}]", code)
    decide("accept", code, "user")
    warn(code, message)


def is_accepted(code: StopCode) -> bool:
    return code in _accepted.get()


def accepted_codes() -> frozenset[str]:
    return _accepted.get()


def checked_codes(accept: Accept) -> tuple[str, ...]:
    """Return the stop codes in a list or in a text with commas, and refuse any that is unknown."""
    if not isinstance(accept, Iterable):
        raise InputError(f"accept takes the codes of stops, not {type(accept).__name__}")
    parts = [accept] if isinstance(accept, str) else accept
    codes = tuple(code for part in parts for code in str(part).replace(",", " ").split())
    if unknown := [code for code in codes if code not in STOP_CODES]:
        raise InputError(f"accept takes the codes {', '.join(sorted(STOP_CODES))}; not {unknown[0]!r}")
    return codes


@contextmanager
def accepting(accept: Accept) -> Iterator[None]:
    """Turn these stops into warnings, besides those that a caller further out has accepted."""
    token = _accepted.set(_accepted.get() | set(checked_codes(accept)))
    try:
        yield
    finally:
        _accepted.reset(token)
