"""What a report holds, whether it then becomes HTML, figures or CSV."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval.errors import Notice
    from detectval.report._pictures import Picture

CHART_HEIGHT = 3.5  # inches


class Bar(float):
    """A fraction in a table, shown with a bar of its length."""


class Sparkline(NamedTuple):
    """A curve within the unit square, in a table."""

    x: Array
    y: Array


class Tile(NamedTuple):
    label: str
    value: str
    note: str


@dataclass(frozen=True)
class Table:
    """The first `text_columns` hold names. A `total` row stays last when the others are sorted."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    text_columns: int = 1
    total: Sequence[Any] = ()
    wide: bool = False


@dataclass(frozen=True)
class Chart:
    """`name` is the stem of its file, and `draw` takes `ax`."""

    name: str
    title: str
    draw: Callable[..., object]
    note: str = ""
    height: float = CHART_HEIGHT


@dataclass(frozen=True)
class Gallery:
    name: str
    title: str
    pictures: Sequence[Picture]
    note: str = ""


@dataclass(frozen=True)
class Facts:
    title: str
    lines: Mapping[str, str]
    note: str = ""


Block: TypeAlias = Table | Chart | Gallery | Facts


class Section:
    """Blocks that are None or have nothing to show are dropped."""

    def __init__(self, title: str, *blocks: Block | None) -> None:
        self.title = title
        self.blocks = [block for block in blocks if block is not None and not _is_empty(block)]


def _is_empty(block: Block) -> bool:
    return (isinstance(block, Table) and not block.rows) or (
        isinstance(block, Gallery) and not block.pictures
    )


@dataclass(frozen=True, kw_only=True)
class Page:
    """`findings` are plain sentences. `export` is the main table, with its numbers unrounded."""

    kind: str
    title: str
    scope: str
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    export: Table
    settings: Mapping[str, Any]
    warnings: Sequence[Notice]
    findings: Sequence[str] = field(default_factory=list)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
