"""The dual problem of a support vector machine, solved a working set at a time (Joachims, 1999).

SMO runs on the few hundred rows that are furthest from optimal, and matrix products then bring every residual up to
date. That is faster than a cache of the kernel's rows, and takes no memory that grows with their square.
"""

import math
from typing import NamedTuple

import numpy as np

from mltool.algorithms.svm.margins import Problem
from mltool.algorithms.svm.primal import linear_start
from mltool.algorithms.svm.similarity import Similarity
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.distances import BLOCK_CELLS, squared_lengths
from mltool.kernels.dual_state import BETA, DIAGONAL, FALL, HIGH, LOW, RESIDUAL, RISE
from mltool.kernels.smo import optimise_pairs
from mltool.runtime.run import Run

SHARD_ROWS = 4096
WHOLE_ROWS = 400  # A problem of no more rows is its own working set.
MOST_PASSES = 300


class Solution(NamedTuple):
    betas: Floats
    intercept: float
    converged: bool


def solve(problem: Problem, similarity: Similarity, tolerance: float, run: Run) -> Solution:
    solver = _Solver(problem, similarity, tolerance)
    if similarity.shape == "linear":
        solver.start_from(linear_start(problem, tolerance, run), run)
    rows = len(problem.targets)
    size, working = min(max(rows // 40, 48), 256), np.empty(0, np.int64)
    for _ in range(MOST_PASSES * (1 + rows // size)):
        gains, losses = (solver.state[RESIDUAL] + solver.state[side] for side in (RISE, FALL))
        most, least = float(gains.max()), float(losses.min())
        if most - least <= tolerance or (run.is_late and len(working)):
            break
        run.advance(min(size / (3 * rows), 0.01))
        if rows <= WHOLE_ROWS:
            solver.improve(working := np.arange(rows), tolerance, run)
        else:
            working = _working_set(gains, losses, working, size)
            solver.improve(working, max(tolerance, 0.1 * (most - least)), run)
    limits = [limit for limit in (most, least) if math.isfinite(limit)]
    return Solution(solver.state[BETA], sum(limits) / max(len(limits), 1), most - least <= tolerance)


def _working_set(gains: Floats, losses: Floats, last: Ints, size: int) -> Ints:
    """The best rows to raise and to lower, then the newest of the last set, without which the descent zigzags."""
    chosen = np.concatenate([np.argpartition(-gains, size)[:size], np.argpartition(losses, size)[:size], last])
    return chosen[np.sort(np.unique(chosen, return_index=True)[1])[: 4 * size]]


class _Solver:
    def __init__(self, problem: Problem, similarity: Similarity, tolerance: float) -> None:
        points, targets, lows, highs, self._tube = problem
        self._points, self._similarity = points, similarity
        # Single precision is twice as fast, and serves where its errors are below the tolerance.
        rounding = 1e-7 * max(highs.max(), -lows.min(), 1) * (10 + similarity.gamma * squared_lengths(points).max())
        self._precision = np.float32 if similarity.shape == "rbf" and rounding < min(tolerance, 0.01) else np.float64
        self._prepared = similarity.prepared(points, self._precision)
        self.state = np.zeros((DIAGONAL + 1, len(targets)))
        self.state[LOW], self.state[HIGH], self.state[RESIDUAL] = lows, highs, targets
        self._set(self.state[BETA])

    def start_from(self, betas: Floats, run: Run) -> None:
        self._move(self._points, betas, run)
        self._set(betas)

    def _set(self, betas: Floats) -> None:
        self.state[BETA] = betas
        self.state[RISE] = np.where(betas < self.state[HIGH], np.where(betas < 0, self._tube, -self._tube), -np.inf)
        self.state[FALL] = np.where(betas > self.state[LOW], np.where(betas > 0, -self._tube, self._tube), np.inf)

    def improve(self, rows: Ints, tolerance: float, run: Run) -> None:
        gram = self._similarity.to(self._points[rows], self._precision)(self._prepared[rows]).astype(np.float64)
        part = self.state.take(rows, axis=1)
        part[DIAGONAL] = gram.diagonal()
        optimise_pairs(gram, part, self._tube, tolerance, 20 * len(rows))
        if len(rows) < len(self._points):
            steps = part[BETA] - self.state[BETA, rows]
            self._move(self._points[rows[steps != 0]], steps[steps != 0].astype(self._precision), run)
        self.state[:, rows] = part

    def _move(self, moved: Floats, steps: Floats, run: Run) -> None:
        if self._similarity.shape == "linear":  # The points that moved add up to one.
            moved, steps = (steps @ moved)[None], np.ones(1)
        similarities = self._similarity.to(moved, self._precision)

        def update(shard: slice) -> None:
            residuals, prepared = self.state[RESIDUAL, shard], self._prepared[shard]
            for block in blocks(len(prepared), BLOCK_CELLS // max(len(moved), 1)):
                residuals[block] -= similarities(prepared[block]) @ steps

        list(run.for_cells(len(moved) * SHARD_ROWS // 4).map(update, blocks(len(self._points), SHARD_ROWS)))
