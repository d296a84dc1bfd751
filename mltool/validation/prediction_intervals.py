"""Prediction intervals from the misses on held-out rows (Papadopoulos et al., 2002; Lei et al., 2018)."""

import math

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats
from mltool.core.errors import require

MOST_KEPT = 999
BAND_ROWS = 150
MOST_BANDS = 8


class Residuals(Struct, frozen=True, forbid_unknown_fields=True):
    """A miss counts in units of the usual miss at that level of prediction, so intervals widen where errors do."""

    rows: int
    levels: Floats  # Rising predictions.
    scales: Floats  # The mean miss near each.
    misses: Floats  # Rising. A fresh miss is as likely to fall into any one of the gaps around them.
    is_never_negative: bool

    def __post_init__(self) -> None:
        is_sound = self.levels.ndim == self.misses.ndim == 1 and len(self.levels) > 0 and len(self.misses) > 0
        require(is_sound, "its residuals are not lists")
        require(self.scales.shape == self.levels.shape, "its residuals do not match their scales")

    @classmethod
    def of(cls, y: Floats, predictions: Floats, is_never_negative: bool, weights: Floats | None = None) -> "Residuals":
        misses = np.abs(y - predictions)
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        count = round(weights.sum() ** 2 / (weights @ weights))  # The effective sample size (Kish, 1965).
        edges = np.quantile(predictions, np.linspace(0, 1, np.clip(count // BAND_ROWS, 1, MOST_BANDS) + 1)[1:-1])
        bands = np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1]
        levels, scales = (
            np.bincount(bands, one * weights) / np.bincount(bands, weights) for one in (predictions, misses)
        )
        scales = np.maximum(scales, 0.02 * np.average(misses, weights=weights) or 1)
        scaled = misses / np.interp(predictions, levels, scales)
        kept = min(count, MOST_KEPT)
        ranks = -(-np.arange(1, kept + 1) * (count + 1) // (kept + 1))
        quantiles = np.quantile(scaled, (ranks - 1e-6) / count, weights=weights, method="inverted_cdf")
        return cls(count, levels, scales, quantiles, is_never_negative)

    @property
    def highest_coverage(self) -> float:
        return len(self.misses) / (len(self.misses) + 1)

    def bounds(self, predictions: Floats, coverage: float) -> tuple[Floats, Floats]:
        rank = max(1, math.ceil(coverage * (len(self.misses) + 1) - 1e-9))
        reach = self.misses[rank - 1] * np.interp(predictions, self.levels, self.scales)
        floor = np.minimum(predictions, 0) if self.is_never_negative else -np.inf
        return np.maximum(predictions - reach, floor), predictions + reach
