"""What the global model sees of a series' past: lags and rolling means as of an origin, in the series' own scale."""

import numpy as np

from mltool.algorithms.forecasting.panel import Panel, Targets
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.dataset import Column, Numbers

PROFILE_CYCLES = 12  # The latest cycles, whose mean gives the seasonal profile.
VOLATILITY_PERIODS = 14
PRIOR_CHANGES = 4  # The volatility leans on the series' scale, which counts as so many more changes.
LONGEST_MEAN = 26  # In cycles.
DECIMALS = 6  # Or trees would split values that are equal but for the rounding of running sums.


class RollingMeans:
    """Means over any stretch of a panel's array."""

    def __init__(self, panel: Panel, values: Floats) -> None:
        self._starts = panel.starts
        self._sums = np.zeros(len(values) + 1)
        np.cumsum(values, out=self._sums[1:])

    def before(self, series: Ints, ends: Ints, count: Ints | int) -> Floats:
        """The mean of up to `count` values of each series before each position, or NaN if it has none."""
        starts = self._starts[series]
        begins = np.maximum(ends - count, starts)
        ends = np.maximum(ends, starts)
        return (self._sums[ends] - self._sums[begins]) / np.where(ends > begins, ends - begins, np.nan)


class LagFeatures:
    """Features from a panel's values less their effects, so that a past promotion or holiday does not mislead."""

    def __init__(self, panel: Panel, adjusted: Floats) -> None:
        self._panel = panel
        self._adjusted = adjusted
        self._means = RollingMeans(panel, adjusted)
        period = panel.timetable.period
        changes = np.zeros(len(adjusted))
        np.subtract(adjusted[period:], adjusted[:-period], out=changes[period:])
        self._changes = RollingMeans(panel, np.abs(changes, out=changes))
        means = self._changes.before(np.arange(len(panel.ends)), panel.ends, np.maximum(panel.lengths - period, 0))
        means = np.sort(means[means > 0])
        self._typical_change = max(float(means[len(means) // 2]), 1e-9) if len(means) else 1e-9

    def scales(self, targets: Targets) -> Floats:
        """The mean absolute change over a period, before each origin. In this unit one model serves all the series."""
        timetable = self._panel.timetable
        available = targets.origins - self._panel.starts[targets.series] - timetable.period
        counts = np.clip(available, 0, LONGEST_MEAN * timetable.cycle)
        totals = np.nan_to_num(self._changes.before(targets.series, targets.origins, counts)) * counts
        return (totals + self._typical_change) / (counts + 1)

    def error_scales(self, targets: Targets) -> Floats:
        """The scales, growing with each cycle ahead as a random walk's errors do."""
        cycles_ahead = (targets.positions - targets.origins) // self._panel.timetable.cycle
        return self.scales(targets) * np.sqrt(1 + cycles_ahead)

    def volatility(self, targets: Targets) -> Floats:
        """The recent mean absolute change from one period to the next, at each target's phase."""
        lags = self._seasonal_lags(targets, self._panel.timetable.period, VOLATILITY_PERIODS + 1)
        changes = np.abs(np.diff(lags, axis=0))
        prior = PRIOR_CHANGES * self.scales(targets)
        return (np.nansum(changes, axis=0) + prior) / (np.isfinite(changes).sum(axis=0) + PRIOR_CHANGES)

    def of(self, targets: Targets) -> tuple[Floats, list[Column]]:
        """A simple forecast of each target, the latest level plus the seasonal profile, and features to correct it.

        The features are differences, which lets trees follow a series to new heights.
        """
        series, origins, positions = targets
        period = self._panel.timetable.period
        cycle = self._panel.timetable.cycle

        def mean(count: int, back: int = 0) -> Floats:
            return self._means.before(series, origins - back, count)

        level = mean(cycle)
        lags = self._seasonal_lags(targets, cycle, PROFILE_CYCLES)
        profile = np.nan_to_num(_mean_of_present(lags) - mean(PROFILE_CYCLES * cycle))
        simple = level + profile
        differences = {f"lag_{cycles}": lag - simple for cycles, lag in enumerate(lags[:4], 1)}
        differences["median_lag"] = np.sort(lags[:5], axis=0)[2] - simple
        differences["profile"] = profile
        differences["recent_profile"] = _mean_of_present(lags[:3]) - mean(3 * cycle) - profile
        differences |= {f"mean_{cycles}": mean(cycles * cycle) - level for cycles in (2, 4, 8, LONGEST_MEAN)}
        if period < cycle:
            short_lags = self._seasonal_lags(targets, period, 7)
            differences |= {f"short_lags_{count}": _mean_of_present(short_lags[:count]) - simple for count in (1, 3, 7)}
        for count in sorted({1, 3, period} - {cycle}):
            usual = np.array([mean(count, back * cycle) - mean(cycle, back * cycle) for back in range(1, 5)])
            differences[f"surprise_{count}"] = mean(count) - level - _mean_of_present(usual)
        differences["volatility"] = self.volatility(targets)
        steps = positions - origins
        ages = np.minimum(origins - self._panel.starts[series], LONGEST_MEAN * cycle)
        differences["drift"] = -differences[f"mean_{LONGEST_MEAN}"] * (steps + cycle) / ages
        scales = self.scales(targets)
        numbers = {name: values / scales for name, values in differences.items()}
        numbers["scale"] = scales
        numbers["step"] = steps * 1.0
        numbers["age"] = np.minimum(ages, PROFILE_CYCLES * cycle) * 1.0
        return simple, [Numbers(name, values.round(DECIMALS)) for name, values in numbers.items()]

    def _seasonal_lags(self, targets: Targets, period: int, count: int) -> Floats:
        """A row for each of the latest periods before the origin: the value at the target's phase, or NaN."""
        lagged = targets.latest_at_phase(period) - period * np.arange(count)[:, None]
        return np.where(lagged >= self._panel.starts[targets.series], self._adjusted[np.maximum(lagged, 0)], np.nan)


def _mean_of_present(rows: Floats) -> Floats:
    """Each column's mean without its missing values, or NaN."""
    counts = np.isfinite(rows).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(counts, counts, np.nan)
