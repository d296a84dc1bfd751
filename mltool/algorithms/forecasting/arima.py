"""Seasonal ARIMA, with a stepwise search of its orders."""

from collections.abc import Iterable
from functools import cache
from operator import add
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from mltool.algorithms.forecasting.intervals import aicc, with_interval
from mltool.algorithms.forecasting.seasonality import Seasonality, is_multiplicative, with_long_seasons
from mltool.core.arrays import Floats, Ints
from mltool.interfaces.forecaster import Forecast, Forecaster, ForecastRequest
from mltool.kernels.arma import fit_arma, project_arma

KPSS_LIMIT = 0.463  # At the 5% level.
STRONG_SEASON = 0.64  # The seasonal strength above which a seasonal difference is taken.
MAX_PARTIAL_AUTOCORRELATION = (
    0.99  # The bound on each partial autocorrelation, which keeps a model stationary and invertible.
)
MAX_EXACT_VALUES = 300  # In a longer series the start hardly matters, and the exact likelihood is costly.
STARTING_ORDERS = [(2, 1, 1, 1), (0, 0, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1)]  # Each is (p, q, P, Q).


class ArmaOrders(NamedTuple):
    """The orders of a seasonal ARMA model."""

    ar: int
    ma: int
    seasonal_ar: int
    seasonal_ma: int
    constant: int  # 1 if there is one.

    @property
    def terms(self) -> tuple[int, int, int, int]:
        """The four orders (p, q, P, Q), without the constant."""
        return self.ar, self.ma, self.seasonal_ar, self.seasonal_ma

    def factors(self, period: int) -> Ints:
        """The lag, AR order and MA order of the non-seasonal and the seasonal polynomial, as the kernel takes them."""
        return np.array([[1, self.ar, self.ma], [period, self.seasonal_ar, self.seasonal_ma]])

    def form(self, lags: list[int], period: int) -> str:
        """The model's name, such as ARIMA(0,1,1)(0,1,1)[12], given the lags of its differences."""
        seasonal = (self.seasonal_ar, len(lags) - lags.count(1), self.seasonal_ma)
        season = "({},{},{})[{}]".format(*seasonal, period) if any(seasonal) else ""
        return f"ARIMA({self.ar},{lags.count(1)},{self.ma}){season}"


class OrderLimits(NamedTuple):
    """The orders that a search may try."""

    non_seasonal: int  # The highest AR or MA order.
    seasonal: int  # The highest seasonal one.
    terms: int  # The highest sum of all four.
    constants: tuple[int, ...]

    def within(self, candidates: Iterable[ArmaOrders]) -> list[ArmaOrders]:
        """Those of these orders that are allowed, each once."""
        highest = (self.non_seasonal, self.non_seasonal, self.seasonal, self.seasonal)
        return [
            orders
            for orders in dict.fromkeys(candidates)
            if all(0 <= order <= limit for order, limit in zip(orders.terms, highest, strict=True))
            and sum(orders.terms) <= self.terms
            and orders.constant in self.constants
        ]


@cache
def _starts(bounds: OrderLimits) -> list[ArmaOrders]:
    """The orders from which a search starts."""
    highest = (bounds.non_seasonal, bounds.non_seasonal, bounds.seasonal, bounds.seasonal)
    return bounds.within(
        ArmaOrders._make([*map(min, start, highest), bounds.constants[0]]) for start in STARTING_ORDERS
    )


@cache
def _neighbours(orders: ArmaOrders, bounds: OrderLimits) -> list[ArmaOrders]:
    """The allowed orders that are one step from these."""
    steps = [(-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1)]
    moves = [
        *((0, 0, *step, 0) for step in steps),
        *((*step, 0, 0, 0) for step in steps),
        (0, 0, 0, 0, 1 - 2 * orders.constant),
    ]
    return bounds.within(ArmaOrders._make(map(add, orders, move)) for move in moves)


