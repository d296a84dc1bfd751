"""The one training loop."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from mltool.algorithms.neural.batches import Batch, Source
from mltool.algorithms.neural.layers.layer import Random
from mltool.algorithms.neural.optimisers import Adam, Momentum
from mltool.core.arrays import Array, blocks
from mltool.core.errors import UsageError
from mltool.runtime.parallel import team
from mltool.runtime.run import Run

Schedule: TypeAlias = Literal["cosine", "constant"]
Optimiser: TypeAlias = Literal["adam", "sgd"]

WARM_UP = 0.05  # The share of the steps over which the rate rises.
AVERAGED = 0.1  # The share of the steps so far that the averaged weights remember.
AVERAGE_EVERY = 4
OVERFIT, OVERFIT_PATIENCE = 1.15, 3
BLOWN_UP = 30  # Times the first loss.
SHARD_COST, MOST_SHARDS = 3_000_000, 4  # A shard has to be worth handing to a thread.


class Plan(Struct, frozen=True):
    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: Optimiser = "adam"
    schedule: Schedule = "cosine"
    weight_decay: float = 0
    pace: float = 1  # The share of the learning rate that this stage uses.
    longest_gradient: float = math.inf
    patience: int = 10

    def rate(self, progress: float) -> float:
        shape = min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2) if self.schedule == "cosine" else 1
        return self.learning_rate * self.pace * shape


class Objective(NamedTuple):
    weights: Array  # Flat. The loop moves them in place.
    gradient: Callable[[Batch, Random], tuple[float, Array]]  # A sum of losses, and its gradient, at those weights.
    cost: int = 0  # Multiplications for each row. With none given, a batch is never divided.
    shown: Callable[[float], float] = float  # A mean loss in the user's units.


class Verdict(NamedTuple):
    loss: float
    score: float  # What the choice of epoch minimises.


class Trained(NamedTuple):
    weights: Array
    epoch: int  # The one that gave them.
    losses: list[tuple[float, float]]  # For each epoch, on the training rows and on the held-out ones.


def train(
    objective: Objective, source: Source, plan: Plan, run: Run, judge: Callable[[Array], Verdict] | None = None
) -> Trained:
    """With a judge of held-out rows, the result is that of the best epoch, and a long wait for a better one ends it."""
    best, lowest = Trained(objective.weights, 0, []), Verdict(math.inf, math.inf)
    with np.errstate(all="ignore"):  # Overflow shows as divergence.
        for epoch, (loss, weights) in enumerate(_epochs(objective, source, plan, run), 1):
            verdict = judge(weights) if judge else Verdict(math.nan, math.nan)
            best.losses.append((objective.shown(loss), objective.shown(verdict.loss)))
            status = f"epoch {epoch}, loss {best.losses[-1][0]:.4g}"
            run.listener.status(status + f", held out {best.losses[-1][1]:.4g}" * bool(judge))
            if not judge or epoch == 1 or verdict[::-1] < lowest[::-1]:
                best, lowest = Trained(weights.copy(), epoch, best.losses), verdict
            elif epoch - best.epoch >= (OVERFIT_PATIENCE if _overfits(best) else max(plan.patience, best.epoch / 2)):
                run.advance(1 - epoch / plan.epochs)
                break
    return best


def _overfits(best: Trained) -> bool:
    """Whether the training loss has fallen since the best epoch, and the held-out loss has clearly risen."""
    (training_then, held_out_then), (training, held_out) = best.losses[best.epoch - 1], best.losses[-1]
    return training < training_then and held_out > OVERFIT * held_out_then


def _epochs(objective: Objective, source: Source, plan: Plan, run: Run) -> Iterator[tuple[float, Array]]:
    """Each epoch's mean loss, and a moving average of the weights, which is steadier than they are."""
    weights, random = objective.weights, run.child("order").random()
    optimiser, average = (Adam if plan.optimiser == "adam" else Momentum)(weights), weights.copy()
    size = min(plan.batch_size, len(source))
    steps, seen, limit = 0, 0, math.inf
    with _sharded(objective, size, run) as gradient_of:
        for _ in range(plan.epochs):
            total, start = 0.0, seen
            for batch in source.epoch(size, random):
                (loss, gradient), rows = gradient_of(batch), len(batch.weights)
                limit = limit if steps else BLOWN_UP * max(1, loss / rows)
                rate = plan.rate((seen + rows / 2) / (plan.epochs * len(source)))
                total, steps, seen = total + loss, steps + 1, seen + rows
                gradient *= _shrinkage(gradient, rows, plan.longest_gradient)
                weights *= max(0, 1 - rate * plan.weight_decay)
                weights -= optimiser.step(gradient, rate)
                run.advance(rows / (plan.epochs * len(source)))
                if steps % AVERAGE_EVERY == 0 or seen - start == len(source) or run.is_late:
                    average += (weights - average) * min(1, AVERAGE_EVERY / (AVERAGED * steps))
                    if run.is_late or not math.isfinite(total):
                        break
            if not (total / (seen - start) < limit and np.isfinite(average).all()):
                raise UsageError(
                    f"training diverged at learning_rate={plan.learning_rate:g}. "
                    f"Try -s learning_rate={min(plan.learning_rate / 10, 0.01):g}."
                )
            yield total / (seen - start), average
            if run.is_late:
                return


def _shrinkage(gradient: Array, rows: int, longest: float) -> float:
    """The factor that makes a sum of gradients their mean, and no longer than `longest`."""
    return 1 / (rows if longest == math.inf else max(rows, math.sqrt(gradient @ gradient) / longest))


@contextmanager
def _sharded(objective: Objective, size: int, run: Run) -> Iterator[Callable[[Batch], tuple[float, Array]]]:
    """Threads share a costly batch. Its shards follow from its size alone, and are summed in order."""
    count = 2 ** int(math.log2(np.clip(min(objective.cost * size // SHARD_COST, size // 32), 1, MOST_SHARDS)))
    randoms = [run.child(shard).random() for shard in range(count)]
    if count == 1:
        yield lambda batch: objective.gradient(batch, randoms[0])
        return
    with team(blocks(count, -(-count // run.threads))) as on_threads:

        def gradient_of(batch: Batch) -> tuple[float, Array]:
            shards = list(zip(blocks(len(batch.weights), -(-len(batch.weights) // count)), randoms, strict=False))

            def work(mine: slice) -> list[tuple[float, Array]]:
                with np.errstate(all="ignore"):
                    return [objective.gradient(batch.part(rows), random) for rows, random in shards[mine]]

            losses, gradients = zip(*(result for results in on_threads(work) for result in results), strict=True)
            return sum(losses), reduce(operator.iadd, gradients)

        yield gradient_of
