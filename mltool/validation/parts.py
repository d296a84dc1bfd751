"""Dealing rows into parts of given shares. Each function returns a part number for each row."""

from collections.abc import Sequence

import numpy as np

from mltool.core.arrays import Array, Floats, Hashes, Ints

MOSTLY_ALONE = 0.95


def narrowed(numbers: Array) -> Array:
    """Small counts in the fewest bytes: a long table has little room for arrays with an entry for each row."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


def _middles(sizes: Array) -> Floats:
    middles = np.cumsum(sizes, dtype=np.float64)
    middles -= sizes / 2
    return middles


def _cut(sizes: Array, shares: Sequence[float]) -> Ints:
    """Cut a line of units into consecutive parts, none of them empty while there are enough units."""
    cuts = np.searchsorted(_middles(sizes), np.cumsum(shares[:-1]) / sum(shares) * sizes.sum(), side="right")
    if len(sizes) >= len(shares):
        before = np.arange(1, len(shares))  # The least number of units before each cut.
        cuts = np.maximum.accumulate(np.clip(cuts - before, 0, len(sizes) - len(shares))) + before
    return np.repeat(np.arange(len(shares)), np.diff(cuts, prepend=0, append=len(sizes)))


def _interleave(sizes: Array, strata: Ints) -> Ints:
    """An order of the units in which every stretch has each stratum in its usual proportion."""
    by_stratum = np.argsort(narrowed(strata), kind="stable")
    sizes, strata = sizes[by_stratum], strata[by_stratum]
    totals = np.bincount(strata, sizes)
    middles = _middles(sizes)
    middles -= (np.cumsum(totals) - totals)[strata]
    middles /= totals[strata]
    return by_stratum[np.argsort(middles, kind="stable")]


def _usual_strata(strata: Ints, groups: Ints) -> Ints:
    """The stratum of each group: the one most over-represented in it, so that rare ones are spread too."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups * width + strata, return_counts=True)
    order = np.argsort(counts / np.bincount(strata)[pairs % width], kind="stable")
    usual = np.zeros(groups.max() + 1, np.int64)
    usual[pairs[order] // width] = pairs[order] % width
    return usual


def at_random(
    rows: int,
    shares: Sequence[float],
    random: "np.random.Generator",
    strata: Ints | None = None,
    groups: Ints | None = None,
) -> Ints:
    """A group stays together, and each stratum is shared out as the whole is."""
    if groups is None:
        sizes: Array = np.ones(rows, np.uint8)
    else:
        _, firsts, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        if len(sizes) >= max(MOSTLY_ALONE * rows, 20 * len(shares)):  # A few copies need not reshuffle all the rest.
            return at_random(rows, shares, random, strata)[firsts[groups]]
        strata = None if strata is None else _usual_strata(strata, groups)
    order = random.permutation(len(sizes))
    if strata is not None:
        order = order[_interleave(sizes[order], strata[order])]
    parts = np.empty(len(sizes), np.int64)
    parts[order] = _cut(sizes[order], shares)
    return parts if groups is None else parts[groups]


def by_time(times: Floats, shares: Sequence[float]) -> Ints:
    """Later rows go to later parts, and rows of one time stay together."""
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    return _cut(sizes, shares)[moments]


def by_hash(hashes: Hashes, shares: Sequence[float]) -> Ints:
    """A row's part depends on its own hash alone, so it stays there as the table grows."""
    return np.searchsorted(np.cumsum(shares[:-1]) / sum(shares), hashes / 2.0**64, side="right")


def quantile_strata(values: Floats, count: int = 10) -> Ints:
    """Strata of a number. Gaps sort last, and so join the top one."""
    return np.searchsorted(np.sort(values)[np.arange(1, count) * len(values) // count], values, side="right")
