"""Boosting's engineered features in operations: the counterparts of the parts of a `BoostingEncoder`."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.codes import CodeEncoding
from mltool.encoders.formulas import Formula
from mltool.encoders.strings import StringEncoder
from mltool.exporting.columns import CategoryColumn, Columns, ExportedColumn, any_values
from mltool.exporting.operations import Values, clip, equal, mapped, side_by_side, where


def category_encodings(column: ExportedColumn, encodings: Floats) -> Values:
    """A feature for each row of `encodings`. It is 0 for a missing value, and for the pooled rare categories."""
    assert isinstance(column, CategoryColumn)
    table = np.zeros((len(column.categories), len(encodings)))
    table[: encodings.shape[1]] = encodings.T
    return column.look_up(table, missing=0)


def string_features(encoder: StringEncoder, columns: Columns) -> Values:
    features = []
    for one in encoder.columns:
        scales = 1 / np.sqrt(np.maximum(one.idf.astype(np.float64) ** 2, 1))
        features.append(category_encodings(columns[one.source], np.vstack([one.components, one.scores]) * scales))
    return side_by_side(features)


def code_features(encoders: list[CodeEncoding], columns: Columns) -> Values:
    """All are computed together. Each is of a pair of columns, or of one, which then stands for both."""

    @cache
    def positions(source: int, known: tuple[float, ...]) -> Values:
        column = columns[source]
        if isinstance(column, CategoryColumn):
            return column.ranks(np.array(known, np.int64))
        table = np.array(known), np.arange(len(known))
        return mapped(clip(column.values, known[0], known[-1]), [table], otherwise=np.nan)

    features = [(one, means) for one in encoders for means in one.means]
    first, last = (
        side_by_side(positions(one.sources[end], tuple(one.values[end])) for one, _ in features) for end in (0, -1)
    )
    radices = np.array([len(one.values[-1]) * (len(one.sources) - 1) for one, _ in features])
    return mapped(first * radices + last, [(one.keys, means) for one, means in features], otherwise=0)


def formula_features(formulas: list[Formula], columns: Columns) -> Values:
    """Neighbours with the same operators are computed together, since each operation slows the scoring of a row."""

    def numbers(sources: Iterable[int]) -> Values:
        return side_by_side(any_values([columns[source]]) for source in sources)

    results = []
    for _, group in groupby(formulas, key=lambda formula: [step.operator for step in formula.steps]):
        alike = list(group)
        result = numbers(formula.source for formula in alike)
        for steps in zip(*(formula.steps for formula in alike), strict=True):
            operand = numbers(step.source for step in steps)
            if any(step.weight != 1 for step in steps):
                operand = operand * np.array([step.weight for step in steps])
            if steps[0].operator == "/":
                result = result / where(equal(operand, 0), np.nan, operand)
            else:
                result = result + operand if steps[0].operator == "+" else result * operand
        results.append(result)
    features = side_by_side(results)
    return where(abs(features) < np.inf, features, np.nan)
