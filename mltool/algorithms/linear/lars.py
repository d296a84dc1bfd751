from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from mltool.algorithms.linear.coordinates import MAX_GRAM_WIDTH
from mltool.algorithms.linear.path import ShrunkHyperplane, SparseLearner
from mltool.algorithms.linear.scatter import NOISE, Scatter
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import counted
from mltool.encoders.linear import DesignMatrix, LinearEncoder
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, ReportTable
from mltool.runtime.run import Run

ALIKE = 1e-9  # A term that those on the path explain but for this share adds nothing.


class LeastAngleFit(ShrunkHyperplane, frozen=True, kw_only=True):
    entered: Ints  # The terms, in the order in which they joined,
    entries: Floats  # and the penalty at which each did.

    def describe(self, encoder: LinearEncoder, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        terms, steps = encoder.terms(dataset), zip(self.entered, self.entries.tolist(), strict=True)
        path = ReportTable("path", "Terms as they joined", [{"term": terms[term], "penalty": at} for term, at in steps])
        return [*super().describe(encoder, dataset, labels), path]


class Lars(SparseLearner, frozen=True):
    """Least-angle regression: terms join one at a time (Efron, Hastie, Johnstone and Tibshirani, 2004)."""

    terms: Annotated[int, Meta(ge=1, le=5000, description="The most terms that may join")] = 500

    def fit(self, data: Encoded[DesignMatrix], run: Run) -> LeastAngleFit:
        model: LeastAngleFit = self.best(data, run)
        if len(model.entered) == self.terms and not data.held_out:
            run.listener.note(f"lars stopped at {counted(self.terms, 'term')}; `-s terms=` sets that limit.")
        return model

    def path(self, data: Encoded[DesignMatrix], values: Sequence[float], run: Run) -> Iterator[LeastAngleFit]:
        scatter = Scatter(data, run)
        walk, unit = _Walk(scatter, self.terms), scatter.total * scatter.spread
        for penalty in values:
            while not walk.advance(penalty * unit) and not run.is_late:
                run.advance(0)
            steps = {"entered": np.array(walk.active, np.int64), "entries": np.array(walk.entries) / unit}
            reached = max(penalty, walk.level / unit)
            yield LeastAngleFit(*scatter.through_the_mean(walk.weights), "identity", reached, **steps)


class _Walk:
    """The active terms all have the same correlation with the residual, `level`, and no other term has more."""

    def __init__(self, scatter: Scatter, most: int) -> None:
        width, self._noise = scatter.x.width, NOISE * scatter.total
        self._times: Callable[[Floats], Floats] = scatter.gram.dot if width <= MAX_GRAM_WIDTH else scatter.times
        self._correlations, self._is_free = scatter.cross[0].copy(), np.ones(width, bool)
        self._room = min(most, width, len(scatter.x) - 1)
        self._inverse = np.zeros((self._room, self._room))  # Of the Cholesky factor of the active terms' Gram matrix.
        self.weights, self._direction, self._drift = np.zeros((3, width))
        self.level = float(np.abs(self._correlations).max(initial=0))
        self.active: list[int] = []
        self.entries: list[float] = []

    def advance(self, goal: float) -> bool:
        """Go on until a term joins. True if instead the level has reached the goal, or there is no room for it."""
        if self.level <= goal:
            return True
        signs = np.array([[1], [-1]])
        gaps, closing = np.maximum(self.level - signs * self._correlations, 0), 1 - signs * self._drift
        distances = np.where(self._is_free & (closing > ALIKE), gaps / np.maximum(closing, ALIKE), np.inf).min(axis=0)
        term = int(distances.argmin())
        step = min(float(distances[term]), self.level - goal)
        self.weights += step * self._direction
        self._correlations -= step * self._drift
        self.level -= step
        if step < distances[term] or len(self.active) == self._room:
            return True
        self._join(term)
        return False

    def _join(self, term: int) -> None:
        count, self._is_free[term] = len(self.active), False
        column = self._times(1.0 * (np.arange(len(self.weights)) == term))
        known = self._inverse[:count, :count] @ column[self.active]
        if (rest := column[term] - known @ known) <= ALIKE * column[term] + self._noise:
            return
        self._inverse[count, : count + 1] = np.append(-known @ self._inverse[:count, :count], 1) / np.sqrt(rest)
        self.active.append(term)
        self.entries.append(self.level)
        inverse = self._inverse[: count + 1, : count + 1]
        self._direction[self.active] = inverse @ np.sign(self._correlations[self.active]) @ inverse
        self._drift = self._times(self._direction)
