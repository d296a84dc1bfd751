"""Conformal prediction intervals, from held-out residuals (Papadopoulos et al., 2002; Lei et al., 2018)."""

import math

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Floats
from mltool.core.errors import require

MAX_SCORES = 999
ROWS_PER_BIN = 150
MAX_BINS = 8


class Residuals(Struct, frozen=True, forbid_unknown_fields=True):
    """The distribution of a regression's absolute residuals on held-out rows.

    Each is divided by the mean for predictions of that size, so that intervals widen where errors do.
    """

    rows: int  # The effective number of held-out rows.
    bin_centres: Floats = field(name="levels")  # The mean prediction in each bin of predictions, in ascending order.
    scales: Floats  # The mean absolute error in each bin.
    # Nonconformity scores, in ascending order. A new one is equally likely to fall between any two neighbours.
    scores: Floats = field(name="misses")
    is_never_negative: bool

    def __post_init__(self) -> None:
        is_valid = self.bin_centres.ndim == self.scores.ndim == 1 and len(self.bin_centres) > 0 and len(self.scores) > 0
        require(is_valid, "its residuals are not lists")
        require(self.scales.shape == self.bin_centres.shape, "its residuals do not match their scales")

    @classmethod
    def of(cls, y: Floats, predictions: Floats, is_never_negative: bool, weights: Floats | None = None) -> "Residuals":
        """Summarise the residuals of these held-out predictions."""
        errors = np.abs(y - predictions)
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        count = round(weights.sum() ** 2 / (weights @ weights))  # The effective sample size (Kish, 1965).
        edges = np.quantile(predictions, np.linspace(0, 1, np.clip(count // ROWS_PER_BIN, 1, MAX_BINS) + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1]
        bin_centres, scales = (
            np.bincount(bins, one * weights) / np.bincount(bins, weights) for one in (predictions, errors)
        )
        scales = np.maximum(scales, 0.02 * np.average(errors, weights=weights) or 1)
        scaled = errors / np.interp(predictions, bin_centres, scales)
        kept = min(count, MAX_SCORES)
        ranks = -(-np.arange(1, kept + 1) * (count + 1) // (kept + 1))
        quantiles = np.quantile(scaled, (ranks - 1e-6) / count, weights=weights, method="inverted_cdf")
        return cls(
            rows=count, bin_centres=bin_centres, scales=scales, scores=quantiles, is_never_negative=is_never_negative
        )

    @property
    def highest_coverage(self) -> float:
        """The highest coverage that this many scores can support."""
        return len(self.scores) / (len(self.scores) + 1)

    def bounds(self, predictions: Floats, coverage: float) -> tuple[Floats, Floats]:
        """The lower and the upper end of each prediction's interval."""
        rank = max(1, math.ceil(coverage * (len(self.scores) + 1) - 1e-9))
        half_width = self.scores[rank - 1] * np.interp(predictions, self.bin_centres, self.scales)
        floor = np.minimum(predictions, 0) if self.is_never_negative else -np.inf
        return np.maximum(predictions - half_width, floor), predictions + half_width
