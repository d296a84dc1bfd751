"""Self-training: a classifier learns again from its own confident predictions (pseudo-labels)."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from mltool.algorithms.ensembles.members import parse_learner
from mltool.algorithms.fitting import Fitted, fit, with_chosen_hyperparameters
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, systematic_sample
from mltool.core.errors import UsageError
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, FittedModel, Learner, ReportTable
from mltool.runtime.run import Run

SAMPLE_ROWS = 2000


class SelfTrainingModel(FittedModel, frozen=True):
    """A fitted self-training model: the last round's classifier, with temperature scaling."""

    member: Fitted
    inverse_temperature: float = field(name="softening")  # The power to which the member's probabilities are raised.
    pseudo_labelled: list[int] = field(name="adopted")  # How many rows each round labelled.

    def predict(self, x: Dataset) -> Floats:
        return _temperature_scaled(self.member.predict(x), self.inverse_temperature)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [{"round": done + 1, "rows_labelled": count} for done, count in enumerate(self.pseudo_labelled)]
        return [
            ReportTable("rounds", "Pseudo-labels: rows that it labelled for itself", rows),
            *self.member.describe(dataset, labels),
        ]


class SelfTraining(Learner, frozen=True):
    """A classifier labels the rows that it is surest of, and learns again from those too (Yarowsky, 1995)."""

    tasks = {Task.CLASSIFICATION}
    encoder = PassthroughEncoder
    uses_unlabelled = True

    member: Annotated[str, Meta(description="The base classifier: any algorithm's name")] = "logistic"
    confidence: Annotated[
        float, Meta(ge=0, lt=1, description="The probability above which a row is pseudo-labelled"), Tune(0.6, 0.99)
    ] = 0.9
    rounds: Annotated[int, Meta(ge=0, le=1000, description="The most times that it learns again")] = 10

    def __post_init__(self) -> None:
        self._member()

    def fit(self, data: Encoded[Dataset], run: Run) -> SelfTrainingModel:
        y = data.y.copy()
        pseudo_labelled = list[int]()
        member_run = run.child("member", 1 / (self.rounds + 2))
        labelled = data.x.take(np.flatnonzero(~np.isnan(y)))
        # Hyperparameters are selected on true labels alone, since it would always agree with its own.
        learner = with_chosen_hyperparameters(self._member(), labelled, member_run.within(0.3))
        first = fitted = fit(learner, labelled, member_run.within(0.5))
        while (
            len(pseudo_labelled) < self.rounds
            and len(waiting := np.flatnonzero(np.isnan(y)))
            and not run.is_past_deadline
        ):
            probabilities = fitted.predict(data.x.take(waiting), run)
            if not (is_confident := probabilities.max(axis=1) > self.confidence).any():
                break
            y[waiting[is_confident]] = probabilities[is_confident].argmax(axis=1)
            pseudo_labelled.append(int(is_confident.sum()))
            refitted = fit(learner, replace(data.x, y=y).take(np.flatnonzero(~np.isnan(y))), member_run)
            fitted = (
                fitted if run.is_past_deadline else refitted
            )  # A fit that was cut short may be worse than the last.
        if fitted is first:
            return SelfTrainingModel(fitted, 1.0, [])
        unlabelled = np.flatnonzero(np.isnan(data.y))
        sample = data.x.take(unlabelled[systematic_sample(len(unlabelled), SAMPLE_ROWS)])
        return SelfTrainingModel(
            fitted, _inverse_temperature(fitted.predict(sample, run), first.predict(sample, run)), pseudo_labelled
        )

    def _member(self) -> Learner:
        learner = parse_learner(self.member, None)
        if Task.CLASSIFICATION not in learner.tasks or learner.uses_unlabelled:
            raise UsageError(f"self-training needs a classifier of labelled rows as its member, not {self.member}")
        return learner


def _temperature_scaled(probabilities: Floats, inverse_temperature: float) -> Floats:
    """The probabilities after temperature scaling."""
    return predictions("logit", inverse_temperature * np.log(np.maximum(probabilities, 1e-300)).T)


def _inverse_temperature(last: Floats, first: Floats) -> float:
    """The inverse temperature at which the last model is as confident, on average, as the first. Found by bisection.

    Its own pseudo-labels are no evidence, so they must not make it surer.
    """
    low = 0.0
    high = 1.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (
            (low, middle) if _temperature_scaled(last, middle).max(1).mean() > first.max(1).mean() else (middle, high)
        )
    return high
