"""Bayesian ridge regression, whose penalty maximises the evidence (the marginal likelihood)."""

import numpy as np
from msgspec import field

from mltool.algorithms.linear.linear_model import LinearModel
from mltool.algorithms.linear.sufficient_statistics import SufficientStatistics, checked_statistics
from mltool.core.arrays import Floats
from mltool.core.option_names import option
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, ReportTable
from mltool.runtime.run import Run

MAX_ITERATIONS = 10_000
TOLERANCE = 1e-7
GAMMA_PRIOR = 2e-6  # The gamma priors on both precisions, for a target of unit variance.


class BayesianRidgeModel(LinearModel, frozen=True):
    """A linear model with the Gaussian posterior of its weights.

    The weights' covariance is `prior_variance` times the identity, less the Gram matrix of `covariance_reduction`.
    """

    noise_variance: float = field(name="noise")  # The variance of the target about the hyperplane.
    prior_variance: float = field(name="prior")
    covariance_reduction: Floats = field(name="learned")
    centres: Floats
    rows: float

    def extras(self, x: DesignMatrix) -> dict[str, Floats]:
        parts = [self._variances(x.block(rows)) for rows in x.blocks(x.width)]
        return {"std": np.sqrt(np.concatenate(parts))}

    def _variances(self, x: DesignMatrix) -> Floats:
        offsets = x.dense() - self.centres
        reduction = offsets @ self.covariance_reduction.T
        weight_variance = self.prior_variance * np.vecdot(offsets, offsets) - np.vecdot(reduction, reduction)
        return self.noise_variance * (1 + 1 / self.rows) + np.maximum(weight_variance, 0)

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        row = {"noise_std": self.noise_variance**0.5, "penalty": self.noise_variance / self.prior_variance}
        row["effective_terms"] = float(
            np.vdot(self.covariance_reduction, self.covariance_reduction) / self.prior_variance
        )
        return [
            *super().describe(encoder, dataset, labels),
            ReportTable("evidence", "Hyperparameters that maximise the evidence", [{**row}]),
        ]


class BayesianRidge(Learner, frozen=True):
    """Ridge regression that sets its own penalty, and gives each prediction a `std` (MacKay, 1992)."""

    tasks = {Task.REGRESSION}
    encoder = CompactLinearEncoder

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> BayesianRidgeModel:
        statistics = checked_statistics(self, data, run)
        squares, axes = statistics.eigendecomposition()
        projections = axes @ statistics.cross_products[0]
        noise_variance, prior_variance = (
            _variances(squares, projections / statistics.target_std, statistics, run) * statistics.target_std**2
        )
        shrunk = squares + noise_variance / prior_variance
        covariance_reduction = axes * np.sqrt(prior_variance * squares / shrunk)[:, None]
        weights, intercepts = statistics.with_intercept(projections / shrunk @ axes)
        return BayesianRidgeModel(
            weights=weights,
            intercepts=intercepts,
            link="identity",
            noise_variance=float(noise_variance),
            prior_variance=float(prior_variance),
            covariance_reduction=covariance_reduction,
            centres=statistics.centres,
            rows=statistics.total_weight,
        )


def _variances(squares: Floats, projections: Floats, statistics: SufficientStatistics, run: Run) -> Floats:
    """The variances of the noise and of the weights that maximise the evidence."""
    unexplained = max(statistics.target_squares / statistics.target_std**2 - projections**2 @ (1 / squares), 0)
    variances = np.ones(2)
    for _ in range(MAX_ITERATIONS):
        penalty = variances[0] / variances[1]
        weights = projections / (squares + penalty)
        effective = (squares / (squares + penalty)).sum()
        residual_squares = unexplained + np.square(penalty * weights) @ (1 / squares)
        degrees_of_freedom = max(statistics.total_weight - 1 - effective, 0)  # The intercept takes a row.
        previous = variances
        variances = (np.array([residual_squares, weights @ weights]) + GAMMA_PRIOR) / (
            np.array([degrees_of_freedom, effective]) + GAMMA_PRIOR
        )
        if np.abs(variances / previous - 1).max() < TOLERANCE:
            return variances
    run.listener.caution(
        "bayesian-ridge stopped before it converged; "
        f"`{option('algorithm', 'ridge')}` chooses its penalty on validation rows"
    )
    return variances
