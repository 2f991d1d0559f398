"""Masks in COCO's three forms, packed into columns, and the way from Python's objects and back.

Masks that cannot be drawn, or whose runs do not fill their image, are refused. The kernels rely on that.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, as_array
from detectval._shapes._ragged import Ragged
from detectval._shapes._runs.polygons import (
    ENDLESS,
    MAX_COORDINATE,
    MAX_OUTLINE,
    WILD,
    Polygons,
    count_crossings,
    draw,
)
from detectval._shapes._runs.spans import MAX_PIXELS, spans_of_counts, spans_of_stack
from detectval._shapes._runs.text import AREA, DAMAGED, decode, encode
from detectval._shapes._shape import RowName
from detectval.errors import InputError

# The forms, whose numbers pickles hold. What is none of the first three is refused only once it is scored,
# since only the boxes may be.
TEXT, POLYGONS, COUNTS, NOT_A_MASK, NOT_FLAGS, NOT_A_SIZE = range(6)
FAULTS = {
    NOT_A_MASK: "is neither a list of polygons nor run lengths",
    NOT_FLAGS: "must be polygons, run lengths, or a 2-D array of only 0 and 1",
    NOT_A_SIZE: "must have a size that is its height and width",
}
_RAGGED = ("text", "coordinates", "lengths")


class Packed(NamedTuple):
    forms: Array
    sizes: Array  # int64 height and width; 0 for polygons that are not yet on an image
    text: Ragged
    coordinates: Ragged
    lengths: Ragged  # of the rings of POLYGONS, or the runs of COUNTS

    @classmethod
    def in_form(cls, form: int, sizes: Any, **columns: Ragged) -> Packed:
        sizes = np.ascontiguousarray(sizes, np.int64).reshape(-1, 2)
        dtypes = {"text": np.uint8, "coordinates": np.float64, "lengths": np.int64}
        for name, dtype in dtypes.items():
            if name in columns:
                kinds = zip(columns[name], (dtype, np.int64, np.int64), strict=True)
                columns[name] = Ragged(*(np.ascontiguousarray(*each) for each in kinds))
            else:
                columns[name] = Ragged.blank(len(sizes), dtype)
        return cls(np.full(len(sizes), form, np.uint8), sizes, **columns)

    @classmethod
    def of_spans(cls, spans: Ragged, sizes: Array) -> Packed:
        return cls.in_form(TEXT, sizes, text=encode(spans, sizes[:, 0] * sizes[:, 1]))

    @classmethod
    def of_rings(cls, coordinates: Array, rings: Ragged) -> Packed:
        numbers = Ragged.of_lengths(coordinates, rings.sums())
        return cls.in_form(POLYGONS, np.zeros((len(rings.starts), 2)), coordinates=numbers, lengths=rings)

    @classmethod
    def concatenate(cls, parts: Sequence[Packed]) -> Packed:
        if len(parts) == 1:
            return parts[0]
        forms, sizes, *ragged = zip(*parts, strict=True)
        return cls(np.concatenate(forms), np.concatenate(sizes), *map(Ragged.concatenate, ragged))

    def take(self, rows: Any) -> Packed:
        forms, sizes = np.ascontiguousarray(self.forms[rows]), np.ascontiguousarray(self.sizes[rows])
        return Packed(
            forms, sizes, self.text.take(rows), self.coordinates.take(rows), self.lengths.take(rows)
        )

    def without_gaps(self) -> Packed:
        return Packed(
            self.forms, self.sizes, self.text.packed(), self.coordinates.packed(), self.lengths.packed()
        )

    def arrays(self) -> dict[str, Array]:
        arrays = {"forms": self.forms, "sizes": self.sizes}
        for name in _RAGGED:
            column = getattr(self, name).packed()
            arrays |= {name: column.values, f"{name}_per_row": column.lengths}
        return arrays

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> Packed:
        columns = (Ragged.of_lengths(arrays[name], arrays[f"{name}_per_row"]) for name in _RAGGED)
        return cls(arrays["forms"], arrays["sizes"], *columns)

    @property
    def totals(self) -> Array:
        return self.sizes[:, 0] * self.sizes[:, 1]

    @property
    def polygons(self) -> Polygons:
        return Polygons(self.coordinates, self.lengths, self.sizes)

    def rings(self, row: int) -> list[Array]:
        return np.split(self.coordinates.row(row), np.cumsum(self.lengths.row(row)))[:-1]

    def segmentation(self, row: int) -> Any:
        """Return one mask as a COCO file holds it."""
        if self.forms[row] == POLYGONS:
            return [ring.tolist() for ring in self.rings(row)]
        is_plain = self.forms[row] == COUNTS
        counts = (
            self.lengths.row(row).tolist()
            if is_plain
            else self.text.row(row).tobytes().decode(errors="replace")
        )
        return {"size": tuple(self.sizes[row].tolist()), "counts": counts}


def by_form(forms: Array, convert: Callable[[int, Array], Packed]) -> Packed:
    """Convert the rows of each form together, and put the outcomes back in order."""
    groups = {form: np.flatnonzero(forms == form) for form in np.unique(forms).tolist() or [TEXT]}
    joined = Packed.concatenate([convert(form, rows) for form, rows in groups.items()])
    return joined if len(groups) == 1 else joined.take(np.argsort(np.concatenate(list(groups.values()))))


def unpack(masks: Packed, edge_counts: Array) -> Ragged:
    """Return the spans of masks that are sound."""
    parts, starts, ends, reached = [], np.empty_like(edge_counts), np.empty_like(edge_counts), 0
    for form in np.unique(masks.forms).tolist():
        rows = np.flatnonzero(masks.forms == form)
        alike = masks.take(rows)
        if form == POLYGONS:
            spans = draw(alike.polygons, edge_counts[rows])
        else:
            spans = decode(alike.text) if form == TEXT else spans_of_counts(alike.lengths)
        starts[rows], ends[rows] = spans.starts + reached, spans.ends + reached
        parts.append(spans.values)
        reached += len(spans.values)
    return Ragged(
        parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts]), starts, ends
    )


def pack(masks: Array) -> Packed:
    """Pack an array of objects: polygons, run lengths of either kind, or 2-D arrays of flags."""
    forms = np.fromiter(map(_form_of, masks), np.uint8, len(masks))
    return by_form(forms, lambda form, rows: _pack_or_mark(form, masks[rows].tolist()))


def _form_of(mask: Any) -> int:
    if type(mask) is dict or isinstance(mask, Mapping):
        return TEXT if isinstance(mask.get("counts"), (str, bytes)) else COUNTS
    return POLYGONS if isinstance(mask, (list, tuple)) else NOT_FLAGS


def _pack_or_mark(form: int, masks: list[Any]) -> Packed:
    """Pack the masks, or mark those that are faulty.

    If they cannot all be packed, halving finds those at fault.
    """
    try:
        return _PACKERS[form](masks)
    except (KeyError, TypeError, ValueError, OverflowError):
        if len(masks) > 1:
            half = len(masks) // 2
            return Packed.concatenate([_pack_or_mark(form, masks[:half]), _pack_or_mark(form, masks[half:])])
        fault = {TEXT: NOT_A_SIZE, NOT_FLAGS: NOT_FLAGS}.get(form, NOT_A_MASK)
        return Packed.in_form(fault, [0, 0])


def _sizes(masks: list[Any]) -> Array:
    sizes = Ragged.of_rows(list(map(itemgetter("size"), masks)), np.int64)
    if (sizes.lengths != 2).any():
        raise ValueError("a size is two numbers")
    return sizes.values


def _pack_text(masks: list[Any]) -> Packed:
    texts = list(map(itemgetter("counts"), masks))
    if set(map(type, texts)) == {str} and (joined := "".join(texts)).isascii():
        content = joined.encode()
    else:
        texts = [text if isinstance(text, bytes) else text.encode(errors="surrogatepass") for text in texts]
        content = b"".join(texts)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return Packed.in_form(
        TEXT, _sizes(masks), text=Ragged.of_lengths(np.frombuffer(content, np.uint8), lengths)
    )


def _pack_counts(masks: list[Any]) -> Packed:
    counts = Ragged.of_rows(list(map(itemgetter("counts"), masks)), np.int64)
    return Packed.in_form(COUNTS, _sizes(masks), lengths=counts)


def _pack_polygons(masks: list[Any]) -> Packed:
    given = list(chain.from_iterable(masks))
    try:
        rings = Ragged.of_rows(given, np.float64)
    except (TypeError, ValueError):  # rings may also be rows of (x, y)
        rings = Ragged.of_rows(
            [np.array(ring, np.float64).reshape(len(ring), -1).ravel() for ring in given], np.float64
        )
    return Packed.of_rings(rings.values, Ragged.of_lengths(rings.lengths, list(map(len, masks))))


def _pack_pixels(masks: list[Any]) -> Packed:
    return Packed.concatenate([_pack_flags(as_array(mask, "masks")) for mask in masks])


def _pack_flags(pixels: Array) -> Packed:
    if (
        pixels.ndim != 2
        or not pixels.size
        or not (pixels.dtype == bool or ((pixels == 0) | (pixels == 1)).all())
    ):
        raise ValueError("these are not flags")
    return Packed.of_spans(spans_of_stack(pixels[None]), np.array([pixels.shape]))


_PACKERS = {TEXT: _pack_text, COUNTS: _pack_counts, POLYGONS: _pack_polygons, NOT_FLAGS: _pack_pixels}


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
