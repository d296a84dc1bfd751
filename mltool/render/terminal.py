"""Where a command's messages, progress and report go, and in which form."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from mltool.core.option_names import Speller, as_keyword, spelled, spelled_within
from mltool.render.page import Page
from mltool.render.text import harmless
from mltool.runtime.listener import Listener
from mltool.tables.output import naming_failure

if TYPE_CHECKING:
    from rich.progress import Progress


def complain(kind: str, message: str) -> None:
    print(f"{kind}: {harmless(message)}", file=sys.stderr, flush=True)


def plain_report(result: object, listener: Listener, speller: Speller = as_keyword) -> dict[str, Any]:
    plain = msgspec.to_builtins(result, enc_hook=lambda value: value.tolist())
    return spelled_within({**plain, "warnings": listener.warnings, "notes": listener.notes}, speller)


class Terminal(Listener):
    def __init__(self, speller: Speller, *, json: bool = False, quiet: bool = False, strict: bool = False) -> None:
        super().__init__(strict)
        self.speller, self.json, self.quiet = speller, json, quiet
        self._progress: Progress | None = None

    def show_warning(self, message: str) -> None:
        complain("warning", spelled(message, self.speller))

    def advance(self, fraction: float) -> None:
        if self._progress:
            self._progress.advance(self._progress.task_ids[0], fraction)

    def status(self, text: str) -> None:
        if self._progress:
            self._progress.update(self._progress.task_ids[0], status=harmless(text))

    @contextmanager
    def progress(self, description: str, is_measured: bool = True) -> Iterator[None]:
        """A bar while the block runs, only where a person is watching. For work of unknown length it only pulses."""
        if self.quiet or not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        columns = (description, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
        status, console = progress.TextColumn("{task.fields[status]}", markup=False), Console(stderr=True)
        with progress.Progress(*columns, status, console=console, transient=True, redirect_stdout=False) as bar:
            bar.add_task(description, total=1 if is_measured else None, status="")
            self._progress = bar
            yield

    def report(
        self, draw: Callable[[Page], None] | None, content: Callable[[], Any], beside_data: bool = False
    ) -> None:
        """The page or the JSON. It goes to standard error when data has standard output."""
        stream: TextIO = sys.stderr if beside_data else sys.stdout
        with naming_failure("the report"):
            if self.json:
                stream.buffer.write(
                    msgspec.json.format(msgspec.json.encode(plain_report(content(), self, self.speller))) + b"\n"
                )
            elif not self.quiet and (draw or self.notes):
                page = Page(stream, self.speller)
                if draw:
                    draw(page)
                page.notes(self.notes)
                page.show()
            stream.flush()
