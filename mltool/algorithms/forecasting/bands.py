"""From the variance of a forecast's errors to its band."""

import math

from mltool.core.arrays import Array, Floats
from mltool.validation.distributions import student_quantile


def banded(mean: Floats, variance: Array, coverage: float, freedom: int) -> tuple[Floats, Floats, Floats]:
    """The mean, then the lower and upper limits. The variance was estimated with `freedom` degrees of freedom."""
    margin = student_quantile(coverage, freedom) * variance**0.5
    return mean, mean - margin, mean + margin


def aicc(squares: float, count: int, parameters: int) -> float:
    """Akaike's criterion for small samples, up to a constant. The variance counts as one more parameter."""
    if count <= parameters + 2 or not squares < math.inf:
        return math.inf
    return count * math.log(max(squares / count, 1e-20)) + 2 * (parameters + 1) * count / (count - parameters - 2)
