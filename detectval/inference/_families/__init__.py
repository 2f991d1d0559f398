"""The families of networks, a file each: how each is recognised, prepared for and decoded."""

from __future__ import annotations

import numpy as np

from detectval._decisions import decide
from detectval.errors import DecidedBy, InputError
from detectval.inference._families._family import Family
from detectval.inference._families._grids import find_grids
from detectval.inference._families._own import DecoderFile, OwnDecoder, OwnFunction
from detectval.inference._families._yolo import YoloTable
from detectval.inference._families.boxes_scores import BoxesAndScores, PaddleScores, Yolov8Apart
from detectval.inference._families.classifier import Classifier
from detectval.inference._families.detections import (
    EndToEnd,
    EndToEndLists,
    FinishedDetections,
    PaddleRows,
    RtDetrLists,
    RtDetrRows,
    Ssd,
    Yolov7EndToEnd,
)
from detectval.inference._families.detr import Detr
from detectval.inference._families.nanodet import NanoDet
from detectval.inference._families.nanodet_plus import NanoDetPlus
from detectval.inference._families.picodet import PicoDet
from detectval.inference._families.rt_detr import RtDetr, RtDetrTable
from detectval.inference._families.yolov3_grids import Yolov3Grids
from detectval.inference._families.yolov5 import Yolov5
from detectval.inference._families.yolov5_grids import Yolov5Grids
from detectval.inference._families.yolov8 import Yolov8
from detectval.inference._families.yolov8_grids import Yolov8Grids
from detectval.inference._families.yolox import Yolox
from detectval.inference._sample import SampleOutput

__all__ = [
    "FAMILIES",
    "OWN_DECODER_ADVICE",
    "DecoderFile",
    "Family",
    "OwnDecoder",
    "OwnFunction",
    "YoloTable",
    "read_as",
    "recognise",
]

OWN_DECODER_ADVICE = (
    "For a head of your own, write a function from its outputs to boxes and scores, and name it with "
    "--decoder FILE.py:FUNCTION"
)
# A model is taken for the first that recognises it.
_MEMBERS: tuple[type[Family], ...] = (
    RtDetrRows,
    RtDetrLists,
    Yolov7EndToEnd,
    EndToEndLists,
    Ssd,
    PaddleRows,
    EndToEnd,
    FinishedDetections,
    Classifier,
    Detr,
    RtDetr,
    RtDetrTable,
    Yolox,
    Yolov5,
    Yolov8,
    Yolov8Apart,
    PaddleScores,
    BoxesAndScores,
    NanoDetPlus,
    PicoDet,
    NanoDet,
    Yolov8Grids,
    Yolov5Grids,
    Yolov3Grids,
)
FAMILIES = {family.name: family for family in _MEMBERS}


def recognise(sample: SampleOutput) -> type[Family]:
    if not all(np.isfinite(part).all() for part in sample.first.values()):
        raise InputError("gives values that are not finite; its weights or its precision are at fault")
    for family in _MEMBERS:
        if family.is_usual_for(sample):
            return family
    raise InputError(
        f"is not a detector with a known head: it gives {sample.listing}{_hint_at_cause(sample)}. "
        f"{OWN_DECODER_ADVICE}"
    )


def read_as(name: str, sample: SampleOutput, model: str, by: DecidedBy) -> Family:
    """Read the outputs as the family that was named, with a note if they do not bear that out."""
    members = [family for family in _MEMBERS if family.name == name]
    try:
        if family := next((each for each in members if each.recognises(sample)), None):
            decide("head", name, by)
            return family(sample)
        seen = recognise(sample)
        doubt, fitting = f"gives what looks like a {seen.name} head", f"; it fits {seen.name}"
    except InputError as error:
        seen, doubt, fitting = members[0], str(error), ""
    if seen.name in members[0].also_covers:
        decide("head", seen.name, "evidence")
        return seen(sample)
    failures = []
    for family in members:
        try:
            head = family(sample)
        except InputError as error:
            failures.append(error)
        else:
            decide("head", name, by, f"{model} is read as {name}, as asked, but {doubt}")
            return head
    raise InputError(f"{failures[-1]}{fitting}")


def _hint_at_cause(sample: SampleOutput) -> str:
    """Return what an unknown output is like, where that points to a cause."""
    if sample.table is not None and not sample.named_with(axes=1):
        size = "{}x{}".format(*sample.input_size)
        return (
            ", which does not hold four box values followed by scores in 0..1, nor undecoded boxes for the "
            f"grids of a {size} input (if each box has an angle or keypoints, give --task)"
        )
    if any(part.shape[-2:] == sample.input_size[::-1] for part in sample.first.values()):
        return ", a value for each pixel, as semantic segmentation or depth has it"
    if find_grids(sample):
        return ", raw grids; if they are YOLO's, give its --anchors"
    return ""
