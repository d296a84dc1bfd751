"""Moving points onto equality constraints, which chance alone would never hit."""

from collections.abc import Callable

import numpy as np

from mltool.core.arrays import Floats, Ints

NEWTON_STEPS = 8
MOST_GENES = 500
MOST_SLOPES = 20_000
MOST_GENES_FOR_OWN_SLOPES = 20


def onto_equalities(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """Newton's shortest steps in these genes, towards where every residual is zero."""
    equations = residuals(points[:1]).size
    if len(genes) > MOST_GENES or max(len(genes), equations) * equations > MOST_SLOPES:
        return points
    points, rows = points.copy(), np.arange(len(points))
    for step in range(NEWTON_STEPS):
        misses = residuals(points[rows])
        is_off = np.isfinite(misses).all(axis=1) & (np.abs(misses).max(axis=1) > 1e-12)
        rows, misses = rows[is_off], misses[is_off]
        if not len(rows):
            break
        # With many genes, one point's slopes serve for all. That is exact for linear constraints.
        slopes = _slopes(points[rows if len(genes) <= MOST_GENES_FOR_OWN_SLOPES else rows[:1]], genes, residuals)
        moving = points[np.ix_(rows, genes)]
        slopes = slopes * ((step == 0) | ((moving > 0) & (moving < 1)))[:, :, None]
        products = slopes.transpose(0, 2, 1) @ slopes
        products += np.eye(misses.shape[1]) * (1e-12 * products + 1e-100)
        moves = (slopes @ np.linalg.solve(products, misses[:, :, None]))[:, :, 0]
        points[np.ix_(rows, genes)] = np.clip(moving - np.nan_to_num(moves), 0, 1)
    return points


def _slopes(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """Of each residual in each gene at each point."""
    steps = np.where(points[:, genes] > 0.5, -(2.0**-26), 2.0**-26)
    moved = np.repeat(points[:, None], len(genes) + 1, axis=1)
    moved[:, np.arange(len(genes)), genes] += steps
    found = residuals(moved.reshape(-1, points.shape[1])).reshape(*moved.shape[:2], -1)
    return np.clip(np.nan_to_num((found[:, :-1] - found[:, -1:]) / steps[:, :, None]), -1e100, 1e100)
