"""Forecast reconciliation by non-negative weighted least squares (WLS), on sparse matrices.

With base forecasts `b` of the bottom series and `a` of the totals, and the matrix `A` that sums one into the other:

    minimise  Σ (x - b)² / var(b) + Σ (A x - a)² / var(a),  keeping x ≥ 0 wherever b ≥ 0.

The dual has one unknown for each total, and a sparse Hessian. The primal's is dense, since the grand total ties every
series to every other. Given the dual's solution `m`, x = max(b + var(b) Aᵀ m, floor).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mltool.core.arrays import Floats, Mask

MAX_ITERATIONS = 100
SMALLEST_VARIANCE = 1e-12  # As a share of the largest. It keeps the Hessian invertible where a forecast is certain.
SMALLEST_STEP = 1e-10


def reconcile(summing: Any, forecasts: Floats, variances: Floats) -> Floats:
    """Return forecasts that add up. Each row is a series, the bottom ones before the totals, and each column a step.

    `summing` is a CSR matrix with a row for each total, and a one in the column of each of its bottom series.
    """
    count = summing.shape[1]
    variances = np.maximum(variances / (variances.max() or 1), SMALLEST_VARIANCE)
    # Eliminating the smallest totals first keeps the factors sparse. SuperLU's own orderings take longer than the rest.
    order = np.argsort(summing.sum(axis=1), kind="stable")
    problem = _Problem(summing[order], bottom_variances=variances[:count], total_variances=variances[count:][order])
    base, totals = forecasts[:count], forecasts[count:][order]
    multipliers = problem.factorised(np.ones(count, bool)).solve(totals - problem.summing @ base)
    bottom = base + variances[:count, None] * (problem.summing.T @ multipliers)
    for step in np.flatnonzero(((bottom < 0) & (base >= 0)).any(axis=0)):
        bottom[:, step] = problem.bounded(base[:, step], totals[:, step], multipliers[:, step])
    return np.vstack([bottom, summing @ bottom])


class _Problem(NamedTuple):
    """What the steps of the horizon share."""

    summing: Any
    bottom_variances: Floats
    total_variances: Floats

    def factorised(self, is_free: Mask) -> Any:
        """Return the LU factors of the dual's Hessian, when only these bottom series are off their bounds."""
        hessian = (self.summing * (self.bottom_variances * is_free)) @ self.summing.T
        hessian = sparse.csc_array(hessian + sparse.diags_array(self.total_variances))
        # It is symmetric and positive definite, so it needs no pivoting, which would fill the factors.
        return splu(hessian, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def bounded(self, base: Floats, totals: Floats, multipliers: Floats) -> Floats:
        """Return one step's bottom forecasts within their bounds, by the semismooth Newton method on the dual."""
        floor = np.where(base >= 0, 0, -np.inf)

        def solution(multipliers: Floats) -> Floats:
            return np.maximum(base + self.bottom_variances * (self.summing.T @ multipliers), floor)

        def gradient(multipliers: Floats) -> Floats:
            return np.asarray(self.total_variances * multipliers + self.summing @ solution(multipliers) - totals)

        for _ in range(MAX_ITERATIONS):
            is_free = solution(multipliers) > floor
            direction = -self.factorised(is_free).solve(gradient(multipliers))
            # The dual is quadratic while the same series are free, so a full step that keeps them so is exact.
            if ((solution(multipliers + direction) > floor) == is_free).all():
                return solution(multipliers + direction)
            length = 1.0
            while gradient(multipliers + length * direction) @ direction > 0 and length > SMALLEST_STEP:
                length /= 2
            multipliers = multipliers + length * direction
        return solution(multipliers)
