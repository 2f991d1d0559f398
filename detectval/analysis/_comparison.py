"""What `compare` returns, and its conclusion in words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from detectval._document import Tabulated, document, plain
from detectval.analysis._bootstrap import (
    Bootstrap,
    Difference,
    Estimate,
)
from detectval.analysis._changes import Changes, changes_between
from detectval.detection import Evaluation
from detectval.errors import (
    Decision,
    Notice,
)

if TYPE_CHECKING:
    from detectval.inference import Run
    from detectval.inference._speed import SpeedRow


@dataclass(frozen=True, eq=False)
class ComparedDetector:
    """One detector's scores. `per_class` is each labelled class's AP. Only a model has `run` and `speed`."""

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
        """Return a model's AP at the score threshold at which it is timed."""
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
        return (
            f"ComparedDetector({self.name}: AP {self.ap:.3f}{f', {self.fps:,.1f} FPS' if self.speed else ''})"
        )


@dataclass(frozen=True, eq=False)
class Pair:
    """The differences between two named detectors: `other` less `baseline`."""

    baseline: str
    other: str
    metrics: Mapping[str, Difference]
    per_class: Mapping[str, Difference]
    _evaluations: tuple[Evaluation, Evaluation] | None = None

    @cached_property
    def changes(self) -> Changes | None:
        """Return why they differ, or None for a pair without the first detector or a score threshold."""
        if not self._evaluations or any(math.isnan(each.score_threshold) for each in self._evaluations):
            return None
        return changes_between(*self._evaluations, (self.baseline, self.other))

    def to_dict(self) -> dict[str, Any]:
        names = ("baseline", "other", "metrics", "per_class", "changes")
        return plain({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        return f"Pair({self.other} - {self.baseline}: AP {self.metrics['AP']!r})"


@dataclass(frozen=True, eq=False)
class Comparison(Tabulated):
    """What `compare` returns: each detector's scores, and the differences between every two in `pairs`.

    `metrics`, `per_class` and `changes` are those of the first pair. With `min_fps`, the `winner` is the
    most accurate model that is so fast.
    """

    contenders: tuple[ComparedDetector, ...]
    pairs: tuple[Pair, ...]
    images: int
    bootstrap: Bootstrap
    warnings: tuple[Notice, ...]
    groups: int  # what was resampled; as many as `images` if those are independent
    reading: tuple[Decision, ...]
    min_fps: float | None = None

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
        """Return the timed models that no other beats on both AP and FPS, the slowest first."""
        timed = sorted((each for each in self.contenders if each.speed), key=lambda each: each.fps)
        return tuple(each.name for each in timed if not any(_dominates(rival, each) for rival in timed))

    @property
    def winner(self) -> ComparedDetector | None:
        """Return the model of highest AP that reaches `min_fps`, or None. The faster one wins a tie."""
        return max(self._fast_enough, key=lambda each: (each.ap, each.fps), default=None)

    @property
    def _fast_enough(self) -> list[ComparedDetector]:
        return [each for each in self.contenders if self.min_fps and each.fps >= self.min_fps]

    @property
    def verdict(self) -> str:
        """Return a sentence on each detector against the first and, where it is needed, on the choice."""
        baseline, *others = self.contenders
        if math.isnan(baseline.ap):
            return "There are no objects, so AP is undefined."
        sentences = [
            self._against(baseline, other, pair) for other, pair in zip(others, self.pairs, strict=False)
        ]
        if self.min_fps:
            return " ".join([self._choice_within_budget(), *sentences])
        can_choose = len(others) > 1 and self.metrics["AP"].is_testable
        return " ".join([*sentences, self._choice()] if can_choose else sentences)

    def _against(self, baseline: ComparedDetector, other: ComparedDetector, pair: Pair) -> str:
        change = pair.metrics["AP"]
        side = "higher" if change.difference > 0 else "lower" if change.difference else "different"
        judgement = side if change.is_measurable else f"not measurably {side}"
        numbers = self.bootstrap.describe(change)
        if not change.is_testable:
            judgement = side if change.difference else "no different"
        if baseline.speed and other.speed:
            pace = _speed_text(baseline.speed, other.speed)
            timed = _timed_ap_text(baseline, other)
            return f"{other.name} is {pace} {baseline.name}; its AP is {judgement} ({numbers}){timed}."
        than = "than" if change.difference else "from"
        return f"The AP of {other.name} is {judgement} {than} that of {baseline.name} ({numbers})."

    def _choice(self) -> str:
        best = max(self.contenders, key=lambda each: each.ap)
        doubt = self._doubt(best, self.contenders)
        return f"{best.name} has the highest AP{doubt or ', measurably above every other'}."

    def _choice_within_budget(self) -> str:
        if not (best := self.winner):
            paces = (f"{each.name} has {each.fps:,.1f}" for each in self.contenders if each.speed)
            return f"No model reaches {self.min_fps:g} FPS here: {', '.join(paces)}."
        which = "most accurate" if len(self._fast_enough) > 1 else "only"
        return (
            f"{best.name} is the {which} model that reaches {self.min_fps:g} FPS. It has {best.fps:,.1f} FPS "
            f"and an AP of {best.ap:.3f}{self._doubt(best, self._fast_enough)}."
        )

    def _doubt(self, best: ComparedDetector, among: Sequence[ComparedDetector]) -> str:
        """Return a clause on the detectors whose AP is not measurably below the best one's, if any."""
        close = {best.name}
        for pair in self.pairs:
            if best.name in (pair.baseline, pair.other) and not pair.metrics["AP"].is_measurable:
                close |= {pair.baseline, pair.other}
        rivals = [each for each in among if each.name in close and each is not best]
        if not rivals:
            return ""
        clause, equals = (
            f", but not measurably above {', '.join(each.name for each in rivals)}",
            [best, *rivals],
        )
        for one in equals:
            if all(_is_faster(one.speed, other.speed) for other in equals if other is not one):
                return f"{clause}; the fastest of these is {one.name}"
        return clause

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            verdict=self.verdict,
            changes=self.changes,
            contenders=self.contenders,
            pairs=self.pairs,
            front=self.front,
            winner=self.winner and self.winner.name,
            counts={"images": self.images, "groups": self.groups},
            reading=self.reading,
            settings=self.contenders[0].evaluation.settings
            | asdict(self.bootstrap)
            | {"min_fps": self.min_fps},
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"Comparison({self.verdict})"


def _dominates(one: ComparedDetector, other: ComparedDetector) -> bool:
    return one.ap >= other.ap and one.fps >= other.fps and (one.ap, one.fps) != (other.ap, other.fps)


def _timed_ap_text(baseline: ComparedDetector, other: ComparedDetector) -> str:
    """Return a clause on AP at the score threshold at which the speeds were measured."""
    if not (baseline.run and other.run):
        return ""
    cuts = dict.fromkeys(f"{each.timed_threshold:g}" for each in (other.run, baseline.run))
    return (
        f", and at score {' against '.join(cuts)}, where they were timed, it is {other.timed_ap:.3f} against "
        f"{baseline.timed_ap:.3f} ({other.timed_ap - baseline.timed_ap:+.3f})"
    )


def _is_faster(one: SpeedRow | None, other: SpeedRow | None) -> bool:
    """Return whether one interval of FPS lies above the other. Too few calls leave the ends NaN."""
    return bool(one and other and one.timing.fps_interval[0] > other.timing.fps_interval[1])


def _speed_text(baseline: SpeedRow, other: SpeedRow) -> str:
    ratio = other.timing.fps / baseline.timing.fps
    word, ratio = ("faster", ratio) if ratio >= 1 else ("slower", 1 / ratio)
    if not (_is_faster(other, baseline) or _is_faster(baseline, other)):
        return f"not measurably {word} than"
    return f"{ratio:.{1 if ratio >= 2 else 2}f}x {word} than"
