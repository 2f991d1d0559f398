"""Whether one detector is really better than another: a paired bootstrap over images."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import run_parallel, thread_count
from detectval.analysis._comparing.pairing import attributed, require_same_test
from detectval.analysis._comparing.result import FEWEST_IMAGES, Comparison, Contender, Pair
from detectval.analysis._statistics.bootstrap import Bootstrap, Difference
from detectval.analysis._statistics.reweighting import Reweighter
from detectval.data.internal import join_ids, positions
from detectval.detection import Evaluation
from detectval.detection.internal import ByClass, MatchTable, match_table, metrics_of
from detectval.errors import InputError, collecting, warn

FEW_IMAGES = 30
_CLASSES_IN_FLIGHT = 20_000  # over all threads, each of which holds a batch's AP for every class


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
        contenders.append(Contender(name, each, *own))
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
