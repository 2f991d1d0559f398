"""COCO JSON: ground truth and results, from a file or from memory.

`records` turns annotations into columns. `truth` and `results` make tables of those, with `shapes` for masks,
keypoints and oriented boxes. `writing` goes the other way.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectval._shapes import IOU_TYPES
from detectval.data import Classes, GroundTruth, Images
from detectval.data._file_names import suffix_of
from detectval.data._ids import ABSENT, positions
from detectval.errors import InputError
from detectval.formats._format import BoxSource, Format, ReadOptions, Written
from detectval.formats._images import folder_beside
from detectval.formats._raw_boxes import Results
from detectval.formats.coco.records import SCHEMA, Document
from detectval.formats.coco.results import read_results, results_of, to_results
from detectval.formats.coco.truth import dataset_of, is_lvis, read_dataset, shapes_in_dataset, to_truth
from detectval.formats.coco.writing import write_dataset

_FIRST_KEY = re.compile(r'\{\s*"(info|licenses|images|annotations|categories)"')
# The first record lists several boxes, or records of them, which COCO has only in a data set's `annotations`.
_NESTED_BOXES = re.compile(
    r"""(?:\{\s*"images"\s*:\s*)?
    (?:\[\s* | (?![^{}]*\{[^{}]*"annotations"))
    (?:\{(?![^{}]*"bbox")[^{}]*\}\s*,?\s*)*  # images on which nothing was found
    \{[^{}]*(?:"category_id"\s*:\s*\[ | "bbox"\s*:\s*\[\s*\[ | :\s*\[\s*\{[^{}]*"bbox")""",
    re.VERBOSE,
)
_SHAPE_KEYS = ("bbox", "segmentation", "keypoints", "poly", "rbox")


class Coco(Format):
    title = "COCO JSON"
    holds_detections = True
    iou_types = tuple(IOU_TYPES)

    def recognises(self, source: BoxSource) -> bool:
        if source.frame is not None:
            return source.scored and _holds_shaped_results(source.frame)
        if _NESTED_BOXES.match(source.head):
            return False
        if _FIRST_KEY.match(source.head):  # but scores come only among `annotations`
            has_scores = source.scored and not source.json_keys.isdisjoint(("score", "scores", "confidence"))
            return not has_scores or "annotations" in source.json_keys
        return all(map(source.has_json_key, ("image_id", "category_id"))) and any(
            map(source.has_json_key, _SHAPE_KEYS)
        )

    def may_be(self, source: BoxSource) -> bool:
        is_pipe = not source.is_folder and not source.path.is_file() and source.suffix in ("", ".txt")
        is_json = source.suffix in (".json", ".jsonl", ".ndjson") or source.head.startswith(("[", "{"))
        return is_pipe or is_json or (not source.suffix and suffix_of(source.path) == ".gz")

    def read(self, source: BoxSource, options: ReadOptions) -> GroundTruth | Results:
        if options.truth is None:
            return self._truth(source, options)
        return to_results(source.path, self._results(source, options), options.iou_type, options.truth)

    def _truth(self, source: BoxSource, options: ReadOptions) -> GroundTruth:
        path, iou_type, is_file = source.path, options.iou_type, source.frame is None
        document = read_dataset(path, iou_type) if is_file else dataset_of(path, _content(source), iou_type)
        truth = to_truth(path, document, iou_type, options.box_format)
        folder = options.images or (folder_beside(path, truth.images) if is_file else None)
        return truth.replace_unchecked(
            images=_located(truth.images, folder), classes=_named(truth.classes, options.names)
        )

    def _results(self, source: BoxSource, options: ReadOptions) -> Document:
        if source.frame is None:
            return read_results(source.path, options.iou_type)
        # loadRes has given each result a box and an area, and the area may be that of its mask.
        is_loaded = hasattr(source.frame, "dataset")
        return results_of(source.path, _content(source), options.iou_type, with_areas=is_loaded)

    def extras(self, source: BoxSource, truth: GroundTruth) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return shapes_in_dataset(source.path, None if source.frame is None else _content(source))

    def write(self, target: Path, truth: GroundTruth, split: str) -> Written:
        from detectval.formats._writing import warn_of_difficult, warn_of_unknown_sizes

        path = target / "instances.json" if target.is_dir() else target
        write_dataset(path, truth)
        if not is_lvis(truth.images):
            warn_of_difficult(target, truth, "COCO")
        warn_of_unknown_sizes(target, truth)
        return Written(path, len(truth))


FORMAT = Coco()


def _content(source: BoxSource) -> object:
    """Return a dict or a list as it is, or the `dataset` of any library's COCO object."""
    if _holds_shaped_results(source.frame):
        return _records_of(source.frame)
    content = getattr(source.frame, "dataset", source.frame)
    if not isinstance(content, Mapping | list | tuple):
        plain = "a Detections, a list of COCO results" if source.scored else "a GroundTruth, a COCO dict"
        raise InputError(
            f"{source.path} must be {plain}, a COCO object, a data frame or a path, not "
            f"{type(source.frame).__name__}"
        )
    return content


def _holds_shaped_results(frame: Any) -> bool:
    """Return whether it is a data frame of COCO results with masks or poses, which no other table holds."""
    if not hasattr(frame, "columns") or not hasattr(frame, "to_dict") or not len(frame):
        return False
    names = set(frame.columns)
    cells = [frame[key].head(1).to_list()[0] for key in names & {"segmentation", "keypoints"}]
    is_coco = {"image_id", "category_id", "score"} <= names <= {*SCHEMA, "file_name"}
    return is_coco and bool(cells) and not any(isinstance(cell, str) for cell in cells)


def _records_of(frame: Any) -> list[dict[str, Any]]:
    """Return a data frame's rows as dicts, without the missing cells, which pandas marks with NaN."""
    return [
        {key: cell for key, cell in zip(frame.columns, row, strict=True) if not _is_nan(cell)}
        for row in zip(*(frame[key].to_list() for key in frame.columns), strict=True)
    ]


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and math.isnan(cell)


def _located(images: Images, folder: Path | None) -> Images:
    """Return the images with their folder.

    LVIS names an image with COCO's folder, and `folder` may be that one itself.
    """
    names = images.file_names
    if folder is not None and names and "coco_url" in images.fields:
        bare = tuple(name.rpartition("/")[2] for name in names)
        is_inside = not os.path.isfile(folder / names[0]) and os.path.isfile(folder / bare[0])
        names = bare if is_inside else names
    return images.replace_unchecked(folder=folder, file_names=names)


def _named(classes: Classes, names: Classes | None) -> Classes:
    """Return classes that have no names with the user's, if those cover them all."""
    if classes.named or names is None or ((rows := positions(classes.ids, names.ids)) == ABSENT).any():
        return classes
    return classes.replace_unchecked(names=names.take(rows).names, named=True)
