"""A sparse matrix of zeros and ones: categories and words, at a cost that follows the ones alone."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mltool.core import spool
from mltool.core.arrays import Codes, Floats, Ints, Mask, Rows, owners_of, runs_taken, starts_of
from mltool.core.dataset import Categories, Words
from mltool.core.errors import require
from mltool.kernels import sparse


def renumbering(kept: Codes, size: int) -> Codes:
    """A table from old codes to positions in `kept`. Others, and the gap code at its end, give -1."""
    table = np.full(size + 1, -1, np.int32)
    table[kept] = np.arange(len(kept))
    return table


class Indicators(Struct, frozen=True):
    """Row `i` has ones at `ids[starts[i] : starts[i + 1]]`."""

    starts: Ints
    ids: Codes
    width: int

    @classmethod
    def of(cls, column: Categories | Words, kept: Codes) -> "Indicators":
        if isinstance(column, Categories):
            ids = renumbering(kept, len(column.levels))[column.codes]
            return cls(spool.kept(starts_of(ids >= 0)), spool.kept(ids[ids >= 0]), len(kept))
        ids = renumbering(kept, len(column.vocabulary))[column.ids]
        return cls(spool.kept(starts_of(ids >= 0)[column.starts]), spool.kept(ids[ids >= 0]), len(kept))

    @classmethod
    def of_mask(cls, mask: Mask) -> "Indicators":
        return cls(spool.kept(starts_of(mask)), np.zeros(np.count_nonzero(mask), np.int32), 1)

    @classmethod
    def side_by_side(cls, parts: Sequence["Indicators"], rows: int) -> "Indicators":
        starts = sum((part.starts for part in parts), np.zeros(rows + 1, np.int64))
        ids, filled, width = spool.empty((starts[-1],), np.int32, shuffled=True), starts[:-1].copy(), 0
        for part in parts:
            lengths = np.diff(part.starts)
            ids[np.repeat(filled - part.starts[:-1], lengths) + np.arange(len(part.ids))] = part.ids + width
            filled += lengths
            width += part.width
        return cls(spool.kept(starts), ids, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def block(self, rows: slice) -> "Indicators":
        return Indicators(self.starts[rows.start : rows.stop + 1], self.ids, self.width)

    def take(self, rows: Rows) -> "Indicators":
        starts, positions = runs_taken(self.starts, rows)
        return Indicators(starts, self.ids[positions], self.width)

    def add_product(self, weights: Floats, scores: Floats) -> None:
        require(weights.shape == (len(scores), self.width), "the weights do not match the columns")
        sparse.add_product(self.starts, self.ids, weights.copy(), scores)

    def column_sums(self, values: Floats) -> Floats:
        """`values @ matrix`, for values with one entry for each row of the matrix."""
        sums = np.zeros((len(values), self.width))
        if self.width:
            sparse.add_transposed_product(self.starts, self.ids, values.copy(), sums)
        return sums

    def gram(self, weights: Floats) -> Floats:
        gram = np.zeros((self.width, self.width))
        if self.width:
            sparse.add_gram(self.starts, self.ids, weights.copy(), gram)
        return gram

    def dense(self, dtype: type = np.float64) -> Floats:
        """With a row for each column of the matrix."""
        matrix: Floats = np.zeros((self.width, len(self)), dtype)
        owners = owners_of(self.starts)
        matrix[self.ids[self.starts[0] : self.starts[-1]], owners] = 1
        return matrix
