"""Letting a few labelled images settle what a model's file leaves open: how it is fed, and how it is read.

Wrong preprocessing cannot be seen in a file, and only lowers AP. So the named answers to each open question
are tried, one question after the other. They run on ever more images, until one is left. The usual answer
stands unless another clearly beats it. Nothing is timed, so the same input always gives the same answers.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._decisions import stop
from detectval._files import PathLike
from detectval.data import Detections, GroundTruth
from detectval.data._ids import ABSENT
from detectval.detection._scope import Scope, scope_of
from detectval.errors import DecidedBy, Decision, InputError, record, suppress_warnings
from detectval.formats._images import image_paths
from detectval.inference._classes import class_map, other_class_rules, with_merged_classes
from detectval.inference._detector import CLASS_RULE, ClassRule, Detector
from detectval.inference._families import OWN_DECODER_ADVICE
from detectval.inference._images import evenly_spaced, placed_on, read_or_fault
from detectval.inference._presets import read_preset
from detectval.inference._spec import OPTIONS, ModelSpec
from detectval.ops import box_iou
from detectval.reading._model_classes import ClassMap

_ANSWERS: dict[str, list[dict[str, Any]]] = {
    "divisor": [
        {"divisor": 255, "mean": 0, "std": 1},
        {"divisor": 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},  # ImageNet's
        {"divisor": 1, "mean": 0, "std": 1},
        {"divisor": 1, "mean": 127.5, "std": 127.5},  # from -1 to 1
        {"divisor": 1, "mean": (123.675, 116.28, 103.53), "std": 1},  # Caffe's
    ],
    "channel_order": [{"channel_order": "rgb"}, {"channel_order": "bgr"}],
    "resize": [{"resize": "letterbox"}, {"resize": "stretch"}],
}
_BUNDLES = ("preset", "preprocessing")  # options that stand for several others
_ROUNDS = (2, 4, 8, 16, 32, 64)  # how many images have been seen after each
_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_MOST_DETECTIONS = 100  # of an image
_MOST_OBJECTS = 20  # of an image; they rise and fall together, so a crowd is little more evidence
_FEWEST_OBJECTS = 10  # before any answer is dropped
_OBJECTS_TO_GIVE_UP = 50  # if no answer has found any
_ONE_SIDED_95 = 1.645  # standard errors
# These are in the AP of the sample.
_NOTHING = 0.02
_SOUND = 0.2  # a family's convention that reaches this is not questioned
_SMALLEST_GAIN = 0.01
# Stretching gives small objects more pixels, which helps even a model that was trained on letterboxes: by 9%
# for NanoDet, against 16% for PicoDet, which was trained so. The aim is the model's own way, not the best AP.
_GAIN_FROM_STRETCHING = 0.12


def settle_by_labels(
    detector: Detector, truth: GroundTruth, images: PathLike | None, scoring: Mapping[str, Any] | None
) -> Detector:
    """Return the detector with its open questions answered, and record the answers.

    `scoring` holds the options of `evaluate`. A detector with nothing open is not run.
    """
    scoring = scoring or {}
    if scoring.get("class_agnostic") and detector.class_rule is None:
        detector = replace(detector, class_rule="agnostic")
    if not (
        detector.open_questions - {CLASS_RULE}
        or (detector.open_questions and other_class_rules(detector, truth))
    ):
        return with_merged_classes(detector, truth)
    scope = scope_of(truth, Detections.concatenate([]), scoring.get("images"), scoring.get("classes"))
    with suppress_warnings():  # the run itself gives them, for the answers that win
        trial = Trial(detector, scope, _sample_of(scope, images, detector.spec.bit_depth))
        winner = trial.search()
    if winner and winner.finds_something:
        detector = trial.settled(winner)
    elif trial.images and detector.needs_labels:
        cause = f" ({trial.errors[0]})" if trial.errors and not winner else ""
        stop(
            "next-to-nothing-found",
            f"{detector.name} finds next to nothing in any of {len(trial.tried)} ways to feed "
            f"and read it{cause}. If you know the way, give --head, --resize, --mean, --std and "
            f"--model-names. {OWN_DECODER_ADVICE}",
        )
    record(*(each for each in detector.reading if each.question != "input-size"))
    return with_merged_classes(replace(detector, open_questions=frozenset()), truth)


class LabelledImage(NamedTuple):
    path: Path
    boxes: Array  # xywh
    class_ids: Array


def _sample_of(scope: Scope, folder: PathLike | None, bit_depth: int | None) -> list[LabelledImage]:
    """Return images from all over the data set, those with the most classes first."""
    truth, chosen = scope.truth, placed_on(folder, scope.images, scope.truth.images)
    objects = np.flatnonzero((scope.object_images != ABSENT) & ~truth.crowd)
    labelled = np.unique(scope.object_images[objects])
    rows = labelled[evenly_spaced(len(labelled), _ROUNDS[-1])]
    sample = []
    for row, path in zip(rows, image_paths(chosen.take(rows), folder) if len(rows) else (), strict=True):
        # The run reports an image that cannot be read, or that its labels do not fit.
        pixels, size = read_or_fault(path, bit_depth), chosen.sizes[row]
        if not isinstance(pixels, InputError) and (not size.all() or (size == pixels.shape[1::-1]).all()):
            own = objects[scope.object_images[objects] == row]
            sample.append(LabelledImage(path, truth.boxes[own], truth.class_ids[own]))
    return sorted(sample, key=lambda image: -len(set(image.class_ids.tolist())))


@dataclass(eq=False)
class Candidate:
    """One answer to every open question, and how well it has found each object of the images so far."""

    options: dict[str, Any]
    detector: Detector
    classes: ClassMap
    precisions: list[Array] = field(default_factory=list)  # an array for each image

    @property
    def feed(self) -> tuple[Any, ...]:
        """Return what decides the network's outputs."""
        spec = self.detector.spec
        levels = tuple(np.round(np.multiply([*spec.mean, *spec.std], spec.divisor), 1))
        fitting = spec.input_size, spec.resize, spec.preprocessing, spec.pad_value, spec.interpolation
        return levels, spec.channel_order, fitting, self.detector.score_filter and spec.head

    @property
    def identity(self) -> tuple[Any, ...]:
        """Return what decides its detections, so that two spellings of one answer are tried once."""
        head, classes = self.detector.output_head, self.classes
        ids = [None if row == ABSENT else classes.ids[row] for row in classes.rows]
        return self.feed, type(head), head.layout, classes.rule == "number", *[None] * head.first_class, *ids

    def values(self, images: int | None = None) -> Array:
        return np.concatenate(self.precisions[:images])

    @property
    def finds_something(self) -> bool:
        return bool(self.values().mean() >= _NOTHING)

    def gain_over(self, other: Candidate, images: int) -> tuple[float, float]:
        """Return its gain in AP on the first images, and the standard error of that."""
        gains = self.values(images) - other.values(images)
        return gains.mean(), gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf

    def margin_over(self, other: Candidate, images: int) -> float:
        """Return the least gain that counts."""
        has_more_pixels = (self.detector.spec.resize, other.detector.spec.resize) == ("stretch", "letterbox")
        return max(_SMALLEST_GAIN, has_more_pixels * _GAIN_FROM_STRETCHING * other.values(images).mean())

    def beats(self, other: Candidate, images: int, *, is_final: bool) -> bool:
        """Return whether it is clearly better. An early verdict needs more, since there are several looks."""
        (gain, error), margin = self.gain_over(other, images), self.margin_over(other, images)
        if not is_final:
            return gain > 3 * error + margin
        # A handful of objects can show no small gain, but can show that half of them are lost.
        return gain > max(_ONE_SIDED_95 * error, margin) or gain > other.values(images).mean() / 2 + 0.1


