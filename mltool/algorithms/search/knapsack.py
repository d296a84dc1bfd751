"""Reduction and repair for the multidimensional knapsack problem, in which cost and limits are sums over the items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask, blocks
from mltool.kernels.packing import repack

SWAPS = 3
CORE = 200  # How many items round the last greedy choice a first generation varies.


class Knapsack(NamedTuple):
    """The problem restated so that taking an item is always a gain. Only items in doubt are searched."""

    inverted: Mask  # Of all items: those for which the gain is in leaving them out.
    fixed: Mask  # Of all items: those that every best selection takes.
    open_items: Ints  # The items still to decide, from the most efficient to the least, as are the next two.
    gains: Floats
    loads: Floats  # What each item uses of each limit.
    base_excess: Floats  # The excess over each limit with no open item taken.
    multipliers: Floats  # The Lagrange multiplier of each limit.

    @classmethod
    def fit(cls, items: int, measure: Callable[[Mask], Floats]) -> "Knapsack | None":
        """The problem with every item open, or None if an item's cost or load is undefined.

        `measure` gives each selection's cost and its excess over each limit.
        """
        alone = [measure(np.arange(-1, items)[rows, None] == np.arange(items)) for rows in blocks(items + 1, 64)]
        if not np.isfinite(measures := np.concatenate(alone)).all():
            return None
        base = measures[0]
        contributions = measures[1:] - measures[0]
        sizes = np.abs(contributions).sum(axis=0) + np.abs(base) + 1e-200
        base = base / sizes
        contributions = contributions / sizes
        inverted = contributions[:, 0] > 0
        base_excess = base[1:] + inverted @ contributions[:, 1:]
        contributions = np.where(inverted[:, None], -contributions, contributions)
        gains = -contributions[:, 0]
        loads = contributions[:, 1:]
        multipliers = _lagrange_multipliers(gains, loads, base_excess)
        order = np.argsort(-gains / np.maximum(loads @ multipliers, 1e-200), kind="stable")
        return cls(
            inverted=inverted,
            fixed=np.zeros(items, bool),
            open_items=order,
            gains=gains[order],
            loads=np.ascontiguousarray(loads[order]),
            base_excess=base_excess,
            multipliers=multipliers,
        )

    def core(self, size: int | None = None) -> "Knapsack":
        """The problem with some items fixed by their reduced costs, leaving the `size` that are most in doubt.

        The multipliers give a Lagrangian bound on any selection's gain. With no `size`, an item is fixed if going
        against its reduced profit would bring that bound below the gain of a known selection.
        """
        reduced_profits = self.gains - self.loads @ self.multipliers
        bound = float(np.maximum(reduced_profits, 0).sum() - self.multipliers @ self.base_excess)
        known = max(self._gain(self._greedy()), self._gain(reduced_profits > 0))
        certainties = np.abs(reduced_profits)
        threshold = np.sort(certainties)[:size][-1] if size else max(bound - known + 1e-9, certainties.min())
        in_doubt = certainties <= threshold
        taken = ~in_doubt & (reduced_profits > 0)
        fixed = self.fixed.copy()
        fixed[self.open_items[taken]] = True
        return self._replace(
            fixed=fixed,
            open_items=self.open_items[in_doubt],
            gains=self.gains[in_doubt],
            loads=self.loads[in_doubt],
            base_excess=self.base_excess + taken @ self.loads,
        )

    def _gain(self, taken: Mask) -> float:
        """A selection's total gain, or minus infinity if it is infeasible."""
        return float(taken @ self.gains) if (self.base_excess + taken @ self.loads <= 0).all() else -np.inf

    def _greedy(self) -> Mask:
        return self.repaired(np.zeros((1, len(self.gains)), bool))[0]

    def repaired(self, taken: Mask) -> Mask:
        """The selections, made feasible and improved by swaps, in place."""
        repack(self.gains, self.loads, self.base_excess, SWAPS, taken)
        return taken

    def initial_population(self, noise: Floats) -> Mask:
        """A first generation: the greedy selection, and others with more and more noise round the break item."""
        positions = np.arange(len(self.gains)) + np.linspace(0, CORE, len(noise))[1:, None] * (noise[1:] - 0.5)
        greedy = self._greedy()
        return np.vstack([greedy, positions < greedy.sum()])

    def chosen(self, taken: Mask) -> Mask:
        """The user's items that are chosen, given the open items that are taken."""
        everything = np.tile(self.fixed, (len(taken), 1))
        everything[:, self.open_items] = taken
        return everything ^ self.inverted


def _lagrange_multipliers(gains: Floats, loads: Floats, base_excess: Floats) -> Floats:
    """The limits' Lagrange multipliers, by subgradient steps: one rises while the profitable items break its limit."""
    multipliers = np.ones(len(base_excess))
    for step in range(500):
        excess = base_excess + (gains > loads @ multipliers) @ loads
        multipliers *= np.exp(np.sign(excess) * 0.5 * 0.98**step)
    return multipliers
