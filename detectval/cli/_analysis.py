"""The flags that add the analyses to a command that scores detections."""

from __future__ import annotations

import codecs
import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from detectval._files import write_atomically
from detectval.cli._gates import detection_metrics
from detectval.cli._output import Output, say
from detectval.errors import InputError

if TYPE_CHECKING:
    from detectval._arrays import Array
    from detectval.analysis import Analysis
    from detectval.analysis._analyze import AnalyzedRun
    from detectval.detection import Evaluation
    from detectval.inference import Run

_TARGET = click.FloatRange(0, 1, min_open=True)
_MATCHES_SUFFIXES = (".csv", ".parquet")


@dataclass(frozen=True)
class AnalysisOptions:
    analyze: bool
    beta: float | None
    target_precision: float | None
    target_recall: float | None
    slice_by: tuple[str, ...]
    tags: str | None
    frame_rate: float | None
    matches: str | None

    @property
    def wanted(self) -> bool:
        return any(vars(self).values())

    def finish(self, output: Output, result: Evaluation | Run) -> None:
        """`output.finish`, with the table of matches and the analyses if any flag asks for them."""
        from detectval.detection import Evaluation

        evaluation = result if isinstance(result, Evaluation) else result.evaluation
        whole: Evaluation | Run | Analysis | AnalyzedRun = result
        if any(value for name, value in vars(self).items() if name != "matches"):
            from detectval.analysis._analyze import AnalyzedRun

            analysis = self._analyze(evaluation)
            whole = analysis if isinstance(result, Evaluation) else AnalyzedRun(result, analysis)
        if self.matches:
            _write_matches(evaluation, self.matches)
        output.finish(whole, metrics=detection_metrics(evaluation, whole.metrics) if output.gates else None)

    def _analyze(self, evaluation: Evaluation) -> Analysis:
        from detectval.analysis import analyze, read_tags

        return analyze(
            evaluation,
            beta=self.beta or 1.0,
            target_precision=self.target_precision,
            target_recall=self.target_recall,
            slice_by=self.slice_by,
            frame_rate=self.frame_rate,
            tags=read_tags(self.tags, evaluation.truth) if self.tags else None,
        )


def _write_matches(evaluation: Evaluation, path: str) -> None:
    from detectval.analysis import matches

    columns = matches(evaluation)
    if Path(path).suffix.lower() == ".csv":
        from detectval.report._renderers.spreadsheet import csv_bytes

        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        marked = csv_bytes(list(columns), rows)
        # Excel needs the byte order mark only beyond ASCII, and many programs trip over it.
        bare = marked.removeprefix(codecs.BOM_UTF8)
        write_atomically(path, bare if bare.isascii() else marked)
    else:
        write_atomically(path, _parquet_bytes(columns))
    say(f"Wrote {len(columns['outcome']):,} rows to {path}")


def _parquet_bytes(columns: dict[str, Array]) -> bytes:
    import tempfile

    import duckdb

    # A column of text that has no rows would otherwise get no type.
    typed = (
        f'"{name}"::VARCHAR AS "{name}"' if each.dtype == object else f'"{name}"'
        for name, each in columns.items()
    )
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        database.register("matches", columns)
        draft = Path(folder, "matches.parquet")  # DuckDB might take a user's path for a URL
        try:
            database.sql(f"SELECT {', '.join(typed)} FROM matches").write_parquet(str(draft))
        except duckdb.Error as error:
            raise InputError(f"the matches cannot be written as Parquet: {error}") from error
        return draft.read_bytes()


def _checked_matches_path(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path and Path(path).suffix.lower() not in _MATCHES_SUFFIXES:
        raise click.BadParameter(f"{path} must end in {' or '.join(_MATCHES_SUFFIXES)}")
    return path


group_by_option = click.option(
    "--group-by",
    metavar="FIELD|folder|none",
    help="Which images belong together, as the frames of a video do.  [default: found from the truth]",
)


def analysis_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --analyze, the flags that imply it, and --matches; the command receives them as `analysis`."""

    @click.option(
        "--analyze",
        is_flag=True,
        help="Add best thresholds, error costs, confusions, calibration and the worst images. "
        "The next six flags imply it.",
    )
    @click.option(
        "--beta",
        type=click.FloatRange(0, min_open=True),
        help="Choose thresholds by F-beta; above 1 favours recall.  [default: 1]",
    )
    @click.option("--target-precision", type=_TARGET, help="Find the thresholds that reach this precision.")
    @click.option("--target-recall", type=_TARGET, help="Find the thresholds that reach this recall.")
    @click.option(
        "--slice-by", multiple=True, metavar="FIELD", help="Score each value of an image field. Repeatable."
    )
    @click.option("--tags", type=click.Path(dir_okay=False), help="Score each tag in this table of images.")
    @click.option(
        "--frame-rate",
        type=click.FloatRange(0, min_open=True),
        help="Frames a second, for false events per hour. Default: the video's or seqinfo.ini's.",
    )
    @click.option(
        "--matches",
        type=click.Path(dir_okay=False),
        callback=_checked_matches_path,
        help="Write a row for each detection from --at-score up and each miss, as .csv or .parquet.",
    )
    @functools.wraps(command)
    def with_analysis(**options: Any) -> None:
        given = {field.name: options.pop(field.name) for field in fields(AnalysisOptions)}
        command(analysis=AnalysisOptions(**given), **options)

    return with_analysis
