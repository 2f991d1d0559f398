"""The numbers of a view. Each is the length of a selection."""

from __future__ import annotations

from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.analysis.internal import ERROR_TYPES, Goal, ScoredHits, choose_threshold
from detectval.detection import Counts
from detectval.explorer._selection import BACKGROUND, cells, changes
from detectval.explorer._study import FALSE_ALARM, HIT, IGNORED, Contender, Study
from detectval.explorer._view import View

_CURVE_POINTS = 160
_CONFUSED_CLASSES = 9  # as many as fit the side panel


def summary(study: Study, view: View) -> dict[str, Any]:
    contenders, shown = study.contenders(view), study.shown(view)
    rankings = [_ranking(study, each, view) for each in contenders]
    changed = changes(study, view) if len(contenders) > 1 else {}
    return {
        "score": study.score(view),
        "counts": [ranking.at(study.score(view)).to_dict() for ranking in rankings],
        "curves": [_curve(ranking) for ranking in rankings],
        "changes": {name: int(objects.sum()) for name, objects in changed.items()},
        "errors": _errors(study, shown, view),
        "classes": _classes(study, shown, view),
        "confusion": _confusion(study, view),
    }


def threshold(study: Study, view: View) -> dict[str, Any]:
    """The score with most recall among those that reach the view's precision, or else with the best F1."""
    ranking = _ranking(study, study.shown(view), view)
    return choose_threshold(ranking, Goal(target_precision=view.precision)).to_dict()


def _ranking(study: Study, contender: Contender, view: View) -> ScoredHits:
    counted = study.within(contender.detections, view) & (contender.outcomes != IGNORED)
    objects = study.within(contender.objects, view) & contender.inspection.objects.counted
    return ScoredHits(contender.scores[counted], contender.outcomes[counted] == HIT, int(objects.sum()))


def _curve(ranking: ScoredHits) -> list[list[float]]:
    """Points of recall, precision and score, evenly spread over the hits."""
    scores, hit, objects = ranking
    if not len(hits := np.flatnonzero(hit)):
        return []
    sampled = hits[np.linspace(0, len(hits) - 1, _CURVE_POINTS).round().astype(int)]
    cuts = np.unique(scores[sampled])[::-1]
    kept = len(scores) - np.searchsorted(scores[::-1], cuts)  # no threshold can split equal scores
    tp = np.searchsorted(hits, kept)
    return np.column_stack([tp / objects, tp / kept, cuts]).tolist()


def _errors(study: Study, shown: Contender, view: View) -> dict[str, int]:
    kept = shown.kept(study.score(view))
    of_detections = shown.errors[:kept][study.within(shown.detections.first(kept), view)]
    of_objects = shown.inspection.object_errors(study.score(view))[study.within(shown.objects, view)]
    counts = np.bincount(np.concatenate([of_detections, of_objects]), minlength=len(ERROR_TYPES))
    return {name: count for name, count in zip(ERROR_TYPES, counts.tolist(), strict=True) if name}


def _classes(study: Study, shown: Contender, view: View) -> list[dict[str, Any]]:
    def count(labels: Array) -> list[int]:
        return np.bincount(labels, minlength=len(study.class_names)).tolist()

    kept = shown.kept(study.score(view))
    rows, outcomes = shown.detections.first(kept), shown.outcomes[:kept]
    wanted = study.within(rows, view, any_class=True)
    tp, fp = (count(rows.labels[wanted & (outcomes == each)]) for each in (HIT, FALSE_ALARM))
    missed = study.within(shown.objects, view, any_class=True) & shown.inspection.missed_at(study.score(view))
    return [
        {"name": name, **Counts(*counts).to_dict()}
        for name, *counts in zip(study.class_names, tp, fp, count(shown.objects.labels[missed]), strict=True)
        if any(counts)
    ]


def _confusion(study: Study, view: View) -> dict[str, Any]:
    """The classes that are most confused, with the view's class or with any. The background comes last."""
    truth, predicted, _ = cells(study, view)
    side = len(study.class_names)
    pairs = np.stack([truth, predicted])
    if view.class_name is not None:
        pairs = pairs[:, (pairs == study.label(view.class_name)).any(axis=0)]
    is_class = pairs != BACKGROUND
    mixed = np.bincount(pairs[:, is_class.all(axis=0) & (pairs[0] != pairs[1])].ravel(), minlength=side)
    present = np.bincount(pairs[is_class], minlength=side)
    labels = np.lexsort((-present, -mixed))[: min(_CONFUSED_CLASSES, np.count_nonzero(present))]

    others = len(labels) + 1  # counted in a last row and column, which are dropped
    places = np.full(side + 1, others)
    places[labels], places[BACKGROUND] = np.arange(len(labels)), len(labels)
    counts = np.bincount(places[truth] * (others + 1) + places[predicted], minlength=(others + 1) ** 2)
    return {
        "names": [*(study.class_names[label] for label in labels.tolist()), None],
        "counts": counts.reshape(others + 1, -1)[:others, :others].tolist(),
        "left_out": int(np.count_nonzero(present)) - len(labels),
    }
