"""A loaded network with its pre- and postprocessing."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from detectval._arrays import Array, require_choice
from detectval._document import plain
from detectval._opencv import import_opencv
from detectval.data import Detections
from detectval.errors import Decision, InputError, Notice
from detectval.inference._device import DeviceScoreFilter
from detectval.inference._families import Family
from detectval.inference._images import as_images
from detectval.inference._preprocessing import Feeder, Size, letterbox_convention, rect_canvas
from detectval.inference._runtimes import Header, Network, failures_named
from detectval.inference._spec import ModelSpec, ResolvedSpec
from detectval.inference._tasks.segment import in_whole_cells
from detectval.inference._tiles import Window, merge_tiles, windows_of
from detectval.yolo import Candidates, Letterbox
from detectval.yolo._candidates import select_merged
from detectval.yolo._scan import Filter

_SELECTION = ("iou_threshold", "nms", "sigma", "class_agnostic", "max_detections", "clip")
_ADJUSTABLE = (
    "score_threshold",
    "multi_label",
    *_SELECTION,
    "tile",
    "tile_overlap",
    "bit_depth",
    "rect_batch",
    "canvas",
    "mask_grid",
)
_MOST_CANDIDATES = 30_000
_LEAST_STRIDE = 32
_MEGABYTE = 1e6


# How classes are paired where the usual join is not meant: as if the model had this many, by taking its
# numbers for the truth's ids, or not at all.
ClassRule: TypeAlias = int | Literal["id", "agnostic"] | None
CLASS_RULE = "class_rule"  # as an open question; it depends on the truth, so no flag answers it


class ImageTile(NamedTuple):
    """A part of an image, or all of it, on its way through the network."""

    image: int  # its place among those of one call
    window: Window
    pixels: Array


class TileBatch(NamedTuple):
    tensors: Any  # the inputs, the outputs, or what a score filter has left of them
    tiles: Sequence[ImageTile]
    frames: Sequence[Letterbox]


class Decoded(NamedTuple):
    """A tile's boxes before NMS, with what maps them back to the image."""

    candidates: Candidates
    frame: Letterbox
    window: Window


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detector:
    """Made by `load_detector`. Boxes are in the pixels of the image, and class ids are the model's."""

    spec: ResolvedSpec
    sources: Mapping[str, str]  # where the head, input size, class names and preprocessing came from
    name: str
    sha256: str  # of the model's files or, for a callable, of its first output
    class_count: int | None
    input_shape: tuple[int, int, int, int]  # batch, channels, height and width, whatever the layout
    input_dtype: str
    load_time: float
    first_call: float
    warnings: tuple[Notice, ...]
    reading: tuple[Decision, ...] = ()
    _asked: ModelSpec
    _load: Callable[[ModelSpec], Detector]
    _vary: Callable[..., Detector]  # the same loaded network, with more options
    _open: frozenset[str]  # the fields of `spec` that nothing has stated, which labels may settle
    _pinned: Mapping[str, Any] = field(default_factory=dict)  # the options that labels have settled
    _class_rule: ClassRule = None
    _merged: tuple[tuple[int, ...], ...] = ()  # groups of classes that NMS takes for the first of them
    _header: Header
    _network: Network
    _feeder: Feeder
    _head: Family
    _score_filter: DeviceScoreFilter | None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def batch_size(self) -> int:
        """Return how many images, or tiles, the network gets at once."""
        return self.input_shape[0]

    def __call__(self, image: Any) -> Detections:
        """Return the detections on one image: a path, a PIL image, or a uint8 BGR array."""
        return self.detect([image])[0]

    def detect(self, images: Iterable[Any]) -> list[Detections]:
        """Return one Detections for each image, run in batches."""
        if self._needs_labels:
            raise InputError(
                f"{self.name} does not say how its images are prepared. `detectval run` on a few labelled "
                "images finds out, and prints the flags. If you know, give a --preset, or --resize, "
                "--channel-order, --mean and --std"
            )
        return self._detect(images)

    def candidates(self, images: Iterable[Any]) -> list[tuple[Candidates, Letterbox]]:
        """Return each image's boxes before NMS, with what maps them back to the image."""
        if self.spec.tile:
            raise InputError("with tiles, an image has no one set of candidates; give each tile as an image")
        return [(whole.candidates, whole.frame) for (whole,) in self._decoded(images)]

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the steps from up to `batch_size` BGR arrays to detections, for `timing.measure`."""
        memory = [self._feeder.allocate()]

        def preprocess(images: Sequence[Array]) -> list[TileBatch]:
            groups = list(self._tiles(images))
            memory.extend(self._feeder.allocate() for _ in groups[len(memory) :])
            return list(map(self._preprocess, groups, memory))

        return {
            "preprocess": preprocess,
            "inference": lambda batches: list(map(self._infer, batches)),
            "postprocess": lambda batches: list(map(self._finish, self._by_image(batches))),
        }

    def adjusted(self, **options: Any) -> Detector:
        """Return the same network with other thresholds, NMS or tiles. Another `input_size` loads it anew."""
        for name in options:
            require_choice(name, "what can change without loading again", (*_ADJUSTABLE, "input_size"))
        changes = {name: value for name, value in options.items() if value is not None}
        spec, asked = self.spec.changed(**changes), self._asked.changed(**changes)
        return (
            replace(self, spec=spec, _asked=asked)
            if spec.input_size == self.spec.input_size
            else replace(self._load(asked), _merged=self._merged)
        )

    def record(self) -> dict[str, Any]:
        """Return all that decides its detections and its speed, in JSON's types."""
        spec, network = self.spec, self._network
        settings = {item.name: getattr(spec, item.name) for item in fields(spec)}
        settings |= {
            "model": self.name if callable(spec.model) else os.fspath(spec.model),
            "head": self._head.name
            if spec.head is None or isinstance(spec.head, str)
            else name_of(spec.head),
            "decoder": getattr(spec.head, "sha256", None),
            "backend": network.backend,
            "device": network.device,
            "threads": network.threads or spec.threads,
            "precision": network.precision,
            "backend_options": spec.backend_options and dict(spec.backend_options),
        }
        facts = {
            "name": self.name,
            "sha256": self.sha256,
            "backend_version": network.version,
            "backend_settings": network.details,
            "opencv_version": import_opencv().__version__,
            "input_shape": self.input_shape,
            "input_dtype": self.input_dtype,
            "letterbox": letterbox_convention(spec),
            "class_count": self.class_count,
            "sources": self.sources,
            "settled_by_labels": self._pinned,
            "needs_nms": self._head.needs_nms,
            "precision_asked": spec.precision,
            "threads_confirmed": network.threads is not None,
            "file_size_mb": (size := self._header.file_size()) and size / _MEGABYTE,
            "parameters": self._header.weights.parameters or network.parameters,
        }
        return plain(facts | settings | ({"merged_classes": self._merged} if self._merged else {}))

    def __repr__(self) -> str:
        return "Detector({name}, {head}, {input_size[0]}x{input_size[1]}, {backend} on {device})".format_map(
            self.record()
        )

    @property
    def _needs_labels(self) -> bool:
        """Return whether nothing at all says how to feed a model whose family has no one way."""
        is_unstated = self.sources.get("preprocessing") == "assumed" and self._asked.head is None
        return self._head.needs_labels and is_unstated and bool(self._open)

    @property
    def _metadata(self) -> Mapping[str, Any]:
        return {**self._header.metadata, **self._network.metadata}

    @property
    def _takes_any_size(self) -> bool:
        return all(port.shape[2] is None for port in self._header.inputs if len(port.shape) == 4)

    def _canvas(self, image_sizes: Sequence[Size]) -> Size | None:
        """Return the size that a batch is padded to, or None for the input size."""
        if self.spec.canvas or not self.spec.rect_batch:
            return self.spec.canvas
        if not self._takes_any_size or self.spec.resize != "letterbox":
            raise InputError(f"{self.name}: --rect-batch needs a letterbox, and a model with dynamic sides")
        stride = max(int(self._metadata.get("stride", 1)), _LEAST_STRIDE)
        return rect_canvas(image_sizes, max(self.spec.input_size), stride)

    def _detect(self, images: Iterable[Any]) -> list[Detections]:
        return list(map(self._finish, self._decoded(images)))

    def _decoded(self, images: Iterable[Any]) -> Iterator[list[Decoded]]:
        """Yield each image's decoded tiles. Only one batch is ever in memory."""
        memory, groups = self._feeder.allocate(), self._tiles(as_images(images, self.spec.bit_depth))
        return self._by_image(self._infer(self._preprocess(tiles, memory)) for tiles in groups)

    def _tiles(self, images: Iterable[Array]) -> Iterator[list[ImageTile]]:
        """Yield the images' tiles, a batch at a time."""
        tiles = (
            ImageTile(place, window, window.of(image))
            for place, image in enumerate(images)
            for window in windows_of(image, self.spec.tile, self.spec.tile_overlap)
        )
        return iter(lambda: list(islice(tiles, self.batch_size)), [])

    def _preprocess(self, tiles: Sequence[ImageTile], memory: Any) -> TileBatch:
        images = [tile.pixels for tile in tiles]
        canvas = self._canvas([(image.shape[1], image.shape[0]) for image in images])
        inputs, frames = self._feeder.feed(images, memory, canvas)
        return TileBatch(inputs, tiles, frames)

    def _infer(self, batch: TileBatch) -> TileBatch:
        # An OpenCV net and an OpenVINO request hold their input between two calls.
        with self._lock, failures_named(f"{self.name}: {self._network.backend} cannot run it"):
            if self._score_filter:
                return batch._replace(tensors=self._score_filter.run(batch.tensors, self._wanted))
            return batch._replace(tensors=self._network.run(batch.tensors))

    @property
    def _wanted(self) -> Filter:
        return Filter(self.spec.score_threshold, self.spec.multi_label, _MOST_CANDIDATES)

    def _decode(self, outputs: Any, slot: int, size: tuple[int, int]) -> Candidates:
        if self._score_filter:
            return self._score_filter.decode(outputs, slot, size, self._wanted)
        return self._head.decode(self._head.of_image(outputs, slot), size, self._wanted)

    def _by_image(self, batches: Iterable[TileBatch]) -> Iterator[list[Decoded]]:
        image, parts = 0, list[Decoded]()
        for batch in batches:
            for slot, (tile, frame) in enumerate(zip(batch.tiles, batch.frames, strict=True)):
                if tile.image != image:
                    yield parts
                    image, parts = tile.image, []
                candidates = self._decode(batch.tensors, slot, frame.input_size)
                if self.spec.mask_grid == "prototypes":
                    candidates = in_whole_cells(candidates)
                parts.append(Decoded(candidates, frame, tile.window))
        if parts:
            yield parts

    def _finish(self, tiles: Sequence[Decoded], **settings: Any) -> Detections:
        """Return one image's detections, under the detector's own settings or these."""
        selection = {name: getattr(self.spec, name) for name in _SELECTION} | settings
        parts = [
            select_merged(tile.candidates, self._merged, letterbox=tile.frame, **selection) for tile in tiles
        ]
        if len(parts) == 1:
            return parts[0]
        windows, is_agnostic = [tile.window for tile in tiles], selection["class_agnostic"]
        return merge_tiles(parts, windows, class_agnostic=is_agnostic, cap=selection["max_detections"])


def files_of(detector: Detector) -> list[Path]:
    """Return the files that a detector was loaded from, the model's own first."""
    return [*detector._header.files, *detector._header.sidecars]


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
