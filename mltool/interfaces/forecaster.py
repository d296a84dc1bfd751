"""The interface of a forecasting algorithm. It sees evenly spaced values with no gaps, and never a date."""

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
    coverage: float = 0.9

    @property
    def period(self) -> int:
        return self.periods[0] if self.periods else 1


class Forecast(Struct, frozen=True):
    form: str  # Such as ETS(M,Ad,M).
    parameters: dict[str, Any]
    mean: Floats
    lower: Floats
    upper: Floats

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.mean + self.lower + self.upper).all())

    def mapped(self, change: Callable[[Floats], Floats]) -> "Forecast":
        """With a rising function applied to the mean and the band."""
        return replace(self, mean=change(self.mean), lower=change(self.lower), upper=change(self.upper))

    def unlogged(self) -> "Forecast":
        """The forecast of the values, from that of their logarithms."""
        with np.errstate(over="ignore"):  # A forecast that overflows is replaced by the caller.
            return self.mapped(np.exp).named(f"log {self.form}", {})

    def named(self, form: str, more: dict[str, Any]) -> "Forecast":
        return replace(self, form=form, parameters=self.parameters | more)


class Forecaster(Algorithm, frozen=True):
    """An algorithm that `forecast` runs. Most look at one series at a time, and define `forecast_one` alone."""

    tasks = frozenset({"forecasting"})
    example = "mltool forecast sales.csv -t units --time day --horizon 28"
    takes_any_series: ClassVar[bool] = False  # Otherwise short, constant and mostly zero ones are kept from it.
    pools_series: ClassVar[bool] = False  # Whether one series' forecast depends on the others.

    def forecast(self, series: Sequence[Floats], outlook: ForecastRequest, run: Run) -> list[Forecast]:
        def advancing(values: Floats) -> Forecast:
            run.advance(1 / len(series))
            with np.errstate(all="ignore"):  # A forecast that overflows is replaced by the caller.
                return self.forecast_one(values, outlook)

        return list(run.map(advancing, series))

    def forecast_one(self, values: Floats, outlook: ForecastRequest) -> Forecast:
        raise NotImplementedError
