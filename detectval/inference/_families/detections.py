"""Finished detections: a box, a score and a class for each, from exports with NMS inside or no need of it.

The outputs are put side by side as one table. A layout, such as `image,xyxy,class,score`, names its columns.
The subclasses add no decoding: each is an exporter that is known by its outputs, with its usual settings.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import ClassVar, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.inference._families._boxes import BOX_FORMATS, formats_for, to_corners, unit_of
from detectval.inference._families._family import Family, in_pixels
from detectval.inference._families._yolo import ANCHORS_PER_CELL
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import BOX, SampleOutput, are_fractions, are_probabilities, are_whole
from detectval.inference._tasks import read_task
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter, pick

_COLUMNS = BOX + 2
_ROWS = "detectval-rows"  # the key of one image's table, beside its other outputs
_PADDING = -1  # the image, class or score of a row that holds nothing
_WORDS = {"score": ("score", "conf", "prob"), "class": ("class", "label"), "count": ("num", "count")}
_LAST_COCO_ID = 90


def _is_named(name: str, role: str) -> bool:
    return any(word in name.lower() for word in _WORDS[role])


class Table(NamedTuple):
    """The outputs that hold the columns, with how many each has, and the output that counts the rows."""

    widths: dict[str, int]
    counter: str | None
    has_batch_axis: bool

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    def rows(self, outputs: Tensors, slot: int, *, has_image: bool = False) -> Array:
        """Return one image's rows. What lies past a count or an image of -1 is left over from other calls."""
        is_sliced = self.has_batch_axis and not has_image
        parts = [
            np.reshape(outputs[name][slot] if is_sliced else outputs[name], (-1, width))
            for name, width in self.widths.items()
        ]
        rows = (np.hstack(parts) if len(parts) > 1 else parts[0]).astype(np.float32, copy=False)
        if has_image:
            return rows[(rows[:, 0] == slot) & np.logical_and.accumulate(rows[:, 0] != _PADDING)]
        if self.counter is None:
            return rows
        counts = np.ravel(outputs[self.counter]).astype(np.int64)
        start = 0 if is_sliced else counts[:slot].sum()
        return rows[start : start + counts[slot]]


def find_table(sample: SampleOutput) -> Table | None:
    """Find the columns by their shapes, since exporters name and order their outputs as they like."""
    shapes = {name: output.shape for name, output in sample.outputs.items()}
    tables = [name for name, shape in shapes.items() if len(shape) in (2, 3) or shape[1:-2] == (1,)]
    for table in sorted(tables, key=lambda name: shapes[name][-1]):
        rows, width = shapes[table][:-1], shapes[table][-1]
        others = [name for name in shapes if name != table]
        lists = [name for name in others if shapes[name] in (rows, (*rows, 1))]
        # With one row the count has the shape of a list, and some exports add lists of other things.
        lists.sort(
            key=lambda n: (_is_named(n, "count"), not (_is_named(n, "score") or _is_named(n, "class")))
        )
        missing = max(_COLUMNS - width, 0)
        has_twin = any(shapes[name][:-1] == rows and name not in lists for name in others if name in tables)
        if width < BOX or len(lists) < missing or (has_twin and not missing):
            continue
        widths = {name: width if name == table else 1 for name in shapes if name in (table, *lists[:missing])}
        counts = (
            name for name in others if name not in widths and np.prod(shapes[name]) == sample.batch_size
        )
        return Table(widths, next(counts, None), len(rows) > 1 and rows[0] == sample.batch_size)
    return None


class Columns(NamedTuple):
    """Where a layout puts each part of a row."""

    box: slice
    score: int
    label: int
    box_format: str
    has_image: bool

    @classmethod
    def of(cls, layout: str) -> Columns:
        parts = layout.split(",")
        box_format = next(part for part in parts if part in BOX_FORMATS)
        columns = [part for part in parts for _ in range(BOX if part == box_format else 1)]
        box = slice(start := columns.index(box_format), start + BOX)
        return cls(box, columns.index("score"), columns.index("class"), box_format, "image" in parts)

    def fit(self, rows: Array) -> bool:
        """Return whether the classes are whole numbers and the scores probabilities."""
        scores = rows[:, self.score]
        return are_whole(rows[:, self.label]) and are_probabilities(scores[scores != _PADDING])


