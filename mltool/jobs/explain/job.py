"""`explain`: what a model relies on (permutation feature importance), and how (partial dependence)."""

import numpy as np
from msgspec import Struct, field

from mltool.algorithms.registry import name_of
from mltool.core.errors import DataError, UsageError, listed, quoted, suggestion
from mltool.core.option_names import option
from mltool.core.text import matching_name
from mltool.inspection.partial_dependence import PartialDependence, partial_dependence
from mltool.inspection.permutation_importance import (
    FeatureImportance,
    importance_loss,
    permutation_importance,
    prediction_sensitivity,
)
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import ReportTable
from mltool.jobs.explain.sample import has_known_target, read_sample
from mltool.jobs.files import table_opener
from mltool.jobs.outcome import JobOutcome
from mltool.modelfile.fingerprint import row_hashes
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.synthetic import synthetic_rows
from mltool.modelfile.trained import TrainedModel
from mltool.options.explain import ExplainOptions
from mltool.runtime.run import Run
from mltool.tables.table import Table

SYNTHETIC_ROWS = 1000  # Drawn from the training profile, where no table is given.
DEFAULT_TOP = 4  # The most important features, whose partial dependence is shown unless others are named.


class ExplainResult(Struct, frozen=True):
    """The report of `explain`."""

    algorithm: str
    target: str
    labels: list[str]
    exposure: str | None  # With one, losses and predictions are of a rate.
    rows: int | None  # In the table, or None if the rows were synthetic.
    measure: str  # The loss that rises, or with no target "movement", the prediction's change.
    importance: list[FeatureImportance]
    partial_dependence: list[PartialDependence] = field(name="effects")
    report_tables: list[ReportTable]


def explain(options: ExplainOptions, run: Run) -> JobOutcome[ExplainResult]:
    """Measure feature importance, and partial dependence on the named columns or else on the most important."""
    model = _model_to_explain(StoredModel.read(options.model).trained(), options.target)
    table = None
    if options.data is not None:
        table = table_opener(options.data, options.reading, options.joins, run, once=True)(model.schema)
    if options.top is not None and (options.top < 0 or options.features):
        raise UsageError(
            f"{option('top')} takes a number of columns, from 0 up, and cannot go with {option('features')}"
        )
    features = [_feature_named(model, name) for name in options.features]

    if table is None:
        sample = synthetic_rows(model, SYNTHETIC_ROWS, run)
        table_rows = None
        has_target = False
    else:
        sample, table_rows = read_sample(model, table, run)
        has_target = bool(has_known_target(sample).any())
        _note_limits(model, sample, table, run)

    importance = (permutation_importance if has_target else prediction_sensitivity)(model, sample, run)
    if not features:
        top = DEFAULT_TOP if options.top is None else options.top
        features = [feature.name for feature in importance if feature.value > 0][:top]
    report_tables = _own_tables(model, run)
    result = ExplainResult(
        algorithm=name_of(model.fitted.learner),
        target=model.target.name,
        labels=model.target.labels,
        exposure=model.target.exposure.name if model.target.exposure else None,
        rows=table_rows,
        measure=importance_loss(model.target) if has_target else "movement",
        importance=importance,
        partial_dependence=[partial_dependence(model, sample, name, run) for name in features],
        report_tables=report_tables,
    )
    return JobOutcome(result)


def _model_to_explain(model: TrainedModel | MultiTargetModel, target: str | None) -> SupervisedModel:
    """Return the model itself, or of several targets the one that is named."""
    if not isinstance(model, SupervisedModel | MultiTargetModel):
        raise UsageError("explain needs a model that was trained with a target. Try `mltool inspect MODEL`.")
    if target is None and isinstance(model, SupervisedModel):
        return model
    models = model.models if isinstance(model, MultiTargetModel) else [model]
    by_target = {each.target.name: each for each in models}
    if name := matching_name(target or "", by_target):
        return by_target[name]
    raise UsageError(f"this model predicts {listed(by_target)}. Name one with {option('target')}.")


def _feature_named(model: SupervisedModel, name: str) -> str:
    if feature := matching_name(name, model.schema.features):
        return feature
    raise DataError(f"the model has no feature {quoted(name)}. {suggestion(name, model.schema.features)}")


def _note_limits(model: SupervisedModel, sample: Dataset, table: Table, run: Run) -> None:
    """Tell the user if these rows have no target to measure errors by, or are the training rows."""
    if not has_known_target(sample).any():
        tell = run.listener.note if np.isnan(sample.y).all() else run.listener.warn
        tell(f"{table.label} has no {quoted(model.target.name)} that the model knows, so errors are not measured.")
    elif model.fingerprint.share_seen(row_hashes(sample.columns, sample.y)):
        run.listener.note("these rows trained the model, so a column that it only memorised looks important too.")


def _own_tables(model: SupervisedModel, run: Run) -> list[ReportTable]:
    """Return the algorithm's own tables, such as its coefficients, but for its own measure of importance."""
    tables = model.report_tables
    if not tables:
        tables = model.fitted.describe(synthetic_rows(model, SYNTHETIC_ROWS, run), model.target.labels)
    return [table for table in tables if table.key != "importance"]
