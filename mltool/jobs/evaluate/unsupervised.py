"""`evaluate` for a model with no target: how well it fits a table, and how far it agrees with a label column."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mltool.columns.target import Target, TargetOptions, infer_target, relabelled
from mltool.core.arrays import Floats, Ints
from mltool.core.errors import DataError, UsageError, counted, listed, quoted
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.interfaces.dataset import Column, Dataset, Task
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.evaluate import EvaluateOptions
from mltool.runtime.run import Run
from mltool.scoring.assessment import defined
from mltool.scoring.batches import read_batches
from mltool.scoring.requirements import RequirementOutcome, Requirements
from mltool.scoring.unsupervised import (
    BatchOutputs,
    UnsupervisedAssessment,
    UnsupervisedScorer,
    batch_outputs,
    intervals_of,
)
from mltool.tables.batch import Batch
from mltool.tables.cells.categories import infer_categories
from mltool.tables.cells.cells import Cells
from mltool.tables.concatenation import concatenated_cells
from mltool.tables.table import Table
from mltool.validation import metrics, unsupervised_metrics

MAX_PAIRWISE_ROWS = 10_000  # For the silhouette and the stress, which compare every pair of rows.
AGREEMENT_METRICS = {
    Task.CLUSTERING: ("adjusted_rand", "mutual_information", "purity"),
    Task.ANOMALY: ("auc", "average_precision", "precision", "recall", "f1"),
}
METRIC_DEFINITIONS = metrics.METRICS[Task.CLASSIFICATION] | unsupervised_metrics.METRICS


class Crosstab(Struct, frozen=True):
    """The contingency table of labels and predictions."""

    labels: list[str]
    predictions: list[int]  # Cluster numbers, or 0 and 1 for the anomaly flag.
    counts: list[list[int]]  # A row for each label.


class UnsupervisedEvaluateResult(Struct, frozen=True):
    """The report of `evaluate` for a model with no target. Its attributes are the JSON report's keys."""

    task: Task
    target: str | None  # The label column.
    positive: str | None  # The label of anomalies.
    assessment: UnsupervisedAssessment
    confusion: Crosstab | None
    requirements: list[RequirementOutcome]


class AppliedModel(NamedTuple):
    """A model's outputs on a table, ready to be scored."""

    scorer: UnsupervisedScorer
    label_cells: list[Cells]  # Each batch's, if a label column was named.


class _Agreement(NamedTuple):
    """How far the clusters or the anomalies agree with the labels."""

    assessment: UnsupervisedAssessment
    crosstab: Crosstab | None = None
    positive: str | None = None


def evaluate_unsupervised(
    model: UnsupervisedModel, table: Table, options: EvaluateOptions, run: Run
) -> UnsupervisedEvaluateResult:
    """Score the model on the table, and against the label column that the `target` option names, if any."""
    requirements = Requirements(options.require)
    _check_options(options, requirements, model)
    label_column = options.target and table.column(options.target)
    if label_column and matching_name(label_column, model.schema.features):
        run.listener.warn(
            f"the model learned from {quoted(label_column)}, which flatters the agreement. "
            f"Train with {option('ignore')}."
        )
    scorer, label_cells = apply_to_table(model, table, run, label_column)
    assessment = scorer.assess(model.learner.metrics, intervals=True)
    agreement = None
    if label_column:
        labels = relabelled(concatenated_cells(label_cells), table.options.relabel, run.listener)
        agreement = _agreement(model.task, scorer.outputs, labels, run, positive=options.positive)
        assessment = _merged(assessment, agreement.assessment)
    return UnsupervisedEvaluateResult(
        task=model.task,
        target=label_column,
        positive=agreement.positive if agreement else None,
        assessment=assessment,
        confusion=agreement.crosstab if agreement else None,
        requirements=requirements.judge({**assessment.metrics, "rows": assessment.rows}),
    )


def _check_options(options: EvaluateOptions, requirements: Requirements, model: UnsupervisedModel) -> None:
    if options.target and model.task not in AGREEMENT_METRICS:
        raise UsageError(f"{option('target')} compares clusters or anomalies with labels, and this model gives neither")
    if options.positive is not None and not (options.target and model.task == Task.ANOMALY):
        raise UsageError(
            f"{option('positive')} names the label of anomalies, so it needs such a model and {option('target', 'COL')}"
        )
    agreement_metrics = AGREEMENT_METRICS[model.task] if options.target else ()
    requirements.check_names([*model.learner.metrics, *agreement_metrics, "rows"])


