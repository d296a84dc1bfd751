"""Boosting's engineered features in operations: the counterparts of the parts of a `BoostingEncoder`."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.codes import CodeEncoding
from mltool.encoders.formulas import Formula
from mltool.encoders.strings import StringEncoder
from mltool.export.columns import CategoryColumn, Columns, ExportedColumn, any_values
from mltool.export.operations import Values, clip, equal, look_up, position_among, side_by_side, where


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


def code_features(encoder: CodeEncoding, columns: Columns) -> Values:
    keys: Values | float = 0
    for source, known in zip(encoder.sources, encoder.values, strict=True):
        column = columns[source]
        if isinstance(column, CategoryColumn):
            positions = column.ranks(known.astype(np.int64))
        else:
            found = position_among(clip(column.values, known[0], known[-1]), known)
            positions = where(found > 0, found - 1, np.nan)
        keys = keys * len(known) + positions
    assert isinstance(keys, Values)
    return look_up(position_among(keys, encoder.keys), np.insert(encoder.means.T, 0, 0, axis=0))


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
