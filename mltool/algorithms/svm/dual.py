"""The dual problem of a support vector machine, solved a working set at a time (Joachims, 1999).

SMO runs on the few hundred rows that are furthest from optimal, and matrix products then bring every residual up to
date. That is faster than a cache of the kernel's rows, and takes no memory that grows with their square.
"""

import math
from typing import NamedTuple

import numpy as np

from mltool.algorithms.svm.kernel_functions import SvmKernel
from mltool.algorithms.svm.primal import linear_warm_start
from mltool.algorithms.svm.problem import SvmProblem
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.distances import BLOCK_CELLS, squared_lengths
from mltool.kernels.dual_state import BETA, DIAGONAL, FALL, LOWER_BOUND, RESIDUAL, RISE, UPPER_BOUND
from mltool.kernels.smo import optimise_pairs
from mltool.runtime.run import Run

SHARD_ROWS = 4096
SMALL_PROBLEM_ROWS = 400  # A problem of no more rows is its own working set.
MAX_PASSES = 300


class DualSolution(NamedTuple):
    """The solution of a dual problem, or the last iterate if it did not converge."""

    betas: Floats  # The signed dual coefficients. Rows where they are not zero are support vectors.
    intercept: float
    converged: bool


def solve_dual(problem: SvmProblem, kernel: SvmKernel, tolerance: float, run: Run) -> DualSolution:
    """Solve the dual problem until no pair of rows violates the KKT conditions by more than `tolerance`."""
    solver = _Solver(problem, kernel, tolerance)
    if kernel.kind == "linear":
        solver.start_from(linear_warm_start(problem, tolerance, run), run)
    rows = len(problem.targets)
    size = min(max(rows // 40, 48), 256)
    working_set = np.empty(0, np.int64)
    for _ in range(MAX_PASSES * (1 + rows // size)):
        gains, losses = (solver.state[RESIDUAL] + solver.state[side] for side in (RISE, FALL))
        best_gain = float(gains.max())
        least_loss = float(losses.min())
        if best_gain - least_loss <= tolerance or (run.is_past_deadline and len(working_set)):
            break
        run.advance(min(size / (3 * rows), 0.01))
        if rows <= SMALL_PROBLEM_ROWS:
            working_set = np.arange(rows)
            solver.improve(working_set, tolerance, run)
        else:
            working_set = _working_set(gains, losses, working_set, size)
            solver.improve(working_set, max(tolerance, 0.1 * (best_gain - least_loss)), run)
    limits = [limit for limit in (best_gain, least_loss) if math.isfinite(limit)]
    return DualSolution(solver.state[BETA], sum(limits) / max(len(limits), 1), best_gain - least_loss <= tolerance)


def _working_set(gains: Floats, losses: Floats, last: Ints, size: int) -> Ints:
    """The rows that most violate the KKT conditions, then the newest of the last set, without which SMO zigzags."""
    chosen = np.concatenate([np.argpartition(-gains, size)[:size], np.argpartition(losses, size)[:size], last])
    return chosen[np.sort(np.unique(chosen, return_index=True)[1])[: 4 * size]]


class _Solver:
    """The dual variables and residuals of every row. kernels/dual_state.py names the rows of `state`."""

    def __init__(self, problem: SvmProblem, kernel: SvmKernel, tolerance: float) -> None:
        points = problem.points
        targets = problem.targets
        lows = problem.lower_bounds
        highs = problem.upper_bounds
        self._epsilon = problem.epsilon
        self._points = points
        self._kernel = kernel
        # Single precision is twice as fast, and serves where its errors are below the tolerance.
        rounding = 1e-7 * max(highs.max(), -lows.min(), 1) * (10 + kernel.gamma * squared_lengths(points).max())
        self._precision = np.float32 if kernel.kind == "rbf" and rounding < min(tolerance, 0.01) else np.float64
        self._prepared = kernel.prepared(points, self._precision)
        self.state = np.zeros((DIAGONAL + 1, len(targets)))
        self.state[LOWER_BOUND] = lows
        self.state[UPPER_BOUND] = highs
        self.state[RESIDUAL] = targets
        self._set_betas(self.state[BETA])

    def start_from(self, betas: Floats, run: Run) -> None:
        """Warm-start from these dual coefficients."""
        self._update_residuals(self._points, betas, run)
        self._set_betas(betas)

    def _set_betas(self, betas: Floats) -> None:
        self.state[BETA] = betas
        self.state[RISE] = np.where(
            betas < self.state[UPPER_BOUND], np.where(betas < 0, self._epsilon, -self._epsilon), -np.inf
        )
        self.state[FALL] = np.where(
            betas > self.state[LOWER_BOUND], np.where(betas > 0, -self._epsilon, self._epsilon), np.inf
        )

    def improve(self, rows: Ints, tolerance: float, run: Run) -> None:
        """Run SMO on a working set, and update every row's residual."""
        gram = self._kernel.against(self._points[rows], self._precision)(self._prepared[rows]).astype(np.float64)
        part = self.state.take(rows, axis=1)
        part[DIAGONAL] = gram.diagonal()
        optimise_pairs(gram, part, self._epsilon, tolerance, 20 * len(rows))
        if len(rows) < len(self._points):
            steps = part[BETA] - self.state[BETA, rows]
            self._update_residuals(self._points[rows[steps != 0]], steps[steps != 0].astype(self._precision), run)
        self.state[:, rows] = part

    def _update_residuals(self, moved: Floats, steps: Floats, run: Run) -> None:
        """Update the residuals after the coefficients of the `moved` points changed by `steps`."""
        if self._kernel.kind == "linear":  # The points that moved add up to one.
            moved = (steps @ moved)[None]
            steps = np.ones(1)
        kernel_values = self._kernel.against(moved, self._precision)

        def update(shard: slice) -> None:
            residuals = self.state[RESIDUAL, shard]
            prepared = self._prepared[shard]
            for block in blocks(len(prepared), BLOCK_CELLS // max(len(moved), 1)):
                residuals[block] -= kernel_values(prepared[block]) @ steps

        list(run.for_cells(len(moved) * SHARD_ROWS // 4).map(update, blocks(len(self._points), SHARD_ROWS)))
