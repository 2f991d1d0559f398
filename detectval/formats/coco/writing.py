"""COCO data sets and results. The text is ASCII, since pycocotools reads it in the locale's encoding."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from detectval._arrays import Array, require_kind, require_path
from detectval._document import plain
from detectval._files import PathLike, write_atomically
from detectval.data import Classes, Detections, GroundTruth
from detectval.data._file_names import suffix_of
from detectval.data._ids import Id, is_text, positions
from detectval.data._lists import FileImages
from detectval.data._rows import shapes_of
from detectval.errors import InputError
from detectval.formats.coco.shapes import KEYS_BY_SHAPE
from detectval.formats.coco.truth import is_lvis

_ROWS_AT_ONCE = 10_000  # a dict a row takes many times the memory of its text


def write_detections(path: PathLike, detections: Detections) -> None:
    """Write detections as COCO results.

    Parameters
    ----------
    path
        The file to write. It holds one list, or a record on each line if the name ends in .jsonl, and is
        compressed if the name ends in .gz.
    detections
        Masks are written as `segmentation`, poses as `keypoints`, oriented boxes as `poly`, and the field
        `track_id` under that name.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import detectval as dv
    >>> found = dv.Detections([[10, 20, 40, 60]], [0.5], [3], [1], box_format="xyxy")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dv.io.write_detections(f"{folder}/results.json", found)
    ...     print(pathlib.Path(folder, "results.json").read_text().strip())
    [{"image_id": 1, "category_id": 3, "bbox": [10.0, 20.0, 30.0, 40.0], "score": 0.5}]
    """
    require_path(path, "path")
    require_kind(detections, "detections", Detections, "a Detections")
    write_results(path, detections, class_names={}, file_names={})


def write_results(
    path: PathLike, detections: Detections, *, class_names: Mapping[Id, str], file_names: Mapping[Id, str]
) -> None:
    """Write COCO results, with the names that the ids stand for where no truth tells them."""
    lines = map(_encode, _results(detections, class_names, file_names))
    if suffix_of(str(path).lower().removesuffix(".gz")) in (".jsonl", ".ndjson") and len(detections):
        _write(path, "\n".join(lines))
    else:
        _write(path, "[" + ",\n".join(lines) + "]")


def _results(
    detections: Detections, class_names: Mapping[Id, str], file_names: Mapping[Id, str]
) -> Iterator[dict[str, Any]]:
    for start in range(0, len(detections), _ROWS_AT_ONCE):
        part = detections[start : start + _ROWS_AT_ONCE]
        columns = {
            "image_id": part.image_ids.tolist(),
            "category_id": part.class_ids.tolist(),
            "bbox": part.boxes.tolist(),
            "score": part.scores.tolist(),
        }
        if class_names:
            columns["category_name"] = [class_names.get(each, str(each)) for each in columns["category_id"]]
        if file_names:
            columns["file_name"] = [file_names[each] for each in columns["image_id"]]
        yield from _records(columns | _shape_values(part, scored=True) | _track_values(part))


def write_dataset(path: Path, truth: GroundTruth) -> None:
    """Write ground truth as one COCO file."""
    images, classes = truth.images, truth.classes
    image_ids = _coco_ids(images.ids, are_names=isinstance(images, FileImages))
    class_ids = _coco_ids(classes.ids, are_names=tuple(classes.ids.tolist()) == classes.names)
    widths, heights = (
        [int(side) if side.is_integer() else side for side in sides] for sides in images.sizes.T.tolist()
    )
    names = images.file_names or list(map(str, images.ids.tolist()))
    annotations = {
        "id": range(1, len(truth) + 1),  # pycocotools takes the id 0 for "no match"
        "image_id": [image_ids[row] for row in positions(truth.image_ids, images.ids).tolist()],
        "category_id": [class_ids[row] for row in positions(truth.class_ids, classes.ids).tolist()],
        "bbox": truth.boxes.tolist(),
        "area": truth.areas.tolist(),
        "iscrowd": truth.crowd.astype(int).tolist(),
        **({"ignore": truth.difficult.astype(int).tolist()} if is_lvis(images) else {}),
        **_shape_values(truth, scored=False),
        **_track_values(truth),
    }
    image_fields = _with_class_ids(images.fields, classes, class_ids)
    image_fields |= {"id": image_ids, "file_name": names, "width": widths, "height": heights}
    categories = _records({"id": class_ids, "name": classes.names, **_class_fields(truth)})
    try:
        dataset = {
            "info": {},
            "images": plain(list(_records(image_fields))),
            "annotations": list(_records(annotations)),
            "categories": [
                {key: value for key, value in each.items() if value is not None} for each in categories
            ],
        }
        _write(path, _encode(dataset))
    except RecursionError as error:
        raise InputError(
            f"{path}: cannot be written: a field of an image or class is nested too deeply"
        ) from error


def _coco_ids(ids: Array, *, are_names: bool) -> list[Id]:
    """Return the ids to write. Most tools want numbers, so ids that only repeat a name are replaced."""
    return list(range(1, len(ids) + 1)) if are_names and is_text(ids) else ids.tolist()


def _with_class_ids(fields: Mapping[str, Sequence[Any]], classes: Classes, ids: list[Id]) -> dict[str, Any]:
    """Return the images' fields with lists of classes, such as LVIS's, under the ids that are written."""
    renamed = dict(zip(classes.ids.tolist(), ids, strict=True))
    return {
        key: [each and [renamed.get(id_, id_) for id_ in each] for each in values]
        if key.endswith("_category_ids") and ids != list(renamed)
        else values
        for key, values in fields.items()
    }


def _class_fields(truth: GroundTruth) -> dict[str, Sequence[Any]]:
    """Return the classes' other keys.

    Tools that train on poses take the number of points from the list of their names.
    """
    fields = dict(truth.classes.fields)
    if truth.keypoints is not None and "keypoints" not in fields:
        fields["keypoints"] = [list(map(str, range(truth.keypoints.shape[1])))] * len(truth.classes)
    return fields


def _shape_values(table: GroundTruth | Detections, *, scored: bool) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for kind, keys in KEYS_BY_SHAPE.items():
        if (shape := shapes_of(table).get(kind.field)) is not None:
            values = keys.to_values(shape, scored=scored) | values
    return values


def _track_values(table: GroundTruth | Detections) -> dict[str, list[Id]]:
    return {"track_id": table.fields["track_id"].tolist()} if "track_id" in table.fields else {}


def _records(columns: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _write(path: PathLike, text: str) -> None:
    content = f"{text}\n".encode()
    if suffix_of(path) == ".gz":
        import gzip

        content = gzip.compress(content, compresslevel=6, mtime=0)
    write_atomically(path, content)


def _plain(value: Any) -> Any:
    """Return a part of a mask as JSON can hold it: run lengths may be bytes, and numbers NumPy's."""
    return value.decode("ascii") if isinstance(value, bytes) else value.tolist()


_encode = json.JSONEncoder(default=_plain).encode
