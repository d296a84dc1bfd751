"""The normal and Student's t distributions. SciPy has them too, but takes longer to import than most fits take."""

import math
from functools import cache

import numpy as np

from mltool.core.arrays import Floats

MOST_TERMS = 200


def normal_below(deviations: Floats) -> Floats:
    return np.reshape([math.erfc(-one / math.sqrt(2)) / 2 for one in deviations.ravel().tolist()], deviations.shape)


def two_sided_p(t: Floats, freedom: int) -> Floats:
    """The chance of a statistic at least this far from zero: an incomplete beta function."""
    a, b, ratio = freedom / 2, 0.5, np.clip(np.abs(t), 1e-150, 1e150) ** 2 / freedom
    x, rest = 1 / (1 + ratio), ratio / (1 + ratio)
    front = np.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - a * np.log1p(ratio) + b * np.log(rest))
    is_tail = x < (a + 1) / (a + b + 2)  # The fraction converges fast on this side, and symmetry gives the other.
    p = np.empty(len(t))
    p[is_tail] = front[is_tail] / (a * _fraction(a, b, x[is_tail]))
    p[~is_tail] = 1 - front[~is_tail] / (b * _fraction(b, a, rest[~is_tail]))
    return p


def _fraction(a: float, b: float, x: Floats) -> Floats:
    """The incomplete beta function's continued fraction, from its far end."""
    value = np.ones(len(x))
    for term in range(MOST_TERMS, 0, -1):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        value = 1 + top / ((a + term - 1) * (a + term)) * x / value
    return value


@cache
def student_quantile(coverage: float, freedom: int) -> float:
    """Half the width of Student's central interval: exact for 1 and 2 degrees, else Fisher's series."""
    from statistics import NormalDist  # Only forecasts need it.

    if freedom <= 1:
        return math.tan(math.pi * coverage / 2)
    if freedom == 2:
        return coverage * math.sqrt(2 / (1 - coverage**2))
    z = -NormalDist().inv_cdf((1 - coverage) / 2)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
