"""The report of one detector's accuracy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import ROUND_FLOOR, Decimal
from functools import partial
from pathlib import Path

from detectval.analysis import Analysis, OperatingPoints, analyze
from detectval.data.internal import Id
from detectval.detection import Counts, Evaluation, ProtocolComparison
from detectval.detection.internal import metrics_of
from detectval.errors import collecting, unheard
from detectval.report._page import Bar, Chart, Page, Section, Sparkline, Table, Tile, counted
from detectval.report._page_mistakes import condition, images_section, mistakes_section
from detectval.report._plots_curves import MOST_CURVES, plot_pr_curves, plot_thresholds
from detectval.report._plots_detection import MOST_BARS, commonest, plot_calibration, plot_class_ap
from detectval.report._text import cell
from detectval.report._text_analysis import ERROR_MEANINGS
from detectval.report._text_detection import similarity

_SHAPES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints"}
_ENOUGH_OBJECTS = 10  # for a class to be called weak
_WEAKEST_NAMED = 3
_SPARKLINE_STEP = 4
_THRESHOLD_PLACES = Decimal("0.00001")
_COUNTS = ("TP", "FP", "FN", "precision", "recall", "F1")


def detection_page(result: Evaluation | Analysis, paths: Mapping[Id, Path] | None = None) -> Page:
    """`paths` are the images' files, if they are known better than by the truth."""
    analysis = result if isinstance(result, Analysis) else _analyze_quietly(result)
    evaluation = analysis.evaluation
    left_out = [each.message for each in analysis.warnings if each not in result.warnings]
    classes = _class_table(analysis)
    return Page(
        kind="Detection report",
        title="How good is the detector?",
        scope=scope_text(evaluation),
        tiles=_tiles(evaluation),
        findings=[*_findings(analysis), *(f"{text[0].upper()}{text[1:]}." for text in left_out)],
        sections=[
            Section("Accuracy", _metric_table(evaluation), _class_chart(evaluation), _slices(analysis)),
            Section("Classes", _with_curves(classes, evaluation)),
            _thresholds_section(analysis),
            mistakes_section(analysis),
            _calibration_section(analysis),
            images_section(analysis, paths),
        ],
        export=classes,
        settings=evaluation.settings,
        warnings=result.warnings,
    )


def _analyze_quietly(result: Evaluation) -> Analysis:
    """Nobody asked for the parts that do not apply, so the page mentions them without a warning."""
    with collecting(unheard):
        return analyze(result)


def scope_text(result: Evaluation) -> str:
    rules, objects = result._table.rules, sum(each.objects for each in result.per_class.values())
    sizes = (
        counted(len(result._table.scope.images), "image"),
        counted(objects, "object"),
        counted(len(result.classes), "class", "classes"),
        counted(len(result.detections), "detection"),
    )
    return f"{', '.join(sizes)}; {_SHAPES[rules.iou_type]} under the {rules.protocol} protocol"


def _overlaps(result: Evaluation) -> str:
    thresholds = result._table.rules.iou_thresholds
    low, high = min(thresholds), max(thresholds)
    return f"{low:.2f}" if low == high else f"{low:.2f} to {high:.2f}"


def _tiles(result: Evaluation) -> list[Tile]:
    point, name = result.operating_point(), similarity(result)
    tiles = [Tile("AP", cell(result.metrics["AP"]), f"at {name} {_overlaps(result)}")]
    if not math.isnan(result.metrics.get("AP50", math.nan)):
        tiles.append(Tile("AP50", cell(result.metrics["AP50"]), f"at {name} 0.50"))
    rates = {"Precision": point.precision, "Recall": point.recall, "F1": point.f1}
    return tiles + [
        Tile(label, cell(rate), f"at score ≥ {point.score_threshold:g}") for label, rate in rates.items()
    ]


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
            f"{_threshold(best.score_threshold)}: precision {best.precision:.3f}, recall {best.recall:.3f}."
        )
    if errors := analysis.errors:
        costs = {name: cost for name, cost in errors.costs.items() if round(cost, 3) > 0}
        if worst := max(costs, key=costs.__getitem__, default=None):
            yield (
                f"The costliest type of error is “{worst}” ({ERROR_MEANINGS[worst]}): fixing it would add "
                f"{costs[worst]:.3f} to AP at IoU {errors.iou_threshold:.2f}."
            )
    solid = sorted(
        (each.ap, name) for name, each in result.per_class.items() if each.objects >= _ENOUGH_OBJECTS
    )
    if len(solid) > _WEAKEST_NAMED and solid[0][0] < solid[-1][0]:
        weakest = ", ".join(f"{name} (AP {ap:.3f})" for ap, name in solid[:_WEAKEST_NAMED])
        yield f"The weakest classes with {_ENOUGH_OBJECTS} objects or more are {weakest}."


