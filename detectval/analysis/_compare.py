"""Whether one detector is really better than another: a paired bootstrap."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import Accept, accepting, stop
from detectval._jit import run_parallel, thread_count
from detectval._text import listing
from detectval.analysis._bootstrap import (
    FEWEST_GROUPS,
    Bootstrap,
    Difference,
    Resampled,
    effective_groups,
    warn_of_small_sample,
)
from detectval.analysis._changes import require_same_test
from detectval.analysis._comparison import ComparedDetector, Comparison, Pair
from detectval.analysis._groups import Groups, find_groups
from detectval.analysis._reweighting import reweighter_of
from detectval.data._ids import ABSENT, join_ids, positions
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.detection._matching.table import MatchTable
from detectval.detection._protocols import metrics_of
from detectval.detection._scope import ByClass
from detectval.errors import (
    Decision,
    Entry,
    InputError,
    Stop,
    collecting,
    record,
    suppress_warnings,
    warn,
)

_MANY_DETECTIONS = (5, 10, 20)  # on one image; each is tried
_FEWEST_LOST = 20  # detections that a side must seem to have lost, over all images
_CLASSES_IN_FLIGHT = 20_000  # over all threads, each of which holds a batch's AP for every class


class _Scored(NamedTuple):
    """One detector's metrics, and the AP of each class with objects."""

    metrics: Resampled
    classes: Resampled


def compare(
    result: Evaluation,
    other: Evaluation,
    *more: Evaluation,
    names: Sequence[str] | None = None,
    group_by: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    threads: int | None = None,
    accept: Accept = (),
) -> Comparison:
    """Compare evaluations of the same images by a paired bootstrap.

    Each resample draws as many groups of images as there are, with replacement, and scores every detector on
    that same draw. An independent photo is a group of its own.

    Parameters
    ----------
    result, other, *more : Evaluation
        The baseline, and then the others. All must have the same truth and settings.
    names : list of str, optional
        One for each evaluation. They default to A, B, C and so on.
    group_by : str, optional
        A field of the truth's images, "folder" or "none". By default, groups such as videos are found.
    resamples, seed : int
        The number of draws, and their seed.
    confidence : float
        What the intervals cover.
    threads : int, optional
        It has no effect on the numbers.
    accept : str or list of str
        "partial-results" compares even if one side is empty or seems to lack images.

    Returns
    -------
    Comparison
        Each detector's AP and AR with intervals, and the differences, such as `other` less `result`.

    Examples
    --------
    >>> import detectval as dv
    >>> boxes, images = [[0, 0, 10, 10]] * 40, range(40)
    >>> truth = dv.GroundTruth(boxes, 0, images)
    >>> found = dv.Detections(boxes, [0.9] * 40, 0, images)
    >>> change = compare(dv.evaluate(truth, found[::2]), dv.evaluate(truth, found)).metrics["AP"]
    >>> round(change.difference, 1), change.is_measurable
    (0.5, True)
    """
    results, bootstrap = (result, other, *more), Bootstrap(resamples, seed, confidence)
    sides = dict(zip(_checked_names(names, len(results)), results, strict=True))
    with accepting(accept), collecting() as log:
        comparison = compare_sides(
            sides, find_groups(match_table(result).scope.truth, group_by), bootstrap, threads
        )
    own = attributed({name: entries_of(each) for name, each in sides.items()})
    return with_entries(comparison, [*own, *log.entries])


