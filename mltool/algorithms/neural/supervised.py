"""Networks that predict a target: the model, and its training with early stopping."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.neural.history import History
from mltool.algorithms.neural.layers.dense import Dense
from mltool.algorithms.neural.layers.layer import Random
from mltool.algorithms.neural.lesson import Lesson, stopping_folds
from mltool.algorithms.neural.network import Network
from mltool.algorithms.neural.settings import Descending, EarlyStopping
from mltool.algorithms.neural.training import SHARD_COST, Verdict
from mltool.core.arrays import Floats
from mltool.core.errors import require
from mltool.encoders.neural import NeuralEncoder, NeuralInputs
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, Model, ReportTable
from mltool.runtime.run import Goal, Run
from mltool.validation.held_out_loss import held_out_loss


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

    def added_to(self, hidden: Network, data: Encoded[NeuralInputs]) -> Network:
        """The output layer has only biases at first, so that training begins at the baseline."""
        biases = self.loss.best_constant(self.targets(data.dataset), data.weights)
        weights = np.zeros((len(biases), len(hidden.outputs(data.x[:1])) + 1), np.float32)
        weights[:, -1] = biases
        return replace(hidden, head=[*hidden.head, Dense(weights)])

    def verdict(self, check: Encoded[NeuralInputs], goal: Goal, network: Network) -> Verdict:
        scores = network.outputs(check.x, np.float32).astype(np.float64)
        loss = float(np.average(self.loss.values(self.targets(check.dataset), scores), weights=check.weights))
        return Verdict(loss, held_out_loss(check.dataset, self.predictions(scores), goal) if goal.metric else loss)


class Networks(Model, frozen=True, tag_field="model", tag="networks"):
    members: list[Network]
    readout: Readout
    history: History  # Of the first member.

    def __post_init__(self) -> None:
        require(self.members, "it has no network")

    def predict(self, x: NeuralInputs) -> Floats:
        return np.mean([self.readout.predictions(member.outputs(x)) for member in self.members], axis=0)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("Log loss" if labels else "RMSE", len(self.members))]


class Supervised(Descending, frozen=True):
    encoder = NeuralEncoder

    early_stopping: EarlyStopping = True
    members: (
        Annotated[int, Meta(ge=1, le=100, description="Networks to average, each with other rows held out")] | None
    ) = None

    def usual_members(self, rows: int) -> int:
        return 1

    def fit_from(self, hidden: Callable[[Random], Network], data: Encoded[NeuralInputs], run: Run) -> Networks:
        """Rows that the caller holds out serve for stopping. Otherwise each member holds out a fold of its own."""
        readout, plan = Readout.of(data.dataset), self.plan(len(data.y))
        lesson = Lesson(data.x, readout.targets(data.dataset), data.weights, readout.loss, readout.shown)
        count = self.members or (1 if data.held_out else self.usual_members(len(data.y)))
        folds = stopping_folds(data.dataset, count, run) if self.early_stopping and not data.held_out else []

        starts = [readout.added_to(hidden(run.child(index).child("weights").random()), data) for index in range(count)]
        if starts[0].cost(data.x.shape[1]) * plan.batch_size < SHARD_COST:
            run = replace(run, threads=1)  # On such short steps, threads only wait for each other.

        def fit_member(index: int, run: Run) -> tuple[Network, History]:
            network = starts[index]
            if self.early_stopping and data.held_out:
                return lesson.teach(network, plan, run, judge=partial(readout.verdict, data.held_out, run.goal))
            if not folds:
                return lesson.teach(network, plan, run)
            rows, held_out = folds[index % len(folds)]
            check = Encoded(data.x.take(held_out), replace(data.dataset, columns=[]).take(held_out))
            # With several folds, the rows that one member holds out, the others learn from.
            teach = lesson.teach if len(folds) > 1 else lesson.teach_and_finish
            return teach(network, plan, run, rows, partial(readout.verdict, check, run.goal))

        members, histories = zip(*run.each(fit_member, range(count)), strict=True)
        return Networks(list(members), readout, histories[0])


class NetworkLearner(Supervised, frozen=True):
    """A network that starts from random weights."""

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> Network:
        """A new network, all but its output layer."""
        raise NotImplementedError

    def fit(self, data: Encoded[NeuralInputs], run: Run) -> Networks:
        return self.fit_from(partial(self.hidden, data), data, run)
