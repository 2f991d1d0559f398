"""Parsed detections, put in pixels and under the truth's ids for images and classes."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide, settle, stop
from detectval._files import PathLike
from detectval._shapes import Masks
from detectval.data import Classes, Detections, GroundTruth, Images
from detectval.data._ids import ABSENT, distinct, is_text, positions
from detectval.data._lists import FileImages, has_nominal_sizes, in_order, starts_with_background
from detectval.data._origin import Numbering, Origin
from detectval.data._rows import to_xywh
from detectval.errors import InputError, suppress_warnings
from detectval.formats._format import ReadOptions
from detectval.formats._images import misstated_sizes, sizes_of
from detectval.formats._names import names_file_in, read_names
from detectval.formats._raw_boxes import RawBoxes, Results
from detectval.reading._boxes import settle_layout
from detectval.reading._classes import ClassJoin
from detectval.reading._images import are_all_known, join_images, require_real_sizes
from detectval.reading._merging import unmerged
from detectval.reading._numbering import settle_classes, ultralytics_numbering
from detectval.reading._overlaps import OverlapSample


def from_results(results: Results, options: ReadOptions, truth: GroundTruth) -> Detections:
    """Join COCO results. Their standard leaves nothing open, but Ultralytics' predictions.json does."""
    found, path = results.detections, results.path
    box_format = settle("box-format", user=options.box_format, file="xywh", default="xywh")
    if box_format != "xywh":
        found = found.replace_unchecked(boxes=to_xywh(found.boxes, box_format))
    image_ids = found.image_ids
    if results.images is not None or results.by_ultralytics or not are_all_known(image_ids, truth.images):
        ids, firsts, rows = distinct(image_ids)
        own = _listed_images(ids, results)
        image_ids = join_images(path, own, truth.images, lambda row: results.place(firsts[row]))[1][rows]
    require_real_sizes(path, truth.images, image_ids)

    def overlaps() -> tuple[OverlapSample, Array]:
        sample = OverlapSample(truth, image_ids, found.scores)
        return sample, sample.overlaps(found.boxes[sample.rows])

    join, labels = ClassJoin(path, truth, results.place), found.class_ids
    written = Numbering(labels, labels, results.classes, options.names, "id")
    if results.by_ultralytics:
        written = replace(written, usual=ultralytics_numbering(labels, truth, options.names))
        class_ids = settle_classes(join, written, options.class_ids, overlaps, expected="index+1")
    else:
        # Where stems stand for image ids, the writer has seen none of the truth's ids.
        has_stems = isinstance(truth.images, FileImages) or is_text(found.image_ids) != is_text(
            truth.images.ids
        )
        class_ids = settle_classes(join, written, options.class_ids, overlaps if has_stems else None)
    numbering = replace(written, joined=class_ids)
    origin = Origin(box_format, "assumed", numbering, shapes=results.shapes, has_boxes=results.has_boxes)
    return found.replace_unchecked(image_ids=image_ids, class_ids=class_ids, origin=origin)


def from_raw_boxes(raw: RawBoxes, options: ReadOptions, truth: GroundTruth) -> Detections:
    """Join the rows of any other format."""
    used, firsts, among_used = distinct(raw.image_rows)
    own = raw.images.take(used)
    rows, ids = join_images(raw.path, own, truth.images, lambda row: raw.place(firsts[row]))
    image_ids = ids[among_used]
    needs_sizes = raw.normalised and not has_nominal_sizes(truth.images)
    sizes = raw.images.sizes.copy()
    sizes[used] = _sizes(own, rows, truth.images, read=needs_sizes)
    if not raw.normalised:
        require_real_sizes(raw.path, truth.images, ids)
    elif needs_sizes and (unsized := ~sizes[used].all(axis=1) & (rows != ABSENT)).any():
        raise InputError(
            f"{raw.place(firsts[unsized.argmax()])}: the box is in fractions of the image's size, which "
            "the ground truth does not give; name the images' folder with --images"
        )
    raw = _settle_score_column(raw, sizes, truth, image_ids)
    assert raw.scores is not None
    sample = cache(partial(OverlapSample, truth, image_ids, raw.scores))
    box_format = settle_layout(raw, sizes, options.box_format, sample)
    columns = raw.geometry(sizes, box_format, options.iou_type)

    def overlaps() -> tuple[OverlapSample, Array]:
        return sample(), sample().overlaps(columns["boxes"][sample().rows])

    if raw.normalised and (misstated := misstated_sizes(truth.images, rows[rows != ABSENT])):
        _check_stated_sizes(raw.path, truth.images, misstated, columns["boxes"], image_ids, sample())
    join = ClassJoin(raw.path, truth, raw.place)
    written = Numbering(raw.labels, raw.labels, raw.classes, options.names, raw.numbering)
    if options.names is None and options.class_ids is None and (beside := _names_beside(raw, truth)):
        written = _settle_names(join, written, *beside, *overlaps())
    # Positions may or may not count a class that no object has.
    has_spare_class = bool(truth.origin.parent_classes) or starts_with_background(truth.classes)
    is_open = raw.numbering.startswith("id") or has_spare_class
    class_ids = settle_classes(join, written, options.class_ids, overlaps if is_open else None)
    # An empty file says that its image was run. A file of frames says nothing of those that it lacks.
    has_file_for_each = len(raw.images) >= len(truth.images) and "frame" not in raw.images.fields
    origin = raw.origin(box_format, replace(written, joined=class_ids))
    return Detections.make_unchecked(
        **columns,
        areas=columns[Masks.field].areas() if Masks.field in columns else None,
        scores=raw.scores,
        fields=dict(raw.fields),
        class_ids=class_ids,
        image_ids=image_ids,
        origin=replace(origin, on_all_images=has_file_for_each),
    )


