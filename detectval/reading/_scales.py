"""How an image may have been resized for the network: the usual ways, and what the boxes themselves say."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array

_USUAL_SIDES = (224, 256, 300, 320, 384, 416, 448, 480, 512, 608, 640, 768, 800, 896, 960, 1024, 1280, 1536)
_USUAL_LIMITS = ((800, 1333), (600, 1000))  # the short side and the longest allowed, as in R-CNN and DETR
_STRIDE = 32
_ROUND_SIDE = 100  # percentages, and the 0..1000 of vision-language models
_ROUND_FACTOR = 0.25
_ROUNDED_WITHIN = 0.015
_SAME_SIZE = 0.2  # these three are natural logarithms of ratios
_SAME_RATIO = 0.06
_MERE_BIAS = 0.1  # a model whose boxes are this little off is only weak
_FEWEST_VOTES = 3


class Resizing(NamedTuple):
    description: str
    scale_and_offset: Callable[[Array], tuple[Array, Array | float]]  # from the images' sizes


def resizings(found: Array, objects: Array, sizes: Array) -> Iterator[Resizing]:
    """Yield resizings, the likelier first. Rows are pairs of a detection and an object."""
    ratios = _ratios(found, objects)
    on_both = ~np.isnan(ratios).any(axis=1)
    # A letterbox shifts the short axis, but not the long one.
    long_side = _commonest((ratios * sizes)[np.arange(len(sizes)), sizes.argmax(axis=1)])
    sides = dict.fromkeys([*_USUAL_SIDES, *([_rounded(long_side)] if long_side else [])])
    for description, place in _PLACEMENTS.items():
        for side in sides:
            yield Resizing(description.format(side), functools.partial(place, side=side))
    for short, longest in _USUAL_LIMITS:
        yield Resizing(
            f"resized to a short side of {short}", functools.partial(_by_short_side, short, longest)
        )
    width, height = map(_commonest, (ratios * sizes)[on_both].T)
    if width and height:
        shape = _rounded(width), _rounded(height)
        yield Resizing(
            "stretched to {} x {}".format(*shape), functools.partial(_stretched, side=np.array(shape))
        )
    if measured := _commonest(ratios[on_both].ravel()):
        nearest = round(measured / _ROUND_FACTOR) * _ROUND_FACTOR
        factor = nearest if abs(nearest - measured) <= _ROUNDED_WITHIN * measured else measured
        yield Resizing(f"resized by a factor of {factor:.3g}", lambda sizes: (np.full_like(sizes, factor), 0))


def _ratios(found: Array, objects: Array) -> Array:
    """Return, for each axis, the scale that would lay the object on the detection, or NaN."""
    with np.errstate(all="ignore"):
        ratios = (found[:, :2] + found[:, 2:]) / (objects[:, :2] + objects[:, 2:])
        agree = np.abs(np.log(found[:, 2:] / objects[:, 2:] / ratios)) < _SAME_SIZE
        is_scaled = (np.abs(np.log(ratios)) > _MERE_BIAS).any(axis=1, keepdims=True)
    return np.where(agree & is_scaled & (ratios > 0), ratios, np.nan)


def _commonest(values: Array) -> float | None:
    logs = np.sort(np.log(values[~np.isnan(values)]))
    votes = np.searchsorted(logs, logs + _SAME_RATIO) - np.arange(len(logs))
    if votes.max(initial=0) < _FEWEST_VOTES:
        return None
    start = votes.argmax()
    return float(np.exp(np.median(logs[start : start + votes[start]])))


def _rounded(side: float) -> int:
    nearest = min((round(side / step) * step for step in (_STRIDE, _ROUND_SIDE)), key=lambda n: abs(n - side))
    return nearest if abs(nearest - side) <= _ROUNDED_WITHIN * side else max(round(side), 1)


def _fitted(sizes: Array, side: int) -> tuple[Array, Array | float]:
    return side / np.maximum(sizes[:, :1], sizes[:, 1:]), 0


def _by_short_side(short: int, longest: int, sizes: Array) -> tuple[Array, Array | float]:
    return np.minimum(short / np.minimum(sizes[:, :1], sizes[:, 1:]), _fitted(sizes, longest)[0]), 0


def _stretched(sizes: Array, side: int | Array) -> tuple[Array, Array | float]:
    return side / sizes, 0


def _centred(sizes: Array, side: int) -> tuple[Array, Array | float]:
    scale, _ = _fitted(sizes, side)
    return scale, (side - sizes * scale) / 2


def _centred_in_strides(sizes: Array, side: int) -> tuple[Array, Array | float]:
    scale, _ = _fitted(sizes, side)
    return scale, -np.round(sizes * scale) % _STRIDE / 2


_PLACEMENTS: dict[str, Callable[..., tuple[Array, Array | float]]] = {
    "resized to a long side of {}": _fitted,
    "letterboxed to {0} x {0}": _centred,
    "stretched to {0} x {0}": _stretched,
    "letterboxed to a long side of {}": _centred_in_strides,
}
