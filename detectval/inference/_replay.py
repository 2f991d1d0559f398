"""One pass of a network over a data set, from which any NMS setting can be replayed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detectval._arrays import Array
from detectval.data import Detections, GroundTruth
from detectval.errors import InputError, suppress_warnings
from detectval.inference._classes import pair_classes
from detectval.inference._detector import DecodedTile, Detector
from detectval.inference._predict import Outcomes, detect_files
from detectval.inference._run import run
from detectval.inference._scoring import BOXES, Scoring
from detectval.yolo._candidates import without_shapes


class KeptCandidates:
    """Runs the detector as `run` does, with its options, and keeps the boxes from before NMS."""

    def __init__(self, truth: GroundTruth, detector: Detector, **options: Any) -> None:
        self._by_path: dict[Path, list[DecodedTile]] = {}
        with suppress_warnings():
            self._needs_shapes = Scoring(truth, detector, options.get("scoring")).iou_type != BOXES
        # Every threshold from the detector's own up must replay, whatever the protocol would choose.
        detector = detector.adjusted(score_threshold=detector.spec.score_threshold)
        self.run = run(truth, detector, timed=False, engine=self._engine, **options)
        self.needs_nms = self._detector.output_head.needs_nms
        self.nms_methods = self._detector.output_head.task.nms_methods
        numbers = [tile.candidates.class_ids for tiles in self._by_path.values() for tile in tiles]
        with suppress_warnings():  # the run has just given the same ones
            self._classes = pair_classes(self._detector, truth, np.concatenate(numbers))

    def select(self, image_ids: Array, **settings: Any) -> Detections:
        """Return what the detector finds on these images with these settings, under the truth's ids."""
        paths, parts = self.run.predictions.paths, []
        for image in image_ids.tolist():
            if image in paths:
                found = self._detector.select_detections(self._by_path[paths[image]], **settings)
                parts.append(found.replace_unchecked(image_ids=np.full(len(found), image)))
        origin = self.run.predictions.detections.origin
        return self._classes(Detections.concatenate(parts)).replace_unchecked(origin=origin)

    def _engine(self, detector: Detector, paths: Sequence[Path]) -> Outcomes:
        self._detector, fresh = detector, deque[list[DecodedTile]]()

        def detect(images: Iterable[Any]) -> Iterator[Detections]:
            for tiles in detector.decode_tiles(images):
                # The prototypes of masks take megabytes an image.
                lean = [tile._replace(candidates=without_shapes(tile.candidates)) for tile in tiles]
                fresh.append(tiles if self._needs_shapes else lean)
                yield detector.select_detections(tiles)

        for path, outcome in detect_files(detector, paths, detect):
            if not isinstance(outcome, InputError):
                self._by_path[path] = fresh.popleft()
            yield path, outcome
