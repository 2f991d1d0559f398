import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from detectval.tracking._assignment import NONE, Graph, assign


@pytest.mark.parametrize("kind", ["sparse", "dense", "ties", "bonus"])
def test_the_total_is_scipys(kind):
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(0, 25, 2)
        weights = rng.integers(0, 4, shape).astype(float) if kind == "ties" else rng.random(shape)
        weights += 1000 * (rng.random(shape) < 0.1) * (kind == "bonus")
        is_pair = rng.random(shape) < (1 if kind == "dense" else rng.uniform(0.05, 0.5))
        rows, columns = np.nonzero(is_pair)
        graph = Graph(rows.searchsorted(np.arange(shape[0] + 1)), columns.astype(np.int32), int(shape[1]))
        pairs = assign(graph, weights[is_pair])
        chosen = pairs[pairs != NONE]
        assert np.array_equal(rows[chosen], np.flatnonzero(pairs != NONE))
        assert len(set(columns[chosen])) == len(chosen) and weights[is_pair][chosen].all()
        best = (weights * is_pair)[linear_sum_assignment(weights * is_pair, maximize=True)].sum()
        assert weights[is_pair][chosen].sum() == pytest.approx(best, abs=1e-9)
