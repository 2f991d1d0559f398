"""Whether one detector is really better than another: a paired bootstrap over images."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel
from detectval.analysis._comparing.result import FEWEST_IMAGES, Comparison, Contender, Pair
from detectval.analysis._matches import require_evaluation
from detectval.analysis._statistics.bootstrap import Bootstrap, Difference
from detectval.analysis._statistics.reweighting import Reweighted, Reweighter
from detectval.data.internal import join_ids, positions
from detectval.detection import Evaluation
from detectval.detection.internal import ByClass, MatchTable, metrics_of
from detectval.errors import InputError, Notice, warn

_FEW_IMAGES = 30


class _Scored(NamedTuple):
    """The metrics, and then the AP of each class with objects."""

    values: Array
    samples: Array  # [value, resample]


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
        require_evaluation(each)
        _require_same_test(result._table, each._table, f"{names[0]} and {name}")
    # Without a declared list, an evaluation knows only the images that its objects and detections name.
    image_ids = np.unique(join_ids([each._table.scope.images.ids for each in results]))
    if not len(image_ids):
        raise InputError("there are no images to compare on")
    scored = _resample(results, image_ids, bootstrap, threads)

    metrics = list(metrics_of(result._table.rules))
    classes = result.classes._take(np.flatnonzero(result._table.object_counts[:, 0]))
    contenders, pairs = [], []
    for name, each, (values, samples) in zip(names, results, scored, strict=True):
        estimates = bootstrap.estimates(values, samples)
        by_class = ByClass(classes, estimates[len(metrics) :])
        contenders.append(Contender(name, each, dict(zip(metrics, estimates, strict=False)), by_class))
    for first, second in combinations(range(len(results)), 2):
        changes = _changes(scored[first], scored[second], bootstrap)
        by_metric = dict(zip(metrics, changes, strict=False))
        pairs.append(Pair(names[first], names[second], by_metric, ByClass(classes, changes[len(metrics) :])))
    notices = [notice for each in results for notice in each.warnings]
    notices += _doubts(result._table, len(image_ids))
    return Comparison(
        tuple(contenders), tuple(pairs), len(image_ids), bootstrap, tuple(dict.fromkeys(notices))
    )


def paired_ap(before: Evaluation, after: Evaluation, bootstrap: Bootstrap) -> Difference:
    """The headline's difference alone, for two evaluations that are known to share their images."""
    first, second = _resample([before, after], before._table.scope.images.ids, bootstrap, None)
    return _changes(first, second, bootstrap)[0]


def letter(index: int) -> str:
    """A to Z, then AA, as spreadsheets count."""
    rest, last = divmod(index, ord("Z") - ord("A") + 1)
    return (letter(rest - 1) if rest else "") + chr(ord("A") + last)


def _checked_names(names: Sequence[str] | None, count: int) -> list[str]:
    listed = list(map(letter, range(count))) if names is None else list(map(str, names))
    if not len(listed) == len(set(listed)) == count:
        raise InputError(f"give {count} different names, one for each evaluation, not {names!r}")
    return listed


def _require_same_test(first: MatchTable, second: MatchTable, both: str) -> None:
    if differing := [name for name, rule in vars(first.rules).items() if rule != getattr(second.rules, name)]:
        raise InputError(f"{both} differ in their {differing[0]}; evaluate both with the same settings")
    images, others = first.scope.images, second.scope.images
    if images.declared and others.declared and not np.array_equal(images.ids, others.ids):
        raise InputError(f"{both} were scored on different images; a paired comparison needs the same ones")
    if not all(map(np.array_equal, _objects(first), _objects(second))):
        raise InputError(f"{both} were scored against different objects; use the same truth and classes")


def _objects(table: MatchTable) -> tuple[Array, Array, Array]:
    counts, truth, rows = table.object_counts[:, 0], table.scope.truth, table.object_rows
    return counts[counts > 0], np.sort(truth.boxes[rows], axis=0), np.sort(truth.image_ids[rows])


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
    reweighters = run_parallel(lambda each: Reweighter(each._table, most_copies), results, threads)
    rows = [positions(each._table.scope.images.ids, image_ids) for each in results]

    def score(batch: int) -> list[Reweighted]:
        weights = draw(batch)
        return [reweigh(weights[own]) for reweigh, own in zip(reweighters, rows, strict=True)]

    by_result = zip(*run_parallel(score, bootstrap.batches, threads), strict=True)
    return list(map(_gathered, results, by_result))


def _gathered(result: Evaluation, batches: Sequence[Reweighted]) -> _Scored:
    labels, metrics = np.flatnonzero(result._table.object_counts[:, 0]), list(batches[0].metrics)
    samples = np.hstack([np.vstack([*each.metrics.values(), each.class_ap[labels]]) for each in batches])
    samples[len(metrics) :][_images_by_class(result._table) < FEWEST_IMAGES] = np.nan
    class_ap = np.array([each.ap for each in result.per_class.values()])[labels]
    return _Scored(np.concatenate([[result.metrics[name] for name in metrics], class_ap]), samples)


def _changes(before: _Scored, after: _Scored, bootstrap: Bootstrap) -> list[Difference]:
    return bootstrap.differences(after.values - before.values, after.samples - before.samples)


def _doubts(table: MatchTable, images: int) -> list[Notice]:
    if images < _FEW_IMAGES:
        return [
            warn("few-images", f"intervals from {images} images are too narrow; use {_FEW_IMAGES} or more")
        ]
    rare = _images_by_class(table) < FEWEST_IMAGES
    if 2 * rare.sum() <= len(rare):
        return []
    message = (
        f"{rare.sum():,} of the {len(rare):,} classes are in fewer than {FEWEST_IMAGES} images, so each AP "
        "runs high and intervals are somewhat narrow; go by the differences, and doubt close ones"
    )
    return [warn("rare-classes", message)]
