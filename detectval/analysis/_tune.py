"""The choice of input size, NMS method, NMS threshold and score threshold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, as_numbers, require_choice
from detectval._files import PathLike
from detectval._jit import run_parallel
from detectval.analysis._bootstrap import Bootstrap, Difference
from detectval.analysis._compare import FEW_IMAGES, paired_ap
from detectval.analysis._matching import matching_of
from detectval.analysis._reweighting import mean_of_defined
from detectval.analysis._tuning import (
    SIZE_ASSUMED,
    Finalist,
    NmsSetting,
    Size,
    SplitScores,
    Sweep,
    Trial,
    Tuning,
)
from detectval.data import Detections, GroundTruth
from detectval.detection import Evaluation, evaluate
from detectval.detection.internal import (
    HIT,
    IGNORED,
    MatchTable,
    RankedOutcomes,
    Scope,
    match,
    match_table,
    outcome_codes,
    scope_of,
    score,
    weighted_ap,
)
from detectval.errors import InputError, collecting, suppress_warnings, warn
from detectval.inference import Detector, Run, Speed, measure_speed
from detectval.inference.internal import FRAMES, KeptCandidates, SpeedRow, as_detector, sample_frames
from detectval.ops.internal import as_fraction, as_positive, as_size
from detectval.timing import Schedule
from detectval.yolo import NMS_METHODS

OBJECTIVES = ("F1", "AP")
_NMS_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_SIGMAS = (0.1, 0.3, 0.5, 0.7)
_SCORE_THRESHOLDS = tuple(step / 100 for step in range(1, 96))


def tune(
    truth: GroundTruth,
    detector: Detector | Callable[[Array], Any],
    *,
    objective: str = "F1",
    methods: Sequence[str] = NMS_METHODS,
    iou_thresholds: Sequence[float] = _NMS_THRESHOLDS,
    sigmas: Sequence[float] = _SIGMAS,
    score_thresholds: Sequence[float] = _SCORE_THRESHOLDS,
    input_sizes: Sequence[int | tuple[int, int]] = (),
    min_fps: float | None = None,
    holdout: float = 0.3,
    seed: int = 0,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Tuning:
    """Run the network once, search its post-processing on some images, and test the winner on the rest.

    Load the detector with purpose="validation": no score threshold below its own can be tried. Its own
    settings are always among those tried. `holdout` is the share of images kept from the search, and
    `scoring` holds options of `evaluate`. `progress` counts images and then NMS settings.

    With `input_sizes`, the search is made at each. With those or `min_fps`, the best setting of each size is
    timed on `frames` of the images, and the winner is the most accurate one that is fast enough.
    """
    require_choice(objective, "objective", OBJECTIVES)
    bootstrap, scoring, detector = Bootstrap(seed=seed), dict(scoring or {}), as_detector(detector)
    min_fps = None if min_fps is None else as_positive(min_fps, "min_fps")
    (own,) = _grid([detector.spec.nms], [detector.spec.iou_threshold], [detector.spec.sigma])
    grid = list(dict.fromkeys([own, *_grid(methods, iou_thresholds, sigmas)]))
    cuts = [as_fraction(cut, "a score threshold") for cut in _listed(score_thresholds)]
    with suppress_warnings():
        # Scoring nothing checks the options, and shows which objects count, before the network's long run.
        quietly: dict[str, Any] = scoring | {"diagnose": False}
        everything = match_table(evaluate(truth, Detections.concatenate([]), **quietly))
        by_size = _at_each_size(detector, input_sizes)
    split, steps = _split(everything, holdout, seed), count(1)

    def advance(*_: int) -> None:
        if progress:
            progress(next(steps), len(by_size) * (len(everything.scope.images) + len(grid)))

    plan = _Plan(objective, grid, cuts, split, scoring, advance)
    running = {"images": images, "scoring": scoring, "skip_unreadable": skip_unreadable, "progress": advance}
    with suppress_warnings():  # only the warnings about the winner's size are given
        searched = {
            size: plan.search(KeptCandidates(truth, each, **running), each, size)
            for size, each in by_size.items()
        }
    default, candidates = next(iter(searched.values())), [each.candidates for each in searched.values()]
    usual, winner, finalists = default.usual, default.candidates.best, list[Finalist]()
    with collecting() as log:
        if None not in by_size or min_fps:
            pixels = sample_frames(list(default.run.predictions.paths.values()), frames)
            timed = timed_finalists(
                candidates, min_fps, partial(measure_speed, frames=pixels, schedule=schedule)
            )
            finalists = [finalist for finalist, _ in timed]
            winner = timed[finalists.index(choose(finalists, objective, min_fps))][1]
        run = searched[winner.trial.input_size].run
        for notice in run.warnings:
            if notice not in (*truth.warnings, *detector.warnings):
                warn(*notice)
        _warn_of_few_images(split)
    earlier = [each for each in run.warnings if None in by_size or each.code != SIZE_ASSUMED]
    return Tuning(
        objective=objective,
        model=run.model,
        sweeps=tuple(sweep for each in searched.values() for sweep in each.sweeps),
        search=SplitScores(split.search, usual.trial, winner.trial),
        held_out=SplitScores(split.held_out, usual.held_out, winner.held_out),
        gain=(_paired_f1 if objective == "F1" else paired_ap)(usual.evaluation, winner.evaluation, bootstrap),
        evaluation=winner.evaluation,
        holdout=float(holdout),
        bootstrap=bootstrap,
        warnings=tuple(dict.fromkeys([*earlier, *log.warnings])),
        finalists=tuple(sorted(finalists, key=lambda each: each.fps)),
        min_fps=min_fps,
    )


def _warn_of_few_images(split: Split) -> None:
    if (fewest := min(map(len, split))) < FEW_IMAGES:
        warn("few-images", f"one side of the split has only {fewest} images, so chance plays a large part")


class _Searched(NamedTuple):
    """What is left of one input size once its candidates are let go."""

    run: Run
    sweeps: list[Sweep]
    usual: Tested
    candidates: SizeCandidates


@dataclass(frozen=True)
class _Plan:
    """What to try at every size. The first of `grid` is the detector's own setting."""

    objective: str
    grid: list[NmsSetting]
    cuts: list[float]
    split: Split
    scoring: Mapping[str, Any]
    advance: Callable[[], None]

    def search(self, kept: KeptCandidates, detector: Detector, size: Size | None) -> _Searched:
        search, objective = Search(kept, self.split, self.scoring, size), self.objective
        floor, deployed = detector.spec.score_threshold or 0.0, kept.run.timed_threshold
        default_cut = deployed if objective == "F1" else floor
        cuts = sorted({floor, deployed, *(cut for cut in self.cuts if cut > floor)})
        grid = [each for each in self.grid if each.nms in kept.nms_methods] if kept.needs_nms else []
        grid = grid or [NmsSetting()]

        def sweep(suppression: NmsSetting) -> Sweep:
            swept = search.sweep(suppression, cuts)
            self.advance()
            return swept

        for _ in self.grid[len(grid) :]:
            self.advance()
        sweeps = run_parallel(sweep, grid)
        usual = sweeps[0].at(cuts.index(default_cut))
        best = max(
            usual, *(each.best(objective) for each in sweeps), key=lambda each: each.metrics[objective]
        )
        light = sweeps[0].best(objective, lowest=deployed)
        candidates = SizeCandidates(detector, search.test(best), search.test(light))
        return _Searched(kept.run, sweeps, search.test(usual), candidates)


