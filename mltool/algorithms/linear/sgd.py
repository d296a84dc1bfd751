"""Linear and logistic regression by stochastic gradient descent."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.linear.epochs import EpochRunner, as_linear_model
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.losses import LogLoss, Loss, SquaredLoss
from mltool.core.arrays import Floats
from mltool.core.option_names import option
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.runtime.run import Run

PATIENCE = 4  # Epochs in a row that change nothing much.
EXACT = 1e-14


class DescentFit(LinearModel, frozen=True):
    """A linear model, and the number of epochs that it took."""

    epochs: int

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [
            *super().describe(encoder, dataset, labels),
            ReportTable("descent", "Gradient descent", [{"epochs": self.epochs}]),
        ]


class GradientDescent(Learner, frozen=True):
    """Stochastic, mini-batch or batch gradient descent, averaged (Robbins and Monro, 1951; Polyak, 1990)."""

    encoder = LinearEncoder

    batch: Annotated[int, Meta(ge=1, description="Rows in each step")] | Literal["all"] = 1
    epochs: Annotated[int, Meta(ge=1, description="Maximum passes over the rows")] = 1000
    learning_rate: (
        Annotated[float, Meta(gt=0, le=1e6, description="The longest step, on the mean gradient; halved as needed")]
        | None
    ) = None
    penalty: Annotated[float, Meta(ge=0, le=1e12, description="Strength of the L2 penalty"), Tune(1e-3, 1e3)] = 1.0
    tolerance: Annotated[float, Meta(ge=0, le=1, description="The fraction of the loss that an epoch must gain")] = 1e-4

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> DescentFit:
        loss: Loss = LogLoss(data.classes) if data.classes else SquaredLoss()
        curvature = {0: 1.0, 2: 0.25}.get(data.classes, 0.5)
        rows = len(data.y)
        batch = rows if self.batch == "all" else min(self.batch, rows)
        epochs = EpochRunner(data, loss.link, batch, run)
        max_rate = self.learning_rate or 1 / (curvature * _steepest(data, epochs.lengths, batch) + self.penalty / rows)
        best = epochs.point.copy()
        best[:, -1] = loss.best_constant(data.y, data.weights)
        first = lowest = self._objective(data, loss, best)
        rate = max_rate
        done = 0
        stalls = 0
        while stalls < PATIENCE:
            if done == self.epochs or (done and run.is_past_deadline):
                advice = f"more `{option('settings', {'epochs': 'N'})}`" if done == self.epochs else "more time"
                run.listener.caution(f"sgd stopped before it converged; {advice} would help")
                break
            run.advance(1 / self.epochs)
            epochs.start(best)
            epochs.run(rate / batch, self.penalty, curvature)
            done += 1
            # The average is the better while steps are long. Once they are short, their noise cancels over a pass.
            losses = [(self._objective(data, loss, point), point) for point in (epochs.average(), epochs.point)]
            reached, point = min(losses, key=lambda pair: pair[0])
            if (gain := lowest - reached) > 0:
                best = point
                lowest = reached
            enough = max(self.tolerance * lowest, EXACT * first)
            if gain > enough:
                rate = min(1.5 * rate, max_rate)
                stalls = 0
            else:  # A loss that rose says that the step is too long, not that the bottom is near.
                rate = rate / 2
                stalls = stalls + (gain >= -enough)
        model = as_linear_model(best, loss.link)
        return DescentFit(model.weights, model.intercepts, model.link, done)

    def _objective(self, data: Encoded[DesignMatrix], loss: Loss, point: Floats) -> float:
        model = as_linear_model(point, loss.link)
        with np.errstate(all="ignore"):  # Too long a step may overflow; it is then taken back.
            fit = loss.values(data.y, model.scores(data.x)) @ data.dataset.row_weights()
            return float(fit + self.penalty / 2 * np.vdot(model.weights, model.weights))


def _steepest(data: Encoded[DesignMatrix], lengths: Floats, batch: int) -> float:
    """The curvature of a batch's mean squared error: from a row's length down to the table's top eigenvalue."""
    weights = data.dataset.row_weights() / len(lengths)
    direction = np.ones((1, data.x.width + 1))
    top = 0.0
    for _ in range(10 * (batch > 1)):
        scores = (data.x.product(direction[:, :-1]) + direction[:, -1]) / np.linalg.norm(direction) * weights
        direction = np.append(data.x.column_sums(scores), scores.sum())[None]
        top = float(np.linalg.norm(direction))
    return top + (float(lengths @ weights) - top) / batch
