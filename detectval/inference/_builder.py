"""Works out how a loaded network is fed and read, from its metadata, its shapes and a first output."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from detectval._decisions import decide
from detectval.errors import DecidedBy, InputError, suppress_warnings, warn
from detectval.inference._detector import CLASS_RULE, Detector
from detectval.inference._device import DeviceFeeder, preprocessing_place, score_filter_for
from detectval.inference._families import (
    FAMILIES,
    Family,
    OwnDecoder,
    OwnFunction,
    read_as,
    recognise,
)
from detectval.inference._images import synthetic_image
from detectval.inference._preprocessing import Feeder, TensorFeeder, find_image_input
from detectval.inference._presets import read_preset, resolve, stated_in
from detectval.inference._runtimes import (
    Header,
    Network,
    Tensors,
    failures_named,
)
from detectval.inference._sample import SampleOutput, check_score_steps
from detectval.inference._spec import BEFORE, MODEL, OPTIONS, ModelSpec, ResolvedSpec, with_fallbacks
from detectval.inference._tasks import CLASSIFY

_DEFAULT_SIZE = (640, 640)
# Each part of the preprocessing, with the fields of ModelSpec that set it.
_PIXEL_QUESTIONS = {
    "resize": {"preprocessing", "resize"},
    "channel_order": {"preprocessing", "channel_order"},
    "divisor": {"preprocessing", "divisor", "mean", "std"},
}
# The options that still apply to a model with a processor of its own.
_ALLOWED_WITH_PROCESSOR = ("class_names", "bit_depth", "tile", "tile_overlap")
# How each source of a setting is reported under `reading`.
_DECIDED_BY: dict[str, DecidedBy] = {
    "given": "user",
    "preset": "user",
    "shapes": "file",
    "metadata": "file",
    "output": "evidence",
    "metadata and output": "evidence",
    "family": "default",
    "assumed": "default",
}


@dataclass(eq=False)
class DetectorBuilder:
    """Fills in what a spec leaves out, and notes where each answer came from.

    The user's options come first, then a preset, then what the model states, and last its family's defaults.
    """

    name: str
    spec: ModelSpec
    header: Header
    network: Network
    load_time: float
    loader: Callable[[ModelSpec], Detector]  # loads the model anew

    def __post_init__(self) -> None:
        name, spec, header, network = self.name, self.spec, self.header, self.network
        self.metadata: Mapping[str, Any] = {**header.metadata, **network.metadata}
        self._outputs: dict[object, tuple[Tensors, float]] = {}  # by input size
        self._file_digest = cache(header.sha256)
        if spec.precision not in (None, network.precision):
            warn(
                "precision-differs",
                f"{name} runs in {network.precision or 'a precision of its own'} with {network.backend} on "
                f"{network.device}, not in {spec.precision} as asked",
            )
        with self._naming_the_model():
            self.spec = spec.changed(preprocess_on=preprocessing_place(spec.preprocess_on, network))
            self._reset(self.spec)

    def _reset(self, spec: ModelSpec) -> None:
        """Forget what was filled in, and begin again from these options."""
        self.spec = self._asked = spec
        self.sources: dict[str, str] = {}
        self._open_questions: set[str] = set()  # the fields that labels may settle
        configured = ModelSpec(self.name, **self.header.hints.options)
        stated = stated_in(self.metadata) | {
            key: getattr(configured, key) for key in self.header.hints.options
        }
        self.preset, self._preset_source = (
            (read_preset(spec.preset), "preset") if spec.preset else (stated, "metadata")
        )
        self._settle("class_names", self.preset.get("class_names"), self._preset_source)
        names = self.metadata.get("names", stated.get("class_names"))
        self._settle("class_names", names if isinstance(names, dict | list | tuple) else None, "metadata")

    def rebuild(self, **options: Any) -> Detector:
        """Return the same loaded network, fed and read with these options as well."""
        other = copy(self)
        with suppress_warnings() as log:
            other._reset(self._asked.changed(**options))
            detector = other.build_network()
        return replace(detector, reading=log.reading)

    def build_function(self) -> Detector:
        """Return a detector for a model that prepares its images and decodes its outputs itself."""
        head, self.sources["head"] = OwnFunction(), "given"
        usual = {
            key: value for key, value in self.header.hints.options.items() if OPTIONS[key].topic != MODEL
        }
        usual = {"batch_size": 1, "input_size": _DEFAULT_SIZE} | usual
        if self.network.prepare:
            self._refuse_preprocessing_options(resolve(ModelSpec(self.name), usual, head))
            digest = self._file_digest()
        else:  # a function cannot be hashed, so each load counts as another model
            digest = hashlib.sha256(
                f"{self.name} {id(self.spec.model)} {time.time_ns()}".encode()
            ).hexdigest()
        spec = resolve(self.spec, usual, head)
        return self._detector(spec, head, Feeder(self.network.prepare), digest)

    def _refuse_preprocessing_options(self, own: ResolvedSpec) -> None:
        """Fail if an option would change what the model's processor does, since it would have no effect."""
        for field, option in OPTIONS.items():
            is_processors = option.topic in (MODEL, BEFORE) and field not in _ALLOWED_WITH_PROCESSOR
            if is_processors and getattr(self._asked, field) not in (None, getattr(own, field)):
                raise InputError(
                    f"{self.name}: is fed and read by its own processor, so {option.flag} does not apply; "
                    "change its preprocessor_config.json, or run an export of it"
                )

    def build_network(self) -> Detector:
        """Return a detector for a bare network, for which detectval does the pre- and postprocessing."""
        with self._naming_the_model():
            if (step := self.header.hints.unsupported_step) and not (self.spec.preset or self.spec.resize):
                raise InputError(
                    f"has a processor that {step}, which only transformers can repeat; run the folder "
                    "that it was exported from, or choose the nearest way with --resize"
                )
            self.input = find_image_input(self.header.inputs, self.spec.channels_last)
            self.spec = self.spec.changed(
                channels_last=self.input.channels_last, batch_size=self._batch_size()
            )
            self._settle("head", self.preset.get("head"), self._preset_source)
            family = FAMILIES.get(self.spec.head) if isinstance(self.spec.head, str) else None
            self._settle_input_size(read_preset(family.preset) if family else {})
            if self.spec.input_size not in self._outputs:
                self._outputs[self.spec.input_size] = self._run_once()
            outputs, first_call = self._outputs[self.spec.input_size]
            head = self._read_head(self._sample_output(outputs))
            self._record_input_size(read_preset(head.preset))
            spec = self._settle_preprocessing(head)
        feeder = TensorFeeder(spec, self.input, self.header.hints.size_step or head.stride)
        if spec.preprocess_on == "device":
            feeder = DeviceFeeder(spec, self.input, head.stride, self.network.module_runner)
        digest = self._file_digest() if self.header.files else _digest(outputs)
        return self._detector(
            spec, head, feeder, digest, first_call, self.input.channels, self.input.port.dtype
        )

    def _detector(
        self,
        spec: ResolvedSpec,
        head: Family,
        feeder: Feeder,
        digest: str,
        first_call: float = math.nan,
        channels: int = 3,
        dtype: str = "uint8",
    ) -> Detector:
        return Detector(
            spec=spec,
            sources=self.sources,
            name=self.name,
            sha256=digest,
            class_count=head.class_count or len(spec.class_names or ()) or self.header.hints.class_count,
            input_shape=(spec.batch_size, channels, *spec.input_size[::-1]),
            input_dtype=dtype,
            load_time=self.load_time,
            first_call=first_call,
            asked_spec=self._asked,
            loader=self.loader,
            with_options=self.rebuild,
            open_questions=frozenset(self._open_questions),
            file_header=self.header,
            loaded_network=self.network,
            output_head=head,
            score_filter=score_filter_for(self.network, head, spec.preprocess_on),
            _feeder=feeder,
        )

    @contextmanager
    def _naming_the_model(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error

    def _settle(self, field: str, value: Any, source: str) -> None:
        """Set a field of the spec and note its source, unless it has a value already."""
        if getattr(self.spec, field) is not None:
            self.sources.setdefault(field, "given")
        elif value is not None:
            self.spec, self.sources[field] = self.spec.changed(**{field: value}), source

    def _record(self, question: str, answer: object, source: str, note_if_assumed: str = "") -> None:
        decide(question, answer, _DECIDED_BY[source], note_if_assumed if source == "assumed" else "")

    def _batch_size(self) -> int:
        fixed, wanted = self.input.batch_size, self.spec.batch_size
        if fixed and wanted and fixed != wanted:
            raise InputError(f"takes batches of {fixed}, not {wanted}; export it with a dynamic batch size")
        return fixed or wanted or 1

    def _settle_input_size(self, usual: Mapping[str, Any]) -> None:
        width, height = self.input.width, self.input.height
        self._settle("input_size", (width, height) if width and height else None, "shapes")
        declared = self.metadata.get("imgsz")
        declared = declared[::-1] if isinstance(declared, list | tuple) else declared
        self._settle("input_size", None if isinstance(declared, str) else declared, "metadata")
        self._settle("input_size", self.preset.get("input_size"), self._preset_source)
        self._settle("input_size", usual.get("input_size"), "family")
        if self.spec.input_size is None:
            self._settle("input_size", (width or _DEFAULT_SIZE[0], height or _DEFAULT_SIZE[1]), "assumed")
        size: Any = self.spec.input_size
        if size != (width or size[0], height or size[1]):
            raise InputError(f"takes an input of {width or 'any'}x{height or 'any'}, not {size[0]}x{size[1]}")

    def _record_input_size(self, usual: Mapping[str, Any]) -> None:
        """Record the input size. If none is stated, that of the family, which is known by now, is taken."""
        is_free = self.sources["input_size"] == "assumed" and not (self.input.width or self.input.height)
        if is_free and "input_size" in usual:
            self.spec, self.sources["input_size"] = (
                self.spec.changed(input_size=usual["input_size"]),
                "family",
            )
        size: Any = self.spec.input_size
        note = f"{self.name} does not state its input size; set it with --input-size"
        self._record("input-size", "{}x{}".format(*size), self.sources["input_size"], note)

    def _run_once(self) -> tuple[Tensors, float]:
        """Return the outputs for a made-up image that fills the input, and how long they took."""
        spec = resolve(self.spec, self.preset, None).changed(resize="stretch")
        feeder = TensorFeeder(spec, self.input, 1)
        memory = feeder.allocate()
        with failures_named(f"{self.network.backend} cannot run it on {memory.shape}"):
            inputs, _ = feeder.feed([synthetic_image(spec.input_size)] * spec.batch_size, memory)
            start = time.perf_counter()
            outputs = self.network.run(inputs)
            return outputs, time.perf_counter() - start

    def _sample_output(self, outputs: Tensors) -> SampleOutput:
        fields = ("task", "anchors", "layout", "first_class")
        spec: Any = with_fallbacks(self.spec, {field: self.preset.get(field) for field in fields})
        return SampleOutput(
            outputs=outputs,
            batch_size=spec.batch_size,
            input_size=spec.input_size,
            metadata=self.metadata,
            name_count=len(spec.class_names or ()) or None,
            task=spec.task or self.metadata.get("task"),
            anchors=spec.anchors,
            layout=spec.layout,
            first_class=spec.first_class,
            takes_size=self.input.takes_size,
        )

    def _read_head(self, sample: SampleOutput) -> Family:
        if self.spec.head is None or isinstance(self.spec.head, str):
            head = self._read_known_head(sample)
        else:
            head = OwnDecoder(sample, self.spec.head)
        if head.needs_batch_axis and not sample.is_batched and sample.batch_size > 1:
            raise InputError(
                f"gives {sample.listing}, with no axis for its batch of {sample.batch_size}; use --batch 1"
            )
        if sample.name_count and head.class_count and sample.name_count != head.class_count:
            raise InputError(
                f"has {sample.name_count} class names, but as a {head.name} head "
                f"it scores {head.class_count} classes"
            )
        self._settle_columns(head, sample)
        if sample.has_nms_inside and self.spec.purpose == "validation":
            warn(
                "built-in-nms",
                f"{self.name} was exported with NMS inside, whose own score threshold (0.25 by default) "
                "lowers AP; export it without to compare it with other models",
            )
        return head

    def _read_known_head(self, sample: SampleOutput) -> Family:
        if sample.task not in (None, *(tasks := OPTIONS["task"].choices)):
            raise InputError(
                f"is a model for the task {sample.task!r}; those that run are {', '.join(tasks)}"
            )
        check_score_steps(sample, self.header, self.name)
        if isinstance(self.spec.head, str):
            head = read_as(self.spec.head, sample, self.name, _DECIDED_BY[self.sources["head"]])
        else:
            head = recognise(sample)(sample)
            self.sources["head"] = "metadata and output" if "names" in self.metadata else "output"
            self._open_questions |= {"head"} if head.alternatives else set()
            self._record("head", head.name, self.sources["head"])
        if sample.task not in (None, head.task_name):
            raise InputError(
                f"is said to be for the task {sample.task!r}, which its {head.name} head does not serve"
            )
        self.spec = self.spec.changed(head=head.name, task=head.task_name)
        return head

    def _is_fully_known(self, head: Family) -> bool:
        """Return whether the preprocessing and the layout of the outputs need no check against labels.

        That holds for a family with one convention, in a file with Ultralytics' metadata or in a callable.
        """
        is_stated = "names" in self.metadata or callable(self.spec.model)
        return is_stated and not (head.is_preprocessing_a_guess or head.needs_labels)

    def _settle_columns(self, head: Family, sample: SampleOutput) -> None:
        """Record the layout and the first class, for the heads whose exporters differ in them."""
        for field, given, answer in (
            ("layout", sample.layout, head.layout),
            ("first_class", sample.first_class, head.first_class if head.may_skip_classes else None),
        ):
            flag = OPTIONS[field].flag
            if answer is None:
                if given:
                    raise InputError(f"is read with the {head.name} head, to which {flag} does not apply")
                continue
            source = "given" if getattr(self.spec, field) is not None else self._preset_source
            self._record(flag[2:], answer, "family" if given is None else source)
            self.spec = self.spec.changed(**{field: answer})
            if given is None and not self._is_fully_known(head):
                self._open_questions.add(field)
        if (
            head.may_skip_classes
            and self.sources.get("class_names") != "metadata"
            and not self._is_fully_known(head)
        ):
            self._open_questions.add(CLASS_RULE)

    def _settle_preprocessing(self, head: Family) -> ResolvedSpec:
        fields = set().union(*_PIXEL_QUESTIONS.values())
        given = {field for field in fields if getattr(self.spec, field) is not None}
        self.sources["preprocessing"] = "given" if given else self._preset_source if self.preset else "family"
        self.spec = resolve(self.spec, self.preset, head)
        if self.spec.resize == "short-side":
            self._check_short_side(head, is_asked="resize" in given)
        if self.spec.tile and head.task_name == CLASSIFY:
            raise InputError("is a classifier, which has no boxes to join across tiles; leave out --tile")
        self._record_preprocessing(head, given)
        return ResolvedSpec(**vars(self.spec))

    def _record_preprocessing(self, head: Family, given: set[str]) -> None:
        """Record how images are fitted and scaled. A guess gets a note: a wrong one lowers AP unseen."""
        questions, stated = _PIXEL_QUESTIONS, given | set(self.preset)
        unstated = [name for name, fields in questions.items() if stated.isdisjoint(fields)]
        if head.task_name != CLASSIFY and not self._is_fully_known(head):
            self._open_questions.update(unstated)
        guessed = unstated if head.is_preprocessing_a_guess or head.needs_labels else []
        if guessed:
            self.sources["preprocessing"] = "assumed" if len(guessed) == len(questions) else "partly assumed"
        for name in questions:
            flag, answer = name.replace("_", "-"), getattr(self.spec, name)
            answer = f"{answer:g}" if isinstance(answer, float) else answer
            source = "given" if name in given else self._preset_source if name in stated else "family"
            note = f"--{flag} {answer} is a guess, since nothing says how {self.name} takes its images"
            self._record(flag, answer, "assumed" if name in guessed else source, note)

    def _check_short_side(self, head: Family, *, is_asked: bool) -> None:
        """Check that the input can take each image's own shape. A fixed one stretches or crops instead."""
        if self.input.width or self.input.height:
            if is_asked and head.task_name != CLASSIFY:
                raise InputError(
                    "has an input of fixed size; --resize short-side needs an export with dynamic sides"
                )
            self.spec = self.spec.changed(resize="crop" if head.task_name == CLASSIFY else "stretch")
        elif self.spec.batch_size != 1:
            raise InputError(
                "gets each image in a size of its own under --resize short-side, so --batch must be 1"
            )


def _digest(outputs: Tensors) -> str:
    return hashlib.sha256(b"".join(output.tobytes() for output in outputs.values())).hexdigest()