def compare_sides(
    sides: Mapping[str, Evaluation],
    groups: Groups,
    bootstrap: Bootstrap,
    threads: int | None = None,
    complete: Collection[str] = (),
) -> Comparison:
    """Return the comparison, without its warnings and decisions. The `complete` sides ran on every image."""
    names, results = list(sides), list(sides.values())
    for name, each in sides.items():
        require_same_test(results[0], each, f"{names[0]} and {name}")
    # Without a declared list, an evaluation knows only the images that its objects and detections name.
    groups = groups.of(np.unique(join_ids([match_table(each).scope.images.ids for each in results])))
    if not groups.total:
        raise InputError("there are no images to compare on")
    _stop_on_partial_results(sides, complete)
    scored, table = _resample(results, groups, bootstrap, threads), match_table(results[0])
    metrics, classes = metrics_of(table.rules), table.classes.take(np.flatnonzero(table.object_counts[:, 0]))

    detectors, pairs = [], []
    for name, each, own in zip(names, results, scored, strict=True):
        by_metric = dict(zip(metrics, bootstrap.estimates(own.metrics), strict=True))
        detectors.append(
            ComparedDetector(name, each, by_metric, ByClass(classes, bootstrap.estimates(own.classes)))
        )
    tests, is_rare = math.comb(len(results), 2), scored[0].classes.group_counts < FEWEST_GROUPS
    class_tests = tests * max(int((~is_rare).sum()), 1)
    for first, second in combinations(range(len(results)), 2):
        before, after = scored[first], scored[second]
        overall = dict(
            zip(metrics, bootstrap.differences(after.metrics.less(before.metrics), tests), strict=True)
        )
        by_class = ByClass(classes, bootstrap.differences(after.classes.less(before.classes), class_tests))
        evaluations = (results[0], results[second]) if first == 0 else None
        pairs.append(Pair(names[first], names[second], overall, by_class, evaluations))
    if not warn_of_small_sample(groups) and 2 * is_rare.sum() > len(is_rare):
        warn(
            "rare-classes",
            f"{is_rare.sum():,} of the {len(is_rare):,} classes are in fewer than {FEWEST_GROUPS} "
            f"{'images' if groups.are_single_images else 'groups'}, so each AP runs high and intervals are "
            "somewhat narrow; go by the differences, and doubt close ones",
        )
    return Comparison(tuple(detectors), tuple(pairs), len(groups.numbers), bootstrap, (), groups.total, ())


def paired_ap(before: Evaluation, after: Evaluation, groups: Groups, bootstrap: Bootstrap) -> Difference:
    """Return the difference in AP alone, for two evaluations that are known to share their images."""
    first, second = _resample([before, after], groups, bootstrap, None)
    return bootstrap.differences(second.metrics.less(first.metrics))[0]


def letter(index: int) -> str:
    """Return A to Z and then AA, as spreadsheets count."""
    rest, last = divmod(index, ord("Z") - ord("A") + 1)
    return (letter(rest - 1) if rest else "") + chr(ord("A") + last)


def _checked_names(names: Sequence[str] | None, count: int) -> list[str]:
    listed = list(map(letter, range(count))) if names is None else list(map(str, names))
    if not len(listed) == len(set(listed)) == count:
        raise InputError(f"give {count} different names, one for each evaluation, not {names!r}")
    return listed


def _groups_by_class(table: MatchTable, groups: Groups) -> Array:
    """Return, for each class with objects, the effective number of groups that have one."""
    counted, span = table.object_counted[0], len(table.scope.images)
    images = table.scope.object_images[table.object_rows[counted]]
    labels, images = np.divmod(
        np.unique(table.object_classes[counted].astype(np.int64) * span + images), span
    )
    numbers = groups.numbers[positions(table.scope.images.ids, groups.image_ids)][images]
    by_class = np.split(numbers, np.unique(labels, return_index=True)[1])[1:]
    return np.array(list(map(effective_groups, by_class)), np.intp)