def _layouts(sample: SampleOutput, table: Table, *, has_image: bool) -> Iterator[tuple[str, bool]]:
    """Yield each layout that the outputs' shapes allow, and whether their names, types and values do."""
    sources = [name for name, width in table.widths.items() for _ in range(width)]
    rows = table.rows(sample.outputs, 0, has_image=has_image)
    for order in sorted(permutations(("xyxy", "score", "class")), key=lambda order: order[1] == "xyxy"):
        layout = ",".join(("image",) * has_image + order)
        columns = Columns.of(layout)
        if len(set(sources[columns.box])) > 1:
            continue
        score, label = sources[columns.score], sources[columns.label]
        is_swapped = (table.widths[label] == 1 and _is_named(label, "score")) or (
            table.widths[score] == 1 and _is_named(score, "class") and not _is_named(score, "score")
        )
        fits = columns.fit(rows) and not is_swapped and sample.outputs[score].dtype.kind == "f"
        for box_format in formats_for(rows[rows[:, columns.score] > 0, columns.box]):
            yield layout.replace("xyxy", box_format), fits


def _may_score_every_cell(sample: SampleOutput, table: Table, columns: Columns) -> bool:
    """Return whether the table may be a YOLO head.

    With one class that has six columns too, and the last may well round to 1 throughout.
    """
    if (
        len(table.widths) > 1
        or table.counter
        or sample.has_nms_inside
        or sample.metadata.get("end2end") is True
    ):
        return False
    rows = np.reshape(sample.first[next(iter(table.widths))], (-1, table.width))
    counts = {cells * each for cells in sample.strides_by_cells for each in (1, ANCHORS_PER_CELL)}
    if table.width > _COLUMNS + columns.has_image:
        return not counts.isdisjoint(rows.shape) or 0 < len(rows) < table.width
    scores = rows[:, columns.score]
    return len(rows) in counts and not ((np.diff(scores) <= 0).all() and scores[0] > scores[-1])


class FinishedDetections(Family):
    name = "detections"
    gives = "a box, a score and a class for each detection, in rows or in lists"
    stride = 32
    needs_nms = False
    needs_labels = True
    may_skip_classes = True
    usual_layouts: ClassVar[tuple[str, ...]] = ()
    has_shapes: ClassVar[bool] = False  # whose numbers follow the six columns

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if (table := find_table(sample)) is None:
            raise self.mismatch_error(sample)
        if self.has_shapes and table.width >= _COLUMNS:
            self.task = read_task(sample, table.rows(sample.outputs, 0)[:, _COLUMNS:], 0)
        spare = table.width - self.task.width - _COLUMNS
        if spare not in (0, not self.has_shapes):
            raise self.mismatch_error(sample)
        fits = dict(_layouts(sample, table, has_image=bool(spare)))
        usual = [each for each in self.usual_layouts if each in fits]
        self.layouts = tuple(each for each in dict.fromkeys([*usual, *fits]) if fits[each])
        if self.task.width:
            self.layouts = tuple(each for each in self.layouts if each in usual)
        self.choose_layout(sample, fits)
        self._table, self._columns = table, Columns.of(self.layout or "")
        self.needs_batch_axis = not (spare or table.counter)
        rows = self.of_image(sample.outputs, 0)[_ROWS]
        self._is_normalised = are_fractions(rows[:, self._columns.box] / 2)
        self._is_blank = not rows[:, self._columns.box].any()
        self.first_class = (
            self.usual_first_class(sample) if sample.first_class is None else sample.first_class
        )
        if self.preset is None and self.needs_labels and self._is_normalised:
            self.usual = {"resize": "stretch"}

    def usual_first_class(self, sample: SampleOutput) -> int:
        return 0

    @classmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        if find_table(sample) is None or not (cls.has_shapes or sample.task in (None, "detect")):
            return False
        try:
            head = cls(sample.without_layout)
        except InputError:
            return False
        if head._columns.has_image:
            images = np.reshape(sample.outputs[next(iter(head._table.widths))], (-1, head._table.width))[:, 0]
            images = images[np.logical_and.accumulate(images != _PADDING)]
            if not are_whole(images) or images.max(initial=0) >= sample.batch_size:
                return False
        is_usual = not cls.usual_layouts or (sample.layout or head.layout) in cls.usual_layouts
        return (
            is_usual
            and head.is_of_exporter(sample)
            and not _may_score_every_cell(sample, head._table, head._columns)
        )

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        """Return whether outputs in one of `usual_layouts` have the other marks of this exporter."""
        return True

    def of_image(self, outputs: Tensors, slot: int) -> Tensors:
        rows = self._table.rows(outputs, slot, has_image=self._columns.has_image)
        return {_ROWS: rows, **{name: outputs[name][slot] for name in self.task.outputs}}

    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        rows, columns = outputs[_ROWS], self._columns
        if not columns.fit(rows) and np.isfinite(rows).all():
            raise InputError(
                f"gives rows whose classes and scores are not where the layout {self.layout} has them; "
                "check --head and --model-layout"
            )
        classes = rows[:, columns.label].astype(np.int64) - self.first_class
        picked = pick(np.where(classes < 0, 0, rows[:, columns.score]), classes, wanted)
        rows = rows[picked.rows]
        boxes = to_corners(
            rows[:, columns.box], "cxcywh" if self.task.has_centred_boxes else columns.box_format
        )
        unit = unit_of(boxes, size)  # the synthetic image may have had no box to show it by
        found = picked.with_boxes(in_pixels(boxes, unit), needs_nms=False)
        return self.task.attach(found, rows[:, _COLUMNS:], outputs, size, np.array(unit, np.float32))


