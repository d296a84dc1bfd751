"""The model that is saved: a fit to every row, with its threshold, residuals, profile and held-out score."""

from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.interfaces.learner import Learner
from mltool.jobs.train.estimation import ValidationScheme, estimate, fit_and_hold_out, held_out_rows
from mltool.jobs.train.residuals import residuals_of
from mltool.jobs.train.thresholds import with_threshold
from mltool.modelfile.fingerprint import Fingerprint
from mltool.modelfile.profile import profile_of
from mltool.modelfile.supervised import SupervisedModel
from mltool.preparation.supervised import Prepared
from mltool.runtime.run import Run
from mltool.scoring.assessment import Assessment, assess
from mltool.scoring.labelled_rows import predict_labelled_rows, weight_column_of
from mltool.tables.table import Table
from mltool.validation.thresholds import ThresholdRule


def assessed_model(
    learner: Learner,
    prepared: Prepared,
    scheme: ValidationScheme,
    validation: Table | None,
    threshold: ThresholdRule | float | None,
    run: Run,
) -> tuple[SupervisedModel, Assessment | None]:
    """The folds of a scheme with no description give residuals, and no score."""
    fitted, held = fit_and_hold_out(learner, prepared, scheme, run)
    target, fair_thresholds = with_threshold(prepared.target, threshold, held, run)
    model, found = model_of(prepared._replace(target=target), fitted, run), None
    if validation:
        answers = predict_labelled_rows(model, validation, run, weight=weight_column_of(model, validation, run))
        answers.warn_if_seen(run)
        found = assess(target, answers, run, new_labels=answers.new_labels, has_leaks=bool(prepared.leaks))
        model = replace(model, residuals=residuals_of(prepared, answers))
    elif held := held or (fitted.trials and held_out_rows(prepared, [fitted.trials])):
        model = replace(model, residuals=residuals_of(prepared, held))
        found = estimate(prepared, held, scheme, fair_thresholds, run) if scheme.description else None
    return replace(model, metrics=found.metrics if found else {}), found


def model_of(prepared: Prepared, fitted: Fitted, run: Run) -> SupervisedModel:
    dataset, seen = prepared.dataset, prepared.dataset.with_unlabelled()
    profile = list(run.for_cells(len(seen)).distributed_map(profile_of, seen.columns))
    holdout = prepared.holdout
    times = dataset.times if holdout.is_inferred else None
    report_tables = fitted.describe(dataset, prepared.target.labels)
    if prepared.target.transform:
        report_tables[:1] = [replace(first, title=f"{first.title} (log target)") for first in report_tables[:1]]
    return SupervisedModel(
        rows=len(seen),
        metrics={},
        schema=prepared.schema,
        profile=profile,
        fitted=fitted,
        target=prepared.target,
        fingerprint=Fingerprint.of(prepared.hashes),
        report_tables=report_tables,
        group_columns=holdout.columns if holdout.by in ("group", "entity") else [],
        entities=prepared.entities,
        time_column=None if times is None else holdout.columns[0],
        last_time=None if times is None else float(times.max()),
        weight_column=prepared.weight_column,
        leaks=prepared.leaks,
    )
