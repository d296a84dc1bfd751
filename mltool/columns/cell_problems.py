"""One warning for each kind of odd cell, with counts, however many batches and columns had them."""

import re
from collections.abc import Collection, Iterable

from mltool.core.arrays import extent
from mltool.core.errors import counted, listed, quoted
from mltool.interfaces.dataset import Column, Numbers
from mltool.runtime.listener import Listener
from mltool.tables.cells.cells import CellProblem

MOST_COLUMNS = 3
SERIAL_DAYS = 10_000, 60_000  # 1927 to 2064.
_DATE_NAME = re.compile(r"(?i:(^|[^a-z])(date(time)?|day|dob|dt|timestamp)([^a-z]|$)|_(at|on)$)|[a-z]Date")
_HEADINGS = {
    "unreadable": "cells that could not be read were taken as gaps",
    "unseen": "categories that training never saw were taken as unknown",
    "rare": "categories that training never saw, or saw once, were taken as rare",
    "gap": "gaps where training had none were taken as unknown",
}


class CellProblemCounts:
    def __init__(self, problems: Iterable[CellProblem] = ()) -> None:
        self._first: dict[tuple[str, str], CellProblem] = {}
        self.add(problems)

    def add(self, problems: Iterable[CellProblem]) -> None:
        for oddity in problems:
            known = self._first.get((oddity.kind, oddity.column))
            self._first[oddity.kind, oddity.column] = known._replace(rows=known.rows + oddity.rows) if known else oddity

    def unseen_rows(self, column: str) -> int:
        oddity = self._first.get(("unseen", column))
        return oddity.rows if oddity else 0

    def report(self, listener: Listener, expected: Iterable[str] = (), pooled: Collection[str] = ()) -> None:
        """`expected` names columns in which new categories are normal, and so only worth a note.

        Those in `pooled` cannot tell a new category from one that training saw once.
        """
        routine = [self._first.pop(("unseen", name)) for name in expected if ("unseen", name) in self._first]
        for tell, problems in ((listener.note, routine), (listener.warn, list(self._first.values()))):
            by_kind: dict[str, list[CellProblem]] = {kind: [] for kind in _HEADINGS}
            for oddity in problems:
                by_kind["rare" if oddity.kind == "unseen" and oddity.column in pooled else oddity.kind].append(oddity)
            if sentences := [_sentence(kind, found) for kind, found in by_kind.items() if found]:
                tell("; ".join(sentences))


def note_serial_dates(columns: Iterable[Column | None], listener: Listener) -> None:
    names = [
        column.name
        for column in columns
        if type(column) is Numbers and _DATE_NAME.search(column.name) and _are_serials(*extent(column.values))
    ]
    if names:
        listener.note(
            f"{listed(names)} may hold a spreadsheet's serial dates, but was read as plain numbers. "
            "For weekdays and months to count, format the cells as dates before saving."
        )


def _are_serials(low: float, high: float) -> bool:
    return SERIAL_DAYS[0] <= low <= high <= SERIAL_DAYS[1]


def _sentence(kind: str, problems: list[CellProblem]) -> str:
    def describe(oddity: CellProblem) -> str:
        example = f"{quoted(oddity.value)} at " if oddity.value else "first at "
        return f"{quoted(oddity.column)} in {counted(oddity.rows, 'row')} ({example}{oddity.place})"

    more = f" and in {counted(len(problems) - MOST_COLUMNS, 'more column')}" if len(problems) > MOST_COLUMNS else ""
    return f"{_HEADINGS[kind]}: {', '.join(map(describe, problems[:MOST_COLUMNS]))}{more}"
