from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.fitting import Fitted, fit
from mltool.algorithms.forecasting.bands import banded
from mltool.algorithms.forecasting.naive import SeasonalNaive
from mltool.algorithms.forecasting.seasons import grows_by_ratios
from mltool.algorithms.registry import load
from mltool.algorithms.settings import configured
from mltool.core.arrays import Floats, Ints, spread_sample, starts_of
from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Dataset, Numbers, Task
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Run

FEWEST_ROWS = 10
LONGEST_WHOLE_SEASON = 200  # Of a longer one, only the lags next to it are used.
TRIAL_SHARE = 0.25  # The end of each series, on which the band is measured.
TRIAL_ORIGINS = 2_000


class Panel(NamedTuple):
    """Series end to end, each in units of its usual change, so that one model can serve them all."""

    values: Floats
    starts: Ints
    units: Floats
    lags: Ints  # The oldest first, as a sequence model expects.

    @classmethod
    def of(cls, series: Sequence[Floats], lags: Ints, period: int) -> "Panel":
        units = np.array([_usual_change(values, period) for values in series])
        lengths = np.array([len(values) for values in series])
        return cls(np.concatenate(series) / np.repeat(units, lengths), starts_of(lengths), units, lags)

    def positions(self, begins: Ints, ends: Ints, most: int) -> tuple[Ints, Ints]:
        """About `most` of the places from each series' begin to its end, and the series of each."""
        firsts = starts_of(np.maximum(ends - begins, 0))
        chosen = np.arange(firsts[-1])[spread_sample(int(firsts[-1]), most)]
        owners = np.searchsorted(firsts, chosen, side="right") - 1
        return self.starts[owners] + begins[owners] + chosen - firsts[owners], owners

    def learn(self, learner: Learner, ends: Ints, rows: int, run: Run) -> Fitted:
        at, owners = self.positions(np.full(len(ends), self.lags[0]), ends, rows)
        columns, level = self._columns(self.values[at - self.lags[:, None]])
        times = (at - self.starts[owners]) / ends[owners]
        return fit(learner, Dataset(list(columns), self.values[at] - level, times=times), run)

    def roll(self, fitted: Fitted, origins: Ints, horizon: int, run: Run) -> Floats:
        """A row for each step from these places on. Each forecast becomes a lag of the next."""
        reach = int(self.lags[0])
        path = np.vstack([self.values[origins + np.arange(-reach, 0)[:, None]], np.zeros((horizon, len(origins)))])
        # No honest forecast strays this far, and an unstable model must not overflow.
        room = (np.ptp(path[:reach], axis=0) + 10) * horizon
        for step in range(reach, reach + horizon):
            columns, level = self._columns(path[step - self.lags])
            found = level + fitted.predict(Dataset.unlabelled(list(columns), len(origins)), run)[:, 0]
            path[step] = np.clip(found, path[reach - 1] - room, path[reach - 1] + room)
        return path[reach:]

    def _columns(self, past: Floats) -> tuple[list[Numbers], Floats]:
        """Lags are measured from their mean, so that trees too can follow a series to new heights."""
        level = past.mean(axis=0)
        return [Numbers(f"lag_{lag}", row) for lag, row in zip(self.lags, past - level, strict=True)], level


def _usual_change(values: Floats, period: int) -> float:
    lag = period if len(values) > 2 * period else 1
    return float(np.abs(values[lag:] - values[:-lag]).mean() or np.abs(np.diff(values)).mean() or 1)


