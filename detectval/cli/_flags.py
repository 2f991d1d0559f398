"""Groups of flags that several commands share. A dataclass is a group's one table: a field for each flag."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from typing import Any, TypeAlias

import click

from detectval.cli._help import TopicOption

Command: TypeAlias = Callable[..., None]


def flag(name: str, help: str, **settings: Any) -> Any:
    """Return a dataclass field that this flag sets. `settings` are those of `click.option`."""
    return field(default=None, metadata={"flag": name, "settings": {"help": help, **settings}})


def add_flags(
    command: Command, table: type[Any], topic: str, parameter: str, types: Mapping[str, Any] = {}
) -> Command:
    """Add a table's flags to a command, which receives one instance as `parameter`.

    `types` replaces the types of some fields' flags.
    """

    @functools.wraps(command)
    def with_table(**options: Any) -> None:
        given = {each.name: options.pop(f"{parameter}_{each.name}") for each in fields(table)}
        command(**{parameter: table(**given)}, **options)

    decorated: Command = with_table
    for each in reversed(fields(table)):
        settings = each.metadata["settings"] | ({"type": types[each.name]} if each.name in types else {})
        names = each.metadata["flag"], f"{parameter}_{each.name}"
        decorated = click.option(*names, cls=TopicOption, **{"topic": topic, **settings})(decorated)
    return decorated
