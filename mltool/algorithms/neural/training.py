"""The training loop of every network: mini-batch gradient descent, with weight averaging and early stopping."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.algorithms.early_stopping import EarlyStopping
from mltool.algorithms.neural.batches import BatchSource, MiniBatch
from mltool.algorithms.neural.layers.layer import Random
from mltool.algorithms.neural.optimisers import Adam, Momentum
from mltool.core.arrays import Array, blocks
from mltool.core.errors import UsageError
from mltool.core.option_names import option
from mltool.runtime.parallel import lockstep_threads
from mltool.runtime.run import Run

Schedule: TypeAlias = Literal["cosine", "constant"]
Optimiser: TypeAlias = Literal["adam", "sgd"]

WARM_UP = 0.05  # The fraction of the steps over which the rate rises.
AVERAGING_WINDOW = 0.1  # The fraction of the steps so far that the averaged weights remember.
AVERAGE_EVERY = 4
OVERFIT_RATIO = 1.15  # A validation loss of this many times the best is clear overfitting.
OVERFIT_PATIENCE = 3
DIVERGENCE_FACTOR = 30  # Times the first loss.
SHARD_COST = 3_000_000  # Multiplications that make part of a batch worth handing to a thread.
MAX_SHARDS = 4


class TrainingPlan(Struct, frozen=True):
    """The hyperparameters of one training run."""

    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: Optimiser = "adam"
    schedule: Schedule = "cosine"
    weight_decay: float = 0
    rate_factor: float = 1  # Multiplies the learning rate, in a later phase of training.
    max_gradient_norm: float = math.inf  # For gradient clipping.
    patience: int = 10  # In epochs, for early stopping.

    def rate(self, progress: float) -> float:
        """Return the learning rate at this fraction of the run."""
        shape = min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2) if self.schedule == "cosine" else 1
        return self.learning_rate * self.rate_factor * shape


class TrainingObjective(NamedTuple):
    """The weights to train, and how to compute the loss and its gradient."""

    weights: Array  # Flat. The loop moves them in place.
    gradient: Callable[[MiniBatch, Random], tuple[float, Array]]  # A sum of losses, and its gradient, at those weights.
    cost: int = 0  # Multiplications for each row. With none given, a batch is never divided.
    in_user_units: Callable[[float], float] = float  # Converts a mean loss to the user's units.
    rate_factors: Array | None = None  # For each weight, how much faster than the learning rate it moves.


class ValidationScore(NamedTuple):
    """How an epoch did on the validation rows."""

    loss: float
    score: float  # What early stopping minimises: the goal's metric, or else the loss.


class EpochLosses(NamedTuple):
    """An epoch's mean losses, in the user's units."""

    training: float
    validation: float  # NaN without validation rows.


class TrainedWeights(NamedTuple):
    """The result of a training run."""

    weights: Array
    epoch: int  # The one that gave them, counted from 1.
    losses: list[EpochLosses]


def train(
    objective: TrainingObjective,
    source: BatchSource,
    plan: TrainingPlan,
    run: Run,
    *,
    validate: Callable[[Array], ValidationScore] | None = None,
) -> TrainedWeights:
    """Train, and return the last epoch's weights or, with `validate`, stop early and return the best epoch's."""
    early_stopping = EarlyStopping(plan.patience, patience_growth=0.5)
    losses: list[EpochLosses] = []
    best = TrainedWeights(objective.weights, epoch=0, losses=losses)
    with np.errstate(all="ignore"):  # Overflow shows as divergence.
        for epoch, (loss, weights) in enumerate(_epochs(objective, source, plan, run), 1):
            validation = validate(weights) if validate else ValidationScore(loss=math.nan, score=math.nan)
            losses.append(EpochLosses(objective.in_user_units(loss), objective.in_user_units(validation.loss)))
            status = f"epoch {epoch}, loss {losses[-1].training:.4g}"
            run.listener.status(f"{status}, held out {losses[-1].validation:.4g}" if validate else status)
            if not validate or early_stopping.update(validation.score, tie_break=validation.loss):
                best = TrainedWeights(weights.copy(), epoch=epoch, losses=losses)
            elif early_stopping.should_stop or (
                early_stopping.steps_waited >= OVERFIT_PATIENCE and _overfits(losses[best.epoch - 1], losses[-1])
            ):
                run.advance(1 - epoch / plan.epochs)
                break
    return best


def _overfits(best: EpochLosses, latest: EpochLosses) -> bool:
    """Return whether the training loss has fallen since the best epoch, and the validation loss has clearly risen."""
    return latest.training < best.training and latest.validation > OVERFIT_RATIO * best.validation


def _epochs(
    objective: TrainingObjective, source: BatchSource, plan: TrainingPlan, run: Run
) -> Iterator[tuple[float, Array]]:
    """Yield each epoch's mean loss and a moving (Polyak) average of the weights, which is steadier than they are."""
    weights = objective.weights
    random = run.child("order").random()
    optimiser = (Adam if plan.optimiser == "adam" else Momentum)(weights)
    average = weights.copy()
    size = min(plan.batch_size, len(source))
    steps = 0
    rows_seen = 0
    divergence_limit = math.inf
    with _sharded(objective, size, run) as gradient_of:
        for _ in range(plan.epochs):
            epoch_loss = 0.0
            epoch_start = rows_seen
            for batch in source.epoch(size, random):
                loss, gradient = gradient_of(batch)
                rows = len(batch.weights)
                divergence_limit = divergence_limit if steps else DIVERGENCE_FACTOR * max(1, loss / rows)
                rate = plan.rate((rows_seen + rows / 2) / (plan.epochs * len(source)))
                epoch_loss += loss
                steps += 1
                rows_seen += rows
                gradient *= _gradient_scale(gradient, rows, plan.max_gradient_norm)
                weights *= max(0, 1 - rate * plan.weight_decay)
                step = optimiser.step(gradient, rate)
                if objective.rate_factors is not None:
                    step *= objective.rate_factors
                weights -= step
                run.advance(rows / (plan.epochs * len(source)))
                if steps % AVERAGE_EVERY == 0 or rows_seen - epoch_start == len(source) or run.is_past_deadline:
                    average += (weights - average) * min(1, AVERAGE_EVERY / (AVERAGING_WINDOW * steps))
                    if run.is_past_deadline or not math.isfinite(epoch_loss):
                        break
            if not (epoch_loss / (rows_seen - epoch_start) < divergence_limit and np.isfinite(average).all()):
                slower = option("settings", {"learning_rate": f"{min(plan.learning_rate / 10, 0.01):g}"})
                raise UsageError(f"training diverged at learning_rate={plan.learning_rate:g}. Try {slower}.")
            yield epoch_loss / (rows_seen - epoch_start), average
            if run.is_past_deadline:
                return