class Lagged(Forecaster, frozen=True):
    """One regressor for all series, predicting each value from earlier ones (Montero-Manso and Hyndman, 2021)."""

    pools_series = True

    regressor: Annotated[str, Meta(description="Any algorithm that `train` runs for regression")] = "ridge"
    regressor_settings: Annotated[str, Meta(description="Its own settings, as in trees=100,leaves=8")] = ""
    lags: (
        Annotated[int, Meta(ge=2, le=2000, description="Latest values that it sees; auto follows the seasons")] | None
    ) = None
    rows: Annotated[int, Meta(ge=100, le=10**8, description="Most training rows, spread over the series")] = 30_000

    def forecast(self, series: Sequence[Floats], outlook: ForecastRequest, run: Run) -> list[Forecast]:
        learner, lengths = self._learner(), np.array([len(values) for values in series])
        lags = self._lags(outlook, int(np.median(lengths)))
        usable = np.flatnonzero(lengths > lags[0])
        found: dict[int, Forecast] = {}
        if (lengths[usable] - lags[0]).sum() >= FEWEST_ROWS:
            logged = {index: grows_by_ratios(series[index], outlook.period) for index in usable.tolist()}
            pasts = [np.log(series[index]) if is_logged else series[index] for index, is_logged in logged.items()]
            pooled = self._pooled(learner, Panel.of(pasts, lags, outlook.period), outlook, run)
            found = {index: one.unlogged() if logged[index] else one for index, one in zip(logged, pooled, strict=True)}
        if len(found) < len(series):
            run.listener.note(
                f"{len(series) - len(found):,} series too short for {lags[0]} lags repeat their last season"
            )
        return [found.get(index) or SeasonalNaive().forecast_one(one, outlook) for index, one in enumerate(series)]

    def _learner(self) -> Learner:
        kind = load(self.regressor, Learner)
        if Task.REGRESSION not in kind.tasks:
            raise UsageError(f"{self.regressor} is not a regressor. Try -s regressor=boosting")
        pairs = (pair.partition("=") for pair in self.regressor_settings.split(",") if pair)
        return configured(kind, self.regressor, {name.strip(): value for name, _, value in pairs})

    def _lags(self, outlook: ForecastRequest, length: int) -> Ints:
        if self.lags:
            return np.arange(self.lags, 0, -1)
        reach = max((period for period in outlook.periods if period <= LONGEST_WHOLE_SEASON), default=0)
        recent = max(8, reach + min(outlook.period, reach, 24) + 1)
        lags = {*range(1, recent + 1), *(period + near for period in outlook.periods for near in (-1, 0, 1))}
        return np.array(sorted((lag for lag in lags if 0 < lag <= max(2, length // 2)), reverse=True))

    def _pooled(self, learner: Learner, panel: Panel, outlook: ForecastRequest, run: Run) -> list[Forecast]:
        variances, freedom = self._trial(learner, panel, outlook.horizon, run.child("trial", 0.5))
        fitted = panel.learn(learner, np.diff(panel.starts), self.rows, run.child("final", 0.5))
        means = panel.roll(fitted, panel.starts[1:], outlook.horizon, run)
        form = f"{self.regressor} on {len(panel.lags)} lags"

        def in_own_units(mean: Floats, unit: float) -> Forecast:
            limits = banded(mean * unit, variances * unit**2, outlook.coverage, freedom)
            return Forecast(form, {"unit": unit, "lags": panel.lags}, *limits)

        return list(map(in_own_units, means.T, panel.units.tolist()))

    def _trial(self, learner: Learner, panel: Panel, horizon: int, run: Run) -> tuple[Floats, int]:
        """The variance at each step, of a model that did not learn from the ends of the series."""
        lengths = np.diff(panel.starts)
        ends = lengths - np.ceil((lengths - panel.lags[0]) * TRIAL_SHARE).astype(np.int64)
        if (ends - panel.lags[0]).sum() < FEWEST_ROWS // 2:
            return np.arange(1, horizon + 1) * np.pi / 2, FEWEST_ROWS  # A random walk's, in these units.
        origins, owners = panel.positions(ends, lengths, TRIAL_ORIGINS)
        steps = np.arange(min(horizon, -(-int((lengths - ends).max()) * 2 // 3)))[:, None]
        known = origins + steps < panel.starts[owners + 1]
        found = panel.roll(panel.learn(learner, ends, self.rows, run), origins, len(steps), run)
        squares = (found - panel.values[np.where(known, origins + steps, 0)]) ** 2
        measured = np.maximum.accumulate((squares * known).sum(axis=1) / np.maximum(known.sum(axis=1), 1))
        later = measured[-1] * np.arange(len(steps) + 1, horizon + 1) / len(steps)
        return np.append(measured, later), len(origins)
