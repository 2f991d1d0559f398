"""A detector over the images of a data set."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detectval._arrays import Array, require_kind
from detectval._decisions import Accept, accepting, stop
from detectval._document import Tabulated
from detectval._files import PathLike
from detectval.data import Detections, GroundTruth, Images
from detectval.data._ids import Id
from detectval.data._origin import Origin
from detectval.detection._scope import Scope, scope_of
from detectval.errors import Decision, InputError, Notice, collecting, suppress_warnings, warn
from detectval.formats._images import image_paths
from detectval.formats._video import file_of
from detectval.inference._classes import pair_classes, shows_classes_late
from detectval.inference._detector import Detector
from detectval.inference._images import loading_ahead, placed_on, read_or_fault, settle_bit_depth
from detectval.inference._journal import ImageResult, Journal, journal_name
from detectval.inference._loading import as_detector
from detectval.inference._trial import settle_by_labels
from detectval.inference._yolo_val import group_by_canvas
from detectval.io import write_detections
from detectval.reading._images import require_real_sizes

Outcomes: TypeAlias = Iterator[tuple[Path, ImageResult | InputError]]
Engine: TypeAlias = Callable[[Detector, Sequence[Path]], Outcomes]

_BATCHES_AHEAD = 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictions(Tabulated):
    """What a detector found on the images of a data set."""

    detections: Detections  # under the truth's image and class ids
    paths: dict[Id, Path]  # the file of each image that was run
    skipped: tuple[Path, ...]
    resumed: int  # how many images an earlier run had finished
    class_rule: str  # classes were paired by "name", "position", "number", "id" or "COCO id"
    checkpoint: Path | None  # delete it once the detections are safe
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()

    def __repr__(self) -> str:
        return f"Predictions({len(self.detections):,} boxes on {len(self.paths):,} images)"


def detect_files(
    detector: Detector, paths: Sequence[Path], detect: Callable[[Any], Iterable[Detections]] | None = None
) -> Outcomes:
    """Yield each file's detections, or why it cannot be read. Only a few batches are ever in memory."""
    batch: dict[Path, Array] = {}

    def finish() -> Outcomes:
        for (path, image), found in zip(
            batch.items(), (detect or detector.detect)(batch.values()), strict=True
        ):
            yield path, ImageResult(found, (image.shape[1], image.shape[0]))
        batch.clear()

    read = partial(read_or_fault, bit_depth=detector.spec.bit_depth)
    with closing(loading_ahead(read, paths, _BATCHES_AHEAD * detector.batch_size)) as images:
        for path, image in zip(paths, images, strict=True):
            if isinstance(image, InputError):
                yield path, image
                continue
            batch[path] = image
            if len(batch) == detector.batch_size:
                yield from finish()
    yield from finish()


class FileRunner(NamedTuple):
    """How to go over a list of files. The fields are the options of `predict`."""

    skip_unreadable: bool = False
    checkpoints: PathLike | None = None
    progress: Callable[[int, int], object] | None = None
    engine: Engine = detect_files

    def run(self, detector: Detector, files: list[Path], data_set: Iterable[Path] = ()) -> FileResults:
        """Run the files. If they are part of a larger `data_set`, all of that settles their bit depth."""
        _require_files(files, all_of_them=not self.skip_unreadable)
        with suppress_warnings() if data_set else nullcontext():
            depth = settle_bit_depth(files, detector.spec.bit_depth)
        if depth and data_set:
            depth = settle_bit_depth(data_set, detector.spec.bit_depth)
        detector = detector.adjusted(bit_depth=depth)
        journal = None
        if self.checkpoints is not None:
            journal = Journal(Path(self.checkpoints, journal_name(detector.record(), files)))
        finished = journal.recall(files) if journal else {}
        resumed = len(finished)
        failures: dict[Path, InputError] = {}
        for path, outcome in self._outcomes(detector, files, set(finished)):
            if isinstance(outcome, ImageResult):
                finished[path] = outcome
                if journal:
                    journal.add(path, outcome)
            elif self.skip_unreadable:
                failures[path] = outcome
            else:
                raise InputError(f"{outcome}; --skip-unreadable counts such an image's objects as missed")
            if self.progress:
                self.progress(len(finished) + len(failures), len(files))
        if not finished:
            raise InputError(f"no image can be read; the first is {failures[files[0]]}")
        if skipped := tuple(path for path in files if path in failures):
            message = f"{len(skipped):,} of the images cannot be read, and their objects count as missed"
            warn("images-skipped", f"{message}; the first is {failures[skipped[0]]}")
        return FileResults(finished, skipped, resumed, journal.path if journal else None)

    def _outcomes(self, detector: Detector, files: list[Path], finished: set[Path]) -> Outcomes:
        for each, group in group_by_canvas(detector, files):
            yield from self.engine(each, [path for path in group if path not in finished])


class FileResults(NamedTuple):
    finished: dict[Path, ImageResult]
    skipped: tuple[Path, ...]
    resumed: int
    checkpoint: Path | None


