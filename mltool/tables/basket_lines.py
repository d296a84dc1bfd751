"""A text file with a basket on each line, as a table whose last column holds lists."""

import io
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from mltool.core.arrays import starts_of
from mltool.core.errors import DataError
from mltool.core.option_names import option
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.basket_layout import BasketLayout
from mltool.tables.batch import Batch, LazyBatch, RowOrigin, TableFormat
from mltool.tables.blocks import Block, TextStream, check_text, read_blocks
from mltool.tables.cells.items import split_items
from mltool.tables.files import InputFile
from mltool.tables.head import split_lines

BASKET = "basket"
SAMPLE_LINES = 200
BLOCK_BYTES = 1 << 19


class BasketLines:
    """A table source for a text file or a sheet with a basket on each line."""

    def __init__(self, file: InputFile, options: ReadOptions, known: Collection[str] = ()) -> None:
        """With `known` items, the file is for a model: a blank line is then an empty basket, which needs its row."""
        if file.kind == "workbook":
            from mltool.tables.workbook import sheet_as_text

            file, options = sheet_as_text(file, options)
        self.label = file.label
        self._file = file
        self._options = options
        self._keeps_blanks = bool(known)
        head, _ = self._head()
        sample = head[options.skip_rows :][:SAMPLE_LINES]
        check_text(b"".join(sample), self.label, options.skip_rows + 1, options.encoding)
        self.layout = BasketLayout([""] * options.skip_rows + [line.decode() for line in sample], options, known)
        self.format = TableFormat(
            delimiter=self.layout.delimiter, compression=file.compression, encoding=options.encoding, header=b""
        )
        self.names = [*self.layout.non_item_columns.values(), BASKET]
        if len(set(self.names)) < len(self.names):
            self.names = [*(f"c{position + 1}" for position in self.layout.non_item_columns), BASKET]

    def _head(self) -> tuple[list[bytes], TextStream]:
        stream = TextStream(self._file, self._options.encoding)
        return stream.head(self._options.skip_rows + SAMPLE_LINES), stream

    def partitions(self, run: Run) -> list[None]:
        return [None]

    def lazy_batches(self, as_floats: Collection[str], partition: None = None) -> Iterator[LazyBatch]:
        head, stream = self._head()
        above = self.layout.lines_before_body
        stream.unread(b"".join(head[above:]))
        header = head[above - 1] if self.layout.has_header else b""
        blocks = read_blocks(
            stream,
            first_line=above + 1,
            delimiter=self.layout.delimiter,
            quotes=self._options.quotes,
            size=BLOCK_BYTES,
            skip_footer=self._options.skip_footer,
        )
        for block in blocks:
            yield partial(self._parse, block, header.decode())

    def _parse(self, block: Block, header: str) -> Batch:
        data = block.data[: block.starts[-1]]
        delimiter = self.layout.delimiter
        check_text(data, self.label, int(block.lines[0]) if data else 0, self._options.encoding)
        lines = arrow.from_offsets(data, block.starts, pa.string())
        if delimiter == " " and not (self._options.delimiter or self._keeps_blanks):
            self._refuse_other_delimiters(data, lines, block)
        if b'"' in data and self._options.quotes:
            rows = [row.cells for row in split_lines(io.StringIO(data.decode(), newline=""), delimiter, quotes=True)]
            cells = arrow.lists(arrow.strings(list(chain(*rows))), starts_of(np.array(list(map(len, rows)))))
        else:
            cells = arrow.split(arrow.trimmed(lines) if delimiter == " " else lines, delimiter)
        kept = arrow.matches(lines, f'[^-`\\s"\\x1a{re.escape(delimiter)}]')
        if self._keeps_blanks:
            kept = np.logical_or.accumulate(kept[::-1])[::-1] | (not block.is_last)
        if header:  # Concatenating files repeats it.
            kept = kept & ~arrow.is_in(lines, [header, "\ufeff" + header])
        columns = dict(zip(self.names, self._columns(cells), strict=True))
        return Batch(columns, RowOrigin(f"{self.label}, line", block.lines)).take(np.flatnonzero(kept))

    def _refuse_other_delimiters(self, data: bytes, lines: Values, block: Block) -> None:
        """Raise an error if a later line has a delimiter other than blanks.

        The first lines may have been single items with spaces in their names.
        """
        if any(character in data for character in b",;|"):
            line = block.lines[arrow.matches(lines, "[,;|]").argmax()]
            raise DataError(
                f"{self.label}, line {line}: earlier lines separate their items with blanks, "
                f"and this one seems not to. Name the {option('delimiter')}."
            )

    def _columns(self, cells: Values) -> list[Values]:
        """The non-item columns, and then the lists of items, from each line's list of cells."""
        non_items = list(self.layout.non_item_columns)
        inner = self.layout.inner_delimiter
        if not non_items and not inner:
            return [cells]
        values, starts = arrow.list_parts(cells)
        sizes = np.diff(starts)
        columns = [
            arrow.take_or_null(values, np.where(position < sizes, starts[:-1] + position, -1)) for position in non_items
        ]
        items = np.flatnonzero(~np.isin(np.arange(len(values)) - np.repeat(starts[:-1], sizes), non_items))
        values = arrow.take(values, items)
        starts = np.searchsorted(items, starts)
        if inner:
            values, inner_starts = arrow.list_parts(split_items(values, inner))
            starts = inner_starts[starts]
        return [*map(arrow.trimmed, columns), arrow.lists(values, starts)]
