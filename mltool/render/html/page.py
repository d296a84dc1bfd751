"""A page that takes the same calls as the terminal's, so that the two reports cannot disagree."""

from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from mltool import __version__
from mltool.core.errors import UsageError
from mltool.core.option_names import Speller, option, spelled
from mltool.render.page import UNLIMITED, Page
from mltool.render.text import figure, harmless, is_prose
from mltool.runtime.run import Run
from mltool.tables.output import Output, writing

MOST_ROWS = 500


class Cell(NamedTuple):
    text: str
    heights: list[float] | None  # Of a histogram.
    length: float | None  # Of a bar.


class HtmlPage(Page):
    has_plots = True
    width = UNLIMITED
    is_unicode = True

    def __init__(self, speller: Speller) -> None:
        self._speller = speller
        self.sections: list[tuple[str, list[dict[str, Any]]]] = []

    def line(self, text: str = "", style: str = "") -> None:
        if text:
            self.sections[-1][1].append({"text": self._shown(text), "style": style})

    def heading(self, text: str) -> None:
        self.sections.append((self._shown(text), []))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]], most: int | None = None) -> None:
        """A reader can scroll, and cannot ask for JSON, so more rows are shown."""
        rows = list(rows)
        shown = rows[: most and min(4 * most, MOST_ROWS)]
        cells = [
            [Cell(self._shown(figure(one)), getattr(one, "heights", None), getattr(one, "length", None)) for one in row]
            for row in shown
        ]
        sides = ["text" if any(is_prose(row[at]) for row in shown) else "number" for at in range(len(headers))]
        self.sections[-1][1].append({"headers": list(map(self._shown, headers)), "sides": sides, "rows": cells})
        if len(shown) < len(rows):
            self.line(f"and {len(rows) - len(shown):,} more", "dim")


def check_libraries(path: str | None) -> None:
    """Before the work, and without the time that it takes to import them."""
    if path and not (find_spec("jinja2") and find_spec("matplotlib")):
        raise UsageError(
            f"{option('html')} needs Jinja2 and Matplotlib. In mltool's folder, run: pip install '.[report]'"
        )


def write_html(
    path: str | None, draw: Callable[[Page], None] | None, result: object, run: Run, speller: Speller
) -> None:
    """Write a report as one page, if a path is given."""
    if path is None or draw is None:
        return
    from jinja2 import Template

    from mltool.render.html.galleries import plots_of

    page = HtmlPage(speller)
    draw(page)
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    text = Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        sections=page.sections,
        plots=plots_of(result),
        warnings=[harmless(spelled(text, speller)) for text in run.listener.warnings],
        notes=[harmless(spelled(text, speller)) for text in run.listener.notes],
        version=__version__,
    )
    with writing([Output(path)]) as [file]:
        file.write(text.encode())