def _threshold(score: float) -> str:
    """Rounded down, or it could shut out the very detection that it was taken from."""
    if not abs(score) <= 1:
        return cell(score) if math.isnan(score) else repr(score)
    return str(Decimal(repr(score)).quantize(_THRESHOLD_PLACES, ROUND_FLOOR))


def _metric_table(result: Evaluation) -> Table:
    rules, rows = result._table.rules, []
    meanings = metrics_of(rules)
    for name, value in result.metrics.items():
        if metric := meanings.get(name):
            parts = ["recall" if metric.is_recall else "average precision"]
            parts += [f"{similarity(result)} {metric.iou_threshold:.2f}"] if metric.iou_threshold else []
            parts += [f"{rules.area_ranges[metric.area].name} objects"] if metric.area else []
            parts += [f"top {rules.max_detections[metric.cap]} a class"] if metric.cap >= 0 else []
        else:
            parts = ["class mean where F1 peaks"]
        rows.append([name, ", ".join(parts), Bar(value)])
    note = f"Means over classes and, unless one is named, over {similarity(result)} {_overlaps(result)}."
    return Table("Metrics", ["metric", "meaning", "value"], rows, note, text_columns=2)


def _class_chart(result: Evaluation) -> Chart | None:
    count = len(commonest(result))
    title = f"AP of the {MOST_BARS} commonest classes" if count > MOST_BARS else "AP of each class"
    height = min(1.4 + 0.35 * count, 3.9)
    return Chart("class_ap", title, partial(plot_class_ap, result), height=height) if count > 1 else None


def _counts(of: Counts) -> list[float]:
    return [of.tp, of.fp, of.fn, of.precision, of.recall, of.f1]


def _class_table(analysis: Analysis) -> Table:
    result, best = analysis.evaluation, analysis.best_f
    point, metrics = result.operating_point(), result.metrics
    named = [name for name in ("AP50", "AP75") if not math.isnan(metrics.get(name, math.nan))]
    rows = [
        [
            name,
            each.objects,
            Bar(each.ap),
            *(getattr(each, key.lower()) for key in named),
            *_counts(point.per_class[name]),
            best.per_class[name].score_threshold,
        ]
        for name, each in result.per_class.items()
    ]
    total = ["all", point.tp + point.fn, Bar(metrics["AP"]), *map(metrics.get, named), *_counts(point)]
    note = (
        f"Hits (TP), false alarms (FP) and misses (FN) are counted {condition(result, point)}. "
        f"The threshold is the score that gives a class its {best.goal}."
    )
    headers = ["class", "objects", "AP", *named, *_COUNTS, "threshold"]
    return Table("Every class", headers, rows, note, total=[*total, best.overall.score_threshold], wide=True)


def _with_curves(table: Table, result: Evaluation) -> Table:
    """The classes that occur, the commonest first, each with its PR curve."""
    rows = []
    for row in sorted(table.rows, key=lambda row: -row[1]):
        if row[1]:
            curve = result.pr_curve(row[0], interpolated=True)
            sparkline = Sparkline(curve.recall[::_SPARKLINE_STEP], curve.precision[::_SPARKLINE_STEP])
            rows.append([*row[:-1], _threshold(row[-1]), sparkline])
        elif result.per_class[row[0]].detections:
            rows.append([*row, ""])
    hidden = len(table.rows) - len(rows)
    note = (
        f" Not shown: {counted(hidden, 'class', 'classes')} with no objects or detections." if hidden else ""
    )
    total = [*table.total[:-1], _threshold(table.total[-1]), ""]
    return replace(
        table, headers=[*table.headers, "PR curve"], rows=rows, total=total, note=table.note + note
    )


