"""Coordinate descent along a path of L1 and L2 penalties (Friedman, Hastie and Tibshirani, 2010)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from mltool.algorithms.linear.descent import NOT_CONVERGED
from mltool.algorithms.linear.path import ShrunkHyperplane, SparseLearner
from mltool.algorithms.linear.scatter import NOISE, Scatter
from mltool.core.arrays import Floats, Ints, starts_of
from mltool.encoders.linear import DesignMatrix
from mltool.interfaces.learner import Encoded
from mltool.kernels.linear import sweep_gram, sweep_residuals
from mltool.runtime.run import Run

MAX_GRAM_WIDTH = 1000
MOST_ROUNDS, SWEEPS = 500, 20
# No step in a last sweep gains more than this share of the target's sum of squares.
ROUGH, FINE = 1e-7, 1e-10

# Given the weights, the terms to visit, both penalties, a tolerance and the most sweeps: the last one's largest gain.
Sweep: TypeAlias = Callable[[Floats, Ints, float, float, float, int], float]


def coordinate_path(
    data: Encoded[DesignMatrix], penalties: Sequence[float], l1_ratio: float, run: Run
) -> Iterator[ShrunkHyperplane]:
    scatter, weights = Scatter(data, run), np.zeros(data.x.width)
    sweep = _on_gram(scatter) if data.x.width <= MAX_GRAM_WIDTH else _on_residuals(scatter, data.y)

    def solve(penalty: float, tolerance: float) -> bool:
        """Most sweeps visit only the terms that are in; one over all of them has the last word."""
        l1, l2 = penalty * scatter.total * l1_ratio * scatter.spread, penalty * scatter.total * (1 - l1_ratio)
        tolerance *= scatter.target_squares
        for _ in range(MOST_ROUNDS):
            run.advance(0)
            if sweep(weights, np.arange(len(weights)), l1, l2, tolerance, 1) <= tolerance:
                return True
            if run.is_late:
                break
            sweep(weights, np.flatnonzero(weights), l1, l2, tolerance, SWEEPS)
        return False

    for stronger in (penalty for penalty in SparseLearner.grid[::3] if penalty > penalties[0]):
        solve(stronger, ROUGH)
    is_final = len(penalties) == 1
    for penalty in penalties:
        if not solve(penalty, FINE if is_final else ROUGH) and is_final:
            run.listener.caution(NOT_CONVERGED)
        yield ShrunkHyperplane(*scatter.through_the_mean(weights), "identity", penalty)


def _on_gram(scatter: Scatter) -> Sweep:
    return partial(sweep_gram, scatter.gram, scatter.cross[0].copy(), NOISE * scatter.total)


def _on_residuals(scatter: Scatter, y: Floats) -> Sweep:
    x, ones = scatter.x, scatter.x.indicators
    owners = np.repeat(np.arange(len(x), dtype=np.int32), np.diff(ones.starts))
    columns = starts_of(np.bincount(ones.ids, minlength=ones.width)), owners[np.argsort(ones.ids, kind="stable")]
    squares = x.square_sums(scatter.weights) - scatter.total * scatter.centres**2
    squares[squares < NOISE * scatter.total] = 0
    table = x.numbers, *columns, np.ascontiguousarray(scatter.weights)
    return partial(sweep_residuals, *table, scatter.centres, squares, y - scatter.means[0])
