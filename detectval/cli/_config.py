"""--config FILE: a YAML map whose keys are a command's long flags."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from detectval.cli._help import TopicOption
from detectval.cli._output import settings_file
from detectval.errors import InputError

_MOST_ROWS = 64  # of a list of lists, such as anchors


def config_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --config. Later files override earlier ones, and flags override them all."""
    return click.option(
        "--config",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_load_defaults,
        metavar="FILE",
        help="A YAML file of settings, named like the flags. Flags override it. Repeatable.",
    )(command)


def _load_defaults(context: click.Context, config: click.Parameter, paths: tuple[str, ...]) -> None:
    if not paths:
        return
    from detectval.formats._yaml import NO_VALUE, read_yaml_as_text

    options = {
        flag.removeprefix("--").replace("-", "_"): option
        for option in context.command.params
        for flag in option.opts
        if flag.startswith("--") and option is not config
    }
    defaults = dict(context.default_map or {})
    for path in paths:
        for key, value in read_yaml_as_text(settings_file(path)).items():
            option = options.get(key.removeprefix("--").replace("-", "_"))
            if isinstance(option, TopicOption) and option.runs_code:  # configs are passed around as data
                raise InputError(
                    f"{path}: {key} runs code, so only the command line may give it, as {option.opts[0]}"
                )
            if option is None or option.name is None:
                known = ", ".join(options)
                raise InputError(f"{path}: {context.info_name} has no setting {key!r}; it has {known}")
            if value not in NO_VALUE:
                defaults[option.name] = _checked(context, option, value, f"{path}: {key}")
    context.default_map = defaults


def _checked(context: click.Context, option: click.Parameter, value: Any, place: str) -> Any:
    if getattr(option.type, "is_pair", False) and isinstance(value, dict) and _is_flat([*value.values()]):
        value = [f"{key}={item}" for key, item in value.items()]
    if getattr(option.type, "takes_rows", False) and isinstance(value, list) and len(value) <= _MOST_ROWS:
        value = [item for row in value for item in (row if isinstance(row, list) else [row])]
    if option.multiple and not isinstance(value, list):
        value = [value]
    if not all(map(_is_flat, value.values() if isinstance(value, dict) else [value])):
        raise InputError(f"{place}: must be a value, a list of values, or a map of these")
    if not isinstance(value, str) and option.type in (click.STRING, click.BOOL) and not option.multiple:
        raise InputError(f"{place}: must be a single value")
    try:
        option.type_cast_value(context, value)
    except (click.BadParameter, TypeError, AttributeError) as error:
        raise InputError(f"{place}: {getattr(error, 'message', f'{value!r:.80} does not fit')}") from error
    return value


def _is_flat(value: Any) -> bool:
    """Return whether this is text or a list of text. Nested aliases could fill the memory."""
    return isinstance(value, str) or (
        isinstance(value, list) and all(isinstance(each, str) for each in value)
    )
