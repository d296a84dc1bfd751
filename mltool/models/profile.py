"""A compact picture of the training columns, against which later tables are judged."""

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Floats, Ints, Mask, spread_sample
from mltool.core.dataset import GAP, Categories, Column, Numbers

QUANTILES = 20


class ColumnProfile(Struct, frozen=True, omit_defaults=True):
    gaps: int
    quantiles: Floats | None = None  # Of a number or date: the least value, each twentieth, and the greatest.
    counts: Ints | None = None  # Of each category.

    def expects_new_categories(self) -> bool:
        """Where training kept meeting categories just once, later files will bring more (Good, 1953)."""
        return self.counts is not None and bool((self.counts == 1).sum() >= max(20, 0.02 * self.counts.sum()))


def gaps_of(column: Column) -> Mask:
    if isinstance(column, Numbers):
        return np.isnan(column.values)
    return np.asarray(column.codes == GAP if isinstance(column, Categories) else np.diff(column.starts) == 0)


def profile_of(column: Column) -> ColumnProfile:
    gaps = int(np.count_nonzero(gaps_of(column)))
    if isinstance(column, Categories):
        return ColumnProfile(gaps, counts=column.counts())
    if isinstance(column, Numbers):
        sample = column.values[spread_sample(len(column.values), 20_000)]
        if len(sample := np.sort(sample[~np.isnan(sample)])):
            return ColumnProfile(gaps, sample[np.arange(QUANTILES + 1) * (len(sample) - 1) // QUANTILES])
    return ColumnProfile(gaps)
