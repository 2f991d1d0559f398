"""A comparison in a terminal."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from detectval._text import printable
from detectval.analysis.internal import FEWEST_IMAGES, letter
from detectval.report._text import cell, table
from detectval.report._text_timing import _backend, _fps, _interval, _ms, _postprocessing

if TYPE_CHECKING:
    from detectval.analysis import Comparison, Difference, Estimate


def comparison_text(result: Comparison) -> str:
    letters = {each.name: letter(index) for index, each in enumerate(result.contenders)}
    bootstrap, rules = result.bootstrap, result.contenders[0].evaluation._table.rules
    sections = [
        f"{rules.protocol} protocol, {rules.iou_type}: {result.images:,} images, "
        f"{100 * bootstrap.confidence:g}% intervals from {bootstrap.resamples:,} resamples",
        _legend(result, letters),
        _per_class(result, letters),
        _metrics(result, letters),
        _among_the_others(result, letters),
        _speed(result, letters),
        printable(result.verdict),
    ]
    return "\n\n".join(filter(None, sections))


def _estimate(value: Estimate) -> str:
    return cell(value.value) + ("" if math.isnan(value.low) else f" ({value.low:.3f} to {value.high:.3f})")


def _difference(change: Difference) -> str:
    if math.isnan(change.difference):
        return cell(None)
    interval = "" if math.isnan(change.low) else f" ({change.low:+.3f} to {change.high:+.3f})"
    return f"{change.difference:+.3f}{interval}{' *' if change.is_measurable else ''}"


def _legend(result: Comparison, letters: dict[str, str]) -> str:
    lines = []
    for each in result.contenders:
        lines.append(f"{letters[each.name]}  {printable(each.name)}")
        if each.run:
            model, (width, height) = each.run.model, each.run.model["input_size"]
            lines.append(
                f"   {model['head']} head, {width}x{height}, {_backend(model)}, threads {model['threads']}"
            )
            lines.append(f"   {_postprocessing(model)}")
    return "\n".join(lines)


def _side_by_side(result: Comparison, letters: dict[str, str], title: str, part: str) -> str:
    """Each contender's values, then each one's difference from the first."""
    pairs = result.pairs[: len(letters) - 1]
    headers = [title, *letters.values(), *(f"{letters[pair.other]} - A" for pair in pairs)]
    rows = [
        [
            name,
            *(_estimate(getattr(each, part)[name]) for each in result.contenders),
            *(_difference(getattr(pair, part)[name]) for pair in pairs),
        ]
        for name in getattr(result, part)
    ]
    return table(headers, rows, text_columns=len(headers))


def _per_class(result: Comparison, letters: dict[str, str]) -> str:
    if len(result.per_class) < 2:
        return ""
    notes = []
    if any(math.isnan(change.low) for change in result.per_class.values()):
        notes.append(f"A class in fewer than {FEWEST_IMAGES} images has no interval.")
    notes.append(f"Among many classes, about {1 - result.bootstrap.confidence:.0%} get a * by chance alone.")
    return f"{_side_by_side(result, letters, 'AP of class', 'per_class')}\n\n{' '.join(notes)}"


def _metrics(result: Comparison, letters: dict[str, str]) -> str:
    return f"{_side_by_side(result, letters, 'metric', 'metrics')}\n\n* The interval leaves out 0."


def _among_the_others(result: Comparison, letters: dict[str, str]) -> str:
    rows = [
        [f"{letters[pair.other]} - {letters[pair.baseline]}", _difference(pair.metrics["AP"])]
        for pair in result.pairs[len(letters) - 1 :]
    ]
    return table(["pair", "AP"], rows, text_columns=2) if rows else ""


def _speed(result: Comparison, letters: dict[str, str]) -> str:
    rows = [
        [
            f"{letters[each.name]}  {each.name}",
            each.ap,
            f"{each.run.timed_threshold:g}",
            each.run.metrics["AP_timed"],
            _fps(each.fps),
            _interval(each.speed),
            *(_ms(each.speed.timing.metrics[f"{name}_ms"]) for name in ("p50", "p95")),
            "yes" if each.name in result.front else "no",
        ]
        for each in result.contenders
        if each.run and each.speed
    ]
    headers = [
        "model",
        "AP",
        "timed at score",
        "AP there",
        "FPS",
        "95% interval",
        "p50 ms",
        "p95 ms",
        "front",
    ]
    note = "Timed in turns, from decoded frame to boxes. On the front, no other wins on both AP and FPS."
    return f"{table(headers, rows)}\n\n{note}" if rows else ""
