"""HOTA, CLEAR and Identity: the sums over one sequence and class, and the figures that follow from sums.

docs/tracking.md gives the rules in words.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import kernel
from detectval.tracking._assignment import NONE, Graph, Solver, assign, assign_rows
from detectval.tracking._overlaps import EPS, Overlaps, Side, grouped

THRESHOLDS = 0.05 + np.arange(19) * 0.05  # HOTA's alphas, to TrackEval's last bit
HIT_IOU = 0.5
_BONUS = 1000.0  # for a pair that was matched in the frame before
_TINY = 1e-10
_MOSTLY_LOST, _MOSTLY_TRACKED = 0.2, 0.8


class Sums(NamedTuple):
    """All that the figures need. Sequences and classes are pooled by adding these up."""

    objects: int = 0  # boxes, not ids
    tracked: int = 0
    object_ids: int = 0
    track_ids: int = 0
    # HOTA, for each threshold. All but the first are sums over the hits.
    hits: Array = np.zeros(len(THRESHOLDS), np.int64)
    localisation: Array = np.zeros(len(THRESHOLDS))
    association: Array = np.zeros(len(THRESHOLDS))
    association_recall: Array = np.zeros(len(THRESHOLDS))
    association_precision: Array = np.zeros(len(THRESHOLDS))
    # CLEAR
    frames: int = 0
    matches: int = 0
    match_iou: float = 0.0
    switches: int = 0
    fragments: int = 0
    mostly_tracked: int = 0
    mostly_lost: int = 0
    # Identity
    identity_hits: int = 0


def pooled(parts: Iterable[Sums]) -> Sums:
    """Return the sums of several sequences or classes."""
    return Sums._make(map(sum, zip(Sums(), *parts, strict=True)))


class Matching(NamedTuple):
    """CLEAR's matching, with an entry for each object box."""

    pairs: Array  # or NONE for a miss
    switched_from: Array  # at a switch, the object's last box that was matched; otherwise NONE


class _Links(NamedTuple):
    """The pairs of an object's id and a tracker's id whose boxes ever overlap."""

    graph: Graph  # with a row for each object id
    of_pairs: Array
    shares: Array  # the sum over the frames of the pair's part in the overlaps of its two boxes
    close_frames: Array  # with an IoU of at least HIT_IOU


def score(overlaps: Overlaps, frames: int) -> tuple[Sums, Matching]:
    """Score one class in one sequence of so many frames."""
    objects, tracked = overlaps.objects, overlaps.tracked
    object_lengths, track_lengths = np.bincount(objects.ids), np.bincount(tracked.ids)
    links = _link(overlaps, len(track_lengths))
    identities = assign(links.graph, links.close_frames)
    weights = np.empty_like(overlaps.ious)  # both matchings use it in turn
    clear, matching = _clear(overlaps, object_lengths, weights)
    sums = Sums(
        objects=len(objects.rows),
        tracked=len(tracked.rows),
        object_ids=int(np.count_nonzero(object_lengths)),
        track_ids=int(np.count_nonzero(track_lengths)),
        frames=frames if len(objects.rows) and len(tracked.rows) else 0,
        identity_hits=int(links.close_frames[identities[identities != NONE]].sum()),
        **_hota(overlaps, links, object_lengths, track_lengths, weights),
        **clear,
    )
    return sums, matching


def _link(overlaps: Overlaps, track_ids: int) -> _Links:
    order, id_starts = grouped(overlaps.objects.ids)
    room = min(len(overlaps.ious), (len(id_starts) - 1) * track_ids)
    graph = Graph(np.zeros(len(id_starts), np.int64), np.empty(room, np.int32), track_ids)
    links = _Links(graph, np.empty(len(overlaps.ious), np.int32), np.zeros(room), np.zeros(room))
    totals, newest = np.zeros(overlaps.graph.column_count), np.full(track_ids, NONE)
    _fill_links(overlaps.graph, overlaps.ious, overlaps.tracked.ids, order, id_starts, totals, newest, links)
    used = slice(graph.starts[-1])
    graph = graph._replace(columns=graph.columns[used])
    return _Links(graph, links.of_pairs, links.shares[used], links.close_frames[used])


@kernel
def _fill_links(
    graph: Graph,
    ious: Array,
    track_ids: Array,
    order: Array,
    id_starts: Array,
    totals: Array,
    newest: Array,
    links: _Links,
) -> None:
    for pair in range(len(ious)):
        totals[graph.columns[pair]] += ious[pair]
    count = 0
    for object_id in range(len(id_starts) - 1):
        for row in order[id_starts[object_id] : id_starts[object_id + 1]]:
            total = 0.0
            for pair in range(graph.starts[row], graph.starts[row + 1]):
                total += ious[pair]
            for pair in range(graph.starts[row], graph.starts[row + 1]):
                track_id = track_ids[graph.columns[pair]]
                if newest[track_id] < links.graph.starts[object_id]:
                    newest[track_id], links.graph.columns[count] = count, track_id
                    count += 1
                link = links.of_pairs[pair] = newest[track_id]
                whole = totals[graph.columns[pair]] + total - ious[pair]
                links.shares[link] += ious[pair] / whole if whole > EPS else 0.0
                links.close_frames[link] += ious[pair] >= HIT_IOU
        links.graph.starts[object_id + 1] = count