class Trial:
    def __init__(self, detector: Detector, scope: Scope, images: list[LabelledImage]) -> None:
        self._detector, self._scope, self.images = detector, scope, images
        self._is_agnostic = detector.class_rule == "agnostic"
        self.tried: dict[tuple[Any, ...], Candidate | None] = {}  # None if its outputs made no sense
        self.errors: list[InputError] = []

    def search(self) -> Candidate | None:
        """Return the winner, or None if there are no images or no answer can be run."""
        detector, head = self._detector, self._detector.output_head
        if not self.images:
            return None
        if not (head.is_preprocessing_a_guess or head.needs_labels):
            counts = np.cumsum([min(len(each.boxes), _MOST_OBJECTS) for each in self.images])
            enough = min(int(np.searchsorted(counts, _FEWEST_OBJECTS)) + 1, len(counts))
            usual = self._measure(list(self._candidates({}, [detector.class_rule])), enough)
            if usual and usual[0].values().mean() >= _SOUND:
                return usual[0]
        alternatives = head.alternatives if "head" in detector.open_questions else ()
        questions = {"head": [dict(each) for each in alternatives]}
        questions |= {name: answers for name, answers in _ANSWERS.items() if name in detector.open_questions}
        best = None
        for name, answers in questions.items():
            if best and best.finds_something:
                earlier, best = best, self._challenge(best, answers)
                if best and best is not earlier and name == "resize" and "channel_order" in questions:
                    # The wrong fitting may have hidden the gain from the right order.
                    best = self._challenge(best, questions["channel_order"])
                continue
            # Until something is found, the reading may be wrong as well, and so may the scale.
            scales = _ANSWERS["divisor"] if name == "channel_order" and "divisor" in questions else []
            feeds = [{**one, **scale} for scale in ({}, *scales) for one in ({}, *answers)]
            best = self._race([each for feed in feeds for each in self._readings(feed)])
        return best

    def _challenge(self, best: Candidate, answers: Sequence[dict[str, Any]]) -> Candidate | None:
        """Race the best candidate so far against its variants with each of these answers."""
        rule = best.detector.class_rule
        rivals = [each for one in answers for each in self._candidates(best.options | one, [rule])]
        return self._race([best, *rivals])

    def _readings(self, options: Mapping[str, Any]) -> Iterator[Candidate]:
        """Yield the ways to read the outputs under these options, the usual one first."""
        with suppress(InputError):
            detector = self._with_options(options)
            head, is_open = detector.output_head, detector.open_questions.__contains__
            layouts = [{"layout": each} for each in head.layouts] if is_open("layout") else [{}]
            firsts = (head.first_class, 1 - head.first_class)
            numberings = [{"first_class": each} for each in firsts] if is_open("first_class") else [{}]
            for layout, numbering in product(layouts, numberings):
                yield from self._candidates({**options, **layout, **numbering})

    def _candidates(self, options: dict[str, Any], rules: Sequence[ClassRule] = ()) -> Iterator[Candidate]:
        """Yield a candidate for each rule of pairing classes that can apply. By default all are tried."""
        truth, scored = self._scope.truth, self._scope.classes.ids
        try:
            detector = self._with_options(options)
        except InputError as error:
            self.errors.append(error)
            return
        others = other_class_rules(detector, truth) if CLASS_RULE in detector.open_questions else []
        for rule in rules or (self._detector.class_rule, *others):
            try:
                classes = class_map(detector, truth, scored, rule)
            except InputError as error:
                self.errors.append(error)
                continue
            new = Candidate(options, replace(detector, class_rule=rule), classes)
            if known := self.tried.setdefault(new.identity, new):
                yield known

    def _with_options(self, options: Mapping[str, Any]) -> Detector:
        # What the user gave outranks a preset by itself, but an alternative's `preprocessing` does so too.
        asked = self._detector.asked_spec
        return self._detector.with_options(**{k: v for k, v in options.items() if getattr(asked, k) is None})

    def _race(self, candidates: list[Candidate]) -> Candidate | None:
        """Return the first candidate that none clearly beats."""
        alive = list(dict.fromkeys(candidates))
        for count in sorted({min(each, len(self.images)) for each in _ROUNDS}):
            if not (alive := self._measure(alive, count)):
                return None
            leader = max(alive, key=lambda each: each.values(count).mean())
            objects, is_final = len(leader.values(count)), count == len(self.images)
            if leader.values(count).mean() < _NOTHING:
                if objects >= _OBJECTS_TO_GIVE_UP:
                    break
            elif is_final or objects >= _FEWEST_OBJECTS:
                alive = [each for each in alive if not leader.beats(each, count, is_final=is_final)]
                alive = [each for each in alive if not _is_futile(each, alive, count)]
                if len(alive) == 1:
                    break
        return alive[0]

    def _measure(self, candidates: list[Candidate], count: int) -> list[Candidate]:
        """Run the first `count` images, once for each feed, and return the candidates that can read them."""
        alive = list(candidates)
        for place, image in enumerate(self.images[:count]):
            if not (due := [each for each in alive if len(each.precisions) == place]):
                continue
            pixels, outputs = read_or_fault(image.path, self._detector.spec.bit_depth), {}
            for each in due:
                stages, feed = each.detector.stages(), each.feed
                try:
                    if feed not in outputs:
                        outputs[feed] = stages["inference"](stages["preprocess"]([pixels]))
                    found = each.classes.apply(stages["postprocess"](outputs[feed])[0])
                except InputError as error:
                    self.errors.append(error)
                    self.tried[each.identity] = None
                    alive.remove(each)
                else:
                    each.precisions.append(_precisions(found, image, is_agnostic=self._is_agnostic))
        return alive

    def settled(self, winner: Candidate) -> Detector:
        """Return the winner's detector, with the record of what was settled and the flags that pin it."""
        original, spec = self._detector, winner.detector.spec
        if len(self.tried) == 1:
            return original
        fields = [
            name for name in OPTIONS if name in original.open_questions and getattr(spec, name) is not None
        ]
        fields += ["mean", "std"] * ("divisor" in fields)
        decisions = [
            Decision(OPTIONS[name].flag[2:], _spelt(getattr(spec, name)), self._decided_by(winner, name))
            for name in fields
        ]
        pinned = {name: winner.options[name] for name in _BUNDLES if name in winner.options}
        preset = read_preset(pinned.get("preset"))
        if any(getattr(spec, name) != preset[name] for name in fields if name in preset):
            preset = {}  # a mean means little without its divisor, so all of it is spelt out
        pinned |= {name: getattr(spec, name) for name in fields if name not in preset}
        if flags := " ".join(f"{OPTIONS[name].flag} {_spelt(value)}" for name, value in pinned.items()):
            note = f"{original.name} was tried in {len(self.tried)} ways on labelled images"
            note += f"; for fps and predict, give {flags}"
            decisions.append(Decision("model-flags", flags, "evidence", note))
        sources = {"preprocessing": "labels"} if original.open_questions & set(_ANSWERS) else {}
        sources["head"] = original.sources["head"]

        def marked(detector: Detector) -> Detector:
            questions = {each.question for each in decisions}
            return replace(
                detector,
                sources={**detector.sources, **sources},
                warnings=original.warnings,
                reading=(*(each for each in detector.reading if each.question not in questions), *decisions),
                open_questions=frozenset(),
                settled_options=pinned,
                class_rule=winner.detector.class_rule,
                loader=load_again,
            )

        def load_again(asked: ModelSpec) -> Detector:
            return marked(original.loader(asked))

        return marked(original.with_options(**pinned))

    def _decided_by(self, winner: Candidate, name: str) -> DecidedBy:
        """Return "evidence" if the winner's value overturned the usual one, or beat all others."""
        value = getattr(winner.detector.spec, name)
        if name == "head" or value != getattr(self._detector.spec, name):
            return "evidence"
        verdicts = [
            winner.beats(each, min(len(winner.precisions), len(each.precisions)), is_final=True)
            for each in self.tried.values()
            if each and each.precisions and getattr(each.detector.spec, name) != value
        ]
        return "evidence" if verdicts and all(verdicts) else "default"


