"""DataFrames in and out."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mltool.core.arrays import Ints
from mltool.core.errors import DataError
from mltool.jobs.files import open_table, own_reading
from mltool.options.declaration import MemoryTable
from mltool.options.joins import JoinOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run

if TYPE_CHECKING:
    import pandas as pd

_RECORD_DTYPES = {"float64", "int64", "int32", "bool", "object", "str", "string", "datetime64[us]", "datetime64[ns]"}


def is_frame(data: object) -> "TypeGuard[pd.DataFrame]":
    """A caller who has a pandas DataFrame has loaded pandas. The others need not wait for it."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def as_source(data: Any) -> Any:
    """A pandas DataFrame, or anything with Arrow's stream interface, as a `MemoryTable`. All else stays as it is."""
    if is_frame(data):
        if data.columns.empty:
            raise DataError("the DataFrame has no columns")
        columns = [*data.items(), *((name, data.index.get_level_values(name)) for name in _index_columns(data))]
        arrays = [column_array(values) for _, values in columns]
        return MemoryTable(pa.table(arrays, [str(name) for name, _ in columns]), "the DataFrame")
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    try:
        table = pa.RecordBatchReader.from_stream(data).read_all()
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"the {type(data).__name__} is not a table: {error}") from None
    return MemoryTable(table, "the table")


def with_sources(joins: Any, label: str | None = None) -> Any:
    """The `join` option with each DataFrame in it as a `MemoryTable`, which messages call by its name."""
    if isinstance(joins, Mapping):
        return {name: with_sources(value, label or f"the table '{name}'") for name, value in joins.items()}
    source = as_source(joins)
    return source._replace(label=label or source.label) if isinstance(source, MemoryTable) else source


def _index_columns(frame: "pd.DataFrame") -> list[Any]:
    """The levels of the index that count as columns: those with a name of their own."""
    names = list(frame.index.names)
    return [name for name in names if name is not None and name not in frame.columns and names.count(name) == 1]


def column_array(values: "pd.Series | pd.Index") -> Any:
    """Intervals and mixed Python objects are read as their text would be, and a period as its start."""
    import pandas as pd

    series = pd.Series(values, copy=False)
    dtype = series.cat.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    if isinstance(dtype, pd.IntervalDtype):  # By category, since a missing value would turn (0, 5] into (0.0, 5.0].
        series = series.astype("category").cat.rename_categories(str)
    elif isinstance(dtype, pd.PeriodDtype):
        series = series.astype(dtype).dt.to_timestamp()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)


def record_of(data: Any) -> dict[str, Any] | None:
    """The row of a DataFrame that has just one, if Python's own values say all that its types do."""
    if not is_frame(data) or len(data) != 1 or _index_columns(data):
        return None
    names = data.columns.tolist()
    if not names or not all(isinstance(name, str) and name == name.strip() != "" for name in names):
        return None
    if not data.columns.is_unique or not all(dtype.name in _RECORD_DTYPES for dtype in set(data.dtypes)):
        return None
    return dict(zip(names, data.to_numpy(object)[0].tolist(), strict=True))


def filtered_rows(options: Any, run: Run) -> Ints | None:
    """The positions of the rows that meet the `where` option, if there is one and the table is in memory."""
    source = options.data
    if not (options.reading.where and isinstance(source, MemoryTable)):
        return None
    reading = own_reading(options.reading, getattr(options, "joins", JoinOptions()))
    quiet = replace(run, listener=Listener(), cluster=None)  # The job has said all that there is to say of the rows.
    positions = open_table(source, reading, quiet).map(lambda batch: batch.origin.numbers - 1, quiet)
    return np.concatenate([np.empty(0, np.int64), *positions])


def frame_of(table: Any, report: dict[str, Any], like: object = None, rows: Ints | None = None) -> "pd.DataFrame":
    """An Arrow table with the report in its `attrs`.

    If it has a row for each of a DataFrame's, or for each of those at the positions `rows`, it gets their index.
    """
    frame = table.to_pandas(use_threads=len(table) > 1)  # For one row, waking them is most of the time.
    if is_frame(like):
        index = like.index if rows is None else like.index[rows]
        if len(index) == len(frame):
            frame = frame.set_axis(index).drop(columns=list(map(str, _index_columns(like))), errors="ignore")
    frame.attrs["report"] = report
    return frame