def _hota(
    overlaps: Overlaps, links: _Links, object_lengths: Array, track_lengths: Array, weights: Array
) -> dict[str, Any]:
    """Match once, by how well two ids align times the IoU. Each threshold keeps the pairs that reach it."""
    of_object = object_lengths.repeat(np.diff(links.graph.starts))
    of_track = track_lengths[links.graph.columns]
    _weigh(links.shares / (of_object + of_track - links.shares), links.of_pairs, overlaps.ious, weights)
    pairs = assign(overlaps.graph, weights)
    pairs = pairs[pairs != NONE]
    is_used = np.bincount(matched := links.of_pairs[pairs], minlength=len(of_object)) > 0
    hits, ious = np.zeros((np.count_nonzero(is_used), len(THRESHOLDS))), np.zeros(len(THRESHOLDS))
    _count_hits((is_used.cumsum() - 1)[matched], overlaps.ious[pairs], THRESHOLDS - EPS, hits, ious)
    of_object, of_track = of_object[is_used, None], of_track[is_used, None]
    return {
        "hits": hits.sum(axis=0).astype(np.int64),
        "localisation": ious,
        "association": (hits * hits / (of_object + of_track - hits)).sum(axis=0),
        "association_recall": (hits * hits / of_object).sum(axis=0),
        "association_precision": (hits * hits / of_track).sum(axis=0),
    }


@kernel
def _weigh(alignments: Array, links: Array, ious: Array, weights: Array) -> None:
    for pair in range(len(weights)):
        weights[pair] = alignments[links[pair]] * ious[pair]


@kernel
def _count_hits(links: Array, ious: Array, thresholds: Array, hits: Array, iou_sums: Array) -> None:
    for pair in range(len(links)):
        link, overlap = links[pair], ious[pair]
        for level in range(len(thresholds)):
            passes = overlap >= thresholds[level]
            hits[link, level] += passes
            iou_sums[level] += passes * overlap


def _clear(overlaps: Overlaps, object_lengths: Array, weights: Array) -> tuple[dict[str, Any], Matching]:
    objects, tracked, graph, ious = overlaps
    solver, switched_from = Solver.of(graph), np.full(len(objects.rows), NONE, np.int32)
    frame_starts = grouped(objects.frames)[1]
    is_scored = (np.diff(frame_starts) > 0) & (
        np.diff(tracked.frames.searchsorted(range(len(frame_starts)))) > 0
    )
    bounds = np.column_stack([frame_starts[:-1], frame_starts[1:]])[is_scored]
    memory = _Memory(*np.full((3, len(object_lengths)), NONE))
    fragments = _match_in_turn(objects, tracked, graph, ious, bounds, weights, solver, memory, switched_from)
    is_matched, exists = solver.chosen != NONE, object_lengths > 0
    followed = np.bincount(objects.ids[is_matched], minlength=len(exists))[exists] / object_lengths[exists]
    sums = {
        "matches": int(is_matched.sum()),
        "match_iou": float(ious[solver.chosen[is_matched]].sum()),
        "switches": int((switched_from != NONE).sum()),
        "fragments": fragments,
        "mostly_tracked": int((followed > _MOSTLY_TRACKED).sum()),
        "mostly_lost": int((followed < _MOSTLY_LOST).sum()),
    }
    return sums, Matching(solver.chosen, switched_from)


class _Memory(NamedTuple):
    """Each object id's last match: its box, the tracker's id, and the place among the scored frames."""

    rows: Array
    track_ids: Array
    steps: Array


@kernel
def _match_in_turn(
    objects: Side,
    tracked: Side,
    graph: Graph,
    ious: Array,
    bounds: Array,
    weights: Array,
    solver: Solver,
    last: _Memory,
    switched_from: Array,
) -> int:
    """Match the frames that have boxes on both sides, and return how often a broken track is taken up."""
    fragments = 0
    for step in range(len(bounds)):
        first, end = bounds[step, 0], bounds[step, 1]
        for row in range(first, end):
            own = objects.ids[row]
            running = last.track_ids[own] if last.steps[own] == step - 1 else NONE
            for pair in range(graph.starts[row], graph.starts[row + 1]):
                bonus = _BONUS * (tracked.ids[graph.columns[pair]] == running)
                weights[pair] = (ious[pair] + bonus) * (ious[pair] >= HIT_IOU - EPS)
        assign_rows(graph, weights, 0.0, solver, first, end)
        for row in range(first, end):
            if solver.chosen[row] == NONE:
                continue
            own, track_id = objects.ids[row], tracked.ids[graph.columns[solver.chosen[row]]]
            if last.rows[own] != NONE:
                fragments += last.steps[own] != step - 1
                if track_id != last.track_ids[own]:
                    switched_from[row] = last.rows[own]
            last.rows[own], last.track_ids[own], last.steps[own] = row, track_id, step
    return fragments


