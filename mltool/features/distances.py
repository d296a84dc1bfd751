"""The one routine for Euclidean distances. It is a matrix product, so points should lie around the origin."""

import numpy as np

from mltool.core.arrays import Array, Floats, Ints, blocks

BLOCK_CELLS = 1 << 17  # A block of distances stays in cache.
FEWEST_ROWS = 32


def squared_lengths(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)


class Distances:
    """From any points to some fixed ones."""

    def __init__(self, others: Floats, precision: type = np.float64) -> None:
        # |a - b|² is the product of (a, 1, |a|²) and (-2b, |b|², 1).
        self._precision = precision
        self._factors = self._rounded(np.column_stack([-2 * others, squared_lengths(others), np.ones(len(others))])).T

    def blocks(self, rows: int) -> list[slice]:
        """Stretches of rows of the right size for `squared`."""
        return blocks(rows, max(FEWEST_ROWS, BLOCK_CELLS // max(self._factors.shape)))

    def squared(self, points: Floats) -> Floats:
        """A row for each point, and a column for each fixed one."""
        products = self.products(self.lifted(points))
        return np.maximum(products, 0, out=products)

    def nearest(self, points: Floats) -> Ints:
        parts = (self.lifted(points[rows]) for rows in self.blocks(len(points)))
        return np.concatenate([self.products(part).argmin(axis=1) for part in parts])

    def lifted(self, points: Floats) -> Array:
        """Points as `products` takes them, for a caller that measures them again and again."""
        return self._rounded(np.column_stack([points, np.ones(len(points)), squared_lengths(points)]))

    def products(self, lifted: Array) -> Array:
        """Squared distances, which rounding may take a little below zero."""
        return np.asarray(lifted @ self._factors)

    def _rounded(self, values: Floats) -> Array:
        with np.errstate(over="ignore"):
            return values.astype(self._precision, copy=False)
