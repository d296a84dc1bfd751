"""One-hot encoding as a sparse matrix, whose cost follows the number of ones alone."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Codes, Floats, Ints, Mask, Rows, owners_of, runs_taken, starts_of
from mltool.core.errors import require
from mltool.interfaces.dataset import Categories, Words
from mltool.kernels import sparse
from mltool.runtime import spill


def renumbering(kept: Codes, size: int) -> Codes:
    """A table from old codes to positions in `kept`. Others, and the missing value code at its end, give -1."""
    table = np.full(size + 1, -1, np.int32)
    table[kept] = np.arange(len(kept))
    return table


class OneHot(Struct, frozen=True):
    """A matrix of zeros and ones in compressed sparse row (CSR) form.

    Row `i` has ones at `ids[starts[i] : starts[i + 1]]`.
    """

    starts: Ints
    ids: Codes
    width: int

    @classmethod
    def of(cls, column: Categories | Words, kept: Codes) -> "OneHot":
        """A one-hot feature for each `kept` category or word of a column."""
        if isinstance(column, Categories):
            ids = renumbering(kept, len(column.categories))[column.codes]
            if ids.min(initial=0) >= 0:  # As in training, where every category is kept.
                return cls(spill.keep(np.arange(len(ids) + 1)), spill.keep(ids), len(kept))
            return cls(spill.keep(starts_of(ids >= 0)), spill.keep(ids[ids >= 0]), len(kept))
        ids = renumbering(kept, len(column.vocabulary))[column.ids]
        return cls(spill.keep(starts_of(ids >= 0)[column.starts]), spill.keep(ids[ids >= 0]), len(kept))

    @classmethod
    def of_mask(cls, mask: Mask) -> "OneHot":
        """A single feature that is one where `mask` is true."""
        return cls(spill.keep(starts_of(mask)), np.zeros(np.count_nonzero(mask), np.int32), 1)

    @classmethod
    def side_by_side(cls, parts: Sequence["OneHot"], rows: int) -> "OneHot":
        """The matrices stacked horizontally."""
        starts = sum((part.starts for part in parts), np.zeros(rows + 1, np.int64))
        ids = spill.empty((starts[-1],), np.int32, shuffled=True)
        filled = starts[:-1].copy()
        width = 0
        for part in parts:
            sparse.append_columns(part.starts, part.ids, width, filled, ids)
            width += part.width
        return cls(spill.keep(starts), ids, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def block(self, rows: slice) -> "OneHot":
        """A run of the rows, without copying them."""
        return OneHot(self.starts[rows.start : rows.stop + 1], self.ids, self.width)

    def take(self, rows: Rows) -> "OneHot":
        """A copy of any of the rows."""
        starts, positions = runs_taken(self.starts, rows)
        return OneHot(starts, self.ids[positions], self.width)

    def add_product(self, weights: Floats, scores: Floats) -> None:
        """Add `weights @ matrix.T` to `scores`."""
        require(weights.shape == (len(scores), self.width), "the weights do not match the columns")
        sparse.add_product(self.starts, self.ids, weights.copy(), scores)

    def product(self, weights: Floats) -> Floats:
        """`weights @ matrix.T`."""
        scores = np.zeros((len(weights), len(self)))
        self.add_product(weights, scores)
        return scores

    def column_sums(self, values: Floats) -> Floats:
        """`values @ matrix`, for values with one entry for each row of the matrix."""
        sums = np.zeros((len(values), self.width))
        if self.width:
            sparse.add_transposed_product(self.starts, self.ids, values.copy(), sums)
        return sums

    def gram(self, weights: Floats) -> Floats:
        """The weighted Gram matrix, `matrix.T @ diag(weights) @ matrix`."""
        gram = np.zeros((self.width, self.width))
        if self.width:
            sparse.add_gram(self.starts, self.ids, weights.copy(), gram)
        return gram

    def dense(self, dtype: type = np.float64) -> Floats:
        """The transposed matrix as an ordinary array."""
        matrix: Floats = np.zeros((self.width, len(self)), dtype)
        rows = owners_of(self.starts)
        matrix[self.ids[self.starts[0] : self.starts[-1]], rows] = 1
        return matrix
