"""Help for a search over selections whose cost and limits are sums over the items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask, blocks
from mltool.kernels.packing import explore, repack

SWAPS = 3
BRANCH_STEPS = 20_000_000
CORE = 200  # How many items round the last greedy choice a first generation varies.


class Knapsack(NamedTuple):
    """The problem restated so that taking an item is always a gain. Only items in doubt are searched."""

    inverted: Mask  # Of all items: those for which the gain is in leaving them out.
    settled: Mask  # Of all items: those that every best selection takes.
    open_items: Ints  # From the best buy to the worst, as are the next three.
    gains: Floats
    loads: Floats
    leader: Mask  # The best selection known before the search.
    empty: Floats  # The excess over each limit with no open item taken.

    @classmethod
    def fit(cls, items: int, measure: Callable[[Mask], Floats]) -> "Knapsack | None":
        """`measure` gives each selection's cost and its excess over each limit. None if an item's is undefined."""
        alone = [measure(np.arange(-1, items)[rows, None] == np.arange(items)) for rows in blocks(items + 1, 64)]
        if not np.isfinite(measures := np.concatenate(alone)).all():
            return None
        base, effects = measures[0], measures[1:] - measures[0]
        sizes = np.abs(effects).sum(axis=0) + np.abs(base) + 1e-200
        base, effects = base / sizes, effects / sizes
        inverted = effects[:, 0] > 0
        empty = base[1:] + inverted @ effects[:, 1:]
        effects = np.where(inverted[:, None], -effects, effects)
        gains, loads = -effects[:, 0], effects[:, 1:]
        prices = _prices(gains, loads, empty)
        order = np.argsort(-gains / np.maximum(loads @ prices, 1e-200), kind="stable")
        nothing = np.zeros(items, bool)
        whole = cls(inverted, nothing, order, gains[order], np.ascontiguousarray(loads[order]), nothing, empty)
        return whole._narrowed(prices)

    def _narrowed(self, prices: Floats) -> "Knapsack":
        """The prices bound what any selection gains. An item is settled if going against its price would
        bring that bound below the leader's gain."""
        profits = self.gains - self.loads @ prices
        bound = float(np.maximum(profits, 0).sum() - prices @ self.empty)
        leader = self._leader(profits, bound)
        in_doubt = np.abs(profits) <= max(bound - self._gain(leader) + 1e-9, np.abs(profits).min())
        taken, settled = ~in_doubt & (profits > 0), self.settled.copy()
        settled[self.open_items[taken]] = True
        rest = (self.open_items[in_doubt], self.gains[in_doubt], self.loads[in_doubt], leader[in_doubt])
        return Knapsack(self.inverted, settled, *rest, self.empty + taken @ self.loads)

    def _gain(self, taken: Mask) -> float:
        return float(taken @ self.gains) if (self.empty + taken @ self.loads <= 0).all() else -np.inf

    def _leader(self, profits: Floats, bound: float) -> Mask:
        """The greedy selection, or a better one near the items that are worth their price."""
        [greedy], worthwhile = self.repaired(np.zeros((1, len(profits)), bool)), profits > 0
        order, effects = np.abs(profits).argsort(kind="stable"), np.column_stack([self.gains, self.loads])
        start = worthwhile @ effects + np.append(0, self.empty)
        changes, flipped = np.where(worthwhile[:, None], -effects, effects)[order], np.zeros(len(order), bool)
        found = explore(np.abs(profits)[order], changes, start, bound, self._gain(greedy), BRANCH_STEPS, flipped)
        return max(worthwhile ^ flipped[order.argsort()] if found else greedy, worthwhile, key=self._gain)

    def repaired(self, taken: Mask) -> Mask:
        """In place."""
        repack(self.gains, self.loads, self.empty, SWAPS, taken)
        return taken

    def openers(self, noise: Floats) -> Mask:
        """The leader, and the best buys with more and more chance in it round the place where they stop fitting."""
        places = np.arange(len(self.gains)) + np.linspace(0, CORE, len(noise))[1:, None] * (noise[1:] - 0.5)
        return np.vstack([self.leader, places < self.leader.sum()])

    def chosen(self, taken: Mask) -> Mask:
        """From open items taken to the user's items chosen."""
        everything = np.tile(self.settled, (len(taken), 1))
        everything[:, self.open_items] = taken
        return everything ^ self.inverted


def _prices(gains: Floats, loads: Floats, empty: Floats) -> Floats:
    """What a unit of each limit is worth: a price rises while the items worth buying would break its limit."""
    prices = np.ones(len(empty))
    for step in range(500):
        excess = empty + (gains > loads @ prices) @ loads
        prices *= np.exp(np.sign(excess) * 0.5 * 0.98**step)
    return prices
