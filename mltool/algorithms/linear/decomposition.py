"""Least squares by the singular values of the table, found in the fastest way that keeps the digits."""

from typing import NamedTuple

import numpy as np

from mltool.algorithms.linear.scatter import Scatter
from mltool.core.arrays import Floats, blocks, scattered
from mltool.runtime.run import Run

RANK_TOLERANCE = 1e-12
# Sums of squares lose as many digits as their largest eigenvalue has more than their smallest.
MOST_LOST = 1e7


class Decomposition(NamedTuple):
    """Of the table measured from some origin. Directions in which it does not vary are left out."""

    lengths: Floats  # The singular values.
    axes: Floats  # A row for each.
    target: Floats  # The target's part along each.
    unexplained: float  # The residual sum of squares.


def decompose(scatter: Scatter, y: Floats, origin: Floats | None, run: Run) -> Decomposition:
    """With no `origin`, the columns and the target are measured from their means."""
    if origin is None and scatter.x.width < len(y) and (found := _from_squares(scatter)):
        return found
    triangle = _triangle(scatter, y - scatter.means[0] if origin is None else y, origin, run)
    # With the constant first, the rest of the triangle is the problem after centring.
    rest = triangle[1:, 1:] if origin is None else triangle[:, 1:]
    vectors, lengths, axes = np.linalg.svd(rest[:, :-1], full_matrices=False)
    real = lengths > RANK_TOLERANCE * lengths.max(initial=abs(triangle[0, 0]))
    target = rest[:, -1] @ vectors[:, real]
    misses = rest[:, -1] - vectors[:, real] @ target
    return Decomposition(lengths[real], axes[real], target, float(misses @ misses))


def _from_squares(scatter: Scatter) -> Decomposition | None:
    """Good where each direction is either well measured or plainly redundant, and the fit is not exact."""
    squares, axes = scatter.spectrum()
    if not len(squares) or squares[0] > MOST_LOST * squares[-1]:
        return None
    probe = scattered(np.arange(1, scatter.x.width + 1))
    probe -= axes @ probe @ axes  # What is left is a mix of the directions that seemed not to vary.
    moves = scatter.x.product(probe[None])[0] - scatter.centres @ probe
    if np.square(moves) @ scatter.weights > RANK_TOLERANCE**2 * squares[0] * len(probe):
        return None
    target = axes @ scatter.cross[0] / np.sqrt(squares)
    unexplained = scatter.target_squares - float(target @ target)
    is_rough = scatter.target_squares < MOST_LOST * unexplained
    return Decomposition(np.sqrt(squares), axes, target, unexplained) if is_rough else None


def _triangle(scatter: Scatter, y: Floats, origin: Floats | None, run: Run) -> Floats:
    """R of [1, x, y], merged from blocks."""
    x, roots = scatter.x, np.sqrt(scatter.weights)
    origin = scatter.centres if origin is None else origin

    def of_block(rows: slice) -> Floats:
        run.advance((rows.stop - rows.start) / len(y))
        columns = np.vstack([np.ones_like(y[rows]), (x.block(rows).dense() - origin).T, y[rows]])
        return np.asarray(np.linalg.qr((columns * roots[rows]).T, mode="r"))

    parts = run.spread(of_block, blocks(len(y), max(4096, 4 * x.width)))
    triangle = next(parts)
    for part in parts:
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, part]), mode="r"))
    return triangle
