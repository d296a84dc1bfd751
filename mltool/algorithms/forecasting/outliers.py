"""Additive outliers, such as a typing error or a day's outage, which models would take for a new level or season."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.forecasting.effects import Effects
from mltool.algorithms.forecasting.panel import Panel
from mltool.algorithms.forecasting.timetable import YEAR, Timetable
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.forecaster import ForecastRequest, Series

MIN_CHANGES = 20  # Fewer cannot say what is usual.
LARGE_CHANGE = 0.9  # A quantile of the changes over a cycle.
LIMIT = 3  # In large changes. For normal noise, that is seven standard deviations.


def without_outliers(series: Sequence[Series], request: ForecastRequest) -> list[Series]:
    """The series, with a usual value for each outlier that known columns and the calendar do not explain."""
    panel = Panel.of(series, request)
    effects = Effects.of(panel).total
    holiday = panel.timetable.nearest_holiday
    cleaned = list(series)
    for index, history in enumerate(panel.histories):
        outliers = _outliers(panel.values[history] - effects[history], panel.timetable, request.horizon)
        if holiday:
            nearby = holiday.codes[panel.timetable.first_times[index] :]
            outliers = {at: usual for at, usual in outliers.items() if np.isnan(nearby[at])}
        if indices := list(outliers):
            values = series[index].values.copy()
            values[indices] = panel.transform.inverse(index, effects[history][indices] + list(outliers.values()))
            cleaned[index] = replace(series[index], values=values)
    return cleaned


def _outliers(values: Floats, timetable: Timetable, horizon: int) -> dict[int, float]:
    """The index of each value far beyond those a step, a cycle and a year away, and a usual value for it."""
    cycle = timetable.cycle
    changes = np.abs(values[cycle:] - values[:-cycle])
    if len(changes) < MIN_CHANGES:
        return {}
    limit = LIMIT * np.sort(changes)[int(LARGE_CHANGE * len(changes))]
    year = round(YEAR / timetable.step_days) if timetable.step_days < 20 else 0  # In longer steps it is the cycle.
    distances = np.array([1, cycle, *([year - 1, year, year + 1] if year else [])])

    def around(at: int, distances: Ints) -> Floats:
        indices = np.append(at - distances, at + distances)
        return values[indices[(indices >= 0) & (indices < len(values))]]

    found = {}
    jumps = np.flatnonzero(changes > limit).tolist() if limit else []
    for at in {*jumps, *(jump + cycle for jump in jumps)}:
        peers = around(at, distances)
        may_recur = at < year and len(values) - 1 <= at + year <= len(values) + horizon  # A first Christmas, say.
        if not may_recur and not peers.min() - limit <= values[at] <= peers.max() + limit:
            found[at] = float(around(at, np.array([cycle])).mean())
    return found
