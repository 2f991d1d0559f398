"""Whether one tracker is really better than another: a paired bootstrap over the videos."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._document import Tabulated, document, plain
from detectval.analysis._bootstrap import FEWEST_GROUPS, Bootstrap, Difference, Resampled
from detectval.analysis._compare import attributed
from detectval.errors import Decision, InputError, Notice, collecting, warn
from detectval.tracking import TrackingResult
from detectval.tracking._metrics import Sums, figures
from detectval.tracking._result import sums_by

_METRICS = ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1", "IDP", "IDR", "IDSW", "Frag", "MT", "ML")
_MOT17_COPY = re.compile(r"-(DPM|FRCNN|SDP)$")  # it has each video three times


class TrackerPair(NamedTuple):
    """The differences between two named trackers: `other` less `baseline`."""

    baseline: str
    other: str
    metrics: Mapping[str, Difference]

    def to_dict(self) -> dict[str, Any]:
        return plain(self._asdict())


@dataclass(frozen=True, eq=False)
class TrackerComparison(Tabulated):
    """What `compare_trackers` returns. `metrics` are the differences of the first pair."""

    results: Mapping[str, TrackingResult]
    pairs: tuple[TrackerPair, ...]
    videos: int  # what was resampled
    bootstrap: Bootstrap
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...]

    @property
    def metrics(self) -> Mapping[str, Difference]:
        return self.pairs[0].metrics

    @property
    def settings(self) -> dict[str, Any]:
        return next(iter(self.results.values())).settings | asdict(self.bootstrap)

    @property
    def verdict(self) -> str:
        """Return a sentence on each tracker against the first."""
        sentences = []
        for pair in self.pairs[: len(self.results) - 1]:
            change = pair.metrics["HOTA"]
            side = "higher than" if change.difference > 0 else "lower than"
            side = "not measurably " * (change.is_testable and not change.is_measurable) + side
            side = side if change.difference else "the same as"
            numbers = self.bootstrap.describe(change).replace("independent images", "videos")
            sentences.append(f"The HOTA of {pair.other} is {side} that of {pair.baseline} ({numbers}).")
        return " ".join(sentences)

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            verdict=self.verdict,
            contenders=[
                {"name": name, "metrics": each.metrics, "per_sequence": each.per_sequence}
                | {"per_class": each.per_class}
                for name, each in self.results.items()
            ],
            pairs=self.pairs,
            counts={"groups": self.videos},
            settings=self.settings,
            reading=self.reading,
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"TrackerComparison({self.verdict})"


def compare_trackers(
    results: Mapping[str, TrackingResult], *, resamples: int = 1000, seed: int = 0, confidence: float = 0.95
) -> TrackerComparison:
    """Compare trackers with the first and with each other, on the same resamples of the videos.

    Parameters
    ----------
    results : dict
        Two or more results of `tracking.evaluate` on the same truth, by name.
    resamples, seed, confidence
        How often the videos are drawn, what seeds the draws, and what the intervals cover. With fewer than
        five videos of similar size, the intervals are NaN.

    Examples
    --------
    >>> import detectval as dv
    >>> boxes, frames = [[0, 0, 10, 10]] * 4, [1, 2, 3, 4]
    >>> truth = dv.GroundTruth(boxes, 0, frames, fields={"track_id": [1] * 4})
    >>> def scored(ids):
    ...     tracks = dv.Detections(boxes, [1] * 4, 0, frames, fields={"track_id": ids})
    ...     return dv.tracking.evaluate(truth, tracks)
    >>> compare_trackers({"old": scored([7, 7, 8, 8]), "new": scored([7] * 4)}).metrics["IDF1"].difference
    0.5
    """
    bootstrap = Bootstrap(resamples, seed, confidence)
    kinds = set(map(type, results.values())) if isinstance(results, Mapping) and len(results) > 1 else None
    if kinds != {TrackingResult}:
        raise InputError("give two or more results of tracking.evaluate, in a dict by their names")
    sums = {name: sums_by(each, "sequence") for name, each in results.items()}
    tests = [
        (results[name].settings, {key: part.objects for key, part in sums[name].items()}) for name in sums
    ]
    if any(each != tests[0] for each in tests):
        raise InputError("the trackers must be scored on the same sequences and objects, by the same rules")
    objects = tests[0][1]
    videos, numbers = np.unique([_MOT17_COPY.sub("", name) for name in objects], return_inverse=True)
    sizes = np.bincount(numbers, list(objects.values()))
    worth = round(sizes.sum() ** 2 / max((sizes**2).sum(), 1))  # in videos of equal size (Kish)
    with collecting() as log:
        note = "MOT17's copies of a video are drawn together." * (len(videos) < len(objects))
        decide("group-by", "sequence", "file", note)
        if worth < FEWEST_GROUPS:
            sizes_text = f"{worth}" if worth == len(videos) else f"{len(videos):,}, which count as {worth}"
            warn("few-groups", f"intervals need {FEWEST_GROUPS} videos of similar size, not {sizes_text}")
    draws = np.hstack([bootstrap.weights(len(videos), batch) for batch in bootstrap.batches])[numbers]
    scores = {
        name: Resampled(
            np.array([results[name].metrics[key] for key in _METRICS], float),
            _resampled([sums[name][sequence] for sequence in objects], draws),
            np.full(len(_METRICS), worth),
            is_grouped=True,
        )
        for name in results
    }
    pairs = []
    for baseline, other in (all_pairs := list(combinations(results, 2))):
        changes = bootstrap.differences(scores[other].less(scores[baseline]), len(all_pairs))
        pairs.append(TrackerPair(baseline, other, dict(zip(_METRICS, changes, strict=True))))
    entries = attributed({name: (*each.reading, *each.warnings) for name, each in results.items()})
    log.entries = dict.fromkeys([*entries, *log.entries])
    return TrackerComparison(dict(results), tuple(pairs), len(videos), bootstrap, log.warnings, log.reading)


def _resampled(sequences: list[Sums], draws: Array) -> Array:
    """Return each metric on each resample. `draws` says how often each sequence is in each resample."""
    totals = [draws.T @ np.array(column) for column in zip(*sequences, strict=True)]
    scored = (figures(Sums(*each)) for each in zip(*totals, strict=True))
    return np.array([[each[key] for key in _METRICS] for each in scored]).T
