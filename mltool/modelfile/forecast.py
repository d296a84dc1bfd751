"""A forecast's model file is a record of what was fitted. The next forecast fits afresh, on the newer history."""

from typing import Any

from msgspec import Struct

KIND = "forecast"


class SeriesFit(Struct, frozen=True, forbid_unknown_fields=True):
    """The model that was fitted to one time series."""

    name: str
    values: int  # How many the series had.
    last: str  # The time of the last one.
    form: str
    parameters: dict[str, Any]


class ForecastRecord(Struct, frozen=True, forbid_unknown_fields=True):
    """The options, backtest metrics and fitted models of one forecast."""

    algorithm: str
    settings: dict[str, Any]
    target: str | None
    time: str | None
    step: str
    periods: list[int]
    horizon: int
    interval: float
    metrics: dict[str, float | None]
    series: list[SeriesFit]
    known: list[str] = []
    holidays: str | None = None  # The country or region, or "file".
