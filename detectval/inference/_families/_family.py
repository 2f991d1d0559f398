"""What every family can do. An instance is the reading of one model's outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from detectval._arrays import Array
from detectval.errors import InputError
from detectval.inference._runtimes import Tensors
from detectval.inference._sample import SampleOutput, of_image
from detectval.inference._tasks import Task
from detectval.yolo import Candidates
from detectval.yolo._scan import Filter


class Family(ABC):
    name: ClassVar[str]  # for --head
    gives: ClassVar[str]  # its outputs, for messages
    preprocessing: ClassVar[str] = "ultralytics"  # whose letterbox and defaults stand where no preset speaks
    preset: ClassVar[str | None] = None  # what it takes if the user names none
    also_covers: ClassVar[tuple[str, ...]] = ()  # the families of the same network, exported in other ways
    stride: ClassVar[int] = 1  # the sides of an input must be multiples of this
    may_skip_classes: ClassVar[bool] = False  # its first class may be a background, and its last a spare

    class_count: int | None = None
    usual_class_count: int | None = None  # where the output does not show it
    needs_batch_axis = True
    needs_nms = True
    is_preprocessing_a_guess = False  # most models of the family take its usual pixels, but not all
    needs_labels = False  # they differ so much that, with no flags, only labels can tell how to feed one
    usual: Mapping[str, Any] = {}  # its usual options, beside those of its preset
    alternatives: tuple[Mapping[str, Any], ...] = ()  # the options of other networks with such outputs
    layouts: tuple[str, ...] = ()  # those that the outputs allow, the likeliest first
    layout: str | None = None
    first_class = 0
    task = Task()

    def __init__(self, sample: SampleOutput) -> None:
        """Read the layout of the outputs, or raise `mismatch_error` if they cannot be this family's."""
        self.is_batched = sample.is_batched

    @classmethod
    @abstractmethod
    def recognises(cls, sample: SampleOutput) -> bool:
        """Return whether the shapes and the values of the outputs are like this family's."""

    @classmethod
    def is_usual_for(cls, sample: SampleOutput) -> bool:
        """Return whether it is the one to take, where several families recognise the outputs."""
        return cls.recognises(sample)

    def choose_layout(self, sample: SampleOutput, possible: Collection[str]) -> None:
        """Take the user's layout, which must be `possible`, or else the likeliest."""
        self.layout = sample.layout or next(iter(self.layouts), None)
        if self.layout is None:
            raise self.mismatch_error(sample)
        if self.layout not in possible:
            fitting = " or ".join(self.layouts or possible)
            raise InputError(f"gives {sample.listing}, which fits the layout {fitting}, not {self.layout}")

    def choose_classes(self, sample: SampleOutput, columns: int, usual_first: int = 0) -> slice:
        """Return which of the columns of scores are classes. One more than it has names is a spare."""
        usual_first *= columns != sample.name_count
        self.first_class = usual_first if sample.first_class is None else sample.first_class
        self.class_count = columns - self.first_class
        if self.class_count < 1:
            raise InputError(f"scores no class from {self.first_class} on")
        if sample.name_count and self.class_count - sample.name_count in (1, 2 - self.first_class):
            self.class_count = sample.name_count
        return slice(self.first_class, self.first_class + self.class_count)

    @abstractmethod
    def decode(self, outputs: Tensors, size: tuple[int, int], wanted: Filter) -> Candidates:
        """Return one image's boxes that pass, as corners on an input of this width and height."""

    def of_image(self, outputs: Tensors, slot: int) -> Tensors:
        return of_image(outputs, slot) if self.is_batched else outputs

    def defaults(self, purpose: str) -> Mapping[str, Any]:
        """Return the options that follow from the outputs, whatever the preset."""
        return self.task.defaults

    @property
    def task_name(self) -> str:
        return self.task.name

    @classmethod
    def mismatch_error(cls, sample: SampleOutput) -> InputError:
        return InputError(f"gives {sample.listing}, which does not fit the {cls.name} head of {cls.gives}")


def sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits.astype(np.float32, copy=False)))


def softmax(logits: Array) -> Array:
    """Return the softmax along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float32)
    return powers / powers.sum(axis=-1, keepdims=True)


def corners_of(centred: Array) -> Array:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def in_pixels(fractions: Array, size: tuple[int, int]) -> Array:
    return fractions * np.array(size * 2, np.float32)