def _at_each_size(detector: Detector, input_sizes: Any) -> dict[Size | None, Detector]:
    """The default comes first: the detector's own size if that is listed, or else the largest."""
    listed = [input_sizes] if np.isscalar(input_sizes) else list(input_sizes)
    sizes = {as_size(each, "an input size") for each in listed}
    if not sizes:
        return {None: detector}
    if detector.spec.takes == "image":
        raise InputError(f"{detector.name} takes whole images, so it has no input size to tune")
    ordered = sorted(sizes, key=lambda size: (size != detector.spec.input_size, -size[0] * size[1], size))
    try:
        return {size: detector.adjusted(input_size=size) for size in ordered}
    except InputError as error:
        raise InputError(
            f"{error}. To tune the input size, export the model with dynamic sides; to choose among exports "
            "of fixed sizes, use compare"
        ) from error


def _listed(numbers: Any) -> list[float]:
    return as_numbers(numbers, "the values to try").ravel().tolist()


def _grid(methods: Sequence[str], iou_thresholds: Any, sigmas: Any) -> list[NmsSetting]:
    grid = []
    for method in [methods] if isinstance(methods, str) else methods:
        require_choice(method, "an NMS method", NMS_METHODS)
        if method == "soft-gaussian":
            grid += [NmsSetting(method, sigma=as_positive(sigma, "a sigma")) for sigma in _listed(sigmas)]
        else:
            grid += [
                NmsSetting(method, as_fraction(iou, "an NMS threshold")) for iou in _listed(iou_thresholds)
            ]
    return grid


