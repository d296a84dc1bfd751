"""Ridge regression."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from mltool.algorithms.linear.lbfgs import MAX_GRAM_WIDTH, fit_by_lbfgs
from mltool.algorithms.linear.monotone import monotone_path
from mltool.algorithms.linear.path import PathLearner, PenalisedLinearModel
from mltool.algorithms.linear.sufficient_statistics import SufficientStatistics
from mltool.algorithms.losses import SquaredLoss
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

MAX_EXACT_SIZE = 2000


class Ridge(PathLearner, frozen=True):
    """Least squares with the weights shrunk towards zero (Hoerl and Kennard, 1970)."""

    tasks = {Task.REGRESSION}
    encoder = LinearEncoder
    keeps_monotone = True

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

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> PenalisedLinearModel:
        return self.best(data, run)

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[PenalisedLinearModel]:
        side = min(len(data.x), data.x.width)
        one_hot = data.x.one_hot.width
        is_small = side <= MAX_EXACT_SIZE and one_hot <= MAX_GRAM_WIDTH
        solve = _solve_exactly if is_small else _solve_by_descent
        return monotone_path(lambda data: solve(data, values, run), data, SquaredLoss())


def _solve_exactly(data: Encoded[DesignMatrix], penalties: Sequence[float], run: Run) -> Iterator[PenalisedLinearModel]:
    """One eigendecomposition serves every penalty."""
    statistics = SufficientStatistics(data, run)
    squares, axes = statistics.eigendecomposition()
    projections = axes @ statistics.cross_products[0]
    for penalty in penalties:
        yield PenalisedLinearModel.of(statistics, projections / (squares + penalty) @ axes, penalty)


def _solve_by_descent(
    data: Encoded[DesignMatrix], penalties: Sequence[float], run: Run
) -> Iterator[PenalisedLinearModel]:
    model = None
    for penalty in penalties:
        model = fit_by_lbfgs(data=data, loss=SquaredLoss(), penalty=penalty, run=run, start=model)
        yield PenalisedLinearModel(model.weights, model.intercepts, model.link, penalty)
