"""Features as small whole numbers, which is all that a split needs of them. Code 0 is a missing value."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import GROUP_CELLS, Array, Codes, Floats, Ints, Mask, column_groups, starts_of
from mltool.encoders.binning import Binning
from mltool.encoders.tree import TreeFeature
from mltool.kernels.cells import SPLIT_FEATURE, SPLIT_HIGH, SPLIT_LOW
from mltool.runtime.run import Run

LOWEST = np.finfo(float).min  # The threshold that only missing values can be on the left of.


class BinnedFeatures(NamedTuple):
    """The features of the training rows as integer codes: bins, ranks or categories."""

    codes: Array  # Twice over: feature by feature, and then row by row.
    code_counts: Ints  # How many codes each feature has, the missing value's included.
    is_category: Mask
    code_values: Floats  # For each feature's codes in turn: the value of a rank, or the upper edge of a bin.
    has_missing: Mask
    is_ranked: bool

    @property
    def kernel_arrays(self) -> tuple[Array, Ints, Mask]:
        """The fields that the kernels take."""
        return self.codes, self.code_counts, self.is_category

    @classmethod
    def binned(cls, features: list[TreeFeature], run: Run) -> "BinnedFeatures":
        """Code each feature by its quantile bins."""
        return cls.cut(features, Binning.fit(features, run))

    @classmethod
    def cut(cls, features: list[TreeFeature], binning: Binning) -> "BinnedFeatures":
        """Code each feature by the given bins."""
        bins = binning.bins(features, slice(0, len(features[0].values)))
        return cls._of(bins, features, [np.append(edges, -LOWEST) for edges in binning.edges], is_ranked=False)

    @classmethod
    def ranked(cls, features: list[TreeFeature], run: Run) -> "BinnedFeatures":
        """Code each feature by the rank of its value, so that thresholds are exact."""
        columns = np.zeros((len(features), len(features[0].values)), np.int32)

        def rank(group: slice) -> list[Floats]:
            values = np.array([feature.values for feature in features[group]], np.float64)
            code_values = _rank(values, columns[group])
            for place, feature in enumerate(features[group]):
                if feature.categories:
                    columns[group][place] = np.fmax(values[place] + 1, 0)
                    code_values[place] = np.zeros(feature.categories)
            return code_values

        groups = column_groups(*columns.shape)
        code_values = list(chain.from_iterable(run.for_cells(max(GROUP_CELLS, columns.shape[1])).map(rank, groups)))
        return cls._of(columns, features, code_values, is_ranked=True)

    @classmethod
    def _of(
        cls, columns: Array, features: list[TreeFeature], code_values: Sequence[Floats], is_ranked: bool
    ) -> "BinnedFeatures":
        code_counts = [len(one) + 1 for one in code_values]
        is_category = [feature.categories > 0 for feature in features]
        joined = np.insert(np.concatenate(code_values), starts_of(np.array(code_counts) - 1)[:-1], LOWEST)
        return cls(
            codes=np.concatenate([columns, columns.T], axis=None),
            code_counts=np.array(code_counts),
            is_category=np.array(is_category),
            code_values=joined,
            has_missing=columns.min(axis=1) == 0,
            is_ranked=is_ranked,
        )

    def cuts(self, splits: Codes) -> Ints:
        """The place in `code_values` of the code half-way between each split's two sides."""
        middles = np.maximum(splits[:, SPLIT_LOW] + splits[:, SPLIT_HIGH] - 1, 0) // 2
        return np.asarray(starts_of(self.code_counts)[splits[:, SPLIT_FEATURE]] + middles)

    def thresholds(self, splits: Codes) -> Floats:
        """Each split's threshold in original units, or 0 for a categorical split."""
        if not self.is_ranked:
            return self.code_values[self.cuts(splits)] * (splits[:, SPLIT_HIGH] > 0)
        below, above = self.code_values[
            starts_of(self.code_counts)[splits[:, SPLIT_FEATURE]] + splits[:, [SPLIT_LOW, SPLIT_HIGH]].T
        ]
        middle = below / 2 + above / 2
        return np.where((middle < above) & (below > LOWEST), middle, below) * (splits[:, SPLIT_HIGH] > 0)


def _rank(values: Floats, ranks: Codes) -> list[Floats]:
    """Write the ranks within each row of `values`, from 1, and 0 for a missing value.

    Returns each row's distinct values.
    """
    filled = np.fmin(values, np.inf)  # NaN would slow the sort.
    order = filled.argsort(axis=1) + np.arange(0, values.size, values.shape[1])[:, None]
    ordered = filled.take(order)
    is_first = np.ones(values.shape, bool)
    np.greater(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    ranks.put(order, is_first.cumsum(axis=1, dtype=np.int32))
    ranks[np.isnan(values)] = 0
    return [row[firsts][:count] for row, firsts, count in zip(ordered, is_first, ranks.max(axis=1), strict=True)]
