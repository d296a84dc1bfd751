"""`evaluate` for a model with no target: how well it fits a table, and how far it agrees with a label column."""

from collections.abc import Iterator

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

PAIRED_ROWS = 10_000
LABEL_METRICS = {
    Task.CLUSTERING: ("adjusted_rand", "mutual_information", "purity"),
    Task.ANOMALY: ("auc", "average_precision", "precision", "recall", "f1"),
}
ABOUT = metrics.METRICS[Task.CLASSIFICATION] | unsupervised_metrics.METRICS


class Crosstab(Struct, frozen=True):
    labels: list[str]
    predictions: list[int]  # Cluster numbers, or 0 and 1 for the anomaly flag.
    counts: list[list[int]]  # A row for each label.


class StructureEvaluation(Struct, frozen=True):
    task: Task
    target: str | None  # The label column.
    positive: str | None
    assessment: UnsupervisedAssessment
    confusion: Crosstab | None
    requirements: list[RequirementOutcome]


def evaluate_structure(
    model: UnsupervisedModel,
    table: Table,
    requirements: Requirements,
    labels: str | None,
    positive: str | None,
    run: Run,
) -> StructureEvaluation:
    if labels and model.task not in LABEL_METRICS:
        raise UsageError(f"{option('target')} compares clusters or anomalies with labels, and this model gives neither")
    if positive is not None and not (labels and model.task == Task.ANOMALY):
        raise UsageError(
            f"{option('positive')} names the label of anomalies, so it needs such a model and {option('target', 'COL')}"
        )
    requirements.check_names([*model.learner.metrics, *(LABEL_METRICS[model.task] if labels else ()), "rows"])
    name = labels and table.column(labels)
    if name and matching_name(name, model.schema.features):
        run.listener.warn(
            f"the model learned from {quoted(name)}, which flatters the agreement. Train with {option('ignore')}."
        )
    survey, pieces = survey_table(model, table, run, name)
    found, crosstab = survey.assess(model.learner.metrics, intervals=True), None
    if name:
        cells = relabelled(concatenated_cells(pieces), table.options.relabel, run.listener)
        found, crosstab, positive = _with_agreement(found, model.task, survey.outputs, cells, positive, run)
    outcomes = requirements.judge({**found.metrics, "rows": found.rows})
    return StructureEvaluation(model.task, name, positive, found, crosstab, outcomes)


def survey_table(
    model: UnsupervisedModel, table: Table, run: Run, labels: str | None = None
) -> tuple[UnsupervisedScorer, list[Cells]]:
    pieces = []

    def look(batch: Batch, columns: list[Column]) -> tuple[BatchOutputs, list[Cells]]:
        return batch_outputs(model, Dataset.unlabelled(columns, len(batch))), [
            table.cells(batch, labels)
        ] if labels else []

    def observed() -> Iterator[BatchOutputs]:
        for found, cells in read_batches(model, table, look, run, as_typed=[labels] if labels else []):
            pieces.extend(cells)
            yield found

    survey = UnsupervisedScorer(model.task, observed(), PAIRED_ROWS, run)
    if not len(survey.outputs):
        raise DataError(f"{table.label} has no rows")
    return survey, pieces


def _with_agreement(
    found: UnsupervisedAssessment, task: Task, outputs: Floats, cells: Cells, positive: str | None, run: Run
) -> tuple[UnsupervisedAssessment, Crosstab | None, str | None]:
    names = LABEL_METRICS[task]
    if len(infer_categories(cells)[0].categories) < 2:
        nothing, why = dict.fromkeys(names), f"{quoted(cells.name)} has fewer than two labels in these rows"
        return (
            _joined(found, UnsupervisedAssessment(0, 0, nothing, nothing, dict.fromkeys(names, why), nothing)),
            None,
            None,
        )
    target, truth = infer_target(cells, None, {}, TargetOptions(Task.CLASSIFICATION, positive))
    if len(unlabelled := np.flatnonzero(np.isnan(truth.y))):
        run.listener.warn(f"the agreement leaves out {counted(len(unlabelled), 'row')} with no {quoted(cells.name)}")
    y, outputs = np.delete(truth.y, unlabelled).astype(np.int64), np.delete(outputs, unlabelled, axis=0)
    measure, idle = (_measure(task, target, y, said) for said in (outputs, np.zeros_like(outputs)))
    values, idle_values = (metrics.point_estimates(one, len(y)) for one in (measure, idle))
    scores, bounds = defined({name: values[name] for name in names}), intervals_of(measure, len(y), run)
    if not (is_anomaly := task == Task.ANOMALY):
        bounds = {name: _centred(bounds[name], values[name], -1 if name == "adjusted_rand" else 0) for name in names}
    agreement = UnsupervisedAssessment(
        len(y),
        len(y),
        scores,
        defined({name: idle_values[name] for name in names}),
        {name: ABOUT[name].undefined_when for name in names if scores[name] is None},
        {name: None if scores[name] is None else bounds[name] for name in names},
    )
    crosstab = _crosstab(target.labels, y, outputs[:, int(is_anomaly)].astype(np.int64))
    return _joined(found, agreement), crosstab, target.positive if is_anomaly else None


def _centred(bounds: tuple[float, float], value: float, least: float) -> tuple[float, float]:
    """A row that is drawn twice agrees with itself, so resampling gives the interval's width but not its place."""
    half = (bounds[1] - bounds[0]) / 2
    return max(value - half, least), min(value + half, 1.0)


def _measure(task: Task, target: Target, y: Ints, outputs: Floats) -> metrics.Measure:
    if task == Task.CLUSTERING:
        return unsupervised_metrics.agreement_measure(y, outputs[:, 0].astype(np.int64))
    if target.positive is None:
        raise DataError(
            f"anomalies are compared with two labels, but there are {listed(target.labels)}. Use {option('relabel')}."
        )
    scores, flags = outputs.T
    is_positive = (y == target.positive_class).astype(np.int64)
    return metrics.classification_measure(is_positive, np.column_stack([1 - scores, scores]), flags.astype(np.int64), 1)


def _crosstab(labels: list[str], y: Ints, predictions: Ints) -> Crosstab:
    said, columns = np.unique(predictions, return_inverse=True)
    counts = np.bincount(y * len(said) + columns, minlength=len(labels) * len(said))
    return Crosstab(labels, said.tolist(), counts.reshape(len(labels), -1).tolist())


def _joined(found: UnsupervisedAssessment, more: UnsupervisedAssessment) -> UnsupervisedAssessment:
    keys = ("metrics", "baseline", "undefined", "intervals")
    return replace(found, **{key: getattr(found, key) | getattr(more, key) for key in keys})
