"""Refuses masks that cannot be drawn or whose runs do not fill their image. The kernels rely on that."""

from __future__ import annotations

import numpy as np

from detectval._arrays import Array
from detectval._shapes._runs.packing import COUNTS, FAULTS, POLYGONS, TEXT, Packed
from detectval._shapes._runs.polygons import ENDLESS, MAX_COORDINATE, MAX_OUTLINE, WILD, count_crossings
from detectval._shapes._runs.spans import MAX_PIXELS
from detectval._shapes._runs.text import AREA, DAMAGED
from detectval._shapes._shape import RowName
from detectval.errors import InputError


def require_sound(masks: Packed, findings: Array, is_used: Array, name: RowName) -> Array:
    """Fail if a mask is damaged.

    Else return the most edges that each one's spans can have. `findings` is the survey of the masks' text.
    """

    def refuse(is_wrong: Array, cause: str) -> None:
        if (is_wrong := is_wrong & is_used).any():
            row = int(is_wrong.argmax())
            height, width = masks.sizes[row].tolist()
            raise InputError(f"{name(row)}: the mask {cause.format(size=f'{height} by {width}')}")

    edge_counts = masks.text.lengths + masks.lengths.lengths
    heights, widths = masks.sizes.T
    has_size, is_polygon = (heights > 0) & (widths > 0), masks.forms == POLYGONS
    for form, cause in FAULTS.items():
        refuse(masks.forms == form, cause)
    refuse(
        heights * widths.astype(np.float64) > MAX_PIXELS, f"is {{size}}, which is over {MAX_PIXELS:,} pixels"
    )
    is_damaged = (findings[:, AREA] == DAMAGED) | ~has_size
    refuse((masks.forms == TEXT) & is_damaged, "is damaged: its runs do not add up to its size of {size}")
    if (is_plain := masks.forms == COUNTS).any():
        counts = masks.lengths
        is_wild = counts._replace(values=(counts.values < 0) | (counts.values > MAX_PIXELS)).sums() > 0
        is_damaged = is_wild | (counts.sums() != masks.totals) | ~has_size
        refuse(is_plain & is_damaged, "has runs that do not add up to its size of {size}")
    if is_polygon.any():
        refuse(is_polygon & (masks.lengths.lengths == 0), "is empty: it has no polygon")
        refuse(
            is_polygon & ~has_size,
            "is a polygon, which needs the width and height of its image in the ground truth",
        )
        edge_counts[is_polygon] = count_crossings(masks.take(is_polygon).polygons)
        refuse(edge_counts == WILD, f"has a coordinate that is NaN or beyond {MAX_COORDINATE:,.0f} pixels")
        refuse(edge_counts == ENDLESS, f"has an outline that is over {MAX_OUTLINE:,} pixels long")
    return edge_counts
