"""Basis expansion for linear methods: polynomial features, and linear splines with knots at the quantiles."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import astuple, replace

from mltool.core.arrays import Codes, Floats, systematic_sample
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.encoders.linear import CompactLinearEncoder, DesignMatrix
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoder
from mltool.interfaces.output_features import OutputFeature

MAX_PRODUCTS = 3000
SAMPLE_ROWS = 20_000


class PolynomialEncoder(Encoder, frozen=True, dict=True):
    """Adds powers, products and spline hinges of the numbers to a linear encoder's features.

    Powers are of standardised numbers: those of raw ones, such as years, are too alike to tell apart.
    """

    standardized: CompactLinearEncoder
    products: list[list[int]]  # The numbers that each multiplies, in order. It comes after its own factors.
    power_scales: Floats = field(name="sizes")  # For each power from 0, each number's root mean square.
    # The number of each hinge, which is zero up to its knot and rises from there.
    hinge_numbers: Codes = field(name="hinged")
    knots: Floats

    @classmethod
    def of(
        cls, standardized: CompactLinearEncoder, dataset: Dataset, degree: int, interactions: bool, knots: int = 0
    ) -> Self:
        """Expand the numbers of a fitted encoder up to `degree`, with at most `knots` hinges each."""
        numbers = standardized.encode(dataset).numbers
        distinct = np.array([_count_distinct(values, degree + 1) for values in numbers])
        products = list(islice(_products(distinct - 1, degree, interactions), len(numbers) + MAX_PRODUCTS + 1))
        if len(products) > len(numbers) + MAX_PRODUCTS:
            raise DataError(
                f"degree {degree} on {len(numbers):,} numbers makes more than {MAX_PRODUCTS:,} products. "
                f"Use a lower `{option('settings', {'degree': 'N'})}`, or fewer {option('features')}."
            )
        power_scales = np.ones((degree + 1, len(numbers)))
        powers = numbers * numbers
        for power in range(2, degree + 1):
            power_scales[power] = np.sqrt(np.einsum("ij,ij->i", powers, powers) / len(dataset))
            powers *= numbers
        places = [_knots(values[systematic_sample(len(dataset), SAMPLE_ROWS)], knots) for values in numbers]
        hinge_numbers = np.repeat(np.arange(len(numbers), dtype=np.int32), list(map(len, places)))
        return cls(
            standardized=standardized,
            products=products,
            power_scales=np.where(power_scales > 0, power_scales, 1),
            hinge_numbers=hinge_numbers,
            knots=np.concatenate([[], *places]),
        )

    @cached_property
    def steps(self) -> list[tuple[int, int, float]]:
        """Each product past the plain numbers as an earlier one, times a number, times a factor."""
        places = {tuple(product): place for place, product in enumerate(self.products)}
        steps = []
        for *rest, last in self.products[len(self.standardized.scales) :]:
            power = rest.count(last)
            steps.append(
                (places[tuple(rest)], last, self.power_scales[power, last] / self.power_scales[power + 1, last])
            )
        return steps

    def encode(self, dataset: Dataset) -> "PolynomialDesignMatrix":
        return PolynomialDesignMatrix(*astuple(self.standardized.encode(dataset)), expansion=self)

    def output_features(self, dataset: Dataset) -> list[OutputFeature]:
        """The numbers, then their powers and products, then the hinges, and then the one-hot features."""
        encoder = self.standardized
        linear = encoder.output_features(dataset)
        count = len(encoder.scales)
        features = linear[:count]
        for product in self.products[count:]:
            factors = [linear[number].name + f"^{power}" * (power > 1) for number, power in Counter(product).items()]
            features.append(replace(linear[product[0]], name=" * ".join(factors), kind="product"))
        knots = encoder.centres[self.hinge_numbers] + self.knots * encoder.scales[self.hinge_numbers]
        for number, knot in zip(self.hinge_numbers, knots, strict=True):
            features.append(replace(linear[number], name=f"{linear[number].name} past {knot:.6g}", kind="hinge"))
        return features + linear[count:]


class PolynomialDesignMatrix(DesignMatrix, frozen=True, kw_only=True):
    """A design matrix whose dense features are the products, and then the hinges."""

    expansion: PolynomialEncoder

    @property
    def width(self) -> int:
        return len(self.expansion.products) + len(self.expansion.knots) + self.one_hot.width

    @cached_property
    def numbers(self) -> Floats:
        expansion = self.expansion
        standardised = self.scaled()
        numbers = np.empty((self.width - self.one_hot.width, len(self)))
        numbers[: len(standardised)] = standardised
        for place, (earlier, number, factor) in enumerate(expansion.steps, len(standardised)):
            np.multiply(numbers[earlier], standardised[number], out=numbers[place])
            numbers[place] *= factor
        np.maximum(
            standardised[expansion.hinge_numbers] - expansion.knots[:, None], 0, out=numbers[len(expansion.products) :]
        )
        return numbers

    def product(self, weights: Floats) -> Floats:
        """`weights @ X.T`, a block at a time, since the expanded rows may be far larger than the table."""
        return np.hstack([DesignMatrix.product(self.block(rows), weights) for rows in self.blocks()])

    def in_original_units(self, weights: Floats) -> Floats:
        products, hinges, rest = np.hsplit(
            weights, np.cumsum([len(self.expansion.products), len(self.expansion.knots)])
        )
        return np.column_stack(
            [products @ self._multiplied_out(), hinges / self.scales[self.expansion.hinge_numbers], rest]
        )

    def _multiplied_out(self) -> Floats:
        """A row for each product of scaled numbers: its constant, and its coefficient on each product of raw ones."""
        known = [[], *self.expansion.products]
        count = len(self.scales)
        places = {tuple(product): place for place, product in enumerate(known)}
        rows = np.zeros((len(known), len(known)))
        rows[0, 0] = 1
        steps = [*((-1, number, 1.0) for number in range(count)), *self.expansion.steps]
        for row, (earlier, number, factor) in zip(rows[1:], steps, strict=True):
            used = np.flatnonzero(rows[earlier + 1])
            raised = [places[tuple(sorted([*known[place], number]))] for place in used]
            row[used] = rows[earlier + 1, used] * (factor * self.origins[number])
            row[raised] += rows[earlier + 1, used] * (factor / self.scales[number])
        return rows[1:]


def _count_distinct(values: Floats, enough: int) -> int:
    found = len(set(values[:100].tolist()))
    return found if found >= enough else 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _products(max_powers: Codes, degree: int, interactions: bool) -> Iterator[list[int]]:
    """Yield each monomial as a list of its factors. A number with k values has no use for powers past k - 1."""
    yield from ([number] for number in range(len(max_powers)))
    latest = [[number] for number in range(len(max_powers)) if max_powers[number]]
    varied = [number for [number] in latest]
    for _ in range(degree - 1):
        earlier = latest
        latest = []
        for product in earlier:
            for number in (one for one in varied if one >= product[-1]) if interactions else product[-1:]:
                if product.count(number) < max_powers[number]:
                    latest.append([*product, number])
                    yield latest[-1]


def _knots(values: Floats, count: int) -> Floats:
    ordered = np.sort(values) if count else values
    knots = ordered[np.arange(1, count + 1) * len(values) // (count + 1)]
    return knots[(np.diff(knots, prepend=ordered[0]) > 0) & (knots < ordered[-1])]
