"""The profile of a table: findings first, then a line for each column."""

from collections import Counter
from os.path import basename
from typing import Any

from msgspec.structs import asdict

from mltool.core.errors import counted, quoted, shortened
from mltool.inspection.column_summary import ColumnSummary
from mltool.inspection.findings import Finding
from mltool.jobs.inspect.table import TableInspection, TargetSummary
from mltool.render.diagrams import bars, sparkline
from mltool.render.page import Page
from mltool.render.text import Numeral, brief, percent

MOST_OF_A_KIND = 5
MOST_COLUMNS = 100
MOST_GAINS = 15


def draw_inspection(page: Page, result: TableInspection) -> None:
    size = f"{counted(result.rows, 'row')} and {counted(len(result.columns), 'column')}"
    page.heading(f"{basename(result.path)}: {size}")
    kinds = Counter(column.kind for column in result.columns)
    page.line(f"Read as: {', '.join(f'{count:,} {kind}' for kind, count in kinds.most_common())}.")
    _draw_findings(page, result.findings)
    if result.target:
        _draw_target(page, result.target, result.columns)
    if numbers := [one for one in result.columns if one.kind == "number"]:
        page.heading("Numbers")
        rows = [
            (*_start(one, result.rows), *map(brief, (one.min, one.median, one.max)), _shape(page, one))
            for one in numbers
        ]
        page.table(["column", "gaps", "min", "median", "max", "histogram"], rows, MOST_COLUMNS)
    if dates := [one for one in result.columns if one.kind == "date"]:
        page.heading("Dates")
        spans = [(*_start(one, result.rows), one.min, one.max, _shape(page, one)) for one in dates]
        page.table(["column", "gaps", "first", "last", "histogram"], spans, MOST_COLUMNS)
    if others := [one for one in result.columns if one.kind not in ("number", "date")]:
        page.heading("Categories and others")
        mixes = [(*_start(one, result.rows), one.kind, one.distinct, _commonest(one, result.rows)) for one in others]
        page.table(["column", "gaps", "kind", "values", "commonest"], mixes, MOST_COLUMNS)
    if result.sampled_rows < result.rows:
        page.line()
        page.line(f"Medians, correlations and gains are from {result.sampled_rows:,} of the rows.", "dim")


def _start(column: ColumnSummary, rows: int) -> tuple[str, Numeral]:
    share = column.gaps / rows
    return column.name, Numeral("<0.01%") if 0 < share < 0.0001 else percent(share or None)


def _shape(page: Page, column: ColumnSummary) -> str:
    return sparkline(page, column.histogram.counts if column.histogram else [])


def _commonest(column: ColumnSummary, rows: int) -> str:
    names = [shortened(level.value, 20) for level in column.commonest[:3]]
    return ", ".join(f"{name} {level.rows / rows:.0%}" for name, level in zip(names, column.commonest, strict=False))


def _draw_findings(page: Page, findings: list[Finding]) -> None:
    page.heading("Findings, worst first" if findings else "No findings")
    totals, shown, rows = Counter(one.kind for one in findings), Counter[str](), []
    most = MOST_COLUMNS if page.has_plots else MOST_OF_A_KIND
    for one in findings:
        shown[one.kind] += 1
        if shown[one.kind] <= most or totals[one.kind] == most + 1:
            rows.append((one.kind, one.column or "", one.message))
        elif shown[one.kind] == most + 1:
            rows.append((one.kind, "", f"and {totals[one.kind] - most:,} more columns; --json has them"))
    if rows:
        page.table(["kind", "column", "what"], rows)


def leading_gains(columns: list[ColumnSummary]) -> list[tuple[str, float]]:
    gains = [(one.name, one.information_gain) for one in columns if one.information_gain is not None]
    return sorted(gains, key=lambda pair: -pair[1])


def _draw_target(page: Page, target: TargetSummary, columns: list[ColumnSummary]) -> None:
    positive = f", with {quoted(target.positive)} as positive" if target.positive is not None else ""
    page.heading(f"Target {quoted(target.name)}: {target.task}{positive}")
    if classes := sorted(target.classes, key=lambda level: -level.rows):
        counts = [level.rows for level in classes]
        rows = zip(classes, bars(page, counts), strict=True)
        page.table(
            ["class", "rows", "share", ""],
            [(one.value, one.rows, percent(one.rows / sum(counts)), bar) for one, bar in rows],
            30,
        )
        page.line()
    if (gains := leading_gains(columns)) and not page.has_plots:
        drawn = zip(gains, bars(page, [gain for _, gain in gains]), strict=True)
        page.line(f"Each column's information gain, of the target's {target.entropy:.3f} bits:")
        page.table(
            ["column", "bits", ""], [(name, Numeral(f"{gain:.4f}"), bar) for (name, gain), bar in drawn], MOST_GAINS
        )


def inspection_json(result: TableInspection) -> dict[str, Any]:
    return {key: value for key, value in asdict(result).items() if key != "sample"}
