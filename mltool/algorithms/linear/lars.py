"""Least-angle regression (LARS)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.linear.coordinate_descent import MAX_GRAM_WIDTH
from mltool.algorithms.linear.path import PenalisedLinearModel, SparseLearner
from mltool.algorithms.linear.sufficient_statistics import ROUNDING_ERROR, SufficientStatistics
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import counted
from mltool.core.option_names import option
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

COLLINEAR = 1e-9  # A term that those on the path explain but for this fraction adds nothing.


class LeastAngleFit(PenalisedLinearModel, frozen=True, kw_only=True):
    """A LARS model, with the path by which its terms became active."""

    entered: Ints  # The terms, in the order in which they joined,
    entries: Floats  # and the penalty at which each did.

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        terms = [feature.name for feature in encoder.output_features(dataset)]
        steps = zip(self.entered, self.entries.tolist(), strict=True)
        path = ReportTable(
            "path", "LARS path: terms as they joined", [{"term": terms[term], "penalty": at} for term, at in steps]
        )
        return [*super().describe(encoder, dataset, labels), path]


class Lars(SparseLearner, frozen=True):
    """Least-angle regression: terms join one at a time (Efron, Hastie, Johnstone and Tibshirani, 2004)."""

    terms: Annotated[int, Meta(ge=1, le=5000, description="Maximum terms that may join")] = 500

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LeastAngleFit:
        model: LeastAngleFit = self.best(data, run)
        if len(model.entered) == self.terms and not data.held_out:
            run.listener.note(
                f"lars stopped at {counted(self.terms, 'term')}; "
                f"`{option('settings', {'terms': 'N'})}` sets that limit."
            )
        return model

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[LeastAngleFit]:
        statistics = SufficientStatistics(data, run)
        solver = _LarsSolver(statistics, self.terms)
        unit = statistics.total_weight * statistics.target_std
        for penalty in values:
            while not solver.advance(penalty * unit) and not run.is_past_deadline:
                run.advance(0)
            weights, intercepts = statistics.with_intercept(solver.weights)
            yield LeastAngleFit(
                weights=weights,
                intercepts=intercepts,
                link="identity",
                penalty=max(penalty, solver.max_correlation / unit),
                entered=np.array(solver.active, np.int64),
                entries=np.array(solver.entries) / unit,
            )


class _LarsSolver:
    """Follows the LARS path.

    The active terms all have the same correlation with the residual, `max_correlation`, and no other term has more.
    """

    def __init__(self, statistics: SufficientStatistics, most: int) -> None:
        width = statistics.x.width
        self._noise = ROUNDING_ERROR * statistics.total_weight
        self._times: Callable[[Floats], Floats] = statistics.gram.dot if width <= MAX_GRAM_WIDTH else statistics.times
        self._correlations = statistics.cross_products[0].copy()
        self._is_free = np.ones(width, bool)
        self._max_active = min(most, width, len(statistics.x) - 1)
        # Of the Cholesky factor of the active terms' Gram matrix.
        self._inverse = np.zeros((self._max_active, self._max_active))
        self.weights, self._direction, self._correlation_slopes = np.zeros((3, width))
        self.max_correlation = float(np.abs(self._correlations).max(initial=0))
        self.active: list[int] = []
        self.entries: list[float] = []

    def advance(self, goal: float) -> bool:
        """Go on until a term joins.

        True if instead the correlation has fallen to the goal, or there is no room for it.
        """
        if self.max_correlation <= goal:
            return True
        signs = np.array([[1], [-1]])
        shortfalls = np.maximum(self.max_correlation - signs * self._correlations, 0)
        closing = 1 - signs * self._correlation_slopes
        distances = np.where(
            self._is_free & (closing > COLLINEAR), shortfalls / np.maximum(closing, COLLINEAR), np.inf
        ).min(axis=0)
        term = int(distances.argmin())
        step = min(float(distances[term]), self.max_correlation - goal)
        self.weights += step * self._direction
        self._correlations -= step * self._correlation_slopes
        self.max_correlation -= step
        if step < distances[term] or len(self.active) == self._max_active:
            return True
        self._join(term)
        return False

    def _join(self, term: int) -> None:
        count = len(self.active)
        self._is_free[term] = False
        column = self._times(1.0 * (np.arange(len(self.weights)) == term))
        known = self._inverse[:count, :count] @ column[self.active]
        if (rest := column[term] - known @ known) <= COLLINEAR * column[term] + self._noise:
            return
        self._inverse[count, : count + 1] = np.append(-known @ self._inverse[:count, :count], 1) / np.sqrt(rest)
        self.active.append(term)
        self.entries.append(self.max_correlation)
        inverse = self._inverse[: count + 1, : count + 1]
        self._direction[self.active] = inverse @ np.sign(self._correlations[self.active]) @ inverse
        self._correlation_slopes = self._times(self._direction)
