"""Quantile binning of features into one byte each, as histogram-based trees need. Bin 0 is for missing values."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Bytes, Floats, Ints, sorted_sample, starts_of
from mltool.encoders.tree import TreeFeature
from mltool.kernels.binning import assign_bins, place_edges
from mltool.runtime import spill
from mltool.runtime.run import Run

MAX_BINS = 255
SAMPLE_ROWS = 100_000
PIECE_CELLS = 1 << 20
MIN_ROWS_PER_BIN = 3
TAIL_EDGES = 6  # At each end, halving the last bin each time: extremes often matter more than their frequency suggests.


@cache
def _quantile_levels(bins: int, tails: int) -> Floats:
    """The fraction of the rows below each bin edge."""
    body = np.linspace(0, 1, bins - 2 * tails + 1)[1:-1]
    tail = body[0] * 0.5 ** np.arange(1, tails + 1)
    return np.sort(np.concatenate([tail, body, 1 - tail]))


def _edges(feature: TreeFeature, max_bins: int) -> Floats:
    """Bin edges are points between neighbouring values that cut them into bins of about equal counts."""
    if feature.categories:
        return np.arange(feature.categories - 1.0)
    sample = sorted_sample(feature.values, SAMPLE_ROWS)
    bins = min(max_bins, max(32, len(sample) // MIN_ROWS_PER_BIN))
    return place_edges(sample, bins, _quantile_levels(bins, min(TAIL_EDGES, max_bins // 10)))


class Binning(Struct, frozen=True):
    """The bin edges of every feature, like LightGBM's bin mappers.

    A value goes to the first bin whose edge is not below it. A category's code is such a value too.
    """

    edges: list[Floats]
    is_category: list[bool]

    @classmethod
    def fit(cls, features: list[TreeFeature], run: Run, max_bins: int = MAX_BINS) -> "Binning":
        """Find edges for at most `max_bins` bins of each feature. Every category gets a bin of its own."""
        edges = run.for_cells(len(features[0].values)).map(partial(_edges, max_bins=max_bins), features)
        return cls(list(edges), [feature.categories > 0 for feature in features])

    def offsets(self) -> Ints:
        """Return where each feature's bins start in a histogram. The first is for missing values."""
        return starts_of(np.array([len(edges) + 2 for edges in self.edges]))

    def pieces(self, features: list[TreeFeature], rows: slice, run: Run) -> Iterator[Bytes]:
        """Yield `bins` for one block of these rows after another."""
        size = max(256, PIECE_CELLS // len(features))
        starts = range(rows.start, rows.stop, size)
        return run.map(lambda start: self.bins(features, slice(start, min(start + size, rows.stop))), starts)

    def bins(self, features: list[TreeFeature], rows: slice) -> Bytes:
        """The bin of each of these rows, with a row of the result for each feature."""
        bins = np.empty((len(features), rows.stop - rows.start), np.uint8)
        for feature, edges, target in zip(features, self.edges, bins, strict=True):
            assign_bins(np.ascontiguousarray(feature.values[rows], np.float64), edges, target)
            spill.trim()
        return bins
