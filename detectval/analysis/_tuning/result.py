"""What `tune` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from detectval._arrays import Array
from detectval._document import Tabulated, document, plain
from detectval.analysis._statistics.bootstrap import Bootstrap, Difference
from detectval.detection import Evaluation
from detectval.errors import Notice


class Suppression(NamedTuple):
    """An NMS method with its one parameter; the other is None. All are None for a head without NMS."""

    nms: str | None = None
    iou_threshold: float | None = None
    sigma: float | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def __str__(self) -> str:
        if self.sigma is not None:
            return f"{self.nms} NMS with sigma {self.sigma:g}"
        return f"{self.nms} NMS at IoU {self.iou_threshold:g}" if self.nms else "no NMS"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


@dataclass(frozen=True)
class Trial:
    """AP, F1, precision and recall of the boxes that score above a threshold."""

    suppression: Suppression
    score_threshold: float
    metrics: Mapping[str, float]

    def __str__(self) -> str:
        return f"{self.suppression}, score above {self.score_threshold:g}"

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {**self.suppression.to_dict(), "score_threshold": self.score_threshold, "metrics": self.metrics}
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """One NMS setting: each of `metrics` has a value for each score threshold."""

    suppression: Suppression
    score_thresholds: Array
    metrics: Mapping[str, Array]

    def at(self, index: int) -> Trial:
        metrics = {name: float(values[index]) for name, values in self.metrics.items()}
        return Trial(self.suppression, float(self.score_thresholds[index]), metrics)

    def best(self, objective: str) -> Trial:
        """Of equally good thresholds the middle one, which is the farthest from where it gets worse."""
        values = self.metrics[objective]
        tied = (values == values.max()).nonzero()[0]
        return self.at(tied[len(tied) // 2])

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {**self.suppression.to_dict(), "score_thresholds": self.score_thresholds, **self.metrics}
        )

    def __repr__(self) -> str:
        return f"Sweep({self.suppression}, {len(self.score_thresholds)} score thresholds)"


class Outcome(NamedTuple):
    """On one part of the images."""

    image_ids: Array
    default: Trial
    tuned: Trial

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True, eq=False)
class Tuning(Tabulated):
    """`sweeps` are on the `search` images. `metrics`, `gain` and `evaluation` are on those `held_out`."""

    objective: str
    model: Mapping[str, Any]  # Detector.record()
    sweeps: tuple[Sweep, ...]
    search: Outcome
    held_out: Outcome
    gain: Difference  # in the objective, over the default
    evaluation: Evaluation
    holdout: float
    bootstrap: Bootstrap
    warnings: tuple[Notice, ...]

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.held_out.tuned.metrics)

    @property
    def options(self) -> dict[str, Any]:
        """The winner, as options of `load_detector` and `Detector.adjusted`."""
        winner = self.search.tuned
        fixed = {
            name: self.model[name] for name in ("multi_label", "class_agnostic", "max_detections", "clip")
        }
        return {"score_threshold": winner.score_threshold, **winner.suppression.options, **fixed}

    @property
    def verdict(self) -> str:
        tuned, default, name = self.held_out.tuned, self.held_out.default, self.objective
        score = f"On {len(self.held_out.image_ids):,} held-out images its {name} is {tuned.metrics[name]:.3f}"
        if str(tuned) == str(default):
            return f"The search found nothing better than the default, {default}. {score}."
        side = "above" if self.gain.difference > 0 else "below" if self.gain.difference else "different from"
        judgement = side if self.gain.is_measurable else f"not measurably {side}"
        against = f"the default's {default.metrics[name]:.3f} ({self.bootstrap.describe(self.gain)})"
        return f"The best setting is {tuned}. {score}, {judgement} {against}."

    def to_dict(self) -> dict[str, Any]:
        own = {"objective": self.objective, "holdout": self.holdout, "model": self.model}
        return document(
            metrics=self.metrics,
            verdict=self.verdict,
            options=self.options,
            gain=self.gain,
            search=self.search,
            held_out=self.held_out,
            sweeps=self.sweeps,
            settings=self.evaluation.settings | own | asdict(self.bootstrap),
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"Tuning({self.search.tuned}: held-out {self.objective} {self.metrics[self.objective]:.3f})"
