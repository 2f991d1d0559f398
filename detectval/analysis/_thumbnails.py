"""Small grey versions of image files, and a search among them for the same photo.

The search has two steps. A matrix product of the lowest frequencies gives each thumbnail a few candidates.
Each candidate is then aligned, to undo a crop, and judged by its fine detail, which photos that merely have
the same layout do not share.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._files import reading
from detectval._opencv import import_opencv
from detectval.inference._images import read_image

SIDE = 32
SAME_PHOTO = 0.7  # the least similarity of two copies

_JPEG = b"\xff\xd8"
_LEAST_DECODED = 48  # pixels on the shorter side
_FLAT = 0.5  # in grey levels: detail below this is rounding and noise
_FREQUENCIES = 7  # on each axis, for the first step
_CANDIDATE = 0.75  # the least similarity in the first step
_CANDIDATES = 2  # for each thumbnail and orientation, in each split
_ORIENTATION_MARGIN = 0.1
_ALIGNMENT_STEPS = 4
_MOST_SHIFT = 0.12 * SIDE
_CELLS_AT_ONCE = 1 << 23
_THUMBNAILS_AT_ONCE = 256

_PIXELS = np.arange(SIDE, dtype=np.float32)
_CENTRED = (_PIXELS - _PIXELS.mean()) / _PIXELS.mean()
# For each of the 8 flips and turns, the pixel that lands at each place.
_GRID = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
_ORIENTATIONS = np.array([np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)])


class Copies(NamedTuple):
    """Pairs of thumbnails that show the same photo. `firsts` are the lower rows."""

    firsts: Array
    seconds: Array
    similarities: Array


def read_thumbnail(path: Path) -> Array:
    """Return the image as a grey square. A JPEG is decoded at as little as an eighth of its size."""
    cv2, grey = import_opencv(), None
    with reading(path):
        encoded = path.read_bytes()
    if encoded.startswith(_JPEG):
        grey = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8)
    if grey is None or min(grey.shape) < _LEAST_DECODED:
        grey = cv2.cvtColor(read_image(path), cv2.COLOR_BGR2GRAY)
    thumbnail: Array = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return thumbnail


def are_flat(thumbnails: Array) -> Array:
    """Return a mask of the thumbnails with too little detail to be told apart."""
    return np.concatenate([_detail(batch).std(axis=(1, 2)) < _FLAT for batch in _batches(thumbnails)])


def find_copies(thumbnails: Array, splits: Array) -> Copies:
    """Return each thumbnail's closest copies in each split. `splits` numbers them, with -1 to skip one."""
    rows, others, orientations = _candidates(thumbnails, splits)
    similarities = np.concatenate(
        [
            _similarity(thumbnails[own], _oriented(thumbnails[theirs], turn))
            for theirs, own, turn in zip(*map(_batches, (rows, others, orientations)), strict=True)
        ]
    )
    best = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities >= SAME_PHOTO)]
    pairs, places = np.unique(np.sort(np.column_stack([rows, others])[best]), axis=0, return_index=True)
    return Copies(*pairs.T, similarities[best[places]])


