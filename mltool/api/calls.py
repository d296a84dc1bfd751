"""What every call shares: its run, and DataFrames in and out."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mltool.api.arguments import Data, as_path, expect, is_frame
from mltool.core.errors import DataError, MltoolError
from mltool.core.option_names import as_keyword, spelled
from mltool.jobs.predict.job import Prediction
from mltool.jobs.running import start_run, within_memory
from mltool.render.html.page import check_libraries
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables.columnar import MemorySource
from mltool.tables.files import identities
from mltool.tables.options import FileShape, ReadOptions
from mltool.tables.output import Output
from mltool.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd


class MltoolWarning(UserWarning):
    """What the command line would print as a warning."""


@contextmanager
def running(seed: int, threads: int | None, memory: str | None = None) -> Iterator[Run]:
    expect("seed", seed, Integral, "a whole number")
    expect("threads", threads, Integral | None, "a whole number")
    expect("memory", memory, str | None, "a size such as '2GB'")
    listener = Listener()
    try:
        run = start_run(seed, threads, listener, memory)
        with threadpool_limits(1, "blas"), within_memory(run):  # Other thread counts would give other bits.
            yield run
    except MltoolError as error:
        error.args = (spelled(str(error), as_keyword),)
        raise
    finally:
        listener.cancelled = True  # After an interruption, this stops the worker threads.
    for message in listener.warnings:
        warnings.warn(spelled(message, as_keyword), MltoolWarning, stacklevel=4)


def table_of(data: Data, options: ReadOptions, run: Run, like: FileShape | None = None) -> Table:
    options = replace(options, like=like)
    if not is_frame(data):
        return Table.open(as_path("data", data, "a DataFrame or a path"), options, run)
    if data.columns.empty:
        raise DataError("the DataFrame has no columns")
    arrays = [_array(series) for _, series in data.items()]
    return Table([MemorySource(pa.table(arrays, list(map(str, data.columns))), "the DataFrame")], options)


def _array(series: "pd.Series") -> Any:
    """Intervals and mixed Python objects are read as their text would be, and a period as its start."""
    import pandas as pd

    dtype = series.cat.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    if isinstance(dtype, pd.IntervalDtype):  # By category, since a gap would turn (0, 5] into (0.0, 5.0].
        series = series.astype("category").cat.rename_categories(str)
    elif isinstance(dtype, pd.PeriodDtype):
        series = series.astype(dtype).dt.to_timestamp()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)


def frame_of(prediction: Prediction, data: Data, run: Run) -> "pd.DataFrame":
    frame = pa.concat_tables([table for _, table in prediction.batches(pa.table, True, run)]).to_pandas()
    return frame.set_axis(data.index) if is_frame(data) else frame


def html_output(html: str | os.PathLike[str] | None, data: Data) -> Output | None:
    if html is None:
        return None
    check_libraries(path := as_path("html", html))
    return Output(path, [] if is_frame(data) else identities(as_path("data", data)))
