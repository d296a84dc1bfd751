"""What the global model knows of a value in advance: its calendar, its series' keys and its known columns."""

import numpy as np

from mltool.algorithms.forecasting.lag_features import DECIMALS, RollingMeans
from mltool.algorithms.forecasting.panel import Panel, Targets
from mltool.core.arrays import Array
from mltool.interfaces.dataset import MISSING, Categories, Column, Numbers

MAX_KEY_CATEGORIES = 100  # A key with more is an identifier, and the lags say more than it does.
# Each part of a date, and the step in days from which it would say nothing, or only echo another.
DATE_PARTS = {"hour": 0.9, "weekday": 6, "day_of_month": 20, "day_of_year": 300}


class KnownFeatures:
    """A panel's features that do not depend on its values."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._means = [RollingMeans(panel, np.nan_to_num(values)) for values in panel.known]
        self._sizes = [np.nanmax(np.abs(values), initial=0) for values in panel.known]

    def of(self, targets: Targets, without: int | None = None) -> list[Column]:
        """The features. `without` is a known column to hold at its usual value, or one past them for no holidays."""
        panel = self._panel
        timetable = panel.timetable
        times = panel.times(targets.series, targets.positions)
        columns: list[Column] = [
            Numbers(name, timetable.fields[name][times])
            for name, longest_step in DATE_PARTS.items()
            # Within a day, the day of the month only lets trees learn dates by heart.
            if timetable.step_days < longest_step and not (name == "day_of_month" and timetable.step_days < 0.9)
        ]
        for codes in panel.keys:
            if (count := int(codes.max()) + 1) <= MAX_KEY_CATEGORIES:
                columns.append(_categories("key", codes[targets.series], count))
        for row in range(len(panel.known)):
            columns += self._known_column(targets, row, is_usual=row == without)
        if nearest := timetable.nearest_holiday:
            codes, offsets = (part[times] + (np.nan if without == len(panel.known) else 0) for part in nearest)
            count = int(np.nanmax(nearest.codes, initial=0)) + 1
            columns += [_categories("holiday", codes, count), Numbers("since_holiday", offsets)]
        return columns

    def _known_column(self, targets: Targets, row: int, *, is_usual: bool) -> list[Column]:
        """A column's value and, of a number, its change since the origin and its means just before the target."""
        panel = self._panel
        series, origins, positions = targets
        name, is_categorical = panel.request.known[row]
        values = panel.usual_known[row, series] if is_usual else panel.known[row, positions]
        if is_categorical:
            return [_categories(name, values, int(self._sizes[row]) + 1)]
        means = self._means[row]
        period = panel.timetable.period
        cycle = panel.timetable.cycle
        spans = [max(1, period // 6), *([period] if period < cycle else [])]
        lately = [values if is_usual else means.before(series, positions, span) for span in spans]
        parts = (values, values - means.before(series, origins, cycle), *lately)
        return [Numbers(name, (part / (self._sizes[row] or 1)).round(DECIMALS)) for part in parts]


def _categories(name: str, codes: Array, count: int) -> Categories:
    return Categories(name, np.nan_to_num(codes, nan=MISSING).astype(np.int32), list(map(str, range(count))))
