"""Reading delimited text: CSV and its relatives."""

import codecs
import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import csv as arrow_csv

from mltool.core.arrays import Ints
from mltool.core.errors import DataError
from mltool.options.reading import ReadOptions
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.batch import Batch, LazyBatch, RowOrigin, TableFormat
from mltool.tables.blocks import Block, Readable, TextStream, check_quotes, check_text, read_blocks
from mltool.tables.byte_ranges import ByteRange, ByteRangeStream, byte_ranges
from mltool.tables.cells.codes import has_leading_zeros
from mltool.tables.cells.missing import COMMON_MISSING_NUMBER
from mltool.tables.cells.numbers import has_huge
from mltool.tables.files import InputFile
from mltool.tables.footer import NO_FOOTER, Footer, find_footer
from mltool.tables.head import MAX_COMMENT_LINES, count_comments, line_range, split_lines
from mltool.tables.layout import STRAY_SEPARATORS, find_layout
from mltool.tables.ragged import fitted, has_stray_separator, padding_name, ragged_row_error, refuse_nameless_values

SAMPLE_LINES = 100
BLOCK_BYTES_PER_COLUMN = 64 << 10  # Each column of a block costs a few calls, whatever its length.


def block_bytes(columns: int) -> int:
    """The number of bytes to parse at a time, in a table with this many columns."""
    return min(max(BLOCK_BYTES_PER_COLUMN * columns, 1 << 20), 64 << 20)


class _Parsed(NamedTuple):
    columns: dict[str, arrow.Values]
    rows: Ints  # For each row, the index of the record that it came from.


