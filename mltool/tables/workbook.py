"""Reading a sheet of a workbook: .xlsx, .xls or .ods.

The sheet is spelled as CSV, so that its table is found as a text file's is. Its columns then get back their types.
"""

import csv
import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mltool.core.arrays import Array
from mltool.core.errors import DataError, listed, quoted
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.options.reading import ReadOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.batch import LazyBatch, RowOrigin, TableFormat
from mltool.tables.cells.missing import MISSING_NUMBER
from mltool.tables.cells.numbers import evident_decimal
from mltool.tables.delimited import DelimitedSource
from mltool.tables.files import InputFile
from mltool.tables.limits import WORKBOOK_EXPANSION

LONG_TEXT_BYTES = 256  # Shorter texts cannot take much more room than the XML of their cells.
_SHARED_TEXT = rb"<(?:\w+:)?si\b"
_SHARED_CELL = rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>\s*(\d+)"""

# What a cell declares.
_TEXT, _NUMBER, _DATE, _BOOLEAN = range(4)
_DECLARED = {int: _NUMBER, float: _NUMBER, datetime.date: _DATE, datetime.datetime: _DATE, bool: _BOOLEAN}
# The types to try for a column of such cells, narrowest first.
_COLUMN_TYPES = {_NUMBER: (pa.int64(), pa.float64()), _DATE: (pa.date32(), pa.timestamp("us")), _BOOLEAN: (pa.bool_(),)}
# Unicode's separators stand in for line ends within a cell, so that each line's number is its row's.
_STAND_INS = {"\n": "\u2028", "\r": "\u2029"}


class _SheetText(InputFile):
    """A sheet's cells as a CSV file in memory."""

    def __init__(self, workbook: InputFile, rows: list[list[Any]], decimal: str | None) -> None:
        """Without a `decimal` separator, numbers get that of the numbers that were typed as text in their column."""
        self.label = workbook.label
        self.identity = workbook.identity
        self.compression = None
        self.can_reopen = True
        decimals = [decimal or _decimal_of(column) for column in zip(*rows, strict=True)]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_spelled, row, decimals) for row in rows)
        self._data = text.getvalue().encode()

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._data)


class WorkbookSource:
    """A table source for one sheet, which is read whole."""

    def __init__(self, file: InputFile, options: ReadOptions, listener: Listener) -> None:
        self.label = file.label
        rows = _read_sheet(file, options.sheet)
        declared = np.array([[_DECLARED.get(type(cell), _TEXT) for cell in row] for row in rows], np.uint8)
        text = DelimitedSource(_SheetText(file, rows, options.decimal), _for_csv(options), listener)
        del rows
        batches = [read_batch() for read_batch in text.lazy_batches(as_floats=())]
        row_numbers = np.concatenate([batch.origin.numbers for batch in batches])
        self.names = [name.translate({ord(new): old for old, new in _STAND_INS.items()}) for name in text.names]
        columns = {
            name: _as_declared(pa.concat_arrays([batch.columns[spelled] for batch in batches]), kinds)
            for name, spelled, kinds in zip(self.names, text.names, declared[row_numbers - 1].T, strict=False)
        }
        origin = RowOrigin(f"{self.label}, row", row_numbers)
        self._batch = replace(batches[-1], columns=columns, origin=origin, records=None)
        schema = pa.schema({name: values.type for name, values in columns.items()})
        self.format = TableFormat(kind="workbook", schema=schema, header=text.format.header, has_records=False)

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        yield partial(replace, self._batch)


def sheet_as_text(file: InputFile, options: ReadOptions) -> tuple[InputFile, ReadOptions]:
    """A workbook's sheet as a CSV file, and the options that read it."""
    return _SheetText(file, _read_sheet(file, options.sheet), options.decimal), _for_csv(options)


def _for_csv(options: ReadOptions) -> ReadOptions:
    return replace(options, delimiter=",", encoding="utf-8", no_quotes=False)


def _decimal_of(column: Sequence[Any]) -> str:
    has_numbers = float in map(type, column)
    return (has_numbers and evident_decimal(cell for cell in column if isinstance(cell, str))) or "."


def _spelled(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, str):
        return cell.replace("\n", _STAND_INS["\n"]).replace("\r", _STAND_INS["\r"])
    return str(cell).lower()


