"""One of a table's files, before it is opened."""

from typing import Any

from msgspec import Struct

from mltool.tables.arrow import Values


class DataFile(Struct, frozen=True):
    """A path, with what the folders above it or a table's log say of its columns."""

    path: str
    partition: dict[str, Values] = {}  # Columns that are constant in the file, each as one cell.
    schema: Any = None  # The columns of its Delta table, some of which may be newer than the file.
