"""Confidence intervals for proportions."""

import numpy as np

from mltool.core.arrays import Array, Floats

Z_95 = 1.96


def wilson_interval(successes: Array, trials: Array | int, z: float = Z_95) -> tuple[Floats, Floats]:
    """The ends of Wilson's score interval, `z` standard errors to each side. It holds for small counts too."""
    centre = successes + z**2 / 2
    margin = z * np.sqrt(successes * (1 - successes / trials) + z**2 / 4)
    return ((centre - margin) / (trials + z**2)).clip(0), ((centre + margin) / (trials + z**2)).clip(max=1)
