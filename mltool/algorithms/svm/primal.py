"""A warm start for SMO under the linear kernel, where it is slowest: Newton's method on the primal (Chapelle, 2007).

The hinge loss is smoothed as Huber's is, less at each stage. A stage's dual coefficients (betas) are optimal to within
the width of its smoothing.
"""

import numpy as np

from mltool.algorithms.svm.problem import SvmProblem
from mltool.core.arrays import Floats
from mltool.runtime.run import Run

MAX_PRIMAL_COLUMNS = 1000
MAX_NEWTON_STEPS = 60
NARROWING = 0.25  # Multiplies the smoothing at each stage.


def linear_warm_start(problem: SvmProblem, tolerance: float, run: Run) -> Floats:
    """The dual coefficients of the last stage that converged. They lie within their bounds, and add up to zero."""
    rows, columns = problem.points.shape
    betas = np.zeros(rows)
    smoothing = 1.0
    if columns > min(rows, MAX_PRIMAL_COLUMNS):
        return betas
    solver = _PrimalSolver(problem)
    while smoothing > NARROWING * tolerance and (found := solver.minimise(smoothing, run)) is not None:
        betas = found
        smoothing = NARROWING * smoothing
    return betas


class _PrimalSolver:
    """The weights and residuals of the linear model, which each stage takes over from the last."""

    def __init__(self, problem: SvmProblem) -> None:
        self._problem = problem
        self._costs = np.maximum(problem.upper_bounds, -problem.lower_bounds)
        self._x = np.column_stack([np.ones(len(self._costs)), problem.points])
        self._weights = np.zeros(self._x.shape[1])  # The intercept is first.
        self._residuals = problem.targets.copy()
        self._penalised = np.arange(len(self._weights)) > 0

    def minimise(self, smoothing: float, run: Run) -> Floats | None:
        """Minimise the smoothed loss by Newton's method. Returns the betas, or None if it does not converge."""
        ridge = np.diag(np.where(self._penalised, 1, 1e-3 * self._costs.mean()))
        for _ in range(MAX_NEWTON_STEPS):
            run.advance(0)
            betas = self._betas(self._residuals, smoothing)
            descent = betas @ self._x - self._weights * self._penalised
            if abs(descent[0]) <= 1e-8 * self._costs.mean() and np.abs(self._x @ descent).max() <= smoothing / 10:
                return betas
            if run.is_past_deadline:
                break
            in_quadratic_zone = np.flatnonzero((betas != 0) & (np.abs(betas) < self._costs))
            roots = self._x[in_quadratic_zone] * np.sqrt(self._costs[in_quadratic_zone, None] / smoothing)
            hessian = roots.T @ roots
            self._line_search(
                np.linalg.solve(hessian + ridge + np.diag(1e-12 * hessian.diagonal()), descent), smoothing
            )
        return None

    def _betas(self, residuals: Floats, smoothing: float) -> Floats:
        lows = self._problem.lower_bounds
        highs = self._problem.upper_bounds
        epsilon = self._problem.epsilon
        return np.asarray(((residuals - residuals.clip(-epsilon, epsilon)) * self._costs / smoothing).clip(lows, highs))

    def _line_search(self, step: Floats, smoothing: float) -> None:
        """Take the whole Newton step, or by bisection about as much of it as lowers the loss."""
        change = self._x @ step
        penalised = step * self._penalised

        def is_falling(length: float) -> bool:
            pull = self._betas(self._residuals - length * change, smoothing) @ change
            return bool(pull >= (self._weights + length * step) @ penalised)

        length = float(is_falling(0.99))
        too_long = 1.0
        while too_long - length > max(0.1 * length, 1e-12):
            middle = (length + too_long) / 2
            length, too_long = (middle, too_long) if is_falling(middle) else (length, middle)
        self._weights += length * step
        self._residuals -= length * change
