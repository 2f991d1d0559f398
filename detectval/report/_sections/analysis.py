"""A detector's analyses: which threshold to deploy, what goes wrong and where, and all that in words."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detectval._text import listing
from detectval.analysis import Analysis, Calibration, Slices, analyze
from detectval.analysis._thresholds import threshold_readout
from detectval.detection._evaluation import match_table
from detectval.detection._protocols import PROTOCOLS
from detectval.errors import suppress_warnings
from detectval.report._page import Block, Chart, Gallery, Page, Readout, Section, Table
from detectval.report._pictures.picture import Photos, Picture, cropped_picture, image_name, marked_picture
from detectval.report._sections.evaluation import (
    CLASSES,
    COUNT_HEADERS,
    class_columns,
    condition,
    count_cells,
    evaluation_page,
    similarity_name,
)
from detectval.report._sections.tabular import confusion_chart, confusion_table
from detectval.report._sections.tracking import footage_facts
from detectval.report._style import MOST_CONFUSED, MOST_CURVES, commonest
from detectval.report._wording import ERROR_MEANINGS, Bar, Threshold, cell, counted

if TYPE_CHECKING:
    from detectval.analysis import (
        ConfusionMatrix,
        ErrorBreakdown,
        MissingLabels,
        OperatingPoints,
        OptimalLRP,
        PixelScores,
        WorstImages,
    )
    from detectval.analysis._thresholds import Choice
    from detectval.data._ids import Id

_ENOUGH_OBJECTS = 10  # for a class to be called weak
_WEAKEST_NAMED = 3

_NAMED = 10
_PLACES = 10  # so that the hundredths are the numbers that a user would type

_PAIRS_SHOWN = 14
_SUSPECTS_SHOWN = 12


def analysis_page(result: Analysis) -> Page:
    return replace(with_analysis(evaluation_page(result.evaluation), result), warnings=result.warnings)


def analysed(page: Page) -> Page:
    """Add the analyses to a page.

    Nobody asked for the parts that do not apply, so the page mentions them without a warning.
    """
    assert page.unanalysed
    with suppress_warnings():
        analysis = analyze(page.unanalysed.evaluation)
    left_out = [each.message for each in analysis.warnings if each not in analysis.evaluation.warnings]
    page = with_analysis(page, analysis)
    return replace(page, findings=[*page.findings, *(f"{text[0].upper()}{text[1:]}." for text in left_out)])


def with_analysis(page: Page, analysis: Analysis) -> Page:
    assert page.unanalysed
    similarity, slices, calibration = (
        similarity_name(analysis.evaluation),
        analysis.slices,
        analysis.calibration,
    )
    added = [
        Section("Slices", slices_table(slices, similarity) if slices else None),
        Section("Pixels", pixels_table(analysis.pixels) if analysis.pixels else None),
        Section("Footage", footage_facts(analysis.footage) if analysis.footage else None),
        thresholds_section(analysis),
        errors_section(analysis),
        Section("Calibration", *(calibration_blocks(calibration, similarity) if calibration else ())),
        images_section(analysis, page.unanalysed.paths),
    ]
    position = [each.title for each in page.sections].index(CLASSES) + 1
    return replace(
        page,
        sections=[*page.sections[:position], *added, *page.sections[position:]],
        findings=[*_findings(analysis), *page.findings],
        export=_export(analysis),
        unanalysed=None,
    )


def _export(analysis: Analysis) -> Table:
    """Return every class, with its best threshold and the rates that were taken there."""
    headers, rows = class_columns(analysis.evaluation, analysis.evaluation.per_class)
    for row, best in zip(rows, analysis.best_f.per_class.values(), strict=True):
        row += [best.score_threshold, best.precision, best.recall, best.f1]
    return Table("", [*headers, "threshold", *(f"{name} at threshold" for name in COUNT_HEADERS[3:])], rows)


def _findings(analysis: Analysis) -> Iterator[str]:
    result, best = analysis.evaluation, analysis.best_f.overall
    if not best.tp + best.fn:
        yield "There are no objects, so AP is undefined."
        return
    if not math.isnan(result.score_threshold):
        point = result.operating_point()
        yield (
            f"At a score of {point.score_threshold:g} or more it finds {point.tp:,} of "
            f"{counted(point.tp + point.fn, 'object')} and raises {counted(point.fp, 'false alarm')}."
        )
    if not math.isnan(best.score_threshold):
        yield (
            f"The {analysis.best_f.goal}, {best.f_beta:.3f}, comes at a threshold of "
            f"{cell(Threshold(best.rounded_threshold))}: "
            f"precision {best.precision:.3f}, recall {best.recall:.3f}."
        )
    if errors := analysis.errors:
        costs = {name: cost for name, cost in errors.costs.items() if round(cost, 3) > 0}
        if worst := max(costs, key=costs.__getitem__, default=None):
            yield (
                f'The costliest type of error is "{worst}" ({ERROR_MEANINGS[worst]}): fixing it '
                f"would add {costs[worst]:.3f} to AP at {similarity_name(result)} {errors.iou_threshold:.2f}."
            )
    solid = sorted(
        (each.ap, name) for name, each in result.per_class.items() if each.objects >= _ENOUGH_OBJECTS
    )
    if len(solid) > _WEAKEST_NAMED and solid[0][0] < solid[-1][0]:
        weakest = ", ".join(f"{name} (AP {ap:.3f})" for ap, name in solid[:_WEAKEST_NAMED])
        yield f"The weakest classes with {_ENOUGH_OBJECTS} objects or more are {weakest}."


def slices_table(slices: Slices, similarity: str) -> Table:
    rows = [
        [
            name,
            each.images,
            each.objects,
            Bar(each.metrics["AP"]),
            each.baseline_ap,
            *(count_cells(each.counts) if each.counts else [None] * len(COUNT_HEADERS)),
        ]
        for name, each in slices.per_slice.items()
    ]
    at = (
        "undefined without --at-score"
        if math.isnan(slices.score_threshold)
        else condition(slices, similarity)
    )
    note = f"The baseline is the AP of the slice's classes on all images. Counts are {at}."
    return Table("Each slice", ["slice", "images", "objects", "AP", "baseline", *COUNT_HEADERS], rows, note)


def pixels_table(pixels: PixelScores) -> Table:
    rows = [
        [name, Bar(each.iou), each.dice, each.precision, each.recall]
        for name, each in pixels.per_class.items()
        if each.labelled
    ]
    note = f"In each image, a class's masks from a score of {pixels.score_threshold:g} up are united."
    total = ["mean (mIoU, Dice)", Bar(pixels.miou), pixels.dice, "", ""]
    return Table(
        "Pixels of each class", ["class", "IoU", "Dice", "precision", "recall"], rows, note, total=total
    )


def lrp_table(lrp: OptimalLRP, similarity: str) -> Table:
    rows = [
        [name, each.olrp, each.localisation, each.fp, each.fn, Threshold(each.rounded_threshold)]
        for name, each in lrp.per_class.items()
        if not math.isnan(each.olrp)
    ]
    note = (
        f"Lower is better. Hits are at {similarity} ≥ {lrp.iou_threshold:.2f}. At each class's threshold, "
        "the parts are the hits' mean of 1 - overlap, 1 - precision and 1 - recall."
    )
    headers = ["class", "oLRP", "localisation", "FP", "FN", "threshold"]
    total = ["mean", lrp.olrp, lrp.localisation, lrp.fp, lrp.fn, ""]
    return Table("Optimal LRP error", headers, rows, note, total=total)


def calibration_blocks(calibration: Calibration, similarity: str) -> list[Block]:
    hit = calibration.hit
    targets = {"share of hits": hit} | (
        {f"Pr(Object) × {similarity}": calibration.iou} if calibration.iou else {}
    )
    rows: list[list[object]] = [
        [f"{hit.edges[at]:.1f} to {hit.edges[at + 1]:.1f}", hit.counts[at], hit.mean_scores[at]]
        + [each.mean_targets[at] for each in targets.values()]
        for at in hit.counts.nonzero()[0]
    ]
    above = " and ".join(cell(each.ece_above_threshold) for each in targets.values())
    note = (
        f"Hits are at {similarity} ≥ {calibration.iou_threshold:.2f}. ECE is the mean gap between score and "
        f"outcome; among scores from {calibration.score_threshold:g} up, it is {above}."
    )
    total = ["ECE", "", "", *(each.ece for each in targets.values())]
    reading = "On the diagonal it does. Below it the detector is too sure, and above it too modest."
    return [
        Chart("calibration", "Does a score of 0.8 mean 80%?", calibration, reading),
        Table(
            "Calibration by score", ["scores", "detections", "mean score", *targets], rows, note, total=total
        ),
    ]


def thresholds_section(analysis: Analysis) -> Section:
    result, best = analysis.evaluation, analysis.best_f
    similarity = similarity_name(result)
    at = f"{similarity} ≥ {best.iou_threshold:.2f}"
    which = f" The {MOST_CURVES} commonest classes are drawn." if len(commonest(result)) > MOST_CURVES else ""
    curves = f"At {at}. The nearer the top right corner, the better.{which}"
    trade = f"All classes pooled, at {at}. A higher threshold trades false alarms for misses."
    goals = [each for each in (best, analysis.for_precision, analysis.for_recall) if each]
    return Section(
        "Thresholds",
        Chart("pr_curves", "Precision against recall", result, curves),
        Chart("thresholds", "Precision, recall and F1 against the threshold", best, trade),
        Readout(
            "Try a threshold",
            lambda: threshold_readout(result, best.curve.scores[::2].round(_PLACES), best.iou_threshold),
            best.curve.scores[0] if math.isnan(result.score_threshold) else result.score_threshold,
            f"Choose a class, then move the threshold or ask for a precision. Counts are at {at}.",
        ),
        *(thresholds_table(each, similarity) for each in goals),
    )


def thresholds_table(points: OperatingPoints, similarity: str) -> Table:
    def row(name: str, choice: Choice) -> list[object]:
        if math.isnan(choice.score_threshold):
            return [name, *[None] * (1 + len(COUNT_HEADERS))]
        return [name, Threshold(choice.rounded_threshold), *count_cells(choice)[:-1], choice.f_beta]

    present = {name: choice for name, choice in points.per_class.items() if choice.tp + choice.fn}
    rows = [row(name, choice) for name, choice in present.items() if choice.tp]
    total = row("all, with one threshold", points.overall)
    note = f"Each row is counted at its own threshold, and at {similarity} ≥ {points.iou_threshold:.2f}."
    if unreached := [name for name, choice in present.items() if not choice.tp]:
        note += f" No threshold reaches the goal for {listing(unreached, most=_NAMED)}."
    if not rows:  # a table without rows is dropped, and its note with it
        rows, total = [total] * bool(present), []
    headers = ["class", "threshold", *COUNT_HEADERS[:-1], f"F{points.goal.beta:g}"]
    return Table(f"Each class's threshold for {points.goal}", headers, rows, note, total=total)


def errors_section(analysis: Analysis) -> Section:
    errors, confusion, similarity = analysis.errors, analysis.confusion, similarity_name(analysis.evaluation)
    confused = confusion_blocks(confusion, similarity) if confusion else []
    is_plain = PROTOCOLS[match_table(analysis.evaluation).rules.protocol].scorer is None
    remark = "" if is_plain else " This AP is the mean area under the classes' curves, not the official one."
    lrp = lrp_table(analysis.lrp, similarity) if analysis.lrp else None
    return Section("Errors", *error_blocks(errors, similarity, remark), lrp, *confused)


def error_blocks(errors: ErrorBreakdown, similarity: str, remark: str = "") -> list[Block]:
    costs = sorted(errors.costs.items(), key=lambda item: -item[1])
    rows: list[list[object]] = [
        [name, ERROR_MEANINGS[name], errors.counts[name], cost] for name, cost in costs
    ]
    rows += [["all false alarms", "", "", errors.false_alarm_cost], ["all misses", "", "", errors.miss_cost]]
    note = (
        f"A cost is what fixing that type alone would add to the AP of {cell(errors.ap)} at {similarity} "
        f"{errors.iou_threshold:.2f}; costs overlap. Counts are over all scores, however low.{remark}"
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
    if not worst:
        return Section("Images")
    suspects = missing.suspects if missing else ()
    wanted = [each.image for each in worst.images] + [each.image for each in suspects]
    photos = Photos(wanted, result.truth.images, paths)
    gallery = worst_images_gallery(worst, similarity_name(result), photos, result.per_class)
    return Section("Images", gallery, missing_labels_gallery(missing, photos) if missing else None)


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
        f"{missing.score_threshold:g} that no label accounts for. If the object is there, it lacks one."
    )
    rows = [[image_name(image), box.name, box.score, *map(round, box.xywh)] for image, box in suspects]
    table = Table(title, ["image", "class", "score", "x", "y", "width", "height"], rows, note, text_columns=2)
    return Gallery("missing_labels", title, crops, note, table, "crops")
