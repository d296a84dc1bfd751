"""Which points are best when there are several objectives."""

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.searcher import Population
from mltool.kernels.fronts import rank_fronts, thin


def pareto_ranks(scored: Population) -> Ints:
    """0 for the points that no other beats, 1 for those that only these beat, and so on."""
    order = np.lexsort((*scored.values.T[::-1], scored.violations))
    sorted_ranks, ranks = np.zeros(len(scored), np.int64), np.zeros(len(scored), np.int64)
    rank_fronts(np.ascontiguousarray(scored.values[order]), scored.violations[order], sorted_ranks)
    ranks[order] = sorted_ranks
    return ranks


def scaled(values: Floats) -> Floats:
    """Each objective from 0 at its best to 1 at its worst."""
    values = np.clip(values, -1e300, 1e300)
    spans = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(spans > 0, spans, 1)


def loneliest_first(values: Floats, keep: int) -> Ints:
    """The rows of one front, in an order whose first `keep` are spread evenly."""
    crowding, values = np.empty(len(values)), np.ascontiguousarray(scaled(values))
    thin(values, np.ascontiguousarray(values.T.argsort(axis=1, kind="stable")), keep, crowding)
    return np.argsort(-crowding, kind="stable")


def front_of(scored: Population, most: int) -> Population:
    """In the order of the first objective."""
    rows = np.flatnonzero(pareto_ranks(scored) == 0)
    if len(rows) > most:
        rows = rows[loneliest_first(scored.values[rows], most)[:most]]
    return scored.take(rows).best(most)
