"""The choice between the workflows with a target and those without, which are imported only when needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from mltool.algorithms.registry import load
from mltool.core.errors import UsageError, quoted
from mltool.core.learner import Learner
from mltool.core.run import Run
from mltool.core.unsupervised import UnsupervisedLearner
from mltool.features.schema import Schema
from mltool.models.supervised import SupervisedModel
from mltool.models.unsupervised import UnsupervisedModel
from mltool.tables.table import Table
from mltool.workflows.evaluate import EvaluateResult, evaluate
from mltool.workflows.requirements import Requirements

if TYPE_CHECKING:
    from mltool.workflows.train import Training, TrainOptions
    from mltool.workflows.unsupervised.evaluate import StructureEvaluation
    from mltool.workflows.unsupervised.train import Discovery


class EvaluateOptions(Struct, frozen=True):
    requirements: Requirements
    threshold: float | None = None
    labels: str | None = None  # The column that a model with no target is compared with.
    positive: str | None = None


def training_for(options: "TrainOptions", validation: Callable[[Schema], Table] | None) -> "Training | Discovery":
    """An empty target means that none was named."""
    if issubclass(load(options.algorithm, Learner), UnsupervisedLearner):
        from mltool.workflows.unsupervised.train import Discovery

        return Discovery(options, validation)
    if not options.data.target:
        raise UsageError("name the column to predict with -t COL, or choose an algorithm that needs none: -a kmeans")
    from mltool.workflows.train import Training

    return Training(options, validation)


def evaluation_of(
    model: SupervisedModel | UnsupervisedModel, table: Table, options: EvaluateOptions, run: Run
) -> "EvaluateResult | StructureEvaluation":
    if isinstance(model, UnsupervisedModel):
        from mltool.workflows.unsupervised.evaluate import evaluate_structure

        thresholded = model.with_threshold(options.threshold)
        return evaluate_structure(thresholded, table, options.requirements, options.labels, options.positive, run)
    if options.positive is not None or (
        options.labels and table.column(options.labels) != table.find(model.target.name)
    ):
        raise UsageError(f"-t and --positive are for models with no target; this one has {quoted(model.target.name)}")
    return evaluate(model, table, options.requirements, options.threshold, run)
