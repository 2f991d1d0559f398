"""What every shape can do, and what every similarity offers the matcher."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from detectval._arrays import Array, ArrayLike
from detectval.errors import InputError

RowName: TypeAlias = Callable[[int], str]  # what a message calls a row, such as "a.txt, line 3"
Member = TypeVar("Member", bound="Shape")


class Shape(ABC):
    """A column of shapes of one kind, one for each row, in pixels. It never changes."""

    field: ClassVar[str]  # the name of the column
    noun: ClassVar[str]  # the plural, for sentences
    replaces_box: ClassVar[bool] = False  # nobody gives such a shape in passing, beside a box that is meant
    gives_size: ClassVar[bool] = True  # whether its extent can stand in for an object's box and area

    @classmethod
    @abstractmethod
    def of(cls: type[Member], values: Any, name: RowName | None = None) -> Member:
        """Build the column from what users pass for the column, with which it shares no numbers."""

    @classmethod
    @abstractmethod
    def concatenate(cls: type[Member], parts: Sequence[Member]) -> Member:
        """Return the rows of all parts, in order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self: Member, rows: Any) -> Member:
        """Return the rows picked by a slice, a mask or indices."""

    @abstractmethod
    def public(self) -> Array:
        """Return the column as users see it, which `of` takes back."""

    @abstractmethod
    def bounds(self) -> Array:
        """Return the upright box round each shape, as xywh."""

    @abstractmethod
    def outline(self, row: int) -> list[Array]:
        """Return lines of (x, y) points that draw the shape.

        A ring ends on its first point; one point is a dot.
        """

    @abstractmethod
    def mapped(self: Member, scale: ArrayLike, offset: ArrayLike, image_size: ArrayLike = None) -> Member:
        """Return the shapes in the frame where a point is at (x, y) * scale + offset, on images of this width
        and height.

        Each argument is one pair, or a pair for each row.
        """

    @classmethod
    def of_images(cls: type[Member], parts: Sequence[Any], join: Callable[[], Any]) -> Member:
        """Build the column from what a network gives for each image.

        `join` lays the parts end to end, as one array.
        """
        return cls.of(join())

    def stand_ins(self: Member, xywh: Array) -> Member:
        """Return shapes like these for objects that have only a box."""
        return self.of(box_vertices(xywh))

    def compact(self: Member, image_sizes: Array) -> Member:
        """Return the shapes in the form that is best for keeping, with none of a caller's objects."""
        return self

    def areas(self) -> Array:
        return self.bounds()[:, 2:].prod(axis=1)

    def checked(self: Member, image_sizes: Array | None = None, name: RowName | None = None) -> Member:
        """Return the shapes, ready to be measured on images of these widths and heights.

        A row of NaN will not be used.
        """
        return self

    def fingerprints(self) -> list[bytes]:
        """Return bytes for each row that are equal only for equal shapes."""
        return [row.tobytes() for row in self.public()]

    def arrays(self) -> dict[str, Array | None]:
        """Return all that the column holds. Pickles keep it, so `of_arrays` must go on taking these names."""
        return {"values": self.public()}

    @classmethod
    def of_arrays(cls: type[Member], arrays: Mapping[str, Array]) -> Member:
        return cls.of(arrays["values"])

    @classmethod
    def held_by(cls: type[Member], table: ShapedRows) -> Member:
        if isinstance(shapes := vars(table).get(cls.field), cls):
            return shapes
        if not len(table.boxes):
            return cls.of([])
        raise InputError(
            f"there are no {cls.noun} in {table!r}; give it `{cls.field}`, or read a file that has them with "
            "the same iou_type"
        )


class ShapedRows(Protocol):
    """Objects or detections, as far as shapes are concerned. Its `vars` hold each `Shape` by its field."""

    @property
    def boxes(self) -> Array: ...

    @property
    def areas(self) -> Any: ...


