"""The drift report: the verdict, what changed, and then the columns that did not."""

from mltool.core.errors import counted
from mltool.jobs.drift.job import ColumnDrift, DriftResult
from mltool.render.page import Page
from mltool.render.text import Numeral, percent
from mltool.render.verdict import draw_requirements

MOST_STEADY = 10


def draw_drift(page: Page, result: DriftResult) -> None:
    drifted = [column for column in result.columns if column.drifted]
    steady, checked = result.columns[len(drifted) :], counted(len(result.columns), "column")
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
                change.part,
                *map(percent, (change.training, change.now)),
            )
            for one in drifted
            for index, change in enumerate(one.changes)
        ]
        page.table(["column", "psi", "share of", "in training", "now"], rows, most=100)
    if steady:
        page.heading("Steady")
        page.table(
            ["column", "kind", "psi", "gaps in training", "gaps now", "unseen"],
            [
                (one.name, one.kind, _psi(one), *map(percent, (one.training_gaps, one.gaps, one.unseen)))
                for one in steady
            ],
            MOST_STEADY,
        )
    if result.skipped:
        page.line()
        page.line(f"Skipped: {', '.join(f'{one.name} ({one.reason})' for one in result.skipped)}.", "dim")


def _psi(column: ColumnDrift) -> Numeral:
    return Numeral(f"{column.psi:.3f}")
