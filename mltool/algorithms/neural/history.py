"""The losses of a training run, for the report."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from mltool.algorithms.neural.training import Trained
from mltool.core.arrays import Floats
from mltool.core.errors import counted
from mltool.interfaces.learner import ReportTable


class History(Struct, frozen=True, forbid_unknown_fields=True):
    training: Floats
    held_out: Floats  # NaN where no rows were held out.
    kept: int
    finishing: int = 0  # Epochs on all rows that followed the one kept.

    @classmethod
    def of(cls, trained: Trained) -> Self:
        training, held_out = np.array(trained.losses).T
        return cls(training, held_out, trained.epoch)

    def report_table(self, loss: str, members: int = 1) -> ReportTable:
        title = f"{loss} by epoch" + f", network 1 of {members}" * (members > 1)
        if self.finishing:
            title += f": kept epoch {self.kept}, then {counted(self.finishing, 'epoch')} on all rows"
        rows = [
            {"epoch": epoch, "training": training, "held_out": None if math.isnan(held_out) else held_out}
            for epoch, (training, held_out) in enumerate(np.column_stack([self.training, self.held_out]).tolist(), 1)
        ]
        return ReportTable("losses", title, rows)
