"""How fast detectors are, from decoded frames to boxes."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from typing import Any

from detectval._arrays import Array
from detectval._document import Tabulated, document
from detectval._files import PathLike
from detectval._jit import thread_count
from detectval.data import Detections
from detectval.errors import Decision, InputError, Notice, collecting, suppress_warnings, warn
from detectval.inference._agreement import Agreement, agreement
from detectval.inference._detector import Detector
from detectval.inference._images import (
    FRAMES,
    as_images,
    restoring_opencv_threads,
    synthetic_image,
    use_opencv_threads,
)
from detectval.inference._loading import as_detector, load_detector
from detectval.inference._spec import ModelSpec
from detectval.inference._videos import Video
from detectval.ops._checks import as_count
from detectval.timing import Job, Schedule, Timing, measure_interleaved
from detectval.timing._hardware import meter_for
from detectval.timing._harness import measure_energy, measure_overlapped

_SYNTHETIC_SIZE = (1280, 720)
_MEGABYTE, _MS = 1e6, 1e3
_LEAST_HOST_MS = 0.5  # a call that spends less outside its network has nothing worth mending
_HOST_WORK = {
    "preprocess": "preprocessing, which smaller frames would shorten",
    "inference": "copying and converting its inputs and outputs",
    "postprocess": "postprocessing, which a higher --score-threshold would shorten",
}
Clock = Callable[[], float]
Figures = tuple[dict[str, float], dict[str, Any]]  # metrics, and what they were measured on


@dataclass(frozen=True, eq=False)
class SpeedRow:
    label: str
    model: Mapping[str, Any]  # Detector.record()
    timing: Timing
    boxes_per_frame: float
    agreement: Agreement | None  # with the first row that runs the same model on another back end or device
    conditions: Mapping[str, Any] | None = None  # of the energy, the device's memory and the streams

    @property
    def best_fps(self) -> float:
        """Return the FPS, or the throughput with streams if that was timed and is higher."""
        return max(self.timing.fps, self.timing.metrics.get("throughput_fps", 0))

    @property
    def mode(self) -> str:
        return "single-stream" if self.timing.batch_size == 1 else "batched"

    def to_dict(self) -> dict[str, Any]:
        timing = {
            **self.timing.record(),
            "mode": self.mode,
            "score_threshold": self.model["score_threshold"],
            "boxes_per_frame": self.boxes_per_frame,
            **(self.conditions or {}),
        }
        return {"label": self.label, "model": self.model, "timing": timing, "agreement": self.agreement}

    def _with(self, metrics: Mapping[str, float], conditions: Mapping[str, Any]) -> SpeedRow:
        timing = replace(self.timing, readings={**(self.timing.readings or {}), **metrics})
        return replace(self, timing=timing, conditions={**(self.conditions or {}), **conditions})


@dataclass(frozen=True, eq=False, repr=False)
class Speed(Tabulated):
    """One row for each detector that was timed. `timing` and `metrics` are those of the fastest."""

    rows: tuple[SpeedRow, ...]
    frames: Mapping[str, Any]  # their count, sizes and memory, and whether they are real
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()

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
            reading=self.reading,
            **({"sweep": self.rows} if len(self.rows) > 1 else {}),
            settings={"model": self.fastest.model, "frames": self.frames},
            warnings=self.warnings,
        )

    def __repr__(self) -> str:
        return f"Speed({'; '.join(f'{row.label}: {row.timing.fps:,.1f} FPS' for row in self.rows)})"


def load_sweep(spec: ModelSpec, swept: Mapping[str, Sequence[Any]]) -> dict[str, Detector]:
    """Return a detector for every combination of the values listed for these fields, by label."""
    axes = {field: dict.fromkeys(values) for field, values in swept.items() if values}
    detectors = {}
    for values in product(*axes.values()):
        detector = load_detector(spec, **dict(zip(axes, values, strict=True)))
        parts = [
            detector.record()["backend"],
            f"threads {detector.spec.threads}",
            f"batch {detector.batch_size}",
        ]
        if len(axes.get("input_size", ())) > 1:
            parts.insert(0, "{}x{}".format(*detector.input_shape[:1:-1]))
        detectors[", ".join(parts)] = detector
    return detectors


def measure_speed(
    detectors: Detector | Callable[[Array], Any] | Mapping[str, Detector | Callable[[Array], Any]],
    frames: Iterable[Any] | None = None,
    *,
    schedule: Schedule | None = None,
    clock: Callable[[], float] = time.perf_counter,
    streams: int | None = None,
    video: PathLike | None = None,
) -> Speed:
    """Time preprocessing, inference and postprocessing, from decoded frames to boxes.

    Parameters
    ----------
    detectors
        A Detector or a function from an image to its detections, or several by label, which take turns.
    frames
        Paths, PIL images or BGR arrays. By default those of `video`, or else one synthetic frame.
    schedule
        How long to warm up and to measure.
    clock
        A function that gives the time in seconds.
    streams
        Also measure `throughput_fps`, with this many calls in flight.
    video
        Also measure `decode_fps`, how fast this file decodes.

    Examples
    --------
    >>> import numpy as np
    >>> detector = load_detector("detectval/demo/shapes.onnx")
    >>> briefly = Schedule(warmup_seconds=0, min_calls=3, min_seconds=0)
    >>> measure_speed(detector, [np.zeros((240, 320, 3), np.uint8)], schedule=briefly).timing.fps > 0
    True
    """
    streams = None if streams is None else as_count(streams, "streams")
    if isinstance(detectors, Mapping):
        named = {label: as_detector(each, "deployment") for label, each in detectors.items()}
    else:
        named = {(only := as_detector(detectors, "deployment")).name: only}
    schedule, video_file = schedule or Schedule(), None if video is None else Video(video)
    with collecting() as log:
        pixels, description = _frames(video_file.sample(FRAMES) if video_file and frames is None else frames)
        if not pixels or not named:
            raise InputError("there must be a detector and a frame to time")
        with restoring_opencv_threads():
            rows = _measure(named, pixels, schedule, clock, streams)
        if video_file:
            description["video_fps"] = (
                video_file.rate if video_file.length else None
            )  # a raw stream's rate is made up
            decode_fps = video_file.decoding_fps(schedule.min_seconds)
            rows = [row._with({"decode_fps": decode_fps}, {}) for row in rows]
            _warn_of_decoding(rows)
        for row in rows:
            _warn_of_disagreement(row)
        _warn_of_the_host(rows)
    earlier = [notice for detector in named.values() for notice in detector.warnings]
    reading = [decision for detector in named.values() for decision in detector.reading]
    return Speed(
        tuple(rows),
        description,
        tuple(dict.fromkeys([*earlier, *log.warnings])),
        tuple(dict.fromkeys(reading)),
    )


def _frames(frames: Iterable[Any] | None) -> tuple[list[Array], dict[str, Any]]:
    if frames is None:
        warn(
            "synthetic-frames",
            "timed on a synthetic frame, on which NMS has little to do; give --images or --video",
        )
    given = [synthetic_image(_SYNTHETIC_SIZE)] if frames is None else frames
    pixels = list(as_images(given, None))
    return pixels, {
        "count": len(pixels),
        "sizes": sorted({(frame.shape[1], frame.shape[0]) for frame in pixels}),
        "memory_mb": sum(frame.nbytes for frame in pixels) / _MEGABYTE,
        "synthetic": frames is None,
    }


def _measure(
    named: Mapping[str, Detector],
    pixels: list[Array],
    schedule: Schedule,
    clock: Callable[[], float],
    streams: int | None,
) -> list[SpeedRow]:
    found = {label: detector.detect_unchecked(pixels) for label, detector in named.items()}
    loads = {label: Workload(detector, pixels, schedule, clock) for label, detector in named.items()}
    timings = measure_interleaved(
        {label: each.job() for label, each in loads.items()}, schedule=schedule, clock=clock
    )
    records = {label: detector.record() for label, detector in named.items()}
    rows = [
        SpeedRow(
            label,
            records[label],
            # The network's true first call was made on loading it.
            replace(timings[label], first_call=detector.first_call),
            sum(map(len, found[label])) / len(pixels),
            _agreement(label, records, found),
        )._with(*loads[label].consumption())
        for label, detector in named.items()
    ]
    # Last, since the further networks of the streams would count towards the memory.
    return [row._with(*loads[row.label].throughput(streams)) for row in rows] if streams else rows


def _agreement(
    label: str, records: Mapping[str, Mapping[str, Any]], found: Mapping[str, list[Detections]]
) -> Agreement | None:
    def shares(record: Mapping[str, Any], *keys: str) -> bool:
        return all(record[key] == records[label][key] for key in keys)

    first = next(name for name, record in records.items() if shares(record, "sha256", "input_size"))
    if shares(records[first], "backend", "device"):
        return None
    return agreement(first, found[first], found[label], records[label]["score_threshold"])


def _warn_of_the_host(rows: Sequence[SpeedRow]) -> None:
    """Warn once, for the fastest row, if the host limits the speed.

    It goes by a quick call, so that stalls do not count.
    """
    for row in sorted(rows, key=lambda row: -row.timing.fps):
        metrics = row.timing.metrics
        network, whole = metrics["network_ms"], metrics["mean_ms"]
        undisturbed = sorted(row.timing.latencies)[len(row.timing.latencies) // 10] * _MS
        if min(whole, undisturbed) - network > max(network, _LEAST_HOST_MS):
            rest = {name: metrics[f"{name}_ms"] for name in row.timing.stages}
            rest["inference"] -= network
            most = _HOST_WORK[max(rest, key=rest.__getitem__)]
            warn(
                "host-bound",
                f"{f'{row.label}: ' * (len(rows) > 1)}the host sets the FPS, not the network, which takes "
                f"{network:.3g} of {whole:.3g} ms a call; most of the rest is {most}",
            )
            return


def _warn_of_decoding(rows: Sequence[SpeedRow]) -> None:
    decoded, needed = rows[0].timing.metrics["decode_fps"], max(row.best_fps for row in rows)
    if decoded < needed:
        warn(
            "decoding-bound",
            f"decoding does not keep up: the video decodes at {decoded:,.1f} FPS, and the model could take "
            f"{needed:,.1f}",
        )


def _warn_of_disagreement(row: SpeedRow) -> None:
    if row.agreement is None or row.agreement.agrees is not False:
        return
    message = (
        f"only {row.agreement.share:.1%} of the boxes are the same on ({row.label}) as on "
        f"({row.agreement.reference}); take AP on the back end that you deploy"
    )
    warn("backends-disagree", message)


class Workload:
    def __init__(self, detector: Detector, frames: list[Array], schedule: Schedule, clock: Clock) -> None:
        self._detector, self._schedule, self._clock = detector, schedule, clock
        size, endless = detector.batch_size, cycle(frames)
        self._batches = [list(islice(endless, size)) for _ in range(math.lcm(len(frames), size) // size)]
        self._threads = thread_count(detector.spec.threads)

    def job(self) -> Job:
        detector, network = self._detector, self._detector.loaded_network
        stages, stopwatch = detector.stages(), network.stopwatch
        unlimited = stages["preprocess"]

        def preprocess(images: list[Array]) -> Any:
            use_opencv_threads(self._threads)  # or resizing would take every core, whatever the row says
            return unlimited(images)

        if stopwatch:
            stopwatch.clock = self._clock
        return Job(
            {**stages, "preprocess": preprocess},
            self._batches,
            batch_size=detector.batch_size,
            synchronize=network.module_runner.wait
            if network.module_runner and network.device != "cpu"
            else None,
            load_time=detector.load_time,
            network_clock=lambda: stopwatch.seconds if stopwatch else math.nan,
        )

    def consumption(self) -> Figures:
        joules, memory, holder, source = math.nan, math.nan, None, None
        use_opencv_threads(self._threads)
        with meter_for(self._detector.loaded_network.metered) as meter:
            if meter:
                call = _whole_call(self._detector)
                joules = measure_energy(call, self._batches, meter, self._schedule, self._clock)
                (memory, holder), source = meter.memory(), None if math.isnan(joules) else meter.name
        return (
            {"joules_per_frame": joules / self._detector.batch_size, "device_memory_mb": memory / _MEGABYTE},
            {"energy_of": source, "device_memory_of": holder},
        )

    def throughput(self, streams: int) -> Figures:
        """Measure the throughput with several calls in flight.

        A file is loaded once for each stream, with its share of the threads, as a server would.

        A module or a function need not bear two calls at once, so only the stages around it overlap.
        """
        detector, threads = self._detector, self._threads
        if is_shared := streams == 1 or callable(detector.spec.model):
            detectors = [detector] * streams
        else:
            threads = max(threads // streams, 1)
            with suppress_warnings():  # its own loading has said all this
                detectors = [
                    detector.loader(detector.asked_spec.changed(threads=threads)) for _ in range(streams)
                ]
        use_opencv_threads(threads)
        calls = list(map(_whole_call, detectors))
        rate, latency = measure_overlapped(calls, self._batches, self._schedule, self._clock)
        return (
            {"throughput_fps": rate * detector.batch_size, "stream_ms": latency * _MS},
            {"streams": streams, "stream_networks": 1 if is_shared else streams, "stream_threads": threads},
        )


def _whole_call(detector: Detector) -> Callable[[Any], Any]:
    stages = detector.stages().values()
    return lambda images: functools.reduce(lambda value, stage: stage(value), stages, images)


def warn_if_near_budget(winner: SpeedRow, min_fps: float | None) -> None:
    """Warn if what was chosen for reaching `min_fps` may not reach it on another run."""
    low, high = winner.timing.fps_interval
    if min_fps and low < min_fps:
        warn(
            "fps-near-budget",
            f"the winner's FPS has an interval from {low:,.1f} to {high:,.1f}, so it may fall below "
            f"{min_fps:g}; time it for longer with --min-seconds",
        )
