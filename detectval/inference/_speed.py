"""How fast detectors are, from decoded frames to boxes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from typing import Any

from detectval._arrays import Array
from detectval._document import Tabulated, document
from detectval._jit import thread_count
from detectval.data import Detections
from detectval.errors import InputError, Notice, collecting, warn
from detectval.inference._agreement import Agreement, agreement
from detectval.inference._detector import Detector
from detectval.inference._images import (
    as_image,
    as_image_list,
    restoring_opencv_threads,
    synthetic_image,
    use_opencv_threads,
)
from detectval.inference._loading import as_detector, load_detector
from detectval.inference._spec import ModelSpec
from detectval.timing import Job, Schedule, Timing, measure_interleaved

_SYNTHETIC_SIZE = (1280, 720)
_MEGABYTE = 1e6


@dataclass(frozen=True, eq=False)
class SpeedRow:
    label: str
    model: Mapping[str, Any]  # Detector.record()
    timing: Timing
    boxes_per_frame: float
    agreement: Agreement | None  # with the first row that runs the same model on another back end or device

    @property
    def mode(self) -> str:
        return "single-stream" if self.timing.batch_size == 1 else "batched"

    def to_dict(self) -> dict[str, Any]:
        timing = {
            **self.timing.record(),
            "mode": self.mode,
            "score_threshold": self.model["score_threshold"],
            "boxes_per_frame": self.boxes_per_frame,
        }
        return {"label": self.label, "model": self.model, "timing": timing, "agreement": self.agreement}


@dataclass(frozen=True, eq=False, repr=False)
class Speed(Tabulated):
    """One row for each detector that was timed. `timing` and `metrics` are those of the fastest."""

    rows: tuple[SpeedRow, ...]
    frames: Mapping[str, Any]  # their count, sizes and memory, and whether they are real
    warnings: tuple[Notice, ...]

    @property
    def fastest(self) -> SpeedRow:
        return max(self.rows, key=lambda row: row.timing.fps)

    @property
    def timing(self) -> Timing:
        return self.fastest.timing

    @property
    def metrics(self) -> dict[str, float]:
        return self.timing.metrics

    def to_dict(self) -> dict[str, Any]:
        return document(
            metrics=self.metrics,
            timing=self.fastest.to_dict()["timing"],
            **({"sweep": self.rows} if len(self.rows) > 1 else {}),
            settings={"model": self.fastest.model, "frames": self.frames},
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"Speed({'; '.join(f'{row.label}: {row.timing.fps:,.1f} FPS' for row in self.rows)})"


def load_sweep(spec: ModelSpec, swept: Mapping[str, Sequence[Any]]) -> dict[str, Detector]:
    """A detector for every combination of the listed backend, threads and batch_size, by label."""
    axes = {field: dict.fromkeys(values) for field, values in swept.items() if values}
    detectors = {}
    for values in product(*axes.values()):
        detector = load_detector(spec, **dict(zip(axes, values, strict=True)))
        label = (
            f"{detector.record()['backend']}, threads {detector.spec.threads}, batch {detector.batch_size}"
        )
        detectors[label] = detector
    return detectors


def measure_speed(
    detectors: Detector | Callable[[Array], Any] | Mapping[str, Detector | Callable[[Array], Any]],
    frames: Iterable[Any] | None = None,
    *,
    schedule: Schedule | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Speed:
    """Time preprocessing, inference and postprocessing; several detectors take turns on the same frames."""
    if isinstance(detectors, Mapping):
        named = {label: as_detector(each, "deployment") for label, each in detectors.items()}
    else:
        named = {(only := as_detector(detectors, "deployment")).name: only}
    with collecting() as notices:
        rows, description = _measure(named, frames, schedule, clock)
    earlier = [notice for detector in named.values() for notice in detector.warnings]
    timed = [notice for row in rows for notice in row.timing.warnings]
    return Speed(rows, description, tuple(dict.fromkeys([*earlier, *notices, *timed])))


def _measure(
    named: Mapping[str, Detector],
    frames: Iterable[Any] | None,
    schedule: Schedule | None,
    clock: Callable[[], float],
) -> tuple[tuple[SpeedRow, ...], dict[str, Any]]:
    if frames is None:
        warn(
            "synthetic-frames",
            "timed on a synthetic frame, on which NMS has little to do; give --images or --video",
        )
    given = [synthetic_image(_SYNTHETIC_SIZE)] if frames is None else as_image_list(frames)
    pixels = list(map(as_image, given))
    if not pixels or not named:
        raise InputError("there must be a detector and a frame to time")

    with restoring_opencv_threads():
        found = {label: detector.detect(pixels) for label, detector in named.items()}
        jobs = {label: _job(detector, pixels) for label, detector in named.items()}
        timings = measure_interleaved(jobs, schedule=schedule, clock=clock)

    records = {label: detector.record() for label, detector in named.items()}
    rows = tuple(
        SpeedRow(
            label,
            records[label],
            # The network's true first call was made on loading it.
            replace(timings[label], first_call=detector.first_call),
            sum(map(len, found[label])) / len(pixels),
            _agreement(label, records, found),
        )
        for label, detector in named.items()
    )
    for row in rows:
        _warn_of_disagreement(row)
    description = {
        "count": len(pixels),
        "sizes": sorted({(frame.shape[1], frame.shape[0]) for frame in pixels}),
        "memory_mb": sum(frame.nbytes for frame in pixels) / _MEGABYTE,
        "synthetic": frames is None,
    }
    return rows, description


def _job(detector: Detector, frames: list[Array]) -> Job:
    size, threads, endless = detector.batch_size, thread_count(detector.spec.threads), cycle(frames)
    batches = [list(islice(endless, size)) for _ in range(math.lcm(len(frames), size) // size)]
    stages = detector.stages()
    unlimited = stages["preprocess"]

    def preprocess(images: list[Array]) -> Any:
        use_opencv_threads(threads)  # or resizing would take every core, whatever the row says
        return unlimited(images)

    return Job({**stages, "preprocess": preprocess}, batches, batch_size=size, load_time=detector.load_time)


def _agreement(
    label: str, records: Mapping[str, Mapping[str, Any]], found: Mapping[str, list[Detections]]
) -> Agreement | None:
    ours = records[label]
    first = next(name for name, record in records.items() if record["sha256"] == ours["sha256"])
    if all(records[first][key] == ours[key] for key in ("backend", "device")):
        return None
    return agreement(first, found[first], found[label], ours["score_threshold"])


def _warn_of_disagreement(row: SpeedRow) -> None:
    if row.agreement is None or row.agreement.agrees is not False:
        return
    message = (
        f"only {row.agreement.share:.1%} of the boxes are the same on ({row.label}) as on "
        f"({row.agreement.reference}); take AP on the back end that you deploy"
    )
    warn("backends-disagree", message)
