"""The detections and objects behind a number."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.analysis.internal import ERROR_TYPES, table_of
from detectval.errors import InputError
from detectval.explorer._study import FALSE_ALARM, HIT, IGNORED, NONE, Contender, Study
from detectval.explorer._view import View, look_up

BACKGROUND = NONE
_OUTCOMES_SHOWN = {
    "all": [HIT, FALSE_ALARM, IGNORED],
    "mistake": [FALSE_ALARM],
    "hit": [HIT],
    "false_alarm": [FALSE_ALARM],
    "ignored": [IGNORED],
    "miss": [],
}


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


def select(study: Study, view: View) -> Selection:
    """What the grid shows, in its order."""
    if view.show == "cell":
        counted = cells(study, view)
        truth, predicted = (
            BACKGROUND if name is None else study.label(name) for name in (view.truth, view.predicted)
        )
        chosen = counted.members.take((counted.truth == truth) & (counted.predicted == predicted))
    elif view.show in ("gained", "lost"):
        shown, objects = study.shown(view), np.flatnonzero(changes(study, view)[view.show])
        is_missed = shown.inspection.missed_at(study.score(view))[objects]
        chosen = Selection(np.where(is_missed, NONE, shown.inspection.objects.hit_by[objects]), objects)
    else:
        chosen = _by_outcome(study, view)
    return chosen.take(_order(study.shown(view), chosen, view.order))


def table(study: Study, view: View) -> dict[str, Array]:
    """The selection, as `analysis.matches` lists it."""
    detections, objects = select(study, view)
    is_miss = detections == NONE
    return table_of(study.shown(view).inspection, detections[~is_miss], objects[is_miss], study.score(view))


def changes(study: Study, view: View) -> dict[str, Array]:
    """Masks of the objects that only B hits, and that only A hits."""
    if len(contenders := study.contenders(view)) < 2:
        raise InputError("there is no model 'B' in these files")
    missed_by_a, missed_by_b = (each.inspection.missed_at(study.score(view)) for each in contenders)
    wanted = study.within(contenders[0].objects, view)
    return {"gained": wanted & missed_by_a & ~missed_by_b, "lost": wanted & missed_by_b & ~missed_by_a}


def cells(study: Study, view: View) -> ConfusionCells:
    """Of every class, since a confusion is between two."""
    shown = study.shown(view)
    truth, predicted, detections, objects = shown.inspection.confusions(study.score(view))
    by_object = np.append(study.within(shown.objects, view, any_class=True), False)
    kept = shown.detections.first(shown.kept(study.score(view)))
    by_place = np.append(study.within(kept, view, any_class=True), False)
    wanted = np.where(objects == NONE, by_place[shown.places[detections]], by_object[objects])
    labels = shown.shared_labels  # its last is for the background
    return ConfusionCells(
        labels[truth[wanted]], labels[predicted[wanted]], Selection(detections, objects).take(wanted)
    )


def _by_outcome(study: Study, view: View) -> Selection:
    shown, score = study.shown(view), study.score(view)
    kept = shown.kept(score)
    outcomes = look_up(_OUTCOMES_SHOWN, view.show, "outcome")
    detections = study.within(shown.detections.first(kept), view) & np.isin(shown.outcomes[:kept], outcomes)
    misses = study.within(shown.objects, view) & shown.inspection.missed_at(score)
    misses &= view.show in ("all", "mistake", "miss")
    if view.error:
        code = look_up({name: code for code, name in enumerate(ERROR_TYPES)}, view.error, "error type")
        detections &= shown.errors[:kept] == code
        misses &= shown.inspection.object_errors(score) == code
    rows, objects = shown.rows[:kept][detections], np.flatnonzero(misses)
    return Selection(
        np.concatenate([rows, np.full(len(objects), NONE)]),
        np.concatenate([shown.inspection.detections.objects[rows], objects]),
    )


def _order(shown: Contender, items: Selection, order: str) -> Array:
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
