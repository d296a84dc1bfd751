"""The interface of a time series forecaster. It sees evenly spaced values with none missing, and never a date."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.interfaces.algorithm import Algorithm
from mltool.runtime.run import Run


class ForecastRequest(Struct, frozen=True):
    """What is asked of a forecaster."""

    horizon: int
    periods: tuple[int, ...] = ()  # The lengths of the seasons in steps, the main one first.
    coverage: float = 0.9  # Of the prediction interval.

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

    @property
    def is_finite(self) -> bool:
        """Whether every point forecast and bound is finite."""
        return bool(np.isfinite(self.mean + self.lower + self.upper).all())

    def mapped(self, transform: Callable[[Floats], Floats]) -> "Forecast":
        """The forecast with an increasing function applied to its mean and its bounds."""
        return replace(self, mean=transform(self.mean), lower=transform(self.lower), upper=transform(self.upper))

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
    is_global: ClassVar[bool] = False  # Whether one series' forecast depends on the others.

    def forecast(self, series: Sequence[Floats], request: ForecastRequest, run: Run) -> list[Forecast]:
        """A forecast for each series, in order."""

        def advancing(values: Floats) -> Forecast:
            run.advance(1 / len(series))
            with np.errstate(all="ignore"):  # A forecast that overflows is replaced by the caller.
                return self.forecast_one(values, request)

        return list(run.map(advancing, series))

    def forecast_one(self, values: Floats, request: ForecastRequest) -> Forecast:
        """The forecast of one series."""
        raise NotImplementedError
