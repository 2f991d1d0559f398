"""The IoU of masks, with pycocotools' arithmetic. A text is unpacked only if a pair may reach the floor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.spans import shared_by
from detectval._shapes._runs.text import AREA, END_PIXEL, FIRST_PIXEL, read_runs
from detectval.ops.internal import share

_OTHER_SIZE = -1.0  # pycocotools' IoU for masks that differ in size


class Compressed(NamedTuple):
    text: Ragged
    sizes: Array
    findings: Array  # the survey of the text


class Unpacked(NamedTuple):
    spans: Ragged
    sizes: Array
    areas: Array


def paired_ious(
    found: Compressed, objects: Unpacked, rows: Array, other_rows: Array, is_region: Array, floor: float
) -> Array:
    longest = (found.text.ends[rows] - found.text.starts[rows]).max(initial=0)
    ious = np.zeros(len(rows))
    _fill_ious(found, objects, rows, other_rows, is_region, float(floor), np.empty(longest, np.int32), ious)
    return ious


@helper
def _may_touch(finding: Array, edges: Array) -> bool:
    return len(edges) > 0 and finding[FIRST_PIXEL] < edges[-1] and edges[0] < finding[END_PIXEL]


@kernel
def _fill_ious(
    found: Compressed,
    objects: Unpacked,
    rows: Array,
    other_rows: Array,
    is_region: Array,
    floor: float,
    run_ends: Array,
    ious: Array,
) -> None:
    """Write the IoU of each pair.

    A detection's pairs usually follow each other, so the last one to be unpacked is kept.
    """
    text, spans = found.text, objects.spans
    unpacked_row, runs = -1, 0
    for pair in range(len(ious)):
        row, other = rows[pair], other_rows[pair]
        area, other_area = np.float64(found.findings[row, AREA]), np.float64(objects.areas[other])
        edges = spans.values[spans.starts[other] : spans.ends[other]]
        at_most = share(min(area, other_area), area, other_area, is_region[pair])
        if found.sizes[row, 0] != objects.sizes[other, 0] or found.sizes[row, 1] != objects.sizes[other, 1]:
            ious[pair] = _OTHER_SIZE
        elif at_most >= floor and _may_touch(found.findings[row], edges):
            if row != unpacked_row:
                unpacked_row, runs = (
                    row,
                    read_runs(text.values[text.starts[row] : text.ends[row]], run_ends)[0],
                )
            shared = np.float64(shared_by(run_ends[: runs & ~1], edges))
            ious[pair] = share(shared, area, other_area, is_region[pair])
