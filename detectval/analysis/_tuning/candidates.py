"""One pass of a network over a data set, from which any NMS setting can be replayed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.errors import InputError, collecting, unheard
from detectval.inference import Detector, run
from detectval.inference.internal import _SELECTION, Outcomes, detect_files, map_classes
from detectval.yolo import Candidates, Letterbox


class KeptCandidates:
    """Runs the detector as `inference.run` does, with its options, and keeps the boxes from before NMS."""

    def __init__(self, truth: GroundTruth, detector: Detector, **options: Any) -> None:
        self._detector, self.batch_size = detector, detector.batch_size
        self._selection = {name: getattr(detector.spec, name) for name in _SELECTION}
        self._fresh: deque[tuple[Candidates, Letterbox]] = deque()
        self._by_path: dict[Path, tuple[Candidates, Letterbox]] = {}
        self.run = run(truth, detector, timed=False, engine=self._engine, **options)
        with collecting(unheard):  # the run has just given the same ones
            self._classes = map_classes(detector.spec.class_names, detector.class_count, truth.classes)

    @property
    def needs_nms(self) -> bool:
        return any(candidates.needs_nms for candidates, _ in self._by_path.values())

    def select(self, image_ids: Array, **settings: Any) -> Detections:
        """What the detector finds on these images with these settings, under the truth's ids."""
        paths, parts = self.run.predictions.paths, []
        for image in image_ids.tolist():
            if image in paths:
                candidates, letterbox = self._by_path[paths[image]]
                found = candidates.select(letterbox=letterbox, **self._selection | settings)
                parts.append(found._with(image_ids=np.full(len(found), image)))
        return self._classes.apply(Detections.concatenate(parts))

    def detect(self, images: Iterable[Any]) -> list[Detections]:
        """With `batch_size`, all that `detect_files` asks of a detector."""
        decoded = self._detector.candidates(images)
        self._fresh.extend(decoded)
        return [
            candidates.select(letterbox=letterbox, **self._selection) for candidates, letterbox in decoded
        ]

    def _engine(self, _: Detector, paths: Sequence[Path]) -> Outcomes:
        for path, outcome in detect_files(cast(Detector, self), paths):
            if not isinstance(outcome, InputError):
                self._by_path[path] = self._fresh.popleft()
            yield path, outcome
