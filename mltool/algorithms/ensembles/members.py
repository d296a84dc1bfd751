"""The learners inside an ensemble, and what they say of rows that they did not see."""

from functools import partial
from typing import Annotated, Any, TypeAlias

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
from mltool.validation.folds import Fold, enough_folds

BLENDING_ROWS = 10_000  # Held-out rows that are enough to blend on.
_HELP = "Learners, each NAME or NAME:SETTING=VALUE; auto is boosting, extra-trees and a linear one"
Members: TypeAlias = Annotated[list[str], Meta(min_length=1, max_length=50, description=_HELP)] | None


def member(text: str, task: str | None) -> Learner:
    """A learner as an ensemble or `compare` names it: `forest`, or `forest:trees=50:min_leaf=3`."""
    name, *settings = text.strip().lower().split(":")
    if not name or "=" in name or any("=" not in setting for setting in settings):
        raise UsageError(f"an algorithm is NAME or NAME:SETTING=VALUE:SETTING=VALUE, not {quoted(text)}")
    kind = load(name, Learner)
    if task and task not in kind.tasks:
        raise UsageError(f"{name} does not do {task}")
    return configured(kind, name, {key: value for key, _, value in (one.partition("=") for one in settings)})


def members(texts: list[str] | None, task: str) -> list[Learner]:
    usual = ["boosting", "extra-trees", "logistic" if task == "classification" else "ridge"]
    return [member(text, task) for text in texts or usual]


def any_keeps_constant_columns(texts: list[str] | None) -> bool:
    return any(member(text, None).keeps_constant_columns for text in texts or [])


def shared_loss(texts: list[str] | None) -> RegressionLoss | None:
    """The regression loss that all these learners are fitted to, if they agree."""
    losses = {member(text, None).regression_loss for text in texts or []}
    return losses.pop() if len(losses) == 1 else None


def titles_of(texts: list[str] | None) -> list[str]:
    """Each member's own settings, which tell apart two of one algorithm. Empty if none has any."""
    titles = [text.strip().partition(":")[2] for text in texts or []]
    return titles if any(titles) else []


def fit_members(texts: list[str] | None, dataset: Dataset, run: Run) -> tuple[list[Fitted], Dataset, list[Floats]]:
    """Each member fitted to every row; then some of the rows, and what each said of them when it had not seen them."""
    learners, folds = members(texts, dataset.task), enough_folds(dataset, BLENDING_ROWS, run.child("folds"))
    fitted, predictions = [], []
    for index, learner in enumerate(learners):
        own = run.child(index, 1 / len(learners)).within(1 / (len(learners) - index))
        learner = with_chosen_hyperparameters(learner, dataset, own.child("trials", 0.3).within(0.3))
        whole, *of_folds = own.child("fits", 0.7).each(partial(_fit_part, learner, dataset), [None, *folds])
        fitted.append(whole)
        predictions.append(spill.concatenate(of_folds) if folds else whole.predict(dataset))
    return fitted, dataset.take(spill.concatenate([fold.held_out for fold in folds])) if folds else dataset, predictions


def _fit_part(learner: Learner, dataset: Dataset, fold: Fold | None, run: Run) -> Any:
    """A fold's held-out predictions or, with none, the fit to every row."""
    return cross_fit(learner, dataset, [fold], run).predictions if fold else fit(learner, dataset, run)