def _resample(
    results: Sequence[Evaluation], groups: Groups, bootstrap: Bootstrap, threads: int | None
) -> list[_Scored]:
    draw = partial(bootstrap.weights, groups.total)
    most_copies = int(max(run_parallel(lambda batch: draw(batch).max(), bootstrap.batches, threads)))
    tables = list(map(match_table, results))
    reweighters = run_parallel(lambda table: reweighter_of(table, most_copies), tables, threads)
    image_groups = [groups.numbers[positions(table.scope.images.ids, groups.image_ids)] for table in tables]
    metrics, class_groups = list(metrics_of(tables[0].rules)), _groups_by_class(tables[0], groups)
    labels = [np.flatnonzero(table.object_counts[:, 0]) for table in tables]
    is_common = class_groups >= FEWEST_GROUPS
    samples = np.empty((len(results), len(metrics) + is_common.sum(), bootstrap.resamples))

    def score(batch: int) -> None:
        weights = draw(batch)
        for side, reweigh in enumerate(reweighters):
            scores = reweigh(weights[image_groups[side]])
            rows = [*scores.metrics.values(), scores.class_ap[labels[side][is_common]]]
            samples[side, :, batch : batch + weights.shape[1]] = np.vstack(rows)

    def gathered(result: Evaluation, own_labels: Array, own_samples: Array) -> _Scored:
        values, is_grouped = (
            np.array([result.metrics[name] for name in metrics]),
            not groups.are_single_images,
        )
        all_groups = np.full(len(metrics), effective_groups(groups.numbers))
        class_ap = np.array([each.ap for each in result.per_class.values()])[own_labels]
        rows = iter(own_samples[len(metrics) :])
        class_samples = [next(rows) if common else np.empty(0) for common in is_common]
        return _Scored(
            Resampled(values, own_samples[: len(metrics)], all_groups, is_grouped),
            Resampled(class_ap, class_samples, class_groups, is_grouped),
        )

    affordable = max(_CLASSES_IN_FLIGHT // max(len(tables[0].classes), 1), 1)
    run_parallel(score, bootstrap.batches, min(thread_count(threads), affordable))
    return list(map(gathered, results, labels, samples))


def _stop_on_partial_results(sides: Mapping[str, Evaluation], complete: Collection[str]) -> None:
    """Stop if a side is empty or lacks images, since that would flatter every other side."""
    for name, result in sides.items():
        if not len(result.detections):
            stop("partial-results", f"{name} has no detections at all, so anything beats it. Make it again")
    for name, other in permutations(sides, 2):
        if name not in complete and len(ids := _lost_images(sides[name], sides[other])):
            stop(
                "partial-results",
                f"{name} has no detections on {len(ids):,} of the images on which {other} has many "
                f"({listing(ids.tolist(), most=5)}), as if its run had skipped them. Run it on all "
                "images, or choose images with --only-images",
            )


def _lost_images(result: Evaluation, other: Evaluation) -> Array:
    """Return the ids of the images that `result` seems never to have seen, going by what `other` finds there.

    A weak or strict model also finds nothing on some busy images, but then it finds little on many more.
    """
    scope, own, theirs = match_table(other).scope, result.detections, other.detections
    # Hold the other to the same classes and the same number of detections, as a higher threshold would.
    rows = np.flatnonzero(positions(theirs.class_ids, np.unique(own.class_ids)) != ABSENT)
    rows = rows[np.argsort(-theirs.scores[rows], kind="stable")[: len(own)]]
    found, expected, objects = (
        np.bincount(images[images != ABSENT], minlength=len(scope.images))
        for images in (
            positions(own.image_ids, scope.images.ids),
            positions(theirs.image_ids[rows], scope.images.ids),
            scope.object_images,
        )
    )
    for many in _MANY_DETECTIONS:
        is_busy = (expected >= many) & (objects > 0)
        is_bare, is_ample = is_busy & (found == 0), is_busy & (found > np.maximum(2, expected / 4))
        bare, ample = is_bare.sum(), is_ample.sum()
        sparse = is_busy.sum() - bare - ample
        if expected[is_bare].sum() >= _FEWEST_LOST and bare > 2 * sparse and ample >= max(bare, 3):
            return scope.images.ids[is_bare]
    return scope.images.ids[:0]


def entries_of(source: object) -> list[Entry]:
    """Return the decisions and warnings that a table, a detector or a result keeps."""
    return [*getattr(source, "reading", ()), *getattr(source, "warnings", ())]


def with_entries(comparison: Comparison, entries: Iterable[Entry]) -> Comparison:
    """Return the comparison with these decisions and warnings."""
    with suppress_warnings() as log:
        record(*entries)
    return replace(comparison, warnings=log.warnings, reading=log.reading)


def attributed(entries: Mapping[str, Collection[Entry]]) -> list[Entry]:
    """Return each side's warnings and decisions under its name, but for those that all sides share."""

    def named(name: str, entry: Entry) -> Entry:
        if all(entry in others for others in entries.values()):
            return entry
        if isinstance(entry, Decision):
            return entry._replace(input=name)
        return entry._replace(message=_about(name, entry.message))

    return list(dict.fromkeys(named(name, entry) for name, own in entries.items() for entry in own))


@contextmanager
def naming_stops(name: str) -> Iterator[None]:
    """Put a side's name in front of the message of any stop that is raised inside."""
    try:
        yield
    except Stop as error:
        raise Stop(_about(name, str(error)), error.code) from None


def _about(name: str, message: str) -> str:
    starts_with_path = f"/{message.partition(': ')[0]}".endswith(f"/{name}")
    return message if starts_with_path else f"{name}: {message}"
