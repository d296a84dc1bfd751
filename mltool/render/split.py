"""The report of `split`."""

from mltool.core.errors import counted
from mltool.jobs.split.job import SplitResult
from mltool.render.page import Page


def draw_split(page: Page, result: SplitResult) -> None:
    """Draw how the rows were split, and each part's size and file."""
    page.heading(f"Split {counted(result.rows, 'row')} {result.method}")
    if result.holdout.is_inferred and result.holdout.by != "row":
        page.line(result.holdout.sentence())
    rows = [(name, part.rows, f"{part.rows / result.rows:.1%}", part.path) for name, part in result.parts.items()]
    page.table(["part", "rows", "proportion", "file"], rows)
