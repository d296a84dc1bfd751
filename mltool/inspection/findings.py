"""The data-quality findings of `inspect`, each in a sentence."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from mltool.columns.leak import Leak
from mltool.columns.target import RARE_CLASS_FRACTION
from mltool.core.arrays import Floats
from mltool.core.errors import counted, quoted
from mltool.core.option_names import option
from mltool.inspection.column_summary import CategoryCount, InspectedColumn

# From the worst down. Programs match these values in the JSON report; "gaps" are missing values.
FindingKind = Literal[
    "leak",
    "unreadable",
    "unlabelled",
    "stray",
    "duplicates",
    "imbalance",
    "gaps",
    "outliers",
    "correlated",
    "empty",
    "constant",
    "nested",
    "identifier",
]
HIGH_CORRELATION = 0.9
MIN_PAIRED_ROWS = 10
MIN_CLASS_ROWS = 10
NOTABLE_MISSING_RATE = 0.05


class Finding(Struct, frozen=True):
    """One problem with a column, or with the whole table if `column` is None."""

    kind: FindingKind
    column: str | None
    message: str
    size: float = 1.0  # Ranks those of a kind: a share of the rows, a correlation, or how far outliers reach.
    others: list[str] = []  # The other columns that it concerns.


def worst_first(found: list[Finding]) -> list[Finding]:
    """Sort findings by the severity of their kind, and then by size."""
    return sorted(found, key=lambda finding: (get_args(FindingKind).index(finding.kind), -abs(finding.size)))


def _count_and_percent(count: int, noun: str, rows: int) -> str:
    """Spell a count, with its percentage of the rows unless that is tiny."""
    return f"{counted(count, noun)} ({count / rows:.1%})" if count >= 0.001 * rows else counted(count, noun)


def duplicate_findings(duplicates: int, rows: int) -> list[Finding]:
    """Report duplicate rows, if there are any."""
    count = _count_and_percent(duplicates, "row", rows)
    message = f"duplicates of earlier rows: {count}; `clean {option('drop_duplicates')}` drops them"
    return [Finding("duplicates", None, message, duplicates / rows)] if duplicates else []


def column_findings(inspected: InspectedColumn, rows: int, duplicates: int, target: str | None) -> Iterator[Finding]:
    """Report one column's unreadable cells, missing values and outliers, and why training would leave it out."""
    column = inspected.summary
    name = column.name
    if inspected.error:
        yield Finding("unreadable", name, inspected.error)
    for problem in inspected.problems:
        taken_as = {"censored": "near their limit", "unit": "written, in another unit"}.get(problem.kind, "missing")
        example = f"such as {quoted(problem.value)} at {problem.place}"
        message = f"{counted(problem.rows, 'cell')} taken as {taken_as}, {example}"
        yield Finding("stray", name, message, problem.rows / rows)
    if name == target and column.gaps:
        message = f"training leaves out {_count_and_percent(column.gaps, 'row', rows)} with no target"
        yield Finding("unlabelled", name, message, column.gaps / rows)
    elif NOTABLE_MISSING_RATE * rows <= column.gaps < rows:
        yield Finding("gaps", name, f"missing in {_count_and_percent(column.gaps, 'row', rows)}", column.gaps / rows)
    if column.outliers and column.fences:
        low, high = column.fences
        minimum = float(column.min or 0)
        maximum = float(column.max or 0)
        count = _count_and_percent(column.outliers, "value", rows)
        message = f"{count} beyond the outlier fences; the median is {column.median:,.6g}"
        message += f", and the range {minimum:,.12g} to {maximum:,.12g}"
        yield Finding("outliers", name, message, max(low - minimum, maximum - high) / (high - low))
    if column.kind == "identifier" and (repeats := rows - column.gaps - (column.distinct or 0)) > duplicates:
        message = f"an identifier, but it repeats in {_count_and_percent(repeats, 'row', rows)}"
        yield Finding("duplicates", name, message, repeats / rows)
    unused_because: dict[FindingKind, str] = {
        "empty": "it has no values",
        "constant": "it has one value",
        "nested": "it is nested or binary",
        "identifier": "it only identifies rows",
    }
    for kind, reason in unused_because.items():
        if kind in (column.kind, column.set_aside) and name != target:
            yield Finding(kind, name, f"{reason}, so training sets it aside")


def correlation_findings(names: list[str], correlations: Floats, target: str | None) -> list[Finding]:
    """Report highly correlated columns, from their correlation matrix.

    Each is paired only with the earlier column that it is closest to, which keeps a large family to a line each.
    """
    strengths = np.abs(np.tril(correlations, -1))
    if target in names:  # To correlate with the target is what a feature is for.
        strengths[names.index(target)] = strengths[:, names.index(target)] = 0
    pairs = (
        (row, int(strengths[row].argmax())) for row in range(len(names)) if strengths[row].max() >= HIGH_CORRELATION
    )
    return [
        Finding(
            kind="correlated",
            column=names[row],
            message=f"correlates with {quoted(names[at])} (r = {r:.3f})",
            size=r,
            others=[names[at]],
        )
        for row, at in pairs
        if (r := float(correlations[row, at]))
    ]


def leakage_findings(leaks: list[Leak], target: str) -> list[Finding]:
    """Report each column that takes part in target leakage."""
    advice = f"if it will not be known in time, train with {option('ignore')}"
    return [
        Finding(
            "leak",
            name,
            f"it gives {quoted(target)} away: {leak.reason}; {advice}",
            others=[other for other in leak.columns if other != name],
        )
        for leak in leaks
        for name in leak.columns
    ]


def imbalance_findings(target: str, classes: list[CategoryCount]) -> list[Finding]:
    """Report class imbalance. A class is rare below a tenth of an even split, which for two classes is 5%."""
    rows = sum(one.rows for one in classes)
    rare = [
        one
        for one in classes
        if one.rows * len(classes) < 2 * RARE_CLASS_FRACTION * rows or one.rows < MIN_CLASS_ROWS < rows / 10
    ]
    if not rare:
        return []
    rarest = min(rare, key=lambda one: one.rows)
    more = f", and {len(rare) - 1:,} more {'is' if len(rare) == 2 else 'are'} rare" * (len(rare) > 1)
    count = _count_and_percent(rarest.rows, "row", rows)
    message = f"the class {quoted(rarest.value)} has only {count}{more}; accuracy will mislead"
    return [Finding("imbalance", target, message, rarest.rows / rows)]
