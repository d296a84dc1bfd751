"""Times that the table reader takes for text or numbers: quarters, weeks, and digits run together."""

import numpy as np

from mltool.core.arrays import Array, Floats, Ints
from mltool.core.errors import DataError
from mltool.tables import arrow
from mltool.tables.arrow import Values
from mltool.tables.cells.centuries import full_years, infer_last_year
from mltool.tables.times.calendars import DAY

_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)"
_LABELS = [
    r"(?:fy ?)?(?P<year>\d{4})[-/_ ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[-/_ ](?:fy ?)?(?P<year>\d{4}|\d\d)",
    r"(?P<year>\d{4})[-/_ ]?w(?P<week>0?[1-9]|[1-4]\d|5[0-3])",
    r"(?P<year>\d{4})[-_ ]?m(?P<month>0?[1-9]|1[0-2])",
    r"(?P<year>\d\d?)-(?P<month>0[1-9]|1[0-2])",
    rf"{_YEAR}\.?(?P<month>0[1-9]|1[0-2])",
    rf"{_YEAR}(?P<week>0[1-9]|[1-4]\d|5[0-3])",
    rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12]\d|3[01])",
]
_TWO_YEARS = rf"(?i)^(?:fy ?)?{_YEAR}[-/\x{{2013}}](?P<next>\d\d|\d{{4}})$"
_YEAR_AND_PART = rf"^{_YEAR}\.?(?:0?[1-9]|1[0-2])$"


def labelled_times(texts: Values) -> Ints | None:
    """The start of the period that each text names, in milliseconds; None unless all have one known form."""
    for label in (f"(?i)^{label}$" for label in _LABELS):
        if arrow.matches(texts[:8], label).all() and arrow.matches(texts, label).all():
            groups = arrow.extracted(texts, label)
            return _days({name: arrow.to_floats(group).astype(np.int64) for name, group in groups.items()}) * DAY
    return None


def fiscal_years(texts: Values) -> Floats | None:
    """The first year of each text, if all are like 2000/01 or FY2000-2001. As months they would be 13 apart."""
    if len(texts) < 2 or not arrow.matches(texts, _TWO_YEARS).all():
        return None
    first, second = (arrow.to_floats(arrow.extracted(texts, _TWO_YEARS)[name]) for name in ("year", "next"))
    return first if ((first + 1 - second) % 100 == 0).all() else None


def are_years_with_parts(texts: Values) -> bool:
    """Whether the texts are like 20204, 20211 or 2020.9, 2020.10: neither counts, nor clearly months or quarters."""
    if len(texts) < 3 or not arrow.matches(texts, _YEAR_AND_PART).all():
        return False
    intervals = np.diff(np.sort(arrow.to_floats(texts)))
    return not np.allclose(intervals, intervals[0])


def _days(parts: dict[str, Array]) -> Ints:
    is_short = parts["year"] < 100
    year = np.where(is_short, full_years(parts["year"], infer_last_year("", parts["year"][is_short])), parts["year"])
    month = 3 * parts["quarter"] - 2 if "quarter" in parts else parts.get("month", 1)
    first = ((year - 1970) * 12 + month - 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
    if "week" in parts:  # ISO's first week is the one with 4 January in it.
        mondays = first + 3 - (first + 6) % 7 + 7 * (parts["week"] - 1)
        # A week belongs to the year of its Thursday.
        if (in_other_year := (mondays + 3).astype("M8[D]").astype("M8[Y]").astype(np.int64) != year - 1970).any():
            raise DataError(f"{year[in_other_year][0]} has no week 53 in the ISO calendar. Write the weeks as dates.")
        return mondays
    return first + parts.get("day", 1) - 1
