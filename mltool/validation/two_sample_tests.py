"""Two-sample tests of distribution shift, computed from the samples' counts in bins."""

import math
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Floats, Ints

MIN_PROPORTION = 1e-4  # Stands in for an empty bin, whose logarithm would be infinite.
MIN_EFFECT = 0.02  # As a population stability index: 50% to 57%, 5% to 8.5%, or none to 0.5%.


class ProportionShift(NamedTuple):
    """The bin whose proportion of the rows changed most significantly."""

    p_value: float  # Corrected for the number of bins. It is 1 if no proportion moved enough to matter.
    part: int  # The bin's index.
    before: float  # Its proportion of the rows.
    after: float


def _two_sided_p_value(z_score: float) -> float:
    return math.erfc(abs(z_score) / math.sqrt(2))


def _psi_terms(before: Floats, after: Floats) -> Floats:
    before = np.maximum(before, MIN_PROPORTION)
    after = np.maximum(after, MIN_PROPORTION)
    return (after - before) * np.log(after / before)


def most_significant_shift(before: Array, rows_before: int, after: Array, rows_after: int) -> ProportionShift:
    """The most significant shift: a G-test of each bin against the rest, with Yates's and Bonferroni's corrections."""
    if not (rows_before and rows_after and len(before)):
        return ProportionShift(p_value=1.0, part=0, before=0.0, after=0.0)
    old = before / rows_before
    new = after / rows_after
    pooled = (before + after) / (rows_before + rows_after)
    excess = after - pooled * rows_after
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    expected = np.array(
        [pooled * rows_after, (1 - pooled) * rows_after, pooled * rows_before, (1 - pooled) * rows_before]
    )
    observed = expected + np.outer([1, -1, -1, 1], excess)
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=(observed > 0) & (expected > 0))
    g_statistics = 2 * (observed * np.log(ratios)).sum(axis=0)
    g_statistics[_psi_terms(old, new) + _psi_terms(1 - old, 1 - new) < MIN_EFFECT] = 0
    part = int(g_statistics.argmax())
    p_value = min(1.0, len(before) * _two_sided_p_value(math.sqrt(max(g_statistics[part], 0))))
    return ProportionShift(p_value, part, float(old[part]), float(new[part]))


def bin_midranks(counts: Ints) -> Floats:
    """The midrank of each of some ordered bins, scaled to lie between 0 and 1."""
    return (np.cumsum(counts) - counts / 2) / counts.sum()


def wilcoxon_p_value(before: Ints, after: Ints) -> float:
    """The p-value of Wilcoxon's rank-sum test on ordered bins.

    It is 1 where the normal approximation would be poor, or the shift is slight.
    """
    pooled = before + after
    sizes = (int(before.sum()), int(after.sum()))
    if min(sizes) < 20 or pooled.max() > 0.6 * pooled.sum():
        return 1.0
    ranks = bin_midranks(pooled) - 0.5
    effect = float(ranks @ after / sizes[1] - ranks @ before / sizes[0]) / math.sqrt(ranks**2 @ pooled / pooled.sum())
    return _two_sided_p_value(effect / math.sqrt(1 / sizes[0] + 1 / sizes[1])) if effect**2 >= 2 * MIN_EFFECT else 1.0


def population_stability_index(before: Array, after: Array) -> float:
    """The population stability index (PSI), less what samples of these sizes give by chance."""
    used = before + after > 0
    before = before[used]
    after = after[used]
    # Half a row to a bin, on average, keeps a small sample's empty bins from swamping the sum.
    prior = (before + after) / (before + after).sum() * len(before) / 2
    index = _psi_terms(*((counts + prior) / (counts + prior).sum() for counts in (before, after))).sum()
    return max(0.0, float(index - (len(before) - 1) * (1 / before.sum() + 1 / after.sum())))
