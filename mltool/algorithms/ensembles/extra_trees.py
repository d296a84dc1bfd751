import math

import numpy as np

from mltool.algorithms.ensembles.forest import Forest
from mltool.core.arrays import Floats


class ExtraTrees(Forest, frozen=True):
    """Extremely randomised trees: the best of one random cut per feature (Geurts, Ernst and Wehenkel, 2006)."""

    cuts_at_random = True

    def draws(self, rows: int, random: "np.random.Generator") -> Floats:
        """Without replacement, so that by default every tree sees every row."""
        if self.subsample == 1:
            return np.ones(rows)
        return (random.permutation(rows) < math.ceil(self.subsample * rows)).astype(float)

    def usual_features(self, features: int, classes: int) -> float:
        return math.sqrt(features) if classes else features
