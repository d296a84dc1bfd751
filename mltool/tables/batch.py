"""A table is a sequence of batches, which come from sources."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Ints
from mltool.core.errors import DataError, quoted
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.limits import MAX_COLUMNS


class Format(Struct, frozen=True):
    """How a table is stored."""

    parquet: bool = False
    delimiter: str = ","
    compression: str | None = None
    encoding: str = "utf-8"
    schema: Any = None  # A Parquet file's own, with what pandas needs to restore its index and types.
    header: bytes | None = None  # The header line as it was typed, or empty where there was none.


class Origin(Struct, frozen=True, dict=True):
    """Where some rows came from, for messages."""

    prefix: str  # Such as "sales.csv, line".
    numbers: Ints

    def place(self, row: int) -> str:
        return f"{self.prefix} {self.numbers[row]}"

    @cached_property
    def lasting_place(self) -> Callable[[int], str]:
        """`place`, which where the rows are consecutive holds no number for each."""
        prefix, count = self.prefix, len(self.numbers)
        if not count or self.numbers[-1] - self.numbers[0] != count - 1:
            return Origin(prefix, self.numbers).place  # Its own method would be a cycle, which is never freed.
        first = int(self.numbers[0])
        return lambda row: f"{prefix} {first + row % count}"


class Batch(Struct, frozen=True):
    columns: dict[str, Values]  # Text as it was typed, or a file's own types. An empty cell is null.
    origin: Origin
    decimal: str | None = "."  # The decimal mark that the file seems to use; None if there is no telling.
    records: Values | None = None  # Each row of a text file, as its bytes.
    ends_file: bool = False

    def __len__(self) -> int:
        return len(self.origin.numbers)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.origin.numbers.nbytes + sum(one.nbytes for one in (*self.columns.values(), self.records) if one)

    def kept(self) -> "Batch":
        """In the spool, which is open."""
        return replace(
            self,
            columns={name: arrow.kept(values) for name, values in self.columns.items()},
            origin=Origin(self.origin.prefix, spill.store([self.origin.numbers])),
            records=self.records and arrow.kept(self.records),
        )

    def take(self, rows: Ints) -> "Batch":
        if len(rows) == len(self):
            return self

        def pick(values: Values) -> Values:
            is_one_stretch = len(rows) and rows[-1] - rows[0] == len(rows) - 1
            return values.slice(rows[0], len(rows)) if is_one_stretch else arrow.take(values, rows)

        return Batch(
            {name: pick(values) for name, values in self.columns.items()},
            Origin(self.origin.prefix, self.origin.numbers[rows]),
            self.decimal,
            None if self.records is None else pick(self.records),
            self.ends_file,
        )


Piece: TypeAlias = Callable[[], Batch]


class Source(Protocol):
    label: str
    names: list[str]
    format: Format

    def parts(self, run: Run) -> Iterable[Any]:
        """Shares of the rows that machines can read apart. None stands for all of them."""
        ...

    def pieces(self, as_floats: Collection[str], part: Any = None) -> Iterator[Piece]:
        """At least one batch, each as work still to do, so that threads can share it.

        Columns in `as_floats` may come as floats where they hold plain decimals, which is faster than text.
        """
        ...


def column_names(cells: list[str], place: str) -> list[str]:
    """Trimmed and checked. A column without a name is called by its position."""
    if len(cells) > MAX_COLUMNS:
        raise DataError(f"{place}: {len(cells):,} columns are past the limit of {MAX_COLUMNS:,}")
    names = [cell.strip() or f"c{position}" for position, cell in enumerate(cells, 1)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(
                f"{place}: {count} columns are named {quoted(name)}. Rename them, or use --header --columns."
            )
    return names


def numbered(prefix: str, first: int, count: int) -> Origin:
    return Origin(prefix, np.arange(first, first + count))