def _as_declared(texts: Values, declared: Array) -> Values:
    """A column in the type of its cells, if they all have one or are missing values. Otherwise it stays text."""
    if texts.null_count == len(texts):
        return pa.nulls(len(texts))
    kind = int(declared.max())
    is_other = declared != kind
    others = arrow.take(texts, np.flatnonzero(is_other & arrow.to_mask(arrow.call("is_valid", texts))))
    if kind != _TEXT and arrow.is_in(arrow.call("ascii_lower", arrow.trimmed(others)), MISSING_NUMBER).all():
        plain = arrow.replaced(arrow.without(texts, is_other), ",", ".", regex=False)
        for column_type in _COLUMN_TYPES[kind]:
            with suppress(pa.ArrowInvalid):
                arrow.cast(plain.slice(0, 16), column_type)  # A failing cast is slow, so let it fail on a few.
                return arrow.cast(plain, column_type)
    for line_end, stand_in in _STAND_INS.items():
        texts = arrow.replaced(texts, stand_in, line_end, regex=False)
    return texts


def _read_sheet(file: InputFile, wanted: str | None) -> list[list[Any]]:
    """A sheet's rows from the first, and its columns from the first that is used."""
    try:
        with file.open() as stream:
            _check_archive(stream, file)
            stream.seek(0)
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _named_sheet(workbook, wanted, file.label) if wanted else _only_sheet(workbook, file.label)
    except PasswordError:
        raise DataError(f"{file.label} is protected by a password. Save it without one.") from None
    except (CalamineError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{file.label} is not a readable workbook: {error}. If it is an archive, unpack it.") from None
    if sheet.start is None:
        raise DataError(f"{file.label}: the sheet {quoted(sheet.name)} is empty")
    first_row, first_column = sheet.start
    rows = [[""] * sheet.width for _ in range(first_row)] + sheet.to_python()
    while len(rows) > 1 and _is_blank(rows[-1]):  # One stray space can bring a million rows.
        rows.pop()
    with suppress(MergedCellsNotSupported):
        # A cell that is merged down its column holds the value of each of those rows.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right and 0 <= (column := left - first_column) < sheet.width:
                for row in rows[top + 1 : bottom + 1]:
                    row[column] = rows[top][column]
    return rows


def _is_blank(row: list[Any]) -> bool:
    return row.count("") == len(row) or all(isinstance(cell, str) and not cell.strip() for cell in row)


def _check_archive(stream: IO[bytes], file: InputFile) -> None:
    """Raise an error if a zipped workbook expands past the limit, or is not as its directory says."""
    if stream.read(2) == b"PK":
        with zipfile.ZipFile(stream) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
            WORKBOOK_EXPANSION.check(file.label, size=file.size, expanded=expanded)
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
            WORKBOOK_EXPANSION.check(file.label, size=file.size, expanded=expanded + _long_shared_text_bytes(archive))


def _long_shared_text_bytes(archive: zipfile.ZipFile) -> int:
    """The size of an .xlsx file's long texts, which are stored once, when each cell has its own copy."""
    names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    shared = b"".join(archive.read(name) for name in names if name.lower().endswith("sharedstrings.xml"))
    sizes = map(len, re.split(_SHARED_TEXT, shared)[1:])
    long_sizes = {b"%d" % index: size for index, size in enumerate(sizes) if size > LONG_TEXT_BYTES}
    if not long_sizes:
        return 0
    return sum(long_sizes.get(index, 0) for name in names for index in re.findall(_SHARED_CELL, archive.read(name)))


def _load(workbook: Any, name: str) -> Any:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _named_sheet(workbook: Any, wanted: str, label: str) -> Any:
    names = workbook.sheet_names
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    name = matching_name(wanted, names) or by_position.get(wanted)
    if name is None:
        raise DataError(f"{label} has no sheet {quoted(wanted)}. It has {listed(names, 30)}.")
    return _load(workbook, name)


def _only_sheet(workbook: Any, label: str) -> Any:
    """The one visible sheet that has data."""
    with_data = []
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = _load(workbook, metadata.name)
            if sheet.start is not None:
                with_data.append(sheet.name)
                found = sheet
    if not with_data:
        raise DataError(f"{label} has no visible sheet with data")
    if len(with_data) > 1:
        raise DataError(f"{label} has data on the sheets {listed(with_data, 30)}. Choose one with {option('sheet')}.")
    return found
