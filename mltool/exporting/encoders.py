"""Each encoder in operations. To export another, write the counterpart of its `encode`, and add it to `_ENCODERS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mltool.core.arrays import Codes, Floats
from mltool.encoders.boosting import BoostingEncoder
from mltool.encoders.linear import CompactLinearEncoder, LinearEncoder
from mltool.encoders.neural import SOFT_LIMIT, NeuralEncoder
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.encoders.points import MAX_COORDINATE, PointEncoder
from mltool.encoders.polynomial import PolynomialEncoder
from mltool.encoders.target_encoding import TargetEncoder
from mltool.encoders.tree import TreeEncoder
from mltool.exporting.columns import CategoryColumn, Columns, DateColumn, NumberColumn, any_values, missing_indicator
from mltool.exporting.engineered import category_encodings, code_features, formula_features, string_features
from mltool.exporting.operations import (
    NotExportable,
    Values,
    apply,
    clip,
    constant,
    equal,
    fill,
    look_up,
    side_by_side,
    total,
    where,
)
from mltool.interfaces.learner import Encoder


def encode(encoder: Encoder, columns: Columns) -> Any:
    """The counterpart of `encoder.encode`."""
    if type(encoder) not in _ENCODERS:  # A subclass may encode in another way.
        raise NotExportable(f"the features of {type(encoder).__name__} cannot be exported")
    return _ENCODERS[type(encoder)](encoder, columns)


class OneHotColumn(NamedTuple):
    """The one-hot features of a column: one for each of the `kept` positions."""

    column: CategoryColumn
    kept: Codes

    def dense(self) -> Values:
        return where(equal(self.column.positions, self.kept), 1, 0)

    def product(self, weights: Floats) -> Values:
        """`dense() @ weights`, as one look-up however many categories there are."""
        table = np.zeros((len(self.column.categories) + 1, weights.shape[1]))
        table[self.kept] = weights
        return look_up(self.column.positions, table)


class Design(NamedTuple):
    """The counterpart of a `DesignMatrix`."""

    numbers: Values
    missing_indicators: Values
    one_hot: list[OneHotColumn]
    beside: Values  # For the number of rows, since there may be no features.

    def product(self, weights: Floats) -> Values:
        """`X @ weights.T`: a score for each row and output."""
        dense = side_by_side([self.numbers, self.missing_indicators])
        ends = np.cumsum([dense.width, *(len(part.kept) for part in self.one_hot)])
        of_dense, *of_parts = np.split(weights.T, ends[:-1])
        terms = [part.product(own) for part, own in zip(self.one_hot, of_parts, strict=True)]
        if dense.width:
            terms.append(dense @ of_dense)
        return total(terms) if terms else constant(np.zeros(len(weights)), self.beside)


def _tree_features(encoder: TreeEncoder, columns: Columns) -> Values:
    features = []
    for column, kept in zip(columns, encoder.kept, strict=True):
        features.append(column.ranks(kept) if isinstance(column, CategoryColumn) else column.values)
        if isinstance(column, DateColumn):
            parts = (column.calendar_parts[index] for index in kept)
            features += [part.ranks(np.arange(len(part.categories))) for part in parts]
    return side_by_side(features)


def _with_target_encodings(encoder: TargetEncoder, columns: Columns) -> Values:
    encoded = (category_encodings(columns[source], encodings) for source, encodings in encoder.encodings.items())
    return side_by_side([_tree_features(encoder, columns), *encoded])


def _with_engineered_features(encoder: BoostingEncoder, columns: Columns) -> Values:
    strings = string_features(encoder.strings, columns)
    codes = code_features(encoder.codes, columns)
    formulas = formula_features(encoder.formulas, columns)
    return side_by_side([_with_target_encodings(encoder, columns), strings, codes, formulas])


def _numbers_of(columns: Columns) -> Values:
    return side_by_side(column.values for column in columns if isinstance(column, NumberColumn))


def _design(encoder: LinearEncoder, columns: Columns) -> Design:
    numbers = _numbers_of(columns)
    # This encoder's codes count a missing category, as positions do, but not a missing calendar part.
    discrete: list[tuple[CategoryColumn, int]] = []
    for column in columns:
        if isinstance(column, CategoryColumn):
            discrete.append((column, 0))
        elif isinstance(column, DateColumn):
            discrete += [(part, 1) for part in column.calendar_parts]
    pairs = zip(discrete, encoder.kept_codes, strict=True)
    return Design(
        numbers=fill((numbers - encoder.centres) * (1 / encoder.scales), 0),
        missing_indicators=missing_indicator(numbers[encoder.has_missing]),
        one_hot=[OneHotColumn(column, kept + shift) for (column, shift), kept in pairs if len(kept)],
        beside=any_values(columns),
    )


def _polynomial_design(encoder: PolynomialEncoder, columns: Columns) -> Design:
    design = _design(encoder.standardized, columns)
    products = [design.numbers[index] for index in range(design.numbers.width)]
    for earlier, number, factor in encoder.steps:
        products.append(products[earlier] * products[number] * factor)
    hinges = clip(design.numbers[encoder.hinge_numbers] - encoder.knots, low=0)
    return design._replace(numbers=side_by_side([*products, hinges]))


def _neural_inputs(encoder: NeuralEncoder, columns: Columns) -> Values:
    design = _design(encoder.columns, sorted(columns, key=lambda column: type(column) is not NumberColumn))

    def single(values: Values) -> Values:  # The encoder works in single precision, so each of its steps rounds.
        return apply("single", values)

    scaled = single(clip(design.numbers, -1e9, 1e9))
    ratio = single(scaled / SOFT_LIMIT)
    squashed = single(scaled / single(apply("sqrt", single(1 + single(ratio * ratio)))))
    return side_by_side([squashed, design.missing_indicators, *(part.dense() for part in design.one_hot)])


def _points(encoder: PointEncoder, columns: Columns) -> Values:
    numbers = _numbers_of(columns)
    ends = np.cumsum([numbers.width, *map(len, encoder.kept_codes)])
    centres, *means = np.split(encoder.centres, ends[:-1])
    scaled = fill((numbers - centres) / encoder.scales[: numbers.width], 0)
    parts = [clip(scaled, -MAX_COORDINATE, MAX_COORDINATE)]
    categorical = [column for column in columns if isinstance(column, CategoryColumn)]
    for column, kept, own_means in zip(categorical, encoder.kept_codes, means, strict=True):
        parts.append(where(column.positions > 0, OneHotColumn(column, kept + 1).dense() - own_means, 0))
    return side_by_side(parts)


_ENCODERS: dict[type[Encoder], Callable[[Any, Columns], Any]] = {
    PassthroughEncoder: lambda encoder, columns: columns,
    TreeEncoder: _tree_features,
    BoostingEncoder: _with_engineered_features,
    LinearEncoder: _design,
    CompactLinearEncoder: _design,
    PolynomialEncoder: _polynomial_design,
    NeuralEncoder: _neural_inputs,
    PointEncoder: _points,
}
