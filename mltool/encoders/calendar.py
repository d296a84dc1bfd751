"""The calendar parts of a date, which repeat where elapsed time does not."""

import numpy as np

from mltool.core.arrays import Codes, Ints
from mltool.interfaces.dataset import MISSING, Categories, Dates
from mltool.runtime import spill

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def calendar_parts(dates: Dates) -> list[Categories]:
    """The month, day of the month, weekday and hour of each date, as four categorical columns."""
    is_missing = np.isnan(dates.values)
    seconds = np.rint(np.where(is_missing, 0, dates.values) * 86_400).astype(np.int64)
    days = seconds // 86_400
    months = days.astype("datetime64[D]").astype("datetime64[M]")

    def coded(codes: Ints) -> Codes:
        return spill.keep(np.where(is_missing, MISSING, codes).astype(np.int32))

    parts = {
        "month": (coded(months.astype(np.int64) % 12), _MONTHS),
        "day": (coded(days - months.astype("datetime64[D]").astype(np.int64)), [str(day) for day in range(1, 32)]),
        "weekday": (coded((days + 3) % 7), _WEEKDAYS),  # 1970 began on a Thursday.
        "hour": (coded(seconds // 3600 % 24), [str(hour) for hour in range(24)]),
    }
    return [Categories(f"{dates.name} {part}", codes, labels) for part, (codes, labels) in parts.items()]
