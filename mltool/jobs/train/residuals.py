"""The held-out misses that a regression model keeps for `predict --interval`, at the least cost."""

import numpy as np

from mltool.algorithms.fitting import Bagged
from mltool.algorithms.registry import entry_of, name_of
from mltool.core.arrays import systematic_sample
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.preparation.supervised import Prepared
from mltool.runtime.run import Run
from mltool.scoring.assessment import ScoredRows
from mltool.validation.folds import Fold, folds_holding_out, k_folds
from mltool.validation.prediction_intervals import Residuals

FEWEST_ROWS = 10
WANTED_ROWS = 400
MOST_ROWS = 4000
LINEAR_ROWS = 30_000  # More rows would hardly change a linear model's misses.
SMALL_ROWS = 500  # Below this, a fifth of the rows is much missed, and ten linear fits cost next to nothing.
QUICK_ROWS = 5000


def residual_folds(learner: Learner, dataset: Dataset, run: Run) -> list[Fold]:
    """Folds to fit only for their misses. A learner with trials or bags has misses of its own."""
    is_hurried = not getattr(learner, "early_stopping", True) and len(dataset) > QUICK_ROWS
    has_out_of_bag_estimate = (
        isinstance(learner, Bagged) and learner.has_out_of_bag_estimate and dataset.has_independent_rows
    )
    has_own = learner.needs_validation or has_out_of_bag_estimate
    if dataset.classes or has_own or is_hurried or len(dataset) < FEWEST_ROWS:
        return []
    is_linear = entry_of(name_of(learner)).family == "linear"
    if is_linear and max(len(dataset), len(dataset.columns)) < SMALL_ROWS:
        return k_folds(dataset, 10, run.child("misses"))
    sample = systematic_sample(len(dataset), LINEAR_ROWS if is_linear else len(dataset))
    rows, folds = (
        np.arange(len(dataset))[sample],
        folds_holding_out(dataset.take(sample), WANTED_ROWS, run.child("misses")),
    )
    return [Fold(rows[train], rows[held_out[systematic_sample(len(held_out), MOST_ROWS)]]) for train, held_out in folds]


def residuals_of(prepared: Prepared, held_out: ScoredRows) -> Residuals | None:
    """From the user's units to those that the model learned in, where misses of a logged target are ratios."""
    if prepared.target.labels:
        return None
    with np.errstate(all="ignore"):
        y, said = prepared.target.transform_y(held_out.y), prepared.target.transform_y(held_out.predictions[:, 0])
    usable = np.flatnonzero(np.isfinite(y - said))
    usable = usable[systematic_sample(len(usable), 100_000)]
    is_never_negative = prepared.target.transform != "log" and bool(prepared.truth.min() >= 0)
    weights = None if held_out.weights is None else held_out.weights[usable]
    return Residuals.of(y[usable], said[usable], is_never_negative, weights) if len(usable) else None
