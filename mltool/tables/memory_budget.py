"""Counting what a job keeps of a table as it is read, to open the spool in time or stop early."""

from mltool.core.errors import DataError
from mltool.runtime import spill
from mltool.runtime.memory import room_within, spelled_size
from mltool.runtime.run import ROW_BYTES, Run

COPIES = 3  # The table, a fold of it, and an encoding of that.
NEEDS_IT_WHOLE = "this command needs all of it in memory. Raise --memory, or choose rows with --where."


class MemoryBudget:
    def __init__(self, label: str, run: Run, obstacle: str | None = None, copies: int = COPIES) -> None:
        """`obstacle` says why the job cannot work from the spool, if it cannot."""
        self._label, self._cap, self._obstacle, self._copies = label, run.memory, obstacle, copies
        self._listener = run.listener
        self.rows = self._bytes = 0

    def add(self, rows: int, size: int) -> None:
        self.rows, self._bytes = self.rows + rows, self._bytes + size
        room = room_within(self._cap)
        if self._copies * self._bytes + ROW_BYTES * self.rows <= room:
            return
        too_large = f"{self._label} is too large for --memory {spelled_size(self._cap)}"
        if self._obstacle:
            raise DataError(f"{too_large}, and {self._obstacle}")
        if ROW_BYTES * self.rows > room:
            raise DataError(
                f"{too_large}, which allows {room // ROW_BYTES:,} rows of any width. "
                f"Add {ROW_BYTES}MB for each further million."
            )
        if not spill.is_open():
            import tempfile

            self._listener.note(f"{too_large}, so it is worked on in the temporary folder {tempfile.gettempdir()}")
            spill.begin(self._cap)