def predict(
    truth: GroundTruth,
    detector: Detector | Callable[[Array], Any],
    *,
    images: PathLike | None = None,
    image_ids: Iterable[Id] | None = None,
    skip_unreadable: bool = False,
    checkpoints: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
    engine: Engine = detect_files,
    accept: Accept = (),
) -> Predictions:
    """Run a detector over the truth's images, and return its detections under the truth's ids.

    Parameters
    ----------
    truth
        A GroundTruth, as `read_ground_truth` gives.
    detector
        A Detector, or a function from a BGR image to its detections.
    images
        The folder of the images or their video, if the truth does not know it.
    image_ids
        The images to run. By default, all.
    skip_unreadable
        Pass over a missing or damaged image, in place of failing.
    checkpoints
        A folder for progress. A later call with the same model, settings and images goes on from there.
    progress
        Called with the number of finished images and the number of all.
    engine
        A function that runs the detector over files, and yields their results in any order.
    accept
        The codes of stops to go on despite.

    Examples
    --------
    >>> import tempfile
    >>> import detectval as dv
    >>> from detectval import demo
    >>> folder = tempfile.TemporaryDirectory()
    >>> files = demo.write(folder.name, scenes=4)
    >>> truth = dv.io.read_ground_truth(files.truth, images=files.images)
    >>> len(predict(truth, dv.inference.load_detector(files.model)).paths)
    4
    >>> folder.cleanup()
    """
    require_kind(truth, "truth", GroundTruth, "a GroundTruth, as read_ground_truth gives")
    scope = scope_of(truth, Detections.concatenate([]), image_ids)
    with accepting(accept):
        runner = FileRunner(skip_unreadable, checkpoints, progress, engine)
        detector = settle_by_labels(as_detector(detector), truth, images, {"images": scope.images.ids})
        return predict_on(scope, detector, images, runner)[0]


def predict_on(
    scope: Scope,
    detector: Detector,
    images: PathLike | None,
    runner: FileRunner,
    save: PathLike | None = None,
) -> tuple[Predictions, dict[object, tuple[int, int]]]:
    """Return the predictions and the size of each image. They are saved before anything can stop the run."""
    truth, chosen = scope.truth, scope.images
    if not len(chosen):
        raise InputError("the ground truth has no images")
    with collecting() as log:
        classes = (
            None if shows_classes_late(detector) else pair_classes(detector, truth, scored=scope.classes.ids)
        )
        chosen = placed_on(images, chosen, truth.images)
        paths = image_paths(chosen, images)
        files = list(dict.fromkeys(paths))
        results = runner.run(
            detector,
            sorted(files, key=lambda path: int(path.stem)) if file_of(files[0]) != files[0] else files,
            _all_files(truth, images) if len(chosen) < len(truth.images) else (),
        )
        done = [(row, results.finished[path]) for row, path in enumerate(paths) if path in results.finished]
        parts = [
            each.detections.replace_unchecked(image_ids=chosen.ids[[row]].repeat(len(each.detections)))
            for row, each in done
        ]
        found = Detections.concatenate(parts)
        classes = classes or pair_classes(detector, truth, found.class_ids)
        found = classes(found).replace_unchecked(origin=Origin(layout="stated", from_model=True))
        if save is not None:
            write_detections(save, found)
        require_real_sizes(detector.name, truth.images, found.image_ids)
        _check_sizes(chosen, paths, done)
    predictions = Predictions(
        detections=found,
        paths={chosen.ids.item(row): paths[row] for row, _ in done},
        skipped=results.skipped,
        resumed=results.resumed,
        class_rule=classes.by_number.rule,
        checkpoint=results.checkpoint,
        warnings=log.warnings,
        reading=(*detector.reading, *log.reading),
    )
    return predictions, {chosen.ids.item(row): each.size for row, each in done}


def _all_files(truth: GroundTruth, images: PathLike | None) -> Iterator[Path]:
    """Yield the file of every image of the truth. They are looked for only if they are needed."""
    yield from image_paths(truth.images, images)


def _require_files(files: list[Path], *, all_of_them: bool) -> None:
    """Fail before inference if an image file is missing."""
    missing = [path for path in files if not os.path.isfile(file_of(path))]
    if len(missing) == len(files):
        raise InputError(
            f"none of the images is there, such as {missing[0]}; name their folder with --images"
        )
    if missing and all_of_them:
        raise InputError(
            f"{missing[0]}: is missing ({len(missing):,} of {len(files):,} images are); "
            "--skip-unreadable counts such an image's objects as missed"
        )


def _check_sizes(images: Images, paths: list[Path], done: list[tuple[int, ImageResult]]) -> None:
    rows = np.array([row for row, _ in done])
    stated, actual = images.sizes[rows], np.array([each.size for _, each in done])
    differing = np.flatnonzero(stated.all(axis=1) & (stated != actual).any(axis=1))
    if not len(differing):
        return
    first = differing[0]
    (width, height), (stated_width, stated_height) = actual[first], stated[first]
    turned = (width, height) == (stated_height, stated_width)
    cause = "its labels seem to ignore its EXIF rotation" if turned else "it may have been resized since"
    message = (
        f"{len(differing):,} of the images differ in size from the ground truth, so their boxes are "
        f"off; {paths[rows[first]]} is {width}x{height}, not {stated_width:g}x{stated_height:g}: {cause}"
    )
    stop("image-sizes-differ", f"{message}. Give --images the files that were labelled")
