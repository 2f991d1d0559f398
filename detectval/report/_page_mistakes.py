"""The sections on what a detector gets wrong, and where."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detectval.analysis import Analysis, ConfusionMatrix, ErrorBreakdown, MissingLabels
from detectval.data.internal import Id, as_ids, positions
from detectval.detection import Evaluation
from detectval.errors import InputError
from detectval.inference.internal import image_paths
from detectval.report._page import Block, Chart, Gallery, Section, Table, counted
from detectval.report._pictures import cropped_picture, image_name, marked_picture
from detectval.report._plots_confusion import MOST_CLASSES, plot_confusion
from detectval.report._plots_detection import plot_error_costs
from detectval.report._text_analysis import ERROR_MEANINGS
from detectval.report._text_detection import similarity

_PAIRS_SHOWN = 14
_SUSPECTS_SHOWN = 12


def condition(result: Evaluation, part: Any) -> str:
    return f"at score ≥ {part.score_threshold:g} and {similarity(result)} ≥ {part.iou_threshold:.2f}"


def confusion_chart(result: Any, classes: int, note: str) -> Chart:
    note += " Shades are shares of a row."
    if classes > MOST_CLASSES:
        note += " The largest and most confused classes are shown; the others count as one."
    height = min(2.4 + 0.3 * classes, 4.6)
    return Chart("confusion", "Confusion matrix", partial(plot_confusion, result), note, height)


def mistakes_section(analysis: Analysis) -> Section:
    errors = _errors(analysis.errors) if analysis.errors else []
    confusions = _confusions(analysis.evaluation, analysis.confusion) if analysis.confusion else []
    return Section("Errors", *errors, *confusions)


def _errors(errors: ErrorBreakdown) -> list[Block]:
    costs = sorted(errors.costs.items(), key=lambda item: -item[1])
    rows = [[name, ERROR_MEANINGS[name], errors.counts[name], cost] for name, cost in costs]
    note = "Counts are over all scores, however low. The costs overlap, so they do not add up to 1 − AP."
    return [
        Chart("error_costs", "What each type of error costs", partial(plot_error_costs, errors), height=2.6),
        Table("Types of error", ["type", "meaning", "count", "cost"], rows, note, text_columns=2),
    ]


def _confusions(result: Evaluation, confusion: ConfusionMatrix) -> list[Block]:
    at, pairs = condition(result, confusion), confusion.most_confused
    note = f"Counts {at}. The background column holds misses, and its row false alarms."
    used = np.setdiff1d(confusion.cells[:, :2], len(confusion.names))
    shown = f"{min(len(pairs), _PAIRS_SHOWN)} of {counted(len(pairs), 'pair')}, {at}."
    return [
        confusion_chart(confusion, len(used), note),
        Table("Most confused classes", ["truth", "detected as", "objects"], pairs[:_PAIRS_SHOWN], shown, 2),
    ]


def images_section(analysis: Analysis, paths: Mapping[Id, Path] | None) -> Section:
    result, worst, missing = analysis.evaluation, analysis.worst_images, analysis.missing_labels
    if paths is None:
        shown: list[Any] = [*worst.images, *(missing.suspects[:_SUSPECTS_SHOWN] if missing else ())]
        paths = _locate(result, list(dict.fromkeys(each.image.id for each in shown)))
    pictures = [marked_picture(each, paths) for each in worst.images]
    note = f"{len(pictures)} of the {counted(worst.total, 'image')} with mistakes {condition(result, worst)}."
    if result._table.rules.iou_type != "bbox":
        note += " Each object is shown by its box."
    if not all(each.pixels for each in pictures):
        note += (
            " A canvas is blank where the picture could not be found or read; --images names their folder."
        )
    gallery = Gallery("worst_images", "The images with most mistakes", pictures, note)
    return Section("Images", gallery, _missing_labels(missing, paths) if missing else None)


def _locate(result: Evaluation, ids: list[Id]) -> dict[Id, Path]:
    images = result._table.scope.images
    if not ids or images.folder is None:
        return {}
    try:
        return dict(
            zip(ids, image_paths(images._take(positions(as_ids(ids, "ids"), images.ids))), strict=True)
        )
    except InputError:
        return {}


def _missing_labels(missing: MissingLabels, paths: Mapping[Id, Path]) -> Block:
    suspects, title = missing.suspects[:_SUSPECTS_SHOWN], "Likely missing labels"
    note = (
        f"{len(suspects)} of the {counted(missing.total, 'false alarm')} at score ≥ "
        f"{missing.score_threshold:g} where nothing is labelled. If the object is there, it lacks a label."
    )
    crops = [crop for each in suspects if (crop := cropped_picture(each, paths))]
    if len(crops) == len(suspects):
        return Gallery("missing_labels", title, crops, note)
    rows = [[image_name(image), box.name, box.score, *map(round, box.xywh)] for image, box in suspects]
    return Table(title, ["image", "class", "score", "x", "y", "width", "height"], rows, note, 2, wide=True)
