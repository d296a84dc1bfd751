"""The final fit, beside the fits on folds that estimate how good it is."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted, cross_fit, fit
from mltool.core.dataset import Dataset
from mltool.core.errors import DataError
from mltool.core.learner import Learner
from mltool.core.run import Run
from mltool.validation.folds import Fold, enough_folds, k_folds, most_folds
from mltool.workflows.assessment import Assessment, assess
from mltool.workflows.preparation import Prepared

ESTIMATE_ROWS = 1000  # Held-out rows for an estimate that nobody gave folds for.


class Scheme(NamedTuple):
    folds: list[Fold]
    description: str | None
    repeats: int = 1


def _manner(dataset: Dataset) -> str:
    return ", by group" if dataset.groups is not None else ", forward in time" if dataset.times is not None else ""


def cross_validation(dataset: Dataset, count: int, repeats: int, run: Run) -> Scheme:
    if count > (most := most_folds(dataset)):
        raise DataError(f"--cv {count} is too many: this table allows {most} folds{_manner(dataset)}")
    folds = [fold for repeat in range(repeats) for fold in k_folds(dataset, count, run.child(f"folds {repeat}"))]
    again = f", repeated {repeats} times" if repeats > 1 else ""
    return Scheme(folds, f"{count}-fold cross-validation{_manner(dataset)}{again}", repeats)


def cheapest_estimate(dataset: Dataset, run: Run) -> Scheme:
    folds = enough_folds(dataset, ESTIMATE_ROWS, run.child("folds 0"))
    if not folds:
        raise DataError(f"no rows can be held out{_manner(dataset)}: they all belong together")
    rows = sum(len(fold.held_out) for fold in folds)
    name = f"{len(folds)}-fold cross-validation" if rows == len(dataset) else f"{rows:,} held-out rows"
    return Scheme(folds, name + _manner(dataset))


def fit_and_estimate(
    learner: Learner, prepared: Prepared, scheme: Scheme, run: Run
) -> tuple[Fitted, Assessment | None]:
    dataset, target = prepared.dataset, prepared.target

    def job(fold: Fold | None, part: Run) -> Any:
        # The final model has the user's own seed, so it is the same with any scheme or none.
        return (
            cross_fit(learner, dataset, [fold], part) if fold else fit(learner, dataset, replace(part, seed=run.seed))
        )

    fitted, *results = run.each(job, [None, *scheme.folds])
    if not results:
        return fitted, None
    rows = np.concatenate([result.rows for result in results])
    predictions = target.from_model(np.concatenate([result.predictions for result in results]))
    units = dataset.groups[rows] if dataset.groups is not None else rows if scheme.repeats > 1 else None
    found = assess(target, prepared.truth[rows], predictions, run, units=units)
    return fitted, replace(found, rows=len(rows) // scheme.repeats)