def _is_futile(candidate: Candidate, alive: list[Candidate], images: int) -> bool:
    """Return whether it is unlikely ever to beat a more usual candidate.

    Another reading of the same outputs costs no inference, and may differ only on a class yet to be seen.
    """
    earlier = [each for each in alive[: alive.index(candidate)] if each.feed != candidate.feed]
    for usual in earlier:
        gain, error = candidate.gain_over(usual, images)
        # A low AP may come from a wrong answer, and its few hits show little. So rivals get more time.
        hoped = gain + error - _SMALLEST_GAIN if usual.values(images).mean() >= _SOUND else gain + 2 * error
        if hoped < candidate.margin_over(usual, images):
            return True
    return False


def _precisions(found: Detections, image: LabelledImage, *, is_agnostic: bool) -> Array:
    """Return each object's share in the image's AP: the precision at which it is found, over ten IoUs.

    Unlike AP itself, these can be compared object by object, which gives a gain its standard error.
    """
    found = found[np.argsort(-found.scores, kind="stable")[:_MOST_DETECTIONS]]
    if not len(found):
        return np.zeros(min(len(image.boxes), _MOST_OBJECTS))
    overlaps = box_iou(image.boxes, found.boxes, box_format="xywh")
    if not is_agnostic:
        overlaps = overlaps * (image.class_ids[:, None] == found.class_ids)
    hits = overlaps >= _IOU_THRESHOLDS[:, None, None]
    ranks = np.where(hits.any(axis=2), hits.argmax(axis=2) + 1, np.inf)
    found_by_then = (ranks[:, None, :] <= ranks[:, :_MOST_OBJECTS, None]).sum(axis=2)
    return np.minimum(found_by_then / ranks[:, :_MOST_OBJECTS], 1).mean(axis=0)


def _spelt(value: Any) -> str:
    """Return a value as its flag takes it."""
    if isinstance(value, tuple):
        return ",".join(map(_spelt, value if len(set(value)) > 1 else value[:1]))
    return f"{value:g}" if isinstance(value, float) else str(value)
