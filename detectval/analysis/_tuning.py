"""What `tune` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, document, plain
from detectval.analysis._bootstrap import Bootstrap, Difference
from detectval.detection import Evaluation
from detectval.errors import Decision, Entry, Notice

if TYPE_CHECKING:
    from detectval.inference._speed import SpeedRow

Size: TypeAlias = tuple[int, int]  # width and height


def is_about_input_size(entry: Entry) -> bool:
    """Return whether this is the decision on the model's own input size, which tuning may replace."""
    return isinstance(entry, Decision) and entry.question == "input-size"


class NmsSetting(NamedTuple):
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

    suppression: NmsSetting
    score_threshold: float
    metrics: Mapping[str, float]
    input_size: Size | None = None  # where sizes were tried

    @property
    def options(self) -> dict[str, Any]:
        size = {"input_size": self.input_size} if self.input_size else {}
        return {**size, "score_threshold": self.score_threshold, **self.suppression.options}

    @property
    def size_text(self) -> str:
        return "{}x{}".format(*self.input_size) if self.input_size else ""

    def __str__(self) -> str:
        parts = self.size_text, str(self.suppression), f"score above {self.score_threshold:g}"
        return ", ".join(filter(None, parts))

    def to_dict(self) -> dict[str, Any]:
        return plain({**self.suppression.to_dict(), **self.options, "metrics": self.metrics})


@dataclass(frozen=True, eq=False)
class Sweep:
    """The metrics of one NMS setting at each score threshold."""

    suppression: NmsSetting
    score_thresholds: Array
    metrics: Mapping[str, Array]
    input_size: Size | None = None

    def at(self, index: int) -> Trial:
        metrics = {name: float(values[index]) for name, values in self.metrics.items()}
        return Trial(self.suppression, float(self.score_thresholds[index]), metrics, self.input_size)

    def best(self, objective: str, lowest: float = 0.0) -> Trial:
        """Return the best trial: of equally good thresholds the middle one, which has most margin."""
        values = np.where(self.score_thresholds >= lowest, self.metrics[objective], -np.inf)
        tied = (values == values.max()).nonzero()[0]
        return self.at(tied[len(tied) // 2])

    def to_dict(self) -> dict[str, Any]:
        size = {"input_size": self.input_size} if self.input_size else {}
        cuts = {"score_thresholds": self.score_thresholds}
        return plain({**size, **self.suppression.to_dict(), **cuts, **self.metrics})

    def __repr__(self) -> str:
        return f"Sweep({self.suppression}, {len(self.score_thresholds)} score thresholds)"


class SplitScores(NamedTuple):
    """The default and the tuned setting, scored on one part of the images."""

    image_ids: Array
    default: Trial
    tuned: Trial

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True, eq=False)
class Finalist:
    """A setting that was timed, with its accuracy on both parts of the images."""

    search: Trial
    held_out: Trial
    speed: SpeedRow

    @property
    def fps(self) -> float:
        return self.speed.timing.fps

    def to_dict(self) -> dict[str, Any]:
        accuracy = {"search": self.search.metrics, "held_out": self.held_out.metrics}
        timing = self.speed.to_dict()["timing"]
        return plain({"options": self.search.options, "fps": self.fps, **accuracy, "timing": timing})

    def __repr__(self) -> str:
        return f"Finalist({self.search}: {self.fps:,.1f} FPS)"


@dataclass(frozen=True, eq=False)
class Tuning(Tabulated):
    """What `tune` returns.

    `sweeps` are on the `search` images. `metrics`, `gain` and `evaluation` are on those `held_out`.

    `finalists` are the settings that were timed, the slowest first. If none reaches `min_fps`, then
    `meets_budget` is False and the fastest stands in for the winner.
    """

    objective: str
    model: Mapping[str, Any]  # Detector.record()
    sweeps: tuple[Sweep, ...]
    search: SplitScores
    held_out: SplitScores
    gain: Difference  # in the objective, over the default
    evaluation: Evaluation
    holdout: float
    bootstrap: Bootstrap
    warnings: tuple[Notice, ...]
    finalists: tuple[Finalist, ...] = ()
    min_fps: float | None = None
    reading: tuple[Decision, ...] = ()
    is_independent: bool = True  # False if one group, such as a video, had to serve both parts

    @property
    def winner(self) -> Finalist | None:
        """Return the finalist that was chosen, or None if nothing was timed."""
        return next((each for each in self.finalists if each.search == self.search.tuned), None)

    @property
    def metrics(self) -> dict[str, float]:
        return {**self.held_out.tuned.metrics, **({"fps": self.winner.fps} if self.winner else {})}

    @property
    def meets_budget(self) -> bool:
        return self.min_fps is None or self.metrics["fps"] >= self.min_fps

    @property
    def front(self) -> tuple[Finalist, ...]:
        """Return the finalists that no faster one equals in the search, the slowest first."""
        merits = [each.search.metrics[self.objective] for each in self.finalists]
        return tuple(
            each for at, each in enumerate(self.finalists) if merits[at] > max(merits[at + 1 :], default=-1)
        )

    @property
    def options(self) -> dict[str, Any]:
        """Return the winner, as options of `load_detector` and `Detector.adjusted`."""
        fixed = {
            name: self.model[name] for name in ("multi_label", "class_agnostic", "max_detections", "clip")
        }
        return self.search.tuned.options | fixed

    @property
    def verdict(self) -> str:
        tuned, default, name = self.held_out.tuned, self.held_out.default, self.objective
        score = f"On {len(self.held_out.image_ids):,} held-out images its {name} is {tuned.metrics[name]:.3f}"
        score += "" if self.is_independent else " (from the search's own scene, so expect less elsewhere)"
        setting = f"{tuned}, at {self.winner.fps:,.1f} FPS" if self.winner else str(tuned)
        if not self.meets_budget:
            timed = len(self.finalists)
            which = f"The fastest of those {timed}" if timed > 1 else "The only one timed"
            return (
                f"No setting that was timed reaches {self.min_fps:g} FPS here. {which} is {setting}. {score}."
            )
        budget = f" that was timed at {self.min_fps:g} FPS or more" if self.min_fps else ""
        if str(tuned) == str(default):
            return f"The search found nothing better than the default, {setting}. {score}."
        side = "above" if self.gain.difference > 0 else "below" if self.gain.difference else "different from"
        judgement = side if self.gain.is_measurable or not self.gain.is_testable else f"not measurably {side}"
        size = f" at {default.size_text}" if default.input_size else ""
        judgement = judgement if self.gain.difference or self.gain.is_testable else "the same as"
        against = f"the default's {default.metrics[name]:.3f}{size} ({self.bootstrap.describe(self.gain)})"
        return f"The best setting{budget} is {setting}. {score}, {judgement} {against}."

    def to_dict(self) -> dict[str, Any]:
        own = {
            "objective": self.objective,
            "holdout": self.holdout,
            "min_fps": self.min_fps,
            "model": self.model,
        }
        return document(
            metrics=self.metrics,
            verdict=self.verdict,
            options=self.options,
            gain=self.gain,
            search=self.search,
            held_out=self.held_out,
            is_independent=self.is_independent,
            meets_budget=self.meets_budget,
            finalists=[each.to_dict() | {"on_front": each in self.front} for each in self.finalists],
            sweeps=self.sweeps,
            settings=self.evaluation.settings | own | asdict(self.bootstrap),
            warnings=self.warnings,
            reading=self.reading,
        )

    def __repr__(self) -> str:
        return f"Tuning({self.search.tuned}: held-out {self.objective} {self.metrics[self.objective]:.3f})"
