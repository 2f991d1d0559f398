"""The lists that lead to a corrected truth: suspect labels, leaked images, and the marks made so far."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detectval._text import printable
from detectval.analysis._leaks import find_leaks
from detectval.analysis._suspects import Suspect, find_suspects
from detectval.data import GroundTruth, Images
from detectval.data._ids import ABSENT, as_ids, positions
from detectval.detection._evaluate import ap_against
from detectval.detection._evaluation import match_table
from detectval.errors import InputError
from detectval.explorer._session import Session, View, look_up
from detectval.formats._marks import NO_BOX, Box, Mark, MarkFile, image_rows
from detectval.reading._corrections import FLATTERY, Corrections

LISTS = ("suspect", "leak", "marked")
COLUMNS = (
    *("mark", "image_id", "file_name", "class_name", "x", "y", "width", "height"),
    *("new_class_name", "new_x", "new_y", "new_width", "new_height", "copy", "note"),
)


class Entry(NamedTuple):
    """A mark that has been made, or one that is proposed."""

    key: str
    image: int  # a row of `Session.images`
    mark: Mark
    note: str = ""  # why it is proposed
    copy: tuple[Images, int] | None = None  # where a leaked image's copy is

    def row(self) -> tuple[object, ...]:
        """Return its values under COLUMNS."""
        mark, blank = self.mark, [""] * 4
        subject = mark.image_id, mark.file_name, mark.class_name, *(blank if mark.box == NO_BOX else mark.box)
        return mark.kind, *subject, mark.new_class_name or "", *(mark.new_box or blank), mark.copy, self.note


class Review:
    """Makes each list when it is first wanted. `read_splits` gives all splits, the explored one first."""

    def __init__(
        self, session: Session, marks: MarkFile, read_splits: Callable[[], Mapping[str, GroundTruth]]
    ) -> None:
        self._session, self.marks, self._read_splits = session, marks, read_splits
        self._searching = threading.Lock()

    def entries(self, name: str) -> list[Entry]:
        """Return one of LISTS. Marks on images that this truth lacks stay in the file, but are not listed."""
        if name == "marked":
            images, marks = self._session.images, self.marks.read()
            return [
                Entry(f"m{zlib.crc32(repr(mark.subject).encode()):x}", row, mark.on(images, row))
                for mark, row in zip(marks, image_rows(marks, images), strict=True)
                if row != ABSENT
            ]
        with self._searching:
            return self._suspects if name == "suspect" else self._leaks

    def select(self, view: View) -> list[Entry]:
        """Return the entries of the view's list that pass its filters."""
        session = self._session
        chosen = session.chosen_images(view)
        low, high = (0, np.inf) if view.size is None else look_up(session.sizes, view.size, "size")

        def passes(mark: Mark) -> bool:
            has_class = view.class_name in (None, mark.class_name, mark.final_class_name)
            return bool(mark.copy) or (has_class and low <= mark.box[2] * mark.box[3] <= high)

        return [entry for entry in self.entries(view.show) if chosen[entry.image] and passes(entry.mark)]

    def outcome(self) -> dict[str, Any]:
        """Return what the marks correct, and each model's AP against the corrected truth."""
        session = self._session
        corrections = Corrections(session.truth, self.marks.read())
        aps, problems = [], corrections.unfit[:1]
        try:
            for result in session.results if corrections else ():
                truth = corrections.applied(result.truth, match_table(result).rules.iou_type)
                aps.append(ap_against(truth, result, result.settings))
        except InputError as error:
            aps, problems = [], [str(error)]
        return {"corrections": str(corrections), "aps": aps, "caveat": FLATTERY, "problems": problems}

    @cached_property
    def _suspects(self) -> list[Entry]:
        images, suspects = self._session.images, find_suspects(self._session.results)
        rows = positions(as_ids([each.image_id for each in suspects], "suspects"), images.ids).tolist()
        return [
            Entry(f"s{place}", row, self._proposal(each).on(images, row), _note(each))
            for place, (each, row) in enumerate(zip(suspects, rows, strict=True))
        ]

    def _proposal(self, suspect: Suspect) -> Mark:
        session, row, box = self._session, suspect.object_row, _box(suspect.box)
        proposed = "" if suspect.proposed_class_id is None else session.name_of(suspect.proposed_class_id)
        if row is None:
            return Mark("missing", class_name=proposed, box=box)
        name = session.name_of(session.truth.class_ids.item(row))
        if suspect.proposed_box is None:
            return Mark("wrong", class_name=name, box=box)
        new_box = _box(suspect.proposed_box)
        return Mark(
            "changed",
            class_name=name,
            box=box,
            new_class_name=None if proposed == name else proposed,
            new_box=None if new_box == box else new_box,
        )

    @cached_property
    def _leaks(self) -> list[Entry]:
        images, splits = self._session.images, self._read_splits()
        if not splits or images.folder is None:
            raise InputError("To compare the photos, start the explorer with --images.")
        explored, entries = next(iter(splits)), list[Entry]()
        leaks = [leak for leak in find_leaks(splits) if leak.split == explored]
        rows = positions(as_ids([leak.image_id for leak in leaks], "leaks"), images.ids).tolist()
        for leak, row in zip(leaks, rows, strict=True):
            if row != ABSENT:
                others = splits[leak.other_split].images
                other = positions(as_ids([leak.other_image_id], "leaks"), others.ids).item()
                copy = f"{printable(leak.other_split)}: {Mark('leaked').on(others, other).file_name}"
                mark = Mark("leaked", copy=copy).on(images, row)
                note = f"similarity {leak.similarity:.2f}"
                entries.append(Entry(f"l{len(entries)}", row, mark, note, (others, other)))
        return entries


def _note(suspect: Suspect) -> str:
    return f"{suspect.kind.replace('_', ' ')}, suspicion {suspect.suspicion:.2f}"


def _box(numbers: tuple[float, ...]) -> Box:
    x, y, width, height = numbers
    return x, y, width, height