def _thresholds_section(analysis: Analysis) -> Section:
    result, best = analysis.evaluation, analysis.best_f
    point, count = result.operating_point(), len(commonest(result))
    at = f"{similarity(result)} ≥ {best.iou_threshold:.2f}"
    targets = [each for each in (analysis.for_precision, analysis.for_recall) if each]
    rows = [["as reported", f"{point.score_threshold:g}", *_counts(point)]]
    rows += [_choice(str(each.goal), each) for each in (best, *targets)]
    which = f" The {MOST_CURVES} commonest classes are drawn." if count > MOST_CURVES else ""
    return Section(
        "Thresholds",
        Chart(
            "pr_curves",
            "Precision against recall",
            partial(plot_pr_curves, result),
            f"At {at}. The nearer the top right corner, the better.{which}",
        ),
        Chart(
            "thresholds",
            "Precision, recall and F1 against the threshold",
            partial(plot_thresholds, best),
            f"All classes pooled, at {at}. A higher threshold trades false alarms for misses.",
        ),
        Table("One threshold for all classes", ["goal", "threshold", *_COUNTS], rows, wide=True),
        *(
            Table(
                f"Each class's threshold for {each.goal}",
                ["class", "threshold", *_COUNTS],
                [_choice(name, each, name) for name in commonest(result)],
                "A dash means that no threshold reaches it.",
                wide=True,
            )
            for each in targets
        ),
    )


def _choice(label: str, points: OperatingPoints, name: str | None = None) -> list[object]:
    choice = points.overall if name is None else points.per_class[name]
    if math.isnan(choice.score_threshold):
        return [label, *[None] * (1 + len(_COUNTS))]
    return [label, _threshold(choice.score_threshold), *_counts(choice)]


def _slices(analysis: Analysis) -> Table | None:
    if not (slices := analysis.slices):
        return None
    rows = [
        [name, each.images, each.objects, Bar(each.metrics["AP"]), each.baseline_ap, *_counts(each.counts)]
        for name, each in slices.per_slice.items()
    ]
    at = condition(analysis.evaluation, slices)
    note = f"The baseline is the AP of the slice's classes on all images. Counts are {at}."
    return Table("Slices", ["slice", "images", "objects", "AP", "baseline", *_COUNTS], rows, note, wide=True)


def _calibration_section(analysis: Analysis) -> Section:
    if not (calibration := analysis.calibration):
        return Section("Calibration")
    hit = calibration.hit
    targets = {"share of hits": hit} | ({"Pr(Object) × IoU": calibration.iou} if calibration.iou else {})
    rows = [
        [f"{hit.edges[at]:.1f}–{hit.edges[at + 1]:.1f}", hit.counts[at]]
        + [each.mean_targets[at] for each in targets.values()]
        for at in hit.counts.nonzero()[0]
    ]
    note = (
        "ECE is the mean gap between score and outcome. Among scores from "
        f"{calibration.score_threshold:g} up, it is {cell(hit.ece_above_threshold)} against being a hit."
    )
    total = ["ECE", "", *(each.ece for each in targets.values())]
    return Section(
        "Calibration",
        Chart(
            "calibration",
            "Does a score of 0.8 mean 80%?",
            partial(plot_calibration, calibration),
            "On the diagonal it does. Below it the detector is too sure, and above it too modest.",
        ),
        Table("By score", ["scores", "detections", *targets], rows, note, total=total),
    )


def protocols_page(result: ProtocolComparison) -> Page:
    """The protocols side by side, then COCO's report."""
    page, gaps, columns = detection_page(result.results["coco"]), result.gaps, ("AP50", "precision", "recall")
    rows = [
        [name, _overlaps(each), each.metrics["AP"], *map(each.metrics.get, columns)]
        for name, each in result.results.items()
    ]
    steps: list[list[str | None]] = [["coco AP", *[cell(result.metrics["AP"], 4)] * len(gaps)]]
    for cause in next(iter(gaps.values())):
        changes = (each[cause] for each in gaps.values())
        steps.append([cause.replace("_", " "), *(None if math.isnan(c) else f"{c:+.4f}" for c in changes)])
    protocols = Section(
        "Protocols",
        Table(
            "The same detections under each protocol",
            ["protocol", "IoU", "AP", *columns],
            rows,
            "The rest of this report follows the coco protocol.",
            text_columns=2,
        ),
        Table(
            "Why Ultralytics' AP differs from COCO's",
            ["rule changed", *gaps],
            steps,
            "One rule is changed at a time, in this order.",
            total=["its AP", *(cell(result.results[name].metrics["AP"], 4) for name in gaps)],
        ),
    )
    return replace(page, sections=[protocols, *page.sections], settings={**page.settings, "protocol": "all"})
