"""Dates written as bare numbers: compact dates such as 20240131, a spreadsheet's serial dates, and Unix times."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mltool.core.arrays import Floats, Ints, Mask
from mltool.core.errors import DataError, quoted
from mltool.core.option_names import option
from mltool.tables import arrow
from mltool.tables.cells.cells import Cells
from mltool.tables.cells.missing import MISSING_NUMBER

NotationName: TypeAlias = Literal[
    "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss", "serial", "unix-s", "unix-ms", "unix-us", "unix-ns"
]
_BARE_NUMBER = r"^(?P<number>-?(?:0|[1-9]\d*)(?:[.,]\d+)?(?:[eE]\+?\d\d?)?)$"

# These match a name in lower case, with a blank between its words.
_DATE_NAME = re.compile(
    r"\b((?!mandate)\w*(?<!up)(?<![io])date(time|key)?|dateof\w+|datum|fecha|dob|birthday|deadline|time ?stamp)\b"
    r"|^day$|(ed|sent|paid|due|born|sold|seen|starts?|ends?|expires) (at|on)$"
)
# Such a column may as well hold a measurement, so its values must prove more.
_TIME_NAME = re.compile(r"\b(time|unix\w*|epoch|ts|dt|utc|day|created|updated|modified|joined)\b|. at$")
_QUANTITY_NAME = (
    r". (to|on|at|by) .|\b(per|since|until|days|count|n|num|total|sum|diff|delta|gap|age|elapsed|duration|latency|run"
    r"|cpu|wall|wait|response|price|amount|sales|balance|value)\b(?! (date|timestamp))"
)


def _days_to(year: int) -> int:
    return int(np.datetime64(f"{year:04}-01-01").astype(np.int64))


class Compact(NamedTuple):
    """The digits of a year, month and day run together, and then those of a time of day."""

    clock_digits: int

    def days(self, numbers: Floats) -> Floats:
        """Days since 1970, or NaN where there is no such date."""
        padded = numbers * 10.0 ** (6 - self.clock_digits)
        valid = (padded >= 1e13) & (padded < 1e14) & (numbers == np.floor(numbers))
        digits = np.where(valid, padded, 0).astype(np.int64)
        month, day, hour, minute, second = (digits // 10**place % 100 for place in (8, 6, 4, 2, 0))
        months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]").astype(np.int64) + day - 1
        valid &= (month >= 1) & (month <= 12) & (days.astype("M8[D]").astype("M8[M]") == months)
        valid &= (hour <= 24) & (minute < 60) & (second < 60)
        return np.where(valid, (days * 86_400 + hour * 3600 + minute * 60 + second) / 86_400, np.nan)

    def are_usual(self, numbers: Floats) -> Mask:
        """Which numbers are dates that tables often have. The year 9999 stands for no end."""
        days = self.days(numbers)
        return (days >= _days_to(1800)) & (days < _days_to(2200)) | (days >= _days_to(9999))

    def numbers(self, milliseconds: Ints) -> Floats:
        """Times since 1970 in this notation."""
        texts = np.datetime_as_string(milliseconds.astype("M8[ms]")).tolist()
        return arrow.to_floats(arrow.replaced(arrow.strings(texts), r"\..*|\D", "")) // 10 ** (6 - self.clock_digits)


class Count(NamedTuple):
    """A count of days, seconds or a smaller unit since some day."""

    per_day: float
    in_1970: float  # The count at the start of that year.
    usual: tuple[float, float]  # The range of counts, narrow enough to tell this notation from the others.

    def days(self, numbers: Floats) -> Floats:
        """Days since 1970, or NaN outside the years 1 to 9999."""
        days = (numbers - self.in_1970) / self.per_day
        days = np.where((days >= _days_to(1)) & (days < _days_to(9999) + 365), days, np.nan)
        if self.per_day > 1:  # A Unix time such as 0 or -1 stands for none.
            return np.where(np.abs(days) < 1 / 24, np.nan, days)
        # A day's fraction is rounded when it is saved. Spreadsheets take 1900 for a leap year, and count from there.
        return np.where(numbers > 60, np.rint(days * 86_400) / 86_400, np.nan)

    def are_usual(self, numbers: Floats) -> Mask:
        """Which numbers are dates that tables often have."""
        return (numbers >= self.usual[0]) & (numbers < self.usual[1])

    def numbers(self, milliseconds: Ints) -> Floats:
        """Times since 1970 in this notation."""
        return milliseconds / 1000 * (self.per_day / 86_400) + self.in_1970


def _unix(per_second: float) -> Count:
    """Unix time, which is usual from 1980 to 2100."""
    per_day = 86_400 * per_second
    return Count(per_day, in_1970=0, usual=(_days_to(1980) * per_day, _days_to(2100) * per_day))


SERIAL = Count(per_day=1, in_1970=25_569, usual=(10_000, 60_000))  # From 1927 to 2064.
NOTATIONS: dict[NotationName, Compact | Count] = {
    "yyyymmdd": Compact(clock_digits=0),
    "yyyymmddhh": Compact(clock_digits=2),
    "yyyymmddhhmm": Compact(clock_digits=4),
    "yyyymmddhhmmss": Compact(clock_digits=6),
    "serial": SERIAL,
    "unix-s": _unix(1),
    "unix-ms": _unix(1e3),
    "unix-us": _unix(1e6),
    "unix-ns": _unix(1e9),
}


def numbers_in(texts: arrow.Values) -> Floats:
    """Each text as a number if it is a bare one, or else NaN."""
    return arrow.to_floats(arrow.replaced(arrow.extracted(texts, _BARE_NUMBER)["number"], ",", ".", regex=False))


def bare_numbers(cells: Cells) -> Floats | None:
    """Each row's number, if the cells are bare numbers but for missing values and words; otherwise None."""
    if cells.is_number:
        return arrow.to_floats(cells.values)
    if not arrow.is_text(cells.values) or arrow.matches(cells.values[:100], r"\d[-/:]").any():
        return None
    texts = cells.distinct.texts
    separator = "[" + " ,.\xa0\u202f".replace(cells.decimal or "", "") + "]"
    numbers = numbers_in(texts)
    if (is_grouped := arrow.matches(texts, rf"^\d{{1,3}}({separator}\d{{3}})+$")).any():
        numbers = np.where(is_grouped, numbers_in(arrow.replaced(texts, separator, "")), numbers)
    has_other_digits = (np.isnan(numbers) & arrow.matches(texts, r"\d")).any()
    return None if has_other_digits else cells.distinct.per_row(numbers, np.nan)


