from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.descent import MAX_GRAM_WIDTH, descend
from mltool.algorithms.linear.path import PathLearner, ShrunkHyperplane
from mltool.algorithms.linear.scatter import Scatter
from mltool.algorithms.losses import SquaredLoss
from mltool.core.algorithm import Tune
from mltool.core.dataset import Task
from mltool.core.learner import Encoded
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized

MOST_NUMBERS_SOLVED = 2000


class Ridge(PathLearner, frozen=True):
    """Least squares with the weights shrunk towards zero (Hoerl and Kennard, 1970)."""

    tasks = {Task.REGRESSION}
    view = Standardized

    setting = "penalty"
    grid = [10 ** (half / 2) for half in range(10, -7, -1)]
    fallback = 1.0
    patience = 2

    penalty: (
        Annotated[
            float, Meta(gt=0, le=1e12, description="Strength of the L2 penalty; auto cross-validates"), Tune(1e-3, 1e5)
        ]
        | None
    ) = None

    def fit(self, data: Encoded[Design], run: Run) -> ShrunkHyperplane:
        return self.best(data, run)

    def path(self, data: Encoded[Design], values: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
        side, indicators = min(len(data.x), data.x.width), data.x.indicators.width
        is_small = side <= MOST_NUMBERS_SOLVED and indicators <= MAX_GRAM_WIDTH
        return (_solve_exactly if is_small else _solve_by_descent)(data, values, run)


def _solve_exactly(data: Encoded[Design], penalties: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
    """One eigendecomposition serves every penalty."""
    scatter = Scatter(data, run)
    squares, axes = scatter.spectrum()
    pulls = axes @ scatter.cross[0]
    for penalty in penalties:
        yield ShrunkHyperplane(*scatter.through_the_mean(pulls / (squares + penalty) @ axes), "identity", penalty)


def _solve_by_descent(data: Encoded[Design], penalties: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
    model = None
    for penalty in penalties:
        model = descend(data, SquaredLoss(), penalty, run, start=model)
        yield ShrunkHyperplane(model.weights, model.intercepts, model.link, penalty)