def _gradient_scale(gradient: Array, rows: int, max_norm: float) -> float:
    """Return the factor that turns a sum of gradients into their mean, clipped to a norm of `max_norm`."""
    return 1 / (rows if max_norm == math.inf else max(rows, math.sqrt(gradient @ gradient) / max_norm))


@contextmanager
def _sharded(objective: TrainingObjective, size: int, run: Run) -> Iterator[Callable[[MiniBatch], tuple[float, Array]]]:
    """Give a gradient function that divides a costly batch among threads.

    The shards follow from the batch's size alone and are summed in order, so any number of threads gives one result.
    """
    count = 2 ** int(math.log2(np.clip(min(objective.cost * size // SHARD_COST, size // 32), 1, MAX_SHARDS)))
    randoms = [run.child(shard).random() for shard in range(count)]
    if count == 1:
        yield lambda batch: objective.gradient(batch, randoms[0])
        return
    with lockstep_threads(blocks(count, -(-count // run.threads))) as on_threads:

        def gradient_of(batch: MiniBatch) -> tuple[float, Array]:
            shards = list(zip(blocks(len(batch.weights), -(-len(batch.weights) // count)), randoms, strict=False))

            def work(thread_shards: slice) -> list[tuple[float, Array]]:
                with np.errstate(all="ignore"):
                    return [objective.gradient(batch.part(rows), random) for rows, random in shards[thread_shards]]

            losses, gradients = zip(*(result for results in on_threads(work) for result in results), strict=True)
            return sum(losses), reduce(operator.iadd, gradients)

        yield gradient_of
