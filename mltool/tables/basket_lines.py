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
from mltool.options.reading import ReadOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.basket_layout import BasketLayout
from mltool.tables.batch import Batch, Format, Origin, Piece
from mltool.tables.blocks import Block, TextStream, check_text, read_blocks
from mltool.tables.cells.items import split_items
from mltool.tables.files import InputFile
from mltool.tables.head import split_lines

BASKET = "basket"
SAMPLE_LINES = 200
BLOCK_BYTES = 1 << 19


class BasketLines:
    def __init__(self, file: InputFile, options: ReadOptions, known: Collection[str] = ()) -> None:
        """With `known` items, the file is for a model: a blank line is then an empty basket, which needs its row."""
        self.label, self._file, self._options, self._keeps_blanks = file.label, file, options, bool(known)
        sample = self._head()[0][options.skip_rows :][:SAMPLE_LINES]
        check_text(b"".join(sample), self.label, options.skip_rows + 1)
        self.layout = BasketLayout([""] * options.skip_rows + [line.decode() for line in sample], options, known)
        self.format = Format(False, self.layout.delimiter, file.compression, options.encoding, b"")
        self.names = [*self.layout.others.values(), BASKET]
        if len(set(self.names)) < len(self.names):
            self.names = [*(f"c{place + 1}" for place in self.layout.others), BASKET]

    def _head(self) -> tuple[list[bytes], TextStream]:
        stream = TextStream(self._file, self._options.encoding)
        return stream.head(self._options.skip_rows + SAMPLE_LINES), stream

    def parts(self, run: Run) -> list[None]:
        return [None]

    def pieces(self, as_floats: Collection[str], part: None = None) -> Iterator[Piece]:
        (head, stream), above = self._head(), self.layout.lines_before_body
        stream.unread(b"".join(head[above:]))
        header = head[above - 1] if self.layout.has_header else b""
        for block in read_blocks(stream, above + 1, self.layout.delimiter, self._options.quotes, BLOCK_BYTES):
            yield partial(self._parse, block, header.decode())

    def _parse(self, block: Block, header: str) -> Batch:
        data, delimiter = block.data[: block.starts[-1]], self.layout.delimiter
        check_text(data, self.label, int(block.lines[0]) if data else 0)
        lines = arrow.runs(data, block.starts, pa.string())
        if delimiter == " " and not (self._options.delimiter or self._keeps_blanks):
            self._refuse_other_delimiters(data, lines, block)
        if b'"' in data and self._options.quotes:
            rows = [row.cells for row in split_lines(io.StringIO(data.decode(), newline=""), delimiter, True)]
            cells = arrow.lists(arrow.strings(list(chain(*rows))), starts_of(np.array(list(map(len, rows)))))
        else:
            cells = arrow.split(arrow.trimmed(lines) if delimiter == " " else lines, delimiter)
        kept = arrow.matches(lines, f'[^-`\\s"\\x1a{re.escape(delimiter)}]')
        if self._keeps_blanks:
            kept = np.logical_or.accumulate(kept[::-1])[::-1] | (not block.is_last)
        if header:  # Joining files repeats it.
            kept = kept & ~arrow.is_in(lines, [header, "\ufeff" + header])
        columns = dict(zip(self.names, self._columns(cells), strict=True))
        return Batch(columns, Origin(f"{self.label}, line", block.lines)).take(np.flatnonzero(kept))

    def _refuse_other_delimiters(self, data: bytes, lines: Values, block: Block) -> None:
        """The first lines may have been single items with spaces in their names."""
        if any(mark in data for mark in b",;|"):
            line = block.lines[arrow.matches(lines, "[,;|]").argmax()]
            raise DataError(
                f"{self.label}, line {line}: earlier lines part their items with blanks, and this one seems not to. "
                "Name the --delimiter."
            )

    def _columns(self, cells: Values) -> list[Values]:
        others, inner = list(self.layout.others), self.layout.inner_delimiter
        if not others and not inner:
            return [cells]
        values, starts = arrow.list_parts(cells)
        sizes = np.diff(starts)
        columns = [arrow.take_or_null(values, np.where(place < sizes, starts[:-1] + place, -1)) for place in others]
        items = np.flatnonzero(~np.isin(np.arange(len(values)) - np.repeat(starts[:-1], sizes), others))
        values, starts = arrow.take(values, items), np.searchsorted(items, starts)
        if inner:
            values, inner_starts = arrow.list_parts(split_items(values, inner))
            starts = inner_starts[starts]
        return [*map(arrow.trimmed, columns), arrow.lists(values, starts)]
