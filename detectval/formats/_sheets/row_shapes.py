"""The boxes, masks, oriented boxes and keypoints in rows whose layout has been settled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detectval._arrays import Array
from detectval._shapes import Keypoints, Masks, OrientedBoxes, Ragged, RowName
from detectval.errors import InputError
from detectval.formats._sheets.outlines import QUADRILATERAL_VALUES, are_upright, turned
from detectval.formats._sheets.row_layouts import BOX_VALUES, RowLayout, matrix
from detectval.formats._sheets.sheet import Sheet
from detectval.formats._sheets.tracks import (
    with_frames_from_names,
)

_VISIBLE = 2


def boxes_in(layout: RowLayout) -> Array:
    """Each row's four numbers, or the centre and size of the box round its polygon."""
    rows = layout.geometry
    boxes = matrix(rows, np.arange(len(rows.starts)), BOX_VALUES)
    if not layout.keypoint_values and (is_polygon := rows.lengths > BOX_VALUES).any():
        points = _coordinates(rows, is_polygon).reshape(-1, 2)
        counts = rows.lengths[is_polygon] // 2
        low, high = (each.reduceat(points, counts.cumsum() - counts) for each in (np.minimum, np.maximum))
        boxes[is_polygon] = np.hstack([(low + high) / 2, high - low])
    return boxes


def with_shapes(sheet: Sheet, layout: RowLayout) -> Sheet:
    """Return the boxes with the polygons, keypoints and track ids that their rows hold."""
    rows, lengths = layout.geometry, layout.geometry.lengths
    if layout.fields:
        sheet = replace(sheet, fields=layout.fields, images=with_frames_from_names(sheet.images))
    if not (is_longer := lengths > BOX_VALUES).any():
        return sheet
    if layout.keypoint_values:
        return replace(
            sheet,
            shapes={"keypoints": lambda: _keypoints(rows, layout.keypoint_values)},
            held=("keypoints",),
            keypoint_count=int(lengths.max() - BOX_VALUES) // layout.keypoint_values,
            keypoint_values=layout.keypoint_values,
        )
    held: tuple[str, ...] = ("segm",) if is_longer.all() else ()
    are_quadrilaterals = (lengths[is_longer] == QUADRILATERAL_VALUES).all()
    if are_quadrilaterals and not are_upright(
        matrix(rows, is_longer, QUADRILATERAL_VALUES).reshape(-1, 4, 2)
    ):
        held = ("obb", *held)
    shapes = {"segm": lambda: _masks(rows, sheet.place), "obb": lambda: _oriented_boxes(rows, sheet.place)}
    return replace(
        sheet,
        shapes=shapes,
        held=held,
        has_boxes=False,
        unread=() if held else ("polygons",),
        layout="stated",
    )


def _coordinates(rows: Ragged, chosen: Array) -> Array:
    lengths = rows.lengths[chosen]
    shifts = np.repeat(rows.starts[chosen] - (lengths.cumsum() - lengths), lengths)
    return rows.values[np.arange(len(shifts)) + shifts]


def _masks(rows: Ragged, place: RowName) -> Masks:
    if (is_box := rows.lengths == BOX_VALUES).any():
        raise InputError(f"{place(int(is_box.argmax()))}: is a box, but masks need a polygon in every row")
    return Masks.from_polygons(_coordinates(rows, ~is_box), rows.lengths)


def _oriented_boxes(rows: Ragged, place: RowName) -> OrientedBoxes:
    is_box = rows.lengths == BOX_VALUES
    if (wrong := ~is_box & (rows.lengths != QUADRILATERAL_VALUES)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{place(row)}: an oriented box has 4 corners, but this has {rows.lengths[row] // 2}"
        )
    corners, boxes = np.empty((len(is_box), 4, 2)), matrix(rows, is_box, BOX_VALUES)
    corners[is_box] = turned(np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]), 0)
    corners[~is_box] = matrix(rows, ~is_box, QUADRILATERAL_VALUES).reshape(-1, 4, 2)
    return OrientedBoxes.of(corners, place)


def _keypoints(rows: Ragged, values: int) -> Keypoints:
    """A row that is only a box has no labelled point, and neither has a pair with a negative number."""
    is_pose = rows.lengths > BOX_VALUES
    numbers = matrix(rows, is_pose, rows.lengths.max())[:, BOX_VALUES:]
    given = numbers.reshape(len(numbers), -1, values)
    if values == 2:
        is_there = (given >= 0).all(axis=2, keepdims=True)
        given = np.where(is_there, np.insert(given, 2, _VISIBLE, axis=2), 0)
    points = np.zeros((len(is_pose), *given.shape[1:]))
    points[is_pose] = given
    points[..., 2] = points[..., 2].clip(min=0)
    return Keypoints(points)
