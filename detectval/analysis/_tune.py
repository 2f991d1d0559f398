"""The choice of input size, NMS method, NMS threshold and score threshold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, as_numbers, require_choice
from detectval._decisions import Accept, accepting
from detectval._files import PathLike
from detectval._jit import run_parallel
from detectval.analysis._bootstrap import (
    Bootstrap,
    Difference,
    Resampled,
    effective_groups,
    warn_of_small_sample,
)
from detectval.analysis._compare import entries_of, paired_ap
from detectval.analysis._groups import Groups, find_groups
from detectval.analysis._matching import matching_of
from detectval.analysis._reweighting import mean_of_defined
from detectval.analysis._tuning import (
    Finalist,
    NmsSetting,
    Size,
    SplitScores,
    Sweep,
    Trial,
    Tuning,
    is_about_input_size,
)
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT
from detectval.detection import Evaluation, evaluate
from detectval.detection._average_precision import HIT, IGNORED, RankedOutcomes, weighted_ap
from detectval.detection._evaluation import match_table, score
from detectval.detection._matching.match import match
from detectval.detection._matching.table import MatchTable
from detectval.detection._metrics import outcome_codes
from detectval.detection._protocols import PROTOCOLS, choose_rules
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import Scope, scope_of, scored_images
from detectval.errors import InputError, collecting, record, suppress_warnings
from detectval.inference import Detector, Run, Speed, measure_speed
from detectval.inference._images import FRAMES, sample_frames
from detectval.inference._loading import as_detector
from detectval.inference._replay import KeptCandidates
from detectval.inference._speed import SpeedRow, warn_if_near_budget
from detectval.inference._trial import settle_by_labels
from detectval.ops._checks import as_fraction, as_positive, as_size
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
    group_by: str | None = None,
    seed: int = 0,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    progress: Callable[[int, int], object] | None = None,
    accept: Accept = (),
) -> Tuning:
    """Run the network once, search its post-processing on some images, and test the winner on the rest.

    Parameters
    ----------
    truth : GroundTruth
    detector : Detector or callable
        Load it with purpose="validation", since no score threshold below its own can be tried. A function
        from a BGR image to its detections has only its score threshold tuned.
    objective : {"F1", "AP"}
        What to maximise.
    methods, iou_thresholds, sigmas, score_thresholds : list
        The NMS methods, their parameters and the score thresholds to try, besides the detector's own.
    input_sizes : list of int or of (width, height)
        The search is made at each, and each size's best setting is timed.
    min_fps : float, optional
        The winner is the most accurate setting that is this fast here.
    holdout : float
        The share of the images that is kept from the search.
    group_by : str, optional
        As in `compare`. A group, such as a video, is wholly searched on or wholly held out.
    seed : int
        Seeds the split and the interval of the gain.
    images, scoring, schedule, frames, skip_unreadable, accept
        As in `compare_models`.
    progress : callable, optional
        Called with the number of images and NMS settings done, and their total.

    Returns
    -------
    Tuning
        The winner as `options`, and its `metrics` and `gain` on the held-out images.

    Examples
    --------
    >>> import tempfile
    >>> import detectval as dv
    >>> from detectval import demo
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     files = demo.write(folder, scenes=10)
    ...     truth = dv.io.read_ground_truth(files.truth)
    ...     detector = dv.inference.load_detector(files.model, purpose="validation")
    ...     tuning = tune(truth, detector, images=files.images, methods=["greedy"])
    >>> len(tuning.held_out.image_ids), tuning.options["nms"]
    (3, 'greedy')
    """
    require_choice(objective, "objective", OBJECTIVES)
    bootstrap, scoring, detector = Bootstrap(seed=seed), dict(scoring or {}), as_detector(detector)
    min_fps = None if min_fps is None else as_positive(min_fps, "min_fps")
    (own,) = _grid([detector.spec.nms], [detector.spec.iou_threshold], [detector.spec.sigma])
    grid = list(dict.fromkeys([own, *_grid(methods, iou_thresholds, sigmas)]))
    cuts = [as_fraction(cut, "a score threshold") for cut in _listed(score_thresholds)]
    with suppress_warnings():  # the run records them
        rules = choose_rules(truth, **scoring)
    if PROTOCOLS[name := rules.protocol].scorer:
        raise InputError(
            f"tune cannot search by the {name} protocol's AP; use another, such as coco or voc12"
        )
    nothing = Detections.concatenate([])
    scope = scope_of(
        truth, nothing, scored_images(truth, nothing, scoring.get("images")), scoring.get("classes")
    )
    with collecting() as grouping:
        groups = find_groups(truth, group_by).of(scope.images.ids)
    split, steps = _split(scope, rules, groups, holdout, seed), count(1)
    with accepting(accept), suppress_warnings():  # the winner's run gives these again
        detector = settle_by_labels(detector, truth, images, scoring)
        by_size = _at_each_size(detector, input_sizes)

    def advance(*_: int) -> None:
        if progress:
            progress(next(steps), len(by_size) * (len(scope.images) + len(grid)))

    plan = _Plan(objective, grid, cuts, split, scoring, advance)
    running = {"images": images, "skip_unreadable": skip_unreadable, "progress": advance}
    searched: dict[Size | None, _Searched] = {}
    with accepting(accept), suppress_warnings():  # only the warnings about the winner's size are given
        for size, each in by_size.items():
            # The default size, which is first, shows that the input is sound. Another may just be poor.
            options = scoring | {"diagnose": False} if searched else scoring
            with accepting("next-to-nothing-found" if searched else ()):
                kept = KeptCandidates(truth, each, scoring=options, **running)
            searched[size] = plan.search(kept, each, size)
            del kept  # one size's boxes at a time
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
        entries = entries_of(run)
        if run is not default.run:
            with accepting(accept), suppress_warnings():
                entries += entries_of(evaluate(truth, run.evaluation.detections, **scoring))
        entries = [each for each in entries if None in by_size or not is_about_input_size(each)]
        given = {*entries_of(truth), *detector.warnings}
        record(*(entry for entry in entries if entry not in given))
        held_out = groups.of(split.held_out)
        if not warn_of_small_sample(held_out, "held-out images"):
            warn_of_small_sample(groups.of(split.search), "images to search on")
    with suppress_warnings() as whole:
        record(*entries, *grouping.entries, *log.entries)
    paired = _paired_f1 if objective == "F1" else paired_ap
    return Tuning(
        objective=objective,
        model=run.model,
        sweeps=tuple(sweep for each in searched.values() for sweep in each.sweeps),
        search=SplitScores(split.search, usual.trial, winner.trial),
        held_out=SplitScores(split.held_out, usual.held_out, winner.held_out),
        gain=paired(usual.evaluation, winner.evaluation, held_out, bootstrap),
        evaluation=winner.evaluation,
        holdout=float(holdout),
        bootstrap=bootstrap,
        warnings=whole.warnings,
        reading=whole.reading,
        is_independent=held_out.total + groups.of(split.search).total == groups.total,
        finalists=tuple(sorted(finalists, key=lambda each: each.fps)),
        min_fps=min_fps,
    )


class _Searched(NamedTuple):
    """The outcome of the search at one input size, without the boxes from before NMS."""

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


def _at_each_size(detector: Detector, input_sizes: Sequence[int | Size]) -> dict[Size | None, Detector]:
    """Return the detector at each size. The default is first: its own size, or else the largest."""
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


def _listed(numbers: ArrayLike) -> list[float]:
    return as_numbers(numbers, "the values to try").ravel().tolist()


def _grid(methods: Sequence[str], iou_thresholds: ArrayLike, sigmas: ArrayLike) -> list[NmsSetting]:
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


def _split(scope: Scope, rules: Rules, groups: Groups, holdout: float, seed: int) -> Split:
    """Hold out whole groups at random. Those with objects are shared out apart, so both parts get some."""
    if not isinstance(holdout, Real) or not 0 < float(holdout) < 1:
        raise InputError(f"holdout is a fraction between 0 and 1, not {holdout!r}")
    ids, random, sizes = groups.image_ids, np.random.default_rng(seed), np.bincount(groups.numbers)
    truth, (_, low, high) = scope.truth, rules.area_ranges[0]
    is_counted = (scope.object_images != ABSENT) & ~truth.crowd & (truth.areas >= low) & (truth.areas <= high)
    images = np.unique(scope.object_images[is_counted])
    if len(images) < 2:
        raise InputError(
            "tuning needs at least two images with objects: one to search on and one to hold out"
        )

    def how_many(sizes: Array, spare: int) -> int:
        """Return how many of the first groups to hold out, leaving `spare` of them on each side."""
        nearest = np.abs(np.cumsum([0, *sizes]) - round(holdout * int(sizes.sum()))).argmin()
        return min(max(int(nearest), spare), len(sizes) - spare)

    has_objects = np.isin(np.arange(groups.total), groups.numbers[images])
    if has_objects.sum() == 1:  # the end of a lone video is the part that is least like the rest
        is_held = np.arange(len(ids)) >= images[-how_many(np.ones_like(images), 1)]
    else:
        labelled, empty = (random.permutation(np.flatnonzero(each)) for each in (has_objects, ~has_objects))
        held = [labelled[: how_many(sizes[labelled], 1)], empty[: how_many(sizes[empty], 0)]]
        is_held = np.isin(groups.numbers, np.concatenate(held))
    return Split(ids[~is_held], ids[is_held])


def _paired_f1(before: Evaluation, after: Evaluation, groups: Groups, bootstrap: Bootstrap) -> Difference:
    counts = np.array([matching_of(each, None).counts_by_image(0).T for each in (before, after)], np.float64)

    def gain(weights: Array) -> Array:
        tp, fp, fn = (counts @ weights[groups.numbers]).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return np.diff(2 * tp / (2 * tp + fp + fn), axis=0)

    samples = np.hstack([gain(bootstrap.weights(groups.total, batch)) for batch in bootstrap.batches])
    value, worth = gain(np.ones((groups.total, 1)))[0], np.array([effective_groups(groups.numbers)])
    return bootstrap.differences(Resampled(value, samples, worth, not groups.are_single_images))[0]


class Split(NamedTuple):
    """The ids of the images to search on, and of those held out."""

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
    """Scores NMS settings on the boxes of one run. `input_size` only labels the results."""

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
    """Return the metrics at each score threshold, from one matching.

    A box is only suppressed or beaten to an object by a better one, so a threshold is weights of 0 and 1.
    """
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
    """The best setting at one input size, and a `light` one with little post-processing to do."""

    detector: Detector
    best: Tested
    light: Tested


def timed_finalists(
    candidates: Sequence[SizeCandidates],
    min_fps: float | None,
    measure: Callable[[Mapping[str, Detector]], Speed],
) -> list[tuple[Finalist, Tested]]:
    """Time each size's best setting and, where only post-processing makes that too slow, its light one."""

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
    """Return the most accurate finalist that is fast enough or, if none is, the fastest."""
    fast_enough = [each for each in finalists if each.fps >= (min_fps or 0)]
    if not fast_enough:
        return max(finalists, key=lambda each: each.fps)
    winner = max(fast_enough, key=lambda each: (each.search.metrics[objective], each.fps))
    warn_if_near_budget(winner.speed, min_fps)
    return winner
