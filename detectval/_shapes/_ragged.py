"""Rows of unequal length in one array."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from detectval._arrays import Array, ArrayLike


class Ragged(NamedTuple):
    """Row i is values[starts[i]:ends[i]]. Rows may lie in any order, so taking some copies no values."""

    values: Array
    starts: Array  # int64
    ends: Array

    @classmethod
    def of_lengths(cls, values: Array, lengths: ArrayLike) -> Ragged:
        edges = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return cls(values, edges[:-1], edges[1:])

    @classmethod
    def of_rows(cls, rows: Sequence[Collection[Any]], dtype: DTypeLike) -> Ragged:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.of_lengths(np.fromiter(chain.from_iterable(rows), dtype, lengths.sum()), lengths)

    @classmethod
    def blank(cls, count: int, dtype: DTypeLike) -> Ragged:
        nowhere = np.zeros(count, np.int64)
        return cls(np.empty(0, dtype), nowhere, nowhere)

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        if not any(len(part.values) for part in parts):
            return cls.blank(sum(len(part.starts) for part in parts), parts[0].values.dtype)
        return cls.of_lengths(
            np.concatenate([part.packed().values for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    def row(self, row: int) -> Array:
        return self.values[self.starts[row] : self.ends[row]]

    def take(self, rows: Any) -> Ragged:
        starts = np.ascontiguousarray(self.starts[rows])
        is_blank = self.starts is self.ends
        return Ragged(self.values, starts, starts if is_blank else np.ascontiguousarray(self.ends[rows]))

    def packed(self) -> Ragged:
        """Return this with the rows end to end, and nothing else among the values."""
        if not len(self.values) or not len(self.starts):
            return Ragged.blank(len(self.starts), self.values.dtype)
        gaps = np.flatnonzero(self.starts[1:] != self.ends[:-1])
        if not len(gaps):
            first = self.starts[0]
            return Ragged(self.values[first : self.ends[-1]], self.starts - first, self.ends - first)
        stretches = zip(self.starts[[0, *gaps + 1]].tolist(), self.ends[[*gaps, -1]].tolist(), strict=True)
        return Ragged.of_lengths(np.concatenate([self.values[a:b] for a, b in stretches]), self.lengths)

    def owners(self) -> Array:
        """Return the row of each of the packed values."""
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    def sums(self) -> Array:
        """Return the sum of each row, for whole numbers."""
        totals = np.concatenate([[0], np.cumsum(self.values, dtype=np.int64)])
        return totals[self.ends] - totals[self.starts]


def batches(weights: Array, limit: int) -> list[slice]:
    """Return neighbouring rows that together weigh about `limit`; a heavier row may stand alone."""
    totals = np.cumsum(weights)
    cuts = np.searchsorted(totals, np.arange(limit, totals[-1] + 1, limit)) if len(totals) else totals
    edges = [0, *sorted(set(cuts.tolist()) - {0}), len(weights)]
    return list(map(slice, edges[:-1], edges[1:]))