class Comparing(NamedTuple):
    """What a similarity may need to know beside the shapes."""

    object_image_sizes: Array | None = None  # by row: width and height, 0 if unknown, NaN if not scored
    detection_image_sizes: Array | None = None
    sigmas: Sequence[float] = ()
    convention: str = "coco"  # or "ultralytics", which has an OKS of its own and ProbIoU
    name_object: RowName = "object {}".format
    name_detection: RowName = "detection {}".format
    threads: int | None = None


class Similarity(ABC):
    """How alike detections and objects are. Making one checks the shapes of both."""

    also_ignored: Array | None = None  # objects that this similarity cannot judge
    object_areas: Array | None = None  # for size ranges, where the tables' own areas would mislead
    detection_areas: Array | None = None

    @abstractmethod
    def __call__(
        self, detection_rows: Array, object_rows: Array, is_region: Array, floor: float = 0.0
    ) -> Array:
        """Return a float64 for each pair. A pair that cannot reach `floor` may get 0.

        Where the object is a region, such as a crowd, an overlap is measured against the detection alone.
        """

    @abstractmethod
    def reach(self) -> tuple[Array, Array]:
        """Return an xywh box for each detection and each object.

        A pair whose boxes are apart is below 0.01.
        """

    def check(self, detection_images: Array, object_images: Array) -> None:  # noqa: B027
        """Stop if the shapes look misread. The arguments number each row's image, with -1 for none."""


def distinct(shapes: Member, rows: Array) -> tuple[Member, Array]:
    """Return the shapes of these rows, each once, and the rows' places among them."""
    is_used, places = np.zeros(len(shapes), bool), np.empty(len(shapes), np.int64)
    is_used[rows] = True
    used = np.flatnonzero(is_used)  # several times faster than np.unique, which sorts
    places[used] = np.arange(len(used))
    return shapes[used], places.take(rows)


def read_only(array: Array) -> Array:
    array = np.ascontiguousarray(array)
    array.setflags(write=False)
    return array


def pair_for_each(pairs: ArrayLike, count: int) -> Array:
    return np.broadcast_to(np.asarray(pairs, np.float64), (count, 2))


def mapped_points(points: Array, scale: ArrayLike, offset: ArrayLike) -> Array:
    """Return points * scale + offset, for points of shape (rows, points, 2)."""
    return points * pair_for_each(scale, len(points))[:, None] + pair_for_each(offset, len(points))[:, None]


def box_around(points: Array) -> Array:
    """Return the xywh box round each row, for points of shape (rows, points, 2)."""
    if not points.size:
        return np.zeros((len(points), 4))
    by_point = np.ascontiguousarray(points.swapaxes(0, 1))  # NumPy reduces the first axis fastest
    corners = by_point.min(axis=0)
    return np.hstack([corners, by_point.max(axis=0) - corners])


def box_vertices(xywh: Array) -> Array:
    """Return each box's corners, of shape (rows, 4, 2)."""
    return xywh[:, None, :2] + xywh[:, None, 2:] * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def grown(boxes: Array, margins: Array) -> Array:
    return boxes + margins[:, None] * np.array([-1, -1, 2, 2])


def closed(ring: Array) -> Array:
    return np.concatenate([ring, ring[:1]])


def as_pairs(detection_rows: Array, object_rows: Array, is_region: Array) -> tuple[Array, Array, Array]:
    """Return the pairs in the one set of dtypes that the kernels are compiled for."""
    return (
        np.ascontiguousarray(detection_rows, np.int64),
        np.ascontiguousarray(object_rows, np.int64),
        np.ascontiguousarray(np.broadcast_to(is_region, len(object_rows)), bool),
    )


class IouType(NamedTuple):
    """A shape, and one way to say how alike two of them are."""

    name: str
    shape: type[Shape]
    similarity: Callable[[ShapedRows, ShapedRows, Comparing], Similarity]
    similarity_name: str
    # Of the similarity, by `Comparing.convention`. A read-only view would keep evaluations from being copied.
    other_names: Mapping[str, str] = {}
    heeds_ignore: bool = False  # whether its official tool reads COCO's `ignore`, which pycocotools does not

    @property
    def noun(self) -> str:
        return self.shape.noun
