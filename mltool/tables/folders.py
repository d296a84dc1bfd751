"""Which files a path, a folder or a glob stands for, and the columns that their folders' names give them."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from mltool.core.errors import DataError
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.data_file import DataFile

_COMPRESSED = r"(\.(gz|bz2|zst))?"
_TABLE = re.compile(r"(?i).*\.(csv|tsv|parquet|pq|jsonl|ndjson|arrow|arrows|feather|ipc)(\.[^.]+)?")
_WORKBOOK = re.compile(r"(?i)(?!~\$).*\.(xlsx|xlsm|xlsb|xls|ods)")  # `~$` marks Excel's lock file.
# Engines write JSON lines as .json, and Hive and Athena give no extension. Other files so named are seldom tables.
_ENGINE_PART = re.compile(rf"(part-|data_|\d)[^.]*(\.json)?{_COMPRESSED}")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_DELTA = "a Delta table"
# Table formats, by a pattern in the table's folder. Their data files include rows that were deleted or replaced.
_TABLE_FORMATS = {
    "_delta_log": _DELTA,
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-[0-9]*": "a Paimon table",
    "_versions/*.manifest": "a Lance table",
}
# Others keep their log in a database, and are known by the paths of their data files.
_CATALOGUED_FORMATS = {
    r"(^|/)ducklake-[-0-9a-f]{36}[^/]*$": "a DuckLake table",
    r"(^|/)(delete_)?delta_\d{7,}_\d{7,}[^/]*/": "a transactional Hive table",
}


def expand(data: str) -> list[DataFile]:
    """The files that a path, a folder or a glob stands for, in name order."""
    if os.path.isdir(data):
        _refuse_part_of_table(Path(data).resolve().parent, data)
        files = _in_folder(Path(data), root=Path(data))
        if not files:
            raise DataError(f"the folder {data} has no file named like a table. Name its files by a quoted glob.")
    elif data == "-" or os.path.exists(data):
        if data.endswith(".parquet"):
            _refuse_part_of_table(Path(data).resolve().parent, data)
        return [DataFile(data)]
    elif not (files := _matching(data)):
        raise DataError(f"{data}: no such file")
    for pattern, table_format in _CATALOGUED_FORMATS.items():
        if any(re.search(pattern, file.path) for file in files):
            raise _unread_format(data, table_format)
    return files


def partition_values(folder: Path) -> dict[str, Values]:
    """The columns that a path's `key=value` names give, each as one text cell."""
    pairs = (name.partition("=") for name in folder.parts)
    return {
        unquote(key): pa.nulls(1, pa.string()) if value in ("", _NULL_PARTITION) else arrow.strings([unquote(value)])
        for key, equals, value in pairs
        if key and equals
    }


def _data_file(path: Path, root: Path) -> DataFile:
    return DataFile(str(path), partition=partition_values(path.parent.relative_to(root)))


def _is_hidden(name: str) -> bool:
    """Whether a name is that of a marker, a checksum or unfinished work, by Spark's rule."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _in_folder(folder: Path, root: Path) -> list[DataFile]:
    """The table files in a folder and its subfolders. Partitions are named from `root` down."""
    found = sorted(_walk(folder, root, seen=set()), key=lambda file: file.path if file.schema is None else "")
    tables = {file.path for file in found if file.schema is not None or _TABLE.fullmatch(file.path)}
    exported = {os.path.splitext(path)[0] for path in tables}  # A workbook beside its own export would count twice.
    tables |= {
        file.path
        for file in found
        if _WORKBOOK.fullmatch(os.path.basename(file.path)) and os.path.splitext(file.path)[0] not in exported
    }
    tables = tables or {file.path for file in found if _ENGINE_PART.fullmatch(os.path.basename(file.path))}
    return [file for file in found if file.path in tables and not _is_empty_part(file.path)]


def _walk(folder: Path, root: Path, seen: set[Path]) -> Iterator[DataFile]:
    if folder.resolve() in seen:  # A link, such as `latest`, to a folder that has been read.
        return
    seen.add(folder.resolve())
    if table_format := _table_format(folder):
        if table_format != _DELTA:
            raise _unread_format(str(folder), table_format)
        from mltool.tables.delta import delta_files

        yield from delta_files(folder, outer_partition=partition_values(folder.relative_to(root)))
        return
    try:
        paths = [path for path in folder.iterdir() if not _is_hidden(path.name)]
    except OSError as error:
        raise DataError(f"cannot read {folder}: {error.strerror}") from None
    for path in sorted(paths, key=lambda path: (path.is_symlink(), path)):
        yield from _walk(path, root, seen) if path.is_dir() else [_data_file(path, root)]


def _is_empty_part(path: str) -> bool:
    """Whether a file is what Spark writes for a task with no rows."""
    return os.path.basename(path).startswith("part-") and os.path.isfile(path) and not os.path.getsize(path)


def _matching(pattern: str) -> list[DataFile]:
    """The files that a glob matches, and those in the folders that it matches."""
    parts = Path(pattern).parts
    root = Path(*takewhile(lambda part: glob.escape(part) == part, parts))
    asked_for = [part for part in parts if _is_hidden(part)]

    def is_skipped(path: Path) -> bool:
        names = path.relative_to(root).parts
        if _TABLE.fullmatch(path.name) and path.is_file():
            names = names[:-1]
        return any(_is_hidden(name) and not any(fnmatch(name, part) for part in asked_for) for name in names)

    matches = [Path(path) for path in sorted(glob.glob(pattern, recursive=True))]
    for folder in {path.parent.resolve() for path in matches}:
        _refuse_part_of_table(folder, pattern)
    files = [
        file
        for path in matches
        if not (is_skipped(path) or _is_empty_part(str(path)))
        for file in (_in_folder(path, root) if path.is_dir() else [_data_file(path, root)])
    ]
    return list({file.path: file for file in files}.values())


def _table_format(folder: Path) -> str | None:
    return next((name for marker, name in _TABLE_FORMATS.items() if glob.glob(marker, root_dir=folder)), None)


def _refuse_part_of_table(folder: Path, data: str) -> None:
    """Raise an error if a folder belongs to a table whose log says which of its files count."""
    for outer in (folder, *folder.parents):
        table_format = _table_format(outer)
        if table_format == _DELTA:
            raise DataError(f"{data} is inside {_DELTA}, whose files keep deleted rows. Name the table: {outer}")
        if table_format:
            raise _unread_format(data, table_format)


def _unread_format(data: str, table_format: str) -> DataError:
    return DataError(
        f"{data} belongs to {table_format}, which mltool does not read: its files keep deleted rows. "
        "Export the table as Parquet."
    )
