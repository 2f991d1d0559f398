"""A detector's metrics and classes, under one protocol or under all of them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from detectval._text import listing
from detectval.detection._evaluation import match_table
from detectval.detection._protocols import PROTOCOLS, metrics_of
from detectval.detection._protocols.rules import NO_CAP, Metric
from detectval.formats._folders import ALL_SPLITS, TRAINING_IMAGES
from detectval.report._page import Chart, KeyFigure, Page, Scored, Section, Table
from detectval.report._style import MOST_BARS, commonest
from detectval.report._wording import Bar, cell, counted, signed

if TYPE_CHECKING:
    from detectval.detection import Counts, Evaluation, ProtocolComparison

COUNT_HEADERS = ("TP", "FP", "FN", "precision", "recall", "F1")
CLASSES = "Classes"  # the section that the analyses follow

_METRICS = ("AP", "AP50", "precision", "recall")
_GAP_DIGITS = 4
_LEAST_CAUSE = 0.0005


def evaluation_page(result: Evaluation) -> Page:
    classes = _shown_classes(result)
    return Page(
        kind="Detection report",
        title="How good is the detector?",
        scope=f"{scoring_text(result)}: {sizes_text(result)}",
        tiles=_tiles(result),
        sections=[
            Section("Accuracy", _metrics(result), _class_chart(result), _miss_rate_chart(result)),
            Section(CLASSES, classes, _class_figures(result)),
        ],
        export=classes,
        settings=result.settings,
        warnings=result.warnings,
        unanalysed=Scored(result),
    )


def similarity_name(result: Evaluation) -> str:
    """Return what stands before a threshold in a text, with the classes that have another threshold."""
    rules = match_table(result).rules
    return rules.similarity_name + "".join(f" ({iou:.2f} for {name})" for name, iou in rules.class_thresholds)


def condition(part: Any, similarity: str) -> str:
    """Return the two thresholds at which the counts of an operating point or an analysis were taken."""
    if math.isnan(part.score_threshold):
        return "at the score that --at-score gives"
    return f"at score ≥ {part.score_threshold:g} and {similarity} ≥ {part.iou_threshold:.2f}"


def scoring_text(result: Evaluation) -> str:
    rules = match_table(result).rules
    return f"{rules.protocol} protocol, {_matching_text(result)}"


def _matching_text(result: Evaluation) -> str:
    """Return the shape that is matched, and the options that narrow what is scored."""
    table, settings = match_table(result), result.settings
    parts, answers = [table.rules.iou_type], {each.question: each.answer for each in result.truth.reading}
    if answers.get("split", ALL_SPLITS) != ALL_SPLITS:
        parts.append(f"split {answers['split']}")
    if TRAINING_IMAGES in answers:
        parts[-1] += " (training images)"
    if table.rules.class_agnostic:
        parts.append("class-agnostic")
    if settings.get("classes") is not None:
        parts.append(f"only classes {listing(table.scope.classes.names)}")
    if settings.get("images") is not None:
        parts.append("only chosen images")
    return ", ".join(parts)


def sizes_text(result: Evaluation) -> str:
    table = match_table(result)
    sizes = (
        counted(len(table.scope.images), "image"),
        counted(int(table.object_counts[:, 0].sum()), "object"),
        counted(len(result.detections), "detection"),
    )
    return ", ".join(sizes)


def thresholds_text(result: Evaluation, between: str = ":") -> str:
    thresholds = match_table(result).rules.iou_thresholds
    low, high = min(thresholds), max(thresholds)
    return f"{low:.2f}" if low == high else f"{low:.2f}{between}{high:.2f}"


def count_cells(counts: Counts) -> list[float]:
    return [counts.tp, counts.fp, counts.fn, counts.precision, counts.recall, counts.f1]


def _tiles(result: Evaluation) -> list[KeyFigure]:
    point, similarity = result.operating_point(), similarity_name(result)
    tiles = [
        KeyFigure("AP", cell(result.metrics["AP"]), f"at {similarity} {thresholds_text(result, ' to ')}")
    ]
    if "AP50" in _named_aps(result):
        tiles.append(KeyFigure("AP50", cell(result.metrics["AP50"]), f"at {similarity} 0.50"))
    rates = {"Precision": point.precision, "Recall": point.recall, "F1": point.f1}
    at = "needs --at-score" if math.isnan(point.score_threshold) else f"at score ≥ {point.score_threshold:g}"
    return tiles + [KeyFigure(label, cell(rate), at) for label, rate in rates.items()]


def _metrics(result: Evaluation) -> Table:
    rules = match_table(result).rules
    meanings, rows = metrics_of(rules), []
    for name, value in result.metrics.items():
        metric = meanings.get(name, Metric(iou_threshold=None if name.startswith("AP_") else rules.usual_iou))
        at = thresholds_text(result) if metric.iou_threshold is None else f"{metric.iou_threshold:.2f}"
        cap = rules.max_detections[metric.cap]
        rows.append(
            [name, at, rules.area_ranges[metric.area].name, "any" if cap == NO_CAP else cap, Bar(value)]
        )
    note = f"Each is a mean over the classes that have objects. {PROTOCOLS[rules.protocol].note}".strip()
    if groups := [name for name, each in meanings.items() if each.frequency]:
        note += f" {', '.join(groups)} each take in the classes of one frequency, from rare to frequent."
    if "precision" in result.metrics:
        note += " Precision and recall are taken where the mean F1 peaks."
    headers = ["metric", similarity_name(result), "size", "max detections", "value"]
    return Table("Metrics", headers, rows, note, text_columns=3)


def _class_chart(result: Evaluation) -> Chart | None:
    count = len(commonest(result))
    title = f"AP of the {MOST_BARS} commonest classes" if count > MOST_BARS else "AP of each class"
    return Chart("class_ap", title, result, height=min(1.4 + 0.35 * count, 3.9)) if count > 1 else None


def _miss_rate_chart(result: Evaluation) -> Chart | None:
    note = "MR is the geometric mean of nine points across the shaded part."
    return (
        Chart("miss_rate", "Miss rate against false alarms", result, note) if "MR" in result.metrics else None
    )


def _class_figures(result: Evaluation) -> Table | None:
    """Return the figures that the protocol gives for each class besides its AP."""
    figures = {name: each.figures for name, each in result.per_class.items() if each.figures}
    rows = [[name, *own.values()] for name, own in figures.items() if not all(map(math.isnan, own.values()))]
    return Table("The benchmark's figures", ["class", *next(iter(figures.values()))], rows) if rows else None


def _named_aps(result: Evaluation) -> list[str]:
    return [name for name in ("AP50", "AP75") if not math.isnan(result.metrics.get(name, math.nan))]


def class_columns(result: Evaluation, names: Iterable[str]) -> tuple[list[str], list[list[Any]]]:
    """Return the headers, and a row for each of these classes."""
    point, named, rows = result.operating_point(), _named_aps(result), []
    for name in names:
        each = result.per_class[name]
        aps = [Bar(each.ap), *(getattr(each, key.lower()) for key in named)]
        rows.append([name, each.objects, *aps, *count_cells(point.per_class[name])])
    return ["class", "objects", "AP", *named, *COUNT_HEADERS], rows


def _shown_classes(result: Evaluation) -> Table:
    point, metrics = result.operating_point(), result.metrics
    shown = [name for name, each in result.per_class.items() if each.objects or point.per_class[name].fp > 0]
    at = condition(point, similarity_name(result))
    note = f"Hits (TP), false alarms (FP) and misses (FN) are counted {at}."
    if hidden := len(result.per_class) - len(shown):
        note += f" Not shown: {counted(hidden, 'class', 'classes')} with no objects and no false alarms."
    aps = [Bar(metrics["AP"]), *map(metrics.get, _named_aps(result))]
    return Table(
        "Every class",
        *class_columns(result, shown),
        note,
        total=["all", sum(each.objects for each in result.per_class.values()), *aps, *count_cells(point)],
        sorted_by=1,
        curve_of=lambda name: (
            result.pr_curve(name, interpolated=True) if result.per_class[name].objects else None
        ),
    )


def protocols_page(result: ProtocolComparison) -> Page:
    """Describe the results by protocol. A page goes on with the first protocol's report."""
    name, first = next(iter(result.results.items()))
    page = evaluation_page(first)
    details = [Section(each.title, *each.blocks, only_in="page") for each in page.sections]
    return replace(
        page,
        scope=f"Every protocol, {_matching_text(first)}: {sizes_text(first)}; the details follow {name}",
        verdict=_largest_cause(result, name),
        sections=[Section("Protocols", _side_by_side(result), _gaps(result, name)), *details],
        settings={**page.settings, "protocol": "all"},
        warnings=result.warnings,
    )


