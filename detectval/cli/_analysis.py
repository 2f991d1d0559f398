"""The flags that add the analyses to a command that scores detections."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from detectval.cli._output import Output

if TYPE_CHECKING:
    from detectval.detection import Evaluation
    from detectval.inference import Run

_TARGET = click.FloatRange(0, 1, min_open=True)


@dataclass(frozen=True)
class AnalysisOptions:
    analyze: bool
    beta: float | None
    target_precision: float | None
    target_recall: float | None
    slice_by: tuple[str, ...]
    tags: str | None

    @property
    def wanted(self) -> bool:
        return any(vars(self).values())

    def finish(self, output: Output, result: Evaluation | Run, text: Callable[[], str]) -> None:
        """`output.finish`, with the analyses if any flag asks for them."""
        if not self.wanted:
            output.finish(result, text)
            return
        from detectval.analysis import analyze, read_tags
        from detectval.analysis.internal import AnalyzedRun
        from detectval.detection import Evaluation
        from detectval.report.internal import analysis_text

        evaluation = result if isinstance(result, Evaluation) else result.evaluation
        analysis = analyze(
            evaluation,
            beta=self.beta or 1.0,
            target_precision=self.target_precision,
            target_recall=self.target_recall,
            slice_by=self.slice_by,
            tags=read_tags(self.tags, evaluation.truth) if self.tags else None,
        )
        whole = analysis if isinstance(result, Evaluation) else AnalyzedRun(result, analysis)
        output.finish(whole, lambda: f"{text()}\n\n{analysis_text(analysis)}")


def analysis_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --analyze and the flags that imply it; the command receives them as `analysis`."""

    @click.option(
        "--analyze",
        is_flag=True,
        help="Add best thresholds, error costs, confusions, calibration and the worst images. "
        "The next five flags imply it.",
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
    @functools.wraps(command)
    def with_analysis(**options: Any) -> None:
        given = {field.name: options.pop(field.name) for field in fields(AnalysisOptions)}
        command(analysis=AnalysisOptions(**given), **options)

    return with_analysis
