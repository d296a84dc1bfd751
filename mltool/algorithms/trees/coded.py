"""Features as small whole numbers, which is all that a split needs of them. Code 0 is a gap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Array, Floats, Ints, Mask, starts_of
from mltool.core.run import Run
from mltool.features.binning import Binning
from mltool.features.plain import Feature

LOWEST = np.finfo(float).min  # The threshold that only gaps can be on the left of.


class Coded(NamedTuple):
    codes: Array  # Twice over: feature by feature, and then row by row.
    levels: Ints  # How many codes each feature has, the gap's included.
    is_category: Mask
    marks: Floats  # For each feature's codes in turn: the value of a rank, or the upper edge of a bin.

    @classmethod
    def binned(cls, features: list[Feature], run: Run) -> "Coded":
        binning = Binning.fit(features, run)
        bins = binning.bins(features, slice(0, len(features[0].values)))
        return cls._of(bins, features, [np.append(edges, -LOWEST) for edges in binning.edges])

    @classmethod
    def ranked(cls, features: list[Feature], run: Run) -> "Coded":
        """Every distinct value has its own code, so that thresholds are exact."""
        columns = np.zeros((len(features), len(features[0].values)), np.int32)

        def rank(index: int) -> Floats:
            feature = features[index]
            known = ~np.isnan(feature.values)
            if feature.categories:
                columns[index, known] = feature.values[known] + 1
                return np.zeros(feature.categories)
            distinct, ranks = np.unique(feature.values[known], return_inverse=True)
            columns[index, known] = ranks + 1
            return distinct.astype(np.float64)

        return cls._of(columns, features, list(run.for_cells(columns.shape[1]).map(rank, range(len(features)))))

    @classmethod
    def _of(cls, columns: Array, features: list[Feature], marks: Sequence[Floats]) -> "Coded":
        levels, is_category = [len(one) + 1 for one in marks], [feature.categories > 0 for feature in features]
        joined = np.concatenate([np.append(LOWEST, one) for one in marks])
        return cls(np.concatenate([columns, columns.T], axis=None), np.array(levels), np.array(is_category), joined)

    @property
    def columns(self) -> Array:
        """A row for each feature."""
        return self.codes.reshape(2, len(self.levels), -1)[0]

    def places(self, features: Array, codes: Array) -> Ints:
        """Where these codes are in `marks`."""
        return np.asarray(starts_of(self.levels)[features] + codes)

    def has_gaps(self) -> Mask:
        return np.asarray(self.columns.min(axis=1) == 0)
