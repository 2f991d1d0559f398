"""The flags that say how to load, run and time a model, shared by every command that does."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, dataclass, fields
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec.inspect

from detectval.cli._flags import Command
from detectval.cli._help import TopicOption
from detectval.cli._output import say, settings_file
from detectval.cli._types import CommaList
from detectval.inference._spec import OPTIONS, RUNTIME, ModelSpec

if TYPE_CHECKING:
    from detectval.timing import Schedule

_COUNT = click.IntRange(min=1)


class Size(CommaList):
    """`640`, `640x384`, or `[640, 384]` in a config file."""

    name = "N|WxH"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        sides = super().convert(value.lower().split("x") if isinstance(value, str) else value, param, ctx)
        if len(sides) not in (1, 2):
            self.fail(f"{value!r} is not a size such as 640 or 640x384", param, ctx)
        return sides[0], sides[-1]


class _Sizes(Size):
    """`320,416,640x384`. In a config file, a list of two plain numbers is still one width and height."""

    name = "N|WxH,..."

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        sizes = value.split(",") if isinstance(value, str) else value
        if not isinstance(value, str) and len(value) == 2 and "x" not in "".join(map(str, value)).lower():
            sizes = [value]
        return tuple(Size.convert(self, size, param, ctx) for size in sizes)


class _BackendOption(click.ParamType):  # type: ignore[type-arg]
    name = "KEY=VALUE"
    is_pair = True
    _UNSAFE = ("lib_path", "backend_path", "op_packages", "filepath")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        key, sign, _ = value.partition("=")
        if not key.strip() or not sign:
            self.fail(f"{value!r} is not KEY=VALUE", param, ctx)
        is_from_config = ctx and param and value in (ctx.default_map or {}).get(param.name, ())
        if is_from_config and any(mark in key.lower() for mark in self._UNSAFE):
            self.fail(f"{key} loads code or replaces a file, so only the command line may set it", param, ctx)
        return value


class _Names(click.ParamType):  # type: ignore[type-arg]
    """A file of names, or the list itself in a config file."""

    name = "FILE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        from detectval.data._lists import in_order
        from detectval.formats._names import read_names

        return in_order(read_names(settings_file(value))).names


class _Numbers(click.ParamType):  # type: ignore[type-arg]
    """Text or a list, which ModelSpec reads."""

    name = "NUMBERS"
    takes_rows = True  # in a config file, as YOLOv5's own YAML gives its anchors

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


_SWEPT = ("backend", "threads", "batch_size", "input_size")
# The options whose text needs reading. The others' types follow from ModelSpec.
_SPECIAL_TYPES: dict[str, Any] = {
    "input_size": Size(_COUNT),
    "class_names": _Names(),
    "backend_options": _BackendOption(),
}
_SCHEDULE = (
    ("--warmup-calls", click.IntRange(min=0), "Untimed calls, at least.  [default: 5]"),
    ("--warmup-seconds", click.FloatRange(min=0), "Untimed seconds, at least.  [default: 0.5]"),
    ("--min-calls", _COUNT, "Timed calls, at least; p99 needs 662.  [default: 130]"),
    ("--min-seconds", click.FloatRange(min=0), "Timed seconds, at least.  [default: 2]"),
)


@dataclass(frozen=True)
class ModelOptions:
    given: dict[str, Any]  # by ModelSpec field; what the user left out is absent
    swept: dict[str, tuple[Any, ...]]

    def spec(self, model: str, purpose: str) -> ModelSpec:
        return ModelSpec(model, purpose=purpose, **self.given)

    @staticmethod
    def as_config(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings under their config keys, except those that run code or suit one machine."""
        return {
            option.key: list(value) if isinstance(value, tuple) else value
            for name, option in OPTIONS.items()
            if option.flag and not option.runs_code and (option.topic != RUNTIME or name == "precision")
            if (value := settings.get(name)) is not None
        }


def model_options(*, sweep: bool = False) -> Callable[[Command], Command]:
    """Add the model flags; the command receives `model_options`. With `sweep`, four of them take lists."""
    flagged = [each for each in fields(ModelSpec) if OPTIONS[each.name].flag]
    lists = _SWEPT if sweep else ()

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_model(**options: Any) -> None:
            given = {each.name: options.pop(f"model_{each.name}") for each in flagged}
            given["backend_options"] = given["backend_options"] or None
            swept = {name: given.pop(name) or () for name in lists}
            command(model_options=ModelOptions(_without_none(given), swept), **options)

        decorated: Command = with_model
        for each in reversed(flagged):
            option, kind = OPTIONS[each.name], _click_type(each)
            if each.name in lists:
                kind = _Sizes(_COUNT) if isinstance(kind, Size) else CommaList(kind)
            decorated = click.option(
                option.flag,
                f"model_{each.name}",
                cls=TopicOption,
                topic=option.topic,
                runs_code=option.runs_code,
                type=kind,
                default=None,
                is_flag=kind is bool or None,
                multiple=isinstance(kind, _BackendOption),
                metavar=option.metavar or None,
                help=f"{option.help} A list sweeps." if each.name in lists else option.help,
            )(decorated)
        return decorated

    return decorate


def _click_type(field: Field[Any]) -> Any:
    """Return the type of the flag that sets this field of ModelSpec."""
    option = OPTIONS[field.name]
    if field.name in _SPECIAL_TYPES:
        return _SPECIAL_TYPES[field.name]
    if option.choices:
        return click.Choice(list(option.choices), case_sensitive=False)
    if option.parse:
        return _Numbers() if tuple[float, ...] in get_args(field.type) else str
    match msgspec.inspect.type_info((get_args(field.type) or [field.type])[0]):
        case msgspec.inspect.BoolType():
            return bool
        case msgspec.inspect.IntType(ge=low, le=high):
            return click.IntRange(low, high)
        case msgspec.inspect.FloatType(ge=low, le=high):
            return float if low is None else click.FloatRange(low, high)
    return str


def timing_options(command: Command) -> Command:
    """Add the flags of the timing; the command receives `schedule` and `frames`."""

    @click.option("--frames", type=_COUNT, default=32, show_default=True, help="Frames to time on.")
    @functools.wraps(command)
    def with_schedule(**options: Any) -> None:
        from detectval.timing import Schedule

        names = [flag.removeprefix("--").replace("-", "_") for flag, _, _ in _SCHEDULE]
        schedule = Schedule(**_without_none({name: options.pop(name) for name in names}))
        command(schedule=schedule, **options)

    decorated: Command = with_schedule
    for flag, kind, text in reversed(_SCHEDULE):
        decorated = click.option(flag, type=kind, help=text)(decorated)
    return decorated


@contextmanager
def progress_bar(description: str, then: Schedule | None = None) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on standard error, if that is a terminal. It ends with the last image, before any timing."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(description, total=None)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done == total:
            bar.stop()
            if then:
                announce_timing(then)

    with bar:
        yield advance


def announce_timing(schedule: Schedule) -> None:
    """Tell a user at a terminal that timing has begun. A moving bar would take a core from what is timed."""
    if sys.stderr.isatty():
        say(f"Timing at least {schedule.min_calls:,} calls and {schedule.min_seconds:g} s ...")


def _without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
