"""Networks that predict a target: the model, and its training with early stopping."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from mltool.algorithms import losses
from mltool.algorithms.neural.history import LossHistory
from mltool.algorithms.neural.layers.dense import Dense
from mltool.algorithms.neural.layers.layer import Random
from mltool.algorithms.neural.network import NeuralNetwork
from mltool.algorithms.neural.settings import EarlyStoppingSetting, MiniBatchLearner
from mltool.algorithms.neural.trainer import NetworkTrainer, early_stopping_folds
from mltool.algorithms.neural.training import SHARD_COST, ValidationScore
from mltool.core.arrays import Array, Floats
from mltool.core.errors import require
from mltool.encoders.neural import NeuralEncoder, NeuralInputs
from mltool.interfaces.dataset import Dataset
from mltool.interfaces.learner import Encoded, FittedModel, ReportTable
from mltool.runtime.run import Goal, Run
from mltool.validation.held_out_loss import held_out_loss


class TargetTransform(Struct, frozen=True, forbid_unknown_fields=True):
    """Maps between a network's raw scores and the target. A numeric target is learned standardised."""

    classes: int
    centre: float = 0
    scale: float = 1

    @classmethod
    def of(cls, dataset: Dataset) -> "TargetTransform":
        """Return the transform for this dataset's target."""
        return cls(dataset.classes) if dataset.classes else cls(0, float(dataset.y.mean()), float(dataset.y.std()) or 1)

    @property
    def loss(self) -> losses.Loss:
        """The loss that training minimises."""
        return losses.LogLoss(self.classes) if self.classes else losses.SquaredLoss()

    def targets(self, dataset: Dataset) -> Floats:
        """Return the targets as the network learns them."""
        return (dataset.y - self.centre) / self.scale

    def predictions(self, scores: Floats) -> Floats:
        """Return probabilities, or values in the target's units."""
        return losses.predictions(self.loss.link, scores * self.scale + self.centre)

    def in_user_units(self, loss: float) -> float:
        """Return a mean loss as reports show it: the log loss, or the RMSE in the target's units."""
        return loss if self.classes else self.scale * (2 * loss) ** 0.5

    def with_output_layer(self, hidden: NeuralNetwork, data: Encoded[NeuralInputs]) -> NeuralNetwork:
        """Return the network with an output layer that has only biases at first, so training begins at the baseline."""
        biases = self.loss.best_constant(self.targets(data.dataset), data.weights)
        weights = np.zeros((len(biases), len(hidden.outputs(data.x[:1])) + 1), np.float32)
        weights[:, -1] = biases
        return replace(hidden, head=[*hidden.head, Dense(weights)])

    def validation_score(
        self, validation: Encoded[NeuralInputs], goal: Goal, network: NeuralNetwork
    ) -> ValidationScore:
        """Return the network's loss and score on the validation rows."""
        scores = network.outputs(validation.x, np.float32).astype(np.float64)
        loss = float(np.average(self.loss.values(self.targets(validation.dataset), scores), weights=validation.weights))
        score = held_out_loss(validation.dataset, self.predictions(scores), goal) if goal.metric else loss
        return ValidationScore(loss=loss, score=score)


class NetworkEnsemble(FittedModel, frozen=True, tag_field="model", tag="networks"):
    """One or more trained networks, whose predictions are averaged."""

    members: list[NeuralNetwork]
    readout: TargetTransform
    history: LossHistory  # Of the first member.

    def __post_init__(self) -> None:
        require(self.members, "it has no network")

    def predict(self, x: NeuralInputs) -> Floats:
        return np.mean([self.readout.predictions(member.outputs(x)) for member in self.members], axis=0)

    def describe(self, encoder: Any, dataset: Dataset, labels: list[str]) -> list[ReportTable]:
        return [self.history.report_table("Log loss" if labels else "RMSE", len(self.members))]


class SupervisedNetworkLearner(MiniBatchLearner, frozen=True):
    """A learner that trains networks to predict a target, and averages them."""

    encoder = NeuralEncoder

    early_stopping: EarlyStoppingSetting = True
    members: (
        Annotated[int, Meta(ge=1, le=100, description="Networks to average, each with other rows held out")] | None
    ) = None

    def default_members(self, rows: int) -> int:
        """Return how many networks to average by default."""
        return 1

    def training_loss(self, readout: TargetTransform) -> losses.Loss:
        """Return the loss whose gradient training follows."""
        return readout.loss

    def rate_factors(self, network: NeuralNetwork) -> Array | None:
        """Return a multiple of the learning rate for each of the flat weights, or None if all have the same."""
        return None

    def fit_from(
        self, hidden: Callable[[Random], NeuralNetwork], data: Encoded[NeuralInputs], run: Run
    ) -> NetworkEnsemble:
        """Train each member, starting from the hidden layers that `hidden` makes.

        Early stopping uses `data.held_out` if there is one. Otherwise each member holds out a fold of its own.
        """
        readout = TargetTransform.of(data.dataset)
        plan = self.plan(len(data.y))
        member_count = self.members or (1 if data.held_out else self.default_members(len(data.y)))
        folds = (
            early_stopping_folds(data.dataset, member_count, run) if self.early_stopping and not data.held_out else []
        )

        initial_networks = [
            readout.with_output_layer(hidden(run.child(index).child("weights").random()), data)
            for index in range(member_count)
        ]
        trainer = NetworkTrainer(
            x=data.x,
            y=readout.targets(data.dataset),
            weights=data.weights,
            loss=self.training_loss(readout),
            in_user_units=readout.in_user_units,
            rate_factors=self.rate_factors(initial_networks[0]),
        )
        if initial_networks[0].cost(data.x.shape[1]) * plan.batch_size < SHARD_COST:
            run = replace(run, threads=1)  # On such short steps, threads only wait for each other.

        def fit_member(index: int, run: Run) -> tuple[NeuralNetwork, LossHistory]:
            network = initial_networks[index]
            if self.early_stopping and data.held_out:
                return trainer.train_network(
                    network, plan, run, validate=partial(readout.validation_score, data.held_out, run.goal)
                )
            if not folds:
                return trainer.train_network(network, plan, run)
            rows, held_out = folds[index % len(folds)]
            validation = Encoded(data.x.take(held_out), replace(data.dataset, columns=[]).take(held_out))
            # With several folds, the rows that one member holds out, the others learn from.
            train_network = trainer.train_network if len(folds) > 1 else trainer.train_then_use_all_rows
            return train_network(
                network, plan, run, rows=rows, validate=partial(readout.validation_score, validation, run.goal)
            )

        members, histories = zip(*run.each(fit_member, range(member_count)), strict=True)
        return NetworkEnsemble(list(members), readout, histories[0])


class NetworkLearner(SupervisedNetworkLearner, frozen=True):
    """A supervised network that starts from random weights."""

    def hidden(self, data: Encoded[NeuralInputs], random: Random) -> NeuralNetwork:
        """Return a new network with random weights and no output layer."""
        raise NotImplementedError

    def fit(self, data: Encoded[NeuralInputs], run: Run) -> NetworkEnsemble:
        return self.fit_from(partial(self.hidden, data), data, run)
