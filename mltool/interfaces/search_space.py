"""The search space of an optimiser. A point is a row of genes in [0, 1], whatever they stand for."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from mltool.core.arrays import Floats, Ints, Mask


class Cities(Struct, frozen=True):
    """The distances of a travelling salesman problem."""

    metric: int  # One of those in kernels/distances.py.
    places: Floats  # Three coordinates for each city, or its distance to every other.
    neighbours: Ints  # Each city's nearest, the nearest first.
    reach: Floats  # The distances to them.


class SearchSpace(Struct, frozen=True):
    """The kind of each gene: real, integer, categorical, or part of a permutation."""

    cardinalities: Ints  # Each gene's cardinality: its values split [0, 1] equally. 0 for a real number.
    unordered: Mask  # Categorical genes, whose neighbouring values are no more alike than any others.
    permutations: list[slice] = field(default_factory=list)  # Runs of random keys, whose sorted order is the value.
    cities: Cities | None = None

    @classmethod
    def of_bits(cls, count: int) -> "SearchSpace":
        """The space of `count` yes-or-no genes."""
        return cls(np.full(count, 2), np.ones(count, bool))

    @classmethod
    def of_permutation(cls, count: int, cities: Cities | None = None) -> "SearchSpace":
        """The space of the orderings of `count` items."""
        return cls(np.full(count, count), np.zeros(count, bool), [slice(0, count)], cities)

    @property
    def width(self) -> int:
        """The number of genes."""
        return len(self.cardinalities)

    @property
    def single(self) -> Mask:
        """The genes that belong to no permutation."""
        mask = np.ones(self.width, bool)
        for genes in self.permutations:
            mask[genes] = False
        return mask

    @property
    def size(self) -> float:
        """How many different points there are."""
        if not self.cardinalities.all():
            return math.inf
        factors = self.cardinalities.astype(float)
        for genes in self.permutations:
            factors[genes] = np.arange(1, genes.stop - genes.start + 1)
        return math.prod(factors.tolist())

    def sample(self, count: int, random: "np.random.Generator") -> Floats:
        """`count` random points in a Latin hypercube, so that every gene covers its range evenly."""
        strata = random.permuted(np.tile(np.arange(count)[:, None], self.width), axis=0)
        return (strata + random.random(strata.shape)) / count

    def decode(self, points: Floats) -> Floats:
        """The points' values: indices for discrete genes, and item numbers for permutations. Reals stay as they are."""
        if not self.cardinalities.any():
            return points
        values = np.where(
            self.cardinalities > 0, np.minimum(np.floor(points * self.cardinalities), self.cardinalities - 1), points
        )
        for genes in self.permutations:
            values[:, genes] = points[:, genes].argsort(axis=1)
        return values

    def encode(self, values: Floats | Ints | Mask) -> Floats:
        """The reverse of `decode`, with each discrete gene in the middle of its value's part of [0, 1]."""
        placed = values.astype(float)
        for genes in self.permutations:
            np.put_along_axis(placed[:, genes], values[:, genes].astype(np.int64), np.arange(len(placed.T[genes])), 1)
        return np.where(self.cardinalities > 0, (placed + 0.5) / np.maximum(self.cardinalities, 1), placed)


def joined_spaces(spaces: Sequence[SearchSpace]) -> SearchSpace:
    """One space with the genes of all these, in order."""
    permutations = []
    offset = 0
    for space in spaces:
        permutations += [slice(offset + genes.start, offset + genes.stop) for genes in space.permutations]
        offset += space.width
    cardinalities, unordered = zip(*((space.cardinalities, space.unordered) for space in spaces), strict=True)
    return SearchSpace(np.concatenate(cardinalities), np.concatenate(unordered), permutations)
