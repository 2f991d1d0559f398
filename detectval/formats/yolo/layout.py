"""What the numbers after a row's class are: a box, a polygon or a pose, and perhaps a score and a track id.

It is decided once for a whole set. One row rarely tells a pose from a polygon, but all of them together do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._shapes import Ragged, RowName
from detectval.errors import InputError
from detectval.formats._format import UnknownFormatError
from detectval.formats._raw_boxes import is_fraction, must_be_pixels
from detectval.formats._tracks import NO_TRACK, track_fields

BOX_VALUES = 4
_FEWEST_POLYGON_VALUES = 6
_FEWEST_IN_PIXEL_POSE = 13
_NO_POINT = -1  # how face detectors' labels mark a landmark that is not there
_BOX_MARGIN = 1.25  # keypoints may lie a little outside their box
_MOST_ON_BOX = 0.7
_CERTAIN = 2.0
_FEWEST_ROWS_TO_TELL, _CLEARLY_LONGER = 5, 1.25
_ROWS_SAMPLED, _SIDES_SAMPLED = 200, 32
_NO_SCORE = "Ultralytics saves scores with save_conf=True; if these are labels, they come first"


class LayoutHints(NamedTuple):
    """What is known before the rows are looked at."""

    scored: bool = False
    score_column: str | None = None
    iou_type: str = "bbox"
    keypoint_count: int = 0  # from kpt_shape, or from the ground truth
    keypoint_values: int = 3
    tracks: bool = False  # then rows need no score


class RowLayout(NamedTuple):
    """Rows, taken apart into their geometry, scores and track ids."""

    geometry: Ragged  # each row's box, polygon, or box and keypoints
    scores: Array | None
    keypoint_values: int  # 2 or 3 numbers a point, or 0 if rows that are longer than a box are polygons
    fields: dict[str, Array]  # track_id, if any row ends in one


class _Poses(NamedTuple):
    """How well rows fit the layout of a box and keypoints."""

    values: int = 0  # numbers a point, or 0 if they do not fit
    fit: float = 0.0  # the share of points that lie on their box, or _CERTAIN
    could_be_polygons: bool = False
    could_be_either: bool = False  # whether 2 numbers a point fit as well as 3


def infer_layout(rows: Ragged, files: Array, hints: LayoutHints, place: RowName) -> RowLayout:
    """Decide what the numbers after each row's class are. `files` numbers each row's file."""
    if not hints.scored:
        geometry, scores = _without_track_ids(rows, files, hints, place), None
        poses = _as_poses(geometry, hints)
    elif hints.tracks and hints.score_column is None and _end_in_ids_alone(rows):
        has_id = rows.lengths % 2 == 1
        fields = track_fields(np.where(has_id, rows.values[rows.ends - 1], NO_TRACK))
        return RowLayout(_without_last(rows, has_id), np.ones(len(files)), 0, fields)
    elif hints.score_column == "second":
        geometry, scores = Ragged(rows.values, rows.starts + 1, rows.ends), rows.values[rows.starts]
        poses = _as_poses(geometry, hints)
    else:
        geometry, poses = _before_the_score(rows, files, hints, place)
        scores = rows.values[geometry.ends]
    has_track = geometry.ends + (scores is not None and hints.score_column != "second") < rows.ends
    fields = (
        track_fields(np.where(has_track, rows.values[rows.ends - 1], NO_TRACK)) if has_track.any() else {}
    )
    layout = RowLayout(geometry, scores, poses.values, fields)
    _check_lengths(layout, hints, place)
    _check_ambiguity(geometry, poses, hints, place)
    return layout


def leading_numbers(rows: Ragged, chosen: Array | slice, width: int) -> Array:
    """Return the first `width` numbers of the chosen rows. Evenly spaced ones come as a read-only view."""
    if not len(starts := rows.starts[chosen]):
        return np.empty((0, width))
    windows, steps = np.lib.stride_tricks.sliding_window_view(rows.values, width), np.diff(starts)
    is_even = len(steps) and steps.min() == steps.max() > 0
    return windows[starts[0] : starts[-1] + 1 : steps[0]] if is_even else windows[starts]


def _without_last(rows: Ragged, where: Array | bool = True) -> Ragged:
    return Ragged(rows.values, rows.starts, rows.ends - where)


def _end_in_ids_alone(rows: Ragged) -> bool:
    """Return whether the rows are boxes with ids and no scores, as Ultralytics saves tracks by default."""
    last = rows.values[rows.ends[rows.lengths % 2 == 1] - 1]
    if not len(last) or (last % 1).any() or not np.isin(rows.lengths, (4, 5, 8, 9)).all():
        return False
    return bool(is_fraction(leading_numbers(rows, rows.lengths > 0, BOX_VALUES)).all())


def _without_track_ids(rows: Ragged, files: Array, hints: LayoutHints, place: RowName) -> Ragged:
    """Return labels without the track id that CVAT adds to each object that has one."""
    if hints.keypoint_count:
        tracked = rows.lengths == BOX_VALUES + hints.keypoint_count * hints.keypoint_values + 1
    else:
        tracked = (rows.lengths % 2 == 1) & (rows.lengths > BOX_VALUES)
    if not tracked.any() or (not hints.keypoint_count and _as_poses(rows, hints).values):
        return rows
    ids = rows.values[rows.ends[tracked] - 1]
    are_fractions = not must_be_pixels(leading_numbers(rows, tracked, BOX_VALUES)).any()
    # Whole numbers that are all 1 could be scores, and in one row alone, a slip.
    are_ids = ((ids == np.floor(ids)) & (ids >= 0)).all() and (ids != 1).any() and len(ids) > 1
    if not (are_ids and are_fractions and _are_distinct(ids, files[tracked])):
        return rows
    message = (
        f"{place(int(tracked.argmax()))}: the last number of such rows is taken for a track id. If it is "
        "an angle, write each box as its four corners."
    )
    decide("last-column", "track_id", "evidence", message)
    return _without_last(rows, tracked)


def _are_distinct(ids: Array, files: Array) -> bool:
    pairs = np.column_stack([files, ids])[ids != NO_TRACK]
    return len(np.unique(pairs, axis=0)) == len(pairs)


def _before_the_score(
    rows: Ragged, files: Array, hints: LayoutHints, place: RowName
) -> tuple[Ragged, _Poses]:
    """Return the numbers before each detection's score, and how well they fit poses."""
    tracked = _ends_in_track_id(rows, files, hints)
    rows = _without_last(rows, tracked)
    poses, bare_poses = _as_poses(_without_last(rows), hints, 1), _as_poses(rows, hints, -1)
    # A last point's confidence would pass for a score, and the numbers before it for a polygon.
    # One point with its confidence is as long as one without, and a score.
    fits_truth = hints.keypoint_count == 1 and hints.keypoint_values == bare_poses.values == 3
    if fits_truth and hints.score_column is None:
        raise InputError(
            f"{place(0)}: the row is a box and a keypoint, with no score (if the last number is the score, "
            f"pass --score-column last). {_NO_SCORE}"
        )
    if bare_poses.fit > poses.fit or (tracked.any() and not _could_be_scored(rows, hints)):
        what = "is a box and keypoints, with" if bare_poses.values else "has"
        hint = "; its last number is taken for a track id (if it is the score, pass --score-column last)"
        hint = hint if tracked.any() else ""
        raise InputError(f"{place(int(tracked.argmax()))}: the row {what} no score{hint}. {_NO_SCORE}")
    return _without_last(rows), poses


