"""Detections and objects as the page draws them: on a card of the grid, or on a whole photo."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval.analysis._errors import ERROR_TYPES
from detectval.analysis._inspection import OUTCOMES
from detectval.data._rows import outline_of
from detectval.explorer._review import Entry
from detectval.explorer._selection import Selection
from detectval.explorer._session import NONE, ModelRows, Session, View
from detectval.formats._marks import NO_BOX

Drawing = dict[str, Any]

_CONTEXT = 1.5  # a crop's side, over that of what it shows
_LEAST_SIDE = 24  # pixels


def cards(session: Session, view: View, items: Selection) -> list[dict[str, Any]]:
    """Return a card for each item. It has a pane for each model that it shows, with the subject first."""
    shown, score = session.shown(view), session.score(view)
    made = []
    for detection, labelled in zip(items.detections.tolist(), items.objects.tolist(), strict=True):
        if view.show in ("gained", "lost") or detection == NONE:
            sides = session.models(view) if view.show in ("gained", "lost") else [shown]
            panes = [_object_and_attempt(session, side, labelled, score) for side in sides]
            image = shown.objects.images[labelled]
        else:
            partner = [] if labelled == NONE else [_object(session, shown, labelled, score)]
            panes = [[_detection(session, shown, detection, score), *partner]]
            image = shown.detections.images[shown.places[detection]]
        made.append(_card(session, int(image), panes))
    return made


def entry_card(session: Session, entry: Entry) -> dict[str, Any]:
    """Return a card with a crop or, if the entry is about the whole image, with none."""
    if entry.mark.box == NO_BOX:
        return {"image": entry.image, "file": session.file_names[entry.image], "panes": [_entry(entry)]}
    return _card(session, entry.image, [_entry(entry)])


def on_photo(session: Session, view: View, image: int, entries: Sequence[Entry]) -> list[list[Drawing]]:
    """Return for each model the objects, the detections from the view's score up, and the entries."""
    score, panes = session.score(view), []
    for side in session.models(view):
        kept = slice(side.kept(score))
        objects = np.flatnonzero(side.objects.images == image).tolist()
        detections = side.rows[kept][side.detections.images[kept] == image].tolist()
        panes.append(
            [
                *(_object(session, side, row, score) for row in objects),
                *(_detection(session, side, row, score) for row in detections),
                *(drawing for entry in entries for drawing in _entry(entry)),
            ]
        )
    return panes


def _card(session: Session, image: int, panes: list[list[Drawing]]) -> dict[str, Any]:
    boxes = np.array([each["box"] for pane in panes for each in pane])
    # A crowd that a detection fell into would shrink that detection to a speck.
    boxes = boxes[boxes[:, 2:].prod(axis=1) <= 16 * abs(boxes[0, 2:].prod())].reshape(-1, 4)
    corners = np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    low, high = corners.min(axis=0), corners.max(axis=0)
    side = max(float((high - low).max()) * _CONTEXT, _LEAST_SIDE)
    origin = (low + high - side) / 2
    if (size := session.images.sizes[image]).all():
        side = min(side, max(float(size.max()), float((high - low).max())))
        origin = np.where(side > size, (size - side) / 2, np.clip((low + high - side) / 2, 0, size - side))
    crop = [*origin.round(2).tolist(), round(side, 2)]
    return {"image": image, "file": session.file_names[image], "crop": crop, "panes": panes}


def _object_and_attempt(session: Session, side: ModelRows, row: int, score: float) -> list[Drawing]:
    """Return an object with its hit, though that may score too low, or else with the nearest detection."""
    objects = side.inspection.objects
    explains_it = objects.found_at[row] < score <= objects.nearly_found_at[row] or objects.hit_by[row] == NONE
    attempt = int(objects.nearly_found_by[row] if explains_it else objects.hit_by[row])
    return [
        _object(session, side, row, score),
        *([] if attempt == NONE else [_detection(session, side, attempt, score)]),
    ]


def _object(session: Session, side: ModelRows, row: int, score: float) -> Drawing:
    objects = side.inspection.objects
    found_at, hit_by = float(objects.found_at[row]), int(objects.hit_by[row])
    outcome = "ignored" if not objects.counted[row] else "found" if found_at >= score else "miss"
    explained_by = objects.nearly_found_by[row] if objects.nearly_found_at[row] >= score else NONE
    error = "missed" if explained_by == NONE else ERROR_TYPES[side.inspection.detections.errors[explained_by]]
    return {
        "key": f"o{row}",
        "outcome": outcome,
        "name": session.name_of(session.truth.class_ids.item(row)),
        "error": error if outcome == "miss" else "",
        "found_at": found_at,
        "taken_for": None if explained_by == NONE else _class_of(session, side, explained_by),
        "similarity": None if hit_by == NONE else float(side.inspection.detections.similarities[hit_by]),
        **_geometry(session.truth.boxes[row], outline_of(session.truth, row)),
    }


def _detection(session: Session, side: ModelRows, row: int, score: float) -> Drawing:
    judged, found = side.inspection.detections, side.inspection.evaluation.detections
    partner = int(judged.objects[row])
    return {
        "key": f"d{row}",
        "outcome": OUTCOMES[judged.outcomes[row]] if found.scores[row] >= score else "below",
        "name": _class_of(session, side, row),
        "error": ERROR_TYPES[judged.errors[row]],
        "score": float(found.scores[row]),
        "similarity": float(judged.similarities[row]),
        "partner": None if partner == NONE else f"o{partner}",
        "partner_name": None if partner == NONE else session.name_of(session.truth.class_ids.item(partner)),
        **_geometry(found.boxes[row], outline_of(found, row)),
    }


def _entry(entry: Entry) -> list[Drawing]:
    """Return what a mark is about, with the mark itself; and its new box, if it has one."""
    mark, is_made = entry.mark, entry.key.startswith("m")
    subject = {
        "key": entry.key,
        "outcome": "marked" if is_made else "suspect",
        "name": mark.class_name,
        "mark": msgspec.structs.asdict(mark),
        "note": entry.note,
        **_geometry(np.array(mark.box), []),
    }
    if mark.new_box is None:
        return [subject]
    new = {"key": f"n{entry.key}", "outcome": "new", "name": mark.final_class_name, "partner": entry.key}
    return [subject, new | _geometry(np.array(mark.new_box), [])]


def _class_of(session: Session, side: ModelRows, detection: int) -> str:
    return session.name_of(side.inspection.evaluation.detections.class_ids.item(detection))


def _geometry(box: Array, lines: Sequence[Array]) -> Drawing:
    return {"box": box.tolist(), "lines": [line.round(2).tolist() for line in lines]}
