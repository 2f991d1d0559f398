"""Results on video: a tracker's scores, the comparison of several, and a detector's figures on footage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from detectval.report._page import Chart, Facts, KeyFigure, Page, Section, Table
from detectval.report._style import MOST_TIMELINES
from detectval.report._wording import cell, counted, signed

if TYPE_CHECKING:
    from detectval.analysis import Difference, Footage, TrackerComparison
    from detectval.tracking import TrackingResult

_COLUMNS = ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1", "IDP", "IDR", "IDSW", "Frag", "MT", "ML")
_KEY_FIGURES = {
    "HOTA": "detection and association together",
    "DetA": "how well objects are found",
    "AssA": "how well their ids are kept",
    "MOTA": "1 less the errors for each object",
    "IDF1": "boxes that have the right id",
    "IDSW": "identity switches",
}
_TERMINAL_ROWS = 30
_MOST_SEQUENCES_DRAWN = 6
_MOST_SWITCHES = 1000


def tracking_page(result: TrackingResult) -> Page:
    metrics, has_classes = result.metrics, len(result.per_class) > 1
    worst = sorted(result.per_sequence, key=lambda name: _rank(result.per_sequence[name]))
    by_sequence = {name: result.per_sequence[name] for name in worst}
    note = "MT and ML count the objects that are followed on over 80% and under 20% of their frames."
    classes = {name: each for name, each in result.per_class.items() if each["GT_Dets"] or each["Dets"]}
    mean = f"The mean HOTA of all {len(result.per_class):,} classes is {cell(result.class_mean['HOTA'])}."
    everything = [("combined", "", metrics)]
    everything += [("sequence", *each) for each in result.per_sequence.items()]
    everything += [("class", *each) for each in result.per_class.items()]
    return Page(
        kind="Tracking",
        title="How well does the tracker follow objects?",
        scope=f"{_scoring_text(result)}, {counted(int(metrics['GT_IDs']), 'object')} in "
        f"{counted(int(metrics['GT_Dets']), 'box', 'boxes')}, {counted(int(metrics['IDs']), 'track')} in "
        f"{counted(int(metrics['Dets']), 'box', 'boxes')}",
        tiles=[KeyFigure(name, cell(metrics[name]), meaning) for name, meaning in _KEY_FIGURES.items()],
        sections=[
            Section(
                "Scores",
                _table("Sequences, the worst first", "sequence", by_sequence, metrics, note),
                _table("Classes", "class", classes, metrics, mean) if has_classes else None,
                Chart("hota", "HOTA by threshold", result, "HOTA is the mean over these 19 thresholds."),
            ),
            Section("Objects", *_timelines(result, worst), only_in="page"),
            Section("Switches", _switches(result), only_in="page"),
        ],
        export=Table("", ["part", "name", *metrics], [[*key, *each.values()] for *key, each in everything]),
        settings=result.settings,
        warnings=result.warnings,
    )


def _rank(metrics: Mapping[str, float]) -> tuple[bool, float]:
    return not (metrics["GT_Dets"] or metrics["Dets"]), metrics["HOTA"]  # an empty sequence is not bad


def _scoring_text(result: TrackingResult) -> str:
    return f"HOTA, CLEAR and Identity: {counted(len(result.per_sequence), 'sequence')}"


def _table(
    title: str, first: str, parts: Mapping[str, Mapping[str, float]], total: Mapping[str, float], note: str
) -> Table:
    rows = [[name or "all", *(each[key] for key in _COLUMNS)] for name, each in parts.items()]
    combined = ["combined", *(total[key] for key in _COLUMNS)]
    if len(rows) == 1 and rows[0][1:] == combined[1:]:
        return Table("Scores", [first, *_COLUMNS], rows, note)
    return Table(title, [first, *_COLUMNS], rows, note, total=combined, terminal_rows=_TERMINAL_ROWS)


def _timelines(result: TrackingResult, worst: list[str]) -> Iterator[Chart]:
    drawn = [name for name in worst if result.per_sequence[name]["GT_IDs"]][:_MOST_SEQUENCES_DRAWN]
    for place, name in enumerate(drawn, 1):
        objects = int(result.per_sequence[name]["GT_IDs"])
        note = f"Of {objects:,} objects, these have most switches and misses." * (objects > MOST_TIMELINES)
        height = 1.2 + 0.13 * min(objects, MOST_TIMELINES)
        title = f"Objects of {name}" if name else "Objects"
        yield Chart("timelines", title, result, note, height, {"sequence": name}, f"timelines_{place}")


def _switches(result: TrackingResult) -> Table:
    rows = [
        [each.sequence, each.class_name, each.frame, *map(str, each[3:6]), each.frame - each.last_frame - 1]
        for each in result.switches[:_MOST_SWITCHES]
    ]
    note = f"These are the first {len(rows):,}; --json has all. " * (len(rows) < len(result.switches))
    headers = ["sequence", "class", "frame", "object", "old id", "new id", "frames between"]
    return Table("Identity switches", headers, rows, f"{note}`detectval explore` shows each.", text_columns=2)


def tracker_comparison_page(result: TrackerComparison) -> Page:
    from detectval.analysis._compare import letter

    names, first = list(result.results), next(iter(result.results.values()))
    scored = {letter(place): each for place, each in enumerate(result.results.values())}
    pairs = {
        f"{letter(names.index(pair.other))} − {letter(names.index(pair.baseline))}": pair
        for pair in result.pairs
    }
    metrics = [
        [key, *(cell(each.metrics[key]) for each in scored.values())]
        + [_difference(pair.metrics[key], isinstance(first.metrics[key], int)) for pair in pairs.values()]
        for key in result.metrics
    ]
    headers = ["metric", *scored, *pairs]
    note = "An asterisk marks a difference that is beyond chance. Fewer is better for IDSW, Frag and ML."
    hotas = {
        name: [each.per_sequence[name]["HOTA"] for each in scored.values()] for name in first.per_sequence
    }
    sequences = [[name, *row, *(signed(each - row[0]) for each in row[1:])] for name, row in hotas.items()]
    export = [
        [key, *(each.metrics[key] for each in scored.values())]
        + [getattr(pair.metrics[key], end) for pair in result.pairs for end in ("difference", "low", "high")]
        for key in result.metrics
    ]
    ends = [
        f"{pair.other} less {pair.baseline}{end}" for pair in result.pairs for end in ("", ", low", ", high")
    ]
    return Page(
        kind="Comparison",
        title="Which tracker is better?",
        scope=f"{_scoring_text(first)}, {100 * result.bootstrap.confidence:g}% intervals from "
        f"{counted(result.bootstrap.resamples, 'resample')} of {counted(result.videos, 'video')}",
        tiles=[
            KeyFigure(f"{mark}: {name}", cell(each.metrics["HOTA"]), "HOTA")
            for name, (mark, each) in zip(names, scored.items(), strict=True)
        ],
        verdict=result.verdict,
        sections=[
            Section("Trackers", Facts("Trackers", dict(zip(scored, names, strict=True))), only_in="terminal"),
            Section(
                "Scores",
                Table("Every metric", headers, metrics, note, text_columns=len(headers)),
                Table(
                    "HOTA by sequence",
                    ["sequence", *scored, *list(pairs)[: len(scored) - 1]],
                    sequences,
                    terminal_rows=_TERMINAL_ROWS,
                ),
            ),
        ],
        export=Table("", ["metric", *names, *ends], export),
        settings=result.settings,
        warnings=result.warnings,
    )


def _difference(change: Difference, is_count: bool) -> str:
    value, low, high = (
        signed(each, 0 if is_count else 3) for each in (change.difference, change.low, change.high)
    )
    return value + f" ({low} to {high})" * change.is_testable + " *" * change.is_measurable


def footage_facts(seen: Footage) -> Facts:
    metrics, has_rate = seen.metrics, not math.isnan(seen.seconds)
    hourly = f", or {metrics['false_events_per_hour']:,.1f} an hour, from {seen.seconds:,.1f} seconds"
    lines = {
        "false alarms": f"{metrics['false_alarms_per_frame']:.3f} a frame, over {seen.frames:,} frames",
        "false events": f"{seen.false_events:,}"
        + (hourly if has_rate else "; --frame-rate gives them by the hour"),
    }
    if seen.objects:
        lines["objects ever found"] = f"{seen.found:,} of {seen.objects:,} ({metrics['objects_found']:.1%})"
    if seen.found:
        lines["mean delay"] = (
            f"{seen.delay_frames:.1f} frames" + f", or {seen.delay_seconds:.2f} seconds" * has_rate
        )
        lines["flickers"] = f"{metrics['flickers_per_object']:.2f} for each object that is found"
    note = "A false box that persists is one event."
    note += " In a flicker, an object is lost and then found again." * bool(seen.found)
    return Facts(f"On footage, at score {seen.score_threshold:g}", lines, note)
