"""A forecast's model file is a record of what was fitted. The next forecast fits afresh, on the newer history."""

from mltool.core.errors import DataError
from mltool.models.file import ModelFile

KIND = "forecast"


def refuse_forecast(file: ModelFile) -> None:
    if file.kind == KIND:
        raise DataError(
            f"{file.path} records the forms that `forecast` fitted, and cannot be applied to rows. "
            "Run `mltool forecast` on the latest history, with --backtest K to measure it."
        )
