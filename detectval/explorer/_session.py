"""What is explored: the evaluations, in the columns that filters need, and the view that filters them."""

from __future__ import annotations

import bisect
import math
import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from detectval._arrays import Array
from detectval._text import printable
from detectval.analysis._errors import error_breakdown
from detectval.analysis._inspection import OUTCOMES, Inspection
from detectval.analysis._slices import slice_members
from detectval.data import Images
from detectval.data._ids import ABSENT, Id, join_ids, positions
from detectval.data._lists import distinct_class_names
from detectval.detection import Evaluation
from detectval.detection._evaluation import match_table
from detectval.errors import Decision, InputError

Value = TypeVar("Value")
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Position = Annotated[int, msgspec.Meta(ge=0)]

HIT, FALSE_ALARM, IGNORED = map(OUTCOMES.index, ("hit", "false_alarm", "ignored"))
NONE = -1
_COCO_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
_MOST_SLICES_OF_A_FIELD = 30


class View(msgspec.Struct, frozen=True):
    model: Literal["A", "B"] = "A"
    score: Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)] | None = None
    iou: Fraction | None = None

    # These narrow every figure on the page.
    class_name: str | None = msgspec.field(name="class", default=None)
    size: str | None = None
    slice: str | None = None
    file: str = ""

    # These choose what the grid shows.
    show: Literal[
        "mistake",
        "all",
        "hit",
        "false_alarm",
        "miss",
        "ignored",
        "cell",
        "gained",
        "lost",
        "suspect",
        "leak",
        "marked",
    ] = "mistake"
    error: str | None = None
    truth: str | None = None  # with `predicted`, a cell of the confusion matrix; None is the background
    predicted: str | None = None
    order: Literal["confident", "unsure", "large", "small", "file"] = "confident"
    offset: Position = 0
    shape: str | None = None  # the key of the card that is opened

    precision: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None  # asks for its threshold


