"""Small grey versions of image files, and a search among them for the same photo.

The search has two steps. A matrix product of the lowest frequencies gives each thumbnail a few candidates.
Each candidate is then aligned, to undo a crop, and judged by its fine detail, which photos that merely have
the same layout do not share.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._files import reading
from detectval._jit import run_parallel
from detectval._opencv import import_opencv
from detectval.inference._images import read_image

SIDE = 32
SKIPPED = -1
Similarities = dict[tuple[int, int], float]  # by the rows of two thumbnails, the lower first

_JPEG = b"\xff\xd8"
_LEAST_DECODED = 40  # pixels on the shorter side
_NOISE = 0.5  # in grey levels: fainter detail is not told from rounding and compression

_FREQUENCIES = [(down, across) for down, across in product(range(7), repeat=2) if 0 < down + across <= 7]
_SAME_LAYOUT = 0.75  # the least correlation of those frequencies
_ORIENTATION_MARGIN = 0.15
_STORED_AT_ONCE, _THUMBNAILS_AT_ONCE = 2048, 128  # so that a product stays in the processor's cache

_ALIGNMENT_STEPS = 3
_MOST_SHIFT = 0.12  # of the side
_SAME_OUTLINES = 0.8  # the least correlation at half size, once aligned
_BORDER = 2  # pixels that a crop may have replaced
_MOSTLY_PLAIN = 0.75  # beyond this share of plain background, a shift would fit any two objects together


class _Threshold(NamedTuple):
    """The least correlation of the detail. It rises with the share of the image that is plain background,
    since different objects on such a background have much in common.
    """

    plain_shares: tuple[float, float]
    correlations: tuple[float, float]


_SAME_PHOTO = _Threshold((0.3, _MOSTLY_PLAIN), (0.72, 0.98))
_SAME_SCENE = _Threshold(
    (0.2, 0.55), (0.35, 0.98)
)  # among a few given pairs, chance reaches less than among all

# For each of the 8 flips and turns, the pixel that lands at each place.
_GRID = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
_ORIENTATIONS = np.array([np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)])


def read_thumbnail(path: Path) -> Array:
    """Return the image as a grey square. A JPEG that is large enough is decoded at an eighth of its size."""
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
    return np.concatenate([_detail(batch).std(axis=(1, 2)) < _NOISE / 2 for batch in _batches(thumbnails)])


def find_copies(thumbnails: Array, splits: Array) -> Similarities:
    """Return each thumbnail's closest copies in each split. `splits` numbers them, or says SKIPPED."""
    return _alike(thumbnails, _candidates(thumbnails, splits), _SAME_PHOTO)


def find_same_scenes(thumbnails: Array, pairs: Array) -> Similarities:
    """Return those of these pairs of rows that show one scene, in which things may have moved."""
    return _alike(thumbnails, np.hstack([pairs, np.zeros_like(pairs)]), _SAME_SCENE)


def _alike(thumbnails: Array, candidates: Array, least: _Threshold) -> Similarities:
    def judge(batch: Array) -> Array:
        pixels = _flattened(thumbnails[batch[:, :2].T])
        oriented = np.take_along_axis(pixels, _ORIENTATIONS[batch[:, 2:].T], axis=2)
        fixed, moving = oriented.reshape(2, -1, SIDE, SIDE).astype(np.float32)
        return _similarity(fixed, moving, least)

    similarities = np.concatenate(run_parallel(judge, list(_batches(candidates))))
    # Of a pair's orientations, the best comes last and so stays.
    passed = np.argsort(similarities, kind="stable")[np.count_nonzero(similarities == 0) :]
    pairs = np.sort(candidates[passed, :2]).tolist()
    return {
        (one, other): value for (one, other), value in zip(pairs, similarities[passed].tolist(), strict=True)
    }


def _candidates(thumbnails: Array, splits: Array) -> Array:
    """Return rows of four: two thumbnails, and the orientations in which they have the same layout."""
    codes = _layouts(thumbnails)
    # Each is stored in the orientation that is brightest towards one side, and sought in any that nearly is.
    # That takes a third of the time of trying all 8.
    slopes = codes[..., _FREQUENCIES.index((1, 0))] + 0.41 * codes[..., _FREQUENCIES.index((0, 1))]
    usual = slopes.argmax(axis=1)
    sought = np.argwhere(slopes >= slopes.max(axis=1, keepdims=True) - _ORIENTATION_MARGIN)

    def nearest_in(stored: Array, keys: Array, batch: Array) -> Array:
        """Return the candidates of a batch among one split. In its own, only earlier rows are searched."""
        rows, orientations = batch.T
        is_own = splits[rows] == splits[stored[0]]
        ends = np.where(is_own, np.searchsorted(stored, rows), len(stored))
        nearest, likeness = _nearest(codes[rows, orientations], keys, ends)
        pairs = np.column_stack([rows, stored[nearest], orientations, usual[stored[nearest]]])
        return pairs[likeness >= _SAME_LAYOUT]

    found = [np.empty((0, 4), np.intp)]
    batches = list(_batches(sought[splits[sought[:, 0]] != SKIPPED]))
    for split in np.unique(splits[splits != SKIPPED]):
        stored = np.flatnonzero(splits == split)
        found += run_parallel(partial(nearest_in, stored, codes[stored, usual[stored]]), batches)
    return np.concatenate(found)


def _nearest(queries: Array, keys: Array, ends: Array) -> tuple[Array, Array]:
    """Return for each query the most similar of the keys before its end, and their dot product."""
    nearest, best, rows = np.zeros(len(queries), np.intp), np.zeros(len(queries)), np.arange(len(queries))
    for start in range(0, ends.max(initial=0), _STORED_AT_ONCE):
        likeness = queries @ keys[start : start + _STORED_AT_ONCE].T
        if ends.min() < start + likeness.shape[1]:
            likeness[start + np.arange(likeness.shape[1]) >= ends[:, None]] = 0
        columns = likeness.argmax(axis=1)
        nearest = np.where(likeness[rows, columns] > best, start + columns, nearest)
        best = np.maximum(best, likeness[rows, columns])
    return nearest, best


