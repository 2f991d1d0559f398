"""The flags for videos, shared by the commands that score trackers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from detectval._members import TRACKING_PROTOCOLS
from detectval.cli._flags import Command, add_flags, flag
from detectval.cli._gates import class_metrics
from detectval.cli._inputs import Inputs
from detectval.cli._types import CommaList
from detectval.errors import InputError, record, suppress_warnings

if TYPE_CHECKING:
    from detectval.data import GroundTruth
    from detectval.tracking import TrackingResult

_KEYWORDS = {"protocol", "iou_type", "classes", "class_agnostic"}  # that trackers share with detectors


@dataclass(frozen=True)
class Sequences:
    chosen: tuple[str, ...] | None = flag(
        "--only-sequences", "Score only these videos, by name.", type=CommaList()
    )
    frame_offset: int | None = flag(
        "--frame-offset", "Add this to a tracker's frame numbers. Default: by the formats.", type=click.INT
    )

    def score(self, truth: GroundTruth, path: str, inputs: Inputs, scoring: dict[str, Any]) -> TrackingResult:
        """Read a tracker's files, and score them with these keywords of `tracking.evaluate`."""
        from detectval.tracking import evaluate

        reading = {"iou_type": scoring.get("iou_type"), "frame_offset": self.frame_offset}
        tracks = inputs.detections(path, truth, tracks=True, **reading)
        return evaluate(truth, tracks, sequences=self.chosen, **scoring)

    def try_trackers(
        self,
        read_truth: Callable[..., GroundTruth],
        paths: Mapping[str, str],
        inputs: Inputs,
        scoring: dict[str, Any],
    ) -> tuple[GroundTruth, dict[str, TrackingResult]]:
        """Return the truth, and each file's scores by name if all hold tracks and no flag is a detector's."""
        from detectval.analysis._compare import naming_stops
        from detectval.formats._tracks import MOT_CLASS
        from detectval.reading._tracks import NoTrackIdsError

        protocol = scoring.get("protocol")
        is_asked_for = protocol in TRACKING_PROTOCOLS or self != Sequences()
        if not paths or scoring.keys() - _KEYWORDS or protocol not in (None, *TRACKING_PROTOCOLS):
            if is_asked_for:
                raise InputError("the flags for tracks go with trackers' files, and with no detector's flags")
            return read_truth(), {}
        with suppress_warnings():
            truth, results = read_truth(tracks=True), {}
            try:
                for name, path in paths.items() if is_asked_for or "track_id" in truth.fields else ():
                    with naming_stops(name):
                        results[name] = self.score(truth, path, inputs, scoring)
            except NoTrackIdsError:
                if is_asked_for:
                    raise
                results = {}
        if not results and MOT_CLASS in truth.fields:
            return read_truth(), {}
        record(*truth.reading, *truth.warnings)
        return truth, results


def sequence_options(command: Command) -> Command:
    """Add the flags for videos; the command receives them as `sequences`."""
    return add_flags(command, Sequences, "Tracks", "sequences")


def tracking_metrics(result: TrackingResult) -> dict[str, Any]:
    """Return the values that --require can name: HOTA, car.HOTA, *.HOTA, HOTA[clip] and the like."""
    classes = result.per_class
    metrics = {**result.metrics, **class_metrics(classes, lambda name, _: classes[name]["GT_Dets"] > 0)}
    for name, each in result.per_sequence.items():
        metrics |= {f"{key}[{name}]": value for key, value in each.items()}
    return metrics
