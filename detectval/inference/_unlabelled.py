"""A detector over images or a video that have no labels."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._document import document
from detectval._files import PathLike, protect
from detectval.data import Detections
from detectval.data._file_names import IMAGE_SUFFIXES, suffix_of
from detectval.data._ids import Id
from detectval.errors import Decision, InputError, Notice, collecting, warn
from detectval.formats.coco.writing import write_results
from detectval.inference._detector import Detector
from detectval.inference._images import image_files, loading_ahead, read_or_fault, settle_bit_depth
from detectval.inference._videos import Video

_BATCHES_AHEAD = 2
_LONGEST_NUMBER = 18  # digits that fit an int64


class Frame(NamedTuple):
    id: Id
    name: str  # the path below the folder, or the frame's number as a file name
    pixels: Array


class FrameSource:
    """The frames of a video, the images below a folder, or one image."""

    def __init__(self, path: PathLike, *, skip_unreadable: bool = False, leave_out: PathLike | None = None):
        self.path, self._skip_unreadable = Path(path), skip_unreadable
        self.video: Video | None = None
        self.files: dict[str, Path] = {}
        if os.path.isdir(path):
            self.files = {each.relative_to(path).as_posix(): each for each in image_files(path, leave_out)}
        elif suffix_of(self.path.name) in IMAGE_SUFFIXES:
            self.files = {self.path.name: self.path}
        else:
            self.video = Video(path)
        for file in self.files.values():
            protect(file)  # or a drawing might replace an image that is yet to be read
        self.length = self.video.length if self.video else len(self.files)

    def frames(self, ahead: int, bit_depth: int | None) -> Iterator[Frame]:
        if self.video:
            yield from (Frame(place, f"{place:06d}.jpg", each) for place, each in enumerate(self.video))
            return
        faults, read = [], partial(read_or_fault, bit_depth=settle_bit_depth(self.files.values(), bit_depth))
        with closing(loading_ahead(read, self.files.values(), ahead)) as images:
            for image_id, name, image in zip(_ids_of(list(self.files)), self.files, images, strict=True):
                if not isinstance(image, InputError):
                    yield Frame(image_id, name, image)
                elif self._skip_unreadable:
                    faults.append(image)
                else:
                    raise InputError(f"{image}; --skip-unreadable passes over such images")
        if len(faults) == len(self.files):
            raise InputError(f"no image can be read; the first is {faults[0]}")
        if faults:
            warn("images-skipped", f"{len(faults):,} of the images cannot be read; the first is {faults[0]}")


def _ids_of(names: list[str]) -> Sequence[Id]:
    """Return image ids: paths without suffixes, unless that makes two alike, and numbers where COCO would
    have them.
    """
    stems = [name.rpartition(".")[0] for name in names]
    if all(stem.isascii() and stem.isdecimal() and len(stem) <= _LONGEST_NUMBER for stem in stems):
        numbers = list(map(int, stems))
        if len(set(numbers)) == len(numbers):
            return numbers
    return stems if len(set(stems)) == len(stems) else names


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UnlabelledPredictions:
    """What a detector found where there is no truth. Class ids are the model's."""

    model: Mapping[str, Any]  # Detector.record()
    source: Path
    detections: Detections
    frame_count: int
    class_names: Mapping[Id, str]
    file_names: Mapping[Id, str]  # none for a video
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()

    @property
    def metrics(self) -> dict[str, float]:
        with_any = len(np.unique(self.detections.image_ids))
        return {
            "images": self.frame_count,
            "detections": len(self.detections),
            "images_with_detections": with_any,
        }

    @property
    def per_class(self) -> list[dict[str, Any]]:
        """Return the counts of each class, the most frequent first."""
        found, rows = self.detections, []
        for class_id, count in Counter(found.class_ids.tolist()).most_common():
            own = found.class_ids == class_id
            rows.append(
                {
                    "id": class_id,
                    "name": self.class_names.get(class_id, str(class_id)),
                    "detections": count,
                    "images": len(np.unique(found.image_ids[own])),
                    "mean_score": found.scores[own].mean(),
                }
            )
        return rows

    def to_dict(self) -> dict[str, Any]:
        settings = {"model": self.model, "source": self.source}
        return document(
            metrics=self.metrics,
            per_class=self.per_class,
            settings=settings,
            warnings=self.warnings,
            reading=self.reading,
        )

    def save(self, path: PathLike) -> None:
        write_results(path, self.detections, class_names=self.class_names, file_names=self.file_names)


def predict_unlabelled(
    frame_source: FrameSource,
    detector: Detector,
    show: Callable[[Frame, Detections], object] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> UnlabelledPredictions:
    """Run every frame, and hand each to `show` with its detections. Only a few are ever in memory."""
    parts, names = list[Detections](), dict[Id, str]()
    frames = frame_source.frames(_BATCHES_AHEAD * detector.batch_size, detector.spec.bit_depth)
    with collecting() as log:
        while batch := list(islice(frames, detector.batch_size)):
            for frame, found in zip(batch, detector.detect([each.pixels for each in batch]), strict=True):
                parts.append(found.replace_unchecked(image_ids=np.array([frame.id]).repeat(len(found))))
                names[frame.id] = frame.name
                if show:
                    show(frame, found)
                if progress:
                    progress(len(parts), max(frame_source.length, len(parts)))
    return UnlabelledPredictions(
        model=detector.record(),
        source=frame_source.path,
        detections=Detections.concatenate(parts),
        frame_count=len(parts),
        class_names=dict(enumerate(detector.spec.class_names or ())),
        file_names={} if frame_source.video else names,
        warnings=tuple(dict.fromkeys((*detector.warnings, *log.warnings))),
        reading=(*detector.reading, *log.reading),
    )
