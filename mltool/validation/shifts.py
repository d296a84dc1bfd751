"""Whether two samples could have come from one source, judged from their counts alone."""

import math
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Floats, Ints

LEAST_SHARE = 1e-4  # Stands in for an empty bin, whose logarithm would be infinite.
LEAST_EFFECT = 0.02  # As a stability index: 50% to 57%, 5% to 8.5%, or none to 0.5%.


class Shift(NamedTuple):
    """The part of the rows whose share moved most clearly."""

    p_value: float  # Allowing for the number of parts. It is 1 if no share moved enough to matter.
    part: int
    before: float
    after: float


def _two_sided(deviations: float) -> float:
    return math.erfc(abs(deviations) / math.sqrt(2))


def _index_terms(before: Floats, after: Floats) -> Floats:
    before, after = np.maximum(before, LEAST_SHARE), np.maximum(after, LEAST_SHARE)
    return (after - before) * np.log(after / before)


def clearest_shift(before: Array, rows_before: int, after: Array, rows_after: int) -> Shift:
    """A likelihood-ratio test of each part against the rest, with Yates's and Bonferroni's corrections."""
    if not (rows_before and rows_after and len(before)):
        return Shift(1.0, 0, 0.0, 0.0)
    old, new = before / rows_before, after / rows_after
    pooled = (before + after) / (rows_before + rows_after)
    excess = after - pooled * rows_after
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    expected = np.array(
        [pooled * rows_after, (1 - pooled) * rows_after, pooled * rows_before, (1 - pooled) * rows_before]
    )
    seen = expected + np.outer([1, -1, -1, 1], excess)
    ratios = np.divide(seen, expected, out=np.ones_like(seen), where=(seen > 0) & (expected > 0))
    evidence = 2 * (seen * np.log(ratios)).sum(axis=0)
    evidence[_index_terms(old, new) + _index_terms(1 - old, 1 - new) < LEAST_EFFECT] = 0
    part = int(evidence.argmax())
    p_value = min(1.0, len(before) * _two_sided(math.sqrt(max(evidence[part], 0))))
    return Shift(p_value, part, float(old[part]), float(new[part]))


def middle_ranks(counts: Ints) -> Floats:
    """For each of some ordered bins, the share of the rows that come before its middle."""
    return (np.cumsum(counts) - counts / 2) / counts.sum()


def rank_p_value(before: Ints, after: Ints) -> float:
    """Wilcoxon's test on ordered bins. It is 1 where its bell curve would be a poor guide, or the shift is slight."""
    pooled, sizes = before + after, (int(before.sum()), int(after.sum()))
    if min(sizes) < 20 or pooled.max() > 0.6 * pooled.sum():
        return 1.0
    ranks = middle_ranks(pooled) - 0.5
    effect = float(ranks @ after / sizes[1] - ranks @ before / sizes[0]) / math.sqrt(ranks**2 @ pooled / pooled.sum())
    return _two_sided(effect / math.sqrt(1 / sizes[0] + 1 / sizes[1])) if effect**2 >= 2 * LEAST_EFFECT else 1.0


def stability_index(before: Array, after: Array) -> float:
    """The population stability index, less what samples of these sizes give by chance."""
    used = before + after > 0
    before, after = before[used], after[used]
    # Half a row to a bin, on average, keeps a small sample's empty bins from swamping the sum.
    prior = (before + after) / (before + after).sum() * len(before) / 2
    index = _index_terms(*((counts + prior) / (counts + prior).sum() for counts in (before, after))).sum()
    return max(0.0, float(index - (len(before) - 1) * (1 / before.sum() + 1 / after.sum())))