def _layouts(thumbnails: Array) -> Array:
    """Return the lowest frequencies as unit vectors: [thumbnail, orientation, frequency]."""
    cosines = np.cos(np.pi / SIDE * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5))
    # The higher ones are weaker in photos, so they are weighted up.
    waves = np.array(
        [np.outer(cosines[u], cosines[v]).ravel() * np.hypot(u, v) ** 0.5 for u, v in _FREQUENCIES]
    )
    basis = waves[:, np.argsort(_ORIENTATIONS)].T.reshape(SIDE * SIDE, -1).astype(np.float32)
    codes = np.concatenate([batch.reshape(-1, SIDE * SIDE) @ basis for batch in _batches(thumbnails)])
    return _normalise(codes.reshape(-1, len(_ORIENTATIONS), len(_FREQUENCIES)))


def _similarity(fixed: Array, moving: Array, least: _Threshold) -> Array:
    """Return the correlation of each pair's detail once they are aligned, or 0 if it is too low."""
    warps, fits = _alignment(fixed, moving)
    close, similarities = fits >= _SAME_OUTLINES, np.zeros(len(fixed))
    fixed, moving = fixed[close], moving[close]
    plain = np.minimum(_plain_share(fixed), _plain_share(moving))
    # They meet half way, so that resampling blurs both alike.
    halves = warps[close] / 2 * (plain <= _MOSTLY_PLAIN)[:, None]
    alike = (_texture(_warped(fixed, -halves)) * _texture(_warped(moving, halves))).sum(axis=1).clip(max=1)
    similarities[close] = np.where(alike >= np.interp(plain, *least), alike, 0)
    return similarities


def _alignment(fixed: Array, moving: Array) -> tuple[Array, Array]:
    """Return the warps that fit `moving` onto `fixed`, and the correlations that they give at half size."""
    target, source = _outlines(fixed), _outlines(moving)
    down, across = np.gradient(target, 2 / SIDE, axis=(1, 2))
    ramp = _ramp(SIDE // 2)
    slopes = _flattened(np.stack([down, down * ramp[:, None], across, across * ramp], axis=1))
    inverse = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + 0.01 * np.eye(4, dtype=np.float32))
    warps, moved = np.zeros((len(fixed), 4), np.float32), source
    for _ in range(_ALIGNMENT_STEPS):  # of the Gauss-Newton method
        step = inverse @ (slopes @ _flattened(target - moved)[..., None])
        warps = (warps + step[..., 0]).clip(-_MOST_SHIFT, _MOST_SHIFT)
        moved = _warped(source, warps)
    return warps, (_flattened(target) * _normalise(_flattened(moved))).sum(axis=1)


def _warped(images: Array, warps: Array) -> Array:
    """Resample the images. A warp is a shift and a stretch downwards, then across, as shares of the side."""
    side = images.shape[-1]
    pixels = np.arange(side, dtype=np.float32)
    places = pixels + side * (warps[:, ::2, None] + warps[:, 1::2, None] * _ramp(side))
    weights = np.maximum(1 - np.abs(places.clip(0, side - 1)[..., None] - pixels), 0)
    return weights[:, 0] @ images @ weights[:, 1].transpose(0, 2, 1)


def _outlines(images: Array) -> Array:
    """Return the images at half size and of unit length, without their slow changes of brightness."""
    small = _filtered(images, _blur(1, SIDE)[::2] / 2 + _blur(1, SIDE)[1::2] / 2)
    return _normalise(_flattened(small - _filtered(small, _blur(2, SIDE // 2)))).reshape(small.shape)


def _detail(images: Array) -> Array:
    """Return what changes quickly on both axes. A horizon does not, nor do the bars of a letterbox."""
    return _filtered(images, _blur(0.6, SIDE) - _blur(2, SIDE))


def _texture(images: Array) -> Array:
    """Return the detail as unit vectors, evened out so that one strong edge does not outweigh the rest."""
    detail = _detail(images)
    detail /= _filtered(np.abs(detail), _blur(2, SIDE)) + _NOISE
    return _normalise(_flattened(detail[:, _BORDER:-_BORDER, _BORDER:-_BORDER]))


def _plain_share(images: Array) -> Array:
    steps = np.abs(np.diff(np.diff(images, axis=1), axis=2))
    return (_filtered(steps, _blur(1, SIDE - 1)) < 2 * _NOISE).mean(axis=(1, 2))


def _filtered(images: Array, weights: Array) -> Array:
    return weights @ images @ weights.T


@cache
def _blur(sigma: float, side: int) -> Array:
    """Return the matrix of a Gaussian blur along one axis."""
    pixels = np.arange(side, dtype=np.float32)
    weights = np.exp(-(((pixels[:, None] - pixels) / sigma) ** 2) / 2)
    return weights / weights.sum(axis=1, keepdims=True)


def _ramp(side: int) -> Array:
    return (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1


def _flattened(images: Array) -> Array:
    return images.reshape(*images.shape[:-2], images.shape[-2] * images.shape[-1])


def _normalise(vectors: Array) -> Array:
    """Scale the vectors to unit length, in place."""
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-6
    return vectors


def _batches(rows: Array, size: int = _THUMBNAILS_AT_ONCE) -> Iterator[Array]:
    """Yield the rows in pieces, and one piece even if there are none."""
    return (rows[start : start + size] for start in range(0, max(len(rows), 1), size))
