"""The few building blocks of every report. Whatever they are given is shown as plain text."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TextIO

from mltool.core.option_names import Speller, as_keyword, option, spelled
from mltool.render.text import figure, harmless, is_prose

UNLIMITED = 100_000


class Page:
    """Rich is imported on first use, so that `--json` and `--quiet` never pay for it."""

    has_plots = False  # Whether real ones take the place of charts in text.

    def __init__(self, stream: TextIO, speller: Speller = as_keyword) -> None:
        from rich.console import Console
        from rich.text import Text

        self._stream, self._text, on_terminal = stream, Text, stream.isatty()
        # Off a terminal there is no edge to wrap at, so nothing is cut.
        self._console = Console(file=stream, force_terminal=on_terminal, width=None if on_terminal else UNLIMITED)
        self._parts: list[Any] = []
        self._speller = speller

    @property
    def width(self) -> int:
        return self._console.width

    @cached_property
    def is_unicode(self) -> bool:
        return not self._console.options.ascii_only

    def _shown(self, text: str) -> str:
        return harmless(spelled(text, self._speller))

    def line(self, text: str = "", style: str = "") -> None:
        self._parts.append(self._text(self._shown(text), style))

    def command(self, text: str) -> None:
        """On one line however long, so that it can be copied."""
        self._parts.append(self._text(self._shown(text), "bold", no_wrap=True, overflow="ignore"))

    def heading(self, text: str) -> None:
        if self._parts:
            self.line()
        self.line(text, "bold")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]], most: int | None = None) -> None:
        """Numbers are rounded and set to the right. Rows past `most` are counted instead of shown."""
        from rich import box
        from rich.table import Table

        rows = list(rows)
        shown = rows[:most]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
        cells = [[self._shown(figure(cell)) for cell in row] for row in shown]
        widest = sum(max(map(len, column)) + 2 for column in zip(headers, *cells, strict=True)) - 2
        for index, header in enumerate(headers):
            is_text = any(is_prose(row[index]) for row in shown)
            is_short = not is_text or all(len(row[index]) <= (24 if index == len(headers) - 1 else 34) for row in cells)
            if widest > self.width and any(" " in row[index].strip() for row in cells):
                is_short = False  # With nothing to wrap, Rich would cut digits off the numbers.
            table.add_column(
                self._text(self._shown(header)),
                justify="left" if is_text else "right",
                no_wrap=is_short,
                overflow="fold",
            )
        for row in cells:
            table.add_row(*map(self._text, row))
        self._parts.append(table)
        if len(shown) < len(rows):
            self.line(f"and {len(rows) - len(shown):,} more; {option('json')} has them", "dim")

    def notes(self, notes: Sequence[str]) -> None:
        for note in notes:
            self.line(f"Note: {note}", "dim")

    def show(self) -> None:
        with self._console.capture() as captured:
            for part in self._parts:
                self._console.print(part, soft_wrap=getattr(part, "overflow", "") == "ignore")
        self._stream.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
