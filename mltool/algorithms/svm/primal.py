"""A start for SMO under the linear kernel, where it is slowest: Newton's method on the primal (Chapelle, 2007).

The hinge's corner is rounded, less at each stage. The betas of a stage are optimal to within the corner's width.
"""

import numpy as np

from mltool.algorithms.svm.margins import Problem
from mltool.core.arrays import Floats
from mltool.runtime.run import Run

MOST_COLUMNS = 1000
MOST_STEPS = 60
NARROWING = 0.25


def linear_start(problem: Problem, tolerance: float, run: Run) -> Floats:
    """The betas of the last stage that converged. They lie within their bounds, and add up to zero."""
    rows, columns = problem.points.shape
    betas, corner = np.zeros(rows), 1.0
    if columns > min(rows, MOST_COLUMNS):
        return betas
    plane = _Plane(problem)
    while corner > NARROWING * tolerance and (found := plane.settle(corner, run)) is not None:
        betas, corner = found, NARROWING * corner
    return betas


class _Plane:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._costs = problem, np.maximum(problem.highs, -problem.lows)
        self._x = np.column_stack([np.ones(len(self._costs)), problem.points])
        self._weights, self._residuals = np.zeros(self._x.shape[1]), problem.targets.copy()  # The intercept is first.
        self._penalised = np.arange(len(self._weights)) > 0

    def settle(self, corner: float, run: Run) -> Floats | None:
        ridge = np.diag(np.where(self._penalised, 1, 1e-3 * self._costs.mean()))
        for _ in range(MOST_STEPS):
            run.advance(0)
            betas = self._betas(self._residuals, corner)
            downhill = betas @ self._x - self._weights * self._penalised
            if abs(downhill[0]) <= 1e-8 * self._costs.mean() and np.abs(self._x @ downhill).max() <= corner / 10:
                return betas
            if run.is_late:
                break
            bent = np.flatnonzero((betas != 0) & (np.abs(betas) < self._costs))
            roots = self._x[bent] * np.sqrt(self._costs[bent, None] / corner)
            hessian = roots.T @ roots
            self._move(np.linalg.solve(hessian + ridge + np.diag(1e-12 * hessian.diagonal()), downhill), corner)
        return None

    def _betas(self, residuals: Floats, corner: float) -> Floats:
        _, _, lows, highs, tube = self._problem
        return np.asarray(((residuals - residuals.clip(-tube, tube)) * self._costs / corner).clip(lows, highs))

    def _move(self, step: Floats, corner: float) -> None:
        """The whole step, or about as far along it as the loss falls."""
        change, penalised = self._x @ step, step * self._penalised

        def is_falling(length: float) -> bool:
            pull = self._betas(self._residuals - length * change, corner) @ change
            return bool(pull >= (self._weights + length * step) @ penalised)

        length, beyond = float(is_falling(0.99)), 1.0
        while beyond - length > max(0.1 * length, 1e-12):
            middle = (length + beyond) / 2
            length, beyond = (middle, beyond) if is_falling(middle) else (length, middle)
        self._weights += length * step
        self._residuals -= length * change
