"""CVAT's XML for video, where a track has a shape on each frame that it crosses."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from detectval.errors import InputError
from detectval.formats._builder import BoxBuilder, finite_number, warn_of_skipped
from detectval.formats._format import BoxSource, Format, ReadOptions
from detectval.formats._images import with_file_names
from detectval.formats._raw_boxes import RawBoxes
from detectval.formats._tracks import with_frames
from detectval.formats._xml import parse_flag, parse_xml, root_tag
from detectval.formats.cvat import add_shape, has_tracks, in_split, label_names

_MOST_FRAMES = 10_000_000


class CvatTracks(Format):
    title = "CVAT XML for video"
    holds_detections = True

    def recognises(self, source: BoxSource) -> bool:
        return len(source.files(".xml")) < 2 and root_tag(source) == "annotations" and has_tracks(source)

    def has_splits(self, source: BoxSource) -> bool:
        return re.search("<subsets>|<track [^>]*subset=", source.sample(".xml").head) is not None

    def read(self, source: BoxSource, options: ReadOptions) -> RawBoxes:
        source = source.sample(".xml")
        root, builder, skipped = parse_xml(str(source.path)), BoxBuilder(source), []
        if root.find("image") is not None:
            raise InputError(f"{source.path}: holds both images and tracks; export it as one or the other")
        tracks = in_split(source, root.findall("track"), options)
        task = _task_of(source.path, root, tracks)
        frames = _frames(source.path, task)
        shapes = _shapes_by_frame(source.path, tracks, frames)
        size = [root.findtext(f"meta/original_size/{side}") for side in ("width", "height")]
        size = (
            [task.findtext(f"original_size/{side}") for side in ("width", "height")] if not size[0] else size
        )
        numbers = sorted({*frames, *shapes})
        for frame in numbers:
            builder.add_image(str(source.path), f"frame_{frame:06}", *size)
            for place, track, shape in shapes.get(frame, ()):
                if not add_shape(builder, place, track.get("label", ""), shape, track.get("id")):
                    skipped.append(shape.tag)
        warn_of_skipped(source, skipped)
        beside = source.path.parent / "images"
        images = builder.images(options.images or (beside if beside.is_dir() else None))
        images = with_file_names(images).replace_unchecked(
            ids=np.array(numbers, np.int64), declared=bool(frames)
        )
        video = task.findtext("name") or source.path.stem
        return builder.build(with_frames(images, [video] * len(numbers), numbers), label_names(root))


FORMAT = CvatTracks()


def _task_of(path: Path, root: Element, tracks: list[Element]) -> Element:
    """Return the element that describes the video, and fail if the tracks are on several.

    What the file says of the video. Each of a project's videos has frames of the same names.
    """
    used = {track.get("task_id") for track in tracks} - {None}
    if len(used) > 1:
        raise InputError(
            f"{path}: holds the tracks of {len(used)} videos; choose a subset that has one with --split, or "
            "export each task by itself"
        )
    tasks = [
        *root.iterfind("meta/task"),
        *root.iterfind("meta/job"),
        *root.iterfind("meta/project/tasks/task"),
    ]
    return next((task for task in tasks if not used or task.findtext("id") in used), Element("task"))


def _frames(path: Path, task: Element) -> range:
    """Return the numbers of the video's frames; none if the file does not say."""
    if not task.findtext("stop_frame"):
        return range(0)
    start, stop = (
        _frame(task.findtext(tag) or "0", f"{path}: <{tag}>") for tag in ("start_frame", "stop_frame")
    )
    step = re.search(r"step\s*=\s*([1-9][0-9]{0,8})", task.findtext("frame_filter") or "")
    return range(start, stop + 1, int(step[1]) if step else 1)


def _frame(text: str | None, place: str) -> int:
    value = finite_number(text, place, "the frame")
    if value % 1 or not 0 <= value <= _MOST_FRAMES:
        raise InputError(f"{place}: the frame must be a whole number from 0 to {_MOST_FRAMES:,}")
    return int(value)


def _shapes_by_frame(
    path: Path, tracks: list[Element], frames: range
) -> dict[int, list[tuple[str, Element, Element]]]:
    """Return the place, track and shape of each object, by frame. Fail if a track has a gap."""
    shapes = defaultdict(list)
    for track in tracks:
        place, following = f"{path}: track {track.get('id')}", None
        for frame, shape in sorted(
            ((_frame(each.get("frame"), place), each) for each in track if each.tag != "attribute"),
            key=lambda pair: pair[0],
        ):
            if frames and following is not None and following < frame:
                raise InputError(
                    f"{place}: has no shape on frame {following}, and is not marked `outside` there. CVAT "
                    "fills in the frames between keyframes when it exports; export the file from it"
                )
            is_outside = parse_flag(shape.get("outside"), place, "outside")
            following = None if is_outside else frame + frames.step
            if not is_outside:
                shapes[frame].append((f"{place}, frame {frame}", track, shape))
    return shapes
