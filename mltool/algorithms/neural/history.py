"""The losses of a training run, for the report."""

import math
from typing import Self

import numpy as np
from msgspec import Struct, field

from mltool.algorithms.neural.training import TrainedWeights
from mltool.core.arrays import Floats
from mltool.core.errors import counted
from mltool.interfaces.learner import ReportTable


class LossHistory(Struct, frozen=True, forbid_unknown_fields=True):
    """The training and validation loss of each epoch."""

    training: Floats
    held_out: Floats  # NaN where no rows were held out.
    best_epoch: int = field(name="kept")
    final_epochs: int = field(name="finishing", default=0)  # On all rows, after the best epoch.

    @classmethod
    def of(cls, trained: TrainedWeights) -> Self:
        """Return the history of a training run."""
        training, held_out = np.array(trained.losses).T
        return cls(training=training, held_out=held_out, best_epoch=trained.epoch)

    def report_table(self, loss: str, members: int = 1) -> ReportTable:
        """Return the loss curves as a report table. `loss` is the name of the loss."""
        title = f"{loss} by epoch" + f", network 1 of {members}" * (members > 1)
        if self.final_epochs:
            title += f": kept epoch {self.best_epoch}, then {counted(self.final_epochs, 'epoch')} on all rows"
        rows = [
            {"epoch": epoch, "training": training, "held_out": None if math.isnan(held_out) else held_out}
            for epoch, (training, held_out) in enumerate(np.column_stack([self.training, self.held_out]).tolist(), 1)
        ]
        return ReportTable("losses", title, rows)
