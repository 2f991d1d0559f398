"""Types of command-line values."""

from __future__ import annotations

from typing import Any

import click


class CommaList(click.ParamType):  # type: ignore[type-arg]
    """`1,10,100` on the command line, or a list in a config file, as a tuple."""

    name = "a,b,..."

    def __init__(self, item: Any = click.STRING) -> None:
        self.item = item

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(self.item.convert(str(item).strip(), param, ctx) for item in items)
