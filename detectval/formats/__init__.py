"""The table of formats, and finding the one that a path holds."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detectval._arrays import require_choice
from detectval.data import Detections, GroundTruth
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._folders import chosen_split, is_auxiliary, is_split, list_files, subfolders
from detectval.formats._format import BoxSource, Format, UnknownFormatError

# These are asked only about JSON, so that text files and tables do not wait for their imports.
_JSON_FORMATS = (
    "labelme",
    "label_studio",
    "createml",
    "crowdhuman",
    "bdd100k",
    "ultralytics_ndjson",
    "ultralytics_results",
)
# Each is a module of this folder that defines FORMAT. They are asked in this order, and imported only then,
# so that a COCO file waits for no other.
FORMATS = (
    "coco",
    "yolo",
    "cvat",
    "cvat_tracks",
    "voc",
    "dota",
    "darknet_data",
    "darknet_results",
    "kitti",
    "visdrone",
    "mot",
    "wider_face",
    "voc_results",
    *_JSON_FORMATS,
    "open_images",
    "table",
)
_WHOLE_SET_SUFFIXES = (
    ".json",
    ".jsonl",
    ".ndjson",
    ".gz",
    ".csv",
    ".tsv",
    ".parquet",
    ".pq",
    ".xlsx",
    ".odgt",
)


def format_named(name: str) -> Format:
    """Import and return the format of a module in FORMATS."""
    member: Format = importlib.import_module(f"{__name__}.{name}").FORMAT
    return member


def name_of(member: Format) -> str:
    """Return the format's name, as --format spells it."""
    return type(member).__module__.split(".")[2].replace("_", "-")


def recognise(
    given: Any, *, scored: bool, split: str | None = None, chosen: str | None = None, tracks: bool = False
) -> tuple[Format, BoxSource, str | None]:
    """Return the format of a path or a data frame, what to read, and the split if that is still to be chosen.

    `chosen` is the user's name for the format, which overrules what the content suggests.
    """
    if chosen is not None:
        require_choice(chosen, "the format", sorted(name.replace("_", "-") for name in FORMATS))
    if given is None or isinstance(given, GroundTruth | Detections):
        raise InputError(f"a path, a data frame or COCO's dicts are needed here, not {type(given).__name__}")
    if not is_path(given) and not hasattr(given, "columns"):
        return (
            format_named("coco"),
            BoxSource(Path("the results" if scored else "the ground truth"), scored, given),
            None,
        )
    if not is_path(given):
        source = BoxSource(Path("the data frame"), scored, given, tracks)
    elif os.path.exists(given):
        source = BoxSource(Path(given), scored, tracks=tracks)
    else:
        raise InputError(f"{given}: cannot be read: No such file or directory")
    member = format_named(chosen.replace("-", "_")) if chosen else next(_candidates(source), None)
    if member is not None and (split or source.is_folder) and member.has_splits(source):
        return member, source, split
    if source.is_folder and not scored and (part := _split_folder(source.path, split)):
        return recognise(part, scored=False, chosen=chosen, tracks=tracks)
    is_unknown_folder = source.is_folder and (
        member is None or (chosen in ("coco", "table") and not member.may_be(source))
    )
    if is_unknown_folder and (whole := _whole_set_file(source.path, split)):
        return recognise(whole[0], scored=scored, split=whole[1], chosen=chosen, tracks=tracks)
    # A folder of images has its labels elsewhere, and a detector that found nothing leaves an empty one.
    if member is None and source.is_folder and (not scored or all(map(is_auxiliary, source.files()))):
        return format_named("yolo"), source, split
    if member is None:
        cause = "holds no detections" if source.is_folder else "is in no known format"
        raise InputError(f"{source.path}: {cause}. {what_is_read(scored=scored)}")
    if split is not None:
        raise InputError(f"{source.path}: has no splits; --split is for a data.yaml or a data set's folder")
    return member, source, None


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _split_folder(folder: Path, split: str | None) -> Path | None:
    """Return the split's subfolder. Those of a COCO data set hold only its images."""
    parts = [name for name in subfolders(folder) if name == split or is_split(name)]
    parts = [name for name in parts if not set(map(suffix_of, list_files(folder / name))) <= IMAGE_SUFFIXES]
    return folder / chosen_split(folder, parts, split) if parts else None


def _whole_set_file(folder: Path, split: str | None) -> tuple[Path, str | None] | None:
    """Return the file that a folder stands for, and the split unless the file's name has settled it."""
    names = list_files(folder, _WHOLE_SET_SUFFIXES, deep=False)
    if not names and (folder / "annotations").is_dir():
        return _whole_set_file(folder / "annotations", split)
    # As in instances_val2017.json, which lies beside captions_val2017.json.
    names = [name for name in names if name.startswith("instances")] or names
    by_split = {name.partition(".")[0].rpartition("_")[2]: name for name in names}
    if names and len(by_split) == len(names) and (split in by_split or all(map(is_split, by_split))):
        return folder / by_split[chosen_split(folder, by_split, split)], None
    if len(names) > 1:
        raise UnknownFormatError(
            f"{folder}: is no known kind of folder; if one of its files, such as {names[0]}, holds the whole "
            "set, name that"
        )
    return (folder / names[0], split) if names else None


def _candidates(source: BoxSource) -> Iterator[Format]:
    """Yield the formats that recognise the source, and then those that it may be."""
    has_json = source.head.startswith(("[", "{")) or source.files(".json")
    names = [name for name in FORMATS if has_json or name not in _JSON_FORMATS]
    yield from (member for member in map(format_named, names) if member.recognises(source))
    last_resorts = dict.fromkeys(["table", *names])  # COCO would try any JSON at all
    yield from (member for member in map(format_named, last_resorts) if member.may_be(source))


def what_is_read(*, scored: bool) -> str:
    """Return a sentence that lists the formats of detections, or of ground truth."""
    members = map(format_named, FORMATS)
    titles = [each.title for each in members if (each.holds_detections if scored else each.holds_truth)]
    return f"{'Detections are' if scored else 'Ground truth is'} read from: {'; '.join(titles)}."