class DelimitedSource:
    """A table source for a delimited text file. Its layout is inferred from the first lines."""

    def __init__(self, file: InputFile, options: ReadOptions, listener: Listener) -> None:
        self.label = file.label
        self._file = file
        self._options = options
        self._listener = listener
        stream = TextStream(file, options.encoding)
        head = self._head(stream)
        # Comments must not crowd the table out of the sample. The last of them may be its header.
        comments = count_comments(head[options.skip_rows :])
        has_table = comments and any(map(bytes.strip, head[options.skip_rows + comments :]))
        skipped = head[: options.skip_rows + (comments - 1 if has_table and comments < MAX_COMMENT_LINES else 0)]
        sample = head[len(skipped) :][:SAMPLE_LINES]
        check_text(b"".join(sample), self.label, len(skipped) + 1, options.encoding)
        lines = [""] * len(skipped) + [line.decode() for line in sample]
        self._layout = layout = find_layout(lines, self.label, options)
        self.names = layout.names
        self._header_records = [b"".join(head[row.first_line - 1 : row.last_line]) for row in layout.header]
        for row, record in zip(layout.header, self._header_records, strict=True) if options.quotes else ():
            check_quotes(record, self.label, row.first_line, layout.delimiter)
        header = b"".join(self._header_records)
        self.format = TableFormat(
            delimiter=layout.delimiter,
            decimal=layout.decimal,
            compression=file.compression,
            encoding=options.encoding,
            header=header,
        )
        titles = [*range(options.skip_rows + 1, len(skipped) + 1), *(row.first_line for row in layout.titles)]
        if titles:
            listener.note(f"{self.label}: skipped text above the table, on {line_range(titles[0], titles[-1])}")
        for note in layout.notes:
            listener.note(f"{self.label}: {note}")
        stream.unread(b"".join(head[layout.lines_before_body :]))
        self._body_start = stream.skipped + sum(map(len, head[: layout.lines_before_body]))
        self._unread_pipe = None if file.can_reopen else stream

    def _head(self, stream: TextStream) -> list[bytes]:
        lines: list[bytes] = []
        while more := stream.head(SAMPLE_LINES):
            lines += more
            comments = count_comments(lines[self._options.skip_rows :])
            if any(map(bytes.strip, lines[self._options.skip_rows + comments + 5 :])):
                break
        return lines

    def partitions(self, run: Run) -> Iterable[ByteRange | None]:
        if self._file.compression or self._options.encoding != "utf-8":
            return [None]
        body = ByteRange(self._body_start, self._file.identity.st_size, self._layout.lines_before_body + 1)
        return byte_ranges(self._file, body, run, delimiter=self._layout.delimiter, quotes=self._options.quotes)

    def lazy_batches(self, as_floats: Collection[str], partition: ByteRange | None = None) -> Iterator[LazyBatch]:
        layout = self._layout
        size = block_bytes(len(self.names))
        floats = [name for name in layout.decimal_columns if name in as_floats and layout.decimal == "."]
        first_line = partition.first_line if partition else layout.lines_before_body + 1
        file_continues = partition and partition.stop < self._file.identity.st_size
        blocks = read_blocks(
            self._body(partition),
            first_line=first_line,
            delimiter=layout.delimiter,
            quotes=self._options.quotes,
            size=size,
            skip_footer=None if file_continues else self._options.skip_footer,
        )
        for block in blocks:
            if file_continues or not block.is_last:
                yield partial(self._parse, block._replace(is_last=False), floats, NO_FOOTER)
            else:
                footer = self._footer(block)
                yield partial(self._parse, block.above(footer.notes[0]) if footer.notes else block, floats, footer)

    def _footer(self, block: Block) -> Footer:
        if self._options.skip_footer is not None:
            return NO_FOOTER
        footer = find_footer(block, self._layout, self.label, self._options.quotes)
        if notes := footer.notes:
            check_text(block.data, self.label, int(block.lines[0]), self._options.encoding)
            self._listener.note(f"{self.label}: skipped text below the table, on {line_range(notes[0], notes[-1])}")
        if line := footer.lone_cell:
            self._listener.note(
                f"{self.label}: line {line} has only its first cell, and was read as a row. "
                f"If it is a footnote, use {footer.advice(line)}."
            )
        return footer

    def _body(self, partition: ByteRange | None) -> Readable:
        if partition:
            return ByteRangeStream(self._file.open(), self.label, partition.start, partition.stop)
        if self._unread_pipe:
            return self._unread_pipe
        stream = TextStream(self._file, self._options.encoding)
        stream.unread(b"".join(self._head(stream)[self._layout.lines_before_body :]))
        return stream

    def _parse(self, block: Block, floats: list[str], footer: Footer) -> Batch:
        data = memoryview(block.data)[: block.starts[-1]]
        if len(block.lines):
            check_text(block.data, self.label, int(block.lines[0]), self._options.encoding, len(data))
        delimiter = self._layout.delimiter
        quotes = self._options.quotes
        if block.padded_quotes or (delimiter == " " and quotes and b'"' in block.data):
            data = self._as_standard_csv(data)
            delimiter = ","
            quotes = True
        elif delimiter == " ":
            data = _with_single_blanks(arrow.from_offsets(block.data, block.starts, pa.string()))
        read = partial(self._read, data, delimiter=delimiter, quotes=quotes, block=block, footer=footer)
        parsed = None
        if floats and not has_leading_zeros(data, delimiter):
            with suppress(pa.ArrowInvalid):
                parsed = read(floats=floats)
        if parsed is None or any(has_huge(arrow.to_floats(parsed.columns[name])) for name in floats):
            parsed = read(floats=[])
        columns, rows = parsed
        records = arrow.from_offsets(block.data, block.starts, pa.binary())
        records = records if len(rows) == len(records) else arrow.take(records, rows)
        origin = RowOrigin(f"{self.label}, line", block.lines[rows])
        batch = Batch(columns, origin, decimal=self._layout.decimal, records=records, ends_file=block.is_last)
        batch = batch.take(self._rows_of_data(batch))
        refuse_nameless_values(batch, self._layout)
        return replace(batch, columns={name: batch.columns[name] for name in self.names})

    def _as_standard_csv(self, data: memoryview) -> memoryview:
        """The records rewritten as plain CSV, since Arrow cannot read quotes that have blanks round them."""
        rows = split_lines(io.StringIO(str(data, "utf-8"), newline=""), self._layout.delimiter, self._options.quotes)
        text = io.StringIO()
        csv.writer(text).writerows(row.cells for row in rows)
        return memoryview(text.getvalue().encode())

    def _read(
        self, data: memoryview, *, delimiter: str, quotes: bool, block: Block, footer: Footer, floats: list[str]
    ) -> _Parsed:
        """Parse records with Arrow. The columns in `floats` are converted, and the others stay text."""
        names = [*self.names, *map(padding_name, range(len(self.names), self._layout.width))]
        types = dict.fromkeys(names, pa.string()) | dict.fromkeys(floats, pa.float64())
        if not data:
            return _Parsed({name: pa.nulls(0, kind) for name, kind in types.items()}, np.arange(0))
        skipped: list[int] = []
        mended: dict[int, str] = {}
        errors: list[DataError] = []

        def on_invalid_row(row: Any) -> str:
            index = row.number - 1
            skipped.append(index)
            if not row.text.strip(delimiter + " \t\x1a"):
                return "skip"
            text = fitted(row, delimiter)
            is_cut_off = block.ends_mid_line and index == len(block.lines) - 1 and row.actual_columns < len(names)
            if text is not None and (
                self._options.ragged
                or (not is_cut_off and has_stray_separator(row.text, self._layout, delimiter=delimiter, quotes=quotes))
            ):
                mended[index] = text + "\n"
                return "skip"
            line = int(block.lines[index])
            errors.append(ragged_row_error(row, can_fit=text is not None, label=self.label, line=line, footer=footer))
            return "error"

        parse = partial(_read_csv, types=types, delimiter=delimiter, quotes=quotes, on_invalid_row=on_invalid_row)
        try:
            table = parse(data)
        except pa.ArrowInvalid as error:
            if floats and not errors:
                raise
            raise errors[0] if errors else DataError(f"{self.label}, from line {block.lines[0]}: {error}") from None
        rows = np.delete(np.arange(len(block.lines)), skipped)
        if mended:
            table = pa.concat_tables([table, parse(memoryview("".join(mended.values()).encode()))])
            rows = np.concatenate([rows, list(mended)])
            table = arrow.take(table, np.argsort(rows))
            rows.sort()
            if not self._options.ragged:
                self._listener.note(f"{self.label}: {STRAY_SEPARATORS}")
        return _Parsed({name: _as_one_array(column) for name, column in zip(names, table.columns, strict=True)}, rows)

    def _rows_of_data(self, batch: Batch) -> Ints:
        """The indices of all rows but blank ones, and the repeated headers that concatenating files leaves."""
        blank = np.ones(len(batch), bool)
        for values in batch.columns.values():
            if arrow.is_text(values):
                blank &= arrow.lengths(arrow.trimmed(values)) == 0
            else:
                blank &= arrow.to_mask(arrow.call("is_null", values))
            if not blank.any():
                break
        if (rows := np.flatnonzero(blank)).size:  # Among floats, a missing value such as NA is a null too.
            blank[rows] = ~arrow.matches(arrow.take(batch.records, rows), "[A-Za-z?]")
        trailing = np.logical_and.accumulate(blank[::-1])[::-1] & batch.ends_file
        if self._layout.width == 1:  # A blank line is then a missing value, unless nothing follows it.
            return np.flatnonzero(~trailing)
        # pandas writes a row of missing values in this way, and predictions may be matched to rows by position.
        if self._options.like and self._has_separators(batch.records, np.flatnonzero(blank & ~trailing)):
            self._listener.warn(f"{self.label}: rows of bare separators were skipped, and have no prediction")
        for record in self._header_records:
            header = record.rstrip(b"\r\n")
            spellings = [bom + header + end for bom in (b"", codecs.BOM_UTF8) for end in (b"\n", b"\r\n", b"\r")]
            if (same_length := np.flatnonzero(np.isin(arrow.lengths(batch.records), list(map(len, spellings))))).size:
                blank[same_length] |= arrow.is_in(
                    arrow.take(batch.records, same_length), [spelling.decode() for spelling in spellings]
                )
        return np.flatnonzero(~blank)

    def _has_separators(self, records: arrow.Values, rows: Ints) -> bool:
        delimiter = self._layout.delimiter.strip().encode()
        return bool(delimiter) and delimiter in bytes(arrow.concatenated_bytes(arrow.take(records, rows)))


def _read_csv(
    data: memoryview, *, types: dict[str, Any], delimiter: str, quotes: bool, on_invalid_row: Callable[[Any], str]
) -> Any:
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(types)),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if quotes else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_invalid_row,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=["", *COMMON_MISSING_NUMBER]),
    )


def _as_one_array(column: Any) -> arrow.Values:
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return arrow.without_empty(values) if pa.types.is_string(values.type) else values


def _with_single_blanks(records: arrow.Values) -> memoryview:
    cells = arrow.split(arrow.call("ascii_trim_whitespace", records), " ")
    lines = arrow.call("binary_join", cells, arrow.scalar(" ", records))
    return arrow.concatenated_bytes(arrow.joined([lines, arrow.scalar("", records)], "\n"))
