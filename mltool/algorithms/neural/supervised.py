"""Networks that predict a target: the model, and its training with early stopping."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.neural.batches import Shuffled
from mltool.algorithms.neural.history import History
from mltool.algorithms.neural.layers.dense import Dense
from mltool.algorithms.neural.layers.layer import Random
from mltool.algorithms.neural.network import Network
from mltool.algorithms.neural.settings import Descending
from mltool.algorithms.neural.training import Objective, Plan, Trained, Verdict, train
from mltool.core.arrays import Array, Floats, Ints, spread_sample
from mltool.core.dataset import Dataset
from mltool.core.learner import Encoded, Exhibit, Model
from mltool.core.run import Run
from mltool.features.signals import Inputs, Signals
from mltool.validation.choosing import held_out_loss
from mltool.validation.folds import Fold, k_folds, most_folds

FEWEST_ROWS_TO_HOLD_OUT, MOST_JUDGED_ROWS = 20, 20_000
FINISH_EPOCHS, FINISH_PACE = 0.1, 0.15  # As shares of the best epoch and of the learning rate.


class Readout(Struct, frozen=True, forbid_unknown_fields=True):
    """From a network's scores to predictions. A numeric target is learned in standard deviations from its mean."""

    classes: int
    centre: float = 0
    scale: float = 1

    @classmethod
    def of(cls, dataset: Dataset) -> "Readout":
        return cls(dataset.classes) if dataset.classes else cls(0, float(dataset.y.mean()), float(dataset.y.std()) or 1)

    @property
    def loss(self) -> losses.Loss:
        return losses.LogLoss(self.classes) if self.classes else losses.SquaredLoss()

    def targets(self, dataset: Dataset) -> Floats:
        return (dataset.y - self.centre) / self.scale

    def predictions(self, scores: Floats) -> Floats:
        return losses.predictions(self.loss.link, scores * self.scale + self.centre)

    def shown(self, loss: float) -> float:
        return loss if self.classes else self.scale * (2 * loss) ** 0.5


class Networks(Model, frozen=True, tag_field="model", tag="networks"):
    members: list[Network]
    readout: Readout
    history: History  # Of the first member.

    def __post_init__(self) -> None:
        if not self.members:
            raise ValueError("it has no network")

    def predict(self, x: Inputs) -> Floats:
        return np.mean([self.readout.predictions(member.outputs(x)) for member in self.members], axis=0)

    def describe(self, view: Any, dataset: Dataset, labels: list[str]) -> list[Exhibit]:
        return [self.history.exhibit("Log loss" if labels else "RMSE", len(self.members))]


class NetworkLearner(Descending, frozen=True):
    view = Signals

    early_stopping: Annotated[bool, Meta(description="Go back to the epoch that did best on held-out rows")] = True
    members: (
        Annotated[int, Meta(ge=1, le=100, description="Networks to average, each with other rows held out")] | None
    ) = None

    def hidden(self, x: Inputs, random: Random) -> Network:
        """A new network, all but its output layer."""
        raise NotImplementedError

    def usual_members(self, rows: int) -> int:
        return 1

    def fit(self, data: Encoded[Inputs], run: Run) -> Networks:
        return self.fit_from(partial(self.hidden, data.x), data, run)

    def fit_from(self, hidden: Callable[[Random], Network], data: Encoded[Inputs], run: Run) -> Networks:
        rows, readout, plan = len(data.y), Readout.of(data.dataset), self.plan(len(data.y))
        count = self.members or (1 if data.held_out else self.usual_members(rows))
        folds = _folds(data.dataset, count, run) if self.early_stopping and not data.held_out else []

        def fit_member(index: int, run: Run) -> tuple[Network, History]:
            member = _Member(hidden(run.child("weights").random()), data, readout)
            if len(folds) == 1:
                return member.stopped_and_finished(folds[0], plan, run)
            if folds:  # The rows that one member holds out, the others learn from.
                trained = member.stopped(folds[index % len(folds)], plan, run)
            else:
                trained = member.train(np.arange(rows), plan, run, data.held_out if self.early_stopping else None)
            return member.network.on(trained.weights), History.of(trained)

        members, histories = zip(*run.each(fit_member, range(count)), strict=True)
        return Networks(list(members), readout, histories[0])


def _folds(dataset: Dataset, members: int, run: Run) -> list[Fold]:
    """One for each member. In time, they all hold out the latest rows."""
    count = min(10 if members == 1 else max(5, members), most_folds(dataset))
    if len(dataset) < FEWEST_ROWS_TO_HOLD_OUT or count < 2:
        return []
    return k_folds(dataset, count, run.child("stopping"), only=min(members, count) if dataset.times is None else 1)


class _Member:
    def __init__(self, hidden: Network, data: Encoded[Inputs], readout: Readout) -> None:
        self._data, self._readout, self._y = data, readout, readout.targets(data.dataset)
        start = readout.loss.best_constant(self._y, data.weights)
        weights = np.zeros((len(start), len(hidden.outputs(data.x[:1])) + 1), np.float32)
        weights[:, -1] = start  # So that training begins at the baseline.
        self.network = replace(hidden, head=[*hidden.head, Dense(weights)])

    def stopped(self, fold: Fold, plan: Plan, run: Run) -> Trained:
        data, judged = self._data, fold.held_out[spread_sample(len(fold.held_out), MOST_JUDGED_ROWS)]
        check = Encoded[Any](data.x.take(judged), replace(data.dataset, columns=[]).take(judged))
        return self.train(fold.train, plan, run, check)

    def stopped_and_finished(self, fold: Fold, plan: Plan, run: Run) -> tuple[Network, History]:
        """Stop at the best epoch, then take in the held-out rows too, with a short and gentle run on all rows."""
        stopped = self.stopped(fold, plan, run.child("stopping", 0.85).within(0.85))
        self.network = self.network.on(stopped.weights)
        finish = replace(plan, epochs=max(1, round(FINISH_EPOCHS * stopped.epoch)), pace=FINISH_PACE, schedule="cosine")
        finished = self.train(np.arange(len(self._y)), finish, run.child("finish", 0.15), None)
        return self.network.on(finished.weights), History.of(stopped, finished.epoch)

    def train(self, rows: Ints, plan: Plan, run: Run, check: Encoded[Inputs] | None) -> Trained:
        data, readout, weights = self._data, self._readout, self.network.flat_weights()
        gradient = partial(self.network.on(weights).gradient, readout.loss)
        objective = Objective(weights, gradient, self.network.cost(data.x.shape[1]), readout.shown)
        judge = partial(self._verdict, check, run) if check else None
        return train(objective, Shuffled(data.x, rows, self._y, data.weights), plan, run, judge)

    def _verdict(self, check: Encoded[Inputs], run: Run, weights: Array) -> Verdict:
        readout, scores = self._readout, self.network.on(weights).outputs(check.x, np.float32).astype(np.float64)
        loss = float(np.average(readout.loss.values(readout.targets(check.dataset), scores), weights=check.weights))
        return Verdict(
            loss, held_out_loss(check.dataset, readout.predictions(scores), run.goal) if run.goal.metric else loss
        )
