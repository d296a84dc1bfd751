"""The loss that a regression was asked to minimise."""

from typing import Literal, Self

from msgspec import Struct


class RegressionLoss(Struct, frozen=True, omit_defaults=True):
    """A loss other than the squared error. A model that was fitted to it is also scored and tuned by it."""

    metric: Literal["pinball", "poisson_deviance", "gamma_deviance", "tweedie_deviance", "mae"]
    quantile: float | None = None  # The quantile of the target that the loss leads to; None for the mean.
    power: float | None = None  # Of a deviance: the variance is in proportion to this power of the mean.
    # Of a model with a column for each of several quantiles. The first is `quantile`, the nearest to the median, so
    # that whatever needs one prediction for a row takes the first column.
    levels: tuple[float, ...] = ()

    @classmethod
    def named(cls, name: str | None, *, quantile: float = 0.5, power: float = 1.5) -> Self | None:
        """Return the loss that a learner's `loss` setting names, or None for a task's usual one."""
        if name in ("quantile", "absolute"):
            return cls("pinball", quantile) if name == "quantile" else cls("mae", 0.5)
        powers = {"poisson": 1, "gamma": 2, "tweedie": power}
        return cls.deviance(powers[name]) if name in powers else None

    @classmethod
    def deviance(cls, power: float) -> Self:
        """Return the Tweedie deviance of this power, which is Poisson's at 1 and the gamma's at 2."""
        return cls(
            "poisson_deviance" if power == 1 else "gamma_deviance" if power == 2 else "tweedie_deviance", None, power
        )
