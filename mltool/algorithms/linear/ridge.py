from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.descent import MAX_GRAM_WIDTH, descend
from mltool.algorithms.linear.path import PathLearner, ShrunkHyperplane
from mltool.algorithms.linear.scatter import Scatter
from mltool.algorithms.losses import SquaredLoss
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

MOST_NUMBERS_SOLVED = 2000


class Ridge(PathLearner, frozen=True):
    """Least squares with the weights shrunk towards zero (Hoerl and Kennard, 1970)."""

    tasks = {Task.REGRESSION}
    encoder = LinearEncoder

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

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> ShrunkHyperplane:
        return self.best(data, run)

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
        side, indicators = min(len(data.x), data.x.width), data.x.indicators.width
        is_small = side <= MOST_NUMBERS_SOLVED and indicators <= MAX_GRAM_WIDTH
        return (_solve_exactly if is_small else _solve_by_descent)(data, values, run)


def _solve_exactly(data: Encoded[DesignMatrix], penalties: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
    """One eigendecomposition serves every penalty."""
    scatter = Scatter(data, run)
    squares, axes = scatter.spectrum()
    pulls = axes @ scatter.cross[0]
    for penalty in penalties:
        yield ShrunkHyperplane(*scatter.through_the_mean(pulls / (squares + penalty) @ axes), "identity", penalty)


def _solve_by_descent(data: Encoded[DesignMatrix], penalties: Sequence[float], run: Run) -> Iterator[ShrunkHyperplane]:
    model = None
    for penalty in penalties:
        model = descend(data, SquaredLoss(), penalty, run, start=model)
        yield ShrunkHyperplane(model.weights, model.intercepts, model.link, penalty)
