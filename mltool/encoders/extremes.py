"""The range of a feature's ordinary values, and how far beyond it an extreme value lies."""

from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats, Ints, sorted_sample
from mltool.core.errors import require

SAMPLE_ROWS = 20_000
TAIL_QUANTILE = 0.96  # Of the values on one side of the median. Outliers beyond it cannot move the fence.
SMALL_SAMPLE = 20  # With so few values on a side its quantiles are unsure, and the fence is twice as far.
LINEAR_DEVIATIONS = 3  # In median absolute deviations. Further out, a value is squashed like its logarithm.
CLIPPED_FENCES = 1.5
MAX_FENCES = 1e100
FEW_ROWS = 2.5  # However short the table, one row is few, and two nearly so.
RARER_THAN_TYPICAL = 10  # A rare category has at least this many times fewer rows than that of the median row.


class NumberFences(Struct, frozen=True, tag="number", tag_field="kind"):
    """A fence on each side of a feature's median. Like Tukey's, but further out where the tail is heavier."""

    median: float
    scale: float
    below: float  # The distance from the median to each fence.
    above: float

    def __post_init__(self) -> None:
        require(min(self.scale, self.below, self.above) > 0, "a fence has no width")

    @classmethod
    def fit(cls, values: Array, widening: float) -> Self:
        """Place the fences from a sample of the values, and move them `widening` times as far out."""
        ordered = sorted_sample(values, SAMPLE_ROWS)
        if not len(ordered) or ordered[0] == ordered[-1]:
            median = float(ordered[0]) if len(ordered) else 0.0
            return cls(median=median, scale=1.0, below=abs(median) + 1, above=abs(median) + 1)
        median = float(ordered[len(ordered) // 2])
        # Values at the median are left out, so that a column of mostly zeros is judged by its other values.
        lower = median - ordered[: ordered.searchsorted(median)][::-1]
        upper = ordered[ordered.searchsorted(median, "right") :] - median
        deviations = np.sort(np.concatenate([lower, upper]))
        return cls(
            median=median,
            scale=LINEAR_DEVIATIONS * float(deviations[(len(deviations) - 1) // 2]),
            below=widening * _fence_distance(lower if len(lower) else upper),
            above=widening * _fence_distance(upper if len(upper) else lower),
        )

    def encode(self, values: Array) -> tuple[Floats, Floats]:
        """Return the values squashed, and the logarithm of how many times as far out as the fence each lies, or 0."""
        deviations = values - self.median
        excess = np.zeros(len(values))
        beyond = np.flatnonzero((deviations > self.above) | (deviations < -self.below))
        with np.errstate(over="ignore"):
            fences = np.maximum(deviations[beyond] / self.above, deviations[beyond] / -self.below)
        excess[beyond] = np.log(np.minimum(fences, MAX_FENCES))
        deviations[beyond] = deviations[beyond].clip(-CLIPPED_FENCES * self.below, CLIPPED_FENCES * self.above)
        deviations /= self.scale
        return np.arcsinh(deviations, out=deviations), excess


def _fence_distance(deviations: Floats) -> float:
    """Extrapolate one side's sorted deviations, by the factor from their median to their tail quantile."""
    count = len(deviations)
    middle = float(deviations[(count - 1) // 2])
    tail = float(deviations[max(min(int(TAIL_QUANTILE * count), count - 2), 0)])
    return tail * min(max(tail / middle, 3), 30) * 2 / 3 * (1 + SMALL_SAMPLE / count)


class CategoryRarity(Struct, frozen=True, tag="category", tag_field="kind"):
    """How rare each category is. One is extreme only if all that are as rare make up few of the rows together."""

    excess: Floats  # For each category, the commonest first.

    @classmethod
    def fit(cls, counts: Ints, rows: Ints, *, rare_share: float, widening: float) -> Self:
        """From the falling `counts` by which categories rank, their `rows`, and the share of rows that is few."""
        rows_from = np.append(rows[::-1].cumsum()[::-1], 0)  # In each category and all later ones.
        total = rows_from[0]
        counts = np.maximum(counts, 1)
        as_rare = np.maximum(rows_from[(-counts).searchsorted(-counts)], 1)
        typical = counts[rows_from[1:] <= total / 2].max(initial=0)
        ratios = np.minimum(max(rare_share * total, FEW_ROWS) / as_rare, typical / (RARER_THAN_TYPICAL * counts))
        return cls(np.log(np.maximum(ratios / widening, 1)))

    def encode(self, ranks: Array) -> tuple[Floats, Floats]:
        """Return the ranks as they are, and the logarithm of how many times too rare each is, or 0."""
        return ranks, np.append(self.excess, 0)[np.nan_to_num(ranks, nan=-1).astype(np.int64)]
