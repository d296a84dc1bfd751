"""Moving points onto equality constraints, which chance alone would never hit."""

from collections.abc import Callable

import numpy as np

from mltool.core.arrays import Floats, Ints

NEWTON_STEPS = 8
MAX_GENES = 500
MAX_JACOBIAN_CELLS = 20_000
MAX_GENES_FOR_OWN_JACOBIAN = 20


def project_onto_equalities(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """The points, projected towards where every residual is zero by minimum-norm Newton steps in these genes.

    A problem that is too large for that gets its points back as they are.
    """
    equations = residuals(points[:1]).size
    if len(genes) > MAX_GENES or max(len(genes), equations) * equations > MAX_JACOBIAN_CELLS:
        return points
    points = points.copy()
    rows = np.arange(len(points))
    for step in range(NEWTON_STEPS):
        errors = residuals(points[rows])
        is_off = np.isfinite(errors).all(axis=1) & (np.abs(errors).max(axis=1) > 1e-12)
        rows = rows[is_off]
        errors = errors[is_off]
        if not len(rows):
            break
        # With many genes, one point's Jacobian serves for all. That is exact for linear constraints.
        jacobians = jacobians_at(
            points[rows if len(genes) <= MAX_GENES_FOR_OWN_JACOBIAN else rows[:1]], genes, residuals
        )
        moving = points[np.ix_(rows, genes)]
        jacobians = jacobians * ((step == 0) | ((moving > 0) & (moving < 1)))[:, :, None]
        products = jacobians.transpose(0, 2, 1) @ jacobians
        products += np.eye(errors.shape[1]) * (1e-12 * products + 1e-100)
        moves = (jacobians @ np.linalg.solve(products, errors[:, :, None]))[:, :, 0]
        points[np.ix_(rows, genes)] = np.clip(moving - np.nan_to_num(moves), 0, 1)
    return points


def jacobians_at(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """The Jacobian at each point, by finite differences: a row for each gene and a column for each residual."""
    steps = np.where(points[:, genes] > 0.5, -(2.0**-26), 2.0**-26)
    moved = np.repeat(points[:, None], len(genes) + 1, axis=1)
    moved[:, np.arange(len(genes)), genes] += steps
    found = residuals(moved.reshape(-1, points.shape[1])).reshape(*moved.shape[:2], -1)
    return np.clip(np.nan_to_num((found[:, :-1] - found[:, -1:]) / steps[:, :, None]), -1e100, 1e100)
