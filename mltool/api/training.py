from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from mltool.api.arguments import Data, Names, as_column, as_names, as_text, as_texts, expect
from mltool.api.calls import running, table_of
from mltool.api.model import Model
from mltool.columns.target import TargetOptions
from mltool.core.errors import UsageError
from mltool.interfaces.dataset import Task
from mltool.jobs.compare import CompareOptions, Comparison
from mltool.jobs.dispatch import training_for
from mltool.jobs.train.job import TrainOptions, TuneOptions
from mltool.jobs.train.thresholds import threshold_rule
from mltool.preparation.columns import ColumnOptions
from mltool.preparation.supervised import DataOptions
from mltool.render.dispatch import training_report
from mltool.render.terminal import plain_report
from mltool.scoring.requirements import enforce
from mltool.tables.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd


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
    independent_rows: bool = False,
    allow_leak: Names = (),
    require: Names = (),
    metric: str | None = None,
    tune: bool = False,
    tune_over: Mapping[str, str] | None = None,
    trials: int | None = None,
    time_limit: float | None = None,
    diagnose: bool = False,
    seed: int = 0,
    threads: int | None = None,
    memory: str | None = None,
) -> Model:
    """`mltool train`, with its options as keywords. Failures raise MltoolError."""
    expect("algorithm", algorithm, str, "a name, such as 'auto'")
    expect("settings", settings, Mapping | None, "a dictionary, such as {'trees': 100}")
    expect("cv", cv, Integral | None, "a whole number")
    expect("repeats", repeats, Integral, "a whole number")
    data_options = _data_options(
        target,
        features,
        ignore,
        id,
        weight,
        derive,
        task,
        positive,
        log_target,
        class_weight,
        group,
        time,
        independent_rows,
        allow_leak,
    )
    expect("cost", cost, Mapping | None, "a dictionary, such as {'fn': 50, 'fp': 1}")
    rule = threshold_rule(as_text(threshold), {str(name): str(value) for name, value in (cost or {}).items()})
    expect("trials", trials, Integral | None, "a whole number")
    expect("time_limit", time_limit, Real | None, "a number of seconds")
    search = TuneOptions(as_texts("tune_over", tune_over, "{'leaves': '8:64'}"), trials)
    options = TrainOptions(
        data_options, algorithm, settings or {}, cv, repeats, as_names(require), as_text(metric), time_limit, rule
    )
    options = replace(options, tune=search if tune or tune_over or trials else None, diagnose=bool(diagnose))
    reading = ReadOptions(types=as_texts("types", types, "{'zip': 'category'}"))
    with running(seed, threads, memory) as run:
        training = training_for(
            options, None if validation is None else lambda schema: table_of(validation, reading, run, schema.file)
        )
        model, result = training.run(table_of(data, reading, run), run)
        enforce(result.requirements)
        return Model(model, plain_report(training_report(result, None).content(), run.listener))


def compare(
    data: Data,
    target: str,
    algorithms: Names = (),
    *,
    cv: int | None = None,
    repeats: int = 1,
    metric: str | None = None,
    time_limit: float | None = None,
    types: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int | None = None,
    **columns: Any,
) -> "pd.DataFrame":
    """The leaderboard of `mltool compare`, best first. `columns` are the keywords of `train` that name columns."""
    import pandas as pd

    expect("cv", cv, Integral | None, "a whole number")
    expect("repeats", repeats, Integral, "a whole number")
    expect("time_limit", time_limit, Real | None, "a number of seconds")
    options = CompareOptions(
        _data_options(target, **columns), as_names(algorithms), cv, repeats, as_text(metric), time_limit
    )
    reading = ReadOptions(types=as_texts("types", types, "{'zip': 'category'}"))
    with running(seed, threads) as run:
        result = Comparison(options).run(table_of(data, reading, run), run)[1]
        rows = plain_report(result, run.listener)["leaderboard"]
        return pd.DataFrame([row.pop("metrics") | row for row in rows]).set_index("algorithm")


def _data_options(
    target: str | list[str] | None,
    features: Names = (),
    ignore: Names = (),
    id: str | None = None,
    weight: str | None = None,
    derive: Mapping[str, str] | None = None,
    task: Literal["classification", "regression"] | None = None,
    positive: object = None,
    log_target: bool = False,
    class_weight: Literal["balanced"] | None = None,
    group: str | None = None,
    time: str | None = None,
    independent_rows: bool = False,
    allow_leak: Names = (),
) -> DataOptions:
    if task not in (None, Task.CLASSIFICATION, Task.REGRESSION) or class_weight not in (None, "balanced"):
        raise UsageError("task is 'classification' or 'regression', and class_weight can only be 'balanced'")
    first, *more_targets = as_names(target if isinstance(target, list) else as_column("target", target)) or [""]
    id, weight = as_column("id", id), as_column("weight", weight)
    group, time = as_column("group", group), as_column("time", time)
    target_options = TargetOptions(Task(task) if task else None, as_text(positive), log_target)
    columns = ColumnOptions(as_names(features), as_names(ignore), id, as_texts("derive", derive, "{'ratio': 'a/b'}"))
    return DataOptions(
        first,
        target_options,
        columns,
        weight,
        bool(class_weight),
        group,
        time,
        more_targets,
        bool(independent_rows),
        as_names(allow_leak),
    )