def _ends_in_track_id(rows: Ragged, files: Array, hints: LayoutHints) -> Array:
    """Return for each row whether a tracker's id follows the score: a whole number, unique in its frame."""
    last, none = rows.values[rows.ends - 1], np.zeros(len(files), bool)
    is_whole = (last == np.floor(last)) & (last >= NO_TRACK) & (rows.lengths > BOX_VALUES)
    # A frame may have no track yet.
    tracked = (np.bincount(files, ~is_whole) == 0)[files] if is_whole.any() else none
    if not tracked.any() or must_be_pixels(leading_numbers(rows, tracked, BOX_VALUES)).any():
        return none
    are_ids = last[~tracked].max(initial=0) <= 1 < last.max() and _are_distinct(last[tracked], files[tracked])
    if are_ids and hints.score_column is None:
        return tracked
    if _could_be_scored(rows, hints):
        return none
    return tracked if are_ids or tracked.all() else tracked & (rows.lengths == BOX_VALUES + 2)


def _could_be_scored(rows: Ragged, hints: LayoutHints) -> bool:
    return bool((rows.lengths % 2).all() or _as_poses(_without_last(rows), hints, 1).values)


def _as_poses(rows: Ragged, hints: LayoutHints, slack: int = 0) -> _Poses:
    """Return how well the rows fit a box and keypoints.

    Rows of odd length could still be polygons, with `slack` numbers more: a score that is none, or is.
    """
    if (lengths := rows.lengths).max(initial=0) <= BOX_VALUES + hints.scored:  # a point has two numbers
        return _Poses()
    counts = np.bincount(lengths[lengths > BOX_VALUES])
    length = int(counts.argmax())
    if hints.keypoint_count and not hints.scored:
        return _Poses(hints.keypoint_values, _CERTAIN)
    if counts[length] * 2 <= counts.sum():
        return _Poses()
    for values in (hints.keypoint_values, 3, 2):
        if length == BOX_VALUES + hints.keypoint_count * values:
            return _Poses(values, _CERTAIN)
    usual = np.flatnonzero(lengths == length)
    numbers = leading_numbers(rows, usual, length)
    # Short rows of pixels have too many other meanings: corners, flags, a class at the end.
    if length < _FEWEST_IN_PIXEL_POSE and is_fraction(numbers[:, :BOX_VALUES]).mean() < 0.5:
        return _Poses()
    if _has_visibility_flags(numbers):
        return _Poses(3, _CERTAIN)
    sample = usual[:: len(usual) // _ROWS_SAMPLED + 1]
    rival = leading_numbers(rows, sample, length + slack * (length % 2))
    shares = {values: _share_on_boxes(leading_numbers(rows, sample, length), values) for values in (3, 2)}
    values = max(shares, key=shares.__getitem__)
    is_open = hints.iou_type != "keypoints" and _could_be_polygons(rival) and _NO_POINT not in numbers
    if shares[values] < _MOST_ON_BOX or (
        is_open and (hints.iou_type != "bbox" or not _cross_themselves(rival))
    ):
        return _Poses()
    return _Poses(values, shares[values], is_open and length % 2 == 0, shares[2] == shares[3])


def _check_ambiguity(rows: Ragged, poses: _Poses, hints: LayoutHints, place: RowName) -> None:
    """Fail if the keypoints' layout is open, and record the decision if they could be polygons."""
    if not poses.values:
        return
    row = int(rows.lengths.argmax())
    if poses.could_be_either and hints.iou_type == "keypoints":
        raise InputError(f"{place(row)}: a keypoint could have 2 numbers or 3; give kpt_shape in data.yaml")
    if poses.could_be_polygons:
        count = (rows.lengths[row] - BOX_VALUES) // poses.values
        message = (
            f"{place(row)}: the rows were read as a box and {count} keypoints, since as polygons they would "
            f"be tangled. Confirm it with `kpt_shape: [{count}, {poses.values}]` in the truth's data.yaml."
        )
        decide("row-layout", "keypoints", "evidence", message)


def _has_visibility_flags(numbers: Array) -> bool:
    """Return whether every third number after the box is a visibility flag."""
    points = numbers[:, BOX_VALUES:]
    flags = points[:, 2::3]
    if points.shape[1] % 3 or not np.isin(flags, (0, 1, 2)).all():
        return False
    # A polygon along the image's edge has 0 and 1 in those places too.
    is_sure = (flags == 2).any() or not points.any() or (numbers.shape[1] % 2 and flags.size > 1)
    return bool(is_sure or _share_on_boxes(numbers, 3) >= _MOST_ON_BOX)


def _could_be_polygons(numbers: Array) -> bool:
    length = numbers.shape[1]
    return length % 2 == 0 and length >= _FEWEST_POLYGON_VALUES and bool(is_fraction(numbers).all())


def _share_on_boxes(numbers: Array, values: int) -> float:
    """Return the share of the labelled points that lie on their row's box."""
    if (numbers.shape[1] - BOX_VALUES) % values or (numbers[:, 2:BOX_VALUES] <= 0).mean() > 1 - _MOST_ON_BOX:
        return 0.0
    points = numbers[:, BOX_VALUES:].reshape(len(numbers), -1, values)
    is_there = (points >= 0).all(axis=2) & points[..., :2].any(axis=2) & (points[..., 2:] > 0).all(axis=2)
    reach = numbers[:, None, 2:BOX_VALUES] / 2 * _BOX_MARGIN
    is_on = (np.abs(points[..., :2] - numbers[:, None, :2]) <= reach).all(axis=2)
    return float(is_on[is_there].mean()) if is_there.any() else float((points == _NO_POINT).all())


def _cross_themselves(numbers: Array) -> bool:
    """Return whether most rows, as polygons, cross themselves or have a spike where a box's size would be."""
    points = numbers.reshape(len(numbers), -1, 2)
    starts = points[:, :_SIDES_SAMPLED]
    sides = np.roll(points, -1, axis=1)[:, :_SIDES_SAMPLED] - starts

    def turns(ends: Array) -> Array:
        offsets = ends[:, None] - starts[:, :, None]
        return sides[:, :, None, 0] * offsets[..., 1] - sides[:, :, None, 1] * offsets[..., 0]

    splits = turns(starts) * turns(starts + sides) < -1e-18  # whether one side's line parts another's ends
    crossed = (splits & splits.swapaxes(1, 2)).any(axis=(1, 2))
    others = np.delete(points, 1, axis=1)
    low, high = others.min(axis=1), others.max(axis=1)
    beyond = np.maximum(low - points[:, 1], points[:, 1] - high).max(axis=1)
    is_spike = beyond > 2 * (high - low).max(axis=1)
    if points.shape[1] == 4 and len(points) >= _FEWEST_ROWS_TO_TELL:
        # Two keypoints cross too rarely to tell. But no corner of a rectangle lies between its longest sides.
        lengths = np.linalg.norm(sides, axis=2)
        is_spike |= lengths[:, :2].min(axis=1) > _CLEARLY_LONGER * lengths[:, 2:].max(axis=1)
    return bool((crossed | is_spike).mean() >= 0.5)


def _check_lengths(layout: RowLayout, hints: LayoutHints, place: RowName) -> None:
    """Fail if a row has a length that the layout does not allow."""
    rows, lengths = layout.geometry, layout.geometry.lengths
    if (lengths == BOX_VALUES).all():
        return
    if layout.keypoint_values:
        usual = int(np.bincount(lengths[lengths != BOX_VALUES]).argmax())
        count = (usual - BOX_VALUES) // layout.keypoint_values
        count = count if hints.scored else hints.keypoint_count or count
        fits = lengths == BOX_VALUES + count * layout.keypoint_values
        longer = f", and then {count} keypoints of {layout.keypoint_values} numbers"
    else:
        large = np.concatenate([[0], np.cumsum(~is_fraction(rows.values))])
        fits = (
            (lengths >= _FEWEST_POLYGON_VALUES)
            & (lengths % 2 == 0)
            & (large[rows.ends] == large[rows.starts])
        )
        longer = ", or have a polygon of x y pairs in 0..1 in place of the four"
    if (wrong := ~fits & (lengths != BOX_VALUES)).any():
        row = int(wrong.argmax())
        length, hint = int(lengths[row]), ""
        are_pixels = (~is_fraction(rows.values)).mean() > 1 / 3
        could_be_one_off = (
            length % 2 and not layout.keypoint_values and not (are_pixels and length > BOX_VALUES + 1)
        )
        if hints.scored and could_be_one_off:
            hint = f". It seems to have no score: {_NO_SCORE}"
            hint += ". If it has an angle, write its four corners" if length == BOX_VALUES + 1 else ""
        elif not hints.scored and could_be_one_off and _could_end_in_scores(rows):
            hint = ". If these are detections with scores, they come second"
        shape = describe_row(hints.scored) + (longer if length > BOX_VALUES + 1 else "")
        raise (UnknownFormatError if are_pixels and wrong.all() and not hint else InputError)(
            f"{place(row)}: a row must be {shape}, but this has {length + 1 + hints.scored} values{hint}"
        )


def _could_end_in_scores(rows: Ragged) -> bool:
    """Return whether labels look like detections, with a score last or, in rows of pixels, first."""
    is_longer = rows.lengths > BOX_VALUES
    first, last = rows.values[rows.starts[is_longer]], rows.values[rows.ends[is_longer] - 1]
    sides = rows.values[rows.ends[is_longer] - 2]
    if is_fraction(sides).all():  # before a box in fractions, a whole number is a tracker's id
        return bool((first % 1).any() and (np.abs(last) <= 1).all())
    return any(((column >= 0) & (column <= 1)).all() for column in (first, last))


def describe_row(scored: bool) -> str:
    """Return the words that complete "a row must be"."""
    return "a class, a score and four numbers" if scored else "a class and four numbers"
