"""Help for a search over selections whose cost and limits are sums over the items."""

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
    settled: Mask  # Of all items: those that every best selection takes.
    open_items: Ints  # From the best buy to the worst, as are the next two.
    gains: Floats
    loads: Floats
    empty: Floats  # The excess over each limit with no open item taken.

    @classmethod
    def fit(cls, items: int, measure: Callable[[Mask], Floats]) -> "Knapsack | None":
        """`measure` gives each selection's cost and its excess over each limit. None unless these are sums."""
        if (sums := _as_sums(items, measure)) is None:
            return None
        base, effects = sums
        inverted = effects[:, 0] > 0
        empty = base[1:] + inverted @ effects[:, 1:]
        effects = np.where(inverted[:, None], -effects, effects)
        gains, loads = -effects[:, 0], effects[:, 1:]
        prices = _prices(gains, loads, empty)
        order = np.argsort(-gains / np.maximum(loads @ prices, 1e-200), kind="stable")
        whole = cls(inverted, np.zeros(items, bool), order, gains[order], np.ascontiguousarray(loads[order]), empty)
        return whole._narrowed(prices)

    def _narrowed(self, prices: Floats) -> "Knapsack":
        """The prices bound what any selection gains. An item is settled if going against its price would
        bring that bound below the greedy selection's gain."""
        [greedy] = self.repaired(np.zeros((1, len(self.gains)), bool))
        if (self.empty + greedy @ self.loads > 0).any():
            return self
        profits = self.gains - self.loads @ prices
        room = np.maximum(profits, 0).sum() - prices @ self.empty - greedy @ self.gains
        in_doubt = np.abs(profits) <= max(room + 1e-9, np.abs(profits).min())
        taken, settled = ~in_doubt & (profits > 0), self.settled.copy()
        settled[self.open_items[taken]] = True
        items, gains, loads = (part[in_doubt] for part in (self.open_items, self.gains, self.loads))
        return Knapsack(self.inverted, settled, items, gains, loads, self.empty + taken @ self.loads)

    def repaired(self, taken: Mask, swaps: int = SWAPS) -> Mask:
        """In place."""
        repack(self.gains, self.loads, self.empty, swaps, taken)
        return taken

    def near_greedy(self, noise: Floats) -> Mask:
        """The best buys, with more and more chance in it round the place where they stop fitting."""
        fitting = self.repaired(np.zeros((1, len(self.gains)), bool), 0).sum()
        return np.arange(len(self.gains)) + np.linspace(0, CORE, len(noise))[:, None] * (noise - 0.5) < fitting

    def chosen(self, taken: Mask) -> Mask:
        """From open items taken to the user's items chosen."""
        everything = np.tile(self.settled, (len(taken), 1))
        everything[:, self.open_items] = taken
        return everything ^ self.inverted


def _as_sums(items: int, measure: Callable[[Mask], Floats]) -> tuple[Floats, Floats] | None:
    """The measures of no item and each item's effect, scaled, if they add up to those of random selections."""
    base = measure(np.zeros((1, items), bool))[0]
    if not np.isfinite(base).all():
        return None
    alone = [measure(np.arange(items)[rows, None] == np.arange(items)) for rows in blocks(items, 64)]
    effects = np.concatenate(alone) - base
    sizes = np.abs(effects).sum(axis=0) + np.abs(base) + 1e-200
    probes = np.random.default_rng(0).random((40, items)) < np.linspace(0.025, 1, 40)[:, None]
    is_additive = np.isfinite(sizes).all() and (np.abs(probes @ effects + base - measure(probes)) <= 1e-8 * sizes).all()
    return (base / sizes, effects / sizes) if is_additive else None


def _prices(gains: Floats, loads: Floats, empty: Floats) -> Floats:
    """What a unit of each limit is worth: a price rises while the items worth buying would break its limit."""
    prices = np.ones(len(empty))
    for step in range(500):
        excess = empty + (gains > loads @ prices) @ loads
        prices *= np.exp(np.sign(excess) * 0.5 * 0.98**step)
    return prices
