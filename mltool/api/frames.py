"""DataFrames in and out."""

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import pyarrow as pa

from mltool.core.errors import DataError
from mltool.options.declaration import MemoryTable

if TYPE_CHECKING:
    import pandas as pd


def is_frame(data: object) -> "TypeGuard[pd.DataFrame]":
    """A caller who has a pandas DataFrame has loaded pandas. The others need not wait for it."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def as_source(data: Any) -> Any:
    """A pandas DataFrame, or anything with Arrow's stream interface, as a `MemoryTable`. All else stays as it is."""
    if is_frame(data):
        if data.columns.empty:
            raise DataError("the DataFrame has no columns")
        arrays = [_array(series) for _, series in data.items()]
        return MemoryTable(pa.table(arrays, list(map(str, data.columns))), "the DataFrame")
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    try:
        table = pa.RecordBatchReader.from_stream(data).read_all()
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"the {type(data).__name__} is not a table: {error}") from None
    return MemoryTable(
        table.cast(pa.schema(field.with_type(_without_views(field.type)) for field in table.schema)), "the table"
    )


def _without_views(kind: Any) -> Any:
    """Polars hands over its text as views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _array(series: "pd.Series") -> Any:
    """Intervals and mixed Python objects are read as their text would be, and a period as its start."""
    import pandas as pd

    dtype = series.cat.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    if isinstance(dtype, pd.IntervalDtype):  # By category, since a missing value would turn (0, 5] into (0.0, 5.0].
        series = series.astype("category").cat.rename_categories(str)
    elif isinstance(dtype, pd.PeriodDtype):
        series = series.astype(dtype).dt.to_timestamp()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)


def frame_of(table: Any, report: dict[str, Any], like: object = None) -> "pd.DataFrame":
    """An Arrow table with the report in its `attrs`. If it has a row for each of a DataFrame's, it gets that index."""
    frame = table.to_pandas()
    if is_frame(like) and len(like) == len(frame):
        frame = frame.set_axis(like.index)
    frame.attrs["report"] = report
    return frame
