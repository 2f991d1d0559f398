"""Batches as an Evaluator keeps them, and pooling them into two tables, the same in any order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from detectval._arrays import Array, concat_ranges
from detectval._decisions import decide, stop
from detectval._shapes import IOU_TYPES, OPTIONAL_SHAPES, Shape
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._ids import ABSENT, Id, is_text, join_ids, positions
from detectval.data._lists import FileImages, has_nominal_sizes
from detectval.data._origin import Origin
from detectval.data._rows import columns_of, join_column
from detectval.detection._matching.similarity import PairSimilarity
from detectval.detection._ordering import group
from detectval.detection._protocols import PROTOCOLS, adapted
from detectval.detection._protocols.rules import Rules
from detectval.detection._scope import images_of, require_known_images, scope_of, with_fields_of
from detectval.errors import Decision, Notice, warn
from detectval.reading._iou_type import implied_iou_type, iou_types_of

# The arrays and shapes of a GroundTruth or a Detections. "image_ids" are positions among the batch's images.
Columns: TypeAlias = dict[str, Any]
ClassNames: TypeAlias = dict[Id, str | None]

# These shapes are kept even where boxes are scored, since `compute` scores by them if both sides have them.
ALWAYS_KEPT = tuple(field for field, shape in OPTIONAL_SHAPES.items() if shape.replaces_box)
FIELD = "fields."  # before the name of a column that is one of the table's fields
_ID_ORDERS: WeakKeyDictionary[Images, Array] = WeakKeyDictionary()


class Batch(NamedTuple):
    image_count: int
    image_ids: Array | None  # None if the images came without
    objects: Columns
    detections: Columns
    listed_images: Images | None = None  # all that the truth lists, with rows here or not
    declared_classes: ClassNames | None = None
    warnings: tuple[Notice, ...] = ()
    described_classes: Classes | None = None  # the truth's, if they have fields, as LVIS's do
    keypoint_sigmas: tuple[float, ...] = ()  # if the truth decides them, and not as the protocol would
    hides_bare_images: bool = False  # its form cannot name an image that has no detections
    reading: tuple[Decision, ...] = ()
    implied_iou_types: tuple[str, ...] = ()  # the shape, if any, that stands in the place of its boxes
    box_formats: tuple[str, ...] = ()  # what the objects' and the detections' four numbers were taken for


def batch_of_columns(
    truth: GroundTruth, found: Detections, rules: Rules, also_seen: Array | None = None
) -> Batch:
    """Make a batch of the images that have a row. A slice of a GroundTruth still lists all others."""
    listed = images_of(truth, found)
    object_images, found_images = (rows_in(listed, table.image_ids) for table in (truth, found))
    if found_images.min(initial=0) == ABSENT:
        require_known_images(found, listed)
    rows = [object_images, found_images, *([] if also_seen is None else [also_seen])]
    seen, places = np.unique(np.concatenate(rows), return_inverse=True)
    object_places, found_places, _ = np.split(places, [len(truth), len(truth) + len(found)])
    implied = implied_iou_type(truth, iou_types_of(found), has_boxes=found.origin.has_boxes)
    numbered = Images.make_unchecked(ids=np.arange(len(seen)), sizes=listed.sizes[seen])
    return checked_batch(
        truth.replace_unchecked(image_ids=object_places, images=numbered),
        found.replace_unchecked(image_ids=found_places),
        rules,
    )._replace(
        image_ids=listed.ids[seen],
        listed_images=listed,
        declared_classes=names_by_id(truth.classes) if truth.classes.declared else None,
        warnings=(*truth.warnings, *found.warnings),
        reading=(*truth.reading, *found.reading),
        implied_iou_types=(implied,) if implied else (),
        described_classes=truth.classes if truth.classes.fields else None,
    )


def checked_batch(truth: GroundTruth, found: Detections, rules: Rules) -> Batch:
    """Make a batch of tables whose images are numbered from 0, and refuse what scoring would."""
    field, sigmas = IOU_TYPES[rules.iou_type].shape.field, rules.keypoint_sigmas
    if field in OPTIONAL_SHAPES:
        scope, settled = adapted(scope_of(truth, found), rules)
        PairSimilarity(scope, settled, None, 1)
        sigmas = settled.keypoint_sigmas
    objects, detections = (
        _kept_columns(table, field, truth.images) | _kept_fields(table, rules) for table in (truth, found)
    )
    own_sigmas = () if sigmas == rules.keypoint_sigmas else sigmas
    formats = truth.origin.box_format, found.origin.box_format
    return Batch(
        len(truth.images), None, objects, detections, keypoint_sigmas=own_sigmas, box_formats=formats
    )


def _kept_columns(table: GroundTruth | Detections, field: str, images: Images) -> Columns:
    columns = {
        name: each
        for name, each in columns_of(table).items()
        if name in (field, *ALWAYS_KEPT) or name not in OPTIONAL_SHAPES
    }
    if isinstance(shapes := columns.get(field), Shape):
        columns[field] = shapes.compact(images.sizes[table.image_ids])
    return columns


def _kept_fields(table: GroundTruth | Detections, rules: Rules) -> Columns:
    """Return the fields that the protocol reads."""
    wanted = PROTOCOLS[rules.protocol].fields
    return {FIELD + name: column for name, column in table.fields.items() if name in wanted}


def _with_fields_apart(columns: Columns) -> Columns:
    fields = {name.removeprefix(FIELD): each for name, each in columns.items() if name.startswith(FIELD)}
    return {name: each for name, each in columns.items() if not name.startswith(FIELD)} | {"fields": fields}


def rows_in(listed: Images, ids: Array) -> Array:
    """Return `positions`, with the list sorted only once for all of its slices."""
    if is_text(ids) == is_text(listed.ids) and len(listed):
        if (order := _ID_ORDERS.get(listed)) is None:
            order = _ID_ORDERS[listed] = np.argsort(listed.ids)
        rows = order.take(np.searchsorted(listed.ids, ids, sorter=order), mode="clip")
        return np.where(listed.ids[rows] == ids, rows, ABSENT)
    return positions(ids, listed.ids)


def image_lists(batches: Iterable[Batch]) -> list[Images]:
    """Return the distinct lists of images. The slices of a data set share one."""
    return list(dict.fromkeys(batch.listed_images for batch in batches if batch.listed_images is not None))


def names_by_id(classes: Classes) -> ClassNames:
    ids = classes.ids.tolist()
    return dict(zip(ids, classes.names, strict=True)) if classes.named else dict.fromkeys(ids)


def pool(batches: Sequence[Batch], classes: Classes | None) -> tuple[GroundTruth, Detections]:
    """Join the batches, with each image once, in order of id. `classes` are those declared, if any."""
    counts = [batch.image_count for batch in batches]
    objects = _Side([batch.objects for batch in batches], counts, GroundTruth([], [], []))
    found = _Side([batch.detections for batch in batches], counts, Detections([], [], [], []))
    if batches and batches[0].image_ids is None:
        chosen = _in_order_of_content(objects, found)
        ids = np.arange(len(chosen))
    else:
        seen = join_ids([batch.image_ids for batch in batches if batch.image_ids is not None])
        chosen = _one_copy_of_each(seen, objects, found)
        ids = seen[chosen]
    object_columns = _with_fields_apart(objects.take(chosen, ids))
    described = next((batch.described_classes for batch in batches if batch.described_classes), None)
    if classes is None:  # a hierarchy's classes count even without boxes of their own
        known = [object_columns["class_ids"], *([described.ids] if described else [])]
        classes = Classes(np.unique(join_ids(known))).replace_unchecked(declared=False)
    truth = GroundTruth.make_unchecked(
        **object_columns,
        images=_all_images(ids, batches),
        classes=classes if described is None or classes.fields else with_fields_of(described, classes),
        warnings=tuple(sorted({notice for batch in batches for notice in batch.warnings})),
        reading=tuple(dict.fromkeys(chain(*sorted({batch.reading for batch in batches})))),
    )
    # With these, `evaluate` finds the shapes that stand in the place of the boxes.
    shapes = tuple({name: None for batch in batches for name in batch.implied_iou_types})
    truth_format, found_format = _box_formats(batches)
    truth = truth.replace_unchecked(origin=Origin(truth_format, shapes=shapes))
    # An image that came with no detections was run, so none can be missing.
    ran_on_all = not any(batch.hides_bare_images or batch.listed_images is not None for batch in batches)
    origin = Origin(found_format, shapes=shapes, has_boxes=not shapes, on_all_images=ran_on_all)
    return truth, Detections.make_unchecked(**_with_fields_apart(found.take(chosen, ids)), origin=origin)


def _box_formats(batches: Sequence[Batch]) -> list[str]:
    """Return what the boxes of each side were taken for, so that the checks can try other layouts."""
    used: tuple[set[str], ...] = set(), set()
    for batch in batches:
        for names, side, name in zip(
            used, (batch.objects, batch.detections), batch.box_formats, strict=False
        ):
            names.update([name] if len(side["boxes"]) else [])
    return [names.pop() if len(names) == 1 else "xywh" for names in used]


class _Side:
    """All objects or all detections. A copy is one arrival of an image; copies are numbered as they came."""

    def __init__(
        self, parts: list[Columns], image_counts: list[int], empty: GroundTruth | Detections
    ) -> None:
        firsts = np.cumsum([0, *image_counts])
        filled = [
            part | {"image_ids": part["image_ids"] + first}
            for part, first in zip(parts, firsts[:-1], strict=True)
            if len(part["boxes"])
        ]
        self.columns = _joined(filled) if filled else columns_of(empty)
        self.rows, self.starts = group(self.columns.pop("image_ids").astype(np.int32), int(firsts[-1]))
        self.sizes = np.diff(self.starts)

    def take(self, copies: Array, ids: Array) -> Columns:
        """Return the rows of these copies, under these image ids."""
        sizes = self.sizes[copies]
        rows = self.rows[concat_ranges(self.starts[copies], sizes)]
        taken = {
            name: column[rows] if isinstance(column, Shape) else column.take(rows, axis=0)
            for name, column in self.columns.items()
        }
        return taken | {"image_ids": np.repeat(ids, sizes)}

    def contents(self, copies: Array) -> list[tuple[bytes, ...]]:
        """Return a key for each copy, which is equal only if all its rows are."""
        columns = self.take(copies, copies)
        del columns["image_ids"]
        spans = list(pairwise([0, *np.cumsum(self.sizes[copies]).tolist()]))
        return list(zip(*(_bytes_by_span(columns[name], spans) for name in sorted(columns)), strict=True))


def _bytes_by_span(column: Array | Shape, spans: list[tuple[int, int]]) -> list[bytes]:
    if isinstance(column, Shape):
        fingerprints = column.fingerprints()
        return [b"".join(fingerprints[start:end]) for start, end in spans]
    content, row_size = column.tobytes(), column[:1].nbytes
    return [content[start * row_size : end * row_size] for start, end in spans]


def _joined(parts: list[Columns]) -> Columns:
    if any("areas" in part for part in parts):
        parts = [
            part if "areas" in part else part | {"areas": part["boxes"][:, 2:].prod(axis=1)} for part in parts
        ]
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: join_column([part[name] for part in parts]) for name in shared}


def _in_order_of_content(objects: _Side, found: _Side) -> Array:
    """Order images that have no ids by what they hold, since their order breaks ties of scores."""
    copies = np.arange(len(objects.sizes))
    keys = list(zip(found.contents(copies), objects.contents(copies), strict=True))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    # Without detections, whose scores hardly ever repeat, two images can well be alike.
    twins = sum(keys[one] == keys[other] for one, other in pairwise(order) if found.sizes[one])
    if twins:
        message = (
            f"{twins:,} of {len(keys):,} images repeat the objects and detections of another, and all are "
            "counted; if a sampler padded the data, give each target an image_id to count them once"
        )
        warn("identical-images", message)
    return np.array(order, np.intp)


def _one_copy_of_each(ids: Array, objects: _Side, found: _Side) -> Array:
    """Choose the fullest copy of each image. Copies can differ; content settles ties, not arrival."""
    distinct, chosen, images, counts = np.unique(
        ids, return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.flatnonzero(counts[images] > 1)
    if not len(repeats):
        return chosen
    sizes = (objects.sizes + found.sizes)[repeats].tolist()
    versions: dict[int, set[tuple[bytes, ...]]] = {}
    for _, labels, _, copy in sorted(
        zip(sizes, objects.contents(repeats), found.contents(repeats), repeats.tolist(), strict=True)
    ):
        chosen[images[copy]] = copy
        versions.setdefault(images[copy], set()).add(labels)

    message = f"{_images(distinct[counts > 1])} came more than once, and each counts once"
    decide("repeated-images", "counted-once", "evidence", f"{message}.")
    if clashes := sorted(image for image, labels in versions.items() if len(labels) > 1):
        message = (
            f"{_images(distinct[clashes])} came with different objects each time, and only one version would "
            "be "
            "scored; an id must name one image in the whole data set, not a place in a batch, all of an "
            "image's rows belong in one update, and reset() belongs between epochs"
        )
        stop("image-id-reused", message)
    return chosen


def _images(ids: Array) -> str:
    first = ids.item(0)
    return f"image {first!r}" if len(ids) == 1 else f"{len(ids):,} images, such as {first!r},"


def _all_images(seen: Array, batches: Sequence[Batch]) -> Images:
    """Return the images seen, and those that the batches' truths list, with all that is known of them."""
    lists = image_lists(batches)
    listed = join_ids([images.ids for images in lists])
    ids, firsts = np.unique(join_ids([listed, seen]), return_index=True)
    sizes = np.zeros((len(ids), 2))
    if lists:
        np.maximum.at(sizes, positions(listed, ids), np.concatenate([images.sizes for images in lists]))
    pooled = Images(ids, sizes=sizes).replace_unchecked(declared=all(images.declared for images in lists))
    if any(map(has_nominal_sizes, lists)):
        pooled = FileImages.make_unchecked(**vars(pooled), nominal=True)
    if not lists or firsts.max(initial=0) >= len(listed):
        return pooled
    rows = firsts.tolist()

    def column(parts: list[Any]) -> tuple[Any, ...]:
        values = list(chain.from_iterable(parts))
        return tuple([values[row] for row in rows])

    shared_fields = [name for name in lists[0].fields if all(name in images.fields for images in lists)]
    file_names, folders = [images.file_names for images in lists], {images.folder for images in lists}
    return pooled.replace_unchecked(
        file_names=None if None in file_names else column(file_names),
        folder=folders.pop() if len(folders) == 1 else None,
        fields={name: column([images.fields[name] for images in lists]) for name in shared_fields},
    )
