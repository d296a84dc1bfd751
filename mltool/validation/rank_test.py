"""Whether scores rank two classes better than chance: the Mann-Whitney test, with weights and groups."""

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask

SIGNIFICANT_Z = 2.33  # One-sided 1%. The folds of a cross-validation share rows, so noise passes somewhat more often.
MAX_ROWS = 200_000


def midranks(values: Floats) -> Floats:
    """Ranks scaled to lie between 0 and 1. Ties share their mean rank."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[positions] / len(values)


def rank_sum_z(is_positive: Mask, scores: Floats, weights: Floats | None, groups: Ints | None) -> float:
    """The test's z-score: how many standard deviations the positives' rank sum lies above that of shuffled scores."""
    if len(scores) > MAX_ROWS:  # Every row of the rarer class counts, and a sample of the other is enough.
        is_rare = is_positive == (is_positive.mean() < 0.5)
        sampling_rate = np.where(is_rare, MAX_ROWS / np.count_nonzero(is_rare), MAX_ROWS / len(scores)) / 2
        rows = np.flatnonzero(np.random.default_rng(0).random(len(scores)) < sampling_rate)
        is_positive = is_positive[rows]
        scores = scores[rows]
        weights = None if weights is None else weights[rows]
        groups = None if groups is None else groups[rows]
    ranks = midranks(scores) - 0.5
    weights = np.ones(len(ranks)) if weights is None else weights / weights.mean()
    contrast = weights * (is_positive - np.average(is_positive, weights=weights))
    variance = float(np.mean(ranks**2) * (contrast @ contrast))
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(groups)
        # Two rows of one group have ranks that go together, which adds their covariance for each such pair.
        covariance = _sum_over_pairs(ranks, groups) / max(int(sizes @ (sizes - 1)), 1)
        variance += max(covariance, 0) * max(_sum_over_pairs(contrast, groups), 0)
    return float(contrast @ ranks / variance**0.5) if variance > 0 else 0.0


def _sum_over_pairs(values: Floats, groups: Ints) -> float:
    """The sum of the products of every two different rows of one group."""
    totals = np.bincount(groups, values)
    return float(totals @ totals - values @ values)
