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
_MAX_CANDIDATES = 30_000
_MIN_STRIDE = 32
_MEGABYTE = 1e6


# Overrides how the model's classes are paired with the truth's. A number is how many classes the model is
# taken to have, "id" takes its class numbers for the truth's ids, and "agnostic" pairs none.
ClassRule: TypeAlias = int | Literal["id", "agnostic"] | None
CLASS_RULE = "class_rule"  # its name among the open questions; it depends on the truth, so it has no flag


class ImageTile(NamedTuple):
    """A part of an image, or all of it, on its way through the network."""

    image: int  # its place among those of one call
    window: Window
    pixels: Array


class TileBatch(NamedTuple):
    """The tiles that go through the network together, and where each lies in the input."""

    tensors: Any  # the inputs, the outputs, or what a score filter has left of them
    tiles: Sequence[ImageTile]
    frames: Sequence[Letterbox]


class DecodedTile(NamedTuple):
    """A tile's boxes before NMS, with what maps them back to the image."""

    candidates: Candidates
    frame: Letterbox
    window: Window


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detector:
    """A loaded model that finds objects in images. `load_detector` makes one.

    Its boxes are in the pixels of the image, and its class ids are the model's.
    """

    spec: ResolvedSpec
    sources: Mapping[str, str]  # where the head, input size, class names and preprocessing came from
    name: str
    sha256: str  # of the model's files or, for a callable, of its first output
    class_count: int | None
    input_shape: tuple[int, int, int, int]  # batch, channels, height and width, whatever the layout
    input_dtype: str
    load_time: float
    first_call: float
    warnings: tuple[Notice, ...] = ()
    reading: tuple[Decision, ...] = ()
    # The rest serves detectval's other modules, and is not promised to users.
    asked_spec: ModelSpec  # what the user gave, before anything was filled in
    loader: Callable[[ModelSpec], Detector]  # loads the model anew
    with_options: Callable[..., Detector]  # gives the same loaded network, fed and read with more options
    open_questions: frozenset[str]  # the fields of `spec` that nothing has stated, which labels may settle
    settled_options: Mapping[str, Any] = field(default_factory=dict)  # those that labels have settled
    class_rule: ClassRule = None
    merged_classes: tuple[tuple[int, ...], ...] = ()  # NMS treats each group as its first class
    file_header: Header
    loaded_network: Network
    output_head: Family
    score_filter: DeviceScoreFilter | None
    _feeder: Feeder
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
        if self.needs_labels:
            raise InputError(
                f"{self.name} does not say how its images are prepared. `detectval run` on a few labelled "
                "images finds out, and prints the flags. If you know, give a --preset, or --resize, "
                "--channel-order, --mean and --std"
            )
        return self.detect_unchecked(images)

    def candidates(self, images: Iterable[Any]) -> list[tuple[Candidates, Letterbox]]:
        """Return each image's boxes before NMS, with what maps them back to the image."""
        if self.spec.tile:
            raise InputError("with tiles, an image has no one set of candidates; give each tile as an image")
        return [(whole.candidates, whole.frame) for (whole,) in self.decode_tiles(images)]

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
            "postprocess": lambda batches: list(map(self.select_detections, self._by_image(batches))),
        }

    def adjusted(self, **options: Any) -> Detector:
        """Return the same network with other thresholds, NMS or tiles. Another `input_size` loads it anew."""
        for name in options:
            require_choice(name, "what can change without loading again", (*_ADJUSTABLE, "input_size"))
        changes = {name: value for name, value in options.items() if value is not None}
        spec, asked = self.spec.changed(**changes), self.asked_spec.changed(**changes)
        return (
            replace(self, spec=spec, asked_spec=asked)
            if spec.input_size == self.spec.input_size
            else replace(self.loader(asked), merged_classes=self.merged_classes)
        )

    def record(self) -> dict[str, Any]:
        """Return all that decides its detections and its speed, in JSON's types."""
        spec, network = self.spec, self.loaded_network
        settings = {item.name: getattr(spec, item.name) for item in fields(spec)}
        settings |= {
            "model": self.name if callable(spec.model) else os.fspath(spec.model),
            "head": self.output_head.name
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
            "settled_by_labels": self.settled_options,
            "needs_nms": self.output_head.needs_nms,
            "precision_asked": spec.precision,
            "threads_confirmed": network.threads is not None,
            "file_size_mb": (size := self.file_header.file_size()) and size / _MEGABYTE,
            "parameters": self.file_header.weights.parameters or network.parameters,
        }
        return plain(
            facts | settings | ({"merged_classes": self.merged_classes} if self.merged_classes else {})
        )

    def __repr__(self) -> str:
        return "Detector({name}, {head}, {input_size[0]}x{input_size[1]}, {backend} on {device})".format_map(
            self.record()
        )

    @property
    def needs_labels(self) -> bool:
        """Return whether its preprocessing is a pure guess, since its family has no standard one."""
        is_unstated = self.sources.get("preprocessing") == "assumed" and self.asked_spec.head is None
        return self.output_head.needs_labels and is_unstated and bool(self.open_questions)

    @property
    def model_metadata(self) -> Mapping[str, Any]:
        return {**self.file_header.metadata, **self.loaded_network.metadata}

    @property
    def takes_any_size(self) -> bool:
        return all(port.shape[2] is None for port in self.file_header.inputs if len(port.shape) == 4)

    def canvas_for(self, image_sizes: Sequence[Size]) -> Size | None:
        """Return the size that a batch is padded to, or None for the input size."""
        if self.spec.canvas or not self.spec.rect_batch:
            return self.spec.canvas
        if not self.takes_any_size or self.spec.resize != "letterbox":
            raise InputError(f"{self.name}: --rect-batch needs a letterbox, and a model with dynamic sides")
        stride = max(int(self.model_metadata.get("stride", 1)), _MIN_STRIDE)
        return rect_canvas(image_sizes, max(self.spec.input_size), stride)

    def detect_unchecked(self, images: Iterable[Any]) -> list[Detections]:
        """Do what `detect` does, even if the preprocessing is a guess. That is enough for timing."""
        return list(map(self.select_detections, self.decode_tiles(images)))

    def decode_tiles(self, images: Iterable[Any]) -> Iterator[list[DecodedTile]]:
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
        canvas = self.canvas_for([(image.shape[1], image.shape[0]) for image in images])
        inputs, frames = self._feeder.feed(images, memory, canvas)
        return TileBatch(inputs, tiles, frames)

    def _infer(self, batch: TileBatch) -> TileBatch:
        # An OpenCV net and an OpenVINO request hold their input between two calls.
        with self._lock, failures_named(f"{self.name}: {self.loaded_network.backend} cannot run it"):
            if self.score_filter:
                return batch._replace(tensors=self.score_filter.run(batch.tensors, self._score_limits))
            return batch._replace(tensors=self.loaded_network.run(batch.tensors))

    @property
    def _score_limits(self) -> Filter:
        return Filter(self.spec.score_threshold, self.spec.multi_label, _MAX_CANDIDATES)

    def _decode(self, outputs: Any, slot: int, size: tuple[int, int]) -> Candidates:
        if self.score_filter:
            return self.score_filter.decode(outputs, slot, size, self._score_limits)
        return self.output_head.decode(self.output_head.of_image(outputs, slot), size, self._score_limits)

    def _by_image(self, batches: Iterable[TileBatch]) -> Iterator[list[DecodedTile]]:
        """Decode the outputs of the batches, and yield the tiles of one image at a time."""
        image, parts = 0, list[DecodedTile]()
        for batch in batches:
            for slot, (tile, frame) in enumerate(zip(batch.tiles, batch.frames, strict=True)):
                if tile.image != image:
                    yield parts
                    image, parts = tile.image, []
                candidates = self._decode(batch.tensors, slot, frame.input_size)
                if self.spec.mask_grid == "prototypes":
                    candidates = in_whole_cells(candidates)
                parts.append(DecodedTile(candidates, frame, tile.window))
        if parts:
            yield parts

    def select_detections(self, tiles: Sequence[DecodedTile], **settings: Any) -> Detections:
        """Run NMS on one image's tiles and join them. `settings` override the detector's own."""
        selection = {name: getattr(self.spec, name) for name in _SELECTION} | settings
        parts = [
            select_merged(tile.candidates, self.merged_classes, letterbox=tile.frame, **selection)
            for tile in tiles
        ]
        if len(parts) == 1:
            return parts[0]
        windows, is_agnostic = [tile.window for tile in tiles], selection["class_agnostic"]
        return merge_tiles(parts, windows, class_agnostic=is_agnostic, cap=selection["max_detections"])


def files_of(detector: Detector) -> list[Path]:
    """Return the files that a detector was loaded from, the model's own first."""
    return [*detector.file_header.files, *detector.file_header.sidecars]


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
