"""The one-to-one choice of pairs whose weights have the greatest sum.

This is the Hungarian method by shortest augmenting paths, on a sparse graph. A search follows pairs only, so
it never leaves the connected group in which it starts, and one call solves all the frames of a video.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detectval._arrays import Array
from detectval._jit import helper, kernel, subroutine

NONE = -1


class Graph(NamedTuple):
    """Pairs of a row and a column. Row r has the pairs from `starts[r]` up to `starts[r + 1]`."""

    starts: Array  # int64
    columns: Array  # int32
    column_count: int


class Solver(NamedTuple):
    """The state of an assignment. All but `chosen` have an entry for each column."""

    chosen: Array  # each row's pair, or NONE
    owners: Array
    prices: Array  # how much the other rows would lose if the column were taken away
    costs: Array  # of the cheapest path to the column in this search
    last_rows: Array  # that path's last step
    last_pairs: Array
    reached: Array  # the columns that this search has met, the settled ones first

    @classmethod
    def of(cls, graph: Graph) -> Solver:
        count = graph.column_count
        chosen, owners = np.full(len(graph.starts) - 1, NONE, np.int32), np.full(count, NONE, np.int32)
        return cls(chosen, owners, np.zeros(count), np.full(count, np.inf), *np.empty((3, count), np.int32))


def assign(graph: Graph, weights: Array, least: float = 0.0) -> Array:
    """Return the pair that each row gets, or NONE. A pair of weight 0, or below `least`, is never chosen."""
    solver = Solver.of(graph)
    _assign(graph, np.ascontiguousarray(weights, np.float64), least, solver)
    return solver.chosen


@kernel
def _assign(graph: Graph, weights: Array, least: float, solver: Solver) -> None:
    assign_rows(graph, weights, least, solver, 0, len(solver.chosen))


@subroutine
def assign_rows(graph: Graph, weights: Array, least: float, solver: Solver, first: int, end: int) -> None:
    """Add these rows to the assignment, which stays the best one."""
    for row in range(first, end):
        best, best_gain = NONE, 0.0
        for pair in range(graph.starts[row], graph.starts[row + 1]):
            gain = weights[pair] - solver.prices[graph.columns[pair]]
            if gain > best_gain and weights[pair] >= least:
                best, best_gain = pair, gain
        if best == NONE:
            continue
        if solver.owners[graph.columns[best]] == NONE:  # the usual case needs no search
            solver.chosen[row], solver.owners[graph.columns[best]] = best, row
        else:
            _make_room(graph, weights, least, solver, row)


@helper
def _make_room(graph: Graph, weights: Array, least: float, solver: Solver, start: int) -> None:
    """Follow the cheapest chain of displacements, which ends on a free column or leaves a row without one."""
    costs, reached, prices = solver.costs, solver.reached, solver.prices
    settled = count = 0
    row, cost_of_row = start, 0.0
    end_row, end_pair, end_cost = start, NONE, 0.0
    while True:
        floor = costs[reached[settled - 1]] if settled else -np.inf  # rounding must not reopen a column
        for pair in range(graph.starts[row], graph.starts[row + 1]):
            column = graph.columns[pair]
            cost = max(cost_of_row - weights[pair] + prices[column], floor)
            if weights[pair] > 0 and weights[pair] >= least and cost < min(costs[column], end_cost):
                if costs[column] == np.inf:
                    reached[count] = column
                    count += 1
                costs[column], solver.last_rows[column], solver.last_pairs[column] = cost, row, pair
        nearest = settled
        for place in range(settled + 1, count):
            if costs[reached[place]] < costs[reached[nearest]]:
                nearest = place
        if nearest == count or costs[reached[nearest]] >= end_cost:
            break
        column = reached[nearest]
        row = solver.owners[column]
        if row == NONE:
            end_row, end_pair, end_cost = solver.last_rows[column], solver.last_pairs[column], costs[column]
            break
        reached[nearest], reached[settled] = reached[settled], column
        settled += 1
        cost_of_row = costs[column] + weights[solver.chosen[row]] - prices[column]
        if cost_of_row < end_cost:
            end_row, end_cost = row, cost_of_row

    for place in range(count):
        if place < settled:
            prices[reached[place]] += end_cost - costs[reached[place]]
        costs[reached[place]] = np.inf
    while True:
        given_up, solver.chosen[end_row] = solver.chosen[end_row], end_pair
        if end_pair != NONE:
            solver.owners[graph.columns[end_pair]] = end_row
        if end_row == start:
            break
        column = graph.columns[given_up]
        end_row, end_pair = solver.last_rows[column], solver.last_pairs[column]
