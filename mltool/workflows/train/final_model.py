"""The model that is saved: a fit to every row, with its threshold, residuals, profile and held-out score."""

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted
from mltool.core.arrays import blocks
from mltool.core.learner import Learner
from mltool.core.run import Run
from mltool.models.fingerprint import Fingerprint, row_hashes
from mltool.models.profile import profile_of
from mltool.models.supervised import SupervisedModel
from mltool.tables.table import Table
from mltool.validation.thresholds import Rule
from mltool.workflows.shared.answers import read_answers
from mltool.workflows.shared.assessment import Assessment, assess
from mltool.workflows.shared.preparation import Prepared
from mltool.workflows.train.estimation import HeldOut, Scheme, estimate, fit_and_hold_out
from mltool.workflows.train.residuals import residuals_of
from mltool.workflows.train.thresholds import with_threshold


def assessed_model(
    learner: Learner,
    prepared: Prepared,
    scheme: Scheme,
    validation: Table | None,
    threshold: Rule | float | None,
    run: Run,
) -> tuple[SupervisedModel, Assessment | None]:
    """The folds of a scheme with no description give residuals, and no score."""
    fitted, held = fit_and_hold_out(learner, prepared, scheme, run)
    target, fair_thresholds = with_threshold(prepared.target, threshold, held, run)
    model, found = model_of(prepared._replace(target=target), fitted, run), None
    if validation:
        answers = read_answers(model, validation, run)
        answers.warn_if_seen(run)
        found = assess(target, answers.y, answers.predictions, run, None, answers.new_labels)
        model = replace(model, residuals=residuals_of(prepared, answers.y, answers.predictions))
    elif held := held or (fitted.trials and HeldOut.of(prepared, [fitted.trials])):
        model = replace(model, residuals=residuals_of(prepared, held.y, held.predictions))
        found = estimate(prepared, held, scheme, fair_thresholds, run) if scheme.description else None
    return replace(model, metrics=found.metrics if found else {}), found


def model_of(prepared: Prepared, fitted: Fitted, run: Run) -> SupervisedModel:
    dataset, seen = prepared.dataset, prepared.dataset.with_unlabelled()
    profile = list(run.for_cells(len(seen)).spread(profile_of, seen.columns))
    hashes = run.map(
        lambda rows: row_hashes(dataset.take(rows).columns, prepared.truth[rows]), blocks(len(dataset), 65_536)
    )
    fingerprint = Fingerprint.of(np.concatenate(list(hashes)))
    exhibits = fitted.describe(dataset, prepared.target.labels)
    if prepared.target.transform:
        exhibits[:1] = [replace(first, title=f"{first.title} (log target)") for first in exhibits[:1]]
    return SupervisedModel(
        len(seen), {}, prepared.schema, profile, fitted, prepared.target, fingerprint, None, exhibits
    )
