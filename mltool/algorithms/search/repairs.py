"""Moves that bring points back to their constraints, where chance alone would rarely find the way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask, blocks
from mltool.kernels.packing import repack

NEWTON_STEPS = 8
MOST_GENES_FOR_OWN_SLOPES = 20
SWAPS = 3


def onto_equalities(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """Newton's shortest steps in these genes, towards where every residual is zero."""
    points, rows = points.copy(), np.arange(len(points))
    for step in range(NEWTON_STEPS):
        misses = residuals(points[rows])
        is_off = np.isfinite(misses).all(axis=1) & (np.abs(misses).max(axis=1) > 1e-12)
        rows, misses = rows[is_off], misses[is_off]
        if not len(rows):
            break
        # With many genes, one point's slopes serve for all. That is exact for linear constraints.
        slopes = _slopes(points[rows if len(genes) <= MOST_GENES_FOR_OWN_SLOPES else rows[:1]], genes, residuals)
        moving = points[np.ix_(rows, genes)]
        slopes = slopes * ((step == 0) | ((moving > 0) & (moving < 1)))[:, :, None]
        products = slopes.transpose(0, 2, 1) @ slopes
        products += np.eye(misses.shape[1]) * (1e-12 * products + 1e-100)
        moves = (slopes @ np.linalg.solve(products, misses[:, :, None]))[:, :, 0]
        points[np.ix_(rows, genes)] = np.clip(moving - np.nan_to_num(moves), 0, 1)
    return points


def _slopes(points: Floats, genes: Ints, residuals: Callable[[Floats], Floats]) -> Floats:
    """Of each residual in each gene at each point."""
    steps = np.where(points[:, genes] > 0.5, -(2.0**-26), 2.0**-26)
    moved = np.repeat(points[:, None], len(genes) + 1, axis=1)
    moved[:, np.arange(len(genes)), genes] += steps
    found = residuals(moved.reshape(-1, points.shape[1])).reshape(*moved.shape[:2], -1)
    return np.clip(np.nan_to_num((found[:, :-1] - found[:, -1:]) / steps[:, :, None]), -1e100, 1e100)


class Knapsack(NamedTuple):
    """A selection whose cost and limits are sums over its items, restated so that every item is a gain."""

    order: Ints  # The items from the best buy to the worst, as are the other fields.
    inverted: Mask  # Items for which the gain is in leaving them out.
    gains: Floats
    loads: Floats
    empty: Floats  # The excess over each limit with no gain taken.

    @classmethod
    def fit(cls, items: int, measure: Callable[[Mask], Floats]) -> "Knapsack | None":
        """`measure` gives each selection's cost and its excess over each limit. None unless these are sums."""
        base = measure(np.zeros((1, items), bool))[0]
        probes = np.random.default_rng(0).random((20, items)) < np.linspace(0.05, 1, 20)[:, None]
        if not np.isfinite(base).all():
            return None
        alone = [measure(np.arange(items)[rows, None] == np.arange(items)) for rows in blocks(items, 256)]
        effects = np.concatenate(alone) - base
        sizes = np.abs(effects).sum(axis=0) + np.abs(base)
        if (
            not np.isfinite(sizes).all()
            or not (np.abs(probes @ effects + base - measure(probes)) <= 1e-8 * sizes).all()
        ):
            return None
        effects, base = (part / np.where(sizes > 0, sizes, 1) for part in (effects, base))
        inverted = effects[:, 0] > 0
        empty = base[1:] + inverted @ effects[:, 1:]
        effects = np.where(inverted[:, None], -effects, effects)
        gains, loads = -effects[:, 0], effects[:, 1:]
        order = np.argsort(-gains / np.maximum(loads @ _prices(gains, loads, empty), 1e-200), kind="stable")
        return cls(order, inverted[order], gains[order], np.ascontiguousarray(loads[order]), empty)

    def repaired(self, selections: Mask) -> Mask:
        taken = np.ascontiguousarray(selections[:, self.order] ^ self.inverted)
        repack(self.gains, self.loads, self.empty, SWAPS, taken)
        repaired = np.empty_like(taken)
        repaired[:, self.order] = taken ^ self.inverted
        return repaired


def _prices(gains: Floats, loads: Floats, empty: Floats) -> Floats:
    """What a unit of each limit is worth: a price rises while the items worth buying would break its limit."""
    prices = np.ones(len(empty))
    for step in range(300):
        excess = empty + (gains > loads @ prices) @ loads
        prices *= np.exp(np.sign(excess) * 0.5 * 0.98**step)
    return prices
