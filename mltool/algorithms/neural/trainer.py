"""Training a network on a table by back-propagation, with or without validation rows for early stopping."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.batches import ShuffledBatches
from mltool.algorithms.neural.history import LossHistory
from mltool.algorithms.neural.network import NeuralNetwork
from mltool.algorithms.neural.training import TrainingObjective, TrainingPlan, ValidationScore, train
from mltool.core.arrays import Array, Floats, Ints, systematic_sample
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, k_folds, max_fold_count

MIN_ROWS_TO_HOLD_OUT = 20
MAX_VALIDATION_ROWS = 20_000
FINAL_EPOCH_FRACTION = 0.1  # As a fraction of the best epoch.
FINAL_RATE_FACTOR = 0.15  # As a fraction of the learning rate.

Validator: TypeAlias = Callable[[NeuralNetwork], ValidationScore]


def early_stopping_folds(dataset: Dataset, members: int, run: Run) -> list[Fold]:
    """Return a validation fold for each member to stop early on, or none if the table is too small.

    With times there is only one fold: the latest rows.
    """
    count = min(10 if members == 1 else max(5, members), max_fold_count(dataset))
    if len(dataset) < MIN_ROWS_TO_HOLD_OUT or count < 2:
        return []
    folds = k_folds(dataset, count, run.child("stopping"), only=min(members, count) if dataset.times is None else 1)
    usable = (fold for fold in folds if len(fold.train) and len(fold.held_out))
    return [Fold(rows, held_out[systematic_sample(len(held_out), MAX_VALIDATION_ROWS)]) for rows, held_out in usable]


class NetworkTrainer(NamedTuple):
    """Trains networks on one table and loss."""

    x: PointMatrix
    y: Floats | None  # With none, the inputs are the target.
    weights: Floats | None
    loss: Loss
    in_user_units: Callable[[float], float]  # Converts a mean loss to the user's units.
    rate_factors: Array | None = None  # As in `TrainingObjective`.

    def train_network(
        self,
        network: NeuralNetwork,
        plan: TrainingPlan,
        run: Run,
        *,
        rows: Ints | None = None,
        validate: Validator | None = None,
    ) -> tuple[NeuralNetwork, LossHistory]:
        """Train on these rows, or on all. With `validate`, stop early and return the best epoch's network."""
        flat = network.flat_weights()
        objective = TrainingObjective(
            weights=flat,
            gradient=partial(network.with_weights(flat).gradient, self.loss),
            cost=network.cost(self.x.shape[1]),
            in_user_units=self.in_user_units,
            rate_factors=self.rate_factors,
        )
        source = ShuffledBatches(self.x, rows, self.y, self.weights)
        trained = train(
            objective,
            source,
            plan,
            run,
            validate=validate and (lambda weights: validate(network.with_weights(weights))),
        )
        return network.with_weights(trained.weights), LossHistory.of(trained)

    def train_then_use_all_rows(
        self, network: NeuralNetwork, plan: TrainingPlan, run: Run, *, rows: Ints, validate: Validator
    ) -> tuple[NeuralNetwork, LossHistory]:
        """Train with early stopping, then briefly on all rows at a low learning rate, to use the validation rows."""
        network, history = self.train_network(
            network, plan, run.child("stopping", 0.9).within(0.9), rows=rows, validate=validate
        )
        final_plan = replace(
            plan,
            epochs=max(1, round(FINAL_EPOCH_FRACTION * history.best_epoch)),
            rate_factor=FINAL_RATE_FACTOR,
            schedule="cosine",
        )
        network, final_history = self.train_network(network, final_plan, run.child("finish", 0.1))
        return network, replace(history, final_epochs=final_history.best_epoch)
