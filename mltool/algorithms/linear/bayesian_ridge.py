import numpy as np

from mltool.algorithms.linear.hyperplane import Hyperplane
from mltool.algorithms.linear.scatter import Scatter, checked_scatter
from mltool.core.arrays import Floats
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.runtime.run import Run

MOST_ITERATIONS = 10_000
TOLERANCE = 1e-7
VAGUE = 2e-6  # The gamma priors on both precisions, for a target of unit variance.


class Posterior(Hyperplane, frozen=True):
    """The weights' covariance is `prior` times the identity, less `learned.T @ learned`."""

    noise: float  # The variance of the target about the hyperplane.
    prior: float
    learned: Floats
    centres: Floats
    rows: float

    def extras(self, x: DesignMatrix) -> dict[str, Floats]:
        parts = [self._variances(x.block(rows)) for rows in x.blocks(x.width)]
        return {"std": np.sqrt(np.concatenate(parts))}

    def _variances(self, x: DesignMatrix) -> Floats:
        offsets = x.dense() - self.centres
        known = offsets @ self.learned.T
        doubt = self.prior * np.vecdot(offsets, offsets) - np.vecdot(known, known)
        return self.noise * (1 + 1 / self.rows) + np.maximum(doubt, 0)

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        found = {"noise_std": self.noise**0.5, "penalty": self.noise / self.prior}
        found["effective_terms"] = float(np.vdot(self.learned, self.learned) / self.prior)
        return [
            *super().describe(encoder, dataset, labels),
            ReportTable("evidence", "Chosen by the evidence", [{**found}]),
        ]


class BayesianRidge(Learner, frozen=True):
    """Ridge regression that sets its own penalty, and gives each prediction a `std` (MacKay, 1992)."""

    tasks = {Task.REGRESSION}
    encoder = CompactLinearEncoder

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> Posterior:
        scatter = checked_scatter(self, data, run)
        squares, axes = scatter.spectrum()
        pulls = axes @ scatter.cross[0]
        noise, prior = _variances(squares, pulls / scatter.spread, scatter, run) * scatter.spread**2
        shrunk = squares + noise / prior
        learned = axes * np.sqrt(prior * squares / shrunk)[:, None]
        plane = scatter.through_the_mean(pulls / shrunk @ axes)
        return Posterior(*plane, "identity", float(noise), float(prior), learned, scatter.centres, scatter.total)


def _variances(squares: Floats, pulls: Floats, scatter: Scatter, run: Run) -> Floats:
    """Those of the noise and of the weights under which the data is likeliest."""
    unexplained = max(scatter.target_squares / scatter.spread**2 - pulls**2 @ (1 / squares), 0)
    variances = np.ones(2)
    for _ in range(MOST_ITERATIONS):
        penalty = variances[0] / variances[1]
        weights, effective = pulls / (squares + penalty), (squares / (squares + penalty)).sum()
        misses = unexplained + np.square(penalty * weights) @ (1 / squares)
        freedom = max(scatter.total - 1 - effective, 0)  # The intercept takes a row.
        previous = variances
        variances = (np.array([misses, weights @ weights]) + VAGUE) / (np.array([freedom, effective]) + VAGUE)
        if np.abs(variances / previous - 1).max() < TOLERANCE:
            return variances
    run.listener.caution("bayesian-ridge stopped before it converged; `-a ridge` chooses its penalty on held-out rows")
    return variances
