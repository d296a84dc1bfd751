from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.clustering.lloyd import best_start, coreset_of
from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.linear.logistic import Logistic
from mltool.algorithms.linear.ridge import Ridge
from mltool.algorithms.spatial import PointLearner
from mltool.core.arrays import Floats
from mltool.core.errors import require_match
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Column, Dataset, Numbers
from mltool.interfaces.learner import Encoded, Model
from mltool.runtime.run import Run

MOST_USUAL_CENTRES = 200
NEIGHBOURS = 3


class Bumps(Model, frozen=True):
    centres: Floats
    variance: float
    lone_centres: int  # Those that are a training row.
    output: Fitted  # A linear model of the bumps' heights.

    def __post_init__(self) -> None:
        require_match(self.centres.ndim == 2 and len(self.centres) and self.variance > 0, "centres and widths")

    def predict(self, x: PointMatrix) -> Floats:
        return self.output.predict(Dataset.unlabelled(_heights(x, self.centres, self.variance, Run()), len(x)))

    def kept_rows(self) -> int:
        return self.lone_centres


class RadialBasisNetwork(PointLearner, frozen=True):
    """Gaussian bumps around k-means centres, weighed by a linear model (Moody and Darken, 1989)."""

    centres: (
        Annotated[int, Meta(ge=1, le=2000, description="How many bumps; auto grows with rows"), Tune(10, 500)] | None
    ) = None
    width: Annotated[
        float, Meta(ge=0.01, le=100, description="Of a bump, in distances between centres"), Tune(0.5, 8)
    ] = 2.0
    penalty: (
        Annotated[float, Meta(gt=0, le=1e12, description="L2 penalty of the output; auto is as in ridge or logistic")]
        | None
    ) = None

    def fit(self, data: Encoded[PointMatrix], run: Run) -> Bumps:
        count = min(self.centres or min(int(3 * len(data.x) ** 0.5), MOST_USUAL_CENTRES), len(data.x))
        points, weights = coreset_of(data.x, count, run)
        centres = np.unique(best_start(points, weights, count, 1, run.child("centres", 0.4)), axis=0)
        distances = Distances(centres)
        nearest = np.concatenate(
            [np.sort(distances.squared(points[rows]))[:, :NEIGHBOURS] for rows in distances.blocks(len(points))]
        )
        variance = self.width**2 * float(np.average(nearest.mean(axis=1), weights=weights)) or 1.0
        heights = replace(data.dataset, columns=_heights(data.x, centres, variance, run))
        settings = {"penalty": self.penalty} if self.penalty else {}
        output = fit((Logistic if data.classes else Ridge)(**settings), heights, run.child("output", 0.6))
        return Bumps(centres, variance, min(int((nearest[:, 0] <= 1e-12 * variance).sum()), len(centres)), output)


def _heights(x: PointMatrix, centres: Floats, variance: float, run: Run) -> list[Column]:
    distances, heights = Distances(centres), np.empty((len(centres), len(x)))

    def fill(rows: slice) -> None:
        heights[:, rows] = np.exp(np.minimum(distances.squared(x[rows]), 1000 * variance) / (-2 * variance)).T

    list(run.map(fill, distances.blocks(len(x))))
    return [Numbers(f"bump {index}", column) for index, column in enumerate(heights, 1)]
