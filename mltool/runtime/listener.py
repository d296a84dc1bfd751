"""Where a job sends its warnings, notes and progress."""

from mltool.core.errors import DataError
from mltool.core.option_names import option


class Listener:
    """Collects a job's warnings and notes. Interfaces subclass it to show them, and progress, as they happen."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.cancelled = False
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.renamed: set[str] = set()  # The labels of the `relabel` option that were found.

    def warn(self, message: str) -> None:
        """Warn of something in the data that may make the result wrong. With the `strict` option it is an error."""
        if self.strict:
            raise DataError(f"{message} (stopped by {option('strict')})")
        self.caution(message)

    def caution(self, message: str) -> None:
        """Warn of something that is not the data's fault, which the `strict` option therefore lets pass."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.show_warning(message)

    def note(self, message: str) -> None:
        """Record a harmless fact for the report."""
        if message not in self.notes:
            self.notes.append(message)

    def found_label(self, old: str) -> None:
        """Record that the data has a label which the `relabel` option renames.

        It may be in any of a job's files, so only the job's end shows which labels were never found.
        """
        self.renamed.add(old)

    def is_cancelled(self) -> bool:
        """Whether the job was interrupted, so that its threads should stop."""
        return self.cancelled

    def show_warning(self, message: str) -> None:
        """Show a new warning at once."""

    def advance(self, fraction: float) -> None:
        """Move the progress bar on by this fraction of the whole job."""

    def status(self, text: str) -> None:
        """Show a few words beside the progress bar."""


class Muted(Listener):
    """A listener for trial fits: it passes on their progress, and drops their warnings and notes."""

    def __init__(self, parent: Listener) -> None:
        super().__init__()
        self._parent = parent

    def is_cancelled(self) -> bool:
        return self._parent.is_cancelled()

    def advance(self, fraction: float) -> None:
        self._parent.advance(fraction)
