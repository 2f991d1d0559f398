"""A classifier over a folder for each class: scored by `classification`, and timed like a detector."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detectval import classification
from detectval._arrays import Array
from detectval._decisions import Accept, accepting
from detectval._document import Tabulated
from detectval._files import PathLike, protecting_inputs, write_atomically
from detectval.data import Classes, GroundTruth
from detectval.data._file_names import IMAGE_SUFFIXES
from detectval.data._ids import ABSENT
from detectval.errors import Decision, InputError, Notice, collecting, record, suppress_warnings
from detectval.formats._folders import list_files
from detectval.inference._detector import Detector
from detectval.inference._images import FRAMES, sample_frames
from detectval.inference._predict import Engine, FileRunner, detect_files
from detectval.inference._run import run_document
from detectval.inference._speed import Speed, measure_speed
from detectval.inference._tasks import CLASSIFY
from detectval.reading._model_classes import ClassMap, map_classes
from detectval.timing import Schedule

_HELD_OUT = ("val", "valid", "validation", "test")
_TOP_K = (1, 5)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassifierRun(Tabulated):
    """A classifier's report, with its speed. `metrics` holds both."""

    model: Mapping[str, Any]  # Detector.record()
    report: classification.ClassificationResult
    speed: Speed | None
    class_rule: str  # classes were paired with the folders by "name" or "position"
    skipped: tuple[Path, ...]
    resumed: int
    checkpoint: Path | None
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()

    @property
    def metrics(self) -> dict[str, float]:
        top = {"top1_accuracy": self.report.metrics["accuracy"], "top5_accuracy": 1.0}  # of two classes
        return {**top, **self.report.metrics, **(self.speed.metrics if self.speed else {})}

    def to_dict(self) -> dict[str, Any]:
        content = self.report.to_dict()
        content["settings"] |= {"model": self.model}
        content |= {"metrics": self.metrics, "reading": self.reading, "warnings": self.warnings}
        return run_document(content, self.speed, self.report.count, self)

    def __repr__(self) -> str:
        speed = f", {self.speed.timing.fps:,.1f} FPS" if self.speed else ""
        return f"ClassifierRun({self.model['name']}: top-1 {self.metrics['top1_accuracy']:.3f}{speed})"


@protecting_inputs()
def run_classifier(
    truth: PathLike,
    classifier: Detector,
    *,
    split: str | None = None,
    save: PathLike | None = None,
    timed: bool = True,
    schedule: Schedule | None = None,
    frames: int = FRAMES,
    skip_unreadable: bool = False,
    checkpoints: PathLike | None = None,
    keep_checkpoint: bool = False,
    progress: Callable[[int, int], object] | None = None,
    engine: Engine = detect_files,
    accept: Accept = (),
) -> ClassifierRun:
    """Run, score and time a classifier that `load_detector` has loaded, as `run` does a detector.

    `truth` holds a folder of images for each class, or holds the `split` that does. `save` gets a JSON table
    that `detectval classify` reads. An image that `skip_unreadable` passes over is left out of the scores.
    """
    if not isinstance(classifier, Detector) or classifier.spec.task != CLASSIFY:
        raise InputError("run_classifier needs a classifier from load_detector; a detector goes to run")
    folder = _split_in(Path(truth), split)
    labels = _labels_in(folder)
    folders = sorted(set(labels.values()))
    with accepting(accept), collecting() as log:
        pairing = _pair_classes(classifier, folders)
        classes = _class_labels(classifier, pairing, folders)
        everything = classifier.adjusted(score_threshold=0.0)
        results = FileRunner(skip_unreadable, checkpoints, progress, engine).run(everything, list(labels))
        paths = [path for path in labels if path in results.finished]
        scores = np.zeros((len(paths), len(classes)))
        for row, path in zip(scores, paths, strict=True):
            found = results.finished[path].detections
            row[found.class_ids.astype(np.int64)] = found.scores
        names, truths = [path.relative_to(folder).as_posix() for path in paths], [labels[p] for p in paths]
        if save is not None:
            _save(save, names, truths, classes, scores)
        report = _score(truths, scores, classes, names)
        deployed = classifier.adjusted(max_detections=_TOP_K[-1])
        speed = measure_speed(deployed, sample_frames(paths, frames), schedule=schedule) if timed else None
    if results.checkpoint and not keep_checkpoint:
        results.checkpoint.unlink(missing_ok=True)
    return ClassifierRun(
        model=everything.record(),
        report=report,
        speed=speed,
        class_rule=pairing.rule,
        skipped=results.skipped,
        resumed=results.resumed,
        checkpoint=results.checkpoint,
        warnings=tuple(dict.fromkeys((*classifier.warnings, *log.warnings))),
        reading=(*classifier.reading, *log.reading),
    )


