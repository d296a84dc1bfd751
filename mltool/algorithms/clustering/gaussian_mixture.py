import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering import clusters as shared
from mltool.algorithms.clustering.clusters import ChosenClusters, Clusterer, Count
from mltool.algorithms.clustering.lloyd import best_start, coreset_of
from mltool.algorithms.clustering.mixtures import Estimator, Gaussians
from mltool.algorithms.spatial import sample_of
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, require_match
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

START_ROWS = 20_000
KMEANS_STARTS = 4
MAX_FULL_COLUMNS = 2000
ROUGH, FINE = 1e-3, 1e-4  # The least gain in a row's log-likelihood that is worth another iteration.


class Mixture(ChosenClusters, frozen=True):
    weights: Floats
    whiteners: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        count, width = self.centres.shape
        shapes = ((count, width), (count, width, width))
        require_match(self.weights.shape == (count,) and self.whiteners.shape in shapes, "Gaussians")

    def outputs(self) -> dict[str, type]:
        return super().outputs() | {f"probability_{index + 1}": float for index in range(len(self.centres))}

    def predict(self, x: PointMatrix) -> Floats:
        _, chances = Gaussians(self.weights, self.centres, self.whiteners).posterior(x[:])
        return np.column_stack([chances.argmax(axis=0) + 1, chances.T])

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        likelihoods, _ = Gaussians(self.weights, self.centres, self.whiteners).posterior(x)
        return super().row_metrics(x, outputs) | {"log_likelihood": likelihoods}


class GaussianMixture(Clusterer, frozen=True):
    """Overlapping, oval clusters in the numeric columns, with a probability for each. Fitted by EM, counted by BIC."""

    metrics = (*Clusterer.metrics, "log_likelihood")
    numbers_only = True

    clusters: Count = None
    covariance: (
        Annotated[Literal["full", "diagonal"], Meta(description="A cluster's shape; auto is full if rows are plenty")]
        | None
    ) = None

    def fit(self, data: Encoded[PointMatrix], run: Run) -> Mixture:
        rows, width = data.x.shape
        full = self.covariance == "full" if self.covariance else width <= min(100, rows / 10)
        if full and width > MAX_FULL_COLUMNS:
            raise DataError(f"full covariance has a limit of {MAX_FULL_COLUMNS:,} columns. Use -s covariance=diagonal.")
        counts = shared.counts_to_try(data.x, self.clusters, fewest=1)
        sample = sample_of(data.x, max(START_ROWS, 10 * width * counts[-1]), run)
        estimator, coreset = Estimator(sample, full, sample), coreset_of(data.x, counts[-1], run)

        def fit_count(count: int, run: Run) -> tuple[Gaussians, float]:
            centres = best_start(*coreset, count, KMEANS_STARTS, run.child("start", 0.2))
            start = estimator.start(centres, Distances(centres).nearest(sample), run)
            mixture, likelihood = estimator.improve(
                start, ROUGH if len(sample) > 2000 else FINE, run.child("sample", 0.8)
            )
            return mixture, mixture.parameters * math.log(len(sample)) - 2 * likelihood * len(sample)

        found = run.child("counts", 0.5).for_cells(sample.size).each(fit_count, counts)
        # A Gaussian with too few rows to have a shape is flat, and its huge likelihood means nothing.
        enough = (width if full else 1) + 0.5
        sound = [both for both in found if both[0].weights.min() * len(sample) > enough] or found[:1]
        mixture, _ = min(sound, key=lambda both: both[1])
        mixture, _ = estimator.improve(mixture, FINE, run.child("chosen", 0.1))
        if len(sample) < rows:
            mixture, _ = Estimator(data.x, full, sample).improve(mixture, ROUGH, run.child("all", 0.4))
        order = shared.largest_first(mixture.weights)
        tried = [{"clusters": len(one.weights), "bic": bic} for one, bic in sound if len(counts) > 1]
        return Mixture(mixture.means[order], tried, mixture.weights[order], mixture.whiteners[order])
