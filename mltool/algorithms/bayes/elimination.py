"""Exact inference in a belief network by variable elimination (Zhang and Poole, 1994), for many rows at once."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mltool.core.arrays import Codes, Floats, Ints, Mask

BATCH_CELLS = 200_000


class Factor(NamedTuple):
    """A table over some nodes, for each of a batch of rows."""

    nodes: list[int]  # Ascending.
    values: Floats  # An axis for each node, and a last one for the rows.

    def __mul__(self, other: "Factor") -> "Factor":  # type: ignore[override]
        nodes = sorted({*self.nodes, *other.nodes})
        values = self._spread(nodes) * other._spread(nodes)
        # Each row is rescaled, since a long product would fall to zero.
        return Factor(nodes, values / values.reshape(-1, values.shape[-1]).max(axis=0))

    def _spread(self, nodes: list[int]) -> Floats:
        return self.values[tuple(slice(None) if node in self.nodes else None for node in nodes)]

    def without(self, node: int) -> "Factor":
        """The factor with one node summed out (marginalised)."""
        return Factor([other for other in self.nodes if other != node], self.values.sum(axis=self.nodes.index(node)))


def moral_graph(families: Sequence[Sequence[int]]) -> Mask:
    """Which nodes share a family: the moral graph."""
    links = np.eye(len(families), dtype=bool)
    for family in families:
        links[np.ix_(family, family)] = True
    return links


def elimination_order(families: Sequence[Sequence[int]], sizes: Ints) -> dict[int, Mask]:
    """An order in which to sum out every node but the last, with the nodes of the table that each step makes."""
    links = moral_graph(families)
    steps = {}
    logs = np.log(sizes)
    left = list(range(len(sizes) - 1))
    while left:
        node = left.pop(int((links[left] @ logs).argmin()))
        steps[node] = clique = links[node].copy()
        links |= np.outer(clique, clique)
        links[:, node] = False
    return steps


def largest_table(families: Sequence[Sequence[int]], sizes: Ints) -> int:
    """The cells that inference needs for a row with nothing but missing values."""
    return max((math.prod(sizes[clique].tolist()) for clique in elimination_order(families, sizes).values()), default=1)


class VariableElimination:
    """Computes the posterior of a network's last node.

    A family is a node's parents and then the node itself, as are the axes of its table.
    """

    def __init__(self, families: Sequence[list[int]], tables: Sequence[Floats]) -> None:
        self._families = families
        self._tables = tables
        self._target = len(tables) - 1
        self._sizes = np.array([table.shape[-1] for table in tables])
        self._links = moral_graph(families).astype(np.float32)
        self._plan = elimination_order(families, self._sizes)
        self._cliques = np.array([*self._plan.values(), np.arange(len(tables)) == self._target])

    def posterior(self, codes: Codes) -> Floats:
        """The probability of each category of the last node, given the others' codes with -1 for a missing value."""
        codes = np.vstack([codes, np.full((1, codes.shape[1]), -1, np.int32)])
        hidden = self._hidden(codes < 0)
        result = np.empty((self._sizes[-1], codes.shape[1]))
        # Rows with like missing values are batched, and a batch is halved until its tables are small.
        batches = [np.lexsort(np.packbits(hidden, axis=0))] if codes.size else []
        while batches:
            rows = batches.pop()
            summed = np.asarray(hidden[:, rows].any(axis=1))
            cells = np.exp((self._cliques[:, summed] @ np.log(self._sizes[summed])).max())
            if len(rows) > 1 and cells * len(rows) > BATCH_CELLS:
                batches += np.array_split(rows, 2)
            else:
                result[:, rows] = self._eliminate(codes[:, rows], summed)
        return result / result.sum(axis=0)

    def _hidden(self, missing: Mask) -> Mask:
        """The missing values that a chain of missing values links to the target.

        Known values shield it from the rest.
        """
        hidden = np.zeros(missing.shape, bool)
        hidden[self._target] = True
        while (grown := missing & (self._links @ hidden > 0)).sum() > hidden.sum():
            hidden = grown
        return hidden

    def _eliminate(self, codes: Codes, summed: Mask) -> Floats:
        factors = [
            self._factor(family, table, codes, summed)
            for family, table in zip(self._families, self._tables, strict=True)
            if summed[family].any()
        ]
        for node in (node for node in self._plan if summed[node]):
            possible = (codes[node] < 0) | (codes[node] == np.arange(self._sizes[node])[:, None])
            touching = [factor for factor in factors if node in factor.nodes]
            factors = [factor for factor in factors if node not in factor.nodes]
            factors.append(reduce(Factor.__mul__, touching, Factor([node], possible * 1.0)).without(node))
        return reduce(Factor.__mul__, factors).values

    @staticmethod
    def _factor(family: list[int], table: Floats, codes: Codes, summed: Mask) -> Factor:
        """A missing value that is not summed is shielded, so the last category, which -1 picks, does as well as any."""
        free = sorted(node for node in family if summed[node])
        non_missing_counts = [node for node in family if not summed[node]]
        table = table.transpose([family.index(node) for node in free + non_missing_counts])
        return Factor(free, table[(..., *codes[non_missing_counts])] if non_missing_counts else table[..., None])
