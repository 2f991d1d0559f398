"""The matching kernel.

A lane is one pair of area range and IoU threshold. Up to 64 lanes are the bits of one word, so the
greedy matching of all of them is a handful of bit operations for each candidate object.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval.detection._matching.ordering import DROPPED

_NO_LANES = np.uint64(0)


class Lanes(NamedTuple):
    thresholds: Array
    of_threshold: Array  # the lanes of each threshold
    area_bounds: Array
    of_area: Array  # the lanes of each area range


class Policy(NamedTuple):
    lowest_threshold: float
    extra_pixel: float
    best_only: bool
    later_wins_ties: bool


class Objects(NamedTuple):
    """In order of image, then class."""

    starts: Array  # by image
    rows: Array
    classes: Array
    edges: Array  # rows of left, top, right, bottom and area, so that the IoU loop vectorises
    is_region: Array
    is_reusable: Array
    ignored: Array  # the lanes in which the object does not count
    taken: Array  # the lanes in which it is matched so far


class Ranked(NamedTuple):
    """Detections: `rows` and `ranks` are in order of image, then score; the rest are by row."""

    starts: Array  # by image
    rows: Array
    ranks: Array
    classes: Array
    scores: Array
    boxes: Array
    areas: Array  # empty for width times height
    given: Array  # similarities, where boxes do not decide
    given_starts: Array  # where each detection's run of `given` starts; empty where boxes decide


class Scratch(NamedTuple):
    first_object: Array  # by class, for the image at hand
    object_count: Array
    similarities: Array
    candidates: Array


class Output(NamedTuple):
    entries: Array
    cursors: Array  # by class: where its next entry goes
    pairings: Array
    pairing_count: Array  # one number, which goes on counting when `pairings` is full


@helper
def _box_iou(box: Array, extra_pixel: float, objects: Objects, first: int, ious: Array) -> None:
    """pycocotools' arithmetic, operation for operation."""
    width, height = box[2] + extra_pixel, box[3] + extra_pixel
    left, top, right, bottom, area = box[0], box[1], box[0] + width, box[1] + height, width * height
    edges = objects.edges
    for offset in range(len(ious)):
        other = np.uint64(first + offset)
        across = min(right, edges[2, other]) - max(left, edges[0, other])
        down = min(bottom, edges[3, other]) - max(top, edges[1, other])
        shared = across * down
        union = area + edges[4, other] - shared
        iou = shared / (area if objects.is_region[other] else union)
        ious[offset] = iou if (across > 0) & (down > 0) else 0.0


@helper
def _rank_candidates(similarities: Array, policy: Policy, candidates: Array) -> int:
    """Put the objects that reach the lowest threshold in `candidates`, best first; return how many count."""
    count = 0
    for offset in range(len(similarities)):
        value = similarities[offset]
        if value >= policy.lowest_threshold:
            place = count
            while place:
                rival = similarities[candidates[place - 1]]
                if rival > value or (rival == value and not policy.later_wins_ties):
                    break
                candidates[place] = candidates[place - 1]
                place -= 1
            candidates[place] = offset
            count += 1
    return min(count, 1) if policy.best_only else count


@helper
def _lanes_reached(similarity: float, lanes: Lanes) -> Any:
    reached = _NO_LANES
    for index in range(len(lanes.thresholds)):
        reached |= lanes.of_threshold[index] * np.uint64(similarity >= lanes.thresholds[index])
    return reached


@helper
def _lanes_out_of_range(area: float, lanes: Lanes) -> Any:
    outside = _NO_LANES
    for index in range(len(lanes.of_area)):
        is_outside = (area < lanes.area_bounds[index, 0]) | (area > lanes.area_bounds[index, 1])
        outside |= lanes.of_area[index] * np.uint64(is_outside)
    return outside


@helper
def _record_pairing(row: int, partner: int, similarity: float, lanes: Any, output: Output) -> None:
    count = output.pairing_count[0]
    if count < len(output.pairings):
        pairing = output.pairings[count]
        pairing.similarity, pairing.lanes, pairing.detection, pairing.object = similarity, lanes, row, partner
    output.pairing_count[0] = count + 1


@helper
def _claim(
    row: int,
    candidates: Array,
    similarities: Array,
    objects: Objects,
    first: int,
    lanes: Lanes,
    output: Output,
) -> Any:
    """Take the best free object in each lane. Returns the lanes matched, and the ignored among them."""
    matched, matched_ignored = _NO_LANES, _NO_LANES
    for among_ignored in range(2):  # a regular object beats any ignored one
        for offset in candidates:
            other = first + offset
            eligible = objects.ignored[other] if among_ignored else ~objects.ignored[other]
            won = _lanes_reached(similarities[offset], lanes) & eligible & ~objects.taken[other] & ~matched
            if won:
                matched |= won
                matched_ignored |= won & objects.ignored[other]
                if not objects.is_reusable[other]:
                    objects.taken[other] |= won
                _record_pairing(row, objects.rows[other], similarities[offset], won, output)
    return matched, matched_ignored


@helper
def _match_one(
    row: int, found: Ranked, objects: Objects, lanes: Lanes, policy: Policy, scratch: Scratch, output: Output
) -> Any:
    label = found.classes[row]
    first, count = scratch.first_object[label], scratch.object_count[label]
    if count == 0:
        return _NO_LANES, _NO_LANES
    if len(found.given_starts):
        similarities = found.given[found.given_starts[row] : found.given_starts[row] + count]
    else:
        similarities = scratch.similarities[:count]
        _box_iou(found.boxes[row], policy.extra_pixel, objects, first, similarities)
    candidates = scratch.candidates[: _rank_candidates(similarities, policy, scratch.candidates)]
    return _claim(row, candidates, similarities, objects, first, lanes, output)


@kernel
def match_images(
    first_image: int,
    end_image: int,
    found: Ranked,
    objects: Objects,
    lanes: Lanes,
    policy: Policy,
    scratch: Scratch,
    output: Output,
) -> None:
    """Match these images, appending each detection's entry at its class's cursor."""
    for image in range(first_image, end_image):
        for other in range(objects.starts[image + 1] - 1, objects.starts[image] - 1, -1):
            scratch.first_object[objects.classes[other]] = other
            scratch.object_count[objects.classes[other]] += 1
            objects.taken[other] = _NO_LANES

        for place in range(found.starts[image], found.starts[image + 1]):
            if found.ranks[place] == DROPPED:
                continue
            row = found.rows[place]
            matched, matched_ignored = _match_one(row, found, objects, lanes, policy, scratch, output)
            area = found.areas[row] if len(found.areas) else found.boxes[row, 2] * found.boxes[row, 3]
            entry = output.entries[output.cursors[found.classes[row]]]
            output.cursors[found.classes[row]] += 1
            entry.score, entry.row, entry.rank = found.scores[row], row, found.ranks[place]
            entry.matched = matched
            entry.ignored = matched_ignored | (_lanes_out_of_range(area, lanes) & ~matched)

        for other in range(objects.starts[image], objects.starts[image + 1]):
            scratch.object_count[objects.classes[other]] = 0
