"""Extremely randomised trees: a forest with random thresholds and no bootstrap."""

import math

import numpy as np

from mltool.algorithms.ensembles.forest import Forest
from mltool.core.arrays import Floats


class ExtraTrees(Forest, frozen=True):
    """Extremely randomised trees: the best of one random threshold per feature (Geurts et al., 2006)."""

    random_thresholds = True

    def sample_counts(self, rows: int, random: "np.random.Generator") -> Floats:
        """Sample without replacement, so that by default every tree sees every row."""
        if self.subsample == 1:
            return np.ones(rows)
        return (random.permutation(rows) < math.ceil(self.subsample * rows)).astype(float)

    def default_max_features(self, features: int, classes: int) -> float:
        return math.sqrt(features) if classes else features
