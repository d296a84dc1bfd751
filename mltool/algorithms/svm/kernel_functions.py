"""The kernel functions of a support vector machine, as matrix products."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Array, Floats
from mltool.encoders.distances import Distances

KernelKind: TypeAlias = Literal["rbf", "polynomial", "linear"]

LARGEST = 1e120  # A product of two stays finite.


class SvmKernel(Struct, frozen=True, forbid_unknown_fields=True):
    """A kernel function with its parameters."""

    kind: KernelKind = field(name="shape")
    gamma: float
    degree: int
    offset: float  # The polynomial kernel's constant term, `coef0` in LIBSVM.

    def prepared(self, points: Floats, precision: type = np.float64) -> Array:
        """Points in the form that the function from `against` takes."""
        if self.kind == "rbf":
            return -Distances(points[:0], precision).lifted(points * self.gamma**0.5)
        return points * self.gamma if self.kind == "polynomial" else points

    def against(self, others: Floats, precision: type = np.float64) -> Callable[[Array], Array]:
        """A function from prepared points to their kernel matrix, which has a column for each of `others`."""
        if self.kind == "linear":
            return lambda prepared: (prepared @ others.T).clip(-LARGEST, LARGEST)
        if self.kind == "polynomial":
            return lambda prepared: self._power(prepared @ others.T + self.offset)
        distances = Distances(others * self.gamma**0.5, precision)

        def rbf(prepared: Array) -> Array:
            exponents = distances.products(prepared)
            if precision is np.float64:  # Single precision is used only where rounding is known to be small.
                exponents.clip(-700, 0, out=exponents)
            return np.exp(exponents, out=exponents)

        return rbf

    def _power(self, bases: Floats) -> Floats:
        """Raise to the degree by multiplying, which is many times faster than `**`."""
        limit = LARGEST ** (1 / self.degree)
        powers = bases.clip(-limit, limit, out=bases).copy()
        for _ in range(self.degree - 1):
            powers *= bases
        return powers
