"""The numbers of a view, and the detections and objects behind each of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis._errors import ERROR_TYPES
from detectval.analysis._inspection import table_of
from detectval.analysis._thresholds import Goal, ScoredHits, choose_threshold, rounded_down
from detectval.detection import Counts
from detectval.errors import InputError
from detectval.explorer._session import FALSE_ALARM, HIT, IGNORED, NONE, ModelRows, Session, View, look_up

BACKGROUND = NONE
_OUTCOMES_SHOWN = {
    "all": [HIT, FALSE_ALARM, IGNORED],
    "mistake": [FALSE_ALARM],
    "hit": [HIT],
    "false_alarm": [FALSE_ALARM],
    "ignored": [IGNORED],
    "miss": [],
}

_CURVE_POINTS = 160
_CONFUSED_CLASSES = 9  # as many as fit the side panel


class Selection(NamedTuple):
    """An item is a detection or, where that is NONE, a missed object. Both are rows of the inputs."""

    detections: Array
    objects: Array

    def take(self, items: Array | slice) -> Selection:
        return Selection(self.detections[items], self.objects[items])


class ConfusionCells(NamedTuple):
    """Each thing that the confusion matrix counts, with its row and its column there."""

    truth: Array
    predicted: Array
    members: Selection


def select(session: Session, view: View) -> Selection:
    """Return what the grid shows, in its order."""
    if view.show == "cell":
        counted = cells(session, view)
        truth, predicted = (
            BACKGROUND if name is None else session.label(name) for name in (view.truth, view.predicted)
        )
        chosen = counted.members.take((counted.truth == truth) & (counted.predicted == predicted))
    elif view.show in ("gained", "lost"):
        objects = np.flatnonzero(changes(session, view)[view.show])
        chosen = _hits_or_misses(session.shown(view), objects, session.score(view))
    else:
        chosen = _by_outcome(session, view)
    return chosen.take(_order(session.shown(view), chosen, view.order))


def _hits_or_misses(model: ModelRows, objects: Array, score: float) -> Selection:
    is_missed = model.inspection.missed_at(score)[objects]
    return Selection(np.where(is_missed, NONE, model.inspection.objects.hit_by[objects]), objects)


def table(session: Session, view: View) -> dict[str, Array]:
    """Return the selection, as `analysis.matches` lists it. What only one model finds has a row for each."""
    chosen, score = select(session, view), session.score(view)

    def table_for(model: ModelRows, items: Selection) -> dict[str, Array]:
        is_miss = items.detections == NONE
        return table_of(model.inspection, items.detections[~is_miss], items.objects[is_miss], score)

    if view.show not in ("gained", "lost"):
        return table_for(session.shown(view), chosen)
    a, b = (table_for(each, _hits_or_misses(each, chosen.objects, score)) for each in session.models(view))
    columns = {name: np.stack([a[name], b[name]], axis=1).ravel() for name in a}
    return {"model": np.tile(["A", "B"], len(chosen.objects)), **columns}


def changes(session: Session, view: View) -> dict[str, Array]:
    """Return masks of the objects that only B hits, and that only A hits."""
    if len(models := session.models(view)) < 2:
        raise InputError("there is no model 'B' in these files")
    missed_by_a, missed_by_b = (each.inspection.missed_at(session.score(view)) for each in models)
    wanted = session.within(models[0].objects, view)
    return {"gained": wanted & missed_by_a & ~missed_by_b, "lost": wanted & missed_by_b & ~missed_by_a}


def cells(session: Session, view: View) -> ConfusionCells:
    """Return what the confusion matrix counts. It ignores the class filter, as a confusion has two."""
    shown = session.shown(view)
    truth, predicted, detections, objects = shown.inspection.confusions(session.score(view))
    by_object = np.append(session.within(shown.objects, view, any_class=True), False)
    kept = shown.detections.first(shown.kept(session.score(view)))
    by_place = np.append(session.within(kept, view, any_class=True), False)
    wanted = np.where(objects == NONE, by_place[shown.places[detections]], by_object[objects])
    labels = shown.shared_labels  # its last is for the background
    return ConfusionCells(
        labels[truth[wanted]], labels[predicted[wanted]], Selection(detections, objects).take(wanted)
    )


def _by_outcome(session: Session, view: View) -> Selection:
    shown, score = session.shown(view), session.score(view)
    kept = shown.kept(score)
    outcomes = look_up(_OUTCOMES_SHOWN, view.show, "outcome")
    detections = session.within(shown.detections.first(kept), view) & np.isin(shown.outcomes[:kept], outcomes)
    misses = session.within(shown.objects, view) & shown.inspection.missed_at(score)
    misses &= view.show in ("all", "mistake", "miss")
    if view.error:
        code = look_up({name: code for code, name in enumerate(ERROR_TYPES)}, view.error, "error type")
        detections &= shown.errors[:kept] == code
        misses &= shown.miss_errors(score) == code
    rows, objects = shown.rows[:kept][detections], np.flatnonzero(misses)
    return Selection(
        np.concatenate([rows, np.full(len(objects), NONE)]),
        np.concatenate([shown.inspection.detections.objects[rows], objects]),
    )


def _order(shown: ModelRows, items: Selection, order: str) -> Array:
    is_miss = items.detections == NONE
    found, missed = np.flatnonzero(~is_miss), np.flatnonzero(is_miss)
    places, objects = shown.places[items.detections[found]], items.objects[missed]
    if order in ("confident", "unsure"):  # misses have no score, so they follow, the largest first
        by_score = found[np.argsort(places, kind="stable")]
        by_size = missed[np.argsort(-shown.objects.areas[objects], kind="stable")]
        return np.concatenate([by_score if order == "confident" else by_score[::-1], by_size])
    column = "images" if order == "file" else "areas"
    keys = np.empty(len(is_miss))
    keys[found], keys[missed] = (
        getattr(shown.detections, column)[places],
        getattr(shown.objects, column)[objects],
    )
    return np.argsort(-keys if order == "large" else keys)


def summary(session: Session, view: View) -> dict[str, Any]:
    models, shown = session.models(view), session.shown(view)
    rankings = [_ranking(session, each, view) for each in models]
    changed = changes(session, view) if len(models) > 1 else {}
    return {
        "score": session.score(view),
        "counts": [ranking.at(session.score(view)).to_dict() for ranking in rankings],
        "curves": [_curve(ranking) for ranking in rankings],
        "changes": {name: int(objects.sum()) for name, objects in changed.items()},
        "errors": _errors(session, shown, view),
        "error_costs": shown.error_costs,
        "classes": _classes(session, shown, view),
        "confusion": _confusion(session, view),
    }


def threshold(session: Session, view: View) -> dict[str, Any]:
    """Return the score with most recall among those that reach the view's precision, or else with the best
    F1.
    """
    ranking = _ranking(session, session.shown(view), view)
    choice = choose_threshold(ranking, Goal(target_precision=view.precision))
    return choice.to_dict() | {"score_threshold": choice.rounded_threshold}


def _ranking(session: Session, model: ModelRows, view: View) -> ScoredHits:
    counted = session.within(model.detections, view) & (model.outcomes != IGNORED)
    objects = session.within(model.objects, view) & model.inspection.objects.counted
    return ScoredHits(model.scores[counted], model.outcomes[counted] == HIT, int(objects.sum()))


def _curve(ranking: ScoredHits) -> list[list[float]]:
    """Return points of recall, precision and score, evenly spread over the hits."""
    scores, hit, objects = ranking
    if not len(hits := np.flatnonzero(hit)):
        return []
    sampled = hits[np.linspace(0, len(hits) - 1, _CURVE_POINTS).round().astype(int)]
    cuts = np.unique(scores[sampled])[::-1]
    kept = len(scores) - np.searchsorted(scores[::-1], cuts)  # no threshold can split equal scores
    tp = np.searchsorted(hits, kept)
    rounded = list(map(rounded_down, cuts.tolist(), map(ranking.score_after, kept.tolist())))
    return np.column_stack([tp / objects, tp / kept, rounded]).tolist()


def _errors(session: Session, shown: ModelRows, view: View) -> dict[str, int]:
    kept = shown.kept(session.score(view))
    of_detections = shown.errors[:kept][session.within(shown.detections.first(kept), view)]
    of_objects = shown.miss_errors(session.score(view))[session.within(shown.objects, view)]
    counts = np.bincount(np.concatenate([of_detections, of_objects]), minlength=len(ERROR_TYPES))
    return {name: count for name, count in zip(ERROR_TYPES, counts.tolist(), strict=True) if name}


def _classes(session: Session, shown: ModelRows, view: View) -> list[dict[str, Any]]:
    def count(labels: Array) -> list[int]:
        return np.bincount(labels, minlength=len(session.class_names)).tolist()

    kept = shown.kept(session.score(view))
    rows, outcomes = shown.detections.first(kept), shown.outcomes[:kept]
    wanted = session.within(rows, view, any_class=True)
    tp, fp = (count(rows.labels[wanted & (outcomes == each)]) for each in (HIT, FALSE_ALARM))
    missed = session.within(shown.objects, view, any_class=True) & shown.inspection.missed_at(
        session.score(view)
    )
    return [
        {"name": name, **Counts(*counts).to_dict()}
        for name, *counts in zip(
            session.class_names, tp, fp, count(shown.objects.labels[missed]), strict=True
        )
        if any(counts)
    ]


def _confusion(session: Session, view: View) -> dict[str, Any]:
    """Return the classes that are most confused, with the view's class or with any.

    The background comes last.
    """
    truth, predicted, _ = cells(session, view)
    side = len(session.class_names)
    pairs = np.stack([truth, predicted])
    if view.class_name is not None:
        pairs = pairs[:, (pairs == session.label(view.class_name)).any(axis=0)]
    is_class = pairs != BACKGROUND
    mixed = np.bincount(pairs[:, is_class.all(axis=0) & (pairs[0] != pairs[1])].ravel(), minlength=side)
    present = np.bincount(pairs[is_class], minlength=side)
    labels = np.lexsort((-present, -mixed))[: min(_CONFUSED_CLASSES, np.count_nonzero(present))]

    others = len(labels) + 1  # counted in a last row and column, which are dropped
    places = np.full(side + 1, others)
    places[labels], places[BACKGROUND] = np.arange(len(labels)), len(labels)
    counts = np.bincount(places[truth] * (others + 1) + places[predicted], minlength=(others + 1) ** 2)
    return {
        "names": [*(session.class_names[label] for label in labels.tolist()), None],
        "counts": counts.reshape(others + 1, -1)[:others, :others].tolist(),
        "left_out": int(np.count_nonzero(present)) - len(labels),
    }
