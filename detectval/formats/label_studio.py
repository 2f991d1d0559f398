"""Label Studio's JSON and JSON-MIN exports. Annotations are the truth, and predictions the detections."""

from __future__ import annotations

import base64
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

from msgspec import Struct

from detectval._decisions import decide, stop
from detectval.data.internal import IMAGE_SUFFIXES, suffix_of
from detectval.errors import InputError
from detectval.formats._disk.source import Source
from detectval.formats._format import Format, Request
from detectval.formats._sheets.builder import SheetBuilder, warn_of_skipped
from detectval.formats._sheets.drawn_shapes import NamedPoints
from detectval.formats._sheets.json_records import json_files, keys_in, typed, values_in
from detectval.formats._sheets.label_studio_regions import Region, add_regions, regions_of
from detectval.formats._sheets.sheet import Sheet

_UPLOADED = re.compile(r"^/?(data/)?upload/([0-9]+/)?")
_BUCKET_OR_HOST = re.compile(r"^[\w+-]+://[^/]*")


class _Annotation(Struct):
    """A prediction has the same form."""

    result: list[dict[str, Any]] | None = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    created_at: str | float | None = None
    updated_at: str | float | None = None


class _Version(NamedTuple):
    """What one annotator, or one model, made of an image."""

    rank: tuple[bool, str]  # the highest is read
    regions: list[Region]


class LabelStudio(Format):
    title = "Label Studio (JSON or JSON-MIN)"
    holds_detections = True

    def recognises(self, source: Source) -> bool:
        keys = keys_in(source)
        is_task = "data" in keys and bool(keys & {"annotations", "completions", "predictions"})
        is_full = {"result", "from_name"} <= keys or (
            is_task and bool(keys & {"result", "drafts", "project"})
        )
        is_region = "original_width" in keys and bool(
            keys & {"rectanglelabels", "polygonlabels", "annotator"}
        )
        return is_full or is_region or {"annotator", "annotation_id"} <= keys

    def read(self, source: Source, request: Request) -> Sheet:
        images = _versions_by_image(source)
        chosen = {
            name: max(reversed(each), key=lambda version: version.rank)
            for name, each in images.items()
            if each
        }
        if images and not chosen:
            raise InputError(
                f"{source.path}: no task has {'a prediction' if source.scored else 'an annotation'}"
            )
        # Predictions often come without the image's size.
        in_pixels = all(each.size is not None for version in chosen.values() for each in version.regions)
        content, skipped = SheetBuilder(source), list[str]()
        keypoints = NamedPoints(request.iou_type == "keypoints")
        for name in images:
            regions = chosen[name].regions if name in chosen else []
            content.add_image(
                str(source.path), name, *next(filter(None, (each.size for each in regions)), ())
            )
            skipped += add_regions(content, regions, keypoints, in_pixels=in_pixels)
        keypoints.put_in_order(content.unread)
        warn_of_skipped(source, skipped)
        _check_versions(source, images)
        return replace(content.sheet(content.images(request.images)), normalised=not in_pixels)


FORMAT = LabelStudio()


def _versions_by_image(source: Source) -> dict[str, list[_Version]]:
    """JSON-MIN has a record for each annotation, so an image may come several times."""
    images: dict[str, list[_Version]] = {}
    for file in json_files(source):
        for index, value in enumerate(values_in(file)):
            record = typed(place := f"{file}: record {index}", value, dict[str, Any])
            if "result" in record and isinstance(record.get("task"), dict):  # as a target storage has it
                record = record["task"] | {"annotations": [record]}
            is_full = isinstance(record.get("data"), dict)
            name = _image_name(place, record["data"] if is_full else record)
            versions = _of_task(place, record, source.scored) if is_full else _of_short_record(place, record)
            images.setdefault(name, []).extend(versions)
    return images


def _of_task(place: str, task: dict[str, Any], scored: bool) -> list[_Version]:
    key = "predictions" if scored else "completions" if "completions" in task else "annotations"
    if any(isinstance(each, int) for each in typed(f"{place}, {key}", task.get(key) or [], list[Any])):
        raise InputError(
            f"{place}: has only the ids of its {key}; export the tasks with the {key} themselves"
        )
    return [
        _Version(
            (bool(each.ground_truth), str(each.updated_at or each.created_at or "")),
            regions_of(place, each.result or []),
        )
        for each in typed(f"{place}, {key}", task.get(key) or [], list[_Annotation])
        if not each.was_cancelled and not each.skipped
    ]


def _of_short_record(place: str, record: dict[str, Any]) -> list[_Version]:
    lists = (each for each in record.values() if isinstance(each, list))
    results = [{"value": each} | each for values in lists for each in values if isinstance(each, dict)]
    if not results and "annotation_id" in record and not record["annotation_id"]:
        return []
    return [_Version((False, str(record.get("updated_at") or "")), regions_of(place, results))]


def _image_name(place: str, data: dict[str, Any]) -> str:
    """The project's settings say which key is the image's, and they are not exported."""
    names = {key: _file_in(value) for key, value in data.items() if isinstance(value, str)}
    pictures = {name: key for key, name in names.items() if suffix_of(name) in IMAGE_SUFFIXES}
    if name := names.get("image") or (len(pictures) == 1 and next(iter(pictures))):
        return name
    found = f"several, under {', '.join(pictures.values())}" if pictures else "none"
    raise InputError(f"{place}: must name one image, or have the key `image`, but it has {found}")


def _file_in(address: str) -> str:
    """Local files, uploads and files in a cloud each have a form of address."""
    if not address.startswith("/") and "://" not in address:
        return address
    path, _, query = address.partition("?")
    options = parse_qs(query.replace("+", "%2B"))
    if "local-files" in path and "d" in options:
        return options["d"][0]
    with suppress(KeyError, ValueError):
        path = base64.urlsafe_b64decode(options["fileuri"][0]).decode()
    return _UPLOADED.sub("", unquote(_BUCKET_OR_HOST.sub("", path))).lstrip("/")


def _check_versions(source: Source, images: dict[str, list[_Version]]) -> None:
    if not source.scored and (bare := [name for name, versions in images.items() if not versions]):
        message = (
            f"{source.path}: {len(bare):,} of the {len(images):,} tasks have no annotation, or only skipped "
            f"ones, such as {bare[0]}. They would count as background, where every detection is a false "
            "alarm. Filter them out before you export."
        )
        stop("unfinished-tasks", message)
    several = [name for name, each in images.items() if len(each) > 1 and sum(v.rank[0] for v in each) != 1]
    if several:
        kind = "predictions" if source.scored else "annotations"
        fix = "Export one model's alone." if source.scored else "To choose another, mark it as ground truth."
        message = (
            f"{source.path}: {len(several):,} of the images have several {kind}, such as {several[0]}. The "
            f"latest of each is read. {fix}"
        )
        decide(kind, "latest", "default", message)
