"""Whether one detector is really better than another: a paired bootstrap, and its conclusion in words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import Tabulated, document, plain
from detectval._jit import run_parallel, thread_count
from detectval.analysis._bootstrap import Bootstrap, Difference, Estimate
from detectval.analysis._changes import Changes, changes_between, require_same_test
from detectval.analysis._reweighting import Reweighter
from detectval.data.internal import join_ids, positions
from detectval.detection import Evaluation
from detectval.detection.internal import ByClass, MatchTable, match_table, metrics_of
from detectval.errors import InputError, Notice, collecting, warn

if TYPE_CHECKING:
    from detectval.inference import Run
    from detectval.inference.internal import SpeedRow

FEWEST_IMAGES = 5  # with fewer, resamples are so alike that an interval means nothing
FEW_IMAGES = 30
_CLASSES_IN_FLIGHT = 20_000  # over all threads, each of which holds a batch's AP for every class


@dataclass(frozen=True, eq=False)
class ComparedDetector:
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
        return (
            f"ComparedDetector({self.name}: AP {self.ap:.3f}{f', {self.fps:,.1f} FPS' if self.speed else ''})"
        )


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

    contenders: tuple[ComparedDetector, ...]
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

    def _against(self, baseline: ComparedDetector, other: ComparedDetector, pair: Pair) -> str:
        change = pair.metrics["AP"]
        side = "higher" if change.difference > 0 else "lower" if change.difference else "different"
        judgement = side if change.is_measurable else f"not measurably {side}"
        numbers = self.bootstrap.describe(change)
        if self.images < FEWEST_IMAGES:
            judgement = side if change.difference else "no different"
            numbers = f"{change.difference:+.3f}, on too few images to tell if that is chance"
        if baseline.speed and other.speed:
            pace = _speed_text(baseline.speed, other.speed)
            timed = _timed_ap_text(baseline, other)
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


def _dominates(one: ComparedDetector, other: ComparedDetector) -> bool:
    return one.ap >= other.ap and one.fps >= other.fps and (one.ap, one.fps) != (other.ap, other.fps)


def _timed_ap_text(baseline: ComparedDetector, other: ComparedDetector) -> str:
    """AP counts detections down to the lowest score, but speeds are measured at a threshold."""
    if not (baseline.run and other.run):
        return ""
    cuts = dict.fromkeys(f"{each.timed_threshold:g}" for each in (other.run, baseline.run))
    return (
        f", and at score {' against '.join(cuts)}, where they were timed, it is {other.timed_ap:.3f} against "
        f"{baseline.timed_ap:.3f} ({other.timed_ap - baseline.timed_ap:+.3f})"
    )


def _speed_text(baseline: SpeedRow, other: SpeedRow) -> str:
    (low, high), (other_low, other_high) = baseline.timing.fps_interval, other.timing.fps_interval
    ratio = other.timing.fps / baseline.timing.fps
    word, ratio = ("faster", ratio) if ratio >= 1 else ("slower", 1 / ratio)
    if not (other_low > high or low > other_high):  # too few calls leave the ends NaN
        return f"not measurably {word} than"
    return f"{ratio:.{1 if ratio >= 2 else 2}f}x {word} than"


class _Scored(NamedTuple):
    """The metrics, and then the AP of each class with objects."""

    values: Array
    samples: list[Array]  # for each value, one for each resample; none for a class in too few images


def compare(
    result: Evaluation,
    other: Evaluation,
    *more: Evaluation,
    names: Sequence[str] | None = None,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    threads: int | None = None,
) -> Comparison:
    """Each evaluation's AP and AR with intervals, and the differences between them, such as other - result.

    Each resample draws as many images as there are, with replacement, and scores every detector on that
    same draw. `names` default to A, B, C and so on. `threads` has no effect on the numbers.
    """
    results, bootstrap = (result, other, *more), Bootstrap(resamples, seed, confidence)
    names = _checked_names(names, len(results))
    for name, each in zip(names, results, strict=True):
        require_same_test(result, each, f"{names[0]} and {name}")
    # Without a declared list, an evaluation knows only the images that its objects and detections name.
    image_ids = np.unique(join_ids([match_table(each).scope.images.ids for each in results]))
    if not len(image_ids):
        raise InputError("there are no images to compare on")
    scored = _resample(results, image_ids, bootstrap, threads)

    table = match_table(result)
    metrics, classes = (
        list(metrics_of(table.rules)),
        table.classes.take(np.flatnonzero(table.object_counts[:, 0])),
    )
    contenders, pairs = [], []
    for name, each, (values, samples) in zip(names, results, scored, strict=True):
        estimates = bootstrap.estimates(values, samples)
        own = dict(zip(metrics, estimates, strict=False)), ByClass(classes, estimates[len(metrics) :])
        contenders.append(ComparedDetector(name, each, *own))
    for first, second in combinations(range(len(results)), 2):
        differences = _differences(scored[first], scored[second], bootstrap)
        by_metric = dict(zip(metrics, differences, strict=False))
        by_class = ByClass(classes, differences[len(metrics) :])
        evaluations = (result, results[second]) if first == 0 else None
        pairs.append(Pair(names[first], names[second], by_metric, by_class, evaluations))
    with collecting() as doubts:
        _warn_of_small_samples(table, len(image_ids))
    notices = attributed({each.name: each.evaluation.warnings for each in contenders})
    return Comparison(
        tuple(contenders), tuple(pairs), len(image_ids), bootstrap, (*notices, *doubts.warnings)
    )


def paired_ap(before: Evaluation, after: Evaluation, bootstrap: Bootstrap) -> Difference:
    """The headline's difference alone, for two evaluations that are known to share their images."""
    first, second = _resample([before, after], match_table(before).scope.images.ids, bootstrap, None)
    return _differences(first, second, bootstrap)[0]


