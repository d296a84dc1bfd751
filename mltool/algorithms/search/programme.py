"""A mixed-integer linear programme, and the restatements of it that a solver needs."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy import sparse

from mltool.core.arrays import Floats, Mask
from mltool.core.constraints import EQUALITY_TOLERANCE, ROUNDING

STRICT_MARGIN = 1e-8  # How far inside `<` a point must be, in units of the row's typical coefficient.


class Programme(Struct, frozen=True, kw_only=True):
    """Minimise `costs @ x`, subject to `matrix @ x <= limits` and `low <= x <= high`. An equality is two rows."""

    costs: Floats
    low: Floats
    high: Floats
    is_integer: Mask
    matrix: sparse.csr_array
    limits: Floats
    is_equality: Mask  # Of each row.

    @property
    def units(self) -> Floats:
        """The unit in which a solver should see each variable, so that a tiny range is not lost in its tolerance."""
        reach = np.maximum(np.abs(self.low), np.abs(self.high))
        return power_of_two(np.where(reach > 0, np.minimum(reach, 1), 1))

    def coefficient_ranges(self) -> tuple[Floats, Floats]:
        """The smallest and the largest magnitude among each row's coefficients, in `units`. An empty row has 1."""
        magnitudes = np.abs(self.matrix.data) * self.units[self.matrix.indices]
        is_filled = np.diff(self.matrix.indptr) > 0
        starts = self.matrix.indptr[:-1][is_filled]
        smallest, largest = np.ones((2, len(self.limits)))
        smallest[is_filled] = np.minimum.reduceat(magnitudes, starts)
        largest[is_filled] = np.maximum.reduceat(magnitudes, starts)
        return smallest, largest

    @property
    def row_scales(self) -> Floats:
        """Each row's typical coefficient."""
        smallest, largest = self.coefficient_ranges()
        return power_of_two(np.sqrt(smallest) * np.sqrt(largest))

    def rounding(self, point: Floats) -> Floats:
        """How far rounding error may carry each row at this point."""
        return ROUNDING * (abs(self.matrix) @ np.abs(point) + np.abs(self.limits))

    def rows_met(self, point: Floats) -> Mask:
        """Whether each row holds at this point, but for rounding error."""
        return self.matrix @ point - self.limits <= self.rounding(point) + EQUALITY_TOLERANCE * self.is_equality

    def with_tolerances(self, is_strict: Mask) -> "Programme":
        """The programme with a margin inside these strict rows, and with the tolerance of `==` on integers.

        Real variables can meet an equality exactly, and so get no tolerance to exploit.
        """
        has_real = abs(self.matrix) @ ~self.is_integer > 0
        is_band = self.is_equality & ~has_real
        margins = is_strict * (STRICT_MARGIN * self.row_scales + 2 * ROUNDING * np.abs(self.limits))
        limits = self.limits - margins + EQUALITY_TOLERANCE * is_band
        return replace(self, limits=limits, is_equality=self.is_equality & has_real)

    def with_cardinality_cuts(self) -> "Programme":
        """The programme with a row for each knapsack row, which says how many of its items can fit at most.

        That excludes no solution, but spares most of the branching where values follow weights.
        """
        is_bit = self.is_integer & (self.low >= 0) & (self.high <= 1)
        is_knapsack = (abs(self.matrix) @ ~is_bit == 0) & ((self.matrix < 0).sum(axis=1) == 0)
        rows = self.matrix[is_knapsack]
        capacities = self.limits[is_knapsack] * (1 + 1e-9)
        weights = np.split(rows.data, rows.indptr[1:-1])
        most = [(np.sort(own).cumsum() <= capacity).sum() for own, capacity in zip(weights, capacities, strict=False)]
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, rows.sign()], format="csr"),
            limits=np.append(self.limits, most),
            is_equality=np.append(self.is_equality, np.zeros(len(most), bool)),
        )

    def tightened(self, point: Floats, share: float) -> "Programme":
        """The programme with its integers fixed at the point's, and inequalities tighter by a share of `rounding`."""
        can_move = ~self.is_equality & (abs(self.matrix) @ ~self.is_integer > 0)
        return replace(
            self,
            low=np.where(self.is_integer, point, self.low),
            high=np.where(self.is_integer, point, self.high),
            is_integer=np.zeros_like(self.is_integer),
            limits=self.limits - share * self.rounding(point) * can_move,
        )

    def shifted(self, origin: Floats) -> "Programme":
        """The programme in the variables' distances from a point."""
        last_bit = np.spacing(abs(self.matrix) @ np.abs(origin))
        limits = self.limits - self.matrix @ origin + 2 * last_bit
        return replace(self, low=self.low - origin, high=self.high - origin, limits=limits)

    def elastic(self) -> "Programme":
        """The programme of least total violation. After the variables come the violations, one for each row."""
        rows = len(self.limits)
        scales = self.row_scales
        return replace(
            self,
            costs=np.append(np.zeros_like(self.costs), scales),
            low=np.append(self.low, np.zeros(rows)),
            high=np.append(self.high, np.full(rows, np.inf)),
            is_integer=np.append(self.is_integer, np.zeros(rows, bool)),
            matrix=sparse.hstack([self.matrix, sparse.diags_array(-scales)], format="csr"),
        )


def power_of_two(values: Floats | float) -> Any:
    """The nearest powers of two, by which scaling is exact."""
    return np.exp2(np.rint(np.log2(values)))
