"""`explain`: what a model relies on, and how."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from mltool.algorithms.registry import name_of
from mltool.core.arrays import low_discrepancy
from mltool.core.errors import DataError, UsageError, counted, listed, quoted, suggestion
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.inspection.partial_dependence import PartialDependence, partial_dependence
from mltool.inspection.permutation_importance import (
    MAX_IMPORTANCE_ROWS,
    FeatureImportance,
    permutation_importance,
    prediction_sensitivity,
)
from mltool.interfaces.dataset import Column, Dataset, concatenated_datasets
from mltool.interfaces.learner import ReportTable
from mltool.jobs.files import open_table
from mltool.jobs.outcome import JobOutcome
from mltool.modelfile.fingerprint import row_hashes
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.synthetic import synthetic_rows
from mltool.modelfile.trained import TrainedModel
from mltool.options.explain import ExplainOptions
from mltool.runtime.run import Run
from mltool.scoring.batches import read_batches
from mltool.tables.batch import Batch
from mltool.tables.table import Table

MADE_UP_ROWS = 1000
LEADING = 4


class Explanation(Struct, frozen=True):
    algorithm: str
    target: str
    labels: list[str]
    rows: int | None  # In DATA.
    measure: Literal["log_loss", "rmse", "movement"]  # What an importance is a rise in.
    importance: list[FeatureImportance]
    effects: list[PartialDependence]
    report_tables: list[ReportTable]


def _model_to_explain(model: TrainedModel | MultiTargetModel, target: str | None) -> SupervisedModel:
    if not isinstance(model, SupervisedModel | MultiTargetModel):
        raise UsageError("explain needs a model that was trained with a target. Try `mltool inspect MODEL`.")
    models = {one.target.name: one for one in (model.models if isinstance(model, MultiTargetModel) else [model])}
    if target is None and isinstance(model, SupervisedModel):
        return model
    if name := matching_name(target or "", models):
        return models[name]
    raise UsageError(f"this model predicts {listed(models)}. Name one with {option('target')}.")


def explain(options: ExplainOptions, run: Run) -> JobOutcome[Explanation]:
    """Measure feature importance, and partial dependence on the named columns or else on the most important."""
    model = _model_to_explain(StoredModel.read(options.model).trained(), options.target)
    source = options.data
    table = None if source is None else open_table(source, options.reading, run, once=True, like=model.schema.file)
    return JobOutcome(_explanation(model, table, options.features, options.top, run))


def _explanation(
    model: SupervisedModel, table: Table | None, names: Sequence[str], top: int | None, run: Run
) -> Explanation:
    if top is not None and (top < 0 or names):
        raise UsageError(
            f"{option('top')} takes a number of columns, from 0 up, and cannot go with {option('features')}"
        )
    names, target = [_feature(model, name) for name in names], model.target
    data, rows = read_sample(model, table, run) if table else (synthetic_rows(model, MADE_UP_ROWS, run), None)
    has_answers = table is not None and _has_answers(model, data, table, run)
    importance = (permutation_importance if has_answers else prediction_sensitivity)(model, data, run)
    leading = [one.name for one in importance if one.value > 0][: LEADING if top is None else top]
    report_tables = model.report_tables or model.fitted.describe(
        synthetic_rows(model, MADE_UP_ROWS, run), target.labels
    )
    return Explanation(
        algorithm=name_of(model.fitted.learner),
        target=target.name,
        labels=target.labels,
        rows=rows,
        measure="movement" if not has_answers else "log_loss" if target.labels else "rmse",
        importance=importance,
        effects=[partial_dependence(model, data, name, run) for name in names or leading],
        report_tables=[report_table for report_table in report_tables if report_table.key != "importance"],
    )


def _feature(model: SupervisedModel, name: str) -> str:
    if found := matching_name(name, model.schema.features):
        return found
    raise DataError(f"the model has no feature {quoted(name)}. {suggestion(name, model.schema.features)}")


def read_sample(model: SupervisedModel, table: Table, run: Run) -> tuple[Dataset, int]:
    """Rows spread over the table, in bounded memory, and how many it has."""
    target, name = model.target, table.find(model.target.name)

    def read(batch: Batch, columns: list[Column]) -> Dataset:
        if not name:
            return Dataset(columns, np.full(len(batch), np.nan), len(target.labels))
        truth = target.read(table.cells(batch, name), table.options.relabel, run.listener, table.types.get(name))
        return Dataset(columns, truth.y, len(target.labels))

    kept, lots, rows, unseen = list[Dataset](), np.empty(0), 0, 0
    for part in read_batches(model, table, read, run):
        unseen += int((part.y >= (part.classes or np.inf)).sum())
        # Rows with a usable answer draw the lower lots.
        lots = np.append(lots, low_discrepancy(rows + np.arange(len(part))) + ~(part.y < (part.classes or np.inf)))
        lowest = np.sort(np.argsort(lots, kind="stable")[:MAX_IMPORTANCE_ROWS])
        kept, lots, rows = [concatenated_datasets([*kept, part]).take(lowest)], lots[lowest], rows + len(part)
    if not rows:
        raise DataError(f"{table.label} has no rows")
    if unseen and (kept[0].y < kept[0].classes).any():
        run.listener.warn(
            f"importance leaves out {counted(unseen, 'row')} whose {quoted(target.name)} the model never saw. "
            f"If that is another spelling, use {option('relabel')}."
        )
    return kept[0], rows


def _has_answers(model: SupervisedModel, data: Dataset, table: Table, run: Run) -> bool:
    if not (has_answers := bool((data.y < (data.classes or np.inf)).any())):
        tell = run.listener.note if np.isnan(data.y).all() else run.listener.warn
        tell(f"{table.label} has no {quoted(model.target.name)} that the model knows, so errors are not measured.")
    elif model.fingerprint.share_seen(row_hashes(data.columns, data.y)):
        run.listener.note("these rows trained the model, so a column that it only memorised looks important too.")
    return has_answers