def _split(table: MatchTable, holdout: float, seed: int) -> Split:
    """Images with objects are shared out apart, so both get some."""
    if not isinstance(holdout, Real) or not 0 < float(holdout) < 1:
        raise InputError(f"holdout is a fraction between 0 and 1, not {holdout!r}")
    scope, random = table.scope, np.random.default_rng(seed)
    rows = np.arange(len(scope.images))
    has_objects = np.isin(rows, scope.object_images[table.object_rows[table.object_counted[0]]])
    labelled, empty = (random.permutation(rows[chosen]) for chosen in (has_objects, ~has_objects))
    if len(labelled) < 2:
        raise InputError(
            "tuning needs at least two images with objects: one to search on and one to hold out"
        )
    held = min(max(round(holdout * len(labelled)), 1), len(labelled) - 1)
    is_held = np.isin(rows, np.concatenate([labelled[:held], empty[: round(holdout * len(empty))]]))
    return Split(scope.images.ids[~is_held], scope.images.ids[is_held])


def _paired_f1(before: Evaluation, after: Evaluation, bootstrap: Bootstrap) -> Difference:
    counts = np.array([matching_of(each, None).counts_by_image(0).T for each in (before, after)], np.float64)

    def gain(weights: Array) -> Array:
        tp, fp, fn = (counts @ weights).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return np.diff(2 * tp / (2 * tp + fp + fn), axis=0)

    images = counts.shape[-1]
    samples = np.hstack([gain(bootstrap.weights(images, batch)) for batch in bootstrap.batches])
    return bootstrap.differences(gain(np.ones((images, 1)))[0], samples)[0]


class Split(NamedTuple):
    """Image ids."""

    search: Array
    held_out: Array


class Tested(NamedTuple):
    """A setting that the search chose, and how it does on the held-out images."""

    trial: Trial
    evaluation: Evaluation

    @property
    def held_out(self) -> Trial:
        point = self.evaluation.operating_point(0)
        rates = {"F1": point.f1, "precision": point.precision, "recall": point.recall}
        return replace(self.trial, metrics={"AP": self.evaluation.metrics["AP"], **rates})


class Search:
    """`input_size` only labels the results, and is None where sizes are not being compared."""

    def __init__(
        self, kept: KeptCandidates, split: Split, scoring: Mapping[str, Any], input_size: Size | None
    ) -> None:
        self._kept, self._split, self._input_size = kept, split, input_size
        self._classes, self._rules = scoring.get("classes"), match_table(kept.run.evaluation).rules

    def sweep(self, suppression: NmsSetting, cuts: Sequence[float]) -> Sweep:
        any_area = replace(self._rules, area_ranges=self._rules.area_ranges[:1])
        table = match(self._scope(self._split.search, **suppression.options), any_area, threads=1)
        return Sweep(suppression, np.array(cuts), _metrics_by_cut(table, np.array(cuts)), self._input_size)

    def test(self, trial: Trial) -> Tested:
        cut = trial.score_threshold
        scope = self._scope(self._split.held_out, score_threshold=cut, **trial.suppression.options)
        return Tested(trial, replace(score(scope, self._rules), score_threshold=cut))

    def _scope(self, ids: Array, **settings: Any) -> Scope:
        truth = self._kept.run.evaluation.truth
        return scope_of(truth, self._kept.select(ids, **settings), ids, self._classes)


