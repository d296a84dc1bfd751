"""Classes as Gaussians on the table's principal axes, which leave out what is redundant."""

from collections.abc import Callable
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from mltool.algorithms.clustering.mixtures import Gaussians
from mltool.algorithms.discriminants.profiles import class_report_tables
from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.sufficient_statistics import checked_statistics
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, FittedModel, Learner, ReportTable
from mltool.runtime.run import Run

MAX_COMPONENTS = 200
MAX_CELLS = 4_000_000  # In the covariances of all the classes.
CACHED_CELLS = 1 << 17
ROWS_PER_TERM = 10  # From here, turning the terms' products onto the axes costs less than turning each row.
MIN_PROBABILITY = 1e-8  # Real tails are heavier than a Gaussian's.


class ClassDensities(FittedModel, frozen=True):
    """A classifier that models each class by Gaussians on the principal components."""

    axes: LinearModel
    mixing_weights: Floats = field(name="shares")
    means: Floats
    whiteners: Floats
    component_classes: Ints = field(name="owners")  # The class of each Gaussian.
    classes: int
    shrinkage: float
    temperature: float = 1.0
    losses: list[float] = []

    def tempered(self, temperature: float) -> Self:
        """The model with its log odds divided by `temperature`."""
        return replace(self, temperature=temperature)

    def probabilities(self, x: DesignMatrix) -> Floats:
        """The posterior probability of each Gaussian, with a row for each."""
        gaussians = Gaussians(self.mixing_weights, self.means, self.whiteners)
        size = CACHED_CELLS // (self.means.shape[1] + 1)
        return np.hstack([gaussians.posterior(self.axes.scores(x.block(rows)).T)[1] for rows in blocks(len(x), size)])

    def scores(self, x: DesignMatrix) -> Floats:
        """The log probability of each class or, with two classes, the log odds of the second."""
        logs = (
            np.log((self.component_classes == np.arange(self.classes)[:, None]) @ self.probabilities(x) + 1e-300)
            / self.temperature
        )
        return np.diff(logs, axis=0) if self.classes == 2 else logs

    def predict(self, x: DesignMatrix) -> Floats:
        return (predictions("logit", self.scores(x)) + MIN_PROBABILITY) / (1 + self.classes * MIN_PROBABILITY)

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return class_report_tables(
            encoder=encoder, dataset=dataset, labels=labels, shrinkage=self.shrinkage, temperature=self.temperature
        )


class PrincipalSubspace:
    """The training rows, centred, on their leading axes."""

    def __init__(self, learner: Learner, data: Encoded[DesignMatrix], run: Run) -> None:
        statistics = checked_statistics(learner, data, run)
        squares, axes = statistics.eigendecomposition()
        most = min(MAX_COMPONENTS, int((MAX_CELLS / data.classes) ** 0.5))
        if len(axes) > most:
            run.listener.note(f"the classes were modelled on the table's first {most} principal components.")
        self.axes = LinearModel(axes[:most].copy(), -axes[:most] @ statistics.centres, "identity")
        self.variances = squares[:most] / statistics.total_weight
        self.total_weight = statistics.total_weight
        self.classes = np.flatnonzero(statistics.means)  # Those that have rows.
        self.class_weights = statistics.means[self.classes] * statistics.total_weight
        self.means = statistics.cross_products[self.classes] @ self.axes.weights.T / self.class_weights[:, None]
        self.class_count = data.classes
        self.members = [np.flatnonzero(data.y == label) for label in self.classes]
        self.x = data.x
        self.weights = statistics.weights
        self._run = run

    def summed(self, index: int, work: Callable[[DesignMatrix, Floats], Floats]) -> Floats:
        """The sum of `work` over blocks of one class's rows and their weights.

        They stay sparse, as points would not.
        """

        def of_block(block: slice) -> Floats:
            self._run.advance(0)
            rows = self.members[index][block]
            return work(self.x.take(rows), self.weights[rows])

        return self._run.total(of_block, blocks(len(self.members[index]), self.x.blocks()[0].stop))

    def class_scatter(self, index: int) -> Floats:
        """One class's sums of squares and products about its mean."""
        origin = self.means[index] - self.axes.intercepts

        def of_points(x: DesignMatrix, weights: Floats) -> Floats:
            offsets = (x.product(self.axes.weights) - origin[:, None]) * np.sqrt(weights)
            return offsets @ offsets.T

        if len(self.members[index]) < ROWS_PER_TERM * self.x.width:
            return self.summed(index, of_points)
        squares = self.axes.weights @ self.summed(index, DesignMatrix.gram) @ self.axes.weights.T
        return squares - self.class_weights[index] * np.outer(origin, origin)
