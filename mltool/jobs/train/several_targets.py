"""`-t a,b`: the usual workflows, once for each target."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from mltool.columns.schema import Schema
from mltool.core.errors import UsageError, listed
from mltool.core.option_names import option
from mltool.jobs.train.result import TrainResult
from mltool.jobs.train.supervised import Training
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.provenance import checksum_of_data
from mltool.modelfile.supervised import SupervisedModel
from mltool.options.learning import LearningOptions
from mltool.options.train import TrainOptions
from mltool.runtime.run import Run
from mltool.scoring.requirements import SeveralResults
from mltool.tables.table import Table

ALGORITHM = "linear"


class TrainingOfEach:
    """Only the table can tell whether a comma parts two targets, or is in the name of one."""

    def __init__(self, options: TrainOptions, validation: Callable[[Schema], Table] | None) -> None:
        self._options, self._validation, self._single = options, validation, Training(options, validation)

    def run(
        self, table: Table, run: Run
    ) -> tuple[SupervisedModel | MultiTargetModel, TrainResult | SeveralResults, str]:
        """The model, its report, and a checksum of the data."""
        names = targets_of(self._options.learning, table)
        if len(set(names)) < len(names):
            raise UsageError(f"a target is named twice in {listed(names)}")
        if len(names) == 1:
            return self._single.run(table, run)
        if self._options.algorithm != ALGORITHM:
            raise UsageError(
                f"{self._options.algorithm} predicts one target, not {listed(names)}. "
                f"Train a model for each, or use {option('algorithm', ALGORITHM)}, which takes several."
            )
        if self._options.learning.task == "classification":
            raise UsageError(f"several targets must all be numbers. Leave out {option('task', 'classification')}.")
        models, results, checksums = zip(*(self._train(name, names, table, run) for name in names), strict=True)
        return MultiTargetModel(list(models)), SeveralResults(list(results)), checksum_of_data(checksums)

    def _train(self, name: str, names: list[str], table: Table, run: Run) -> tuple[SupervisedModel, TrainResult, str]:
        learning, others = self._options.learning, [other for other in names if other != name]
        columns = replace(learning.columns, ignore=[*learning.columns.ignore, *others])
        own = replace(self._options, learning=replace(learning, target=[name], task="regression", columns=columns))
        model, result, checksum = Training(own, self._validation).run(table, replace(run, share=run.share / len(names)))
        ignored = [column for column in result.ignored if column.name not in others]
        return model, replace(result, ignored=ignored), checksum


def targets_of(learning: LearningOptions, table: Table) -> list[str]:
    """The table's names for the targets."""
    return table.columns(learning.target if len(learning.target) > 1 else _parted(learning.target[0], table))


def _parted(text: str, table: Table) -> Iterator[str]:
    """At each point, the longest run of pieces that names a column."""
    pieces = text.split(",")
    while pieces:
        count = next((count for count in range(len(pieces), 1, -1) if table.find(",".join(pieces[:count]))), 1)
        name, pieces = ",".join(pieces[:count]), pieces[count:]
        yield table.find(name) or name.strip()
