"""Clustering by a Gaussian mixture, with the number of components selected by BIC."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.clustering import clusters as shared
from mltool.algorithms.clustering.clusters import ClusterCount, Clusterer, SelectedClusters
from mltool.algorithms.clustering.lloyd import coreset_of, kmeans_centres
from mltool.algorithms.clustering.mixtures import Gaussians, MixtureEstimator
from mltool.algorithms.spatial import sample_points
from mltool.core.arrays import Floats
from mltool.core.errors import DataError, require_match
from mltool.core.option_names import option
from mltool.encoders.distances import Distances
from mltool.encoders.points import PointMatrix
from mltool.interfaces.learner import Encoded
from mltool.runtime.run import Run

SAMPLE_ROWS = 20_000
KMEANS_STARTS = 4
MAX_FULL_COLUMNS = 2000
# The least gain in a row's log-likelihood that is worth another iteration.
COARSE_TOLERANCE = 1e-3
FINE_TOLERANCE = 1e-4


class _ScoredMixture(NamedTuple):
    mixture: Gaussians
    bic: float


class GaussianMixtureModel(SelectedClusters, frozen=True):
    """A fitted Gaussian mixture. Its centres are the components' means."""

    weights: Floats
    whiteners: Floats  # The Cholesky factors of the precision matrices, as `Gaussians` describes.

    def __post_init__(self) -> None:
        super().__post_init__()
        count, width = self.centres.shape
        shapes = ((count, width), (count, width, width))
        require_match(self.weights.shape == (count,) and self.whiteners.shape in shapes, "Gaussians")

    def outputs(self) -> dict[str, type]:
        return super().outputs() | {f"probability_{index + 1}": float for index in range(len(self.centres))}

    def predict(self, x: PointMatrix) -> Floats:
        _, responsibilities = Gaussians(self.weights, self.centres, self.whiteners).posterior(x[:])
        return np.column_stack([responsibilities.argmax(axis=0) + 1, responsibilities.T])

    def row_metrics(self, x: Floats, outputs: Floats) -> dict[str, Floats]:
        likelihoods, _ = Gaussians(self.weights, self.centres, self.whiteners).posterior(x)
        return super().row_metrics(x, outputs) | {"log_likelihood": likelihoods}


class GaussianMixture(Clusterer, frozen=True):
    """Overlapping, oval clusters in the numeric columns, with a probability for each. Fitted by EM, counted by BIC."""

    metrics = (*Clusterer.metrics, "log_likelihood")
    numbers_only = True

    clusters: ClusterCount = None
    covariance: (
        Annotated[
            Literal["full", "diagonal"],
            Meta(description="Covariance type, a cluster's shape; auto is full if rows are plenty"),
        ]
        | None
    ) = None

    def fit(self, data: Encoded[PointMatrix], run: Run) -> GaussianMixtureModel:
        rows, width = data.x.shape
        full = self.covariance == "full" if self.covariance else width <= min(100, rows / 10)
        if full and width > MAX_FULL_COLUMNS:
            diagonal = option("settings", {"covariance": "diagonal"})
            raise DataError(f"full covariance has a limit of {MAX_FULL_COLUMNS:,} columns. Use {diagonal}.")
        counts = shared.counts_to_try(data.x, self.clusters, fewest=1)
        sample = sample_points(data.x, max(SAMPLE_ROWS, 10 * width * counts[-1]), run)
        estimator = MixtureEstimator(sample, full=full, typical=sample)
        coreset, coreset_weights = coreset_of(data.x, counts[-1], run)

        def fit_count(count: int, run: Run) -> _ScoredMixture:
            centres = kmeans_centres(
                coreset, coreset_weights, count=count, starts=KMEANS_STARTS, run=run.child("start", 0.2)
            )
            start = estimator.start(centres, Distances(centres).nearest(sample), run)
            mixture, likelihood = estimator.improve(
                start, COARSE_TOLERANCE if len(sample) > 2000 else FINE_TOLERANCE, run.child("sample", 0.8)
            )
            bic = mixture.parameters * math.log(len(sample)) - 2 * likelihood * len(sample)
            return _ScoredMixture(mixture, bic)

        found = run.child("counts", 0.5).for_cells(sample.size).each(fit_count, counts)
        # A Gaussian with too few rows to have a shape is flat, and its huge likelihood means nothing.
        min_rows = (width if full else 1) + 0.5
        usable = [one for one in found if one.mixture.weights.min() * len(sample) > min_rows] or found[:1]
        mixture = min(usable, key=lambda one: one.bic).mixture
        mixture, _ = estimator.improve(mixture, FINE_TOLERANCE, run.child("chosen", 0.1))
        if len(sample) < rows:
            mixture, _ = MixtureEstimator(data.x, full=full, typical=sample).improve(
                mixture, COARSE_TOLERANCE, run.child("all", 0.4)
            )
        order = shared.largest_first(mixture.weights)
        tried = [{"clusters": len(one.weights), "bic": bic} for one, bic in usable if len(counts) > 1]
        return GaussianMixtureModel(
            centres=mixture.means[order],
            tried=tried,
            weights=mixture.weights[order],
            whiteners=mixture.whiteners[order],
        )