def usual_notation(numbers: Floats, known: NotationName | None = None) -> NotationName | None:
    """The notation in which most of the numbers are usual dates, or None. The one `known` from training goes first."""
    numbers = numbers[~np.isnan(numbers)]
    sample = numbers[:: len(numbers) // 1000 + 1]
    names = [known, *NOTATIONS] if known else list(NOTATIONS)
    return next((name for name in names if 2 * NOTATIONS[name].are_usual(sample).sum() > len(sample)), None)


def forced_notation(numbers: Floats) -> NotationName | None:
    """The notation of numbers that the user says are dates. Unix times of any era show their unit by their size."""
    if (usual := usual_notation(numbers)) or np.isnan(numbers).all():
        return usual
    size = np.nanquantile(np.abs(numbers), 0.9, method="higher")
    units: dict[NotationName, float] = {"unix-ns": 1e16, "unix-us": 1e13, "unix-ms": 1e10, "unix-s": 1e8}
    return next((name for name, least in units.items() if size >= least), None)


def evident_notation(cells: Cells) -> NotationName | None:
    """The notation of a column that is named like a date and whose every number is a usual date; otherwise None."""
    name = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cells.name).lower()))
    is_date_name = bool(_DATE_NAME.search(name))
    if not (is_date_name or _TIME_NAME.search(name)) or re.search(_QUANTITY_NAME, name):
        return None
    if (numbers := bare_numbers(cells)) is None or not (found := usual_notation(numbers)):
        return None
    notation = NOTATIONS[found]
    numbers = numbers[~np.isnan(numbers)]
    if not cells.is_number and cells.distinct.counts[~cells.distinct.among(MISSING_NUMBER)].sum() > 1.1 * len(numbers):
        return None  # It has more than a few words.
    fits = notation.are_usual(numbers)
    if not is_date_name and isinstance(notation, Count):
        days = notation.days(numbers)
        fits &= (notation is not SERIAL) & (days >= _days_to(2000)) & (days < _days_to(2040))
    elif notation is SERIAL and "stamp" in name:  # It may as well count from the start of a recording.
        fits &= notation.days(numbers) >= _days_to(2000)
    return found if fits.all() else None


def refuse_arithmetic(cells: Cells) -> None:
    """Raise an error if the cells are numeric dates, which an expression could mean as days or as they are written."""
    if evident_notation(cells):
        as_date, as_number = (option("types", {cells.name: kind}) for kind in ("date", "number"))
        raise DataError(
            f"column {quoted(cells.name)} has dates written as numbers, so the expression could mean either. "
            f"Use {as_date} for days since 1970, or {as_number} for the numbers as written."
        )
