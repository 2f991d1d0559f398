"""The search for the best NMS method, NMS threshold and score threshold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from detectval._arrays import Array, as_numbers, require_choice
from detectval._files import PathLike
from detectval._jit import run_parallel
from detectval.analysis._comparing.compare import FEW_IMAGES, paired_ap
from detectval.analysis._lane import lane_of
from detectval.analysis._statistics.bootstrap import Bootstrap, Difference
from detectval.analysis._statistics.reweighting import mean_of_defined
from detectval.analysis._tuning.result import Outcome, Suppression, Sweep, Trial, Tuning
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
from detectval.errors import InputError, collecting, warn
from detectval.inference import Detector
from detectval.inference.internal import KeptCandidates
from detectval.ops.internal import as_fraction, as_positive
from detectval.yolo import NMS_METHODS

OBJECTIVES = ("F1", "AP")
_NMS_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_SIGMAS = (0.1, 0.3, 0.5, 0.7)
_SCORE_THRESHOLDS = tuple(step / 100 for step in range(1, 96))


def tune(
    truth: GroundTruth,
    detector: Detector,
    *,
    objective: str = "F1",
    methods: Sequence[str] = NMS_METHODS,
    iou_thresholds: Sequence[float] = _NMS_THRESHOLDS,
    sigmas: Sequence[float] = _SIGMAS,
    score_thresholds: Sequence[float] = _SCORE_THRESHOLDS,
    holdout: float = 0.3,
    seed: int = 0,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    skip_unreadable: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Tuning:
    """Run the network once, search its post-processing on some images, and test the winner on the rest.

    Load the detector with purpose="validation": no score threshold below its own can be tried. Its own
    settings are always among those tried. `holdout` is the share of images kept from the search, and
    `scoring` holds options of `evaluate`. `progress` counts images and then NMS settings.
    """
    require_choice(objective, "objective", OBJECTIVES)
    bootstrap, scoring, spec = Bootstrap(seed=seed), dict(scoring or {}), detector.spec
    (default,) = _grid([spec.nms], [spec.iou_threshold], [spec.sigma])
    grid = list(dict.fromkeys([default, *_grid(methods, iou_thresholds, sigmas)]))
    cuts = [as_fraction(cut, "a score threshold") for cut in _listed(score_thresholds)]
    # Scoring nothing checks the options, and shows which objects count, before the network's long run.
    quietly: dict[str, Any] = scoring | {"diagnose": False}
    everything = match_table(evaluate(truth, Detections.concatenate([]), **quietly))
    search_ids, held_ids = _split(everything, holdout, seed)

    steps = count(1)

    def advance(*_: int) -> None:
        if progress:
            progress(next(steps), len(everything.scope.images) + len(grid))

    kept = KeptCandidates(
        truth, detector, images=images, scoring=scoring, skip_unreadable=skip_unreadable, progress=advance
    )
    if not kept.needs_nms:
        grid = [default := Suppression()]
    floor, rules = spec.score_threshold or 0.0, match_table(kept.run.evaluation).rules
    default_cut = kept.run.timed_threshold if objective == "F1" else floor
    cuts = sorted({floor, default_cut, *(cut for cut in cuts if cut > floor)})

    def scope_on(ids: Array, **settings: Any) -> Scope:
        return scope_of(truth, kept.select(ids, **settings), ids, scoring.get("classes"))

    def sweep(suppression: Suppression) -> Sweep:
        any_size = replace(rules, area_ranges=rules.area_ranges[:1])
        table = match(scope_on(search_ids, **suppression.options), any_size, threads=1)
        advance()
        return Sweep(suppression, np.array(cuts), _metrics_by_cut(table, np.array(cuts)))

    def hold_to_test(trial: Trial) -> Evaluation:
        scope = scope_on(held_ids, score_threshold=trial.score_threshold, **trial.suppression.options)
        return replace(score(scope, rules), score_threshold=trial.score_threshold)

    sweeps = run_parallel(sweep, grid)
    usual = sweeps[0].at(cuts.index(default_cut))
    winner = max(
        usual, *(each.best(objective) for each in sweeps), key=lambda trial: trial.metrics[objective]
    )
    before, after = hold_to_test(usual), hold_to_test(winner)
    with collecting() as notices:
        if (fewest := min(len(held_ids), len(search_ids))) < FEW_IMAGES:
            warn(
                "few-images",
                f"one side of the split has only {fewest} images, so chance plays a large part here",
            )
    return Tuning(
        objective=objective,
        model=kept.run.model,
        sweeps=tuple(sweeps),
        search=Outcome(search_ids, usual, winner),
        held_out=Outcome(held_ids, _retested(usual, before), _retested(winner, after)),
        gain=(_paired_f1 if objective == "F1" else paired_ap)(before, after, bootstrap),
        evaluation=after,
        holdout=float(holdout),
        bootstrap=bootstrap,
        warnings=(*kept.run.warnings, *notices),
    )


def _listed(numbers: Any) -> list[float]:
    return as_numbers(numbers, "the values to try").ravel().tolist()


def _grid(methods: Sequence[str], iou_thresholds: Any, sigmas: Any) -> list[Suppression]:
    grid = []
    for method in [methods] if isinstance(methods, str) else methods:
        require_choice(method, "an NMS method", NMS_METHODS)
        if method == "soft-gaussian":
            grid += [Suppression(method, sigma=as_positive(sigma, "a sigma")) for sigma in _listed(sigmas)]
        else:
            grid += [
                Suppression(method, as_fraction(iou, "an NMS threshold")) for iou in _listed(iou_thresholds)
            ]
    return grid


def _split(table: MatchTable, holdout: float, seed: int) -> tuple[Array, Array]:
    """Image ids to search on and to hold out. Images with objects are shared out apart, so both get some."""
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
    return scope.images.ids[~is_held], scope.images.ids[is_held]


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


def _retested(trial: Trial, result: Evaluation) -> Trial:
    point = result.operating_point(0)
    metrics = {
        "AP": result.metrics["AP"],
        "F1": point.f1,
        "precision": point.precision,
        "recall": point.recall,
    }
    return replace(trial, metrics=metrics)


def _paired_f1(before: Evaluation, after: Evaluation, bootstrap: Bootstrap) -> Difference:
    counts = np.array([lane_of(each, None).counts_by_image(0).T for each in (before, after)], np.float64)

    def gain(weights: Array) -> Array:
        tp, fp, fn = (counts @ weights).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return np.diff(2 * tp / (2 * tp + fp + fn), axis=0)

    images = counts.shape[-1]
    samples = np.hstack([gain(bootstrap.weights(images, batch)) for batch in bootstrap.batches])
    return bootstrap.differences(gain(np.ones((images, 1)))[0], samples)[0]
