"""Models, and saved detections beside them, on accuracy and on speed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from detectval._arrays import Array
from detectval._files import PathLike
from detectval.analysis._bootstrap import Bootstrap
from detectval.analysis._compare import Comparison, attributed, compare
from detectval.data import Detections, GroundTruth
from detectval.detection import evaluate
from detectval.errors import InputError, collecting, suppress_warnings, warn
from detectval.inference import Detector, Run, measure_speed, run
from detectval.inference.internal import FRAMES, SCORE_THRESHOLDS, SpeedRow, as_detector, sample_frames
from detectval.timing import Schedule


def compare_models(
    truth: GroundTruth,
    contenders: Mapping[str, Detector | Callable[[Array], Any] | Detections],
    *,
    images: PathLike | None = None,
    scoring: Mapping[str, Any] | None = None,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    timed: bool = True,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Comparison:
    """Score each as `inference.run` does, `compare` them with the first, and time the models in turns.

    Load detectors with purpose="validation" for an AP that compares with published ones. A function from a
    BGR image to its detections serves as a model too.
    """
    bootstrap = Bootstrap(resamples, seed, confidence)
    if len(contenders) < 2:
        raise InputError(f"a comparison needs two detectors or more, not {len(contenders)}")
    models = {name: as_detector(each) for name, each in contenders.items() if callable(each)}
    runs: dict[str, Run] = {}

    def advance(done: int, total: int) -> None:
        if progress:
            progress(len(runs) * total + done, len(models) * total)

    with suppress_warnings():  # each result keeps its own, and they are given below, under its name
        saved = {
            name: evaluate(truth, each, **(scoring or {}))
            for name, each in contenders.items()
            if name not in models
        }
        for name, detector in models.items():
            runs[name] = run(
                truth,
                detector,
                images=images,
                scoring=scoring,
                timed=False,
                timed_threshold=_chosen_threshold(detector),
                skip_unreadable=skip_unreadable,
                progress=advance,
            )
    on_loading = {name: getattr(each, "warnings", ()) for name, each in contenders.items()}
    heard = {*truth.warnings, *attributed(on_loading)}
    notices = attributed({name: (runs.get(name) or saved[name]).warnings for name in contenders})
    with collecting() as later:
        for notice in notices:
            if notice not in heard:
                warn(*notice)
        results = [runs[name].evaluation if name in runs else saved[name] for name in contenders]
        comparison = compare(*results, names=list(contenders), **asdict(bootstrap))
        _warn_of_uneven_thresholds(models)
        rows = _timed_in_turns(models, runs, frames, schedule) if timed and runs else {}
    filled = (
        replace(each, run=runs.get(each.name), speed=rows.get(each.name)) for each in comparison.contenders
    )
    return replace(
        comparison, contenders=tuple(filled), warnings=tuple(dict.fromkeys([*notices, *later.warnings]))
    )


def _timed_in_turns(
    models: Mapping[str, Detector], runs: Mapping[str, Run], frames: int, schedule: Schedule | None
) -> dict[str, SpeedRow]:
    deployed = {name: models[name].adjusted(score_threshold=runs[name].timed_threshold) for name in runs}
    paths = list(next(iter(runs.values())).predictions.paths.values())
    speed = measure_speed(deployed, sample_frames(paths, frames), schedule=schedule)
    return {row.label: row for row in speed.rows}


def _chosen_threshold(detector: Detector) -> float | None:
    """A threshold that the user set, as a tuned one is, is also the one to time at."""
    spec = detector.spec
    return None if spec.score_threshold == SCORE_THRESHOLDS[spec.purpose] else spec.score_threshold


def _warn_of_uneven_thresholds(models: Mapping[str, Detector]) -> None:
    cuts = {name: each.spec.score_threshold for name, each in models.items()}
    if len(set(cuts.values())) > 1:
        listed = ", ".join(f"{name} at {cut:g}" for name, cut in cuts.items())
        message = f"the models are cut at different scores ({listed}), and a higher cut alone lowers AP"
        warn("score-thresholds-differ", message)
