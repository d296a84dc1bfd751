"""The interface of a time series forecaster. It sees evenly spaced values with none missing."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats, Ints
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run


class Series(Struct, frozen=True):
    """One time series. `days` and `known` go on past the values, to the end of the horizon at least.

    The arrays are only read, so those of many series may be views of one.
    """

    values: Floats
    days: Floats | None = None  # Since 1970 by the local clock, so noon is x.5. None if times are plain numbers.
    known: Floats | None = None  # A row for each known column of the request: numbers or category codes, or NaN.
    keys: tuple[int, ...] = ()  # Its category code, from 0, in each of the columns that tell series apart.

    def before(self, origin: int) -> "Series":
        """The series as it was known after its first `origin` values."""
        return replace(self, values=self.values[:origin])

    def since(self, start: int) -> "Series":
        """The series without its first `start` steps."""
        return Series(
            values=self.values[start:],
            days=None if self.days is None else self.days[start:],
            known=None if self.known is None else self.known[:, start:],
            keys=self.keys,
        )


class KnownColumn(NamedTuple):
    """A column whose future values are known (an exogenous variable), such as a price."""

    name: str
    is_categorical: bool = False  # Its values are then codes from 0.


class Holidays(NamedTuple):
    """The holidays from a month before the first time to a month after the last forecast, in any order."""

    days: Ints  # Since 1970.
    names: Sequence[str]  # One for each day. Those of one name are taken to have one effect.


class ForecastRequest(Struct, frozen=True):
    """What is asked of a forecaster."""

    horizon: int
    periods: tuple[int, ...] = ()  # The lengths of the seasons in steps, the main one first.
    coverage: float = 0.9  # Of the prediction interval.
    quantiles: tuple[float, ...] = ()  # The levels of the quantiles to forecast, each between 0 and 1.
    known: tuple[KnownColumn, ...] = ()
    holidays: Holidays | None = None

    @property
    def period(self) -> int:
        """The main seasonal period, or 1 if there is none."""
        return self.periods[0] if self.periods else 1


class Forecast(Struct, frozen=True):
    """The point forecasts of one series, their prediction interval, and the model that made them."""

    form: str  # The model's name, such as ETS(M,Ad,M).
    parameters: dict[str, Any]
    mean: Floats
    lower: Floats  # The bounds of the prediction interval.
    upper: Floats
    quantiles: Floats | None = None  # A row for each level of the request. `forecast_all` derives any that are missing.
    # What each known column adds to the forecast at each step, against its usual values, with a row for each. If the
    # request has holidays, theirs is one more row. None from a model that used neither.
    contributions: Floats | None = None

    @property
    def is_finite(self) -> bool:
        """Whether every point forecast and bound is finite."""
        return bool(np.isfinite(self.mean + self.lower + self.upper).all())

    def mapped(self, transform: Callable[[Floats], Floats]) -> "Forecast":
        """The forecast with an increasing function applied to its mean, its bounds and its quantiles."""
        return replace(
            self,
            mean=transform(self.mean),
            lower=transform(self.lower),
            upper=transform(self.upper),
            quantiles=None if self.quantiles is None else transform(self.quantiles),
        )

    def unlogged(self) -> "Forecast":
        """The forecast of the values, from that of their logarithms."""
        with np.errstate(over="ignore"):  # A forecast that overflows is replaced by the caller.
            return self.mapped(np.exp).named(f"log {self.form}", {})

    def named(self, form: str, more: dict[str, Any]) -> "Forecast":
        """The forecast under another model name, with more parameters."""
        return replace(self, form=form, parameters=self.parameters | more)


class Forecaster(Algorithm, frozen=True):
    """An algorithm that `forecast` runs. Most look at one series at a time, and define `forecast_one` alone."""

    tasks = frozenset({"forecasting"})
    takes_any_series: ClassVar[bool] = False  # Otherwise short, constant and mostly zero ones are kept from it.
    takes_short_series: ClassVar[bool] = False  # Whether it gets short ones too, given enough others to learn from.
    is_global: ClassVar[bool] = False  # Whether one series' forecast depends on the others.
    uses_known: ClassVar[bool] = False  # Whether it learns from known columns and holidays.

    def forecast(self, series: Sequence[Series], request: ForecastRequest, run: Run) -> list[Forecast]:
        """A forecast for each series, in order."""

        def advancing(one: Series) -> Forecast:
            run.advance(1 / len(series))
            with np.errstate(all="ignore"):  # A forecast that overflows is replaced by the caller.
                return self.forecast_one(one.values, request)

        return list(run.map(advancing, series))

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        """The forecast of one series."""
        raise NotImplementedError
