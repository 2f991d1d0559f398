"""Masks, their IoU and their boundary IoU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array
from detectval._jit import run_parallel
from detectval._shapes._ragged import Ragged, batches
from detectval._shapes._runs import pixels, polygons, text
from detectval._shapes._runs.checks import require_sound
from detectval._shapes._runs.erosion import erode
from detectval._shapes._runs.packing import COUNTS, POLYGONS, TEXT, Packed, by_form, pack
from detectval._shapes._runs.spans import areas_of, bounds_of, shared_pixels, spans_of_counts
from detectval._shapes._runs.text import AREA, END_PIXEL, FIRST_PIXEL
from detectval._shapes._shape import (
    Comparing,
    RowName,
    Shape,
    ShapedRows,
    Similarity,
    as_pairs,
    closed,
    pair_for_each,
    read_only,
)
from detectval.errors import InputError, warn

_CROSSINGS_AT_ONCE = 1 << 16
_CHARACTERS_AT_ONCE = 1 << 20
_BOUNDARY_SHARE = 0.02  # of the image's diagonal
_OTHER_SIZE = -1.0  # pycocotools' IoU for masks that differ in size


class Masks(Shape):
    """Each row keeps the form that it came in, and is drawn only when its pixels are needed."""

    field = noun = "masks"

    def __init__(self, packed: Packed, given: Array | None = None, findings: Array | None = None) -> None:
        self._packed = packed
        self._given = given  # a user's own objects, only to hand them back
        self._findings = findings  # the survey of the text, once it is made

    @classmethod
    def of(cls, values: Any, name: RowName | None = None) -> Masks:
        """From COCO segmentations in any form, or 2-D arrays of 0 and 1."""
        given = np.fromiter(values, object)
        return cls(pack(given), given)

    @classmethod
    def from_polygons(
        cls, coordinates: Array, ring_lengths: ArrayLike, rings_per_mask: ArrayLike = None
    ) -> Masks:
        """From x, y, x, y and so on, and how many of these numbers each ring has."""
        lengths = np.asarray(ring_lengths, np.int64)
        rings = Ragged.of_lengths(
            lengths, np.ones_like(lengths) if rings_per_mask is None else rings_per_mask
        )
        return cls(Packed.of_rings(np.ravel(coordinates), rings))

    @classmethod
    def from_text(cls, compressed: Ragged, sizes: Array) -> Masks:
        """From the bytes of compressed run lengths, and each mask's height and width."""
        return cls(Packed.in_form(TEXT, sizes, text=compressed))

    @classmethod
    def from_counts(cls, counts: Ragged, sizes: Array) -> Masks:
        """From plain run lengths, and each mask's height and width."""
        return cls(Packed.in_form(COUNTS, sizes, lengths=counts))

    @classmethod
    def from_bitmaps(cls, bitmaps: Sequence[Array], origins: ArrayLike, image_size: ArrayLike) -> Masks:
        """From 2-D flags, each with its left and top at an origin. What lies outside the image is cut off."""
        origins, sizes = (
            pair_for_each(np.reshape(origins, (-1, 2)), len(bitmaps)),
            _as_sizes(image_size, len(bitmaps)),
        )
        return cls(Packed.of_spans(pixels.spans_of_bitmaps(bitmaps, origins.astype(np.int64), sizes), sizes))

    @classmethod
    def from_pixels(cls, stack: ArrayLike) -> Masks:
        """From flags or probabilities of shape (N, height, width) or (N, 1, height, width), on any device."""
        stack = stack.detach() if hasattr(stack, "detach") else as_array(stack, cls.field)
        stack = stack[:, 0] if stack.ndim == 4 and stack.shape[1] == 1 else stack
        if stack.ndim != 3 or getattr(stack.dtype, "kind", "b") not in "biuf" or 0 in stack.shape[1:]:
            raise InputError(
                f"masks must be numbers of shape (N, height, width), not {stack.dtype} {tuple(stack.shape)}"
            )
        return cls(Packed.of_spans(pixels.spans_of_stack(stack), np.tile(stack.shape[1:], (len(stack), 1))))

    @classmethod
    def concatenate(cls, parts: Sequence[Masks]) -> Masks:
        is_given = any(part._given is not None for part in parts)
        given = np.concatenate([part.public() for part in parts]) if is_given else None
        return cls(Packed.concatenate([part._packed for part in parts]), given)

    def __len__(self) -> int:
        return len(self._packed.forms)

    def __getitem__(self, rows: Any) -> Masks:
        given, findings = (
            None if column is None else column[rows] for column in (self._given, self._findings)
        )
        return Masks(self._packed.take(rows), given, findings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Masks, (self._packed.without_gaps(), self._given)

    def arrays(self) -> dict[str, Array | None]:
        return {"given": self._given, **self._packed.arrays()}

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> Masks:
        return cls(Packed.of_arrays(arrays), arrays.get("given"))

    @property
    def sizes(self) -> Array:
        """The height and width of each mask's image."""
        return self._packed.sizes

    @property
    def is_polygon(self) -> Array:
        return self._packed.forms == POLYGONS

    def public(self) -> Array:
        return read_only(self._segmentations if self._given is None else self._given)

    @cached_property
    def _segmentations(self) -> Array:
        return np.fromiter(map(self._packed.segmentation, range(len(self))), object, len(self))

    def run_lengths(self) -> list[dict[str, Any]]:
        """Compressed, as results files hold them."""
        return [mask | {"size": list(mask["size"])} for mask in self.drawn().public()]

    def fingerprints(self) -> list[bytes]:
        _, sizes, *columns = self._packed
        return [
            b" ".join([sizes[row].tobytes(), *(each.row(row).tobytes() for each in columns)])
            for row in range(len(self))
        ]

    def checked(
        self, image_sizes: Array | None = None, name: RowName | None = None, threads: int | None = None
    ) -> Masks:
        packed, is_used = self._packed, _is_used(image_sizes, len(self))
        if image_sizes is not None:
            image_sizes = pair_for_each(image_sizes, len(self))
            if (is_placed := self.is_polygon & (image_sizes[:, 0] > 0)).any():
                sizes = packed.sizes.copy()
                sizes[is_placed] = _as_sizes(image_sizes[is_placed], np.count_nonzero(is_placed))
                packed = packed._replace(sizes=sizes)
        require_sound(packed, self._survey(threads), is_used, name or "mask {}".format)
        return Masks(packed, self._given, self._findings)

    def drawn(self, threads: int | None = None) -> Masks:
        """All as compressed run lengths."""
        packed = self.checked(threads=threads)._packed
        if (packed.forms == TEXT).all():
            return Masks(packed, findings=self._findings)
        return Masks(by_form(packed.forms, lambda form, rows: _as_text(form, packed.take(rows), threads)))

    def _survey(self, threads: int | None = None) -> Array:
        if self._findings is None:
            self._findings = text.survey(self._packed.text, self._packed.totals, threads)
        return self._findings

    def _spans(self, rows: Any) -> Ragged:
        """Only for masks that are drawn."""
        return text.decode(self._packed.text.take(rows))

    def areas(self) -> Array:
        return self.drawn()._survey()[:, AREA].astype(np.float64)

    def bounds(self) -> Array:
        drawn = self.drawn()
        parts = batches(drawn._packed.text.lengths, _CHARACTERS_AT_ONCE)
        return np.vstack(
            run_parallel(lambda rows: bounds_of(drawn._spans(rows), drawn.sizes[rows, 0]), parts)
        )

    def bitmap(self, row: int) -> tuple[Array, int, int]:
        """The flags within the mask's bounds, and their left and top."""
        one = self[[row]].drawn()
        spans = one._spans([0])
        (box,) = bounds_of(spans, one.sizes[:, 0])
        return pixels.bitmap_of(spans.row(0), one.sizes[0, 0], box), int(box[0]), int(box[1])

    def polygons(self, row: int, *, holes: bool = False) -> list[Array]:
        """Rings of (x, y): those that the mask came as, or else traced along the edges of its pixels."""
        if self._packed.forms[row] == POLYGONS:
            return [
                ring[: len(ring) // 2 * 2].reshape(-1, 2) for ring in self._packed.rings(row) if len(ring) > 1
            ]
        flags, left, top = self.bitmap(row)
        return [ring + np.array([left, top]) for ring in pixels.trace(flags, holes)]

    def outline(self, row: int) -> list[Array]:
        return list(map(closed, self.polygons(row, holes=True)))

    def mapped(self, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> Masks:
        """Polygons move exactly. In run lengths each pixel takes the colour under its centre."""
        scale, offset = pair_for_each(scale, len(self)), pair_for_each(offset, len(self))
        if image_size is None:
            image_size = np.rint(self.sizes[:, ::-1] * scale)
        sizes = _as_sizes(image_size, len(self))

        def convert(form: int, rows: Array) -> Packed:
            if form == POLYGONS:
                moved = polygons.mapped(self._packed.take(rows).polygons, scale[rows], offset[rows])
                return self._packed.take(rows)._replace(coordinates=moved, sizes=sizes[rows])
            placed = [pixels.resampled(*self.bitmap(row), scale[row], offset[row]) for row in rows]
            bitmaps, origins = [each[0] for each in placed], [each[1] for each in placed]
            return Masks.from_bitmaps(bitmaps, origins, sizes[rows, ::-1])._packed

        return Masks(by_form(self._packed.forms, convert))


def _is_used(image_sizes: Array | None, count: int) -> Array:
    return ~np.isnan(pair_for_each(0 if image_sizes is None else image_sizes, count)[:, 0])


def _as_sizes(image_size: ArrayLike, count: int) -> Array:
    """From widths and heights to heights and widths."""
    return np.minimum(pair_for_each(image_size, count)[:, ::-1], 2.0**62).astype(np.int64)


def _as_text(form: int, masks: Packed, threads: int | None) -> Packed:
    if form != POLYGONS:
        return masks if form == TEXT else Packed.of_spans(spans_of_counts(masks.lengths), masks.sizes)
    crossings = polygons.count_crossings(masks.polygons)

    def draw(rows: slice) -> Packed:
        return Packed.of_spans(
            polygons.draw(masks.take(rows).polygons, crossings[rows].sum()), masks.sizes[rows]
        )

    return Packed.concatenate(run_parallel(draw, batches(crossings, _CROSSINGS_AT_ONCE), threads))


class MaskIoU(Similarity):
    """Only masks that stand in a pair are drawn, and only pairs that may reach the floor are unpacked."""

    def __init__(self, truth: ShapedRows, found: ShapedRows, how: Comparing) -> None:
        self._how = how
        self._objects = Masks.held_by(truth).checked(how.object_image_sizes, how.name_object, how.threads)
        self._found = Masks.held_by(found).checked(how.detection_image_sizes, how.name_detection, how.threads)

    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        detection_rows, object_rows, is_region = as_pairs(detection_rows, object_rows, is_region)
        found, rows = self._drawn(self._found, detection_rows)
        objects, other_rows = self._drawn(self._objects, object_rows)
        own, other = found._survey().take(rows, axis=0), objects._survey().take(other_rows, axis=0)
        areas, other_areas = own[:, AREA].astype(np.int64), other[:, AREA].astype(np.int64)

        is_same_size = found.sizes.take(rows, axis=0) == objects.sizes.take(other_rows, axis=0)
        is_same_size = is_same_size[:, 0] & is_same_size[:, 1]
        may_touch = (own[:, FIRST_PIXEL] < other[:, END_PIXEL]) & (other[:, FIRST_PIXEL] < own[:, END_PIXEL])
        at_most = _ratio(np.minimum(areas, other_areas), areas, other_areas, is_region)
        promising = np.flatnonzero(is_same_size & may_touch & (at_most >= floor))
        similarities = np.where(is_same_size, 0.0, _OTHER_SIZE)

        def compare(part: slice) -> None:
            pairs = promising[part]
            ours, places = np.unique(rows[pairs], return_inverse=True)
            theirs, other_places = np.unique(other_rows[pairs], return_inverse=True)
            sides = (
                _Unpacked(found._spans(ours), found.sizes[ours], places, areas[pairs]),
                _Unpacked(objects._spans(theirs), objects.sizes[theirs], other_places, other_areas[pairs]),
            )
            similarities[pairs] = self._compare(*sides, is_region[pairs])

        work = (
            found._packed.text.lengths[rows[promising]] + objects._packed.text.lengths[other_rows[promising]]
        )
        run_parallel(compare, batches(work, _CHARACTERS_AT_ONCE), self._how.threads)
        return similarities

    def _drawn(self, masks: Masks, rows: Array) -> tuple[Masks, Array]:
        """Masks that are drawn wherever these rows are, and the rows' places among them."""
        if (masks._packed.forms == TEXT).all():
            return masks, rows
        is_used = np.zeros(len(masks), bool)
        is_used[rows] = True
        drawn = masks[is_used].drawn(self._how.threads)
        drawn._survey(self._how.threads)
        return drawn, (np.cumsum(is_used) - 1)[rows]

    def _compare(self, found: _Unpacked, objects: _Unpacked, is_region: Array) -> Array:
        return _ratio(found.shared_with(objects), found.areas, objects.areas, is_region)

    def reach(self) -> tuple[Array, Array]:
        found, objects = np.zeros((len(self._found), 4)), np.zeros((len(self._objects), 4))
        for boxes, masks, image_sizes in (
            (found, self._found, self._how.detection_image_sizes),
            (objects, self._objects, self._how.object_image_sizes),
        ):
            is_used = _is_used(image_sizes, len(masks))
            boxes[is_used] = masks[is_used].bounds()
        return found, objects

    def warn(self, detection_images: Array, object_images: Array) -> None:
        """Of masks that were left at the network's resolution, or at any other that is not the truth's."""
        last_image = max(detection_images.max(initial=0), object_images.max(initial=0))
        by_image = np.zeros((last_image + 2, 2), np.int64)
        by_image[object_images] = self._objects.sizes
        by_image[-1] = 0
        expected, sizes = by_image.take(detection_images, axis=0), self._found.sizes
        differs = expected != sizes
        odd = np.flatnonzero((expected[:, 0] > 0) & (differs[:, 0] | differs[:, 1]))
        if len(odd):
            found, wanted = ("{} by {}".format(*each[odd[0]]) for each in (sizes, expected))
            warn(
                "mask-sizes-differ",
                f"{len(odd):,} of the detections' masks differ in size from the truth's, so they match "
                f"nothing: {self._how.name_detection(odd[0])} is {found} (height by width), not {wanted}. "
                "Resize masks to their image.",
            )


class BoundaryIoU(MaskIoU):
    """The smaller of the masks' IoU and that of their boundaries, which are the masks less their cores."""

    def _compare(self, found: _Unpacked, objects: _Unpacked, is_region: Array) -> Array:
        core, other_core = found.core(), objects.core()
        shared = found.shared_with(objects)
        on_both = (
            shared - core.shared_with(objects) - found.shared_with(other_core) + core.shared_with(other_core)
        )
        of_masks = _ratio(shared, found.areas, objects.areas, is_region)
        of_boundaries = _ratio(on_both, found.areas - core.areas, objects.areas - other_core.areas, is_region)
        return np.where(is_region, of_masks, np.minimum(of_masks, of_boundaries))


class _Unpacked(NamedTuple):
    """The detections or the objects of some pairs, each mask unpacked once."""

    spans: Ragged
    sizes: Array
    places: Array  # by pair: which of the masks
    areas: Array  # by pair

    def shared_with(self, other: _Unpacked) -> Array:
        return shared_pixels(self.spans, other.spans, self.places, other.places)

    def core(self) -> _Unpacked:
        diagonals = np.sqrt((self.sizes**2).sum(axis=1))
        depths = np.maximum(np.rint(_BOUNDARY_SHARE * diagonals), 1).astype(np.int64)
        spans = erode(self.spans, self.sizes[:, 0].copy(), depths)
        return self._replace(spans=spans, areas=areas_of(spans)[self.places])


def _ratio(shared: Array, areas: Array, other_areas: Array, is_region: Array) -> Array:
    return shared / np.maximum(np.where(is_region, areas, areas + other_areas - shared), 1)
