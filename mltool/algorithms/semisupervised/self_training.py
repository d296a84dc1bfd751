from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mltool.algorithms.ensembles.members import member
from mltool.algorithms.fitting import Fitted, fit, with_chosen_hyperparameters
from mltool.algorithms.losses import predictions
from mltool.core.arrays import Floats, spread_sample
from mltool.core.errors import UsageError
from mltool.encoders.passthrough import PassthroughEncoder
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.dataset import Dataset, Task
from mltool.interfaces.learner import Encoded, Learner, Model, ReportTable
from mltool.runtime.run import Run

SAMPLE_ROWS = 2000


class SelfTaught(Model, frozen=True):
    member: Fitted
    softening: float  # The power to which the member's probabilities are raised.
    adopted: list[int]  # The rows that each round labelled.

    def predict(self, x: Dataset) -> Floats:
        return _softened(self.member.predict(x), self.softening)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        rows = [{"round": done + 1, "rows_labelled": count} for done, count in enumerate(self.adopted)]
        return [ReportTable("rounds", "Rows that it labelled for itself", rows), *self.member.describe(dataset, labels)]


class SelfTraining(Learner, frozen=True):
    """A classifier labels the rows that it is surest of, and learns again from those too (Yarowsky, 1995)."""

    tasks = {Task.CLASSIFICATION}
    encoder = PassthroughEncoder
    uses_unlabelled = True

    member: Annotated[str, Meta(description="The classifier: any algorithm's name")] = "logistic"
    confidence: Annotated[
        float, Meta(ge=0, lt=1, description="The probability above which a row takes its label"), Tune(0.6, 0.99)
    ] = 0.9
    rounds: Annotated[int, Meta(ge=0, le=1000, description="The most times that it learns again")] = 10

    def __post_init__(self) -> None:
        self._member()

    def fit(self, data: Encoded[Dataset], run: Run) -> SelfTaught:
        y, adopted = data.y.copy(), list[int]()
        part, labelled = run.child("member", 1 / (self.rounds + 2)), data.x.take(np.flatnonzero(~np.isnan(y)))
        # Its choices are made on true labels alone, since it would always agree with its own.
        learner = with_chosen_hyperparameters(self._member(), labelled, part.within(0.3))
        first = fitted = fit(learner, labelled, part.within(0.5))
        while len(adopted) < self.rounds and len(waiting := np.flatnonzero(np.isnan(y))) and not run.is_late:
            chances = fitted.predict(data.x.take(waiting), run)
            if not (is_sure := chances.max(axis=1) > self.confidence).any():
                break
            y[waiting[is_sure]] = chances[is_sure].argmax(axis=1)
            adopted.append(int(is_sure.sum()))
            again = fit(learner, replace(data.x, y=y).take(np.flatnonzero(~np.isnan(y))), part)
            fitted = fitted if run.is_late else again  # A fit that was cut short may be worse than the last.
        if fitted is first:
            return SelfTaught(fitted, 1.0, [])
        unlabelled = np.flatnonzero(np.isnan(data.y))
        sample = data.x.take(unlabelled[spread_sample(len(unlabelled), SAMPLE_ROWS)])
        return SelfTaught(fitted, _softening(fitted.predict(sample, run), first.predict(sample, run)), adopted)

    def _member(self) -> Learner:
        learner = member(self.member, None)
        if Task.CLASSIFICATION not in learner.tasks or learner.uses_unlabelled:
            raise UsageError(f"self-training needs a classifier of labelled rows as its member, not {self.member}")
        return learner


def _softened(chances: Floats, power: float) -> Floats:
    return predictions("logit", power * np.log(np.maximum(chances, 1e-300)).T)


def _softening(last: Floats, first: Floats) -> float:
    """Its own labels are no evidence, so the last model is made as unsure, on average, as the first was."""
    low, high = 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (low, middle) if _softened(last, middle).max(1).mean() > first.max(1).mean() else (middle, high)
    return high
