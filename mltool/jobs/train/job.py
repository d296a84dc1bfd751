"""`train`: the choice among learning with a target, with several, and with none."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from mltool.algorithms.registry import load
from mltool.columns.schema import Schema
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.jobs.files import checked_outputs, open_table, table_opener
from mltool.jobs.outcome import JobOutcome, failure_of
from mltool.modelfile.provenance import Provenance
from mltool.modelfile.stored import StoredModel
from mltool.options.train import TrainOptions
from mltool.runtime.run import Run
from mltool.tables.table import Table

if TYPE_CHECKING:
    from mltool.jobs.train.result import TrainResult
    from mltool.jobs.train.several_targets import TrainingOfEach
    from mltool.jobs.train.supervised import Training
    from mltool.jobs.train.unsupervised import Discovery, DiscoveryResult
    from mltool.scoring.requirements import SeveralResults

AnyTrainResult: TypeAlias = "TrainResult | DiscoveryResult | SeveralResults"


def train(options: TrainOptions, run: Run) -> JobOutcome[AnyTrainResult]:
    """Learn a model from every row, and save it unless a requirement fails."""
    source = options.validation
    training = _training_for(
        options, None if source is None else table_opener(source, options.reading, run, once=False)
    )
    outputs = checked_outputs(options)
    table = open_table(options.data, options.reading, run)
    model, result, data_checksum = run.delegate(lambda: training.run(table, run))
    stored = StoredModel(model, Provenance.of(options, data_checksum))
    failure = failure_of(result.requirements)
    if "output" in outputs and not failure:
        stored.save(outputs["output"])
    return JobOutcome(result, model=stored, failure=failure)


def _training_for(
    options: TrainOptions, validation: Callable[[Schema], Table] | None
) -> "Training | TrainingOfEach | Discovery":
    """Each kind is imported only when it is needed, and checks the options before any row is read."""
    learner, targets = load(options.algorithm, Learner), options.learning.target
    is_supervised = targets and any(Task(task).has_target for task in learner.tasks)
    if issubclass(learner, UnsupervisedLearner) and not is_supervised:
        from mltool.jobs.train.unsupervised import Discovery

        return Discovery(options, validation)
    if not targets:
        raise UsageError(
            f"name the column to predict with {option('target', 'COL')}, "
            f"or choose an algorithm that needs none: {option('algorithm', 'kmeans')}"
        )
    if len(targets) > 1 or "," in targets[0]:
        from mltool.jobs.train.several_targets import TrainingOfEach

        return TrainingOfEach(options, validation)
    from mltool.jobs.train.supervised import Training

    return Training(options, validation)