def _side_by_side(result: ProtocolComparison) -> Table:
    rows = [
        [name, f"{similarity_name(each)} {thresholds_text(each)}", *map(each.metrics.get, _METRICS)]
        for name, each in result.results.items()
    ]
    title = "The same detections under each protocol"
    return Table(title, ["protocol", "matched by", *_METRICS], rows, text_columns=2)


def _cause_name(result: ProtocolComparison, cause: str) -> str:
    names = dict.fromkeys(map(similarity_name, result.results.values()))
    if cause == "similarity" and len(names) > 1:
        return " in place of ".join(reversed(names))
    return cause.replace("_", " ")


def _largest_cause(result: ProtocolComparison, first: str) -> str:
    """Name the largest cause of the gap to the first protocol that is explained."""
    name, causes = next(iter(result.gaps.items()), ("", {}))
    causes = {cause: change for cause, change in causes.items() if abs(change) >= _LEAST_CAUSE}
    if not causes:
        return ""
    cause = max(causes, key=lambda each: abs(causes[each]))
    return (
        f"The AP is {cell(result.results[name].metrics['AP'])} under {name} and {cell(result.metrics['AP'])} "
        f"under {first}. The largest cause is {_cause_name(result, cause)} ({signed(causes[cause])})."
    )


def _gaps(result: ProtocolComparison, first: str) -> Table:
    gaps = result.gaps
    rows = [[f"{first} AP", *[cell(result.metrics["AP"], _GAP_DIGITS)] * len(gaps)]]
    for cause in dict.fromkeys(cause for causes in gaps.values() for cause in causes):
        changes = (signed(causes.get(cause, 0), _GAP_DIGITS) for causes in gaps.values())
        rows.append([_cause_name(result, cause), *changes])
    total = ["its AP", *(cell(result.results[name].metrics["AP"], _GAP_DIGITS) for name in gaps)]
    note = "One rule is changed at a time, in this order."
    return Table("Why the APs differ", ["rule changed", *gaps], rows if gaps else [], note, total=total)
