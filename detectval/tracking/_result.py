"""What scoring a tracker returns: the figures, the identity switches and each object's timeline."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from detectval._arrays import Array, require_choice
from detectval._document import Tabulated, document
from detectval.data import Detections, GroundTruth
from detectval.data._ids import Id, positions
from detectval.errors import Decision, Notice
from detectval.reading._frames import Frames
from detectval.tracking import _metrics
from detectval.tracking._assignment import NONE
from detectval.tracking._metrics import Sums, pooled


class Switch(NamedTuple):
    """A frame on which an object is matched to another track than it last was."""

    sequence: str
    class_name: str
    frame: int  # as the truth numbers it
    object_id: int
    old_id: int
    new_id: int
    last_frame: int  # the last on which the object had the old id
    image_id: Id
    last_image_id: Id

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Stretch(NamedTuple):
    """Successive frames on which an object has one track's id, or is missed if that is None."""

    first_frame: int
    last_frame: int
    track_id: int | None


class Timeline(NamedTuple):
    """What became of one object. It is not in the truth on the frames between two stretches."""

    sequence: str
    class_name: str
    object_id: int
    stretches: list[Stretch]

    @property
    def switches(self) -> int:
        ids = [each.track_id for each in self.stretches if each.track_id is not None]
        return sum(old != new for old, new in pairwise(ids))


class Part(NamedTuple):
    """One class in one sequence. The arrays have an entry for each object box that counts, by frame."""

    sequence: str
    class_name: str
    sums: Sums
    rows: Array  # in the truth
    partners: Array  # the row among the tracks that CLEAR matches it to, or NONE
    switches: Array  # of shape (switches, 2): positions in `rows`, before and after
    has_ties: bool  # whether a matched box has an exact copy


@dataclass(frozen=True, eq=False)
class TrackingResult(Tabulated):
    """A tracker's scores. Figures have TrackEval's names, and ratios are fractions."""

    truth: GroundTruth
    tracks: Detections
    settings: dict[str, Any]
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...]
    _frames: Frames
    _classes: tuple[str, ...]
    _sequences: tuple[str, ...]
    _parts: tuple[Part, ...]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The figures of all sequences and classes, pooled."""
        return _metrics.figures(pooled(part.sums for part in self._parts))

    @cached_property
    def per_sequence(self) -> dict[str, dict[str, float]]:
        """The figures of each sequence, with its classes pooled."""
        sums = sums_by(self, "sequence")
        return {name: _metrics.figures_of_sequence(each) for name, each in sums.items()}

    @cached_property
    def per_class(self) -> dict[str, dict[str, float]]:
        """The figures of each class, with the sequences pooled."""
        return {name: _metrics.figures(each) for name, each in sums_by(self, "class_name").items()}

    @property
    def class_mean(self) -> dict[str, float]:
        """The mean of `per_class`, in which counts are added. A class without objects counts too."""
        return _metrics.mean_of_classes(list(self.per_class.values()))

    @property
    def by_threshold(self) -> dict[str, Array]:
        """HOTA and its parts at each of the 19 IoU thresholds, which are under `alpha`."""
        curves = _metrics.by_threshold(pooled(part.sums for part in self._parts))
        return {"alpha": _metrics.THRESHOLDS.copy(), **curves}

    @cached_property
    def switches(self) -> list[Switch]:
        """Every identity switch that IDSW counts, by sequence, class and frame."""
        switches = []
        for part in self._parts:
            before, after = part.rows[part.switches].T
            old, new = self.tracks.fields["track_id"][part.partners[part.switches]].T
            frames, last_frames = (self._frames.numbers[self._images_of(rows)] for rows in (after, before))
            images = self.truth.image_ids[after], self.truth.image_ids[before]
            columns = frames, self.truth.fields["track_id"][after], old, new, last_frames, *images
            rows = zip(*(column.tolist() for column in columns), strict=True)
            switches += [Switch(part.sequence, part.class_name, *row) for row in rows]
        return switches

    def timelines(self, sequence: str) -> list[Timeline]:
        """Return the timeline of each object in a sequence, by class and id."""
        require_choice(sequence, "the sequence", self._sequences)
        return [each for part in self._parts if part.sequence == sequence for each in self._timelines(part)]

    def _timelines(self, part: Part) -> list[Timeline]:
        order = np.argsort(self.truth.fields["track_id"][part.rows], kind="stable")
        ids, images = self.truth.fields["track_id"][part.rows[order]], self._images_of(part.rows[order])
        tracks = np.append(self.tracks.fields["track_id"], NONE)[part.partners[order]]
        frames, stretches = self._frames.numbers[images], dict[int, list[Stretch]]()
        goes_on = (np.diff(ids) == 0) & (np.diff(tracks) == 0) & (np.diff(frames) <= self._frames.stride)
        starts = [0, *(np.flatnonzero(~goes_on) + 1).tolist(), len(ids)] if len(ids) else []
        for first, end in pairwise(starts):
            track = None if tracks[first] == NONE else tracks.item(first)
            stretch = Stretch(frames.item(first), frames.item(end - 1), track)
            stretches.setdefault(ids.item(first), []).append(stretch)
        return [Timeline(part.sequence, part.class_name, *each) for each in stretches.items()]

    def _images_of(self, rows: Array) -> Array:
        return positions(self.truth.image_ids[rows], self.truth.images.ids)

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            per_sequence=self.per_sequence,
            per_class=self.per_class,
            class_mean=self.class_mean,
            by_threshold=self.by_threshold,
            switches=self.switches,
            settings=self.settings,
            reading=self.reading,
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        leading = ", ".join(f"{name} {self.metrics[name]:.3f}" for name in ("HOTA", "MOTA", "IDF1"))
        return f"TrackingResult({leading}, {self.metrics['IDSW']:,} switches)"


def sums_by(result: TrackingResult, key: Literal["sequence", "class_name"]) -> dict[str, Sums]:
    """Return the pooled sums of each sequence, or of each class."""
    names = result._sequences if key == "sequence" else result._classes
    groups: dict[str, list[Sums]] = {name: [] for name in names}
    for part in result._parts:
        groups[getattr(part, key)].append(part.sums)
    return {name: pooled(group) for name, group in groups.items()}