def apply_to_table(model: UnsupervisedModel, table: Table, run: Run, label_column: str | None = None) -> AppliedModel:
    """Apply the model to a table, batch by batch, and keep the cells of any label column."""
    kept = [label_column] if label_column else []
    label_cells = []

    def apply(batch: Batch, columns: list[Column]) -> tuple[BatchOutputs, list[Cells]]:
        outputs = batch_outputs(model, Dataset.unlabelled(columns, len(batch)))
        return outputs, [table.cells(batch, name) for name in kept]

    def all_outputs() -> Iterator[BatchOutputs]:
        for outputs, cells in read_batches(model, table, apply, run, as_typed=kept):
            label_cells.extend(cells)
            yield outputs

    scorer = UnsupervisedScorer(model.task, all_outputs(), MAX_PAIRWISE_ROWS, run)
    if not len(scorer.outputs):
        raise DataError(f"{table.label} has no rows")
    return AppliedModel(scorer, label_cells)


def _agreement(task: Task, outputs: Floats, labels: Cells, run: Run, *, positive: str | None) -> _Agreement:
    """Score the outputs against the labels. The baseline has one cluster, or flags no row."""
    names = AGREEMENT_METRICS[task]
    if len(infer_categories(labels)[0].categories) < 2:
        return _Agreement(_all_undefined(names, f"{quoted(labels.name)} has fewer than two labels in these rows"))
    target, truth = infer_target(labels, None, {}, TargetOptions(task=Task.CLASSIFICATION, positive=positive))
    if len(unlabelled := np.flatnonzero(np.isnan(truth.y))):
        run.listener.warn(f"the agreement leaves out {counted(len(unlabelled), 'row')} with no {quoted(labels.name)}")
    y = np.delete(truth.y, unlabelled).astype(np.int64)
    outputs = np.delete(outputs, unlabelled, axis=0)

    measure = _measure(task, target, y, outputs)
    values = metrics.point_estimates(measure, len(y))
    baseline = metrics.point_estimates(_measure(task, target, y, np.zeros_like(outputs)), len(y))
    scores = defined({name: values[name] for name in names})
    intervals = intervals_of(measure, len(y), run)
    if task == Task.CLUSTERING:
        intervals = {name: _centred(intervals[name], values[name], name) for name in names}
    assessment = UnsupervisedAssessment(
        rows=len(y),
        paired_rows=len(y),
        metrics=scores,
        baseline=defined({name: baseline[name] for name in names}),
        undefined={name: METRIC_DEFINITIONS[name].undefined_when for name in names if scores[name] is None},
        intervals={name: None if scores[name] is None else intervals[name] for name in names},
    )
    if task == Task.CLUSTERING:
        return _Agreement(assessment, _crosstab(target.labels, y, outputs[:, 0].astype(np.int64)))
    _, flags = outputs.T
    return _Agreement(assessment, _crosstab(target.labels, y, flags.astype(np.int64)), target.positive)


def _all_undefined(names: tuple[str, ...], why: str) -> UnsupervisedAssessment:
    return UnsupervisedAssessment(
        rows=0,
        paired_rows=0,
        metrics=dict.fromkeys(names),
        baseline=dict.fromkeys(names),
        undefined=dict.fromkeys(names, why),
        intervals=dict.fromkeys(names),
    )


def _centred(interval: tuple[float, float], value: float, metric: str) -> tuple[float, float]:
    """Centre a bootstrap interval on the value: a row that is drawn twice agrees with itself, which shifts it up."""
    low, high = interval
    half_width = (high - low) / 2
    minimum = -1 if metric == "adjusted_rand" else 0
    return max(value - half_width, minimum), min(value + half_width, 1.0)


def _measure(task: Task, target: Target, y: Ints, outputs: Floats) -> metrics.Measure:
    if task == Task.CLUSTERING:
        return unsupervised_metrics.agreement_measure(y, outputs[:, 0].astype(np.int64))
    if target.positive is None:
        raise DataError(
            f"anomalies are compared with two labels, but there are {listed(target.labels)}. Use {option('relabel')}."
        )
    scores, flags = outputs.T
    is_anomaly = (y == target.positive_class).astype(np.int64)
    probabilities = np.column_stack([1 - scores, scores])
    return metrics.classification_measure(is_anomaly, probabilities, flags.astype(np.int64), positive=1)


def _crosstab(labels: list[str], y: Ints, predictions: Ints) -> Crosstab:
    distinct, columns = np.unique(predictions, return_inverse=True)
    counts = np.bincount(y * len(distinct) + columns, minlength=len(labels) * len(distinct))
    return Crosstab(labels, distinct.tolist(), counts.reshape(len(labels), -1).tolist())


def _merged(assessment: UnsupervisedAssessment, more: UnsupervisedAssessment) -> UnsupervisedAssessment:
    return replace(
        assessment,
        metrics=assessment.metrics | more.metrics,
        baseline=assessment.baseline | more.baseline,
        undefined=assessment.undefined | more.undefined,
        intervals=assessment.intervals | more.intervals,
    )
