"""A model's run with the analysis of its detections, as one result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from detectval._document import plain
from detectval.analysis._analyze import Analysis
from detectval.errors import Notice

if TYPE_CHECKING:
    from detectval.inference import Run


@dataclass(frozen=True, eq=False)
class AnalyzedRun:
    run: Run
    analysis: Analysis

    @property
    def metrics(self) -> dict[str, float]:
        return self.run.metrics | self.analysis.metrics

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(dict.fromkeys([*self.run.warnings, *self.analysis.warnings]))

    def to_dict(self) -> dict[str, Any]:
        more = {"analysis": self.analysis.to_dict()["analysis"], "warnings": plain(self.warnings)}
        return self.run.to_dict() | more
