"""A table's rows as observations, each with a series, a time and a value."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mltool.columns.cell_problems import CellProblemCounts
from mltool.columns.target import relabelled
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import DataError, UsageError, listed, quoted
from mltool.core.option_names import option
from mltool.interfaces.dataset import MISSING, Categories, Dates, Numbers
from mltool.options.forecast import SeriesOptions
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered, ordered_values
from mltool.tables.loading import load
from mltool.tables.table import Table


class Observations(NamedTuple):
    target: str
    keys: dict[str, Values]  # For each series.
    owners: Ints
    times: Cells
    values: Floats


def read_observations(table: Table, columns: SeriesOptions, run: Run) -> Observations:
    keys = table.columns(columns.series)
    if columns.wide:
        if columns.time:
            raise UsageError(f"with {option('wide')} the times are the columns' names, so leave out {option('time')}")
        return _read_wide(table, keys, columns.target or "value", run)
    if not columns.target:
        raise UsageError(
            f"name the column to forecast with {option('target', 'COL')}, "
            f"or use {option('wide')} for a series on each row. "
            f"{table.label} has {listed(table.names)}."
        )
    target, time = table.column(columns.target), _time_columns(table, columns.time)
    names = [*keys, target, *time]
    if len(set(names)) < len(names):
        raise UsageError(f"{option('target')}, {option('time')} and {option('series')} must name different columns")
    if not time and (others := [name for name in table.names if name not in names]):
        raise UsageError(
            f"say which column has the times with {option('time', 'COL')}. {table.label} also has {listed(others)}."
        )
    cells = _loaded(table, names, set(names) - {target}, run)
    found, owners = _series([cells[key] for key in keys], len(cells[target]))
    times = cells[time[0]] if time else _in_order_of_rows(cells[target], owners)
    if len(time) == 2:
        times = _at_hours(times, cells[time[1]])
    return Observations(target, found, owners, times, _numbers(table, [cells[target]], run)[0])


def _time_columns(table: Table, given: str | None) -> list[str]:
    names = [] if not given else [given] if table.find(given) else given.split(",")
    if len(names) > 2:
        raise UsageError(
            f"{option('time')} takes one column, or a date and a time of day as in {option('time')} day,hour"
        )
    return [table.column(name.strip()) for name in names]


def _at_hours(days: Cells, hours: Cells) -> Cells:
    """Dates with the time of day that another column has, as 7 or 07:30."""
    if (others := ~arrow.matches(hours.distinct.texts, r"(?i)^([01]?\d|2[0-4])(:\d\d(:[\d.]+)? ?([ap]m)?)?$")).any():
        raise hours.error(others, "is not a time of day, such as 7 or 07:30")
    if (others := arrow.matches(days.distinct.texts, r"^\d{1,7}$")).any():
        raise days.error(others, f"is not a date, as the first of two {option('time')} columns must be")
    dates, clock = (arrow.take_or_null(one.distinct.texts, one.distinct.codes) for one in (days, hours))
    clock = arrow.replaced(arrow.replaced(clock, r"^(\d)$", r"0\1"), r"^(\d\d)$", r"\1:00")
    dates = arrow.replaced(dates, r"[ T]00:00[:.0]*$", "")
    return days.with_values(arrow.joined([arrow.cast(part, pa.string()) for part in (dates, clock)], " "))


def _loaded(table: Table, names: list[str], as_typed: set[str], run: Run) -> dict[str, Cells]:
    cells = load(table, names, run, as_typed)
    if not len(cells[names[0]]):
        raise DataError(f"{table.label} has no rows" + f" that meet {option('where')}" * bool(table.options.where))
    return cells


def _numbers(table: Table, columns: list[Cells], run: Run) -> list[Floats]:
    tally, found = CellProblemCounts(), []
    for given in columns:
        cells = relabelled(given, table.options.relabel, run.listener)
        typed = infer_ordered(cells, table.types.get(cells.name)) if cells.filled else None
        if not cells.filled:
            column = Numbers(cells.name, np.full(len(cells), np.nan))
        elif typed and isinstance(typed.column, Numbers):
            column = typed.column
            tally.add(typed.problems)
        else:
            column = ordered_values(cells, None, "only numbers can be forecast")
        if isinstance(column, Dates):
            raise DataError(f"column {quoted(cells.name)} has dates, but only numbers can be forecast")
        found.append(column.values)
    tally.report(run.listener)
    return found


def _series(keys: list[Cells], rows: int, as_they_come: bool = False) -> tuple[dict[str, Values], Ints]:
    """The keys of each series, and each row's series. They are sorted by key, or else left as they come."""
    owners, columns = np.zeros(rows, np.int64), list(map(_key_column, keys))
    for column in columns:
        ranks = np.argsort(sorted(range(len(column.categories)), key=[*map(_naturally, column.categories)].__getitem__))
        owners = np.unique(owners * len(ranks) + ranks[column.codes], return_inverse=True)[1]
    if as_they_come:
        owners = arrow.distinct(arrow.from_numpy(owners))[1].astype(np.int64)
    first = np.unique(owners, return_index=True)[1]

    def spelled(cells: Cells, column: Categories) -> Values:
        is_text = arrow.is_text(cells.values)
        return (
            arrow.take(arrow.strings(column.categories), column.codes[first])
            if is_text
            else arrow.take(cells.values, first)
        )

    return {column.name: spelled(cells, column) for cells, column in zip(keys, columns, strict=True)}, owners


def _key_column(cells: Cells) -> Categories:
    column = infer_categories(cells)[1]
    if (empty := column.codes == MISSING).any():
        place, name = cells.place(int(empty.argmax())), quoted(cells.name)
        raise DataError(
            f"{place}: the {option('series')} column {name} is empty. Leave such rows out with {option('where')}."
        )
    return column


def _naturally(key: str) -> str:
    """Puts store 2 before store 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), key.casefold())


def _in_order_of_rows(target: Cells, owners: Ints) -> Cells:
    order, steps = np.argsort(owners, kind="stable"), np.zeros(len(owners), np.int64)
    steps[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order]) + 1
    return Cells("step", arrow.from_numpy(steps), target.place, ".", False)


def _read_wide(table: Table, keys: list[str], target: str, run: Run) -> Observations:
    if not (names := [name for name in table.names if name not in keys]):
        raise DataError(f"{table.label} has no columns besides those of {option('series')}")
    cells = _loaded(table, table.names, set(keys), run)
    first = cells[names[0]]
    numbered = Cells("row", arrow.from_numpy(np.arange(1, len(first) + 1)), first.place, ".", False)
    found, owners = _series([cells[key] for key in keys] or [numbered], len(first), as_they_come=True)
    values = np.column_stack(_numbers(table, [cells[name] for name in names], run)).ravel()
    prefix = re.sub(r"\d+$", "", names[-1])  # As in V1, V2 or day_1, day_2.
    if not re.search(r"\d", prefix) and all(re.fullmatch(re.escape(prefix) + r"\d+", name) for name in names):
        names = [name.removeprefix(prefix) for name in names]
    times = arrow.take(arrow.strings(names), np.tile(np.arange(len(names)), len(first)))
    header = Cells("time", times, lambda cell: first.place(cell // len(names)), ".", False)
    return Observations(target, found, np.repeat(owners, len(names)), header, values)
