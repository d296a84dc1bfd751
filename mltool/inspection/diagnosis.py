"""Whether a model over-fits or under-fits, and what to try next.

The `diagnose` option adds a learning curve and a bias-variance decomposition, which show why.
"""

from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import fields, replace

from mltool.algorithms.fitting import SelfScoring, fit
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats, systematic_sample
from mltool.core.option_names import option
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Goal, Run
from mltool.scoring.assessment import Assessment, Scores
from mltool.validation.folds import Fold, bootstrap_sample, folds_holding_out, subsample
from mltool.validation.held_out_loss import held_out_loss

FitVerdict: TypeAlias = Literal["no-signal", "over-fitting", "under-fitting", "balanced"]

CURVE_FRACTIONS = (0.1, 0.2, 0.4, 0.7, 1.0)
CURVE_ROWS = 500  # The held-out rows that a learning curve wants.
MIN_CURVE_ROWS = 10
BOOTSTRAP_FITS = 10
MAX_SCORED_ROWS = 10_000
# Hyperparameters that regularise a model as they rise, and those that add capacity.
_REGULARISING = ("penalty", "min_leaf", "pruning", "neighbours", "dropout", "weight_decay")
_ADDING_CAPACITY = ("leaves", "depth", "degree", "cost")


class CurvePoint(Struct, frozen=True):
    """One point of a learning curve: the training and held-out losses after fitting to this many rows."""

    rows: int
    training: float
    held_out: float


class BiasVariance(Struct, frozen=True):
    """The mean held-out loss of fits to bootstrap samples, split into bias and variance (Heskes, 1998)."""

    fits: int
    bias: float  # The loss of their average prediction, which includes the irreducible noise.
    variance: float


class Diagnosis(Struct, frozen=True):
    """A verdict on over- or under-fitting, the losses that it rests on, and what to try next."""

    fit: FitVerdict
    loss: str
    training: float
    held_out: float
    advice: list[str]
    learning_curve: list[CurvePoint] = []
    bias_variance: BiasVariance | None = None


def diagnose_fit(
    learner: Learner, is_tuned: bool, assessment: Assessment, training_scores: Scores, training_baseline: Scores
) -> Diagnosis | None:
    """Diagnose the fit from the training and held-out losses, or return None if either is undefined."""
    main = assessment.headline[0]  # Of a regression, the loss that it was fitted to.
    loss = "log_loss" if assessment.confusion else "mse" if main == "rmse" else main
    training = training_scores[loss]
    held_out = assessment.metrics[loss]
    if training is None or held_out is None or not (training_baseline[loss] and assessment.baseline[loss]):
        return None
    # Each relative to the baseline's loss on the same rows.
    relative_training = training / (training_baseline[loss] or 1)
    relative_held_out = held_out / (assessment.baseline[loss] or 1)
    verdict: FitVerdict = "balanced"
    if isinstance(learner, SelfScoring):  # It has already chosen its capacity on validation rows.
        verdict = "balanced" if assessment.verdict == "better" else "no-signal"
    elif relative_training < 0.7 * relative_held_out and relative_held_out - relative_training > 0.03:
        verdict = "over-fitting"
    elif assessment.verdict != "better":
        verdict = "no-signal"
    elif relative_training > 0.9 * relative_held_out and relative_held_out > 0.4:
        verdict = "under-fitting"
    return Diagnosis(
        fit=verdict, loss=loss, training=training, held_out=held_out, advice=_advice(learner, is_tuned, verdict)
    )