def _candidates(thumbnails: Array, splits: Array) -> Array:
    """Return three rows: a thumbnail, another, and the orientation in which the first is like it."""
    cosines = np.cos(np.pi / SIDE * np.outer(np.arange(_FREQUENCIES), _PIXELS + 0.5))
    frequencies = [(u, v) for u, v in product(range(_FREQUENCIES), repeat=2) if 0 < u + v <= _FREQUENCIES]
    basis = np.array([np.outer(cosines[u], cosines[v]).ravel() * np.hypot(u, v) for u, v in frequencies])
    bases = basis[:, np.argsort(_ORIENTATIONS)].T.astype(np.float32).transpose(0, 1, 2)
    bases = bases.reshape(SIDE * SIDE, -1)
    codes = np.concatenate([batch.reshape(-1, SIDE * SIDE) @ bases for batch in _batches(thumbnails)])
    codes = _unit(codes.reshape(len(thumbnails), len(_ORIENTATIONS), len(frequencies)))
    # Each is stored in the orientation that is brightest at the top left, and sought in any that nearly is.
    slopes = codes[..., frequencies.index((0, 1))] + 0.41 * codes[..., frequencies.index((1, 0))]
    usual = slopes.argmax(axis=1)
    is_sought = slopes >= slopes.max(axis=1, keepdims=True) - _ORIENTATION_MARGIN
    sought, turns = np.nonzero(is_sought & (splits >= 0)[:, None])
    found = [np.empty((3, 0), np.intp)]
    for split, other_split in product(np.unique(splits[splits >= 0]), repeat=2):
        stored = np.flatnonzero(splits == other_split)
        keys = codes[stored, usual[stored]]
        for batch in _batches(np.flatnonzero(splits[sought] == split), -(-_CELLS_AT_ONCE // len(stored))):
            rows = sought[batch]
            # Within a split, each is compared only with those before it.
            ends = np.searchsorted(stored, rows) if split == other_split else np.full(len(rows), len(stored))
            likeness = codes[rows, turns[batch]] @ keys[: max(ends[-1], 1)].T
            likeness[:, ends[0] :][np.arange(ends[0], likeness.shape[1]) >= ends[:, None]] = 0
            for _ in range(_CANDIDATES):
                nearest = likeness.argmax(axis=1)
                near = np.flatnonzero(likeness[np.arange(len(nearest)), nearest] >= _CANDIDATE)
                others = stored[nearest[near]]
                likeness[near, nearest[near]] = 0
                found.append(np.array([rows[near], others, _RELATIVE[turns[batch][near], usual[others]]]))
    return np.hstack(found)


# At [a, b]: the orientation that is like an unturned thumbnail, if orientation a is like its orientation b.
_RELATIVE = np.array(
    [
        [(first[np.argsort(second)] == _ORIENTATIONS).all(axis=1).argmax() for second in _ORIENTATIONS]
        for first in _ORIENTATIONS
    ]
)


def _oriented(thumbnails: Array, orientations: Array) -> Array:
    flat = thumbnails.reshape(-1, SIDE * SIDE)
    return np.take_along_axis(flat, _ORIENTATIONS[orientations], axis=1).reshape(thumbnails.shape)


def _similarity(fixed: Array, moving: Array) -> Array:
    """Return the correlation of each pair's detail, once they are shifted and stretched to fit."""
    target, source = (_unit_images(_blurred(each, 1) - _blurred(each, 4)) for each in (fixed, moving))
    down, across = np.gradient(target, axis=(1, 2))
    slopes = np.stack([down, down * _CENTRED[:, None], across, across * _CENTRED], axis=1)
    slopes = slopes.reshape(-1, 4, SIDE * SIDE)
    solver = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + 1e-4 * np.eye(4, dtype=np.float32))
    warp = np.zeros((len(fixed), 4), np.float32)  # a shift and a stretch for each axis, in pixels
    for _ in range(_ALIGNMENT_STEPS):  # by Gauss and Newton
        error = (target - _warped(source, warp)).reshape(-1, SIDE * SIDE, 1)
        warp = (warp + (solver @ (slopes @ error))[..., 0]).clip(-_MOST_SHIFT, _MOST_SHIFT)
    halves = _warped(fixed, -warp / 2), _warped(moving, warp / 2)
    one, other = (_unit_images(_detail(each)[:, 2:-2, 2:-2]) for each in halves)
    return (one * other).sum(axis=(1, 2)).clip(max=1)


def _warped(images: Array, warp: Array) -> Array:
    places = (_PIXELS + warp[:, ::2, None] + warp[:, 1::2, None] * _CENTRED).clip(0, SIDE - 1)
    weights = (1 - np.abs(places[..., None] - _PIXELS)).clip(0)
    return weights[:, 0] @ images @ weights[:, 1].transpose(0, 2, 1)


def _detail(images: Array) -> Array:
    return images - _blurred(images, 1)


def _blurred(images: Array, sigma: float) -> Array:
    weights = np.exp(-(((_PIXELS[:, None] - _PIXELS) / sigma) ** 2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights @ images @ weights.T


def _unit(vectors: Array) -> Array:
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-6
    return vectors


def _unit_images(images: Array) -> Array:
    return _unit(images.reshape(-1, images.shape[1] * images.shape[2])).reshape(images.shape)


def _batches(rows: Array, size: int = _THUMBNAILS_AT_ONCE) -> Iterator[Array]:
    """Yield the rows in pieces, and one piece even if there are none."""
    return (rows[start : start + size] for start in range(0, max(len(rows), 1), size))