class EndToEnd(FinishedDetections):
    """YOLOv10 and 26, and Ultralytics' exports with NMS inside."""

    name, gives = "end2end", "(batch, boxes, 6), with the numbers of a shape after those six"
    usual_layouts = ("xyxy,score,class",)
    needs_labels = False
    has_shapes = True

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        self.is_preprocessing_a_guess = not (sample.metadata.get("names") or self.task.width)

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        return len(self._table.widths) == 1


class EndToEndLists(FinishedDetections):
    """YOLOs with the four outputs of TensorRT's EfficientNMS."""

    name = "end2end-lists"
    usual_layouts = ("xyxy,score,class", "xyxy,class,score")
    needs_labels = False
    is_preprocessing_a_guess = True

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        is_in_pixels = self._table.counter == "num_dets" if self._is_blank else not self._is_normalised
        return self._table.counter is not None and is_in_pixels


class Yolov7EndToEnd(FinishedDetections):
    name = "yolov7-end2end"
    usual_layouts = ("image,xyxy,class,score",)
    needs_labels = False
    is_preprocessing_a_guess = True

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        return not self._table.has_batch_axis and not self._is_normalised


class Ssd(FinishedDetections):
    """SSD and EfficientDet-Lite with the postprocessing of TensorFlow 1 or 2 inside."""

    name = preset = "ssd"
    usual_layouts = ("yxyx,class,score", "score,yxyx,class", "yxyx,score,class")
    stride = 1

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        self.usual_class_count = sample.metadata.get("class_count") or _LAST_COCO_ID

    def usual_first_class(self, sample: SampleOutput) -> int:
        """Return 1 for a whole TensorFlow graph. LiteRT's operator counts from 0."""
        return int(any(name.startswith("detection_classes") for name in sample.outputs))

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        return self._table.counter is not None and (self._is_normalised or self._is_blank)


class PaddleRows(FinishedDetections):
    """PaddleDetection's exports with NMS: the rows of all images, and each image's count."""

    name, preset = "paddle", "picodet"
    usual_layouts = ("class,score,xyxy",)

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        return len(self._table.widths) == 1 and self._table.counter is not None


class RtDetrLists(FinishedDetections):
    """RT-DETR, D-FINE and DEIM from their own repositories: a second input gives the size of the image."""

    name = preset = "rt-detr"
    usual_layouts: ClassVar[tuple[str, ...]] = ("class,xyxy,score", "xyxy,score,class", "xyxy,class,score")
    stride = 1
    needs_labels = False
    is_preprocessing_a_guess = True

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        return sample.takes_size and len(self._table.widths) > 1


class RtDetrRows(RtDetrLists):
    """Ultralytics' newer RT-DETR exports: the shape of `end2end`, with centres and sizes in 0..1."""

    usual_layouts = ("cxcywh,score,class",)

    def __init__(self, sample: SampleOutput) -> None:
        super().__init__(sample)
        if len(self._table.widths) > 1:
            raise self.mismatch_error(sample)
        self.is_preprocessing_a_guess = not sample.is_said_to_be_rt_detr

    def is_of_exporter(self, sample: SampleOutput) -> bool:
        if sample.is_said_to_be_rt_detr:
            return True
        boxes = self.of_image(sample.outputs, 0)[_ROWS][:, :BOX]
        is_yolo = sample.metadata.get("end2end") is True or sample.has_nms_inside
        # The same table may hold corners, but then no box ends before it starts.
        return are_probabilities(boxes) and not is_yolo and bool((boxes[:, 2:] < boxes[:, :2]).any())
