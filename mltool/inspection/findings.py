"""What `inspect` has to say of a table, each thing in a sentence."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from mltool.columns.leak import Leak
from mltool.columns.target import RARE_SHARE
from mltool.core.arrays import Floats
from mltool.core.errors import counted, quoted
from mltool.inspection.column_summary import Level, Seen

# From the worst down.
Kind = Literal[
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
STRONG = 0.9
FEWEST_PAIRED_ROWS = 10
FEWEST_IN_CLASS = 10
NOTABLE_GAPS = 0.05


class Finding(Struct, frozen=True):
    kind: Kind
    column: str | None
    message: str
    size: float = 1.0  # Ranks those of a kind: a share of the rows, a correlation, or how far outliers reach.
    others: list[str] = []  # The other columns that it concerns.


def worst_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: (get_args(Kind).index(finding.kind), -abs(finding.size)))


def _of(count: int, noun: str, rows: int) -> str:
    return f"{counted(count, noun)} ({count / rows:.1%})" if count >= 0.001 * rows else counted(count, noun)


def of_rows(duplicates: int, rows: int) -> list[Finding]:
    message = f"copies of earlier rows: {_of(duplicates, 'row', rows)}; `clean --drop-duplicates` drops them"
    return [Finding("duplicates", None, message, duplicates / rows)] if duplicates else []


def of_column(seen: Seen, rows: int, duplicates: int, target: str | None) -> Iterator[Finding]:
    column, name = seen.summary, seen.summary.name
    if seen.error:
        yield Finding("unreadable", name, seen.error)
    for odd in seen.problems:
        message = f"{counted(odd.rows, 'cell')} taken as a gap, such as {quoted(odd.value)} at {odd.place}"
        yield Finding("stray", name, message, odd.rows / rows)
    if name == target and column.gaps:
        message = f"training leaves out {_of(column.gaps, 'row', rows)} with no target"
        yield Finding("unlabelled", name, message, column.gaps / rows)
    elif NOTABLE_GAPS * rows <= column.gaps < rows:
        yield Finding("gaps", name, f"empty in {_of(column.gaps, 'row', rows)}", column.gaps / rows)
    if column.outliers and column.fences:
        (low, high), least, most = column.fences, float(column.min or 0), float(column.max or 0)
        message = f"{_of(column.outliers, 'value', rows)} far out; the median is {column.median:,.6g}"
        message += f", and the range {least:,.12g} to {most:,.12g}"
        yield Finding("outliers", name, message, max(low - least, most - high) / (high - low))
    if column.kind == "identifier" and (repeats := rows - column.gaps - (column.distinct or 0)) > duplicates:
        message = f"an identifier, but it repeats in {_of(repeats, 'row', rows)}"
        yield Finding("duplicates", name, message, repeats / rows)
    aside: dict[Kind, str] = {
        "empty": "it has no values",
        "constant": "it has one value",
        "nested": "it is nested or binary",
        "identifier": "it only tells rows apart",
    }
    for kind, reason in aside.items():
        if kind in (column.kind, column.set_aside) and name != target:
            yield Finding(kind, name, f"{reason}, so training sets it aside")


def of_pairs(names: list[str], matrix: Floats, target: str | None) -> list[Finding]:
    """Each column beside the earlier one that it follows most closely, which keeps a large family to a line each."""
    strengths = np.abs(np.tril(matrix, -1))
    if target in names:  # To go with the target is what a feature is for.
        strengths[names.index(target)] = strengths[:, names.index(target)] = 0
    pairs = ((row, int(strengths[row].argmax())) for row in range(len(names)) if strengths[row].max() >= STRONG)
    return [
        Finding("correlated", names[row], f"follows {quoted(names[at])} (r = {r:.3f})", r, [names[at]])
        for row, at in pairs
        if (r := float(matrix[row, at]))
    ]


def of_leaks(leaks: list[Leak], target: str) -> list[Finding]:
    advice = "if it will not be known in time, train with --ignore"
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


def of_classes(target: str, classes: list[Level]) -> list[Finding]:
    """A class is rare with a tenth of its even share, which between two classes is 5%."""
    rows = sum(level.rows for level in classes)
    rare = [
        one
        for one in classes
        if one.rows * len(classes) < 2 * RARE_SHARE * rows or one.rows < FEWEST_IN_CLASS < rows / 10
    ]
    if not rare:
        return []
    rarest = min(rare, key=lambda level: level.rows)
    more = f", and {len(rare) - 1:,} more {'is' if len(rare) == 2 else 'are'} rare" * (len(rare) > 1)
    message = f"the class {quoted(rarest.value)} has only {_of(rarest.rows, 'row', rows)}{more}; accuracy will flatter"
    return [Finding("imbalance", target, message, rarest.rows / rows)]