def _listed_images(ids: Array, results: Results) -> Images:
    if results.images is None or not results.images.file_names:
        return Images(ids, file_names=list(map(str, ids.tolist())) if results.by_ultralytics else None)
    rows = positions(ids, results.images.ids)
    return Images(ids) if (rows == ABSENT).any() else results.images.take(rows)


def _sizes(own: Images, rows: Array, truth: Images, *, read: bool) -> Array:
    """Return the size of each of `own`: the truth's, if it has one. With `read`, image files may give it."""
    sizes, known = own.sizes.copy(), rows != ABSENT
    stated = (sizes_of(truth, rows[known]) if read else truth.sizes)[rows[known]]
    sizes[known] = stated if has_nominal_sizes(truth) else np.where(stated > 0, stated, sizes[known])
    return sizes


def _settle_score_column(raw: RawBoxes, sizes: Array, truth: GroundTruth, image_ids: Array) -> RawBoxes:
    """Choose among the alternatives, of which the first is the format's convention."""
    if not raw.alternatives:
        return raw
    usual, fits = next(iter(raw.alternatives)), {}
    for answer, each in raw.alternatives.items():
        assert each.scores is not None
        sample = OverlapSample(truth, image_ids, each.scores)
        sampled = replace(each, boxes=each.boxes[sample.rows], image_rows=each.image_rows[sample.rows])
        boxes = to_xywh(sampled.in_pixels(sizes), each.box_format or each.usual_format or "xywh")
        fits[answer] = sample.fit(sample.overlaps(boxes))
    return raw.alternatives[
        settle("score-column", evidence=lambda: sample.winner(fits, usual), default=usual)
    ]


def _check_stated_sizes(
    path: PathLike,
    images: Images,
    measured: dict[int, tuple[int, int]],
    boxes: Array,
    image_ids: Array,
    sample: OverlapSample,
) -> None:
    """Stop unless the overlaps show that the labels were drawn at the stated sizes, not at the files'."""
    sizes = images.sizes.copy()
    sizes[list(measured)] = list(measured.values())
    boxes, rows = boxes[sample.rows], positions(image_ids[sample.rows], images.ids)
    rescaled = boxes * np.tile(sizes[rows] / np.maximum(images.sizes[rows], 1), 2)
    row, size = next(iter(measured.items()))
    name = images.file_names[row] if images.file_names else images.ids.item(row)
    example = "{!r} is said to be {:g} x {:g}, but its file is {} x {}".format(
        name, *images.sizes[row], *size
    )
    if sample.beats(sample.fit(sample.overlaps(boxes)), sample.fit(sample.overlaps(rescaled))):
        decide(
            "image-sizes", "stated", "evidence", f"The boxes fit the sizes that the truth states. {example}."
        )
        return
    cause = ": width and height are swapped, as by an EXIF turn" * (size[::-1] == tuple(images.sizes[row]))
    stop(
        "image-sizes-differ",
        f"{path}: its fractions are scaled by the sizes that the ground truth states, and for "
        f"{len(measured):,} of the images the file's size differs. {example}{cause}. Correct the sizes.",
    )


def _names_beside(raw: RawBoxes, truth: GroundTruth) -> tuple[Path, Classes] | None:
    """Return a list of names that lies beside a folder of numbered rows, unless the truth has that order."""
    if raw.classes is not None or is_text(raw.labels) or not len(raw.labels):
        return None
    with suppress(InputError):  # nobody asked for this file
        if truth.classes.named and os.path.isdir(raw.path):
            file = names_file_in(Path(os.path.abspath(raw.path)).parent)
            names = file and read_names(file)
            if (
                file
                and names
                and (is_text(truth.classes.ids) or names.names != in_order(unmerged(truth).classes).names)
            ):
                return file, names
    return None


def _settle_names(
    join: ClassJoin, written: Numbering, file: Path, names: Classes, sample: OverlapSample, overlaps: Array
) -> Numbering:
    """Decide whether that list is the detector's."""
    fits = {"truth": 0.0}
    for answer, each in (("truth", None), (file.name, names)):
        with suppress(InputError), suppress_warnings():
            ids = join.ids_of(written.written[sample.rows], None, each, None, written.usual)[0]
            fits[answer] = sample.fit(overlaps, ids)
    if file.name not in fits:
        return written
    if (best := sample.winner(fits, None)) is None and fits[file.name] > fits["truth"]:
        stop(
            "class-numbering",
            f"{join.path}: {file} may be the detector's list of classes, as it fits the ground truth a "
            f"little better. If it is, pass --names {file}; if not, --class-ids index.",
        )
    note = f"The classes follow the list in {file.name}." * (best == file.name)
    decide("names", best or "truth", "evidence" if best else "default", note)
    return replace(written, names=names) if best == file.name else written
