"""What the user looks at. The page's URL and every request to the server spell it the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

import msgspec

from detectval.errors import InputError

Value = TypeVar("Value")
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Position = Annotated[int, msgspec.Meta(ge=0)]


class View(msgspec.Struct, frozen=True):
    model: Literal["A", "B"] = "A"
    score: Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)] | None = None
    iou: Fraction | None = None

    # These narrow every figure on the page.
    class_name: str | None = msgspec.field(name="class", default=None)
    size: str | None = None
    slice: str | None = None
    file: str = ""

    # These choose what the grid shows.
    show: Literal[
        "mistake", "all", "hit", "false_alarm", "miss", "ignored", "cell", "gained", "lost", "marked"
    ] = "mistake"
    error: str | None = None
    truth: str | None = None  # with `predicted`, a cell of the confusion matrix; None is the background
    predicted: str | None = None
    order: Literal["confident", "unsure", "large", "small", "file"] = "confident"
    offset: Position = 0

    precision: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None  # asks for its threshold


def parsed(query: Mapping[str, str], kind: type[Value]) -> Value:
    try:
        return msgspec.convert(dict(query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the address is not understood: {error}") from error


def look_up(known: Mapping[str, Value], name: str, kind: str) -> Value:
    """An address may have been made for other files."""
    if name not in known:
        raise InputError(f"there is no {kind} {name!r} in these files")
    return known[name]
