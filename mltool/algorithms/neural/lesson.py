"""Back-propagation on a table: the loop, with early stopping and a finish on the rows that it held out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from mltool.algorithms.losses import Loss
from mltool.algorithms.neural.batches import Shuffled
from mltool.algorithms.neural.history import History
from mltool.algorithms.neural.network import Network
from mltool.algorithms.neural.training import Objective, Plan, Verdict, train
from mltool.core.arrays import Floats, Ints, spread_sample
from mltool.encoders.points import PointMatrix
from mltool.interfaces.dataset import Dataset
from mltool.runtime.run import Run
from mltool.validation.folds import Fold, k_folds, most_folds

FEWEST_ROWS_TO_HOLD_OUT, MOST_JUDGED_ROWS = 20, 20_000
FINISH_EPOCHS, FINISH_PACE = 0.1, 0.15  # As shares of the best epoch and of the learning rate.

Judge: TypeAlias = Callable[[Network], Verdict]


def stopping_folds(dataset: Dataset, members: int, run: Run) -> list[Fold]:
    """One for each member, or none if the table is too small. In time, there is only one: the latest rows."""
    count = min(10 if members == 1 else max(5, members), most_folds(dataset))
    if len(dataset) < FEWEST_ROWS_TO_HOLD_OUT or count < 2:
        return []
    folds = k_folds(dataset, count, run.child("stopping"), only=min(members, count) if dataset.times is None else 1)
    usable = (fold for fold in folds if len(fold.train) and len(fold.held_out))
    return [Fold(rows, held_out[spread_sample(len(held_out), MOST_JUDGED_ROWS)]) for rows, held_out in usable]


class Lesson(NamedTuple):
    x: PointMatrix
    y: Floats | None  # With none, the inputs are the target.
    weights: Floats | None
    loss: Loss
    shown: Callable[[float], float]  # A mean loss in the user's units.

    def teach(
        self, network: Network, plan: Plan, run: Run, rows: Ints | None = None, judge: Judge | None = None
    ) -> tuple[Network, History]:
        flat = network.flat_weights()
        objective = Objective(
            flat, partial(network.on(flat).gradient, self.loss), network.cost(self.x.shape[1]), self.shown
        )
        source = Shuffled(self.x, rows, self.y, self.weights)
        trained = train(objective, source, plan, run, judge and (lambda weights: judge(network.on(weights))))
        return network.on(trained.weights), History.of(trained)

    def teach_and_finish(
        self, network: Network, plan: Plan, run: Run, rows: Ints, judge: Judge
    ) -> tuple[Network, History]:
        """Stop at the best epoch, then take in the held-out rows too, with a short and gentle run on all rows."""
        network, stopped = self.teach(network, plan, run.child("stopping", 0.9).within(0.9), rows, judge)
        finish = replace(plan, epochs=max(1, round(FINISH_EPOCHS * stopped.kept)), pace=FINISH_PACE, schedule="cosine")
        network, finished = self.teach(network, finish, run.child("finish", 0.1))
        return network, replace(stopped, finishing=finished.kept)
