"""The one routine for Euclidean distances. It is a matrix product, so points should lie around the origin."""

import numpy as np

from mltool.core.arrays import Floats, Ints, blocks

BLOCK_CELLS = 1 << 17  # A block of distances stays in cache.
FEWEST_ROWS = 32


def squared_lengths(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)


class Distances:
    """From any points to some fixed ones."""

    def __init__(self, others: Floats) -> None:
        # |a - b|² is the product of (a, 1, |a|²) and (-2b, |b|², 1).
        self._factors = np.column_stack([-2 * others, squared_lengths(others), np.ones(len(others))]).T

    def blocks(self, rows: int) -> list[slice]:
        """Stretches of rows of the right size for `squared`."""
        return blocks(rows, max(FEWEST_ROWS, BLOCK_CELLS // max(self._factors.shape)))

    def squared(self, points: Floats) -> Floats:
        """A row for each point, and a column for each fixed one."""
        products = self._products(points)
        return np.maximum(products, 0, out=products)

    def nearest(self, points: Floats) -> Ints:
        return np.concatenate([self._products(points[rows]).argmin(axis=1) for rows in self.blocks(len(points))])

    def _products(self, points: Floats) -> Floats:
        return np.column_stack([points, np.ones(len(points)), squared_lengths(points)]) @ self._factors
