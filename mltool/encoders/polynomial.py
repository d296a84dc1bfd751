"""The encoder that lets a linear method bend: the numbers' powers and products, and hinges at their quantiles."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from msgspec.structs import astuple

from mltool.core.arrays import Codes, Floats, spread_sample
from mltool.core.errors import DataError
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoder

MOST_PRODUCTS = 3000
SAMPLE_ROWS = 20_000


class PolynomialEncoder(Encoder, frozen=True, dict=True):
    """Powers are of standardised numbers: those of raw ones, such as years, are too alike to tell apart."""

    standardized: CompactLinearEncoder
    products: list[list[int]]  # The numbers that each multiplies, in order. It comes after its own factors.
    sizes: Floats  # For each power from 0, each number's root mean square.
    hinged: Codes  # The number of each hinge, which is zero up to its knot and rises from there.
    knots: Floats

    @classmethod
    def of(
        cls, standardized: CompactLinearEncoder, dataset: Dataset, degree: int, interactions: bool, knots: int = 0
    ) -> Self:
        numbers = standardized.encode(dataset).numbers
        distinct = np.array([_count_distinct(values, degree + 1) for values in numbers])
        products = list(islice(_products(distinct - 1, degree, interactions), len(numbers) + MOST_PRODUCTS + 1))
        if len(products) > len(numbers) + MOST_PRODUCTS:
            raise DataError(
                f"degree {degree} on {len(numbers):,} numbers makes more than {MOST_PRODUCTS:,} products. "
                "Use a lower `-s degree=`, or fewer --features."
            )
        sizes, powers = np.ones((degree + 1, len(numbers))), numbers * numbers
        for power in range(2, degree + 1):
            sizes[power] = np.sqrt(np.einsum("ij,ij->i", powers, powers) / len(dataset))
            powers *= numbers
        places = [_knots(values[spread_sample(len(dataset), SAMPLE_ROWS)], knots) for values in numbers]
        hinged = np.repeat(np.arange(len(numbers), dtype=np.int32), list(map(len, places)))
        return cls(standardized, products, np.where(sizes > 0, sizes, 1), hinged, np.concatenate([[], *places]))

    @cached_property
    def steps(self) -> list[tuple[int, int, float]]:
        """Each product past the plain numbers as an earlier one, times a number, times a factor."""
        places = {tuple(product): place for place, product in enumerate(self.products)}
        steps = []
        for *rest, last in self.products[len(self.standardized.scales) :]:
            power = rest.count(last)
            steps.append((places[tuple(rest)], last, self.sizes[power, last] / self.sizes[power + 1, last]))
        return steps

    def encode(self, dataset: Dataset) -> "PolynomialDesignMatrix":
        return PolynomialDesignMatrix(*astuple(self.standardized.encode(dataset)), curves=self)

    def terms(self, dataset: Dataset) -> list[str]:
        names, encoder = self.standardized.terms(dataset), self.standardized
        products = [
            " * ".join(names[number] + f"^{power}" * (power > 1) for number, power in Counter(product).items())
            for product in self.products
        ]
        knots = encoder.centres[self.hinged] + self.knots * encoder.scales[self.hinged]
        hinges = [f"{names[number]} past {knot:.6g}" for number, knot in zip(self.hinged, knots, strict=True)]
        return products + hinges + names[len(encoder.scales) :]


class PolynomialDesignMatrix(DesignMatrix, frozen=True, kw_only=True):
    """Its numbers are the products, and then the hinges."""

    curves: PolynomialEncoder

    @property
    def width(self) -> int:
        return len(self.curves.products) + len(self.curves.knots) + self.indicators.width

    @cached_property
    def numbers(self) -> Floats:
        curves, plain = self.curves, self.scaled()
        numbers = np.empty((self.width - self.indicators.width, len(self)))
        numbers[: len(plain)] = plain
        for place, (earlier, number, factor) in enumerate(curves.steps, len(plain)):
            np.multiply(numbers[earlier], plain[number], out=numbers[place])
            numbers[place] *= factor
        np.maximum(plain[curves.hinged] - curves.knots[:, None], 0, out=numbers[len(curves.products) :])
        return numbers

    def product(self, weights: Floats) -> Floats:
        """A block at a time, since the products of every row may be far larger than the table."""
        return np.hstack([DesignMatrix.product(self.block(rows), weights) for rows in self.blocks()])

    def in_own_units(self, weights: Floats) -> Floats:
        products, hinges, rest = np.hsplit(weights, np.cumsum([len(self.curves.products), len(self.curves.knots)]))
        return np.column_stack([products @ self._multiplied_out(), hinges / self.scales[self.curves.hinged], rest])

    def _multiplied_out(self) -> Floats:
        """A row for each product of scaled numbers: its constant, and its share of each product of raw ones."""
        known, count = [[], *self.curves.products], len(self.scales)
        places = {tuple(product): place for place, product in enumerate(known)}
        rows = np.zeros((len(known), len(known)))
        rows[0, 0] = 1
        steps = [*((-1, number, 1.0) for number in range(count)), *self.curves.steps]
        for row, (earlier, number, factor) in zip(rows[1:], steps, strict=True):
            used = np.flatnonzero(rows[earlier + 1])
            raised = [places[tuple(sorted([*known[place], number]))] for place in used]
            row[used] = rows[earlier + 1, used] * (factor * self.origins[number])
            row[raised] += rows[earlier + 1, used] * (factor / self.scales[number])
        return rows[1:]


def _count_distinct(values: Floats, enough: int) -> int:
    found = len(set(values[:100].tolist()))
    return found if found >= enough else 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _products(highest: Codes, degree: int, interactions: bool) -> Iterator[list[int]]:
    """A number with k values has no use for powers past k - 1."""
    yield from ([number] for number in range(len(highest)))
    latest = [[number] for number in range(len(highest)) if highest[number]]
    varied = [number for [number] in latest]
    for _ in range(degree - 1):
        earlier, latest = latest, []
        for product in earlier:
            for number in (one for one in varied if one >= product[-1]) if interactions else product[-1:]:
                if product.count(number) < highest[number]:
                    latest.append([*product, number])
                    yield latest[-1]


def _knots(values: Floats, count: int) -> Floats:
    ordered = np.sort(values) if count else values
    knots = ordered[np.arange(1, count + 1) * len(values) // (count + 1)]
    return knots[(np.diff(knots, prepend=ordered[0]) > 0) & (knots < ordered[-1])]
