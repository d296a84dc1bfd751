from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.linear.descent import row_weights
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.core.arrays import Floats, blocks
from mltool.core.dataset import Task
from mltool.core.errors import DataError
from mltool.core.learner import Encoded, Learner
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized

MAX_WIDTH = 3000
RANK_TOLERANCE = 1e-12


def _upper_triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


class LeastSquares(Learner, frozen=True):
    """Ordinary least squares, by QR decomposition. Redundant columns share their effect."""

    tasks = {Task.REGRESSION}
    view = Standardized

    intercept: Annotated[bool, Meta(description="Fit a constant term")] = True

    def fit(self, data: Encoded[Design], run: Run) -> Hyperplane:
        if data.x.width > MAX_WIDTH:
            raise DataError(
                f"the columns, categories and words make {data.x.width:,} terms, past the limit of "
                f"{MAX_WIDTH:,} for linear. Use `-a ridge`."
            )
        origin = np.pad(data.x.origins, (0, data.x.indicators.width)) * (not self.intercept)
        triangle = self._triangle(data, origin, run)
        # With the constant first, the rest of the triangle is the problem after centring.
        rest = triangle[1:, 1:] if self.intercept else triangle[:, 1:]
        weights = np.linalg.lstsq(rest[:, :-1], rest[:, -1], RANK_TOLERANCE)[0].astype(np.float64)
        if self.intercept:
            intercept = (triangle[0, -1] - triangle[0, 1:-1] @ weights) / triangle[0, 0]
        else:
            intercept = -origin @ weights
        return Hyperplane(weights[None], np.array([intercept]), "identity")

    def _triangle(self, data: Encoded[Design], origin: Floats, run: Run) -> Floats:
        """R of [1, x, y], merged from blocks. Normal equations would square the condition number."""
        roots = np.sqrt(row_weights(data))

        def of_block(rows: slice) -> Floats:
            run.advance((rows.stop - rows.start) / len(roots))
            table = np.column_stack([np.ones_like(data.y[rows]), data.x.block(rows).dense() - origin, data.y[rows]])
            return _upper_triangle(table * roots[rows, None])

        triangle = np.zeros((data.x.width + 2, data.x.width + 2))
        for part in run.map(of_block, blocks(len(roots), max(4096, 4 * data.x.width))):
            triangle = _upper_triangle(np.vstack([triangle, part]))
        return triangle
