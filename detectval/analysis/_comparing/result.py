"""What `compare` returns, and its conclusion in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from detectval._document import Tabulated, document, plain
from detectval.analysis._comparing.changes import Changes, changes_between
from detectval.analysis._statistics.bootstrap import Bootstrap, Difference, Estimate
from detectval.detection import Evaluation
from detectval.errors import Notice

if TYPE_CHECKING:
    from detectval.inference import Run
    from detectval.inference.internal import SpeedRow

FEWEST_IMAGES = 5  # with fewer, resamples are so alike that an interval means nothing


@dataclass(frozen=True, eq=False)
class Contender:
    """One detector. `per_class` is the AP of each class that has objects. Only a model has the last two."""

    name: str
    evaluation: Evaluation
    metrics: Mapping[str, Estimate]
    per_class: Mapping[str, Estimate]
    run: Run | None = None
    speed: SpeedRow | None = None

    @property
    def ap(self) -> float:
        return self.metrics["AP"].value

    @property
    def timed_ap(self) -> float:
        """A model's AP at the score threshold at which it is timed."""
        return self.run.metrics["AP_timed"] if self.run else math.nan

    @property
    def fps(self) -> float:
        return self.speed.timing.fps if self.speed else math.nan

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {
                "name": self.name,
                "metrics": self.metrics,
                "per_class": self.per_class,
                "model": self.run and self.run.model,
                "AP_timed": self.timed_ap,
                "timing": self.speed and self.speed.to_dict()["timing"],
            }
        )

    def __repr__(self) -> str:
        return f"Contender({self.name}: AP {self.ap:.3f}{f', {self.fps:,.1f} FPS' if self.speed else ''})"


@dataclass(frozen=True, eq=False)
class Pair:
    """`other` less `baseline`, which are names."""

    baseline: str
    other: str
    metrics: Mapping[str, Difference]
    per_class: Mapping[str, Difference]
    _evaluations: tuple[Evaluation, Evaluation] | None = None

    @cached_property
    def changes(self) -> Changes | None:
        """Why they differ, worked out on first use. Only a pair with the first contender has it."""
        return changes_between(*self._evaluations, (self.baseline, self.other)) if self._evaluations else None

    def to_dict(self) -> dict[str, Any]:
        names = ("baseline", "other", "metrics", "per_class", "changes")
        return plain({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        return f"Pair({self.other} - {self.baseline}: AP {self.metrics['AP']!r})"


@dataclass(frozen=True, eq=False)
class Comparison(Tabulated):
    """`pairs` has every two contenders, in order. `metrics`, `per_class` and `changes` are of the first."""

    contenders: tuple[Contender, ...]
    pairs: tuple[Pair, ...]
    images: int
    bootstrap: Bootstrap
    warnings: tuple[Notice, ...]

    @property
    def metrics(self) -> Mapping[str, Difference]:
        return self.pairs[0].metrics

    @property
    def per_class(self) -> Mapping[str, Difference]:
        return self.pairs[0].per_class

    @property
    def changes(self) -> Changes | None:
        return self.pairs[0].changes

    @property
    def front(self) -> tuple[str, ...]:
        """The timed models that no other beats on both AP and FPS, the slowest first."""
        timed = sorted((each for each in self.contenders if each.speed), key=lambda each: each.fps)
        return tuple(each.name for each in timed if not any(_dominates(rival, each) for rival in timed))

    @property
    def verdict(self) -> str:
        """A sentence on each contender against the first and, for three or more, one on the choice."""
        baseline, *others = self.contenders
        if math.isnan(baseline.ap):
            return "There are no objects, so AP is undefined."
        sentences = [
            self._against(baseline, other, pair) for other, pair in zip(others, self.pairs, strict=False)
        ]
        can_choose = len(others) > 1 and self.images >= FEWEST_IMAGES
        return " ".join([*sentences, self._choice()] if can_choose else sentences)

    def _against(self, baseline: Contender, other: Contender, pair: Pair) -> str:
        change = pair.metrics["AP"]
        side = "higher" if change.difference > 0 else "lower" if change.difference else "different"
        judgement = side if change.is_measurable else f"not measurably {side}"
        numbers = self.bootstrap.describe(change)
        if self.images < FEWEST_IMAGES:
            judgement = side if change.difference else "no different"
            numbers = f"{change.difference:+.3f}, on too few images to tell if that is chance"
        if baseline.speed and other.speed:
            pace = _pace(baseline.speed, other.speed)
            timed = _where_timed(baseline, other)
            return f"{other.name} is {pace} {baseline.name}; its AP is {judgement} ({numbers}){timed}."
        than = "than" if change.difference else "from"
        return f"The AP of {other.name} is {judgement} {than} that of {baseline.name} ({numbers})."

    def _choice(self) -> str:
        best = max(self.contenders, key=lambda each: each.ap)
        close = {best.name}
        for pair in self.pairs:
            if best.name in (pair.baseline, pair.other) and not pair.metrics["AP"].is_measurable:
                close |= {pair.baseline, pair.other}
        rivals = [each for each in self.contenders if each.name in close and each is not best]
        if not rivals:
            return f"{best.name} has the highest AP, measurably above every other."
        names = ", ".join(each.name for each in rivals)
        sentence = f"{best.name} has the highest AP, but not measurably above {names}"
        if all(each.speed for each in (best, *rivals)):
            sentence += f"; the fastest of these is {max(best, *rivals, key=lambda each: each.fps).name}"
        return sentence + "."

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            verdict=self.verdict,
            changes=self.changes,
            contenders=self.contenders,
            pairs=self.pairs,
            front=self.front,
            counts={"images": self.images},
            settings=self.contenders[0].evaluation.settings | asdict(self.bootstrap),
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"Comparison({self.verdict})"


def _dominates(one: Contender, other: Contender) -> bool:
    return one.ap >= other.ap and one.fps >= other.fps and (one.ap, one.fps) != (other.ap, other.fps)


def _where_timed(baseline: Contender, other: Contender) -> str:
    """AP counts detections down to the lowest score, but speeds are measured at a threshold."""
    if not (baseline.run and other.run):
        return ""
    cuts = dict.fromkeys(f"{each.timed_threshold:g}" for each in (other.run, baseline.run))
    return (
        f", and at score {' against '.join(cuts)}, where they were timed, it is {other.timed_ap:.3f} against "
        f"{baseline.timed_ap:.3f} ({other.timed_ap - baseline.timed_ap:+.3f})"
    )


def _pace(baseline: SpeedRow, other: SpeedRow) -> str:
    (low, high), (other_low, other_high) = baseline.timing.fps_interval, other.timing.fps_interval
    ratio = other.timing.fps / baseline.timing.fps
    word, ratio = ("faster", ratio) if ratio >= 1 else ("slower", 1 / ratio)
    if not (other_low > high or low > other_high):  # too few calls leave the ends NaN
        return f"not measurably {word} than"
    return f"{ratio:.{1 if ratio >= 2 else 2}f}x {word} than"
