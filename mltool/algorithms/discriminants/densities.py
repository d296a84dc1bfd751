"""Classes as Gaussians on the table's principal axes, which leave out what is redundant."""

from collections.abc import Callable
from typing import Self

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.clustering.mixtures import Gaussians
from mltool.algorithms.discriminants.profiles import class_report_tables
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.linear.scatter import checked_scatter
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, Ints, blocks
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable
from mltool.runtime.run import Run

MOST_AXES = 200
MOST_CELLS = 4_000_000  # In the covariances of all the classes.
CACHED_CELLS = 1 << 17
ROWS_A_TERM = 10  # From here, turning the terms' products onto the axes costs less than turning each row.
LEAST_CHANCE = 1e-8  # Real tails are heavier than a Gaussian's.


class Densities(Model, frozen=True):
    axes: Hyperplane
    shares: Floats
    means: Floats
    whiteners: Floats
    owners: Ints  # The class of each Gaussian.
    classes: int
    shrinkage: float
    temperature: float = 1.0
    losses: list[float] = []

    def tempered(self, temperature: float) -> Self:
        return replace(self, temperature=temperature)

    def chances(self, x: DesignMatrix) -> Floats:
        """A row for each Gaussian."""
        gaussians, size = Gaussians(self.shares, self.means, self.whiteners), CACHED_CELLS // (self.means.shape[1] + 1)
        return np.hstack([gaussians.posterior(self.axes.scores(x.block(rows)).T)[1] for rows in blocks(len(x), size)])

    def scores(self, x: DesignMatrix) -> Floats:
        logs = np.log((self.owners == np.arange(self.classes)[:, None]) @ self.chances(x) + 1e-300) / self.temperature
        return np.diff(logs, axis=0) if self.classes == 2 else logs

    def predict(self, x: DesignMatrix) -> Floats:
        return (predictions("logit", self.scores(x)) + LEAST_CHANCE) / (1 + self.classes * LEAST_CHANCE)

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return class_report_tables(encoder, dataset, labels, self.shrinkage, self.temperature)


class Space:
    """The training rows, centred, on their leading axes."""

    def __init__(self, learner: Learner, data: Encoded[DesignMatrix], run: Run) -> None:
        scatter = checked_scatter(learner, data, run)
        squares, axes = scatter.spectrum()
        most = min(MOST_AXES, int((MOST_CELLS / data.classes) ** 0.5))
        if len(axes) > most:
            run.listener.note(f"the classes were modelled on the table's first {most} principal components.")
        self.axes = Hyperplane(axes[:most].copy(), -axes[:most] @ scatter.centres, "identity")
        self.variances, self.total = squares[:most] / scatter.total, scatter.total
        self.classes = np.flatnonzero(scatter.means)  # Those that have rows.
        self.masses = scatter.means[self.classes] * scatter.total
        self.means = scatter.cross[self.classes] @ self.axes.weights.T / self.masses[:, None]
        self.class_count = data.classes
        self.members = [np.flatnonzero(data.y == label) for label in self.classes]
        self.x, self.weights, self._run = data.x, scatter.weights, run

    def summed(self, place: int, work: Callable[[DesignMatrix, Floats], Floats]) -> Floats:
        """Over blocks of the rows of one class, with their weights. They stay sparse, as points would not."""

        def of_block(block: slice) -> Floats:
            self._run.advance(0)
            rows = self.members[place][block]
            return work(self.x.take(rows), self.weights[rows])

        return self._run.total(of_block, blocks(len(self.members[place]), self.x.blocks()[0].stop))

    def scatter(self, place: int) -> Floats:
        """One class's sums of squares and products about its mean."""
        origin = self.means[place] - self.axes.intercepts

        def of_points(x: DesignMatrix, weights: Floats) -> Floats:
            offsets = (x.product(self.axes.weights) - origin[:, None]) * np.sqrt(weights)
            return offsets @ offsets.T

        if len(self.members[place]) < ROWS_A_TERM * self.x.width:
            return self.summed(place, of_points)
        squares = self.axes.weights @ self.summed(place, DesignMatrix.gram) @ self.axes.weights.T
        return squares - self.masses[place] * np.outer(origin, origin)
