"""The final fit, beside the fits on folds that estimate how good it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from mltool.algorithms.fitting import Fitted, OutOfFold, cross_fit, fit
from mltool.core.arrays import Floats, sorted_distinct
from mltool.core.errors import DataError, UsageError
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.preparation.supervised import Prepared
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.scoring.assessment import Assessment, ScoredRows, assess
from mltool.validation import parts
from mltool.validation.folds import Fold, folds_holding_out, k_folds, max_fold_count

ESTIMATE_ROWS = 1000  # Held-out rows for an estimate that nobody gave folds for.
TIME_BLOCKS = 20


class ValidationScheme(NamedTuple):
    folds: list[Fold]
    description: str | None
    repeats: int = 1
    learners: Sequence[Learner] = ()  # For each fold, where it has settings of its own.
    is_own: bool = False  # The learner fits these folds by itself.


def _manner(dataset: Dataset) -> str:
    return ", forward in time" if dataset.times is not None else ", by group" if dataset.groups is not None else ""


def check_folds(count: int | None, repeats: int, time: str | None) -> None:
    if (count is not None and count < 2) or repeats < 1:
        raise UsageError(f"{option('cv')} takes at least 2 folds, and {option('repeats')} at least 1")
    if repeats > 1 and (not count or time):
        raise UsageError(
            f"{option('repeats')} needs {option('cv')}, and cannot reshuffle folds that follow {option('time')}"
        )


def cross_validation(dataset: Dataset, count: int, repeats: int, run: Run) -> ValidationScheme:
    if count > (most := max_fold_count(dataset)):
        raise DataError(f"{option('cv', count)} is too many: this table allows {most} folds{_manner(dataset)}")
    folds = [fold for repeat in range(repeats) for fold in k_folds(dataset, count, run.child(f"folds {repeat}"))]
    again = f", repeated {repeats} times" if repeats > 1 else ""
    return ValidationScheme(folds, f"{count}-fold cross-validation{_manner(dataset)}{again}", repeats)


def requested_folds(prepared: Prepared, count: int, repeats: int, run: Run) -> ValidationScheme:
    """`--cv` and `--repeats`, cut down to what inferred groups or times allow, since an inference stops no run."""
    dataset = prepared.dataset
    if prepared.holdout.is_inferred and count <= len(dataset):
        count, repeats = min(count, max_fold_count(dataset)), repeats if dataset.times is None else 1
    return cross_validation(dataset, count, repeats, run)


def cheapest_estimate(dataset: Dataset, run: Run, wanted_rows: int = ESTIMATE_ROWS) -> ValidationScheme:
    return described(folds_holding_out(dataset, wanted_rows, run.child("folds 0")), dataset)


def described(folds: list[Fold], dataset: Dataset) -> ValidationScheme:
    if not folds:
        raise DataError(f"no rows can be held out{_manner(dataset)}: they all belong together")
    rows = sum(len(fold.held_out) for fold in folds)
    name = f"{len(folds)}-fold cross-validation" if rows == len(dataset) else f"{rows:,} held-out rows"
    return ValidationScheme(folds, name + _manner(dataset))


def held_out_rows(prepared: Prepared, results: Sequence[OutOfFold], repeats: int = 1) -> ScoredRows:
    """Predictions for rows of the training table by models that did not learn from them."""
    dataset, rows = prepared.dataset, spill.concatenate([result.rows for result in results])
    predictions = prepared.target.inverse_transform_y(spill.concatenate([result.predictions for result in results]))
    groups = rows if repeats > 1 else None  # A row that was held out more than once counts once.
    if dataset.times is not None:  # Neighbours in time err alike, so intervals resample stretches (Carlstein, 1986).
        stretches = parts.by_time(dataset.times[rows], [1] * TIME_BLOCKS)
        groups = stretches if len(sorted_distinct(stretches)) >= TIME_BLOCKS / 2 else None
    elif dataset.groups is not None:
        groups = dataset.groups[rows]
    return prepared.scored(rows, predictions, groups)


def fit_and_hold_out(
    learner: Learner, prepared: Prepared, scheme: ValidationScheme, run: Run
) -> tuple[Fitted, ScoredRows | None]:
    dataset, folds = prepared.dataset, [] if scheme.is_own else scheme.folds

    def job(index: int | None, part: Run) -> Any:
        if index is None:  # The final model has the user's own seed, so it is the same with any scheme or none.
            return fit(learner, dataset, replace(part, seed=run.seed))
        return cross_fit(scheme.learners[index] if scheme.learners else learner, dataset, [folds[index]], part)

    fitted, *results = run.each(job, [None, *range(len(folds))])
    results = [fitted.trials] if scheme.is_own else results
    return fitted, held_out_rows(prepared, results, scheme.repeats) if results else None


def estimate(
    prepared: Prepared, held: ScoredRows, scheme: ValidationScheme, threshold: float | Floats | None, run: Run
) -> Assessment:
    found = assess(prepared.target, held, run, threshold=threshold, has_leaks=bool(prepared.leaks))
    return replace(found, rows=len(held) // scheme.repeats)
