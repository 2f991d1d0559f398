"""Splitting the rows by sequence and class, and scoring each part, on threads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, stop
from detectval._jit import run_parallel
from detectval._shapes import IOU_TYPES, Comparing
from detectval._text import listing
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT, Id, positions
from detectval.errors import InputError, warn
from detectval.formats._tracks import MOT_CLASS
from detectval.reading._frames import frame_name, required_frames
from detectval.reading._iou_type import BOXES
from detectval.reading._tracks import is_mot
from detectval.tracking import _checks, _metrics
from detectval.tracking._assignment import NONE
from detectval.tracking._cleaning import PROTOCOLS, choose_cleaning
from detectval.tracking._overlaps import Side, find_overlaps, grouped
from detectval.tracking._result import Part, TrackingResult


class _Rows:
    """A table's rows, with each one's image and class as a position. A row that is left out has no class."""

    def __init__(self, table: GroundTruth | Detections, truth: GroundTruth, sequences: Array) -> None:
        self.table, self.ids = table, table.fields["track_id"]
        self.images = positions(table.image_ids, truth.images.ids)
        if self.images.min(initial=0) == ABSENT:
            unknown = table.image_ids.item(self.images.argmin())
            raise InputError(f"there are tracks on the image {unknown!r}, which is not in the ground truth")
        self.classes = positions(table.class_ids, truth.classes.ids)
        self._order, self._starts = grouped(sequences[self.images])

    def of_sequence(self, sequence: int) -> Array:
        first, end = self._starts[np.minimum([sequence, sequence + 1], len(self._starts) - 1)]
        return self._order[first:end]


class Scoring:
    """One tracker against one truth. Making it settles the rules."""

    def __init__(
        self,
        truth: GroundTruth,
        tracks: Detections,
        protocol: str | None,
        iou_type: str,
        class_agnostic: bool,
        threads: int | None,
    ) -> None:
        self._truth, self._tracks, self._iou_type, self._threads = truth, tracks, iou_type, threads
        self._frames = frames = required_frames(truth.images)
        self._objects, self._tracked = (_Rows(each, truth, frames.sequences) for each in (truth, tracks))
        self._cleaning = choose_cleaning(truth, frames.names, protocol)
        # Each image's position among the frames of its sequence.
        order, self._steps = frames.order, np.empty(len(truth.images), np.int32)
        self._steps[order] = np.arange(len(order)) - frames.sequences[order].searchsorted(
            frames.sequences[order]
        )
        self._class_agnostic = bool(class_agnostic)
        self._classes = self._settle_classes(is_chosen=protocol is not None)
        has_id = _checks.rows_with_ids(truth, self._cleaning.counts)
        self._objects.classes[self._cleaning.counts & ~has_id] = ABSENT
        self._tracked.classes[~_checks.rows_with_ids(tracks, np.ones(len(tracks), bool))] = ABSENT
        how = Comparing(threads=1)
        if iou_type != BOXES:
            sizes = truth.images.sizes
            how = Comparing(sizes[self._objects.images], sizes[self._tracked.images], threads=1)
        self._similarity = IOU_TYPES[iou_type].similarity(truth, tracks, how)
        self._similarity.check(self._tracked.images, self._objects.images)
        self._tracked_reach, self._object_reach = map(np.ascontiguousarray, self._similarity.reach())

    def _settle_classes(self, *, is_chosen: bool) -> dict[Id, str]:
        """Return the names of the classes to score by their ids, and put all rows in one class if need be."""
        classes, objects, tracked = self._truth.classes, self._objects.classes, self._tracked.classes
        is_unlisted = tracked == ABSENT
        of_mot = is_chosen and MOT_CLASS in self._truth.fields  # its protocols know one class
        if self._class_agnostic or (of_mot and is_unlisted.all() and len(classes) > 1):
            objects[:] = tracked[:] = 0
            return {0: "pedestrian" if PROTOCOLS[self._cleaning.protocol] and of_mot else "all"}
        if (objects == ABSENT).any():
            unknown = self._truth.class_ids.item(objects.argmin())
            message = f"The ground truth has objects of the class {unknown!r}, which it does not list."
            stop("undeclared-truth-classes", f"{message} Add it, or they are left out.")
        if len(tracked) and len(classes) and is_unlisted.all():
            stop(
                "class-numbering",
                f"The tracks have no class, or none of the ground truth's ({listing(classes.names, repr)}). "
                "Pass --class-agnostic to score all as one, --protocol mot17 for MOTChallenge's pedestrians, "
                "or say what the classes are with --names or --class-ids.",
            )
        if is_unlisted.any():
            note = (
                f"{is_unlisted.sum():,} tracked boxes are of classes that the truth lacks, and are left out."
            )
            decide("unknown-classes", "left-out", "file", note)
        if of_mot and PROTOCOLS[self._cleaning.protocol] and len(classes) > 1:
            objects[:], tracked[tracked > 0] = 0, ABSENT
            classes = classes.take(np.arange(1))
        uses, named = Counter(classes.names), zip(classes.ids.tolist(), classes.names, strict=True)
        return {id_: name if uses[name] == 1 else f"{name} ({id_})" for id_, name in named}

    def result(self, sequences: Iterable[str] | None, classes: Iterable[Id] | None) -> TrackingResult:
        """Score these sequences and classes, or all."""
        names, class_names = self._frames.names, list(self._classes.values())
        chosen = _chosen(sequences, "sequence", names)
        labels = _chosen(classes, "class", class_names, list(map(str, self._classes)))
        missing = [
            names[each]
            for each in chosen
            if not len(self._tracked.of_sequence(each)) and names[each] not in self._tracks.origin.sequences
        ]
        _checks.stop_if_sequences_missing(missing if len(names) > 1 else [], len(chosen))
        longest_first = sorted(chosen, key=lambda each: -len(self._objects.of_sequence(each)))
        scored = run_parallel(lambda each: self._score_sequence(each, labels), longest_first, self._threads)
        by_sequence = dict(zip(longest_first, scored, strict=True))
        parts = tuple(part for each in chosen for part in by_sequence[each])
        settings = {
            "protocol": self._cleaning.protocol,
            "iou_type": self._iou_type,
            "class_agnostic": self._class_agnostic,
        }
        result = TrackingResult(
            self._truth,
            self._tracks,
            settings,
            warnings=(),
            reading=(),
            _frames=self._frames,
            _classes=tuple(class_names[each] for each in labels),
            _sequences=tuple(names[each] for each in chosen),
            _parts=parts,
        )
        if self._iou_type == BOXES:
            by_class = len(self._classes) > 1
            _checks.stop_if_misread(self._truth, self._tracks, list(result.per_class.values()), by_class)
            _checks.warn_of_repeated_boxes(
                list(dict.fromkeys(each.sequence for each in parts if each.has_ties))
            )
        if not result.metrics["GT_Dets"]:
            warn("no-objects", "No object counts. The figures follow TrackEval's rules, but say nothing.")
        elif not result.metrics["Dets"]:
            warn("no-detections", "There are no tracks, so every object is missed.")
        return result

    def _score_sequence(self, sequence: int, labels: list[int]) -> list[Part]:
        sides = self._objects, self._tracked
        rows = [side.of_sequence(sequence) for side in sides]
        rows = [own[grouped(self._steps[side.images[own]])[0]] for side, own in zip(sides, rows, strict=True)]
        classes = [side.classes[own] for side, own in zip(sides, rows, strict=True)]
        present = np.bincount(np.concatenate(classes) + 1, minlength=len(self._classes) + 1)[1:]
        return [
            self._score_part(sequence, label, rows[0][classes[0] == label], rows[1][classes[1] == label])
            for label in labels
            if present[label]
        ]

    def _score_part(self, sequence: int, label: int, object_rows: Array, tracked_rows: Array) -> Part:
        sides = self._side(self._objects, object_rows), self._side(self._tracked, tracked_rows)
        overlaps = find_overlaps(*sides, self._object_reach, self._tracked_reach)
        del sides
        if self._iou_type != BOXES and len(overlaps.ious):
            pairs = (
                overlaps.tracked.rows[overlaps.graph.columns],
                overlaps.for_each_pair(overlaps.objects.rows),
            )
            overlaps.ious[:] = self._similarity(*pairs, np.zeros(len(overlaps.ious), bool))
        overlaps = self._cleaning.applied_to(overlaps, self._similarity)
        sums, matching = _metrics.score(overlaps, self._frame_count(sequence))
        is_matched, partners = matching.pairs != NONE, np.full(len(matching.pairs), NONE, np.int32)
        partners[is_matched] = overlaps.tracked.rows[overlaps.graph.columns[matching.pairs[is_matched]]]
        after = np.flatnonzero(matching.switched_from != NONE)
        return Part(
            self._frames.names[sequence],
            list(self._classes.values())[label],
            sums,
            overlaps.objects.rows,
            partners,
            np.column_stack([matching.switched_from[after], after]),
            _checks.has_repeated_boxes(overlaps, matching.pairs, self._tracks.boxes),
        )

    def _side(self, side: _Rows, rows: Array) -> Side:
        """Return these rows with small numbers for their ids, and fail if an id is twice in a frame."""
        ids, frames = side.ids[rows], self._steps[side.images[rows]]
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(ids):
            ids = positions(ids, ids)
        order = grouped(ids)[0]
        repeats = rows[order[1:][(np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)]]
        repeats = repeats[(side.ids[repeats] >= 0)]
        if side is self._objects:
            repeats = repeats[~self._cleaning.is_region[repeats]]
        if len(repeats):
            owner = "the ground truth" if side is self._objects else "the tracker"
            raise InputError(
                f"{owner} has the id {side.ids[repeats[0]]} twice in "
                f"{frame_name(self._frames, side.images[repeats[0]])}, but an id is one object. If the file "
                "was written twice or holds several videos, keep each run and each video apart"
            )
        return Side(rows, frames, ids.astype(np.int32))

    def _frame_count(self, sequence: int) -> int:
        """Return the number of a sequence's frames, with those that the truth omits for want of objects."""
        numbers = self._frames.numbers[self._frames.sequences == sequence]
        if self._truth.images.declared or self._frames.stride > 1:
            return len(numbers)
        return int(numbers.max() - min(numbers.min(), 1 if is_mot(self._truth) else numbers.max())) + 1


def _chosen(
    wanted: Iterable[Id] | None, noun: str, names: Sequence[str], ids: Sequence[str] = ()
) -> list[int]:
    """Return the positions of what the user has chosen by name or by id, or of all."""
    if wanted is None:
        return list(range(len(names)))
    places = {key: place for keys in (ids, names) for place, key in enumerate(keys)}
    keys = list(
        map(str, wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted])
    )
    if not keys or (unknown := [key for key in keys if key not in places]):
        problem = f"there is no {noun} {unknown[0]!r}" if keys else f"no {noun} is chosen"
        raise InputError(f"{problem}; the ground truth has {listing(names, repr, most=10)}")
    return sorted({places[key] for key in keys})
