"""Models, and saved detections beside them, on accuracy and on speed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from detectval._arrays import Array
from detectval._decisions import Accept, accepting
from detectval._files import PathLike
from detectval.analysis._bootstrap import Bootstrap
from detectval.analysis._compare import attributed, compare_sides, entries_of, naming_stops, with_entries
from detectval.analysis._comparison import Comparison
from detectval.analysis._groups import find_groups
from detectval.data import Detections, GroundTruth
from detectval.detection import Evaluation, evaluate
from detectval.detection._evaluation import match_table
from detectval.errors import Decision, InputError, Stop, collecting, record, suppress_warnings, warn
from detectval.inference import Detector, Run, measure_speed, run
from detectval.inference._images import FRAMES, sample_frames
from detectval.inference._loading import as_detector
from detectval.inference._spec import SCORE_THRESHOLDS
from detectval.inference._speed import SpeedRow, warn_if_near_budget
from detectval.inference._trial import settle_by_labels
from detectval.ops._checks import as_positive
from detectval.timing import Schedule


def compare_models(
    truth: GroundTruth,
    contenders: Mapping[str, Detector | Callable[[Array], Any] | Detections],
    *,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    group_by: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    timed: bool = True,
    min_fps: float | None = None,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    progress: Callable[[int, int], object] | None = None,
    accept: Accept = (),
) -> Comparison:
    """Run and score models, `compare` them with the first, and time them in turns.

    Parameters
    ----------
    truth : GroundTruth
    contenders : dict
        By name, a loaded detector, a function from a BGR image to its detections, or saved `Detections`.
        Load detectors with purpose="validation" for an AP that compares with published ones.
    images : path, optional
        The folder of the images, if the truth does not know it.
    scoring : dict, optional
        Options of `evaluate`, for every side.
    group_by, resamples, seed, confidence
        As in `compare`.
    timed : bool
        Whether to time the models.
    min_fps : float, optional
        The result's `winner` is the most accurate model that is this fast here.
    schedule, frames
        For how long to time them, and on how many of the images.
    skip_unreadable : bool
        Count the objects of an unreadable image as missed, and go on.
    progress : callable, optional
        Called with the number of images done and their total.
    accept : str or list of str
        The codes of stops to go on despite.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import detectval as dv
    >>> boxes, images = [[0, 0, 10, 10]] * 40, range(40)
    >>> found = dv.Detections(boxes, [0.9] * 40, 0, images)
    >>> sides = {"old": found[::2], "new": found}
    >>> compare_models(dv.GroundTruth(boxes, 0, images), sides).changes.gained
    20
    """
    bootstrap = Bootstrap(resamples, seed, confidence)
    if len(contenders) < 2:
        raise InputError(f"a comparison needs two detectors or more, not {len(contenders)}")
    models = {name: as_detector(each) for name, each in contenders.items() if callable(each)}
    min_fps = None if min_fps is None else as_positive(min_fps, "min_fps")
    if min_fps and not (timed and models):
        raise InputError("--min-fps chooses among timed models, so give models and leave out --no-timing")
    runs: dict[str, Run] = {}

    def advance(done: int, total: int) -> None:
        if progress:
            progress(len(runs) * total + done, len(models) * total)

    with accepting(accept), collecting() as log:
        groups = find_groups(truth, group_by)
        with suppress_warnings():  # each result keeps its own, and they are given below, under its name
            files = {name: each for name, each in contenders.items() if not callable(each)}
            saved, scoring = _score_alike(truth, files, scoring or {})
            for name, detector in models.items():
                with naming_stops(name):
                    models[name] = settle_by_labels(detector, truth, images, scoring)
                    runs[name] = run(
                        truth,
                        # All sides need the same truth, which the grid of prototypes would redraw for each.
                        models[name].adjusted(mask_grid=detector.spec.mask_grid or "image"),
                        images=images,
                        scoring=scoring,
                        timed=False,
                        timed_threshold=_chosen_threshold(detector),
                        skip_unreadable=skip_unreadable,
                        progress=advance,
                    )
        own = {name: entries_of(models.get(name, each)) for name, each in contenders.items()}
        given = {*entries_of(truth), *attributed(own)}
        entries = attributed({name: entries_of(runs.get(name) or saved[name]) + own[name] for name in own})
        record(*(entry for entry in entries if entry not in given or isinstance(entry, Decision)))
        sides = {str(name): runs[name].evaluation if name in runs else saved[name] for name in contenders}
        comparison = compare_sides(sides, groups, bootstrap, complete=runs)
        _warn_of_uneven_thresholds(models)
        rows = _timed_in_turns(models, runs, frames, schedule) if timed and runs else {}
        filled = (
            replace(each, run=runs.get(each.name), speed=rows.get(each.name))
            for each in comparison.contenders
        )
        comparison = replace(comparison, contenders=tuple(filled), min_fps=min_fps)
        if comparison.winner:
            warn_if_near_budget(rows[comparison.winner.name], min_fps)
    return with_entries(comparison, [*entries, *log.entries])


def _score_alike(
    truth: GroundTruth, files: Mapping[str, Detections], scoring: Mapping[str, Any]
) -> tuple[dict[str, Evaluation], Mapping[str, Any]]:
    """Score saved detections by one kind of shape, and return the options that hold models to it too."""
    results = {}
    for name, detections in files.items():
        with naming_stops(name):
            results[name] = evaluate(truth, detections, **scoring)
    iou_types = {match_table(each).rules.iou_type for each in results.values()}
    shapes = iou_types - {"bbox"}
    if len(shapes) != 1:
        return results, scoring
    # One side may have masks alone and another boxes as well. Then the masks are what they share.
    scoring = {**scoring, "iou_type": min(shapes)}
    for name, result in results.items():
        if match_table(result).rules.iou_type not in shapes:
            try:
                with naming_stops(name):
                    results[name] = evaluate(truth, files[name], **scoring)
            except Stop:
                raise
            except InputError as error:
                message = f"{name} cannot be scored by {scoring['iou_type']}, as another side is"
                raise InputError(f"{message}; choose one --iou-type for all ({error})") from error
    return results, scoring


def _timed_in_turns(
    models: Mapping[str, Detector], runs: Mapping[str, Run], frames: int, schedule: Schedule | None
) -> dict[str, SpeedRow]:
    deployed = {name: models[name].adjusted(score_threshold=runs[name].timed_threshold) for name in runs}
    paths = list(next(iter(runs.values())).predictions.paths.values())
    speed = measure_speed(deployed, sample_frames(paths, frames), schedule=schedule)
    return {row.label: row for row in speed.rows}


def _chosen_threshold(detector: Detector) -> float | None:
    """Return the score threshold that the user set, as a tuned config does, or else None."""
    spec = detector.spec
    return None if spec.score_threshold == SCORE_THRESHOLDS[spec.purpose] else spec.score_threshold


def _warn_of_uneven_thresholds(models: Mapping[str, Detector]) -> None:
    cuts = {name: each.spec.score_threshold for name, each in models.items()}
    if len(set(cuts.values())) > 1:
        listed = ", ".join(f"{name} at {cut:g}" for name, cut in cuts.items())
        message = f"the models are cut at different scores ({listed}), and a higher cut alone lowers AP"
        warn("score-thresholds-differ", message)
