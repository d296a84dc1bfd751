"""The settings that all networks trained by gradient descent share."""

import math
from typing import Annotated, ClassVar, TypeAlias

from msgspec import Meta

from mltool.algorithms.neural.training import Optimiser, Plan, Schedule
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Learner

Units: TypeAlias = Annotated[int, Meta(ge=1, le=4096, description="Units in a hidden layer"), Tune(16, 256)]
Layers: TypeAlias = Annotated[int, Meta(ge=1, le=16, description="Hidden layers"), Tune(1, 4)]
DropoutRate: TypeAlias = Annotated[
    float, Meta(ge=0, le=0.9, description="Share of units muted at each step"), Tune(0, 0.4)
]
EarlyStopping: TypeAlias = Annotated[bool, Meta(description="Go back to the epoch that did best on held-out rows")]


class Descending(Learner, frozen=True):
    usual_rate: ClassVar[float] = 0.01
    usual_batch: ClassVar[int] = 256
    usual_epochs: ClassVar[tuple[int, int]] = (4, 100)  # The fewest and the most.
    usual_rows: ClassVar[int] = 900_000  # Over all epochs.
    longest_gradient: ClassVar[float] = math.inf

    epochs: (
        Annotated[int, Meta(ge=1, le=10**6, description="Most passes over the rows; auto falls with rows")] | None
    ) = None
    batch_size: Annotated[int, Meta(ge=1, le=65_536, description="Rows for each step; auto grows with rows")] | None = (
        None
    )
    learning_rate: (
        Annotated[
            float, Meta(gt=0, le=1e6, description="Step size at its peak; auto suits the network"), Tune(1e-3, 0.03)
        ]
        | None
    ) = None
    optimiser: Annotated[Optimiser, Meta(description="Adam, or gradient descent with momentum")] = "adam"
    schedule: Annotated[Schedule, Meta(description="cosine warms the rate up, then lowers it to zero")] = "cosine"
    weight_decay: Annotated[
        float, Meta(ge=0, le=100, description="Shrinks weights by this times the rate"), Tune(1e-3, 1)
    ] = 0.02

    def plan(self, rows: int) -> Plan:
        fewest, most = self.usual_epochs
        epochs = self.epochs or min(max(round(self.usual_rows / rows), fewest), most)
        return Plan(
            epochs,
            self.batch_size or min(max(rows // 16, 32), self.usual_batch),
            self.learning_rate or self.usual_rate * (1 if self.optimiser == "adam" else 3),
            self.optimiser,
            self.schedule,
            self.weight_decay,
            longest_gradient=self.longest_gradient,
            patience=max(3, epochs // 6),
        )
