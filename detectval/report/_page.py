"""What a report says, whether it then becomes terminal text, HTML, Markdown, figures or CSV."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from pathlib import Path

    from detectval.analysis._thresholds import ThresholdReadout
    from detectval.data._ids import Id
    from detectval.detection import Evaluation, PRCurve
    from detectval.errors import Decision, Notice
    from detectval.report._pictures.picture import Picture

# Each is also the name of the file that `save_plots` writes.
ChartKind: TypeAlias = Literal[
    "ap_against_fps",
    "box_positions",
    "box_sizes",
    "calibration",
    "class_ap",
    "class_shares",
    "confusion",
    "cutoffs",
    "differences",
    "error_costs",
    "error_histogram",
    "hota",
    "latency",
    "miss_rate",
    "pr_curves",
    "predictions",
    "roc_curves",
    "stages",
    "thresholds",
    "timelines",
    "tuning",
]
CHART_HEIGHT = 3.5  # inches
_SETTLED_BY = {
    "user": "as given",
    "file": "from the file",
    "evidence": "by evidence",
    "default": "by default",
}


class KeyFigure(NamedTuple):
    """A headline number. A terminal has none, so a table must hold it too."""

    label: str
    value: str
    note: str


@dataclass(frozen=True)
class Table:
    """The first `text_columns` hold names. The `total` row stays last when the others are sorted."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    text_columns: int = 1
    total: Sequence[Any] = ()
    terminal_rows: int | None = None  # a terminal cannot scroll a table, so it may show only the first rows
    sorted_by: int | None = None  # the column whose largest values a page starts with
    curve_of: Callable[[str], PRCurve | None] | None = None  # a page draws it small, by the row's name

    def first_rows(self, most: int | None) -> Table:
        """Return the table cut to at most this many rows, with a note if any are left out."""
        if most is None or len(self.rows) <= most:
            return self
        note = f"These are the first {most:,} of {len(self.rows):,} rows; --html shows more. {self.note}"
        return replace(self, rows=self.rows[:most], note=note)


@dataclass(frozen=True)
class Facts:
    title: str
    lines: Mapping[str, str]
    note: str = ""


@dataclass(frozen=True)
class Chart:
    """A figure, drawn by `PLOTS[plot](subject, **options)`. Text shows the `stand_in` instead."""

    plot: ChartKind
    title: str
    subject: object
    note: str = ""
    height: float = CHART_HEIGHT
    options: Mapping[str, Any] = field(default_factory=dict)
    file_stem: str = ""  # needed if a page has this plot more than once
    stand_in: Table | None = None

    @property
    def name(self) -> str:
        return self.file_stem or self.plot


@dataclass(frozen=True)
class Gallery:
    """`pictures` reads the photos, so it is called only to show them. With none, the `stand_in` serves."""

    name: str
    title: str
    pictures: Callable[[], Sequence[Picture]]
    note: str
    stand_in: Table
    layout: Literal["photos", "crops", "pairs"] = "photos"


@dataclass(frozen=True)
class Readout:
    """The counts of a class at a score threshold that the reader moves. Only a page can show it."""

    title: str
    counts: Callable[[], ThresholdReadout]
    score_threshold: float  # where it starts
    note: str
    stand_in: None = None


Block: TypeAlias = Table | Facts | Chart | Gallery | Readout


class Section:
    """Blocks that are None, and tables without rows, are dropped."""

    def __init__(
        self, title: str, *blocks: Block | None, only_in: Literal["page", "terminal"] | None = None
    ) -> None:
        self.title, self.only_in = title, only_in
        self.blocks = [each for each in blocks if each and (not isinstance(each, Table) or each.rows)]


class Scored(NamedTuple):
    """An evaluation, and its images' files if they are known better than by the truth."""

    evaluation: Evaluation
    paths: Mapping[Id, Path] | None = None


@dataclass(frozen=True, kw_only=True)
class Page:
    kind: str
    title: str
    scope: str
    tiles: Sequence[KeyFigure]
    sections: Sequence[Section]
    export: Table  # what CSV holds
    settings: Mapping[str, Any]
    warnings: Sequence[Notice]
    reading: Sequence[Decision] = ()  # `page_of` takes it from the result
    findings: Sequence[str] = ()  # plain sentences
    verdict: str = ""  # the answer, which comes first
    unanalysed: Scored | None = None  # a full page adds its analyses

    @property
    def read_as(self) -> list[str]:
        """Return the reading in sentences: all answers, grouped by what settled them, then their notes."""
        groups: dict[str, list[str]] = {}
        for each in self.reading:
            about = f" for {each.input}" if each.input else ""
            groups.setdefault(each.by, []).append(f"{each.question} {each.answer}{about}")
        parts = [f"{_SETTLED_BY[by]}, {', '.join(dict.fromkeys(answers))}" for by, answers in groups.items()]
        notes = [f"{each.input}: " * bool(each.input) + each.note for each in self.reading if each.note]
        return [f"Reading: {'; '.join(parts)}.", *dict.fromkeys(notes)] if parts else []

    @property
    def brief(self) -> list[Table | Facts]:
        """What a terminal or a notebook shows."""
        return without_figures(
            block for each in self.sections if each.only_in != "page" for block in each.blocks
        )

    @property
    def headline(self) -> list[Table]:
        """Return what a summary shows: the first of the terminal's sections that has tables."""
        sections = (without_figures(each.blocks) for each in self.sections if each.only_in != "page")
        return next(filter(None, ([each for each in own if isinstance(each, Table)] for own in sections)), [])


def without_figures(blocks: Iterable[Block]) -> list[Table | Facts]:
    shown = (each if isinstance(each, Table | Facts) else each.stand_in for each in blocks)
    return [each for each in shown if each and (isinstance(each, Facts) or each.rows)]
