"""The loss that a regression was asked to minimise."""

from typing import Literal

from msgspec import Struct


class RegressionLoss(Struct, frozen=True):
    """A loss other than the squared error. A model that was fitted to it is also scored and tuned by it."""

    metric: Literal["pinball", "poisson_deviance", "mae"]
    quantile: float | None = None  # The quantile of the target that the loss leads to; None for the mean.
