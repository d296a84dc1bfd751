"""The one routine for Euclidean distances. It is a matrix product, so points should lie around the origin."""

import numpy as np

from mltool.core.arrays import Array, Floats, Ints, blocks

BLOCK_CELLS = 1 << 17  # A block of distances stays in cache.
MIN_BLOCK_ROWS = 32


def squared_lengths(points: Floats) -> Floats:
    """The squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", points, points)


class Distances:
    """Squared Euclidean distances from any points to some fixed ones."""

    def __init__(self, others: Floats, precision: type = np.float64) -> None:
        # |a - b|² is the product of (a, 1, |a|²) and (-2b, |b|², 1).
        self._precision = precision
        self._factors = self._extended(others, -2, squared_lengths(others), 1).T

    def blocks(self, rows: int) -> list[slice]:
        """Blocks of rows of the right size for `squared`."""
        return blocks(rows, max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(self._factors.shape)))

    def squared(self, points: Floats) -> Floats:
        """Squared distances, with a row for each point and a column for each fixed one."""
        products = self.products(self.lifted(points))
        return np.maximum(products, 0, out=products)

    def nearest(self, points: Floats) -> Ints:
        """The index of the fixed point that is nearest to each point."""
        parts = (self.lifted(points[rows]) for rows in self.blocks(len(points)))
        return np.concatenate([self.products(part).argmin(axis=1) for part in parts])

    def lifted(self, points: Floats) -> Array:
        """Points augmented with a one and their squared norm, as `products` takes them, for repeated use."""
        return self._extended(points, 1, 1, squared_lengths(points))

    def products(self, lifted: Array) -> Array:
        """Squared distances, which rounding may take a little below zero."""
        return np.asarray(lifted @ self._factors)

    def _extended(self, points: Floats, factor: int, *last: Floats | int) -> Array:
        extended: Array = np.empty((len(points), points.shape[1] + 2), self._precision)
        with np.errstate(over="ignore"):
            extended[:, :-2] = points
            extended[:, -2], extended[:, -1] = last
            if factor != 1:
                extended[:, :-2] *= factor
        return extended
