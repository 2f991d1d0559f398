"""The same detections under every protocol, and why the results differ."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from detectval.report._page import Page, Section, Table
from detectval.report._sections.evaluation import (
    evaluation_page,
    similarity_name,
    sizes_text,
    thresholds_text,
)
from detectval.report._wording import cell, signed

if TYPE_CHECKING:
    from detectval.detection import ProtocolComparison

_METRICS = ("AP", "AP50", "precision", "recall")
_GAP_DIGITS = 4
_LEAST_CAUSE = 0.0005


def protocols_page(result: ProtocolComparison) -> Page:
    """Describe the results by protocol. A page goes on with the first protocol's report."""
    name, first = next(iter(result.results.items()))
    page = evaluation_page(first)
    details = [Section(each.title, *each.blocks, only_in="page") for each in page.sections]
    return replace(
        page,
        scope=f"Every protocol, {first.settings['iou_type']}: {sizes_text(first)}; the details follow {name}",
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
