"""A forecast's model file is a record of what was fitted. The next forecast fits afresh, on the newer history."""

from typing import Any

from msgspec import Struct

from mltool.core.errors import DataError
from mltool.models.file import ModelFile

KIND = "forecast"


class SeriesFit(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    values: int  # How many the series had.
    last: str  # The time of the last one.
    form: str
    parameters: dict[str, Any]


class ForecastRecord(Struct, frozen=True, forbid_unknown_fields=True):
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


def refuse_forecast(file: ModelFile) -> None:
    if file.kind == KIND:
        raise DataError(
            f"{file.path} records the forms that `forecast` fitted, and cannot be applied to rows. "
            "Run `mltool forecast` on the latest history, with --backtest K to measure it."
        )
