"""What the highest scores capture: the Lorenz curve, its Gini coefficient, and the table of lift by tenths.

A share of the list is a share of the rows' weight. Rows that tie are split in proportion, so their order cannot matter.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, Mask
from mltool.kernels.tallies import lorenz_curve
from mltool.runtime import spill

TENTHS = np.arange(1, 11) / 10


def as_weighting(row_weights: Floats | None, rows: int) -> Floats:
    """The sample weights, or equal ones, as a matrix with one weighting."""
    return np.ones((1, rows)) if row_weights is None else np.array([row_weights])


class Ranking(NamedTuple):
    """The rows from the highest score down."""

    order: Ints
    ends_tie: Mask  # In that order, whether each row is the last with its score.

    @classmethod
    def by(cls, scores: Floats) -> "Ranking":
        """Rank rows by their scores."""
        order = spill.keep(np.argsort(-scores))
        return cls(order, spill.keep(np.append(np.diff(scores[order]) != 0, True)))


class LorenzCurve:
    """The running sum of some values down a ranking. Each method takes a row of weights for each weighting."""

    def __init__(self, ranking: Ranking, values: Floats) -> None:
        self._ranking = ranking
        self._values = spill.take(values, ranking.order)

    def sums_within(self, weights: Floats, shares: Floats) -> Floats:
        """The weighted sum of the values within each of these rising shares of the list, from its top."""
        return self._follow(weights, np.outer(weights.sum(axis=1), shares))[0]

    def sums_by_tenth(self, weights: Floats) -> Floats:
        """The weighted sum of the values in each tenth of the list."""
        return np.diff(self.sums_within(weights, TENTHS), prepend=0)

    def area(self, weights: Floats) -> Floats:
        """The area between the curve and its diagonal, to which the Gini coefficient is in proportion."""
        return self._follow(weights, np.empty((len(weights), 0)))[1]

    def _follow(self, weights: Floats, cuts: Floats) -> tuple[Floats, Floats]:
        heights = np.empty(cuts.shape)
        areas = np.empty(len(weights))
        lorenz_curve(weights, self._ranking.order, self._values, self._ranking.ends_tie, cuts, heights, areas)
        return heights, areas


class Tenth(Struct, frozen=True):
    """One row of a lift table."""

    tenth: int  # The first has the highest scores.
    predicted: float  # The mean prediction.
    actual: float  # The mean of the target, or the rate of positives.
    lift: float | None  # `actual` over that of all the rows.
    captured: float | None  # The share of the target's total in this tenth and those above it.
    amount: float | None  # The sum of the positive rows' amounts, if there are any.
    amount_captured: float | None  # The share of all such amounts in this tenth and those above it.


def lift_table(actual: Floats, predicted: Floats, weights: Floats | None, amounts: Floats | None) -> list[Tenth]:
    """Return the lift table (or gains table) of these predictions."""
    ranking = Ranking.by(predicted)
    weighting = as_weighting(weights, len(actual))
    weight_of_tenth = weighting.sum() / 10

    def by_tenth(values: Floats) -> Floats:
        return LorenzCurve(ranking, values).sums_by_tenth(weighting)[0]

    actuals = by_tenth(actual)
    predictions = by_tenth(predicted)
    has_shares = actual.min() >= 0 and actual.any()
    money = None if amounts is None else by_tenth(amounts)
    return [
        Tenth(
            tenth=index + 1,
            predicted=float(predictions[index] / weight_of_tenth),
            actual=float(actuals[index] / weight_of_tenth),
            lift=float(actuals[index] / actuals.mean()) if has_shares else None,
            captured=_share_down_to(index, actuals) if has_shares else None,
            amount=None if money is None else float(money[index]),
            amount_captured=None if money is None else _share_down_to(index, money),
        )
        for index in range(10)
    ]


def _share_down_to(index: int, sums: Floats) -> float | None:
    return float(sums[: index + 1].sum() / sums.sum()) if sums.sum() > 0 else None
