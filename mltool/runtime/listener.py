"""Where a job sends its warnings, notes and progress."""

from mltool.core.errors import DataError


class Listener:
    """Collects what a job has to say. Front ends subclass it to show things as they happen."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.cancelled = False
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.renamed: set[str] = set()

    def warn(self, message: str) -> None:
        """Something about the data that may make the result wrong."""
        if self.strict:
            raise DataError(f"{message} (stopped by --strict)")
        self.caution(message)

    def caution(self, message: str) -> None:
        """A warning that is not the data's fault, so `--strict` lets it pass."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.show_warning(message)

    def note(self, message: str) -> None:
        """A harmless fact for the report."""
        if message not in self.notes:
            self.notes.append(message)

    def found_label(self, old: str) -> None:
        """A label that `--relabel` renames. One of a job's files is enough, so only its end shows which are idle."""
        self.renamed.add(old)

    def is_cancelled(self) -> bool:
        return self.cancelled

    def show_warning(self, message: str) -> None:
        pass

    def advance(self, fraction: float) -> None:
        pass

    def status(self, text: str) -> None:
        """A few words beside the progress bar."""


class Muted(Listener):
    """For fits that are only tried: their progress counts, and what they have to say does not."""

    def __init__(self, parent: Listener) -> None:
        super().__init__()
        self._parent = parent

    def is_cancelled(self) -> bool:
        return self._parent.is_cancelled()

    def advance(self, fraction: float) -> None:
        self._parent.advance(fraction)