def _advice(learner: Learner, is_tuned: bool, verdict: FitVerdict) -> list[str]:
    """Return what to try next. Hyperparameters are named only if they were not tuned already."""
    hyperparameters = [] if is_tuned else [field.name for field in fields(learner)]
    raised, lowered = (
        (_REGULARISING, _ADDING_CAPACITY) if verdict == "over-fitting" else (_ADDING_CAPACITY, _REGULARISING)
    )
    adjustments = [f"a higher `{option('settings', name)}`" for name in raised if name in hyperparameters]
    adjustments += [
        f"a lower `{option('settings', name)}`"
        for name in lowered
        if name in hyperparameters and getattr(learner, name) != 0
    ]
    if name_of(learner) == "auto":
        searches = [option("time_limit", 60)]
    else:
        searches = [option("tune")] if hyperparameters else []
        searches.append(option("algorithm", "auto"))
    return {
        "no-signal": ["features that bear on the target", "more rows"],
        "over-fitting": ["more rows", *adjustments[:2], *searches],
        "under-fitting": [f"more informative features ({option('derive')})", *adjustments[:2], *searches],
        "balanced": searches,
    }[verdict]


def learning_curve(learner: Learner, dataset: Dataset, folds: list[Fold], run: Run) -> list[CurvePoint]:
    """Return the mean losses after fitting to larger and larger subsamples of each fold's training rows."""

    goal = Goal(run.goal.loss.metric, loss=run.goal.loss) if run.goal.loss else Goal()

    def losses(job: tuple[float, Fold], job_run: Run) -> list[float]:
        fraction, fold = job
        rows = subsample(dataset.take(fold.train), fraction, run)
        fitted = fit(learner, rows, job_run)
        scored = (_scoring_sample(rows), _scoring_sample(dataset.take(fold.held_out)))
        return [len(rows), *(held_out_loss(one, fitted.predict(one, job_run), goal) for one in scored)]

    fractions = [fraction for fraction in CURVE_FRACTIONS if fraction * len(folds[0].train) >= MIN_CURVE_ROWS] or [1.0]
    results = np.array(run.each(losses, [(fraction, fold) for fraction in fractions for fold in folds]))
    means = results.reshape(len(fractions), len(folds), -1).mean(axis=1).tolist()
    return [CurvePoint(round(rows), training, held_out) for rows, training, held_out in means]


def bias_and_variance(learner: Learner, dataset: Dataset, fold: Fold, run: Run) -> BiasVariance:
    """Decompose the loss on a fold's held-out rows, by fitting to bootstrap samples of its training rows."""
    rows = dataset.take(fold.train)
    held_out = _scoring_sample(dataset.take(fold.held_out))

    def bootstrap_predictions(_: int, job_run: Run) -> Floats:
        return fit(learner, bootstrap_sample(rows, 1.0, job_run), job_run).predict(held_out, job_run)

    predicted = np.array(run.each(bootstrap_predictions, range(BOOTSTRAP_FITS)))
    bias = held_out_loss(held_out, _average_prediction(predicted), Goal())
    total = float(np.mean([held_out_loss(held_out, one, Goal()) for one in predicted]))
    return BiasVariance(BOOTSTRAP_FITS, bias, max(total - bias, 0.0))


def _average_prediction(predicted: Floats) -> Floats:
    """Average the fits' predictions: by the mean, or for probabilities by the normalised geometric mean.

    With these averages, the rest of the loss (the variance) does not depend on the true values.
    """
    if predicted.shape[2] == 1:
        return predicted.mean(axis=0)
    probabilities = np.exp(np.log(np.maximum(predicted, np.finfo(float).eps)).mean(axis=0))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _scoring_sample(dataset: Dataset) -> Dataset:
    return dataset.take(systematic_sample(len(dataset), MAX_SCORED_ROWS))


def with_experiments(diagnosis: Diagnosis, learner: Learner, dataset: Dataset, run: Run) -> Diagnosis:
    """Return the diagnosis with a learning curve and a bias-variance decomposition.

    Their losses are those that the learner sees, so with the `log_target` option they are of the logarithm.
    """
    if not (folds := folds_holding_out(dataset, CURVE_ROWS, run.child("folds"))):
        return diagnosis
    curve = learning_curve(learner, dataset, folds, run.child("curve", 0.5).within(0.5))
    decomposition = bias_and_variance(learner, dataset, folds[-1], run.child("resampling", 0.5))
    return replace(diagnosis, learning_curve=curve, bias_variance=decomposition)
