from functools import cached_property

import numpy as np

from mltool.algorithms.bayes.posterior import BayesLearner, Posterior, RangeCount, Smoothing, usual_ranges
from mltool.algorithms.bayes.tally import Tally, level_chances
from mltool.core.arrays import Floats, Ints, blocks, starts_of
from mltool.core.errors import require
from mltool.encoders.discrete import BLOCK_ROWS, DiscreteEncoder, DiscreteMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded
from mltool.kernels import counting
from mltool.runtime.run import Run

MOST_VARIABLES = 200
MOST_COUNTS = 3_000_000


class OneDependence(Posterior, frozen=True):
    smoothing: float
    sizes: Ints  # The number of levels of each variable.
    pairs: Floats  # A row for each class: how many of its rows have each two levels, as an upper triangle.

    @cached_property
    def _tables(self) -> Floats:
        """By class, parent and child, the log chance of the child. On the diagonal is the parent's own."""
        classes, width = self.tally.tokens.shape
        require(self.pairs.shape == (classes, width * (width - 1) // 2), "its pairs do not match its levels")
        offsets, added = starts_of(self.sizes), np.empty((classes, width))
        for span in map(slice, offsets[:-1], offsets[1:]):  # With few rows to go by, a child falls back on naive Bayes.
            added[:, span] = self.smoothing * (span.stop - span.start) * level_chances(self.tally.tokens[:, span], 1)
        tables = np.empty((classes, width, width))
        for triangle, own, table in zip(np.ascontiguousarray(self.pairs), added, tables, strict=True):
            counting.pair_chances(triangle, own, offsets, table)
        return np.log(tables, out=tables)

    def evidence(self, x: DiscreteMatrix) -> Floats:
        is_sound = np.array_equal(x.sizes, self.sizes) and x.tokens.width == self.tally.tokens.shape[1]
        require(is_sound, "its counts do not match its columns")
        evidence = np.zeros((len(self._tables), len(x)))
        for table, sums in zip(self._tables, evidence, strict=True):
            counting.sum_pairs(x.tokens.starts, x.tokens.ids, table, sums)
        return evidence


class Aode(BayesLearner, frozen=True):
    """Averaged one-dependence estimators: naive Bayes in which each column in turn is a parent of all the others
    (Webb, Boughton and Wang, 2005)."""

    smoothing: Smoothing = 1.0
    ranges: RangeCount | None = None

    def fit_encoder(self, dataset: Dataset) -> DiscreteEncoder:
        encoder = DiscreteEncoder.without_bags(dataset, self.ranges or usual_ranges(len(dataset), most=16))
        return encoder.trimmed(dataset, MOST_VARIABLES, (MOST_COUNTS / dataset.classes) ** 0.5)

    def fit(self, data: Encoded[DiscreteMatrix], run: Run) -> OneDependence:
        def count(rows: slice) -> tuple[Tally, Floats]:
            x = data.x.block(rows)
            pairs = np.zeros((data.classes, x.tokens.width * (x.tokens.width - 1) // 2))
            counting.count_pairs(x.tokens.starts, x.tokens.ids, x.labels, x.weights, x.tokens.width, pairs)
            return Tally.of_block(x), pairs

        found = run.map(count, blocks(len(data.x), BLOCK_ROWS))
        tally, pairs = next(found)
        for more, more_pairs in found:
            tally, pairs = tally + more, pairs + more_pairs
        return self.calibrated(OneDependence(1.0, tally, self.smoothing, data.x.sizes, pairs), data, run)
