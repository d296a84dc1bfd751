"""Classes as Gaussians on the table's principal axes, which leave out what is redundant."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.clustering.mixtures import Gaussians
from mltool.algorithms.discriminants.profiles import class_exhibits
from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.linear.scatter import checked_scatter
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, Ints
from mltool.core.dataset import Dataset
from mltool.core.learner import Encoded, Exhibit, Learner, Model
from mltool.core.parallel import Result
from mltool.core.run import Run
from mltool.features.standardized import Design, Standardized

MOST_AXES = 200
MOST_CELLS = 4_000_000  # In the covariances of all the classes.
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

    def scores(self, x: Design) -> Floats:
        _, chances = Gaussians(self.shares, self.means, self.whiteners).posterior(self.axes.scores(x).T)
        logs = np.log((self.owners == np.arange(self.classes)[:, None]) @ chances + 1e-300) / self.temperature
        return np.diff(logs, axis=0) if self.classes == 2 else logs

    def predict(self, x: Design) -> Floats:
        return (predictions("logit", self.scores(x)) + LEAST_CHANCE) / (1 + self.classes * LEAST_CHANCE)

    def describe(self, view: Standardized, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        return class_exhibits(view, dataset, labels, self.shrinkage, self.temperature)


class Members(NamedTuple):
    """Some rows of one class."""

    points: Floats
    weights: Floats


class Space:
    """The training rows, centred, on their leading axes."""

    def __init__(self, learner: Learner, data: Encoded[Design], run: Run) -> None:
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
        self._data, self._weights, self._run = data, scatter.weights, run

    def map(self, work: Callable[[list[Members]], Result]) -> Iterator[Result]:
        """The work on each block of rows, as the members of each class."""

        def of_block(rows: slice) -> Result:
            self._run.advance(0)
            points, weights = self.axes.scores(self._data.x.block(rows)).T, self._weights[rows]
            masks = (self._data.y[rows] == label for label in self.classes)
            return work([Members(points[mask], weights[mask]) for mask in masks])

        return self._run.map(of_block, self._data.x.blocks(len(self.variances)))
