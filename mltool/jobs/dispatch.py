"""The choice between the workflows with a target and those without, which are imported only when needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mltool.algorithms.registry import load
from mltool.algorithms.settings import configured
from mltool.columns.schema import Schema
from mltool.core.errors import UsageError, quoted
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Task
from mltool.interfaces.learner import Learner
from mltool.interfaces.unsupervised import UnsupervisedLearner
from mltool.modelfile.several import SeveralTargets
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.runtime.run import Run
from mltool.tables.table import Table

if TYPE_CHECKING:
    from mltool.jobs.evaluate.job import EvaluateOptions, EvaluateResult
    from mltool.jobs.several_targets import TrainingOfEach
    from mltool.jobs.train.job import Training, TrainOptions
    from mltool.jobs.unsupervised.evaluate import StructureEvaluation
    from mltool.jobs.unsupervised.train import Discovery
    from mltool.scoring.requirements import SeveralResults


def training_for(
    options: "TrainOptions", validation: Callable[[Schema], Table] | None
) -> "Training | TrainingOfEach | Discovery":
    """An empty target means that none was named."""
    learner = load(options.algorithm, Learner)
    keeps_constant_columns = configured(learner, options.algorithm, options.settings).keeps_constant_columns
    options = replace(options, data=options.data.keeping_constant_columns(keeps_constant_columns))
    is_supervised = options.data.target and any(Task(task).has_target for task in learner.tasks)
    if issubclass(learner, UnsupervisedLearner) and not is_supervised:
        from mltool.jobs.unsupervised.train import Discovery

        return Discovery(options, validation)
    if not options.data.target:
        raise UsageError("name the column to predict with -t COL, or choose an algorithm that needs none: -a kmeans")
    if "," in options.data.target or options.data.more_targets:
        from mltool.jobs.several_targets import TrainingOfEach

        return TrainingOfEach(options, validation)
    from mltool.jobs.train.job import Training

    return Training(options, validation)


def evaluation_of(
    model: SupervisedModel | UnsupervisedModel | SeveralTargets,
    open_table: Callable[[Schema], Table],
    options: "EvaluateOptions",
    run: Run,
) -> "EvaluateResult | StructureEvaluation | SeveralResults":
    if isinstance(model, SeveralTargets):
        from mltool.jobs.several_targets import evaluate_each

        return evaluate_each(model, open_table, options, run)
    if isinstance(model, UnsupervisedModel):
        from mltool.jobs.unsupervised.evaluate import evaluate_structure

        if (
            options.by
            or options.rivals
            or options.metric
            or options.needs_curve
            or options.weight
            or options.allow_leak
        ):
            raise UsageError(
                "--against, --promote, --by, --metric, --curve, --weight and --allow-leak need a model with a target"
            )
        thresholded, table = model.with_threshold(options.threshold), open_table(model.schema)
        return evaluate_structure(thresholded, table, options.requirements, options.labels, options.positive, run)
    if options.labels and not matching_name(options.labels, [model.target.name]):
        raise UsageError(f"-t is for models with no target; this one has {quoted(model.target.name)}")
    from mltool.jobs.evaluate.job import evaluate

    return evaluate(model, open_table, options, run)
