"""From the variance of a forecast's errors to its band."""

import math
from functools import cache
from statistics import NormalDist

from mltool.core.arrays import Array, Floats


@cache
def student_quantile(coverage: float, freedom: int) -> float:
    """Half the width of Student's central interval: exact for 1 and 2 degrees, else Fisher's series."""
    if freedom <= 1:
        return math.tan(math.pi * coverage / 2)
    if freedom == 2:
        return coverage * math.sqrt(2 / (1 - coverage**2))
    z = -NormalDist().inv_cdf((1 - coverage) / 2)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def banded(mean: Floats, variance: Array, coverage: float, freedom: int) -> tuple[Floats, Floats, Floats]:
    """The mean, then the lower and upper limits. The variance was estimated with `freedom` degrees of freedom."""
    margin = student_quantile(coverage, freedom) * variance**0.5
    return mean, mean - margin, mean + margin


def aicc(squares: float, count: int, parameters: int) -> float:
    """Akaike's criterion for small samples, up to a constant. The variance counts as one more parameter."""
    if count <= parameters + 2 or not squares < math.inf:
        return math.inf
    return count * math.log(max(squares / count, 1e-20)) + 2 * (parameters + 1) * count / (count - parameters - 2)