def _score(
    truths: list[str], scores: Array, classes: list[str], names: list[str]
) -> classification.ClassificationResult:
    """Return the report. With more than two classes it leads with top-1 and top-5."""
    if len(classes) <= 2:
        return classification.evaluate(truths, scores=scores, classes=classes, ids=names)
    with suppress_warnings() as log:
        report = classification.evaluate(
            truths, scores=scores, classes=classes, ids=names, top_k=_TOP_K, scenario="image-classification"
        )
    # The model's file chose the scenario, which `evaluate` takes for the user's word.
    reading = [each._replace(by="file") if each.question == "scenario" else each for each in log.reading]
    record(*reading, *log.warnings)
    return replace(report, reading=tuple(reading))


def _split_in(root: Path, split: str | None) -> Path:
    """Return the folder to score.

    A folder named like a split is taken for one only if it holds folders itself, as a class need not.
    """
    for name in [split] if split else _HELD_OUT:
        if any("/" in each for each in list_files(root / name, IMAGE_SUFFIXES)):
            return root / name
    if split:
        raise InputError(f"{root}: has no split {split!r} with a folder of images for each class")
    return root


def _labels_in(folder: Path) -> dict[Path, str]:
    names = list_files(folder, IMAGE_SUFFIXES)
    if not names or (loose := next((name for name in names if "/" not in name), None)):
        fault = f"but {loose} is in none" if names else "and this is not one"
        raise InputError(f"{folder}: a classifier's truth is a folder with a folder for each class, {fault}")
    return {folder / name: name.partition("/")[0] for name in names}


def _pair_classes(classifier: Detector, folders: list[str]) -> ClassMap:
    places = np.arange(len(folders))
    truth = GroundTruth(np.ones((len(folders), 4)), places, 0, classes=Classes(places, names=folders))
    return map_classes(classifier.spec.class_names, classifier.class_count, truth)


def _class_labels(classifier: Detector, pairing: ClassMap, folders: list[str]) -> list[str]:
    """Return a label for each of the model's classes, and then the folders that it has no class for."""
    own = classifier.spec.class_names or list(map(str, range(len(pairing.rows))))
    taken, labels = set(folders), []
    for number, (name, row) in enumerate(zip(own, pairing.rows.tolist(), strict=True)):
        spare = f"{name} ({number})" if name in taken else name  # ImageNet has two cranes
        labels.append(spare if row == ABSENT else folders[pairing.ids[row]])
        taken.add(labels[-1])
    return labels + sorted(set(folders) - set(labels))


def _save(path: PathLike, names: list[str], truths: list[str], classes: Sequence[str], scores: Array) -> None:
    keys = [f"score_{each}" for each in classes]
    records = (
        {"id": name, "truth": truth, "prediction": classes[row.argmax()]}
        | dict(zip(keys, row.tolist(), strict=True))
        for name, truth, row in zip(names, truths, scores, strict=True)
    )
    write_atomically(path, "[" + ",\n".join(map(json.dumps, records)) + "]")
