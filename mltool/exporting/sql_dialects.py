"""What differs between SQL engines: how a column is read and a number written, and their limits."""

import math
from typing import NamedTuple

from sqlglot import exp

from mltool.core.errors import listed, quoted
from mltool.exporting.operations import NotExportable


class Dialect(NamedTuple):
    """An SQL dialect. In each template, `{0}` is the column or the number."""

    name: str  # As SQLGlot knows it.
    title: str
    double: str  # The type.
    text: str
    seconds: str  # A date or a timestamp as seconds since 1970.
    number: str = "CAST({0} AS {double})"
    literal: str = "{0}"  # It has an exponent, which makes it a double in most engines.
    digits: str = ""  # The format of a literal, if the shortest that Python reads back exactly will not do.
    infinity: str = "CAST('Infinity' AS {double})"
    is_among: str = "{0} IN ({1})"
    greatest: str = "GREATEST"
    fence: str = ""  # Keeps the planner from copying a step's expressions into every place that uses them.
    trees_per_column: int = 100
    max_columns: float = math.inf
    max_bytes: float = math.inf  # Of a query.
    max_name_bytes: float = math.inf
    not_in_names: str = ""  # The characters that no column's name can have, even in quotes.

    def identifier(self, name: str) -> str:
        """A name in quotes."""
        if illegal := sorted(set(name) & set(self.not_in_names)):
            raise NotExportable(f"{quoted(name)} has {listed(illegal)}, which a {self.title} name cannot. Rename it")
        return exp.to_identifier(_writable(name), quoted=True).sql(self.name)

    def value(self, value: object) -> str:
        """A literal: text, a boolean, an integer or a double. NaN is NULL."""
        if not isinstance(value, float):
            return exp.convert(_writable(value) if isinstance(value, str) else value).sql(self.name)
        if math.isfinite(value):
            digits = format(value, self.digits)
            return self.literal.format(digits if "e" in digits else digits.removesuffix(".0") + "e0")
        if math.isnan(value):
            return f"CAST(NULL AS {self.double})"
        return "-" * (value < 0) + self.infinity.format(double=self.double)


def _writable(text: str) -> str:
    if "\0" in text:
        raise NotExportable(f"{quoted(text)} has a null character, which SQL cannot spell")
    return text


_ALL = [
    Dialect(
        name="duckdb",
        title="DuckDB",
        double="DOUBLE",
        text="TEXT",
        seconds="EPOCH(CAST({0} AS TIMESTAMP))",
        # It would plan a join for each long IN. The second test makes the result NULL for a missing value.
        is_among="(LIST_POSITION([{1}], {0}) IS NOT NULL OR {0} < 0)",
        trees_per_column=1,  # Its planning time grows with the square of a sum's length.
    ),
    Dialect(
        name="sqlite",
        title="SQLite",
        double="REAL",
        text="TEXT",
        seconds="(ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) / 1000e0)",
        # Any column may hold text, such as the '' of an imported file, which a plain cast would make 0.
        number="CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END",
        digits=".19g",  # SQLite may round the shortest spelling to the next double, and so move a threshold.
        infinity="9e999",
        is_among="INSTR(' {1},', ' ' || CAST({0} AS INTEGER) || ',') > 0",  # It would build a table for each IN.
        greatest="MAX",
        fence=" LIMIT -1 OFFSET 0",
        max_columns=2000,
        max_bytes=10**9,
    ),
    Dialect(
        name="postgres",
        title="PostgreSQL",
        double="FLOAT8",
        text="TEXT",
        seconds="CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) AS FLOAT8)",
        literal="{0}::FLOAT8",
        fence=" OFFSET 0",
        max_columns=1600,
        max_bytes=2**30 - 1,
        max_name_bytes=63,
    ),
    Dialect(
        name="bigquery",
        title="BigQuery",
        double="FLOAT64",
        text="STRING",
        seconds="(UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6)",
        max_columns=10_000,
        max_bytes=10**6,
        max_name_bytes=300,
        not_in_names='!"$()*,./;?@[\\]^`{}~',
    ),
    Dialect(
        name="snowflake",
        title="Snowflake",
        double="DOUBLE",
        text="VARCHAR",
        seconds="(CAST(DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_NTZ)) AS DOUBLE) / 1e6)",
        literal="{0}::DOUBLE",
        infinity="CAST('inf' AS {double})",
        max_bytes=10**6,
        max_name_bytes=255,
    ),
]
DIALECTS = {dialect.name: dialect for dialect in _ALL}
