"""The report of `clean`."""

from mltool.core.errors import counted
from mltool.jobs.clean import CleanResult
from mltool.render.page import Page


def draw_cleaning(page: Page, result: CleanResult) -> None:
    """Draw what was written, and a count of each kind of change."""
    size = f"{result.rows_out:,} of {counted(result.rows_in, 'row')} and {counted(len(result.columns), 'column')}"
    page.heading(f"Wrote {size} to {'standard output' if result.path == '-' else result.path}")
    kinds = {column.name: column.kind for column in result.columns}
    rows = [(one.column or "", kinds.get(one.column or "", ""), one.change, one.count) for one in result.changes]
    if rows:
        page.table(["column", "read as", "change", "count"], rows, most=100)
    else:
        page.line("No cell needed changing.")
