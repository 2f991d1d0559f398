"""A detector's page with its analyses, and what they come to in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from detectval.analysis import Analysis, Calibration, Slices, analyze
from detectval.errors import suppress_warnings
from detectval.report._page import Block, Chart, Page, Section, Table
from detectval.report._sections import mistakes
from detectval.report._sections.evaluation import (
    CLASSES,
    COUNT_HEADERS,
    class_columns,
    condition,
    count_cells,
    evaluation_page,
    similarity_name,
)
from detectval.report._sections.thresholds import thresholds_section
from detectval.report._wording import ERROR_MEANINGS, Bar, Threshold, cell, counted

_ENOUGH_OBJECTS = 10  # for a class to be called weak
_WEAKEST_NAMED = 3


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
        thresholds_section(analysis),
        mistakes.errors_section(analysis),
        Section("Calibration", *(calibration_blocks(calibration, similarity) if calibration else ())),
        mistakes.images_section(analysis, page.unanalysed.paths),
    ]
    place = [each.title for each in page.sections].index(CLASSES) + 1
    return replace(
        page,
        sections=[*page.sections[:place], *added, *page.sections[place:]],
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
    point = result.operating_point()
    if not point.tp + point.fn:
        yield "There are no objects, so AP is undefined."
        return
    yield (
        f"At a score of {point.score_threshold:g} or more it finds {point.tp:,} of "
        f"{counted(point.tp + point.fn, 'object')} and raises {counted(point.fp, 'false alarm')}."
    )
    if not math.isnan(best.score_threshold):
        yield (
            f"The {analysis.best_f.goal}, {best.f_beta:.3f}, comes at a threshold of "
            f"{cell(Threshold(best.score_threshold))}: "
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
            *count_cells(each.counts),
        ]
        for name, each in slices.per_slice.items()
    ]
    at = condition(slices, similarity)
    note = f"The baseline is the AP of the slice's classes on all images. Counts are {at}."
    return Table("Each slice", ["slice", "images", "objects", "AP", "baseline", *COUNT_HEADERS], rows, note)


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
