"""Runs an export in its real engine. Each engine is imported only when it is used."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from mltool.core.arrays import Array
from mltool.core.errors import MltoolError, shortened

TABLE = "mltool_check"  # The temporary table that a checked query reads.
ROW_NUMBER = "mltool_row"  # Its first column, which the query must keep: SQL promises no order.


class InputColumn(NamedTuple):
    """The values of one input: numbers or seconds with NaN for a missing value, or texts with None."""

    kind: str
    values: Array

    def for_onnx(self) -> Array:
        values = np.array([text or "" for text in self.values], object) if self.kind == "category" else self.values
        return values[:, None]

    def for_sql(self) -> list[Any]:
        if self.kind == "category":
            return self.values.tolist()
        cells = self.values
        is_missing = np.isnan(cells)
        if self.kind == "date":
            cells = np.rint(np.nan_to_num(cells) * 1e6).astype(np.int64).astype("datetime64[us]").astype(str)
        return [None if missing else cell for cell, missing in zip(cells.tolist(), is_missing, strict=True)]


def run_onnx(model: bytes, inputs: Mapping[str, InputColumn], threads: int) -> list[Array]:
    """The output columns, from onnxruntime."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    return [column[:, 0] for column in session.run(None, {name: one.for_onnx() for name, one in inputs.items()})]


def run_sql(
    query: str, dialect: str, inputs: Mapping[str, InputColumn], threads: int, database: str | None = None
) -> list[Array]:
    """The output columns of a query of `TABLE` that keeps `ROW_NUMBER`. Only PostgreSQL needs a `database`."""
    from mltool.exporting.sql_dialects import DIALECTS

    spelling = DIALECTS[dialect]
    types = {"number": spelling.double, "date": "TIMESTAMP", "category": spelling.text}
    declared = "".join(f", {spelling.identifier(name)} {types[column.kind]}" for name, column in inputs.items())
    create = f"CREATE TEMPORARY TABLE {TABLE} ({ROW_NUMBER} BIGINT{declared})"
    columns = [column.for_sql() for column in inputs.values()]
    columns.insert(0, list(range(len(columns[0]))))
    if dialect == "duckdb":
        rows = _in_duckdb(create, columns, query, threads)
    else:
        rows = (
            _in_sqlite(create, columns, query)
            if dialect == "sqlite"
            else _in_postgres(create, columns, query, database)
        )
    return list(np.array(sorted(rows), object).T[1:])


def _in_duckdb(create: str, columns: list[list[Any]], query: str, threads: int) -> list[Any]:
    import duckdb
    import pyarrow as pa

    with duckdb.connect(config={"threads": threads}) as connection:
        connection.execute(create)
        connection.from_arrow(pa.table({str(index): cells for index, cells in enumerate(columns)})).insert_into(TABLE)
        return connection.execute(query).fetchall()


def _in_sqlite(create: str, columns: list[list[Any]], query: str) -> list[Any]:
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(create)
        places = ", ".join("?" * len(columns))
        connection.executemany(f"INSERT INTO {TABLE} VALUES ({places})", zip(*columns, strict=True))
        return connection.execute(query).fetchall()


def _in_postgres(create: str, columns: list[list[Any]], query: str, database: str | None) -> list[Any]:
    import psycopg

    assert database
    try:
        with closing(psycopg.connect(database)) as connection:  # Nothing is committed.
            connection.execute("SET LOCAL jit = off")  # To compile a model's query takes far longer than to run it.
            connection.execute(create.encode())
            with connection.cursor().copy(f"COPY {TABLE} FROM STDIN") as copy:
                for row in zip(*columns, strict=True):
                    copy.write_row(row)
            return connection.execute(query.encode()).fetchall()
    except psycopg.Error as error:
        raise MltoolError(f"PostgreSQL says: {shortened(' '.join(str(error).split()), 300)}") from None
