"""Features as one-byte bins, which is all that growing a tree needs of them. Bin 0 is for gaps."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Bytes, Floats, sorted_sample
from mltool.encoders.tree import TreeFeature
from mltool.kernels.binning import assign_bins, place_edges
from mltool.runtime import spill
from mltool.runtime.run import Run

MAX_BINS = 255
SAMPLE_ROWS = 100_000
PIECE_CELLS = 1 << 20
MIN_ROWS_PER_BIN = 3
TAIL_EDGES = 6  # At each end, halving the last bin each time: extremes often matter more than their share.


@cache
def _shares(bins: int, tails: int) -> Floats:
    """Of the rows below each edge."""
    body = np.linspace(0, 1, bins - 2 * tails + 1)[1:-1]
    tail = body[0] * 0.5 ** np.arange(1, tails + 1)
    return np.sort(np.concatenate([tail, body, 1 - tail]))


def find_edges(values: Array, most: int = MAX_BINS) -> Floats:
    """Points between neighbouring values that cut them into bins of about equal counts."""
    sample = sorted_sample(values, SAMPLE_ROWS)
    bins = min(most, max(32, len(sample) // MIN_ROWS_PER_BIN))
    return place_edges(sample, bins, _shares(bins, min(TAIL_EDGES, most // 10)))


class Binning(Struct, frozen=True):
    """A value goes to the first bin whose edge is not below it. A category's code is such a value too."""

    edges: list[Floats]
    is_category: list[bool]

    @classmethod
    def fit(cls, features: list[TreeFeature], run: Run, most: int = MAX_BINS) -> "Binning":
        def edges_of(feature: TreeFeature) -> Floats:
            return np.arange(feature.categories - 1.0) if feature.categories else find_edges(feature.values, most)

        edges = run.for_cells(len(features[0].values)).map(edges_of, features)
        return cls(list(edges), [feature.categories > 0 for feature in features])

    def pieces(self, features: list[TreeFeature], rows: slice) -> Iterator[Bytes]:
        """`bins` all at once, or where memory is short, of one stretch after another."""
        size = max(256, PIECE_CELLS // len(features)) if spill.is_open() else rows.stop - rows.start
        for start in range(rows.start, rows.stop, size):
            yield self.bins(features, slice(start, min(start + size, rows.stop)))

    def bins(self, features: list[TreeFeature], rows: slice) -> Bytes:
        """A row for each feature."""
        bins = np.empty((len(features), rows.stop - rows.start), np.uint8)
        for feature, edges, target in zip(features, self.edges, bins, strict=True):
            assign_bins(np.ascontiguousarray(feature.values[rows], np.float64), edges, target)
            spill.trim()
        return bins
