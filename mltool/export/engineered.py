"""Boosting's engineered features in operations: the counterparts of the `parts` of a `BoostingEncoder`."""

import numpy as np

from mltool.core.arrays import Floats
from mltool.encoders.codes import CodeEncoding
from mltool.encoders.formulas import Formula
from mltool.encoders.strings import StringEncoder
from mltool.export.columns import CategoryColumn, Columns, ExportedColumn, NumberColumn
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


def formula_feature(formula: Formula, columns: Columns) -> Values:
    def numbers(source: int) -> Values:
        column = columns[source]
        assert isinstance(column, NumberColumn)
        return column.values

    result = numbers(formula.source)
    for step in formula.steps:
        operand = numbers(step.source) if step.weight == 1 else step.weight * numbers(step.source)
        if step.operator == "/":
            result = result / where(equal(operand, 0), np.nan, operand)
        else:
            result = result + operand if step.operator == "+" else result * operand
    return where(abs(result) < np.inf, result, np.nan)
