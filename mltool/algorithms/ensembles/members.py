"""The members of an ensemble: parsing them from text, fitting them, and their out-of-fold predictions."""

from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

from msgspec import Meta

from mltool.algorithms.fitting import Fitted, cross_fit, fit, with_chosen_hyperparameters
from mltool.algorithms.registry import load
from mltool.algorithms.settings import configured
from mltool.core.arrays import Floats
from mltool.core.errors import UsageError, quoted
from mltool.core.loss import RegressionLoss
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.runtime import spill
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, folds_holding_out

BLENDING_ROWS = 10_000  # Out-of-fold predictions that are enough to fit blend weights on.
_HELP = "Learners, each NAME or NAME:SETTING=VALUE; auto is boosting, extra-trees and a linear one"
Members: TypeAlias = Annotated[list[str], Meta(min_length=1, max_length=50, description=_HELP)] | None


def parse_learner(text: str, task: str | None) -> Learner:
    """Parse a learner as an ensemble or `compare` names it: `forest`, or `forest:trees=50:min_leaf=3`."""
    name, *settings = text.strip().lower().split(":")
    if not name or "=" in name or any("=" not in setting for setting in settings):
        raise UsageError(f"an algorithm is NAME or NAME:SETTING=VALUE:SETTING=VALUE, not {quoted(text)}")
    kind = load(name, Learner)
    if task and task not in kind.tasks:
        raise UsageError(f"{name} does not do {task}")
    return configured(kind, name, {key: value for key, _, value in (setting.partition("=") for setting in settings)})


def parse_members(texts: list[str] | None, task: str) -> list[Learner]:
    """Parse the `members` setting. With none, return the default members for the task."""
    defaults = ["boosting", "extra-trees", "logistic" if task == "classification" else "ridge"]
    return [parse_learner(text, task) for text in texts or defaults]


def any_keeps_constant_columns(texts: list[str] | None) -> bool:
    """Return whether any of these learners reads columns by position, and so needs the constant ones too."""
    return any(parse_learner(text, None).keeps_constant_columns for text in texts or [])


def shared_regression_loss(texts: list[str] | None) -> RegressionLoss | None:
    """Return the regression loss that all these learners are fitted to, if they agree."""
    losses = {parse_learner(text, None).regression_loss for text in texts or []}
    return losses.pop() if len(losses) == 1 else None


def titles_of(texts: list[str] | None) -> list[str]:
    """Return each member's settings as text, to tell apart two of one algorithm. Empty if none has any."""
    titles = [text.strip().partition(":")[2] for text in texts or []]
    return titles if any(titles) else []


class FittedMembers(NamedTuple):
    """An ensemble's members, and the out-of-fold predictions on which to learn how to combine them."""

    fits: list[Fitted]  # Each on every row.
    held_out: Dataset
    predictions: list[Floats]  # Each member's, for `held_out`.


def fit_members(texts: list[str] | None, dataset: Dataset, run: Run) -> FittedMembers:
    """Fit each member on all rows and on folds. A table too small for folds gets in-sample predictions."""
    learners = parse_members(texts, dataset.task)
    folds = folds_holding_out(dataset, BLENDING_ROWS, run.child("folds"))
    fits = []
    predictions = []
    for index, learner in enumerate(learners):
        member_run = run.child(index, 1 / len(learners)).within(1 / (len(learners) - index))
        learner = with_chosen_hyperparameters(learner, dataset, member_run.child("trials", 0.3).within(0.3))
        fit_part = partial(_fit_part, learner, dataset)
        full_fit, *fold_predictions = member_run.child("fits", 0.7).each(fit_part, [None, *folds])
        fits.append(full_fit)
        predictions.append(spill.concatenate(fold_predictions) if folds else full_fit.predict(dataset))
    held_out = dataset.take(spill.concatenate([fold.held_out for fold in folds])) if folds else dataset
    return FittedMembers(fits, held_out, predictions)


def _fit_part(learner: Learner, dataset: Dataset, fold: Fold | None, run: Run) -> Any:
    """Return a fold's held-out predictions or, with no fold, the fit on every row."""
    return cross_fit(learner, dataset, [fold], run).predictions if fold else fit(learner, dataset, run)
