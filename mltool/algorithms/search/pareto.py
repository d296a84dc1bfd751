"""Pareto fronts: which points are best when there are several objectives."""

import numpy as np

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.searcher import Population
from mltool.kernels.fronts import rank_fronts, thin


def pareto_ranks(scored: Population) -> Ints:
    """Each point's non-domination rank: 0 if no other dominates it, 1 if only those do, and so on."""
    order = np.lexsort((*scored.values.T[::-1], scored.violations))
    sorted_ranks = np.zeros(len(scored), np.int64)
    ranks = np.zeros(len(scored), np.int64)
    rank_fronts(np.ascontiguousarray(scored.values[order]), scored.violations[order], sorted_ranks)
    ranks[order] = sorted_ranks
    return ranks


def scaled(values: Floats) -> Floats:
    """The values, with each objective scaled from 0 at its best to 1 at its worst."""
    values = np.clip(values, -1e300, 1e300)
    spans = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(spans > 0, spans, 1)


def least_crowded_first(values: Floats, keep: int) -> Ints:
    """The rows of one front by falling crowding distance, so that the first `keep` are spread evenly."""
    crowding = np.empty(len(values))
    values = np.ascontiguousarray(scaled(values))
    thin(values, np.ascontiguousarray(values.T.argsort(axis=1, kind="stable")), keep, crowding)
    return np.argsort(-crowding, kind="stable")


def pareto_front(scored: Population, most: int) -> Population:
    """At most `most` points of the Pareto front, in the order of the first objective."""
    rows = np.flatnonzero(pareto_ranks(scored) == 0)
    if len(rows) > most:
        rows = rows[least_crowded_first(scored.values[rows], most)[:most]]
    return scored.take(rows).best(most)