def _metrics_by_cut(table: MatchTable, cuts: Array) -> dict[str, Array]:
    """A box is only suppressed or beaten to an object by a better one, so a cut is weights of 0 and 1."""
    rules, objects = table.rules, table.object_counts[:, :1]
    cleared = np.searchsorted(cuts.astype(np.float32), table.scores).astype(np.int32)  # as a detector cuts
    weights = (np.arange(len(cuts) + 1)[:, None] > np.arange(len(cuts))).astype(np.uint8)
    outcomes = outcome_codes(table, 0, slice(None))
    ranked = RankedOutcomes(table.starts, cleared, np.arange(len(cleared), dtype=np.int32), outcomes)
    ap = weighted_ap(ranked, weights, objects.repeat(len(cuts), axis=1), rules)
    usual = outcomes[:, rules.iou_thresholds.index(rules.usual_iou)]
    hits, kept = (
        np.bincount(cleared[chosen], minlength=len(weights)) @ weights
        for chosen in (usual == HIT, usual != IGNORED)
    )
    return {
        "AP": mean_of_defined(ap.mean(axis=1)),
        "F1": 2 * hits / (kept + objects.sum()),
        "precision": hits / np.where(kept, kept, np.nan),
        "recall": hits / objects.sum(),
    }


class SizeCandidates(NamedTuple):
    """Of one input size. `light` has the model's own NMS, and a threshold that leaves it little to do."""

    detector: Detector
    best: Tested
    light: Tested


def timed_finalists(
    candidates: Sequence[SizeCandidates],
    min_fps: float | None,
    measure: Callable[[Mapping[str, Detector]], Speed],
) -> list[tuple[Finalist, Tested]]:
    """Each size's best setting and, where only post-processing makes that too slow, its light one."""

    def timed(entries: Sequence[tuple[Detector, Tested]]) -> list[tuple[Finalist, Tested]]:
        detectors = {str(each.trial): own.adjusted(**each.trial.options) for own, each in entries}
        rows = measure(detectors).rows if entries else ()
        return [
            (Finalist(each.trial, each.held_out, row), each)
            for (_, each), row in zip(entries, rows, strict=True)
        ]

    best = timed([(each.detector, each.best) for each in candidates])
    lighter = [
        (each.detector, each.light)
        for each, (finalist, _) in zip(candidates, best, strict=True)
        if finalist.fps < (min_fps or 0) <= _fps_before_postprocessing(finalist.speed)
        and each.light.trial.options != each.best.trial.options
    ]
    return best + timed(lighter)


def _fps_before_postprocessing(row: SpeedRow) -> float:
    metrics = row.timing.metrics
    return row.timing.fps * metrics["mean_ms"] / (metrics["mean_ms"] - metrics["postprocess_ms"])


def choose(finalists: Sequence[Finalist], objective: str, min_fps: float | None) -> Finalist:
    """The most accurate in the search of those that are fast enough or, if none is, the fastest."""
    fast_enough = [each for each in finalists if each.fps >= (min_fps or 0)]
    if not fast_enough:
        return max(finalists, key=lambda each: each.fps)
    winner = max(fast_enough, key=lambda each: (each.search.metrics[objective], each.fps))
    low, high = winner.speed.timing.fps_interval
    if min_fps and low < min_fps:
        warn(
            "fps-near-budget",
            f"the winner's FPS has an interval from {low:,.1f} to {high:,.1f}, so it may fall below "
            f"{min_fps:g}; time it for longer with --min-seconds",
        )
    return winner