def letter(index: int) -> str:
    """A to Z, then AA, as spreadsheets count."""
    rest, last = divmod(index, ord("Z") - ord("A") + 1)
    return (letter(rest - 1) if rest else "") + chr(ord("A") + last)


def _checked_names(names: Sequence[str] | None, count: int) -> list[str]:
    listed = list(map(letter, range(count))) if names is None else list(map(str, names))
    if not len(listed) == len(set(listed)) == count:
        raise InputError(f"give {count} different names, one for each evaluation, not {names!r}")
    return listed


def _images_by_class(table: MatchTable) -> Array:
    """For each class with objects, how many images have one."""
    counted = table.object_counted[0]
    images = table.scope.object_images[table.object_rows[counted]]
    span = len(table.scope.images)
    cells = np.unique(table.object_classes[counted].astype(np.int64) * span + images)
    return np.unique(cells // span, return_counts=True)[1]


def _resample(
    results: Sequence[Evaluation], image_ids: Array, bootstrap: Bootstrap, threads: int | None
) -> list[_Scored]:
    draw = partial(bootstrap.weights, len(image_ids))
    most_copies = int(max(run_parallel(lambda batch: draw(batch).max(), bootstrap.batches, threads)))
    tables = list(map(match_table, results))
    reweighters = run_parallel(lambda table: Reweighter(table, most_copies), tables, threads)
    image_rows = [positions(table.scope.images.ids, image_ids) for table in tables]
    metrics, is_common = list(metrics_of(tables[0].rules)), _images_by_class(tables[0]) >= FEWEST_IMAGES
    labels = [np.flatnonzero(table.object_counts[:, 0]) for table in tables]
    samples = np.empty((len(results), len(metrics) + is_common.sum(), bootstrap.resamples))

    def score(batch: int) -> None:
        weights = draw(batch)
        for side, reweigh in enumerate(reweighters):
            scores = reweigh(weights[image_rows[side]])
            rows = [*scores.metrics.values(), scores.class_ap[labels[side][is_common]]]
            samples[side, :, batch : batch + weights.shape[1]] = np.vstack(rows)

    def gathered(result: Evaluation, own_labels: Array, own_samples: Array) -> _Scored:
        class_ap = np.array([each.ap for each in result.per_class.values()])[own_labels]
        rows, is_sampled = iter(own_samples), [True] * len(metrics) + is_common.tolist()
        values = np.concatenate([[result.metrics[name] for name in metrics], class_ap])
        return _Scored(values, [next(rows) if sampled else np.empty(0) for sampled in is_sampled])

    affordable = max(_CLASSES_IN_FLIGHT // max(len(tables[0].classes), 1), 1)
    run_parallel(score, bootstrap.batches, min(thread_count(threads), affordable))
    return list(map(gathered, results, labels, samples))


def _differences(before: _Scored, after: _Scored, bootstrap: Bootstrap) -> list[Difference]:
    return bootstrap.differences(
        after.values - before.values, map(np.subtract, after.samples, before.samples)
    )


def _warn_of_small_samples(table: MatchTable, images: int) -> None:
    rare = _images_by_class(table) < FEWEST_IMAGES
    if images < FEW_IMAGES:
        warn("few-images", f"intervals from {images} images are too narrow; use {FEW_IMAGES} or more")
    elif 2 * rare.sum() > len(rare):
        warn(
            "rare-classes",
            f"{rare.sum():,} of the {len(rare):,} classes are in fewer than {FEWEST_IMAGES} images, so each "
            "AP runs high and intervals are somewhat narrow; go by the differences, and doubt close ones",
        )


def attributed(notices: Mapping[str, Sequence[Notice]]) -> list[Notice]:
    """Each contender's warnings under its name, but for those that all of them have, such as the truth's."""

    def named(name: str, notice: Notice) -> Notice:
        is_clear = f"/{notice.message.partition(': ')[0]}".endswith(f"/{name}")  # it starts with the path
        is_shared = all(notice in others for others in notices.values())
        return notice if is_clear or is_shared else Notice(notice.code, f"{name}: {notice.message}")

    return list(dict.fromkeys(named(name, notice) for name, own in notices.items() for notice in own))
