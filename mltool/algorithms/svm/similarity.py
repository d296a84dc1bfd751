"""The kernel functions of a support vector machine, as matrix products."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.core.arrays import Array, Floats
from mltool.encoders.distances import Distances

Shape: TypeAlias = Literal["rbf", "polynomial", "linear"]

LARGEST = 1e120  # A product of two stays finite.


class Similarity(Struct, frozen=True, forbid_unknown_fields=True):
    shape: Shape
    gamma: float
    degree: int
    offset: float

    def prepared(self, points: Floats, precision: type = np.float64) -> Array:
        """Points in the form that the function from `to` takes."""
        if self.shape == "rbf":
            return -Distances(points[:0], precision).lifted(points * self.gamma**0.5)
        return points * self.gamma if self.shape == "polynomial" else points

    def to(self, others: Floats, precision: type = np.float64) -> Callable[[Array], Array]:
        """From prepared points to a matrix with a row for each, and a column for each of the others."""
        if self.shape == "linear":
            return lambda prepared: (prepared @ others.T).clip(-LARGEST, LARGEST)
        if self.shape == "polynomial":
            return lambda prepared: self._power(prepared @ others.T + self.offset)
        distances = Distances(others * self.gamma**0.5, precision)

        def bell(prepared: Array) -> Array:
            exponents = distances.products(prepared)
            if precision is np.float64:  # Single precision is used only where rounding is known to be small.
                exponents.clip(-700, 0, out=exponents)
            return np.exp(exponents, out=exponents)

        return bell

    def _power(self, bases: Floats) -> Floats:
        """By multiplying, which is many times faster than `**`."""
        limit = LARGEST ** (1 / self.degree)
        powers = bases.clip(-limit, limit, out=bases).copy()
        for _ in range(self.degree - 1):
            powers *= bases
        return powers
