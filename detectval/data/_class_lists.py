"""The order and the spelling of class lists."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from detectval._arrays import Array
from detectval.data._ids import ABSENT, is_text, positions
from detectval.data._lists import Classes
from detectval.data._rows import GroundTruth


def in_order(classes: Classes) -> Classes:
    """The order in which detectors number classes: that of their ids."""
    numbers = whole_numbers(classes.ids) if is_text(classes.ids) else classes.ids
    return classes if numbers is None else classes.take(np.argsort(numbers))


def detector_classes(truth: GroundTruth) -> Classes:
    """The classes in order, without those that only group others and that a YOLO export leaves out."""
    classes = in_order(truth.classes)
    return classes.take(positions(classes.ids, np.array(truth.origin.parent_classes)) == ABSENT)


def normalise_name(name: str) -> str:
    return re.sub(r"[\s_\u200b\ufeff-]+", "", unicodedata.normalize("NFKC", name)).casefold() or name


def whole_numbers(texts: Array) -> Array | None:
    wholes = [re.fullmatch(r"\s*([0-9]{1,18})(\.0*)?\s*", text) for text in texts.tolist()]
    return np.array([int(whole[1]) for whole in wholes if whole], np.int64) if all(wholes) else None
