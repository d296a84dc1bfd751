"""The report of `drift`: the verdict, what changed, and then the columns that did not."""

from mltool.core.errors import counted
from mltool.jobs.drift.job import ColumnDrift, DriftResult
from mltool.render.page import Page
from mltool.render.text import Numeral, percent
from mltool.render.verdict import draw_requirements

MAX_STABLE = 10


def draw_drift(page: Page, result: DriftResult) -> None:
    """Draw the columns that drifted, each with its changes, and then the stable ones."""
    drifted = [column for column in result.columns if column.drifted]
    stable = result.columns[len(drifted) :]
    checked = counted(len(result.columns), "column")
    page.heading(f"{counted(result.rows, 'row')} against the {result.training_rows:,} that trained the model")
    if drifted:
        page.line(f"Drift in {len(drifted):,} of {checked}.", "bold red")
    else:
        page.line(f"No drift beyond chance in {checked}.", "bold green")
    draw_requirements(page, result.requirements)
    if drifted:
        page.heading("Drifted")
        rows = [
            (
                *(("", Numeral()) if index else (one.name, _psi(one))),
                "missing values" if change.part == "gaps" else change.part,
                *map(percent, (change.training, change.now)),
            )
            for one in drifted
            for index, change in enumerate(one.changes)
        ]
        page.table(["column", "PSI", "share of", "in training", "now"], rows, most=100)
    if stable:
        page.heading("Stable")
        page.table(
            ["column", "kind", "PSI", "missing in training", "missing now", "unseen"],
            [
                (
                    one.name,
                    one.kind,
                    _psi(one),
                    *map(percent, (one.training_missing_rate, one.missing_rate, one.unseen_rate)),
                )
                for one in stable
            ],
            MAX_STABLE,
        )
    page.line()
    page.line("PSI is the population stability index: 0 is no change, and above 0.25 is a large one.", "dim")
    if result.skipped:
        page.line(f"Skipped: {', '.join(f'{one.name} ({one.reason})' for one in result.skipped)}.", "dim")


def _psi(column: ColumnDrift) -> Numeral:
    return Numeral(f"{column.psi:.3f}")
