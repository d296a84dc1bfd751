"""The terms of an additive model: a lookup table for each feature, or pair of features."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Bytes, Floats
from mltool.core.errors import require
from mltool.encoders.tree import TreeFeature
from mltool.kernels.binning import assign_bins

MAX_CELLS = 256  # So that a row's cell is one byte.


class Grid(Struct, frozen=True, forbid_unknown_fields=True):
    """The bins of one feature, or the cells that those of two form.

    Bin 0 holds the missing values. Any other value goes to bin 1, plus one for each edge that is below it.
    """

    features: list[int]  # Among the encoder's.
    edges: list[Floats]  # For each of them, in the user's units. A category's value is its code.

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins of each feature."""
        return tuple(len(edges) + 2 for edges in self.edges)

    def cells(self, x: Sequence[TreeFeature]) -> Bytes:
        """Return each row's cell, as an index into the flattened grid."""
        require(max(self.features) < len(x), "a term uses a feature that does not exist")
        bins = np.empty((len(self.features), len(x[0].values)), np.uint8)
        for feature, edges, own_bins in zip(self.features, self.edges, bins, strict=True):
            assign_bins(np.ascontiguousarray(x[feature].values, np.float64), edges, own_bins)
        return self.cells_of_bins(*bins)

    def cells_of_bins(self, first: Bytes, second: Bytes | None = None) -> Bytes:
        """Return each row's cell, from its bin of each feature."""
        return first if second is None else first * np.uint8(self.shape[1]) + second


class Term(Grid, frozen=True):
    """What a feature or a pair adds to the raw scores. Its mean over the training rows is zero."""

    values: Floats  # A table of the grid's shape for each output.
    standard_errors: Floats  # Likewise.
    shares: Floats  # The fraction of the training rows in each cell, by weight.

    def __post_init__(self) -> None:
        require(len(self.features) == len(self.edges) in (1, 2), "a term is not of one feature or two")
        require(min(self.features) >= 0 and all(edges.ndim == 1 for edges in self.edges), "a term is malformed")
        require(math.prod(self.shape) <= MAX_CELLS, "a term has too many bins")
        require(self.values.shape[1:] == self.shares.shape == self.shape, "a term's values do not match its bins")
        require(self.standard_errors.shape == self.values.shape, "a term's standard errors do not match its values")

    @classmethod
    def of_flat(cls, grid: Grid, *, values: Floats, standard_errors: Floats, shares: Floats) -> Self:
        """Return the term with these figures for each cell. A missing value that training never met adds nothing."""
        shares = shares.reshape(grid.shape)
        values, standard_errors = (flat.reshape(-1, *grid.shape).copy() for flat in (values, standard_errors))
        for axis in range(shares.ndim):
            if not shares.take(0, axis).any():
                for table in (values, standard_errors):
                    np.moveaxis(table, axis + 1, 0)[0] = 0
        return cls(grid.features, grid.edges, values, standard_errors, shares)

    @property
    def importance(self) -> float:
        """The mean absolute value over the training rows and the outputs."""
        return float((np.abs(self.values).mean(axis=0) * self.shares).sum())

    def look_up(self, tables: Floats, x: Sequence[TreeFeature]) -> Floats:
        """Return each row's entry in tables that are shaped like `values`, as `[output, row]`."""
        return tables.reshape(len(tables), -1).take(self.cells(x), axis=1)

    def shap_tables(self) -> list[Floats]:
        """Divide `values` between the features, by their Shapley values against the training rows."""
        if len(self.features) == 1:
            return [self.values]
        knowing_first = (self.values @ self.shares.sum(axis=0))[:, :, None]
        knowing_second = (self.shares.sum(axis=1) @ self.values)[:, None, :]
        first = (knowing_first + self.values - knowing_second) / 2
        return [first, self.values - first]
