"""What the global model sees of a series' past: lags and rolling means as of an origin, in the series' own scale."""

from functools import cached_property

import numpy as np

from mltool.algorithms.forecasting.panel import Panel, Targets
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.dataset import Column, Numbers

PROFILE_CYCLES = 12  # The latest cycles, whose mean gives the seasonal profile.
VOLATILITY_PERIODS = 14
PRIOR_CHANGES = 4  # A mean of few changes leans on a wider one, which counts as so many more.


class RollingMeans:
    """Means over any stretch of a panel's array."""

    def __init__(self, panel: Panel, values: Floats) -> None:
        self._starts = panel.starts
        self._sums = np.zeros(len(values) + 1)
        np.cumsum(values, out=self._sums[1:])

    def before(self, series: Ints, ends: Ints, count: int) -> Floats:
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

    @cached_property
    def scales(self) -> Floats:
        """Each series' mean absolute change over a period. In this unit one model serves all the series."""
        panel = self._panel
        lags = np.where(panel.lengths > 2 * panel.timetable.period, panel.timetable.period, 1)
        pairs = zip((self._adjusted[history] for history in panel.histories), lags.tolist(), strict=True)
        totals = np.array([np.abs(values[lag:] - values[:-lag]).sum() for values, lag in pairs])
        counts = panel.lengths - lags
        means = np.sort(totals[counts > 0] / counts[counts > 0])
        priors = np.maximum(PRIOR_CHANGES - counts / PRIOR_CHANGES, 0)
        return (totals + priors * means[len(means) // 2]) / (counts + priors) + 1e-9

    def volatility(self, targets: Targets) -> Floats:
        """The recent mean absolute change from one period to the next, at each target's phase."""
        lags = self._seasonal_lags(targets, self._panel.timetable.period, VOLATILITY_PERIODS + 1)
        changes = np.abs(np.diff(lags, axis=0))
        prior = PRIOR_CHANGES * self.scales[targets.series]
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
        differences |= {f"mean_{cycles}": mean(cycles * cycle) - level for cycles in (2, 4, 8, 26)}
        if period < cycle:
            short_lags = self._seasonal_lags(targets, period, 7)
            differences |= {f"short_lags_{count}": _mean_of_present(short_lags[:count]) - simple for count in (1, 3, 7)}
        for count in sorted({1, 3, period} - {cycle}):
            usual = np.array([mean(count, back * cycle) - mean(cycle, back * cycle) for back in range(1, 5)])
            differences[f"surprise_{count}"] = mean(count) - level - _mean_of_present(usual)
        differences["volatility"] = self.volatility(targets)
        scales = self.scales[series]
        numbers = {name: values / scales for name, values in differences.items()}
        numbers["scale"] = scales
        numbers["step"] = (positions - origins) * 1.0
        numbers["age"] = np.minimum(origins - self._panel.starts[series], PROFILE_CYCLES * cycle) * 1.0
        return simple, [Numbers(name, values) for name, values in numbers.items()]

    def _seasonal_lags(self, targets: Targets, period: int, count: int) -> Floats:
        """A row for each of the latest periods before the origin: the value at the target's phase, or NaN."""
        lagged = targets.latest_at_phase(period) - period * np.arange(count)[:, None]
        return np.where(lagged >= self._panel.starts[targets.series], self._adjusted[np.maximum(lagged, 0)], np.nan)


def _mean_of_present(rows: Floats) -> Floats:
    """Each column's mean without its missing values, or NaN."""
    counts = np.isfinite(rows).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(counts, counts, np.nan)
