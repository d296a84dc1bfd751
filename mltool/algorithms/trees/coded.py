"""Features as small whole numbers, which is all that a split needs of them. Code 0 is a gap."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import GROUP_CELLS, Array, Bytes, Codes, Floats, Ints, Mask, column_groups, starts_of
from mltool.encoders.binning import Binning
from mltool.encoders.tree import TreeFeature
from mltool.kernels.cells import FEATURE, GAP_LEFT, HIGH, LOW
from mltool.kernels.nodes import GAPS_BOTH
from mltool.runtime.run import Run

LOWEST = np.finfo(float).min  # The threshold that only gaps can be on the left of.


class BinnedFeatures(NamedTuple):
    codes: Array  # Twice over: feature by feature, and then row by row.
    levels: Ints  # How many codes each feature has, the gap's included.
    is_category: Mask
    marks: Floats  # For each feature's codes in turn: the value of a rank, or the upper edge of a bin.
    has_gaps: Mask
    is_ranked: bool

    @classmethod
    def binned(cls, features: list[TreeFeature], run: Run) -> "BinnedFeatures":
        return cls.cut(features, Binning.fit(features, run))

    @classmethod
    def cut(cls, features: list[TreeFeature], binning: Binning) -> "BinnedFeatures":
        bins = binning.bins(features, slice(0, len(features[0].values)))
        return cls._of(bins, features, [np.append(edges, -LOWEST) for edges in binning.edges], is_ranked=False)

    @classmethod
    def ranked(cls, features: list[TreeFeature], run: Run) -> "BinnedFeatures":
        """Every distinct value has its own code, so that thresholds are exact."""
        columns = np.zeros((len(features), len(features[0].values)), np.int32)

        def rank(group: slice) -> list[Floats]:
            values = np.array([feature.values for feature in features[group]], np.float64)
            marks = _rank(values, columns[group])
            for place, feature in enumerate(features[group]):
                if feature.categories:
                    columns[group][place], marks[place] = np.fmax(values[place] + 1, 0), np.zeros(feature.categories)
            return marks

        groups = column_groups(*columns.shape)
        marks = list(chain.from_iterable(run.for_cells(max(GROUP_CELLS, columns.shape[1])).map(rank, groups)))
        return cls._of(columns, features, marks, is_ranked=True)

    @classmethod
    def _of(
        cls, columns: Array, features: list[TreeFeature], marks: Sequence[Floats], is_ranked: bool
    ) -> "BinnedFeatures":
        levels, is_category = [len(one) + 1 for one in marks], [feature.categories > 0 for feature in features]
        joined = np.insert(np.concatenate(marks), starts_of(np.array(levels) - 1)[:-1], LOWEST)
        return cls(
            np.concatenate([columns, columns.T], axis=None),
            np.array(levels),
            np.array(is_category),
            joined,
            columns.min(axis=1) == 0,
            is_ranked,
        )

    def cuts(self, splits: Codes) -> Ints:
        """The place in `marks` of the code half-way between each split's two sides."""
        middles = np.maximum(splits[:, LOW] + splits[:, HIGH] - 1, 0) // 2
        return np.asarray(starts_of(self.levels)[splits[:, FEATURE]] + middles)

    def thresholds(self, splits: Codes) -> Floats:
        if not self.is_ranked:
            return self.marks[self.cuts(splits)] * (splits[:, HIGH] > 0)
        below, above = self.marks[starts_of(self.levels)[splits[:, FEATURE]] + splits[:, [LOW, HIGH]].T]
        middle = below / 2 + above / 2
        return np.where((middle < above) & (below > LOWEST), middle, below) * (splits[:, HIGH] > 0)

    def gap_sides(self, splits: Codes) -> Bytes:
        return np.where(self.has_gaps[splits[:, FEATURE]], splits[:, GAP_LEFT], GAPS_BOTH).astype(np.uint8)


def _rank(values: Floats, ranks: Codes) -> list[Floats]:
    """Write the ranks within each row of `values`, from 1, and 0 for a gap. Returns each row's distinct values."""
    filled = np.fmin(values, np.inf)  # NaN would slow the sort.
    order = filled.argsort(axis=1) + np.arange(0, values.size, values.shape[1])[:, None]
    ordered, is_first = filled.take(order), np.ones(values.shape, bool)
    np.greater(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    ranks.put(order, is_first.cumsum(axis=1, dtype=np.int32))
    ranks[np.isnan(values)] = 0
    return [row[firsts][:count] for row, firsts, count in zip(ordered, is_first, ranks.max(axis=1), strict=True)]
