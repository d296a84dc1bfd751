"""The settings that all networks trained by gradient descent share."""

import math
from typing import Annotated, ClassVar, TypeAlias

from msgspec import Meta

from mltool.algorithms.neural.training import Optimiser, Schedule, TrainingPlan
from mltool.interfaces.algorithm import Tune
from mltool.interfaces.learner import Learner

Units: TypeAlias = Annotated[int, Meta(ge=1, le=4096, description="Units in a hidden layer"), Tune(16, 256)]
Layers: TypeAlias = Annotated[int, Meta(ge=1, le=16, description="Hidden layers"), Tune(1, 4)]
DropoutRate: TypeAlias = Annotated[
    float, Meta(ge=0, le=0.9, description="Fraction of units dropped at each step"), Tune(0, 0.4)
]
EarlyStoppingSetting: TypeAlias = Annotated[bool, Meta(description="Keep the epoch that did best on validation rows")]


class MiniBatchLearner(Learner, frozen=True):
    """A learner that trains by mini-batch gradient descent. Its class variables set the defaults of `auto` settings."""

    default_learning_rate: ClassVar[float] = 0.01
    default_batch_size: ClassVar[int] = 256
    default_epoch_range: ClassVar[tuple[int, int]] = (4, 100)  # The fewest and the most.
    default_total_rows: ClassVar[int] = 900_000  # Over all epochs.
    max_gradient_norm: ClassVar[float] = math.inf  # For gradient clipping.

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

    def plan(self, rows: int) -> TrainingPlan:
        """Return the training plan for so many rows, with each `auto` setting filled in."""
        fewest, most = self.default_epoch_range
        epochs = self.epochs or min(max(round(self.default_total_rows / rows), fewest), most)
        return TrainingPlan(
            epochs=epochs,
            batch_size=self.batch_size or min(max(rows // 16, 32), self.default_batch_size),
            learning_rate=self.learning_rate or self.default_learning_rate * (1 if self.optimiser == "adam" else 3),
            optimiser=self.optimiser,
            schedule=self.schedule,
            weight_decay=self.weight_decay,
            max_gradient_norm=self.max_gradient_norm,
            patience=max(3, epochs // 6),
        )
