"""Polishing a point of a smooth constrained problem by SciPy's SLSQP (sequential least-squares programming)."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import minimize

from mltool.algorithms.search.equalities import jacobians_at
from mltool.core.arrays import Floats, Ints, Mask

MAX_ITERATIONS = 200
# How far inside the inequalities to aim, in genes. The solver ends on either side of where it aims.
MARGINS = (1e-14, 1e-12, 1e-10, 1e-8)


def polished_points(
    point: Floats, genes: Ints, measure: Callable[[Floats], Floats], is_equality: Mask, deadline: float
) -> Iterator[Floats]:
    """Yield a local optimum in these genes, and then the same ever further inside the inequalities.

    `measure` gives each point's cost and then its constraints, which must be at most zero, or zero if `is_equality`.
    """

    def placed(values: Floats) -> Floats:
        whole = point.copy()
        whole[genes] = np.nan_to_num(values).clip(0, 1)
        return whole[None]

    # With slopes of 1 at the start, the solver's tolerances mean the same in any units.
    slopes = np.linalg.norm(jacobians_at(point[None], genes, measure)[0], axis=0)
    scales = np.where(slopes > 0, slopes, 1)
    # A constraint that these genes do not move would make the solver's equations singular.
    equalities = 1 + np.flatnonzero(is_equality & (slopes[1:] > 0))
    inequalities = 1 + np.flatnonzero(~is_equality & (slopes[1:] > 0))

    @lru_cache(1)
    def measured(values: bytes) -> Floats:
        return np.nan_to_num(measure(placed(np.frombuffer(values)))[0] / scales, nan=1e30).clip(-1e30, 1e30)

    @lru_cache(1)
    def gradients(values: bytes) -> Floats:
        return np.ascontiguousarray((jacobians_at(placed(np.frombuffer(values)), genes, measure)[0] / scales).T)

    def constraint(kind: str, columns: Ints, margin: float) -> dict[str, Any]:
        return {
            "type": kind,
            "fun": lambda values: -measured(values.tobytes())[columns] - margin,
            "jac": lambda values: -gradients(values.tobytes())[columns],
        }

    def cost_gradient(values: Floats) -> Floats:
        if time.monotonic() >= deadline:
            raise TimeoutError
        reached[:] = values
        return gradients(values.tobytes())[0].copy()

    reached = point[genes]
    for margin in MARGINS:
        try:
            with warnings.catch_warnings(action="ignore"):
                reached = minimize(
                    lambda values: measured(values.tobytes())[0],
                    reached.copy(),
                    method="SLSQP",
                    jac=cost_gradient,
                    bounds=[(0, 1)] * len(genes),
                    constraints=[constraint("eq", equalities, 0), constraint("ineq", inequalities, margin)],
                    options={"maxiter": MAX_ITERATIONS, "ftol": 1e-15},
                ).x
        except TimeoutError:
            yield placed(reached)
            return
        yield placed(reached)
