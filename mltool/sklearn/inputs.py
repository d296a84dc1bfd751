"""From scikit-learn's `X`, `y` and `sample_weight` to the columns of an Arrow table."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from mltool.api.frames import as_source
from mltool.core.arrays import Array, Floats
from mltool.core.text import matching_name
from mltool.tables.batch import column_names

MAX_SPARSE_CELLS = 100_000_000  # 800 MB once it is dense.


def feature_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` as an Arrow table with the column names of the fit: `feature_names_in_`, or else x0, x1, ...

    With `reset`, the estimator records the number and names of the columns. Otherwise they are checked against it.
    """
    is_table = hasattr(X, "columns")
    if not is_table:
        X = check_array(_keeping_types(X), dtype=None, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if isinstance(X, pd.DataFrame):
        X = X.reset_index(drop=True)  # To scikit-learn an index is never a feature, even if it has a name.
    table = as_source(X if is_table else pd.DataFrame(_dense(X), copy=False).infer_objects()).arrow
    names = getattr(estimator, "feature_names_in_", [f"x{index}" for index in range(table.num_columns)])
    return table.rename_columns(column_names(list(names), "X"))


def _keeping_types(values: Any) -> Any:
    """A list with text in it becomes an array of objects, since NumPy would turn its numbers and NaN into text too."""
    if isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U":
        return np.asarray(values, dtype=object)
    return values


def _dense(X: Any) -> Array:
    if not issparse(X):
        return X
    rows, columns = X.shape
    if rows * columns > MAX_SPARSE_CELLS:
        raise ValueError(
            f"X is a sparse matrix of {rows:,} by {columns:,}, past the limit of {MAX_SPARSE_CELLS:,} cells. "
            "Pass the text or categories themselves, which need no encoding."
        )
    return X.toarray()


def numeric_columns(table: Any) -> list[str]:
    """The names of an Arrow table's integer and floating-point columns."""
    return [field.name for field in table.schema if pa.types.is_integer(field.type) or pa.types.is_floating(field.type)]


def target_values(y: Any) -> Array:
    """`y` as a one-dimensional array with no missing values."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    values = column_or_1d(np.asarray(_keeping_types(y)), warn=True)
    if pd.isna(values).any():
        raise ValueError("y has missing values (NaN or None). Leave those rows out.")
    return check_array(values, dtype=None, ensure_2d=False, input_name="y")


def row_weights(sample_weight: Any, rows: int) -> Floats | None:
    """`sample_weight` as a weight for each row. As in scikit-learn, one number stands for all rows."""
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights = check_array(given, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows:,} rows")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight cannot be negative, or zero in every row")
    return weights


def target_name(y: Any) -> str:
    """The name of a Series, so that a saved model can be evaluated on the file that it came from."""
    name = getattr(y, "name", None)
    is_usable = isinstance(name, str) and name.strip() and "," not in name  # A comma separates several targets.
    return str(name).strip() if is_usable else "target"


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name, with a suffix if mltool would take it for one of the others."""
    while matching_name(name, taken):
        name += "_2"
    return name
