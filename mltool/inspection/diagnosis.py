"""Whether a model over-fits or under-fits, and what to try next. `--diagnose` adds experiments that show why."""

from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import fields, replace

from mltool.algorithms.fitting import SelfScoring, fit
from mltool.algorithms.registry import name_of
from mltool.core.arrays import Floats, spread_sample
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Learner
from mltool.runtime.run import Goal, Run
from mltool.scoring.assessment import Assessment, Scores
from mltool.validation.folds import Fold, bootstrap_sample, enough_folds, subsample
from mltool.validation.held_out_loss import held_out_loss

Fit: TypeAlias = Literal["no-signal", "over-fitting", "under-fitting", "balanced"]

CURVE_SHARES = (0.1, 0.2, 0.4, 0.7, 1.0)
CURVE_ROWS = 500  # Held out.
FEWEST_CURVE_ROWS = 10
BOOTSTRAP_FITS = 10
MOST_SCORED_ROWS = 10_000
# Settings that restrain a model as they rise, and those that free it.
_RESTRAINING = ("penalty", "min_leaf", "pruning", "neighbours", "dropout", "weight_decay")
_FREEING = ("leaves", "depth", "degree", "cost")


class CurvePoint(Struct, frozen=True):
    rows: int
    training: float
    held_out: float


class Decomposition(Struct, frozen=True):
    """The mean held-out loss of fits to resampled rows, in two parts (Heskes, 1998)."""

    fits: int
    bias: float  # The loss of their consensus, which includes the noise that no model can remove.
    variance: float


class Diagnosis(Struct, frozen=True):
    fit: Fit
    loss: str
    training: float
    held_out: float
    advice: list[str]
    learning_curve: list[CurvePoint] = []
    bias_variance: Decomposition | None = None


def diagnosis_of(
    learner: Learner, is_tuned: bool, found: Assessment, seen: Scores, seen_baseline: Scores
) -> Diagnosis | None:
    loss = "log_loss" if found.confusion else learner.regression_loss.metric if learner.regression_loss else "mse"
    training, held_out = seen[loss], found.metrics[loss]
    if training is None or held_out is None or not (seen_baseline[loss] and found.baseline[loss]):
        return None
    # Each as a share of what guessing loses on the same rows.
    inside, outside = training / (seen_baseline[loss] or 1), held_out / (found.baseline[loss] or 1)
    verdict: Fit = "balanced"
    if isinstance(learner, SelfScoring):  # It weighed stiff models against free ones, and kept what did best.
        verdict = "balanced" if found.verdict == "better" else "no-signal"
    elif inside < 0.7 * outside and outside - inside > 0.03:
        verdict = "over-fitting"
    elif found.verdict != "better":
        verdict = "no-signal"
    elif inside > 0.9 * outside and outside > 0.4:
        verdict = "under-fitting"
    return Diagnosis(verdict, loss, training, held_out, _advice(learner, is_tuned, verdict))


def _advice(learner: Learner, is_tuned: bool, verdict: Fit) -> list[str]:
    own = [] if is_tuned else [field.name for field in fields(learner)]
    raised, lowered = (_RESTRAINING, _FREEING) if verdict == "over-fitting" else (_FREEING, _RESTRAINING)
    turns = [f"a higher `-s {name}`" for name in raised if name in own]
    turns += [f"a lower `-s {name}`" for name in lowered if name in own]
    others = ["--time-limit 60"] if name_of(learner) == "auto" else [*["--tune"] * bool(own), "-a auto"]
    return {
        "no-signal": ["columns that bear on the target", "more rows"],
        "over-fitting": ["more rows", *turns[:2], *others],
        "under-fitting": ["more telling columns (--derive)", *turns[:2], *others],
        "balanced": others,
    }[verdict]


def learning_curve(learner: Learner, dataset: Dataset, folds: list[Fold], run: Run) -> list[CurvePoint]:
    """The losses after learning from more and more of each fold's rows."""

    goal = Goal(run.goal.loss.metric, loss=run.goal.loss) if run.goal.loss else Goal()

    def losses(job: tuple[float, Fold], own: Run) -> list[float]:
        rows = subsample(dataset.take(job[1].train), job[0], run)
        fitted = fit(learner, rows, own)
        scored = (_scored(rows), _scored(dataset.take(job[1].held_out)))
        return [len(rows), *(held_out_loss(one, fitted.predict(one, own), goal) for one in scored)]

    shares = [share for share in CURVE_SHARES if share * len(folds[0].train) >= FEWEST_CURVE_ROWS] or [1.0]
    results = np.array(run.each(losses, [(share, fold) for share in shares for fold in folds]))
    means = results.reshape(len(shares), len(folds), -1).mean(axis=1).tolist()
    return [CurvePoint(round(rows), training, held_out) for rows, training, held_out in means]


def bias_and_variance(learner: Learner, dataset: Dataset, fold: Fold, run: Run) -> Decomposition:
    rows, held_out = dataset.take(fold.train), _scored(dataset.take(fold.held_out))

    def predictions(_: int, own: Run) -> Floats:
        return fit(learner, bootstrap_sample(rows, 1.0, own), own).predict(held_out, own)

    said = np.array(run.each(predictions, range(BOOTSTRAP_FITS)))
    bias = held_out_loss(held_out, _consensus(said), Goal())
    total = float(np.mean([held_out_loss(held_out, one, Goal()) for one in said]))
    return Decomposition(BOOTSTRAP_FITS, bias, max(total - bias, 0.0))


def _consensus(said: Floats) -> Floats:
    """The mean, or for chances the geometric mean: with these, the rest of the loss does not depend on the truth."""
    if said.shape[2] == 1:
        return said.mean(axis=0)
    chances = np.exp(np.log(np.maximum(said, np.finfo(float).eps)).mean(axis=0))
    return chances / chances.sum(axis=1, keepdims=True)


def _scored(dataset: Dataset) -> Dataset:
    return dataset.take(spread_sample(len(dataset), MOST_SCORED_ROWS))


def with_experiments(diagnosis: Diagnosis, learner: Learner, dataset: Dataset, run: Run) -> Diagnosis:
    """Their losses are those that the learner sees, so with `--log-target` they are of the logarithm."""
    if not (folds := enough_folds(dataset, CURVE_ROWS, run.child("folds"))):
        return diagnosis
    curve = learning_curve(learner, dataset, folds, run.child("curve", 0.5).within(0.5))
    parts = bias_and_variance(learner, dataset, folds[-1], run.child("resampling", 0.5))
    return replace(diagnosis, learning_curve=curve, bias_variance=parts)
