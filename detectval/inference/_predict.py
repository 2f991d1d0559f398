"""A detector over the images of a data set."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from detectval._arrays import Array
from detectval._files import PathLike
from detectval._version import __version__
from detectval.data import Detections, GroundTruth, Images
from detectval.data.internal import Id
from detectval.detection.internal import scope_of
from detectval.errors import InputError, Notice, warn
from detectval.inference._classes import map_classes
from detectval.inference._detector import Detector
from detectval.inference._images import loading_ahead, read_image
from detectval.inference._journal import Finished, Journal
from detectval.inference._sources import image_paths
from detectval.io.internal import _require_real_sizes

Outcomes: TypeAlias = Iterator[tuple[Path, Finished | InputError]]
Engine: TypeAlias = Callable[[Detector, Sequence[Path]], Outcomes]

_BATCHES_AHEAD = 2
_NO_EFFECT_ON_DETECTIONS = ("model", "name", "sources", "threads", "backend_settings", "class_names")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictions:
    detections: Detections  # under the truth's image and class ids
    paths: dict[Id, Path]  # the file of each image that was run
    skipped: tuple[Path, ...]
    resumed: int  # how many images an earlier run had finished
    class_rule: str  # classes were paired by "name", "position" or "number"
    checkpoint: Path | None  # delete it once the detections are safe
    warnings: tuple[Notice, ...]

    def __repr__(self) -> str:
        return f"Predictions({len(self.detections):,} boxes on {len(self.paths):,} images)"


def detect_files(detector: Detector, paths: Sequence[Path]) -> Outcomes:
    """Each file's detections, or why it cannot be read. Only a few batches are ever in memory."""
    batch: dict[Path, Array] = {}

    def finish() -> Outcomes:
        for (path, image), found in zip(batch.items(), detector.detect(batch.values()), strict=True):
            yield path, Finished(found, (image.shape[1], image.shape[0]))
        batch.clear()

    with closing(loading_ahead(_try_reading, paths, _BATCHES_AHEAD * detector.batch_size)) as images:
        for path, image in zip(paths, images, strict=True):
            if isinstance(image, InputError):
                yield path, image
                continue
            batch[path] = image
            if len(batch) == detector.batch_size:
                yield from finish()
    yield from finish()


def predict(
    truth: GroundTruth,
    detector: Detector,
    *,
    images: PathLike | None = None,
    image_ids: Iterable[Id] | None = None,
    skip_unreadable: bool = False,
    checkpoints: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
    engine: Engine = detect_files,
) -> Predictions:
    """Run a detector over the truth's images, or those of `image_ids`, found in the folder `images`.

    With a folder for `checkpoints`, a later call with the same model, settings and images goes on where this
    one stopped. `progress` hears how many images are done, and of how many. `engine` does the work, and may
    give its outcomes in any order.
    """
    chosen = scope_of(truth, Detections.concatenate([]), image_ids).images
    if not len(chosen):
        raise InputError("the ground truth has no images")
    classes = map_classes(detector.spec.class_names, detector.class_count, truth.classes)
    paths = image_paths(chosen, images)
    files = list(dict.fromkeys(paths))
    _require_files(files, all_of_them=not skip_unreadable)

    journal = None if checkpoints is None else Journal(Path(checkpoints, _checkpoint_name(detector, files)))
    finished = journal.recall(files) if journal else {}
    resumed = len(finished)
    failures: dict[Path, InputError] = {}
    for path, outcome in engine(detector, [path for path in files if path not in finished]):
        if isinstance(outcome, Finished):
            finished[path] = outcome
            if journal:
                journal.add(path, outcome)
        elif skip_unreadable:
            failures[path] = outcome
        else:
            raise InputError(f"{outcome}; --skip-unreadable counts such an image's objects as missed")
        if progress:
            progress(len(finished) + len(failures), len(files))
    if not finished:
        raise InputError(f"no image can be read; the first is {failures[files[0]]}")

    done = [(row, finished[path]) for row, path in enumerate(paths) if path in finished]
    parts = [
        classes.apply(each.detections._with(image_ids=chosen.ids[[row]].repeat(len(each.detections))))
        for row, each in done
    ]
    detections = Detections.concatenate(parts)
    _require_real_sizes(detector.name, truth.images, detections.image_ids)
    skipped = tuple(path for path in files if path in failures)
    return Predictions(
        detections=detections,
        paths={chosen.ids[row].item(): paths[row] for row, _ in done},
        skipped=skipped,
        resumed=resumed,
        class_rule=classes.rule,
        checkpoint=journal.path if journal else None,
        warnings=(*classes.warnings, *_skip_warning(skipped, failures), *_size_warning(chosen, paths, done)),
    )


def _try_reading(path: Path) -> Array | InputError:
    try:
        return read_image(path)
    except InputError as error:
        return error


def _require_files(files: list[Path], *, all_of_them: bool) -> None:
    """Better now than hours into the run."""
    missing = [path for path in files if not os.path.isfile(path)]
    if len(missing) == len(files):
        raise InputError(
            f"none of the images is there, such as {missing[0]}; name their folder with --images"
        )
    if missing and all_of_them:
        raise InputError(
            f"{missing[0]}: is missing ({len(missing):,} of {len(files):,} images are); "
            "--skip-unreadable counts such an image's objects as missed"
        )


def _checkpoint_name(detector: Detector, files: list[Path]) -> str:
    record = {key: value for key, value in detector.record().items() if key not in _NO_EFFECT_ON_DETECTIONS}
    identity = json.dumps([__version__, record, [str(path.absolute()) for path in files]])
    return f"detectval-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.partial"


def _skip_warning(skipped: tuple[Path, ...], failures: dict[Path, InputError]) -> list[Notice]:
    if not skipped:
        return []
    message = f"{len(skipped):,} of the images cannot be read, and their objects count as missed"
    return [warn("images-skipped", f"{message}; the first is {failures[skipped[0]]}")]


def _size_warning(images: Images, paths: list[Path], done: list[tuple[int, Finished]]) -> list[Notice]:
    rows = np.array([row for row, _ in done])
    stated, actual = images.sizes[rows], np.array([each.size for _, each in done])
    differing = np.flatnonzero(stated.all(axis=1) & (stated != actual).any(axis=1))
    if not len(differing):
        return []
    first = differing[0]
    (width, height), (stated_width, stated_height) = actual[first], stated[first]
    turned = (width, height) == (stated_height, stated_width)
    cause = "its labels seem to ignore its EXIF rotation" if turned else "it may have been resized since"
    message = (
        f"{len(differing):,} of the images differ in size from the ground truth, so their boxes are "
        f"off; {paths[rows[first]]} is {width}x{height}, not {stated_width:g}x{stated_height:g}: {cause}"
    )
    return [warn("image-size-differs", message)]
