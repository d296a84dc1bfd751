"""The forecast table and the model file."""

from mltool.jobs.forecast.job import ForecastResult
from mltool.modelfile.codec import to_plain
from mltool.modelfile.file import write_model
from mltool.modelfile.forecast import KIND, ForecastRecord, SeriesFit
from mltool.tables.output import Output, distinct_outputs, writing
from mltool.tables.table import Table
from mltool.tables.writing import format_for, prepare, table_writer


def save_model(result: ForecastResult, output: Output) -> None:
    fits = [
        SeriesFit(**fit, parameters=one.parameters) for fit, one in zip(result.fits(), result.forecasts, strict=True)
    ]
    write_model(KIND, to_plain(ForecastRecord(**result.summary(), series=fits)), output)


class Destinations:
    """Checked on creation, since a slip is better found before the work than after."""

    def __init__(self, table: Table, forecasts: str | None, model: str | None) -> None:
        self._table, self._model = distinct_outputs([forecasts, model], table.files)
        self._format = format_for(forecasts or "-")

    def save(self, result: ForecastResult) -> None:
        if self._table:
            columns = result.columns(self._format.parquet)
            with writing([self._table]) as [file], table_writer(file, self._format, list(columns)) as write:
                write(prepare(columns, self._format))
        if self._model:
            save_model(result, self._model)
