"""The command line's workflows for Python callers, with DataFrames in and out."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import pandas as pd
import pyarrow as pa
from msgspec.structs import asdict, replace
from threadpoolctl import threadpool_limits

from mltool.core.dataset import Task
from mltool.core.errors import DataError, MltoolError, UsageError
from mltool.core.listener import Listener
from mltool.core.run import Run
from mltool.features.target import TargetOptions
from mltool.models.file import ModelFile
from mltool.models.policy import PolicyModel
from mltool.models.several import SeveralTargets
from mltool.models.supervised import SupervisedModel
from mltool.models.unsupervised import UnsupervisedModel
from mltool.render.dispatch import evaluation_report, inspection_report, training_report
from mltool.render.explain import explanation_json
from mltool.render.forecast import forecast_json
from mltool.render.html.page import check_libraries, write_html
from mltool.render.terminal import plain_report
from mltool.tables.columnar import MemorySource
from mltool.tables.files import identities
from mltool.tables.options import FileShape, ReadOptions
from mltool.tables.output import Output
from mltool.tables.table import Table
from mltool.workflows.columns import ColumnOptions
from mltool.workflows.dispatch import evaluation_of, training_for
from mltool.workflows.drift.job import drift
from mltool.workflows.evaluate import EvaluateOptions
from mltool.workflows.explain.job import explain, model_to_explain
from mltool.workflows.forecast.job import Forecasting, ForecastOptions
from mltool.workflows.forecast.observations import Columns
from mltool.workflows.forecast.saving import Destinations
from mltool.workflows.inspect.job import inspection_of
from mltool.workflows.policy.job import PolicyOptions, learn_policy, open_source
from mltool.workflows.policy.prediction import PolicyPrediction
from mltool.workflows.policy.transitions import LogColumns
from mltool.workflows.predict import Prediction, PredictOptions
from mltool.workflows.preparation import DataOptions
from mltool.workflows.promotion import Rivals
from mltool.workflows.requirements import Requirements, enforce
from mltool.workflows.row_prediction import RowPrediction
from mltool.workflows.scoring import load_trained
from mltool.workflows.several_predictions import SeveralPredictions
from mltool.workflows.start import start_run
from mltool.workflows.thresholds import threshold_rule
from mltool.workflows.train import TrainOptions

__all__ = ["MltoolError", "MltoolWarning", "Model", "Policy", "forecast", "inspect", "load", "policy", "train"]

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Names: TypeAlias = str | Sequence[str]


class MltoolWarning(UserWarning):
    """What the command line would print as a warning."""


class Model:
    """A trained model. `report` is what `train --json` prints, and is empty in a loaded model."""

    def __init__(self, model: SupervisedModel | UnsupervisedModel | SeveralTargets, report: dict[str, Any]) -> None:
        self._model, self.report = model, report

    @property
    def metrics(self) -> dict[str, Any]:
        """From held-out rows; empty if training held none out. Several targets have a dictionary each."""
        return dict(self._model.metrics)

    def predict(
        self,
        data: Data,
        *,
        probabilities: bool = False,
        extras: bool = False,
        keep: Names | None = None,
        threshold: float | None = None,
        interval: float | None = None,
        explain: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The columns of `mltool predict`, on the index of a DataFrame that was passed."""
        kept = None if keep is None else _names(keep)
        _expect("interval", interval, Real | None, "a share, such as 0.9")
        _expect("explain", explain, Integral | None, "a whole number of reasons")
        options = PredictOptions(kept, "prediction", probabilities, _threshold(threshold), extras, interval, explain)
        with _running(seed, threads) as run:
            model, table = self._model, _table(data, ReadOptions(), run, self._model.schema.file)
            prediction = (
                SeveralPredictions(model, table, options, run)
                if isinstance(model, SeveralTargets)
                else RowPrediction(model, table, options, run)
            )
            frame = _frame(prediction, data, run)
        if prediction.meaning:
            frame.attrs["effects"] = asdict(prediction.meaning)
        return frame

    def evaluate(
        self,
        data: Data,
        target: str | None = None,
        *,
        positive: object = None,
        threshold: float | None = None,
        by: Names = (),
        against: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        html: str | os.PathLike[str] | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """What `mltool evaluate --json` prints. `target` names labels to compare clusters or anomalies with."""
        options = EvaluateOptions(Requirements([]), _threshold(threshold), _column("target", target), _text(positive))
        rivals = None if against is None else Rivals(_path("against", against, "the path of a model"))
        options = replace(options, by=_names(by), rivals=rivals, metric=_text(metric), needs_plots=html is not None)
        page = _page(html, data)
        with _running(seed, threads) as run:
            result = evaluation_of(
                self._model, lambda schema: _table(data, ReadOptions(), run, schema.file), options, run
            )
            report = evaluation_report(result)
            write_html(page, report.draw, result, run)
            return plain_report(report.content(), run.listener)

    def explain(
        self,
        data: "Data | None" = None,
        *,
        target: str | None = None,
        features: Names = (),
        top: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """What `mltool explain --json` prints."""
        _expect("top", top, Integral | None, "a whole number of columns")
        model = model_to_explain(self._model, _column("target", target))
        with _running(seed, threads) as run:
            table = None if data is None else _table(data, ReadOptions(), run, model.schema.file)
            return plain_report(explanation_json(explain(model, table, _names(features), top, run)), run.listener)

    def drift(self, data: Data, *, ignore: Names = (), threads: int | None = None) -> dict[str, Any]:
        """What `mltool drift --json` prints."""
        with _running(0, threads) as run:
            table = _table(data, ReadOptions(), run, self._model.schema.file)
            return plain_report(drift(self._model, table, Requirements([]), _names(ignore), run), run.listener)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(Output(_path("save", path)))


def load(path: str | os.PathLike[str]) -> Model:
    return Model(load_trained(ModelFile(_path("load", path))), {})


def inspect(
    data: Data,
    target: str | None = None,
    *,
    types: Mapping[str, str] | None = None,
    html: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """What `mltool inspect --json` prints, of a table or of a model file."""
    path = None if isinstance(data, pd.DataFrame) else _path("data", data, "a DataFrame or a path")
    reading, page = ReadOptions(types=_texts("types", types, "{'zip': 'category'}")), _page(html, data)
    with _running(0, threads) as run:
        result = inspection_of(path, lambda: _table(data, reading, run), _column("target", target), None, run)
        report = inspection_report(result)
        write_html(page, report.draw, result, run)
        return plain_report(report.content(), run.listener)


def train(
    data: Data,
    target: str | list[str] | None = None,
    algorithm: str = "auto",
    *,
    settings: Mapping[str, object] | None = None,
    features: Names = (),
    ignore: Names = (),
    id: str | None = None,
    weight: str | None = None,
    derive: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    task: Literal["classification", "regression"] | None = None,
    positive: object = None,
    log_target: bool = False,
    class_weight: Literal["balanced"] | None = None,
    threshold: float | str | None = None,
    cost: Mapping[str, float] | None = None,
    validation: "Data | None" = None,
    cv: int | None = None,
    repeats: int = 1,
    group: str | None = None,
    time: str | None = None,
    require: Names = (),
    seed: int = 0,
    threads: int | None = None,
) -> Model:
    """`mltool train`, with its options as keywords. Failures raise MltoolError."""
    if task not in (None, Task.CLASSIFICATION, Task.REGRESSION) or class_weight not in (None, "balanced"):
        raise UsageError("task is 'classification' or 'regression', and class_weight can only be 'balanced'")
    _expect("algorithm", algorithm, str, "a name, such as 'auto'")
    _expect("settings", settings, Mapping | None, "a dictionary, such as {'trees': 100}")
    _expect("cv", cv, Integral | None, "a whole number")
    _expect("repeats", repeats, Integral, "a whole number")
    first, *more_targets = _names(target if isinstance(target, list) else _column("target", target)) or [""]
    id, weight = _column("id", id), _column("weight", weight)
    group, time = _column("group", group), _column("time", time)
    target_options = TargetOptions(Task(task) if task else None, _text(positive), log_target)
    columns = ColumnOptions(_names(features), _names(ignore), id, _texts("derive", derive, "{'ratio': 'a/b'}"))
    data_options = DataOptions(first, target_options, columns, weight, bool(class_weight), group, time, more_targets)
    _expect("cost", cost, Mapping | None, "a dictionary, such as {'fn': 50, 'fp': 1}")
    rule = threshold_rule(_text(threshold), {str(name): str(value) for name, value in (cost or {}).items()})
    options = TrainOptions(data_options, algorithm, settings or {}, cv, repeats, _names(require), threshold=rule)
    reading = ReadOptions(types=_texts("types", types, "{'zip': 'category'}"))
    with _running(seed, threads) as run:
        training = training_for(
            options, None if validation is None else lambda schema: _table(validation, reading, run, schema.file)
        )
        model, result = training.run(_table(data, reading, run), run)
        enforce(result.requirements)
        return Model(model, plain_report(training_report(result, None).content(), run.listener))


class Policy:
    """What to do in each state. `report` is what `policy --json` prints, and is empty in a loaded policy."""

    def __init__(self, model: PolicyModel, report: dict[str, Any]) -> None:
        self._model, self.report = model, report

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        return cls(PolicyModel.load(ModelFile(_path("load", path))), {})

    def predict(self, data: Data) -> pd.DataFrame:
        """The columns of `mltool predict`, on the index of a DataFrame that was passed."""
        with _running(0, None) as run:
            table = _table(data, ReadOptions(), run, self._model.file)
            return _frame(PolicyPrediction(self._model, table, PredictOptions()), data, run)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._model.save(Output(_path("save", path)))


def policy(
    data: Data,
    algorithm: str | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    slip: float | None = None,
    state: Names = (),
    action: str | None = None,
    reward: str | None = None,
    next_state: Names = (),
    done: str | None = None,
    min_count: int = 1,
    seed: int = 0,
) -> Policy:
    """`mltool policy`, on a log of transitions or the path of a maze."""
    _expect("settings", settings, Mapping | None, "a dictionary, such as {'discount': 0.9}")
    _expect("slip", slip, Real | None, "a chance")
    _expect("min_count", min_count, Integral, "a whole number")
    columns = LogColumns(_names(state), _text(action), _text(reward), _names(next_state), _text(done))
    with _running(seed, None) as run:
        is_path = isinstance(data, str | os.PathLike)
        source = open_source(_path("data", data), ReadOptions(), run) if is_path else _table(data, ReadOptions(), run)
        model, result = learn_policy(
            source, PolicyOptions(_text(algorithm), settings or {}, slip, columns, min_count), run
        )
        return Policy(model, plain_report(result, run.listener))


def forecast(
    data: Data,
    target: str | None = None,
    algorithm: str = "auto-forecast",
    *,
    horizon: int,
    time: str | None = None,
    series: Names = (),
    wide: bool = False,
    period: int | Sequence[int] = (),
    fill: Names = (),
    interval: float = 0.9,
    backtest: int | None = None,
    require: Names = (),
    settings: Mapping[str, object] | None = None,
    types: Mapping[str, str] | None = None,
    model: str | os.PathLike[str] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> pd.DataFrame:
    """The table of `mltool forecast`, with what `--json` prints in `attrs["report"]`. An index can hold the times."""
    periods = list(period) if isinstance(period, Sequence) else [period]
    for keyword, value in (("horizon", horizon), ("backtest", backtest or 0), *(("period", one) for one in periods)):
        _expect(keyword, value, Integral, "a whole number")
    _expect("interval", interval, Real, "a share, such as 0.9")
    _expect("settings", settings, Mapping | None, "a dictionary, such as {'trend': 'damped'}")
    if isinstance(data, pd.DataFrame) and time is None and isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        time = str(data.index.name or "time")
        data = data.rename_axis(time).reset_index()
    columns = Columns(_column("target", target), _column("time", time), _names(series), wide)
    ways, gates, saved = (
        ",".join(_names(fill)).replace(",", " ").split(),
        _names(require),
        _path("model", model) if model else None,
    )
    periods, interval, backtest = list(map(int, periods)), float(interval), backtest and int(backtest)
    job = Forecasting(
        ForecastOptions(columns, int(horizon), str(algorithm), settings or {}, periods, ways, interval, backtest, gates)
    )
    with _running(seed, threads) as run:
        table = _table(data, ReadOptions(types=_texts("types", types, "{'day': 'date:dmy'}")), run)
        destinations, result = Destinations(table, None, saved), job.run(table, run)
        enforce(result.requirements)
        destinations.save(result)
        frame = pa.table(result.columns(typed=True)).to_pandas()
        frame.attrs["report"] = plain_report(forecast_json(result, None, saved, with_rows=False), run.listener)
        return frame


def _frame(prediction: Prediction, data: Data, run: Run) -> pd.DataFrame:
    frame = pa.concat_tables([table for _, table in prediction.batches(pa.table, True, run)]).to_pandas()
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame


def _expect(keyword: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(f"{keyword} takes {wanted}, not {type(value).__name__}")


def _path(keyword: str, path: Any, wanted: str = "a path") -> str:
    _expect(keyword, path, str | os.PathLike, wanted)
    return str(os.fspath(path))


def _page(html: str | os.PathLike[str] | None, data: Data) -> Output | None:
    if html is None:
        return None
    check_libraries(path := _path("html", html))
    return Output(path, [] if isinstance(data, pd.DataFrame) else identities(_path("data", data)))


def _column(keyword: str, name: object) -> str | None:
    """Any label that a DataFrame's column can have."""
    _expect(keyword, name, Hashable, "the name of a column in the data")
    return _text(name)


def _threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise UsageError(f"threshold takes a number from 0 to 1, not {threshold!r:.40}")
    return threshold


def _texts(keyword: str, texts: Mapping[str, str] | None, example: str) -> dict[str, str]:
    wanted = f"a dictionary of strings, such as {example}"
    _expect(keyword, texts, Mapping | None, wanted)
    for text in (texts or {}).values():
        _expect(keyword, text, str, wanted)
    return {str(name): text for name, text in (texts or {}).items()}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _names(names: Names | None) -> list[str]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]


@contextmanager
def _running(seed: int, threads: int | None) -> Iterator[Run]:
    _expect("seed", seed, Integral, "a whole number")
    _expect("threads", threads, Integral | None, "a whole number")
    listener = Listener()
    try:
        with threadpool_limits(1, "blas"):  # Other thread counts would give other bits.
            yield start_run(seed, threads, listener)
    finally:
        listener.cancelled = True  # After an interruption, this stops the worker threads.
    for message in listener.warnings:
        warnings.warn(message, MltoolWarning, stacklevel=4)


def _table(data: Data, options: ReadOptions, run: Run, like: FileShape | None = None) -> Table:
    options = replace(options, like=like)
    if not isinstance(data, pd.DataFrame):
        return Table.open(_path("data", data, "a DataFrame or a path"), options, run)
    if data.columns.empty:
        raise DataError("the DataFrame has no columns")
    arrays = [_array(series) for _, series in data.items()]
    return Table([MemorySource(pa.table(arrays, list(map(str, data.columns))), "the DataFrame")], options)


def _array(series: pd.Series) -> Any:
    """Intervals and mixed Python objects are read as their text would be, and a period as its start."""
    dtype = series.cat.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    if isinstance(dtype, pd.IntervalDtype):  # By category, since a gap would turn (0, 5] into (0.0, 5.0].
        series = series.astype("category").cat.rename_categories(str)
    elif isinstance(dtype, pd.PeriodDtype):
        series = series.astype(dtype).dt.to_timestamp()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(series.astype("string"), from_pandas=True)
