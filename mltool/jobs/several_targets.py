"""`-t a,b`: the usual workflows, once for each target."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.core.errors import UsageError, listed, quoted, suggestion
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Task
from mltool.jobs.evaluate.job import EvaluateOptions, evaluate
from mltool.jobs.train.job import Training, TrainOptions
from mltool.jobs.train.result import TrainResult
from mltool.modelfile.several import SeveralTargets
from mltool.modelfile.supervised import SupervisedModel
from mltool.preparation.supervised import DataOptions
from mltool.runtime.run import Run
from mltool.scoring.requirements import SeveralResults
from mltool.tables.table import Table

ALGORITHM = "linear"


class TrainingOfEach:
    """Only the table can tell whether a comma parts two targets, or is in the name of one."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None) -> None:
        self._options, self._validation, self._single = options, validation, Training(options, validation)

    def run(self, table: Table, run: Run) -> tuple[SupervisedModel | SeveralTargets, TrainResult | SeveralResults]:
        data = self._options.data
        names = targets_of(data, table)
        if len(set(names)) < len(names):
            raise UsageError(f"a target is named twice in {listed(names)}")
        if len(names) == 1:
            return self._single.run(table, run)
        if self._options.algorithm != ALGORITHM:
            raise UsageError(
                f"{self._options.algorithm} predicts one target, not {listed(names)}. "
                f"Train a model for each, or use -a {ALGORITHM}, which takes several."
            )
        if data.target_options.task == Task.CLASSIFICATION:
            raise UsageError("several targets must all be numbers. Leave out --task classification.")
        models, results = zip(*(self._train(name, names, table, run) for name in names), strict=True)
        return SeveralTargets(list(models)), SeveralResults(list(results))

    def _train(self, name: str, names: list[str], table: Table, run: Run) -> tuple[SupervisedModel, TrainResult]:
        data, others = self._options.data, [other for other in names if other != name]
        own = replace(
            data,
            target=name,
            target_options=replace(data.target_options, task=Task.REGRESSION),
            columns=replace(data.columns, ignore=[*data.columns.ignore, *others]),
        )
        training = Training(replace(self._options, data=own), self._validation)
        model, result = training.run(table, replace(run, share=run.share / len(names)))
        return model, replace(result, ignored=[column for column in result.ignored if column.name not in others])


def targets_of(data: DataOptions, table: Table) -> list[str]:
    return table.columns([data.target, *data.more_targets] if data.more_targets else _parted(data.target, table))


def _parted(text: str, table: Table) -> Iterator[str]:
    """At each point, the longest run of pieces that names a column."""
    pieces = text.split(",")
    while pieces:
        count = next((count for count in range(len(pieces), 1, -1) if table.find(",".join(pieces[:count]))), 1)
        name, pieces = ",".join(pieces[:count]), pieces[count:]
        yield table.find(name) or name.strip()


def evaluate_each(
    several: SeveralTargets, open_table: Callable[[Schema], Table], options: EvaluateOptions, run: Run
) -> SeveralResults:
    if options.rivals or options.needs_plots or options.positive is not None:
        raise UsageError("--against, --promote, --html and --positive need a model with one target")
    models = {model.target.name: model for model in several.models}
    if options.labels:
        if (name := matching_name(options.labels, models)) is None:
            raise UsageError(f"the model has no target {quoted(options.labels)}. {suggestion(options.labels, models)}")
        models = {name: models[name]}
    return SeveralResults([evaluate(model, open_table, options, run) for model in models.values()])
