"""What a detector gets wrong, and on which images."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detectval.report._page import Block, Chart, Gallery, Section, Table
from detectval.report._pictures.photos import Photos
from detectval.report._pictures.picture import Picture, cropped_picture, image_name, marked_picture
from detectval.report._sections.confusion import confusion_chart, confusion_table
from detectval.report._sections.evaluation import condition, similarity_name
from detectval.report._selection import MOST_CONFUSED
from detectval.report._wording import ERROR_MEANINGS, cell, counted

if TYPE_CHECKING:
    from detectval.analysis import Analysis, ConfusionMatrix, ErrorBreakdown, MissingLabels, WorstImages
    from detectval.data.internal import Id

_PAIRS_SHOWN = 14
_SUSPECTS_SHOWN = 12


def errors_section(analysis: Analysis) -> Section:
    errors, confusion, similarity = analysis.errors, analysis.confusion, similarity_name(analysis.evaluation)
    return Section("Errors", *error_blocks(errors, similarity), *confusion_blocks(confusion, similarity))


def error_blocks(errors: ErrorBreakdown, similarity: str) -> list[Block]:
    costs = sorted(errors.costs.items(), key=lambda item: -item[1])
    rows: list[list[object]] = [
        [name, ERROR_MEANINGS[name], errors.counts[name], cost] for name, cost in costs
    ]
    rows += [["all false alarms", "", "", errors.false_alarm_cost], ["all misses", "", "", errors.miss_cost]]
    note = (
        f"A cost is what fixing that type alone would add to the AP of {cell(errors.ap)} at {similarity} "
        f"{errors.iou_threshold:.2f}; costs overlap. Counts are over all scores, however low."
    )
    return [
        Chart("error_costs", "What each type of error costs", errors, height=2.8),
        Table("Types of error", ["type", "meaning", "count", "cost"], rows, note, text_columns=2),
    ]


def confusion_blocks(confusion: ConfusionMatrix, similarity: str) -> list[Block]:
    at, pairs, names = condition(confusion, similarity), confusion.most_confused, confusion.names
    note = f"Counts {at}. The background column holds misses, and its row false alarms."
    is_small = len(names) <= MOST_CONFUSED
    whole = confusion_table([*names, "(background)"], confusion.matrix, note) if is_small else None
    shown = f"{min(len(pairs), _PAIRS_SHOWN)} of {counted(len(pairs), 'pair')}, {at}."
    return [
        confusion_chart(confusion, len(np.setdiff1d(confusion.cells[:, :2], len(names))), note, whole),
        Table("Most confused classes", ["truth", "detected as", "objects"], pairs[:_PAIRS_SHOWN], shown, 2),
    ]


def images_section(analysis: Analysis, paths: Mapping[Id, Path] | None) -> Section:
    result, worst, missing = analysis.evaluation, analysis.worst_images, analysis.missing_labels
    wanted = [each.image for each in worst.images] + [each.image for each in missing.suspects]
    photos = Photos(wanted, result.truth.images, paths)
    gallery = worst_images_gallery(worst, similarity_name(result), photos, result.per_class)
    return Section("Images", gallery, missing_labels_gallery(missing, photos))


def worst_images_gallery(
    worst: WorstImages, similarity: str, photos: Photos, classes: Collection[str] = ()
) -> Gallery:
    title, images = "The images with most mistakes", worst.images
    note = (
        f"{len(images)} of the {counted(worst.total, 'image')} with mistakes {condition(worst, similarity)}."
    )
    rows = [
        [image_name(each.image), len(each.hits), len(each.false_alarms), len(each.misses)] for each in images
    ]
    table = Table(title, ["image", "TP", "FP", "FN"], rows, note)
    return Gallery(
        "worst_images", title, lambda: [marked_picture(each, photos, classes) for each in images], note, table
    )


def missing_labels_gallery(missing: MissingLabels, photos: Photos) -> Gallery:
    suspects, title = missing.suspects[:_SUSPECTS_SHOWN], "Likely missing labels"

    def crops() -> list[Picture]:
        """Return the crops whose photos can be read."""
        found = [crop for each in suspects if (crop := cropped_picture(each, photos))]
        return found if len(found) == len(suspects) else []

    note = (
        f"{len(suspects)} of the {counted(missing.total, 'false alarm')} at score ≥ "
        f"{missing.score_threshold:g} where nothing is labelled. If the object is there, it lacks a label."
    )
    rows = [[image_name(image), box.name, box.score, *map(round, box.xywh)] for image, box in suspects]
    table = Table(title, ["image", "class", "score", "x", "y", "width", "height"], rows, note, text_columns=2)
    return Gallery("missing_labels", title, crops, note, table, "crops")
