"""Masks, their IoU and their boundary IoU."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from detectval._arrays import Array, ArrayLike, as_array
from detectval._decisions import stop
from detectval._jit import run_parallel
from detectval._shapes._ragged import Ragged, batches
from detectval._shapes._runs import polygons, text
from detectval._shapes._runs.packing import (
    COUNTS,
    POLYGONS,
    TEXT,
    Packed,
    by_form,
    pack,
    require_sound,
    unpack,
)
from detectval._shapes._runs.spans import (
    areas_of,
    bitmap_of,
    bounds_of,
    erode,
    resampled,
    shared_pixels,
    sketch,
    spans_of_bitmaps,
    spans_of_stack,
    trace,
)
from detectval._shapes._runs.text import AREA, Compressed, Unpacked, paired_ious
from detectval._shapes._shape import (
    Comparing,
    IouType,
    RowName,
    Shape,
    ShapedRows,
    Similarity,
    as_pairs,
    box_vertices,
    closed,
    distinct,
    pair_for_each,
    read_only,
)
from detectval.errors import InputError, warn

Part = TypeVar("Part")

_EDGES_AT_ONCE = 1 << 19
_PAIRED_EDGES_AT_ONCE = 1 << 23  # a mask stands in many pairs, and is counted in each
_NEGLIGIBLE_RECALL = 0.0005  # too little to show in three decimals
_BOUNDARY_SHARE = 0.02  # of the image's diagonal


class Masks(Shape):
    """Each row keeps the form that it came in, and is drawn only when its pixels are needed."""

    field = noun = "masks"
    _source: RowName | None = None  # where each row stands in its file; taking rows forgets it

    def __init__(
        self,
        packed: Packed,
        given: Array | None = None,
        findings: Array | None = None,
        edge_counts: Array | None = None,
    ) -> None:
        self._packed = packed
        self._given = given  # a user's own objects, only to hand them back
        self._findings = findings  # the survey of the text, once it is made
        self._edge_counts = edge_counts  # the most that each row's spans can have, once it is checked

    @classmethod
    def of(cls, values: Any, name: RowName | None = None) -> Masks:
        """Build the column from COCO segmentations in any form, or 2-D arrays of 0 and 1."""
        given = np.fromiter(values, object)
        return cls(pack(given), given)

    @classmethod
    def from_polygons(
        cls, coordinates: Array, ring_lengths: ArrayLike, rings_per_mask: ArrayLike = None
    ) -> Masks:
        """Build masks from x, y, x, y and so on, and how many of these numbers each ring has."""
        lengths = np.asarray(ring_lengths, np.int64)
        rings = Ragged.of_lengths(
            lengths, np.ones_like(lengths) if rings_per_mask is None else rings_per_mask
        )
        return cls(Packed.of_rings(np.ravel(coordinates), rings))

    @classmethod
    def from_text(cls, compressed: Ragged, sizes: Array) -> Masks:
        """Build masks from the bytes of compressed run lengths, and each mask's height and width."""
        return cls(Packed.in_form(TEXT, sizes, text=compressed))

    @classmethod
    def from_counts(cls, counts: Ragged, sizes: Array) -> Masks:
        """Build masks from plain run lengths, and each mask's height and width."""
        return cls(Packed.in_form(COUNTS, sizes, lengths=counts))

    @classmethod
    def from_bitmaps(cls, bitmaps: Sequence[Array], origins: ArrayLike, image_size: ArrayLike) -> Masks:
        """Build masks from 2-D flags, each with its left and top at an origin.

        What lies outside the image is cut off.
        """
        origins, sizes = (
            pair_for_each(np.reshape(origins, (-1, 2)), len(bitmaps)),
            _as_sizes(image_size, len(bitmaps)),
        )
        return cls(Packed.of_spans(spans_of_bitmaps(bitmaps, origins.astype(np.int64), sizes), sizes))

    @classmethod
    def from_pixels(cls, stack: ArrayLike) -> Masks:
        """Build masks from flags or probabilities of shape (N, height, width) or (N, 1, height, width), on
        any device.
        """
        stack = stack.detach() if hasattr(stack, "detach") else as_array(stack, cls.field)
        stack = stack[:, 0] if stack.ndim == 4 and stack.shape[1] == 1 else stack
        if stack.ndim != 3 or getattr(stack.dtype, "kind", "b") not in "biuf" or 0 in stack.shape[1:]:
            raise InputError(
                f"masks must be numbers of shape (N, height, width), not {stack.dtype} {tuple(stack.shape)}"
            )
        return cls(Packed.of_spans(spans_of_stack(stack), np.tile(stack.shape[1:], (len(stack), 1))))

    @classmethod
    def of_images(cls, parts: Sequence[Any], join: Callable[[], Any]) -> Masks:
        """Build masks from each image's.

        Images differ in size, so each part turns into run lengths on its own.
        """

        def of_image(part: Any) -> Masks:
            if isinstance(part, list | tuple) and isinstance(part[0], Mapping):
                return cls.of(part).drawn()
            return part if isinstance(part, Masks) else cls.from_pixels(part)

        return cls.concatenate(list(map(of_image, parts))) if parts else cls.of([])

    def stand_ins(self, xywh: Array) -> Masks:
        return self.of(box_vertices(xywh).reshape(-1, 1, 8).tolist())

    def compact(self, image_sizes: Array) -> Masks:
        return self.checked(image_sizes).drawn()

    @classmethod
    def concatenate(cls, parts: Sequence[Masks]) -> Masks:
        is_given = any(part._given is not None for part in parts)
        given = np.concatenate([part.public() for part in parts]) if is_given else None
        return cls(Packed.concatenate([part._packed for part in parts]), given)

    def __len__(self) -> int:
        return len(self._packed.forms)

    def __getitem__(self, rows: Any) -> Masks:
        columns = self._given, self._findings, self._edge_counts
        taken = (None if each is None else np.ascontiguousarray(each[rows]) for each in columns)
        return Masks(self._packed.take(rows), *taken)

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
        """Return compressed run lengths, as results files hold them."""
        return [mask | {"size": list(mask["size"])} for mask in self.drawn().public()]

    def fingerprints(self) -> list[bytes]:
        _, sizes, *columns = self._packed
        return [
            b" ".join([sizes[row].tobytes(), *(each.row(row).tobytes() for each in columns)])
            for row in range(len(self))
        ]

    def found_at(self, source: RowName) -> Masks:
        """Return the masks with their rows' source.

        They are checked only when they are used, and a fault is then named by `source`.
        """
        masks = Masks(self._packed, self._given, self._findings)
        masks._source = source
        return masks

    def checked(
        self, image_sizes: Array | None = None, name: RowName | None = None, threads: int | None = None
    ) -> Masks:
        packed, is_used = self._packed, _is_used(image_sizes, len(self))
        if image_sizes is not None:
            image_sizes = pair_for_each(image_sizes, len(self))
            if (is_placed := self.is_polygon & (image_sizes[:, 0] > 0)).any():
                sizes = packed.sizes.copy()
                sizes[is_placed] = _as_sizes(image_sizes[is_placed], int(is_placed.sum()))
                packed = packed._replace(sizes=sizes)
        name = self._source or name or "mask {}".format
        edge_counts = require_sound(packed, self._survey(threads), is_used, name)
        return Masks(packed, self._given, self._findings, edge_counts)

    def drawn(self, threads: int | None = None) -> Masks:
        """Return all masks as compressed run lengths."""
        masks = self.checked(threads=threads)
        if (masks._packed.forms == TEXT).all():
            return Masks(masks._packed, None, masks._findings, masks._edge_counts)

        def convert(form: int, rows: Array) -> Packed:
            if form == TEXT:
                return masks._packed.take(rows)
            return Packed.concatenate(masks[rows]._in_batches(Packed.of_spans, threads))

        return Masks(by_form(masks._packed.forms, convert))

    def _survey(self, threads: int | None = None) -> Array:
        if self._findings is None:
            self._findings = text.survey(self._packed.text, self._packed.totals, threads)
        return self._findings

    def spans(self) -> Ragged:
        """Return the spans of masks that are checked."""
        return unpack(self._packed, self.edge_counts)

    @property
    def edge_counts(self) -> Array:
        """The most edges that each row's spans can have, for masks that are checked."""
        assert self._edge_counts is not None
        return self._edge_counts

    def _in_batches(self, use: Callable[[Ragged, Array], Part], threads: int | None = None) -> list[Part]:
        """Apply `use` to the spans and sizes of a few rows at a time."""
        parts = batches(self.edge_counts, _EDGES_AT_ONCE)
        return run_parallel(lambda rows: use(self[rows].spans(), self.sizes[rows]), parts, threads)

    def areas(self) -> Array:
        masks = self.checked()
        if (masks._packed.forms == TEXT).all():
            return masks._survey()[:, AREA].astype(np.float64)
        return np.concatenate(masks._in_batches(lambda spans, _: areas_of(spans)), dtype=np.float64)

    def bounds(self) -> Array:
        return np.vstack(self.checked()._in_batches(lambda spans, sizes: bounds_of(spans, sizes[:, 0])))

    def bitmap(self, row: int) -> tuple[Array, int, int]:
        """Return the flags within the mask's bounds, and their left and top."""
        spans, heights = self[[row]].checked().spans(), self.sizes[[row], 0]
        (box,) = bounds_of(spans, heights)
        return bitmap_of(spans.row(0), heights[0], box), int(box[0]), int(box[1])

    def polygons(self, row: int, *, holes: bool = False) -> list[Array]:
        """Return rings of (x, y): those that the mask came as, or else traced round its pixels, or its holes
        too.
        """
        if self._packed.forms[row] == POLYGONS:
            return [
                ring[: len(ring) // 2 * 2].reshape(-1, 2) for ring in self._packed.rings(row) if len(ring) > 1
            ]
        flags, left, top = self.bitmap(row)
        return [ring + np.array([left, top]) for ring in trace(flags, holes=holes)]

    def outline(self, row: int) -> list[Array]:
        if self._packed.forms[row] == POLYGONS:
            return list(map(closed, self.polygons(row)))
        spans, heights = self[[row]].checked().spans(), self.sizes[[row], 0]
        return list(map(closed, sketch(spans.row(0), heights[0], bounds_of(spans, heights)[0])))

    def mapped(self, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> Masks:
        """Return the masks in another frame.

        Polygons move exactly. In run lengths each pixel takes the colour under its centre.
        """
        scale, offset = pair_for_each(scale, len(self)), pair_for_each(offset, len(self))
        if image_size is None:
            image_size = np.rint(self.sizes[:, ::-1] * scale)
        sizes = _as_sizes(image_size, len(self))

        def convert(form: int, rows: Array) -> Packed:
            if form == POLYGONS:
                moved = polygons.mapped(self._packed.take(rows).polygons, scale[rows], offset[rows])
                return self._packed.take(rows)._replace(coordinates=moved, sizes=sizes[rows])
            placed = [resampled(*self.bitmap(row), scale[row], offset[row]) for row in rows]
            bitmaps, origins = [each[0] for each in placed], [each[1] for each in placed]
            return Masks.from_bitmaps(bitmaps, origins, sizes[rows, ::-1])._packed

        return Masks(by_form(self._packed.forms, convert))


def _is_used(image_sizes: Array | None, count: int) -> Array:
    return ~np.isnan(pair_for_each(0 if image_sizes is None else image_sizes, count)[:, 0])


def _as_sizes(image_size: ArrayLike, count: int) -> Array:
    """Turn widths and heights into heights and widths."""
    return np.minimum(pair_for_each(image_size, count)[:, ::-1], 2.0**62).astype(np.int64)


class MaskIoU(Similarity):
    """Only masks that stand in a pair are drawn, and only pairs that may reach the floor are unpacked."""

    def __init__(self, truth: ShapedRows, found: ShapedRows, how: Comparing) -> None:
        self._how = how
        self._objects = Masks.held_by(truth).checked(how.object_image_sizes, how.name_object, how.threads)
        self._found = Masks.held_by(found).checked(how.detection_image_sizes, how.name_detection, how.threads)

    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        rows, other_rows, is_region = as_pairs(detection_rows, object_rows, is_region)
        is_compressed = (self._found._packed.forms == TEXT).all()

        def compare(pairs: slice) -> Array:
            found, places = (
                (self._found, rows[pairs]) if is_compressed else distinct(self._found, rows[pairs])
            )
            found = found if is_compressed else found.drawn(threads=1)
            objects, other_places = distinct(self._objects, other_rows[pairs])
            compressed = Compressed(found._packed.text, found.sizes, found._survey(threads=1))
            unpacked = _unpacked(objects)
            ious = paired_ious(compressed, unpacked, places, other_places, is_region[pairs], floor)
            ious[(ious > 0) & (ious < floor)] = 0
            self._refine(ious, found, unpacked, places, other_places, is_region[pairs])
            return ious

        work = self._found.edge_counts.take(rows) + self._objects.edge_counts.take(other_rows)
        return np.concatenate(run_parallel(compare, batches(work, _PAIRED_EDGES_AT_ONCE), self._how.threads))

    def _refine(
        self, ious: Array, found: Masks, objects: Unpacked, rows: Array, other_rows: Array, is_region: Array
    ) -> None:
        """Lower the IoUs in place, for a similarity that is never above the IoU."""

    def reach(self) -> tuple[Array, Array]:
        found, objects = np.zeros((len(self._found), 4)), np.zeros((len(self._objects), 4))
        for boxes, masks, image_sizes in (
            (found, self._found, self._how.detection_image_sizes),
            (objects, self._objects, self._how.object_image_sizes),
        ):
            is_used = _is_used(image_sizes, len(masks))
            boxes[is_used] = masks[is_used].bounds()
        return found, objects

    def check(self, detection_images: Array, object_images: Array) -> None:
        """Stop if masks were left at the network's resolution, or at any other that is not the truth's."""
        last_image = max(detection_images.max(initial=0), object_images.max(initial=0))
        by_image = np.zeros((last_image + 2, 2), np.int64)
        by_image[object_images] = self._objects.sizes
        by_image[-1] = 0
        expected, sizes = by_image.take(detection_images, axis=0), self._found.sizes
        differs = expected != sizes
        odd = np.flatnonzero((expected[:, 0] > 0) & (differs[:, 0] | differs[:, 1]))
        if not len(odd):
            return
        found, wanted = ("{} by {}".format(*each[odd[0]]) for each in (sizes, expected))
        message = (
            f"{len(odd):,} of the detections' masks differ in size from the truth's, so they match nothing: "
            f"{self._how.name_detection(odd[0])} is {found} (height by width), not {wanted}. "
            "Resize masks to their image."
        )
        # At the right size, each mask that has pixels could have matched one object of its image.
        objects = np.bincount(object_images[object_images >= 0], minlength=last_image + 1)
        masks = np.bincount(detection_images[odd[self._found[odd].areas() > 0]], minlength=last_image + 1)
        is_harmless = np.minimum(objects, masks).sum() <= _NEGLIGIBLE_RECALL * objects.sum()
        (warn if is_harmless else stop)("mask-sizes-differ", message)


class BoundaryIoU(MaskIoU):
    """The smaller of the masks' IoU and that of their boundaries, which are the masks less their cores."""

    def _refine(
        self, ious: Array, found: Masks, objects: Unpacked, rows: Array, other_rows: Array, is_region: Array
    ) -> None:
        pairs = np.flatnonzero((ious > 0) & ~is_region)
        found, rows = distinct(found, rows[pairs])
        own, other_rows = _unpacked(found.checked(threads=1)), other_rows[pairs]
        core, other_core = _core(own), _core(objects)

        def shared(a: Unpacked, b: Unpacked) -> Array:
            return shared_pixels(a.spans, b.spans, rows, other_rows)

        on_both = (
            shared(own, objects) - shared(core, objects) - shared(own, other_core) + shared(core, other_core)
        )
        on_either = (own.areas - core.areas)[rows] + (objects.areas - other_core.areas)[other_rows] - on_both
        ious[pairs] = np.minimum(ious[pairs], on_both / on_either)


def _unpacked(masks: Masks) -> Unpacked:
    spans = masks.spans()
    return Unpacked(spans, masks.sizes, areas_of(spans))


def _core(masks: Unpacked) -> Unpacked:
    diagonals = np.sqrt((masks.sizes**2).sum(axis=1))
    depths = np.maximum(np.rint(_BOUNDARY_SHARE * diagonals), 1).astype(np.int64)
    spans = erode(masks.spans, masks.sizes[:, 0].copy(), depths)
    return Unpacked(spans, masks.sizes, areas_of(spans))


SEGM = IouType("segm", Masks, MaskIoU, "IoU")
BOUNDARY = IouType("boundary", Masks, BoundaryIoU, "boundary IoU", heeds_ignore=True)
