"""Which format a path holds. Readers are imported when needed, so that COCO files wait for none."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from detectval._files import reading
from detectval.errors import InputError
from detectval.io._names import YAML_SUFFIXES
from detectval.io._paths import list_files, suffix_of

if TYPE_CHECKING:
    from detectval.io._sheet import Sheet

Kind = Literal["coco", "yaml", "text", "xml", "table"]

_BY_SUFFIX: dict[str, Kind] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".gz"), "coco"),
    **dict.fromkeys((".csv", ".tsv", ".parquet", ".pq"), "table"),
    **dict.fromkeys(YAML_SUFFIXES, "yaml"),
    ".txt": "text",
    ".xml": "xml",
}
_DATA_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_HEAD_BYTES = 256


def recognise(path: Path, *, scored: bool) -> tuple[Kind, Path]:
    """The format, and the file or folder to read: a data set's folder stands for its data.yaml."""
    if not os.path.exists(path):
        raise InputError(f"{path}: cannot be read: No such file or directory")
    if path.is_dir():
        return _in_folder(path, scored)
    kind = _BY_SUFFIX.get(suffix_of(path))
    if kind in (None, "text") and (not path.is_file() or _starts_like_json(path)):
        return "coco", path
    if kind is None:
        raise InputError(
            f"{path}: is in no known format; give a folder, or a file ending in {', '.join(_BY_SUFFIX)}"
        )
    return kind, path


def _starts_like_json(path: Path) -> bool:
    with reading(path), open(path, "rb") as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", "ignore").lstrip().startswith(("[", "{"))


def _in_folder(folder: Path, scored: bool) -> tuple[Kind, Path]:
    own = list_files(folder, _BY_SUFFIX, deep=False)
    if not scored and (data := [name for name in own if name.lower() in _DATA_FILES]):
        return "yaml", folder / data[0]
    if (folder / "labels").is_dir():
        return "text", folder
    suffixes = set(map(suffix_of, list_files(folder, (".txt", ".xml"))))
    if suffixes:
        return "xml" if ".xml" in suffixes else "text", folder
    whole = [name for name in own if _BY_SUFFIX[suffix_of(name)] != "yaml"]
    if len(whole) == 1:
        return _BY_SUFFIX[suffix_of(whole[0])], folder / whole[0]
    if whole:
        raise InputError(f"{folder}: holds no .txt or .xml files; name one of its files, such as {whole[0]}")
    if scored and any(not name.startswith(".") for name in os.listdir(folder)):
        raise InputError(f"{folder}: holds no detections: no .txt, .xml, .json or table file")
    return "text", folder  # a folder of images, or the empty output of a detector that found nothing


def read_truth_sheet(
    kind: Kind, path: Path, split: str | None, images: Path | None, box_format: str | None
) -> Sheet:
    if kind == "xml":
        from detectval.io._xml import read_xml

        return read_xml(path, scored=False, split=split, images=images)
    if kind == "table":
        from detectval.io._table import read_box_table

        return read_box_table(path, scored=False, box_format=box_format, images=images)
    from detectval.io import _yolo

    if kind == "yaml":
        return _yolo.read_data_yaml(path, split, images, box_format)
    if path.is_dir():
        return _yolo.read_label_folder(path, split, images, box_format)
    return _yolo.read_text_file(path, images, box_format)


def read_detection_sheet(
    kind: Kind, path: Path, box_format: str | None, score_column: str | None, keypoint_values: int
) -> Sheet:
    if kind == "yaml":
        raise InputError(f"{path}: a data.yaml describes ground truth, which comes first; it has no scores")
    if kind == "xml":
        from detectval.io._xml import read_xml

        return read_xml(path, scored=True)
    if kind == "table":
        from detectval.io._table import read_box_table

        return read_box_table(path, scored=True, box_format=box_format)
    from detectval.io._text_rows import RowReader
    from detectval.io._yolo import read_predictions

    return read_predictions(path, RowReader(True, score_column, keypoint_values), box_format)
