from collections.abc import Iterable
from functools import cache
from operator import add
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.forecasting.bands import aicc, banded
from mltool.algorithms.forecasting.seasons import Season, grows_by_ratios, with_long_seasons
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.kernels.arma import fit_arma, project_arma

KPSS_LIMIT = 0.463  # At the 5% level.
STRONG_SEASON = 0.64
MOST_PARTIAL = 0.99
MOST_EXACT_VALUES = 300  # In a longer series the start hardly matters, and the exact likelihood is dear.
STARTS = [(2, 1, 1, 1), (0, 0, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1)]


class Orders(NamedTuple):
    ar: int
    ma: int
    seasonal_ar: int
    seasonal_ma: int
    constant: int

    def factors(self, period: int) -> Ints:
        return np.array([[1, self.ar, self.ma], [period, self.seasonal_ar, self.seasonal_ma]])

    def form(self, lags: list[int], period: int) -> str:
        seasonal = (self.seasonal_ar, len(lags) - lags.count(1), self.seasonal_ma)
        season = "({},{},{})[{}]".format(*seasonal, period) if any(seasonal) else ""
        return f"ARIMA({self.ar},{lags.count(1)},{self.ma}){season}"


class Bounds(NamedTuple):
    """The models that a search may try."""

    plain: int  # Most terms on each side.
    seasonal: int
    terms: int
    constants: tuple[int, ...]

    def within(self, every: Iterable[Orders]) -> list[Orders]:
        most = (self.plain, self.plain, self.seasonal, self.seasonal)
        return [
            orders
            for orders in dict.fromkeys(every)
            if all(0 <= order <= limit for order, limit in zip(orders[:4], most, strict=True))
            and sum(orders[:4]) <= self.terms
            and orders.constant in self.constants
        ]


@cache
def _starts(bounds: Bounds) -> list[Orders]:
    most = (bounds.plain, bounds.plain, bounds.seasonal, bounds.seasonal)
    return bounds.within(Orders._make([*map(min, start, most), bounds.constants[0]]) for start in STARTS)


@cache
def _neighbours(orders: Orders, bounds: Bounds) -> list[Orders]:
    steps = [(-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1)]
    moves = [
        *((0, 0, *step, 0) for step in steps),
        *((*step, 0, 0, 0) for step in steps),
        (0, 0, 0, 0, 1 - 2 * orders.constant),
    ]
    return bounds.within(Orders._make(map(add, orders, move)) for move in moves)


class Candidate(NamedTuple):
    criterion: float
    orders: Orders
    point: Floats


class Arima(Forecaster, frozen=True):
    """Seasonal ARIMA, with differences chosen by tests and orders by AICc (Hyndman and Khandakar, 2008)."""

    differences: (
        Annotated[int, Meta(ge=0, le=2, description="Differences at lag one; auto is 0 or 1, by a KPSS test")] | None
    ) = None
    seasonal_differences: Annotated[int, Meta(ge=0, le=1, description="Differences at the season's lag")] | None = None
    max_terms: Annotated[int, Meta(ge=0, le=12, description="Most AR and MA terms in all")] = 5
    log: (
        Annotated[bool, Meta(description="Model a positive series' logarithm; auto if its season grows with it")] | None
    ) = None

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        return with_long_seasons(self._best, values, outlook)

    def _best(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        suits = self.log is None and grows_by_ratios(values, outlook.period)
        if not (suits or (self.log and values.min() > 0)):
            return self._forecast(values, outlook)
        return self._forecast(np.log(values), outlook).unlogged()

    def _forecast(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        period, (lags, stages) = outlook.period, self._differenced(values, outlook.period)
        centre = float(stages[-1].mean()) if not lags else 0.0
        unit = float(np.sqrt(np.mean((stages[-1] - centre) ** 2))) or 1.0
        scaled = (stages[-1] - centre) / unit
        _, orders, point = self._search(scaled, period, (1,) if not lags else (1, 0) if len(lags) == 1 else (0,))
        errors, mean, response = np.zeros(len(scaled)), np.zeros(outlook.horizon), np.zeros(outlook.horizon)
        terms = project_arma(scaled, orders.factors(period), point, errors, mean, response)
        freedom, mean = len(scaled) - sum(orders), mean * unit + centre
        for lag, stage in zip(lags[::-1], stages[-2::-1], strict=True):
            mean, response = _integrated(mean, stage[-lag:]), _integrated(response, np.zeros(lag))
        constant, variance = terms[0] * unit + centre, float(errors @ errors) / freedom * unit**2
        ar, ma, seasonal_ar, seasonal_ma = np.split(terms[1:], np.cumsum(orders[:3]))
        parameters = {"ar": ar, "ma": -ma, "seasonal_ar": seasonal_ar, "seasonal_ma": -seasonal_ma}
        limits = banded(mean, variance * np.cumsum(response**2), outlook.coverage, freedom)
        return Forecast(orders.form(lags, period), {**parameters, "constant": constant, "variance": variance}, *limits)

    def _differenced(self, values: Floats, period: int) -> tuple[list[int], list[Floats]]:
        """The lags of the differences, and the series before and after each."""
        lags, stages, seasonal = [], [values], self.seasonal_differences
        has_room = period > 1 and len(values) >= period + 6
        if has_room and (Season.of(values, period, False).strength > STRONG_SEASON if seasonal is None else seasonal):
            lags.append(period)
            stages.append(values[period:] - values[:-period])
        for _ in range(int(_kpss(stages[-1]) > KPSS_LIMIT) if self.differences is None else self.differences):
            lags.append(1)
            stages.append(np.diff(stages[-1]))
        return lags, stages

    def _search(self, values: Floats, period: int, constants: tuple[int, ...]) -> Candidate:
        """From the best of a few usual models, move to a better neighbour until there is none."""
        count, mean, tried = len(values), float(values.mean()), set()
        seasonal = min(2, count // (2 * period)) if period > 1 else 0
        bounds = Bounds(min(self.max_terms, count // 3), seasonal, self.max_terms, constants)

        def fit(orders: Orders) -> Candidate:
            tried.add(orders)
            terms = sum(orders[:4])
            point = np.array([mean * orders.constant] + [0.0] * terms)
            limits = np.array([np.inf if orders.constant else 0.0] + [MOST_PARTIAL] * terms)
            squares = fit_arma(values, orders.factors(period), count <= MOST_EXACT_VALUES, point, limits)
            has_unit_root = MOST_PARTIAL in map(abs, point.tolist()[1:])
            return Candidate(np.inf if has_unit_root else aicc(squares, count, sum(orders)), orders, point)

        best = min(map(fit, _starts(bounds)))
        while True:
            untried = (fit(orders) for orders in _neighbours(best.orders, bounds) if orders not in tried)
            if not (better := next((found for found in untried if found < best), None)):
                return best
            best = better


def _kpss(values: Floats) -> float:
    """The statistic of Kwiatkowski, Phillips, Schmidt and Shin (1992): large where the level wanders."""
    rest, lags = values - values.mean(), int(3 * len(values) ** 0.5 / 13)
    long_run = rest @ rest + 2 * sum((1 - lag / (lags + 1)) * (rest[lag:] @ rest[:-lag]) for lag in range(1, lags + 1))
    return float((np.cumsum(rest) ** 2).sum() / len(values) / long_run) if long_run > 0 else 0.0


def _integrated(changes: Floats, last: Floats) -> Floats:
    """Undo a difference at the lag `len(last)`."""
    cycles = np.resize(changes, (-(-len(changes) // len(last)), len(last)))
    return (last + cycles.cumsum(axis=0)).ravel()[: len(changes)]