def parse_query(query: Mapping[str, str], kind: type[Value]) -> Value:
    try:
        return msgspec.convert(dict(query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the address is not understood: {error}") from error


def look_up(known: Mapping[str, Value], name: str, kind: str) -> Value:
    """Return the value of `name`, or fail, since an address may have been made for other files."""
    if name not in known:
        raise InputError(f"there is no {kind} {name!r} in these files")
    return known[name]


class FilterColumns(NamedTuple):
    """What can be filtered by, of detections or of objects."""

    images: Array  # rows of `Session.images`
    labels: Array  # places in `Session.class_names`
    areas: Array

    def first(self, count: int) -> FilterColumns:
        return FilterColumns(*(column[:count] for column in self))


class ModelRows:
    """One set of detections at one IoU threshold. Its columns hold those in scope, by falling score."""

    def __init__(self, result: Evaluation, iou: float | None, session: Session) -> None:
        self.inspection = inspection = Inspection(result, iou)
        judged, objects, found = inspection.detections, inspection.objects, result.detections
        # Detections can add images and classes to a truth that declares none, so each has its own lists.
        images = np.append(positions(inspection.images.ids, session.images.ids), NONE).astype(np.int32)
        labels = np.array([*map(session.label, inspection.class_names), NONE], np.int32)
        self.shared_labels = labels

        rows = np.flatnonzero((images[judged.images] != ABSENT) & (judged.labels != NONE))
        self.rows = rows = rows[np.argsort(-found.scores[rows], kind="stable")].astype(np.int32)
        self.scores, self.outcomes, self.errors = (
            found.scores[rows],
            judged.outcomes[rows],
            judged.errors[rows],
        )
        own_areas = found.boxes[:, 2] * found.boxes[:, 3] if found.areas is None else found.areas
        areas, hits = own_areas[rows], self.outcomes == HIT
        areas[hits] = result.truth.areas[judged.objects[rows[hits]]]  # so that TP and FN add up in each size
        self.detections = FilterColumns(images[judged.images[rows]], labels[judged.labels[rows]], areas)
        self.objects = FilterColumns(images[objects.images], labels[objects.labels], result.truth.areas)

    def kept(self, score: float) -> int:
        """Return how many detections score at least this."""
        # np.searchsorted would first copy them all, to turn them round.
        return bisect.bisect_right(self.scores, -score, key=operator.neg)

    def break_even_score(self) -> float:
        """Return the score that keeps as many detections as there are objects, which suits any scale."""
        kept = self.scores[: max(np.count_nonzero(self.inspection.objects.counted), 1)]
        return float(kept[-1]) if len(kept) else 0.0

    @cached_property
    def error_costs(self) -> Mapping[str, float]:
        """Return what fixing each type of error would add to AP, over all images and scores."""
        return error_breakdown(self.inspection.evaluation, iou_threshold=self.inspection.iou_threshold).costs

    def miss_errors(self, score: float) -> Array:
        """Return each object's error type. A miss has that of any false alarm that explains it."""
        objects, errors = self.inspection.objects, self.inspection.object_errors(score)
        explained = self.inspection.missed_at(score) & (objects.nearly_found_at >= score)
        errors[explained] = self.inspection.detections.errors[objects.nearly_found_by[explained]]
        return errors

    @cached_property
    def places(self) -> Array:
        """Return each input row's position in these columns, with one more entry for NONE."""
        places = np.full(len(self.inspection.evaluation.detections) + 1, NONE, np.int32)
        places[self.rows] = np.arange(len(self.rows))
        return places


class Session:
    """One or two named evaluations against the same truth."""

    def __init__(
        self,
        truth_name: str,
        results: Sequence[tuple[str, Evaluation]],
        *,
        slice_by: Sequence[str] = (),
        tags: Mapping[str, Iterable[Id]] | None = None,
        reading: Sequence[Decision] = (),
    ) -> None:
        self.truth_name, self.reading = truth_name, reading
        self.names = [name for name, _ in results]
        self.results = [result for _, result in results]
        first = self.results[0]
        self.truth = first.truth
        inspections = [Inspection(result) for result in self.results]
        self.default_iou = inspections[0].iou_threshold
        self.images = _all_images([each.images for each in inspections])
        self.file_names = self.images.file_names or tuple(map(str, self.images.ids.tolist()))
        self.class_names = tuple(dict.fromkeys(name for each in inspections for name in each.class_names))
        self._labels = {name: label for label, name in enumerate(self.class_names)}
        # These differ from `class_names` if the scoring ignores classes.
        self.names_by_id = {
            str(id_): printable(name)
            for classes in (match_table(result).scope.classes for result in self.results)
            for id_, name in zip(classes.ids.tolist(), distinct_class_names(classes), strict=True)
        }
        _, *ranges = first.settings["area_ranges"].items()
        self.sizes = {name: (low or 0, np.inf if high is None else high) for name, (low, high) in ranges}
        self.sizes = self.sizes or _COCO_SIZES
        fields = dict.fromkeys([*slice_by, *_fields_with_few_values(self.images.fields)])
        self.slices = {
            name: positions(inspections[0].images.ids[rows], self.images.ids)
            for name, rows in slice_members(first, list(fields), tags).items()
        }
        self._models = self.default_iou, [ModelRows(result, None, self) for result in self.results]
        has_threshold = not math.isnan(first.score_threshold)
        self.default_score = first.score_threshold if has_threshold else self._models[1][0].break_even_score()
        self._changing_iou = threading.Lock()
        self._latest_choice = lru_cache(1)(self._choose_images)

    def models(self, view: View) -> list[ModelRows]:
        """Return each model's rows at the view's IoU threshold. Only the latest are kept, to bound memory."""
        iou = self.default_iou if view.iou is None else view.iou
        with self._changing_iou:
            if self._models[0] != iou:
                self._models = iou, [ModelRows(result, iou, self) for result in self.results]
            return self._models[1]

    def shown(self, view: View) -> ModelRows:
        return look_up(dict(zip("AB", self.models(view), strict=False)), view.model, "model")

    def score(self, view: View) -> float:
        return self.default_score if view.score is None else view.score

    def label(self, class_name: str) -> int:
        return look_up(self._labels, class_name, "class")

    def name_of(self, class_id: Id) -> str:
        return self.names_by_id.get(str(class_id), str(class_id))

    def within(self, rows: FilterColumns, view: View, *, any_class: bool = False) -> Array:
        """Return which of `rows` pass the view's filters."""
        passes = rows.images != NONE
        if view.class_name is not None and not any_class:
            passes &= rows.labels == self.label(view.class_name)
        if view.size is not None:
            low, high = look_up(self.sizes, view.size, "size")
            passes &= (rows.areas >= low) & (rows.areas <= high)
        if view.slice is not None or view.file:
            passes &= self.chosen_images(view).take(rows.images)
        return passes

    def chosen_images(self, view: View) -> Array:
        return self._latest_choice(view.file.casefold(), view.slice)

    def _choose_images(self, part_of_name: str, slice_name: str | None) -> Array:
        chosen = np.array([part_of_name in name.casefold() for name in self.file_names] or [False])
        if slice_name is not None:
            chosen &= np.isin(np.arange(len(chosen)), look_up(self.slices, slice_name, "slice"))
        return chosen

    def image_row(self, row: int) -> int:
        if not 0 <= row < len(self.images):
            raise InputError(f"there is no image {row} in these files")
        return row


def _all_images(lists: Sequence[Images]) -> Images:
    if lists[0].declared or len(lists) == 1:
        return lists[0]
    return Images(np.unique(join_ids([each.ids for each in lists])))


def _fields_with_few_values(fields: Mapping[str, Sequence[object]]) -> list[str]:
    """Return the fields that group images, as the weather does and a URL does not."""
    counts = {name: len(set(map(str, values))) for name, values in fields.items()}
    return [name for name, count in counts.items() if 1 < count <= _MOST_SLICES_OF_A_FIELD]
