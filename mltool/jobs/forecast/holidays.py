"""The `holidays` option: the public holidays of a country or region, or a table of dates and names."""

import os
import re
from datetime import date, timedelta
from functools import partial

import numpy as np

from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, quoted, suggestion
from mltool.core.option_names import option
from mltool.interfaces.dataset import MISSING, Dates
from mltool.interfaces.forecaster import Holidays
from mltool.jobs.forecast.observations import load_rows
from mltool.options.declaration import TableSource
from mltool.runtime.listener import Listener
from mltool.runtime.run import Run
from mltool.tables import arrow
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.inference import infer_ordered
from mltool.tables.concatenation import concatenated_cells
from mltool.tables.table import Table

MARGIN_DAYS = 31  # A holiday also moves the days around it.
UNNAMED = "holiday"
_EPOCH = date(1970, 1, 1)


def region_code(source: TableSource | None) -> str | None:
    """Return the option's value if it is a code such as DE-BY, and None if it is a table."""
    is_code = isinstance(source, str) and re.fullmatch(r"[A-Za-z ]+([-_][\w ]+)?", source)
    return str(source).upper() if is_code and not os.path.isfile(str(source)) else None


class PublicHolidays:
    """The holidays of a country or one of its subdivisions. An unknown code is found on creation."""

    def __init__(self, code: str) -> None:
        import holidays
        from holidays.registry import EntityLoader

        country, _, region = code.replace("_", "-").partition("-")
        if country not in set(EntityLoader.get_country_codes()):
            raise UsageError(
                f"{option('holidays')} takes a country's code such as US or DE-BY, or a file, not {quoted(code)}"
            )
        regions = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
        if region and region not in regions:
            raise UsageError(
                f"{option('holidays')}: {country} has no region {quoted(region)}. {suggestion(region, regions)}"
            )
        # Without a language, the names would follow the machine's locale.
        self._calendar = partial(holidays.country_holidays, country, regions.get(region), language="en_US")

    def between(self, first: float, last: float) -> Holidays:
        """Return the holidays around a range of days since 1970."""
        start, end = (_EPOCH + timedelta(day) for day in (first - MARGIN_DAYS, last + MARGIN_DAYS))
        calendar = self._calendar(years=range(start.year, end.year + 1))
        found = [(day, name) for day in sorted(calendar) if start <= day <= end for name in calendar.get_list(day)]
        return Holidays(np.array([(day - _EPOCH).days for day, _ in found], np.int64), [name for _, name in found])


def read_holidays(table: Table, run: Run) -> Holidays:
    """Read a table's first column of dates, with the names in its first other column if it has one."""
    columns = list(load_rows(table, table.names, set(table.names), run).values())
    if table.format.kind == "text" and any(re.search(r"\d\D+\d\d|\d{8}", name) for name in table.names):
        # A list with no header, whose first date was taken for a column's name.
        columns = [concatenated_cells([cells.with_values(arrow.strings([cells.name])), cells]) for cells in columns]
    for cells in columns:
        if (days := _days(cells)) is not None:
            others = [other for other in columns if other is not cells]
            return Holidays(np.floor(days).astype(np.int64), _names(others[0]) if others else [UNNAMED] * len(days))
    raise DataError(f"{table.label} has no column of dates for {option('holidays')}. Write them as 2024-12-25.")


def _names(cells: Cells) -> list[str]:
    _, column, _ = infer_categories(cells)
    return [UNNAMED if code == MISSING else column.categories[code] for code in column.codes.tolist()]


def _days(cells: Cells) -> Floats | None:
    """Return the cells as days since 1970, or None if they are not clearly dates."""
    try:
        typed = infer_ordered(cells)
    except DataError:  # Its advice names options that apply to the history alone.
        return None
    if not (typed and isinstance(typed.column, Dates)):
        return None
    if (is_missing := np.isnan(typed.column.values)).any():
        raise DataError(f"{cells.place(int(is_missing.argmax()))}: this holiday has no usable date")
    return typed.column.values


def check_span(holidays: Holidays, *, first: float, last: float, listener: Listener) -> None:
    """Say so if the holidays miss the history, which runs from day `first` to `last`, or end with it."""
    if not ((np.floor(first) <= holidays.days) & (holidays.days <= last)).any():
        listener.warn(f"none of the {option('holidays')} falls in the history, so their effects cannot be learned")
    elif holidays.days.max() <= last:
        listener.note(f"none of the {option('holidays')} comes after the history, so the forecast has none")
