"""Crossover and mutation for every kind of gene, on a whole generation at once."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mltool.core.arrays import Floats, Ints, Mask
from mltool.interfaces.search_space import SearchSpace
from mltool.interfaces.searcher import Random, Searcher

# Distribution indices (eta). Larger ones keep children nearer to their parents.
SBX_INDEX = 15
MUTATION_INDEX = 20


class GeneticOperators(Searcher, frozen=True):
    """The crossover and mutation that `ga` and `nsga2` share."""

    crossover: Annotated[
        Literal["sbx", "uniform", "one-point", "two-point"],
        Meta(description="How parents' genes mix; sbx is uniform, and also blends numbers"),
    ] = "sbx"
    crossover_rate: Annotated[float, Meta(ge=0, le=1, description="Share of children that have two parents")] = 0.9
    mutation_rate: (
        Annotated[float, Meta(ge=0, le=1, description="Probability that a gene mutates; auto is one gene a child")]
        | None
    ) = None

    def breed(self, space: SearchSpace, mothers: Floats, fathers: Floats, random: Random) -> Floats:
        """A child of each mother and father, by crossover and then mutation."""
        mated = random.random((len(mothers), 1)) < self.crossover_rate
        paternal = _crossover_mask(self.crossover, mothers.shape, random) & mated
        children = np.where(paternal, fathers, mothers)
        if self.crossover == "sbx" and (blended := space.single & ~space.unordered).any():
            children = np.where(blended, _simulated_binary_crossover(mothers, fathers, paternal, random), children)
        for genes in space.permutations:
            scheme = "two-point" if self.crossover == "sbx" else self.crossover
            mask = _crossover_mask(scheme, mothers[:, genes].shape, random) & mated
            orders = _order_crossover(mothers[:, genes].argsort(axis=1), fathers[:, genes].argsort(axis=1), mask)
            children[:, genes] = SearchSpace.of_permutation(orders.shape[1]).encode(orders)
        rate = min(0.5, 1 / space.width) if self.mutation_rate is None else self.mutation_rate
        mutating = (random.random(children.shape, np.float32) < rate) & (space.cardinalities == 0)
        children[mutating] = np.clip(children[mutating] + _polynomial_mutation(int(mutating.sum()), random), 0, 1)
        return mutate_discrete(space, children, rate, random) if space.cardinalities.any() else children


def _segments(shape: tuple[int, ...], random: Random) -> tuple[Ints, Ints]:
    """The first and the last gene of a random segment in each row."""
    first, last = np.sort(random.integers(shape[1], size=(2, shape[0], 1)), axis=0)
    return first, last


def _crossover_mask(scheme: str, shape: tuple[int, ...], random: Random) -> Mask:
    """Which genes each child takes from its father."""
    genes = np.arange(shape[1])
    if scheme == "one-point":
        return genes >= random.integers(1, max(2, shape[1]), size=(shape[0], 1))
    if scheme == "two-point":
        first, last = _segments(shape, random)
        return (first <= genes) & (genes <= last)
    return random.random(shape, np.float32) < 0.5


def _simulated_binary_crossover(mothers: Floats, fathers: Floats, genes: Mask, random: Random) -> Floats:
    """Simulated binary crossover (Deb and Agrawal, 1995): each of these genes lands near either parent's."""
    count = int(genes.sum())
    children = mothers.copy()
    inward, side = random.integers(2, size=(2, count)) * 2 - 1
    spread = side * (1 - random.random(count)) ** (inward / (SBX_INDEX + 1))
    one = mothers[genes]
    other = fathers[genes]
    children[genes] = np.clip((one + other + spread * (one - other)) / 2, 0, 1)
    return children


def _order_crossover(mothers: Ints, fathers: Ints, paternal: Mask) -> Ints:
    """Order crossover: the masked positions get the father's items, and the others follow in the mother's order."""
    is_placed = np.zeros(mothers.shape, bool)
    np.put_along_axis(is_placed, fathers, paternal, axis=1)
    children = fathers.copy()
    children[~paternal] = mothers[~np.take_along_axis(is_placed, mothers, axis=1)]
    return children


def _polynomial_mutation(count: int, random: Random) -> Floats:
    """Polynomial mutation: mostly small steps, and now and then a large one."""
    draws = random.uniform(-1, 1, count)
    return np.sign(draws) * (1 - np.abs(draws) ** (1 / (MUTATION_INDEX + 1)))


def mutate_discrete(space: SearchSpace, points: Floats, rate: float, random: Random) -> Floats:
    """The points with their discrete genes mutated.

    A category becomes any other, an integer moves by one or more, and a permutation is rearranged once.
    """
    values = space.decode(points)
    rows, genes = np.nonzero(
        (random.random(values.shape, np.float32) < rate) & (space.cardinalities > 1) & space.single
    )
    cardinalities = space.cardinalities[genes]
    old = values[rows, genes]
    steps = _polynomial_mutation(len(rows), random) * cardinalities
    nearby = np.clip(old + np.sign(steps) * np.ceil(np.abs(steps)), 0, cardinalities - 1)
    values[rows, genes] = np.where(
        space.unordered[genes], (old + random.integers(1, cardinalities)) % cardinalities, nearby
    )
    for block in space.permutations:
        orders = values[:, block]
        mutating = random.random((len(orders), 1)) < 1 - (1 - rate) ** orders.shape[1]
        values[:, block] = np.where(mutating, _rearranged(orders, random), orders)
    return space.encode(values)


def _rearranged(orders: Floats, random: Random) -> Floats:
    """Each permutation after one inversion, swap or insertion, since each suits another kind of problem."""
    positions = np.arange(orders.shape[1])
    first, last = _segments(orders.shape, random)
    mirrored = first + last - positions
    swapped = np.where((positions == first) | (positions == last), mirrored, positions)
    rotated = [first + (positions - first + shift) % (last - first + 1) for shift in (1, -1)]
    sources = np.choose(random.integers(4, size=first.shape), [mirrored, swapped, *rotated])
    return np.take_along_axis(orders, np.where((first <= positions) & (positions <= last), sources, positions), axis=1)