def by_threshold(sums: Sums) -> dict[str, Array]:
    """Return HOTA's fields at each threshold, under TrackEval's names."""
    hits, at_least_one = sums.hits, np.maximum(sums.hits, 1)
    detection = hits / np.maximum(sums.objects + sums.tracked - hits, 1)
    association, recall = sums.association / at_least_one, hits / max(sums.objects, 1)
    return {
        "HOTA": np.sqrt(detection * association),
        "DetA": detection,
        "AssA": association,
        "LocA": np.maximum(sums.localisation, _TINY) / np.maximum(hits, _TINY),
        "DetRe": recall,
        "DetPr": hits / max(sums.tracked, 1),
        "AssRe": sums.association_recall / at_least_one,
        "AssPr": sums.association_precision / at_least_one,
        "OWTA": np.sqrt(recall * association),
        "HOTA_TP": hits,
        "HOTA_FN": sums.objects - hits,
        "HOTA_FP": sums.tracked - hits,
    }


def figures(sums: Sums) -> dict[str, float]:
    """Return every figure under TrackEval's name. A ratio of nothing is 0, as it is there."""
    curves = {name: values for name, values in by_threshold(sums).items() if values.dtype.kind == "f"}
    loosest, placed = float(curves["HOTA"][0]), float(curves["LocA"][0])
    objects, tracked, ids = max(sums.objects, 1), max(sums.tracked, 1), max(sums.object_ids, 1)
    mean_count = max((sums.objects + sums.tracked) / 2, 1)
    hits, false, switches = sums.matches, sums.tracked - sums.matches, sums.switches
    partly_tracked = sums.object_ids - sums.mostly_tracked - sums.mostly_lost
    return {name: float(values.mean()) for name, values in curves.items()} | {
        "HOTA(0)": loosest,
        "LocA(0)": placed,
        "HOTALocA(0)": loosest * placed,
        "MOTA": (hits - false - switches) / objects,
        "MOTP": sums.match_iou / max(hits, 1),
        "MODA": (hits - false) / objects,
        "sMOTA": (sums.match_iou - false - switches) / objects,
        "MOTAL": (hits - false - math.log10(max(switches, 1))) / objects,
        "CLR_Re": hits / objects,
        "CLR_Pr": hits / tracked,
        "CLR_F1": hits / mean_count,
        "MTR": sums.mostly_tracked / ids,
        "PTR": partly_tracked / ids,
        "MLR": sums.mostly_lost / ids,
        "FP_per_frame": false / max(sums.frames, 1),
        "MOTP_sum": float(sums.match_iou),
        "CLR_TP": hits,
        "CLR_FN": sums.objects - hits,
        "CLR_FP": false,
        "IDSW": switches,
        "Frag": sums.fragments,
        "MT": sums.mostly_tracked,
        "PT": partly_tracked,
        "ML": sums.mostly_lost,
        "CLR_Frames": sums.frames,
        "IDF1": sums.identity_hits / mean_count,
        "IDP": sums.identity_hits / tracked,
        "IDR": sums.identity_hits / objects,
        "IDTP": sums.identity_hits,
        "IDFN": sums.objects - sums.identity_hits,
        "IDFP": sums.tracked - sums.identity_hits,
        "Dets": sums.tracked,
        "GT_Dets": sums.objects,
        "IDs": sums.track_ids,
        "GT_IDs": sums.object_ids,
    }


def figures_of_sequence(sums: Sums) -> dict[str, float]:
    """Return one sequence's figures. TrackEval skips its formulas there if either side is empty."""
    if sums.objects and sums.tracked:
        return figures(sums)
    return (
        figures(sums) | dict.fromkeys(("MOTA", "MODA", "sMOTA", "MOTAL", "FP_per_frame"), 0.0) | {"MLR": 1.0}
    )


def mean_of_classes(classes: list[dict[str, float]]) -> dict[str, float]:
    """Return the sum of each count, and the plain mean of every other figure."""
    totals = {name: sum(each[name] for each in classes) for name in figures(Sums())}
    return {name: total if isinstance(total, int) else total / len(classes) for name, total in totals.items()}
