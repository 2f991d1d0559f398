"""Run a model as `yolo val` does, so that Ultralytics' protocol gives the number that it prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval._decisions import decide
from detectval._opencv import import_opencv
from detectval._shapes import Masks
from detectval.data import GroundTruth
from detectval.data._ids import Id, positions
from detectval.data._rows import shapes_of
from detectval.detection._ordering import group
from detectval.detection._scope import without
from detectval.errors import InputError
from detectval.formats._images import read_size
from detectval.inference._detector import Detector
from detectval.inference._preprocessing import Size, place
from detectval.inference._spec import OPTIONS
from detectval.inference._tasks.segment import cells_of_pixels
from detectval.reading._iou_type import iou_types_of, with_shapes_for
from detectval.yolo import Letterbox

_PROTOCOLS = ("ultralytics", "ultralytics-8.3")
_BATCH = 16
_ORIENTED_THRESHOLD = 0.01
_CELL_SIZE = 4  # the input pixels across one cell of the prototypes
_OUTLINE_POINTS = 1000


def with_val_settings(detector: Detector, protocol: str, *, keeps_masks: bool = False) -> Detector:
    """Return an Ultralytics model with the settings of `yolo val`, wherever the user gave none.

    Other models and protocols are left as they are. `keeps_masks` says that the masks are used after scoring,
    so they keep the image's resolution.
    """
    spec, metadata = detector.spec, detector.model_metadata
    if protocol not in _PROTOCOLS or "task" not in metadata or spec.takes == "image" or spec.tile:
        return detector
    wanted: dict[str, Any] = {"clip": False}
    exported, (width, height) = metadata.get("args"), spec.input_size
    is_dynamic = isinstance(exported, dict) and exported.get("dynamic") and detector.takes_any_size
    if is_dynamic and spec.resize == "letterbox" and width == height:
        wanted["rect_batch"] = _BATCH
    if spec.task == "obb" and protocol == "ultralytics":
        wanted["score_threshold"] = _ORIENTED_THRESHOLD
    if spec.task == "segment":
        wanted["mask_grid"] = "image" if keeps_masks else "prototypes"
    wanted = {name: value for name, value in wanted.items() if getattr(detector.asked_spec, name) is None}
    for name, value in wanted.items():
        note = "the masks are saved, so they stay at the image's size, and their AP is not that of yolo val"
        question = OPTIONS[name].flag.partition("/")[0].removeprefix("--")
        decide(question, str(value).lower(), "default", note if value == "image" else "")
    return detector.adjusted(**wanted)


def group_by_canvas(detector: Detector, files: Sequence[Path]) -> Iterator[tuple[Detector, list[Path]]]:
    """Group the files by the input size that they are padded to, and yield each group with its detector.

    `yolo val` sorts a data set by shape, and pads each batch to the least size that holds all its images.
    """
    sizes: dict[Path, Size] = {}
    for path in sorted(files, key=str) if detector.spec.rect_batch else ():
        with suppress(InputError):  # a damaged image, or a video's frame
            sizes[path] = read_size(path)
    paths, step = list(sizes), detector.spec.rect_batch or 1
    order = np.argsort([height / width for width, height in sizes.values()])  # not stable, as in yolo val
    groups: dict[Size | None, list[Path]] = {None: [path for path in files if path not in sizes]}
    for start in range(0, len(paths), step):
        batch = [paths[row] for row in order[start : start + step]]
        groups.setdefault(detector.canvas_for([sizes[path] for path in batch]), []).extend(batch)
    yield from ((detector.adjusted(canvas=canvas), own) for canvas, own in groups.items() if own)


def on_prototype_grid(
    truth: GroundTruth, detector: Detector, paths: Mapping[Id, Path], sizes: Mapping[object, Size]
) -> GroundTruth:
    """Return the truth with its masks redrawn on the prototypes' grid, if the detector's masks are on it."""
    if detector.spec.mask_grid != "prototypes" or "segm" not in iou_types_of(truth):
        return truth
    truth = with_shapes_for(truth, "segm")
    masks = shapes_of(truth)[Masks.field]
    assert isinstance(masks, Masks)
    detector_of = {
        path: each for each, files in group_by_canvas(detector, list(set(paths.values()))) for path in files
    }
    images = without(truth.crowd, positions(truth.image_ids, truth.images.ids))
    by_image, starts = group(images, len(truth.images))
    parts, source, count = [masks], np.arange(len(truth)), len(masks)
    for image, image_id in enumerate(truth.images.ids.tolist()):
        if image_id in paths and len(rows := by_image[starts[image] : starts[image + 1]]):
            size, own = sizes[image_id], detector_of[paths[image_id]]
            source[rows], count = count + np.arange(len(rows)), count + len(rows)
            parts.append(_redrawn(masks[rows], place(size, own.spec, 1, own.canvas_for([size]))))
    return truth.replace_unchecked(masks=Masks.concatenate(parts)[source])


def _redrawn(masks: Masks, frame: Letterbox) -> Masks:
    """Return one image's masks in whole cells. A cell that several cover goes to the smallest."""
    cells = [_covered_cells(masks.polygons(row), frame) for row in range(len(masks))]
    owners = np.full(cells[0].shape, -1)
    for row in np.argsort([-int(each.sum()) for each in cells], kind="stable"):
        owners[cells[row]] = row
    columns, rows = (cells_of_pixels(frame, axis, owners.shape[1 - axis]) for axis in (0, 1))
    owners = owners[np.ix_(rows, columns)]
    return Masks.concatenate([Masks.from_pixels(owners[None] == row) for row in range(len(masks))])


def _covered_cells(rings: list[Array], frame: Letterbox) -> Array:
    """Return the cells that an outline covers, once OpenCV has drawn it on the input and shrunk that."""
    cv2, (width, height) = import_opencv(), frame.input_size
    pixels = np.zeros((height, width), np.uint8)
    for ring in rings:
        # Points are added along the edges first, and each is then cut to a whole pixel.
        closed, corners = np.vstack([ring, ring[:1]]) * frame.scale + frame.offset, np.arange(len(ring) + 1)
        along = np.union1d(corners, np.linspace(0, len(ring), max(_OUTLINE_POINTS - len(corners), 0)))
        points = np.column_stack([np.interp(along, corners, each) for each in closed.T])
        cv2.fillPoly(pixels, [points.astype(np.int32)], 1)
    return cv2.resize(pixels, (width // _CELL_SIZE, height // _CELL_SIZE)) > 0
