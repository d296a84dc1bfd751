"""The normal and Student's t distributions. SciPy has them too, but takes longer to import than most fits take."""

import math
from functools import cache

import numpy as np

from mltool.core.arrays import Floats

CONTINUED_FRACTION_TERMS = 200


def normal_cdf(z_scores: Floats) -> Floats:
    """The standard normal distribution function."""
    return np.reshape([math.erfc(-one / math.sqrt(2)) / 2 for one in z_scores.ravel().tolist()], z_scores.shape)


def t_test_p_values(t: Floats, degrees_of_freedom: int) -> Floats:
    """The two-sided p-value of each t statistic, by the regularised incomplete beta function."""
    a = degrees_of_freedom / 2
    b = 0.5
    ratio = np.clip(np.abs(t), 1e-150, 1e150) ** 2 / degrees_of_freedom
    x = 1 / (1 + ratio)
    rest = ratio / (1 + ratio)
    prefactor = np.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - a * np.log1p(ratio) + b * np.log(rest))
    is_tail = x < (a + 1) / (a + b + 2)  # The fraction converges fast on this side, and symmetry gives the other.
    p = np.empty(len(t))
    p[is_tail] = prefactor[is_tail] / (a * _continued_fraction(a, b, x[is_tail]))
    p[~is_tail] = 1 - prefactor[~is_tail] / (b * _continued_fraction(b, a, rest[~is_tail]))
    return p


def _continued_fraction(a: float, b: float, x: Floats) -> Floats:
    """The incomplete beta function's continued fraction, from its far end."""
    value = np.ones(len(x))
    for term in range(CONTINUED_FRACTION_TERMS, 0, -1):
        m = term // 2
        numerator = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        value = 1 + numerator / ((a + term - 1) * (a + term)) * x / value
    return value


@cache
def student_quantile(coverage: float, degrees_of_freedom: int) -> float:
    """The t quantile that bounds a central interval: exact for 1 and 2 degrees of freedom, else by Fisher's series."""
    from statistics import NormalDist  # Only forecasts need it.

    if degrees_of_freedom <= 1:
        return math.tan(math.pi * coverage / 2)
    if degrees_of_freedom == 2:
        return coverage * math.sqrt(2 / (1 - coverage**2))
    z = -NormalDist().inv_cdf((1 - coverage) / 2)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1))