class FittedArma(NamedTuple):
    """A fitted ARMA model. The lower AICc sorts first."""

    criterion: float  # AICc.
    orders: ArmaOrders
    parameters: Floats  # The constant, then each term as a partial autocorrelation.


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

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        return with_long_seasons(self._with_transform, values, request)

    def _with_transform(self, values: Floats, request: ForecastRequest) -> Forecast:
        """Forecast the values, or their logarithms where the season is multiplicative."""
        log_suits = self.log is None and is_multiplicative(values, request.period)
        if not (log_suits or (self.log and values.min() > 0)):
            return self._forecast(values, request)
        return self._forecast(np.log(values), request).unlogged()

    def _forecast(self, values: Floats, request: ForecastRequest) -> Forecast:
        """Difference the series, select and fit an ARMA model, and integrate its forecasts."""
        period = request.period
        lags, stages = self._differenced(values, period)
        centre = float(stages[-1].mean()) if not lags else 0.0
        scale = float(np.sqrt(np.mean((stages[-1] - centre) ** 2))) or 1.0
        scaled = (stages[-1] - centre) / scale
        constants = (1,) if not lags else (1, 0) if len(lags) == 1 else (0,)
        _, orders, fitted_parameters = self._search(scaled, period, constants)
        errors = np.zeros(len(scaled))
        mean = np.zeros(request.horizon)
        psi_weights = np.zeros(request.horizon)
        terms = project_arma(scaled, orders.factors(period), fitted_parameters, errors, mean, psi_weights)
        degrees_of_freedom = len(scaled) - sum(orders)
        mean = mean * scale + centre
        for lag, stage in zip(lags[::-1], stages[-2::-1], strict=True):
            mean = _integrated(mean, stage[-lag:])
            psi_weights = _integrated(psi_weights, np.zeros(lag))
        constant = terms[0] * scale + centre
        variance = float(errors @ errors) / degrees_of_freedom * scale**2
        ar, ma, seasonal_ar, seasonal_ma = np.split(terms[1:], np.cumsum([orders.ar, orders.ma, orders.seasonal_ar]))
        parameters = {"ar": ar, "ma": -ma, "seasonal_ar": seasonal_ar, "seasonal_ma": -seasonal_ma}
        return with_interval(
            orders.form(lags, period),
            {**parameters, "constant": constant, "variance": variance},
            mean=mean,
            variance=variance * np.cumsum(psi_weights**2),
            coverage=request.coverage,
            degrees_of_freedom=degrees_of_freedom,
        )

    def _differenced(self, values: Floats, period: int) -> tuple[list[int], list[Floats]]:
        """The lags of the differences, and the series before and after each."""
        lags = []
        stages = [values]
        seasonal = self.seasonal_differences
        has_room = period > 1 and len(values) >= period + 6
        if has_room and (
            Seasonality.of(values, period, multiplicative=False).strength > STRONG_SEASON
            if seasonal is None
            else seasonal
        ):
            lags.append(period)
            stages.append(values[period:] - values[:-period])
        for _ in range(int(_kpss(stages[-1]) > KPSS_LIMIT) if self.differences is None else self.differences):
            lags.append(1)
            stages.append(np.diff(stages[-1]))
        return lags, stages

    def _search(self, values: Floats, period: int, constants: tuple[int, ...]) -> FittedArma:
        """The stepwise search: from the best of a few usual models, move to a better neighbour until there is none."""
        count = len(values)
        mean = float(values.mean())
        tried = set()
        seasonal = min(2, count // (2 * period)) if period > 1 else 0
        bounds = OrderLimits(
            non_seasonal=min(self.max_terms, count // 3), seasonal=seasonal, terms=self.max_terms, constants=constants
        )

        def fit(orders: ArmaOrders) -> FittedArma:
            tried.add(orders)
            terms = sum(orders.terms)
            fitted_parameters = np.array([mean * orders.constant] + [0.0] * terms)
            limits = np.array([np.inf if orders.constant else 0.0] + [MAX_PARTIAL_AUTOCORRELATION] * terms)
            sum_of_squares = fit_arma(
                values, orders.factors(period), count <= MAX_EXACT_VALUES, fitted_parameters, limits
            )
            has_unit_root = MAX_PARTIAL_AUTOCORRELATION in map(abs, fitted_parameters.tolist()[1:])
            return FittedArma(
                np.inf if has_unit_root else aicc(sum_of_squares, count, sum(orders)), orders, fitted_parameters
            )

        best = min(map(fit, _starts(bounds)))
        while True:
            untried = (fit(orders) for orders in _neighbours(best.orders, bounds) if orders not in tried)
            if not (better := next((found for found in untried if found < best), None)):
                return best
            best = better


def _kpss(values: Floats) -> float:
    """The statistic of Kwiatkowski, Phillips, Schmidt and Shin (1992): large where the level wanders."""
    centred = values - values.mean()
    lags = int(3 * len(values) ** 0.5 / 13)
    long_run = centred @ centred + 2 * sum(
        (1 - lag / (lags + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, lags + 1)
    )
    return float((np.cumsum(centred) ** 2).sum() / len(values) / long_run) if long_run > 0 else 0.0


def _integrated(changes: Floats, last: Floats) -> Floats:
    """Undo a difference at the lag `len(last)`."""
    cycles = np.resize(changes, (-(-len(changes) // len(last)), len(last)))
    return (last + cycles.cumsum(axis=0)).ravel()[: len(changes)]
